"""The conversions in a `printf` or `scanf` format."""

import re
from collections.abc import Iterator
from typing import NamedTuple

SPACE = b" \t\n\v\f\r"
_CONVERSION = re.compile(
    r"%(\d+\$)?([-+ #0']*)(\*?\d{0,6})(?:\.(\*|\d{0,6}))?"
    r"(hh|h|ll|l|q|j|z|t|L|I64|I32|I|w|m(?=[sc[])|)(\[\^?\]?[^]]*\]|[%a-zA-Z@])"
)
_INTEGERS = {
    "l": "long", "ll": "long long", "q": "long long", "j": "long long", "I64": "long long", "L": "long long",
    "z": "size_t", "t": "ssize_t", "I": "size_t",
}  # fmt: skip
_NARROW = {"hh": "char", "h": "short"}


class Conversion(NamedTuple):
    position: str | None
    flags: str
    width: str
    """Digits, `*` or nothing. For `scanf`, a `*` before them means that the field is skipped."""
    precision: str | None
    length: str
    kind: str
    """A letter, `%`, or a whole set in brackets."""

    @property
    def is_float(self) -> bool:
        return self.kind in "aAeEfFgG"

    def argument_types(self, *, scanning: bool, wide: bool = False) -> list[str]:
        """The C type of each argument that it takes, as a name with a `*` for each pointer."""
        kind, length = self.kind, self.length
        if kind in "%m" or (scanning and self.width.startswith("*")):
            return []
        if length == "m":
            # `scanf` allocates the text. To `printf` this is `%m`, and a letter.
            return ["char**"] * scanning
        stars = ["int"] * [self.width, self.precision].count("*")
        if kind[0] in "sS[" or (scanning and kind == "c"):
            return [*stars, "char*" if kind != "S" and not length and not wide else "void*"]
        if kind in "p@":
            return [*stars, "void*" + "*" * scanning]
        if self.is_float:
            name = "long double" if length == "L" else "double" if length == "l" or not scanning else "float"
        else:
            name = _INTEGERS.get(length) or (_NARROW.get(length) if scanning else None) or "int"
        return [*stars, name + "*" * (scanning or kind == "n")]

    @property
    def is_text(self) -> bool:
        """Whether it copies a text from or to memory that the caller gives."""
        return self.kind[0] in "s[" and self.length != "m"

    def size(self, long: int, word: int) -> int:
        """Of its integer."""
        sizes = {"hh": 1, "h": 2, "": 4, "I32": 4, "l": long, **dict.fromkeys("ztI", word)}
        return word if self.kind == "p" else sizes.get(self.length, 8)

    def accepted(self) -> bytes:
        """The bytes that `scanf` takes for it."""
        if self.kind[0] != "[":
            return bytes(n for n in range(256) if self.kind == "c" or n not in SPACE)
        listed = self.kind[1:-1].removeprefix("^")
        spans = re.findall(r"(.)(?:-(.))?", listed, re.DOTALL)
        members = {n for first, last in spans for n in range(ord(first), ord(last or first) + 1)}
        return bytes(n for n in range(256) if (n in members) != self.kind.startswith("[^"))


def split_format(text: str) -> Iterator[str | Conversion]:
    """Plain text and conversions in turn. `%%` is a conversion of its own."""
    done = 0
    for found in _CONVERSION.finditer(text):
        yield text[done : found.start()]
        yield Conversion(*found.groups())
        done = found.end()
    yield text[done:]


def conversions(text: str) -> list[Conversion]:
    return [piece for piece in split_format(text) if isinstance(piece, Conversion) and piece.kind != "%"]


def is_made_of(text: str, kinds: str) -> bool:
    """Whether each percent sign starts a conversion of one of these kinds."""
    return all("%" not in p if isinstance(p, str) else p.kind in f"%{kinds}" for p in split_format(text))
