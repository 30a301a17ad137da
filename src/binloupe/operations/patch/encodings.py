"""The few encodings that patches need without an assembler."""

from binloupe.arch import PROCESSORS, starts_in_mode
from binloupe.model.image import Arch


def no_ops(arch: Arch, size: int) -> bytes | None:
    """None if no whole number of them has that size."""
    if not PROCESSORS[arch].encodings.no_ops:
        return None
    one = PROCESSORS[arch].encodings.no_ops[starts_in_mode(arch)]
    count, left = divmod(size, len(one))
    return None if left else one * count


def inverted(arch: Arch, code: bytes) -> bytes | None:
    """A conditional branch with the opposite condition. In every encoding, that is one bit."""
    word = int.from_bytes(code, arch.byte_order)
    bit = PROCESSORS[arch].encodings.condition_bit(word, len(code), starts_in_mode(arch))
    return None if bit is None else (word ^ 1 << bit).to_bytes(len(code), arch.byte_order)
