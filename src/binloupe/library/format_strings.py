"""The conversions in a `printf` or `scanf` format."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_CONVERSION = re.compile(
    r"%(?P<position>\d+\$)?(?P<flags>[-+ #0']*)(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?"
    r"(?P<length>hh|h|ll|l|q|j|z|t|L|I64|I32|I|w|)(?P<kind>\[\^?\]?[^]]*\]|[%a-zA-Z@])"
)
_INTEGERS = {
    "l": "long", "ll": "long long", "q": "long long", "j": "long long", "I64": "long long", "L": "long long",
    "z": "size_t", "t": "ssize_t", "I": "size_t",
}  # fmt: skip
_NARROW = {"hh": "char", "h": "short"}


class Conversion(NamedTuple):
    start: int
    end: int
    position: str | None
    flags: str
    width: str
    """Digits, `*` or nothing. For `scanf`, `*` means that the field is skipped."""
    precision: str | None
    length: str
    kind: str
    """A letter, `%`, or a whole set in brackets."""

    def argument_types(self, *, scanning: bool, wide: bool = False) -> list[str]:
        """The C type of each argument that it takes, as a name with a `*` for each pointer."""
        kind, length = self.kind, self.length
        if kind in "%m" or (scanning and self.width == "*"):
            return []
        stars = ["int"] * [self.width, self.precision].count("*")
        if kind[0] in "sS[" or (scanning and kind == "c"):
            return [*stars, "char*" if kind != "S" and not length and not wide else "void*"]
        if kind in "p@":
            return [*stars, "void*" + "*" * scanning]
        if kind in "aAeEfFgG":
            name = "long double" if length == "L" else "double" if length == "l" or not scanning else "float"
        else:
            name = _INTEGERS.get(length) or (_NARROW.get(length) if scanning else None) or "int"
        return [*stars, name + "*" * (scanning or kind == "n")]


def conversions(text: str) -> Iterator[Conversion]:
    return (Conversion(*found.span(), *found.groups()) for found in _CONVERSION.finditer(text))
