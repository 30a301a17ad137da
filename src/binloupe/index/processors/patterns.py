"""Regular expressions for the patterns of instructions in a processor's record."""

import re
from collections.abc import Iterable

from binloupe.model.image import ByteOrder


def any_of(patterns: Iterable[str], order: ByteOrder, repeat: bytes = b"") -> re.Pattern[bytes]:
    choices = [b"".join(_instruction(text, order) for text in pattern.split()) for pattern in patterns]
    return re.compile(b"(?:%s)%s" % (b"|".join(choices) or b"(?!)", repeat))


def _instruction(text: str, order: ByteOrder) -> bytes:
    digits, _, mask = text.partition("/")
    bits = bytes.fromhex(digits.replace(".", "0"))
    masks = bytes.fromhex(mask or "".join("0" if digit == "." else "f" for digit in digits))
    classes = [
        b"[%s]" % (b"".join(b"\\x%02x" % n for n in range(256) if n & mask == byte) if mask else b"\\0-\\xff")
        for byte, mask in zip(bits, masks, strict=True)
    ]
    return b"".join(classes if order == "big" else classes[::-1])
