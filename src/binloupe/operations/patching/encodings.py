"""The few encodings that patches need without an assembler."""

from binloupe.model.image import Arch

_NO_OPS = {
    Arch.X86: b"\x90",
    Arch.X86_64: b"\x90",
    Arch.ARM: b"\x00\xf0\x20\xe3",
    Arch.THUMB: b"\x00\xbf",
    Arch.ARM64: b"\x1f\x20\x03\xd5",
}
_X86_PREFIXES = b"\x2e\x3e\x66\xf2"
_ALWAYS = 14


def no_ops(arch: Arch, size: int) -> bytes | None:
    """None if no whole number of them has that size."""
    count, left = divmod(size, len(_NO_OPS[arch]))
    return None if left else _NO_OPS[arch] * count


def inverted(arch: Arch, code: bytes) -> bytes | None:
    """A conditional branch with the opposite condition. In every encoding, that is one bit."""
    bit = _condition_bit(arch, code, word := int.from_bytes(code, "little"))
    return None if bit is None else (word ^ 1 << bit).to_bytes(len(code), "little")


def _condition_bit(arch: Arch, code: bytes, word: int) -> int | None:
    if arch is Arch.ARM64:
        if word >> 24 == 0x54 and word & 15 < _ALWAYS:
            return 0
        return 24 if word >> 26 & 0x1F == 0b01101 else None  # cbz, cbnz, tbz, tbnz
    if arch is Arch.ARM:
        is_branch = word >> 25 & 7 == 0b101 or word & 0x0FFFFFD0 == 0x012FFF10
        return 28 if is_branch and word >> 28 < _ALWAYS else None
    if arch is Arch.THUMB:
        if len(code) == 4:
            return 6 if word & 0xD000F800 == 0x8000F000 and word >> 6 & 15 < _ALWAYS else None
        if word >> 12 == 0xD and word >> 8 & 15 < _ALWAYS:
            return 8
        return 11 if word & 0xF500 == 0xB100 else None  # cbz, cbnz
    opcode = code.lstrip(_X86_PREFIXES)
    prefixes = len(code) - len(opcode)
    if len(opcode) > 1 and opcode[0] >> 4 == 7:
        return 8 * prefixes
    return 8 * prefixes + 8 if len(opcode) > 2 and opcode[0] == 0x0F and opcode[1] >> 4 == 8 else None
