"""Numbers and bytes as users write them. What can be read in two ways is refused, with both readings."""

import re
from collections.abc import Callable, Container

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, shorten

_NUMBER = re.compile(
    r"([-+]?)(?:0x(?P<hex>[0-9a-f]+)|(?P<suffixed>[0-9][0-9a-f]*)h|0n(?P<decimal>[0-9]+)|0o(?P<octal>[0-7]+)"
    r"|0b(?P<binary>[01]+)|(?P<bare>[0-9]+))"
)
_BASES = {"hex": 16, "suffixed": 16, "decimal": 10, "octal": 8, "binary": 2, "bare": 10}
_GROUPING = re.compile(r"(?<=[0-9a-f])[_`](?=[0-9a-f])")
_HEX_DIGITS = re.compile(r"[0-9a-f]+", re.IGNORECASE)
_BYTE_MARKS = re.compile(r"0x|\\x|,")
_LONGEST = 100
HEX, TEXT = "hex:", "str:"


def _shown(text: str) -> str:
    return quoted(shorten(text, 60))


def _digits(text: str) -> str:
    """Without what separates groups of digits. WinDbg's backtick also says that they are hex."""
    text = text.strip().lower() if len(text) <= _LONGEST else ""
    if "`" in text and not text.startswith("0x"):
        text = f"0x{text}"
    return text if text[:1].isalpha() else _GROUPING.sub("", text)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(_digits(text)) is not None


def number(text: str, what: str) -> int:
    """A count or a value: decimal, unless it is marked as `0x10` or `10h`."""
    if not (found := _NUMBER.fullmatch(_digits(text))):
        hint = "Write it as 0x1000 or 4096."
        raise BinloupeError(Code.BAD_ARGUMENT, f"The {what} {_shown(text)} is not a number.", hint)
    assert found.lastgroup
    digits = found[found.lastgroup]
    if found.lastgroup == "bare" and digits[0] == "0" and int(digits) > 9:
        raise _hex_or_decimal(text, what, digits)
    return int(found[1] + digits, _BASES[found.lastgroup])


def readings(text: str) -> list[int]:
    """What an address or an offset could be, hex first: other tools print those in hex with no mark."""
    digits = _digits(text)
    if _HEX_DIGITS.fullmatch(bare := digits.removesuffix("h")):
        return list(dict.fromkeys([int(bare, 16), *([int(digits)] if digits.isdecimal() else [])]))
    return [number(text, "address")] if is_number(text) else []


def place(text: str, what: str, is_possible: Callable[[int], bool] = lambda _: True) -> int:
    """An address or an offset. Bare digits are taken only if just one of their readings is possible."""
    found = readings(text) or [number(text, what)]
    possible = list(filter(is_possible, found))
    if len(found) > 1 and len(possible) != 1:
        raise _hex_or_decimal(text, what, _digits(text))
    return (possible or found)[0]


def _hex_or_decimal(text: str, what: str, digits: str) -> BinloupeError:
    hint = f"Write {int(digits, 16):#x} if it is hex, or {int(digits):#x} if it is decimal."
    return BinloupeError(Code.AMBIGUOUS, f"The {what} {text.strip()} could be hex or decimal.", hint)


def hex_words(text: str) -> list[str]:
    r"""The groups of digits in `9090`, `90 90`, `0x90, 0x9` or `\x90\x90`. A marked digit alone is a byte."""
    lowered = text.lower().strip(" \t\r\n{}")
    return _BYTE_MARKS.sub(" ", re.sub(r"(?<=x)(?=[0-9a-f]\b)", "0", lowered)).split()


def hex_bytes(text: str) -> bytes:
    """In the order written. Raises `ValueError`."""
    return bytes.fromhex(" ".join(hex_words(text)))


def text_or_bytes(text: str) -> bytes:
    """Any bytes after `hex:`. All else is text, and `str:` in front says so."""
    if not text.startswith(HEX):
        return text.removeprefix(TEXT).encode(errors="surrogateescape")
    try:
        return hex_bytes(text.removeprefix(HEX))
    except ValueError:
        raise BinloupeError(Code.BAD_ARGUMENT, f"{_shown(text)} is not pairs of hex digits.") from None


def key_bytes(text: str, sizes: Container[int] = range(1, 1 << 32)) -> bytes:
    """As `text_or_bytes`, with `0x` for `hex:`. Text that would be a key of a possible size in hex too is refused."""
    if text.lower().startswith("0x"):
        return text_or_bytes(HEX + text)
    try:
        other = hex_bytes(text)
    except ValueError:
        other = b""
    if len(other) in sizes:
        hint = (
            f"Write {HEX}{shorten(other.hex(), 64)} for the bytes, or {TEXT}{shorten(text, 64)} for the text."
        )
        raise BinloupeError(Code.AMBIGUOUS, f"The key {_shown(text)} could be hex or text.", hint)
    return text_or_bytes(text)
