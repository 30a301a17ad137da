"""Reduces text to what a reader takes it for: no invisible characters, accents or look-alikes."""

# ruff: noqa: RUF001

import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

_LOOK_ALIKES = {
    "a": "аαɑАΑ", "b": "вьβВΒЬ", "c": "сϲС", "d": "ԁđ", "e": "еεЕΕ", "g": "ɡց", "h": "һнНΗҺ", "i": "іιıɩІΙ",
    "j": "јϳЈ", "k": "кκКΚ", "l": "ӏł", "m": "мМΜ", "n": "ηոпПΝ", "o": "оοσօøОΟ", "p": "рρРΡ", "q": "ԛ",
    "r": "гГ", "s": "ѕЅ", "t": "тτТΤ", "u": "υս", "v": "νѵ", "w": "ԝω", "x": "хχХΧ", "y": "уγүУΥ", "z": "Ζ",
    "'": "‘’ʼ", '"': "“”", "-": "‐–—", "\n": "\x85\u2028\u2029", " ": "\0\u2800",
}  # fmt: skip
_LATIN = {
    character: latin.upper() if character.isupper() else latin
    for latin, characters in _LOOK_ALIKES.items()
    for character in characters
}
_STYLED_LETTER = re.compile(r"(?:LETTER SMALL CAPITAL|LATIN CAPITAL LETTER|SYMBOL LETTER) ([A-Z])$")
_TAGS = range(0xE0020, 0xE007F)
_FILLERS = "\u115f\u1160\u3164\uffa0"
_LONGEST_EXPANSION = 4
_MOST_REMEMBERED = 50_000


def _folded(character: str) -> str:
    if character in _LATIN:
        return _LATIN[character]
    if ord(character) in _TAGS:
        return chr(ord(character) & 0x7F)
    if unicodedata.category(character) in ("Cf", "Cs", "Mn", "Me") or character in _FILLERS:
        return ""
    if (parts := unicodedata.normalize("NFKD", character)) != character:
        return "".join(map(_folded, parts[:_LONGEST_EXPANSION]))
    if character.isascii():
        return character
    styled = _STYLED_LETTER.search(unicodedata.name(character, ""))
    return styled[1].lower() if styled else character.lower()


class _Table(dict[int, str]):
    def __missing__(self, code: int) -> str:
        folded = _folded(chr(code))
        if len(self) < _MOST_REMEMBERED:
            self[code] = folded
        return folded


_TABLE = _Table()


def fold(text: str) -> bytes:
    """UTF-8 with no zero byte, so that one can stand between texts."""
    return (text.replace("\0", " ") if text.isascii() else text.translate(_TABLE)).encode()


class Batch:
    """Many texts folded into one buffer, since a pass over it costs less than a call for each."""

    def __init__(self, texts: Sequence[str]) -> None:
        folded = list(map(fold, texts))
        self.data = b"\0".join(folded)
        self._texts = texts
        self._starts = list(accumulate((len(text) + 1 for text in folded), initial=0))
        self._ends: dict[int, Sequence[int]] = {}

    def locate(self, start: int, end: int) -> tuple[int, int, int]:
        """Which text a span of the buffer is in, and its span in that text as it was given."""
        index = bisect_right(self._starts, start) - 1
        text, base = self._texts[index], self._starts[index]
        if text.isascii():
            return index, start - base, end - base
        if index not in self._ends:
            widths = {character: len(fold(character)) for character in set(text)}
            self._ends[index] = array("q", accumulate(map(widths.__getitem__, text)))
        ends = self._ends[index]
        return index, bisect_right(ends, start - base), bisect_left(ends, end - base) + 1
