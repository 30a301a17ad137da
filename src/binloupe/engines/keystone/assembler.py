"""One instruction at a time, so that an error can name it."""

import importlib
import re
from collections.abc import Sequence

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch
from binloupe.model.text import quoted, shorten

# A directive such as .incbin reads files, and a label or a carriage return could hide one.
_INSTRUCTION = re.compile(r"[A-Za-z][\w.]*(?:[ \t][\w \t,.+*#!@$:\[\]{}()'-]*)?", re.ASCII)
_DIRECTIVE = re.compile(r"(?<!\w)\.[A-Za-z_]|\binc(?:bin|lude)\b", re.IGNORECASE)


def warm_up() -> None:
    importlib.import_module("keystone")


def assemble(arch: Arch, addr: int, spellings: Sequence[str]) -> bytes:
    """The first spelling that assembles. So a register wins over a symbol of the same name."""
    import keystone

    modes = {
        Arch.X86: (keystone.KS_ARCH_X86, keystone.KS_MODE_32),
        Arch.X86_64: (keystone.KS_ARCH_X86, keystone.KS_MODE_64),
        Arch.ARM: (keystone.KS_ARCH_ARM, keystone.KS_MODE_ARM),
        Arch.THUMB: (keystone.KS_ARCH_ARM, keystone.KS_MODE_THUMB),
        Arch.ARM64: (keystone.KS_ARCH_ARM64, keystone.KS_MODE_LITTLE_ENDIAN),
    }
    cause = "it is not an instruction"
    for text in dict.fromkeys(spellings):
        if _INSTRUCTION.fullmatch(text) and not _DIRECTIVE.search(text):
            try:
                code: bytes | None = keystone.Ks(*modes[arch]).asm(text, addr, True)[0]
            except keystone.KsError as error:
                cause = str(error)
            else:
                if code:
                    return code
    raise BinloupeError(
        Code.BAD_ARGUMENT, f"Failed to assemble {quoted(shorten(spellings[0], 200))}: {cause}."
    )
