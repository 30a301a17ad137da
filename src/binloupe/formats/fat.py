"""The programs in a fat Mach-O file."""

import struct
from typing import NamedTuple

from binloupe.arch import ALL, PROCESSORS
from binloupe.formats import parts
from binloupe.formats.sniff import FAT_MACHO
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, LoadOptions

# In order of preference, when the user names none.
ARCHES = {processor.files.macho: processor.name for processor in ALL if processor.files.macho}
_VARIANTS = {(each.files.macho, n): name for each in ALL for n, name in each.files.macho_variants.items()}


class Slice(NamedTuple):
    name: str
    """Its processor's or, where two share one, its variant's."""
    processor: str
    variant: str
    offset: int
    size: int


def slices_in(data: bytes) -> list[Slice]:
    if data[:4] not in FAT_MACHO:
        return []
    entry = struct.Struct(">IIIII" if data[3] == 0xBE else ">IIQQII")
    table = data[8 : 8 + entry.size * int.from_bytes(data[4:8], "big")]
    if not table or len(table) % entry.size:
        parts.damaged("fat Mach-O")
    entries, slices = list(entry.iter_unpack(table)), list[Slice]()
    for number, subtype, offset, size, *_ in entries:
        processor = str(ARCHES.get(number, f"processor {number:#x}"))
        variant = _VARIANTS.get((number, subtype & 0xFF_FFFF), processor)
        name = variant if sum(other[0] == number for other in entries) > 1 else processor
        if twins := sum((other.processor, other.variant) == (processor, variant) for other in slices):
            name += f".{twins + 1}"
        slices.append(Slice(name, processor, variant, offset, size))
    return slices


def choose(slices: list[Slice], options: LoadOptions) -> Slice:
    wanted = options.arch and PROCESSORS[options.arch].name
    for arch in [wanted] if wanted else ARCHES.values():
        own = [found for found in slices if found.processor == arch]
        name = options.slice or arch
        named = [found for found in own if found.name == name] or [f for f in own if f.variant == name]
        # `armv7` is also a word for any ARM code.
        if choices := named or own * (options.slice in ("", "armv7")):
            return choices[0]
    names = ", ".join(found.name for found in slices)
    if wanted is None:
        parts.unsupported(names)
    raise BinloupeError(
        Code.BAD_ARGUMENT, f"The file has no {options.slice or wanted} slice.", f"It has {names}."
    )


def extent_of(data: bytes, arch: Arch, name: str) -> tuple[int, int]:
    """The offset and size of the program that a header's `arch` and `slice` describe."""
    own = (found for found in slices_in(data) if found.processor == arch and name in ("", found.name))
    return next(((found.offset, found.size) for found in own), (0, len(data)))
