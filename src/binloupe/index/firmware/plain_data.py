"""Ranges of a raw image that are plainly not code. It has no sections to say so."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from binloupe.formats.entropy import entropy
from binloupe.index.blocks import merge
from binloupe.index.space import Area

_STRINGS = re.compile(rb"(?:[\t\n\r\x1b -~]++\0{1,4}+)++|[\t\n\r\x1b -~]++")
_WORDS = re.compile(rb"[A-Za-z][a-z]{2,}|[A-Z]{4,}")
_VOWEL = re.compile(rb"[eouEOU]")
"""Not `a` and `i`, which are the upper halves of Thumb's commonest stores and loads."""
_SHORTEST_TEXT = 16
_SHORTEST_UNLIKE_CODE = 48
_PRINTABLE = bytes(range(0x20, 0x7F))
_EDGE = 4
"""The instructions that come before text may look like letters."""
_CHUNK, _RANDOM = 2048, 7.7


def reads_as_text(code: bytes) -> bool:
    """Under half of machine code is printable, though a few instructions in a row may be."""
    others = len(code.translate(None, _PRINTABLE))
    return len(code) >= _SHORTEST_UNLIKE_CODE and others * 5 < len(code)


def _text(area: Area) -> Iterator[tuple[int, int]]:
    for match in _STRINGS.finditer(area.code):
        if len(run := match[0]) >= _SHORTEST_TEXT:
            words = [word for word in _WORDS.finditer(run) if _VOWEL.search(word[0])]
            if len(words) > 1 and sum(len(word[0]) for word in words) >= max(len(run) // 3, 10):
                start = area.start + match.start()
                yield start + max(words[0].start(), _EDGE), start + words[-1].end()


def _compressed(area: Area) -> Iterator[tuple[int, int]]:
    """Code may reach some way into a chunk that looks random, but not through two."""
    view = memoryview(area.code)
    chunks = range(0, len(view) - _CHUNK + 1, _CHUNK)
    for start, end in merge((at, at + _CHUNK) for at in chunks if entropy(view[at : at + _CHUNK]) > _RANDOM):
        yield area.start + start + _CHUNK, area.start + end - _CHUNK


class PlainData:
    def __init__(self, areas: list[Area]) -> None:
        self._ranges = merge(span for area in areas for span in (*_text(area), *_compressed(area)))
        self._ends = [end for _, end in self._ranges]

    def first_from(self, addr: int) -> tuple[int, int] | None:
        """The range that holds an address, or else the next."""
        position = bisect_right(self._ends, addr)
        return self._ranges[position] if position < len(self._ranges) else None

    def touches(self, start: int, end: int) -> bool:
        return (found := self.first_from(start)) is not None and found[0] < end
