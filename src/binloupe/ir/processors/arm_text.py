"""Arm's instructions as Capstone spells them. SLEIGH's text has wrong numbers in it."""

from functools import cache
from typing import Any, Literal

InstructionSet = Literal["arm", "thumb", "arm64"]


@cache
def _decoder(kind: InstructionSet) -> Any:
    import capstone

    if kind == "arm64":
        return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    mode = capstone.CS_MODE_THUMB if kind == "thumb" else capstone.CS_MODE_ARM
    return capstone.Cs(capstone.CS_ARCH_ARM, mode | capstone.CS_MODE_V8)


def text_of(data: bytes, kind: InstructionSet) -> tuple[str, str]:
    """The mnemonic and the operands. Both are empty if it cannot be read."""
    return next((found[2:] for found in _decoder(kind).disasm_lite(bytes(data), 0, 1)), ("", ""))
