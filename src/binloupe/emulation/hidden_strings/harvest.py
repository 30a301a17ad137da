"""Reads the text that emulated code has written, and tells it from what was lying about."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from binloupe.emulation.memory import PAGE, AddressSpace, Pages
from binloupe.model.emulation import HiddenString

_SHORTEST = 5
_LETTER = rb"[\t\n\r -~]"
_TEXT = re.compile(
    rb"%b(?:%b{%d,}|\0(?:%b\0){%d,})" % (_LETTER, _LETTER, _SHORTEST - 1, _LETTER, _SHORTEST - 1)
)
_RUNS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_STRAY = 3
"""Bytes ahead of a string that may be letters by chance."""
_MOST_SIGHTINGS = 5000


@dataclass
class _Sighting:
    start: int
    data: bytes
    stale: int
    """How much of its beginning was there before."""
    origin: HiddenString
    clear: bool
    pointed_at: bool = False

    @property
    def text(self) -> str:
        return self.data.replace(b"\0", b"").decode()

    def shares_bytes_with(self, other: "_Sighting") -> bool:
        start, end = max(self.start, other.start), min(s.start + len(s.data) for s in (self, other))
        mine, theirs = (s.data[start - s.start : max(end - s.start, 0)] for s in (self, other))
        return sum(a == b != 0 for a, b in zip(mine, theirs, strict=False)) >= 4


class Harvest:
    """The text seen while one function runs.

    A stack is full of the remains of earlier strings, which run into each other. So a string that the code
    passes to a call is believed ahead of any that overlaps it.
    """

    def __init__(self, memory: AddressSpace, wanted: Callable[[str, bool], bool]) -> None:
        """`wanted` is asked with some text and whether it was decoded."""
        self._memory, self._wanted = memory, wanted
        self._good: set[str] = set()
        self._sightings: dict[tuple[int, bytes], _Sighting] = {}
        self._recent: list[_Sighting] = []
        self.known: Pages = {}
        """Each page as it was when it was last looked at."""

    def __len__(self) -> int:
        """How many of the strings that were passed to calls are wanted."""
        return len(self._good)

    def look(
        self, origin: Callable[[int], HiddenString | None], pointers: Callable[[], Sequence[int]]
    ) -> None:
        """`origin` describes text that has just appeared at an address, if such text is wanted."""
        for start, data, stale, clear in self._new_runs():
            fresh = (start, data) not in self._sightings and len(self._sightings) < _MOST_SIGHTINGS
            if fresh and (made := origin(start)):
                self._sightings[start, data] = sighting = _Sighting(start, data, stale, made, clear)
                self._recent.append(sighting)
        self._recent = [sighting for sighting in self._recent[-64:] if not sighting.pointed_at]
        for pointer in sorted(pointers()) if self._recent else ():
            for sighting in self._recent:
                skip = pointer - sighting.start
                rest = sighting.data[skip:]
                may_start = 0 <= skip <= max(_STRAY, sighting.stale) and not sighting.pointed_at
                if may_start and _TEXT.match(rest) and self._memory.peek(pointer, len(rest)) == rest:
                    sighting.start, sighting.data, sighting.pointed_at = pointer, rest, True
                    sighting.clear |= self._memory.peek(pointer + len(rest), 1) == b"\0"
                    if sighting.clear and self._wanted(sighting.text, sighting.origin.kind == "decoded"):
                        self._good.add(sighting.text)

    def _new_runs(self) -> Iterator[tuple[int, bytes, int, bool]]:
        originals, known = self._memory.originals, self.known
        pages, done = self._memory.snapshot(), -1
        for first in sorted(page for page, data in pages.items() if data != known.get(page, originals[page])):
            if first < done:
                continue
            # Text can run over the edge of a page.
            start, done = first - PAGE * (first - PAGE in pages and pages[first][:2] != b"\0\0"), first + PAGE
            while done in pages and pages[done - PAGE][-2:] != b"\0\0":
                done += PAGE
            span = range(start, done, PAGE)
            now = b"".join([pages[page] for page in span])
            before = b"".join([known.get(page, originals[page]) for page in span])
            for match in _TEXT.finditer(now, len(now) - len(now.lstrip(b"\0")), len(now.rstrip(b"\0")) + 1):
                left, right = match.span()
                if now[left : right + 1] != before[left : right + 1]:
                    stale = next((at for at in range(left, right) if now[at] != before[at]), left) - left
                    yield start + left, match[0], stale, _stands_out(now, left, right)
        self.known = known | pages

    def strings(self) -> list[tuple[HiddenString, int]]:
        """Each with its place in memory."""
        used = [sighting for sighting in self._sightings.values() if sighting.pointed_at]
        texts = "".join(f"\0{sighting.text}\0" for sighting in self._sightings.values())
        found: dict[str, tuple[HiddenString, int]] = {}
        for seen in self._sightings.values():
            if not seen.clear or not self._wanted(seen.text, seen.origin.kind == "decoded"):
                continue
            if not seen.pointed_at and seen.origin.kind == "decoded" and _looks_random(seen.text):
                continue
            is_part = texts.count(seen.text) > texts.count(f"\0{seen.text}\0")
            if seen.pointed_at or not (is_part or any(map(seen.shares_bytes_with, used[-200:]))):
                found.setdefault(seen.text, (replace(seen.origin, text=seen.text), seen.start))
        return list(found.values())


def _looks_random(text: str) -> bool:
    """As a temporary name does, or the digits of a hash. A key looks so too, but it is passed to a call."""
    return text.isalnum() and len(_RUNS.findall(text)) > 0.25 * len(text) + 1


def _stands_out(data: bytes, start: int, end: int) -> bool:
    """Random bytes have short runs of letters too, but seldom with a terminator."""
    opened, closed = data[start - 1 : start] in (b"\0", b""), data[end : end + 1] in (b"\0", b"")
    return end - start >= (0 if opened and closed else 7 if closed else 14)
