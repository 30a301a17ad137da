"""What a user types to say how a file is read: a processor, a base address, a debug file."""

import os
import re

from binloupe.arch import ALL, NAMES
from binloupe.model import notation
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.workspace.paths import resolve

_ARCH_SPELLINGS = {text: name for each in ALL for text, name in each.spellings.items()} | {
    str(n): n for n in NAMES
}
_VARIANTS = {text: each.name for each in ALL for text in each.files.macho_variants.values()}
"""Slices of a fat Mach-O that can share their processor with another."""


def _base_address(text: str) -> int:
    """Bare digits are decimal only if that gives a page's start and hex does not, as with 65536."""
    in_hex, *in_decimal = notation.readings(text) or [0]
    if in_decimal and in_hex % 0x100 and not in_decimal[0] % 0x1000 and not text.strip().startswith("0"):
        return in_decimal[0]
    return notation.place(text, "base address")


def load_options(arch: str, base: str, debug_file: str = "") -> LoadOptions:
    spelling = arch.strip().lower().replace("_", "-")
    kind = re.sub(r"\.\d+$", "", spelling)
    found = _VARIANTS.get(kind) or _ARCH_SPELLINGS.get(kind)
    if spelling not in ("", "auto") and found is None:
        raise BinloupeError(
            Code.UNSUPPORTED, f"Unsupported processor: {arch}.", f"binloupe reads {', '.join(NAMES)}."
        )
    address = _base_address(base) if base else None
    if not 0 <= (address or 0) < 1 << 64:
        raise BinloupeError(Code.BAD_ARGUMENT, f"The base address {base} is out of range.")
    return LoadOptions(
        found,
        address,
        spelling if address is None and (kind != spelling or kind in _VARIANTS) else "",
        os.fsencode(resolve(debug_file)) if debug_file else b"",
        spelling == "auto",
    )
