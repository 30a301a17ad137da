"""Finds stretches of text that are encoded, and reads them."""

import base64
import binascii
import html
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from binloupe.shield.patterns import spans

_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_READABLE = re.compile(rb"(?:[\t\n\r -~]|[\xc2-\xf4][\x80-\xbf]{1,3}){12,}")
_WIDE = re.compile(rb"[ -~]\0(?:[\t\n\r -~]\0){11,}")
_NOT_HEX = re.compile(rb"0x|[^0-9a-fA-F]")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U(000[0-9a-fA-F]{5}))")
_LONG_NUMBER = re.compile(r"&#\d{8,};?")


class Decoded(NamedTuple):
    start: int
    end: int
    encoding: str
    text: str


def _readable(data: bytes) -> str:
    """The text among some bytes, as a hex dump shows it."""
    runs = [*_READABLE.findall(data), *(run[::2] for run in _WIDE.findall(data))]
    return b"\n".join(runs).decode(errors="replace")


def _base64(run: bytes) -> str:
    digits = run.translate(_URL_SAFE, b"\r\n")
    return _readable(binascii.a2b_base64(digits + b"A" * (-len(digits) % 4)))


def _hex(run: bytes) -> str:
    digits = _NOT_HEX.sub(b"", run)
    return _readable(binascii.a2b_hex(digits[: len(digits) & ~1]))


def _numbers(run: bytes) -> str:
    return _readable(bytes(int(number, 16) for number in re.findall(rb"0x([0-9a-fA-F]{1,2})", run)))


def _escapes(run: bytes) -> str:
    text = _ESCAPE.sub(lambda match: chr(int(match[match.lastindex or 0], 16)), run.decode(errors="replace"))
    # Python refuses to convert a number of thousands of digits.
    return html.unescape(_LONG_NUMBER.sub("", text))


def _percent(run: bytes) -> str:
    return unquote_to_bytes(run.replace(b"+", b" ")).decode(errors="replace")


def _spaced(run: bytes) -> str:
    gap = run[1:2]
    return b" ".join(word.replace(gap, b"") for word in run.split(gap * 2)).decode()


_ENCODINGS: tuple[tuple[str, bytes, Callable[[bytes], str]], ...] = (
    ("Base64", rb"([\w+/-]{60,}\r?\n)+[\w+/-]+|[\w+/-]{20,}", _base64),
    ("hex", rb"\b[0-9a-fA-F]{2}([ :,]?[0-9a-fA-F]{2}){11,}", _hex),
    ("hex", rb"\b0x[0-9a-fA-F]{1,2}(,? ?0x[0-9a-fA-F]{1,2}\b){11,}", _numbers),
    ("escapes", rb"[^\0\n]*(\\x[0-9a-fA-F]{2}|\\[uU][0-9a-fA-F]{4}|&#x?[0-9a-fA-F]+;|&lt;)[^\0\n]*", _escapes),
    ("URL encoding", rb"[^\0\s]*%[0-9a-fA-F]{2}[^\0\s]*%[0-9a-fA-F]{2}[^\0\s]*", _percent),
    ("spaced letters", rb"\b[A-Za-z]([ .*_-][A-Za-z]){3}([ .*_-]{1,3}[A-Za-z]){6,}\b", _spaced),
)  # fmt: skip


def decoded(data: bytes) -> Iterator[Decoded]:
    for encoding, pattern, read in _ENCODINGS:
        for start, end in spans(pattern, data):
            if text := read(data[start:end]):
                yield Decoded(start, end, encoding, text)


def is_encoded_text(run: bytes) -> bool:
    """Whether it starts with text in hex, Base32 or Base64."""
    readers: tuple[Callable[[bytes], bytes], ...] = (
        lambda digits: binascii.a2b_hex(digits[: len(digits) & ~1]),
        lambda digits: base64.b32decode(digits[: len(digits) & ~7], casefold=True),
        lambda digits: base64.b64decode(digits[: len(digits) & ~3].translate(_URL_SAFE), validate=True),
    )
    for read in readers:
        with suppress(binascii.Error):
            if _READABLE.match(read(run[:32])):
                return True
    return False
