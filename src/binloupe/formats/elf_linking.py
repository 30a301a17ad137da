"""What ELF's supplements for the processors add: tables of offsets, descriptors, and kinds of code."""

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from lief import ELF
from msgspec.structs import replace

from binloupe.arch import ALL, PROCESSORS, in_mode, other_processor
from binloupe.formats.image import Image
from binloupe.model.image import Arch, ByteOrder, Region

_Tag = ELF.DynamicEntry.TAG
_PAGE = 0x10000
"""A slot for local data holds the nearest multiple of this, which may lie outside the program."""
_RELA = 7
_FLOAT_ATTRIBUTE = re.compile(rb"gnu\0\x01.{4}\x04(.)", re.DOTALL)


class Machine(NamedTuple):
    arch: Arch
    unreadable: str = ""
    """The name of the processor, if its code cannot be read."""
    abi: str = ""
    warnings: Sequence[str] = ()


class Relocation(NamedTuple):
    place: int
    kind: int
    symbol: ELF.Symbol | None
    addend: int | None


def dynamic(binary: ELF.Binary, tag: ELF.DynamicEntry.TAG) -> int:
    entry = binary.get(tag)
    return entry.value if entry else 0


def machine_of(binary: ELF.Binary, data: bytes) -> Machine:
    word = 8 if data[4] == 2 else 4
    order: ByteOrder = "big" if data[5] == 2 else "little"
    number, flags = int.from_bytes(data[18:20], order), binary.header.processor_flag
    kin = [each for each in ALL if each.files.elf == number]
    found = next((each for each in kin if (each.word, each.name.byte_order) == (word, order)), None)
    variants = [each for each in found.files.variants if flags & each.mask == each.bits] if found else []
    if found is None:
        known = {kind.value: name for name, kind in ELF.ARCH.__members__.items()}
        name = known.get(number, f"machine {number}")
        return Machine(other_processor(word, order), f"{8 * word}-bit {order}-endian {name}" if kin else name)
    if name := next((each.unreadable for each in variants if each.unreadable), ""):
        return Machine(other_processor(word, order), name)
    abi = next((each.convention for each in variants if each.convention), "")
    if found.files.soft_float and _float_kind(binary) == found.files.soft_float:
        abi = "soft"
    warnings = [each.warning for each in variants if each.warning]
    return Machine(in_mode(found.name, binary.header.entrypoint & 1), "", abi, warnings)


def _float_kind(binary: ELF.Binary) -> int:
    section = binary.get_section(".gnu.attributes")
    if section and (found := _FLOAT_ATTRIBUTE.search(bytes(section.content[:256]))):
        return found[1][0] & 3 if found[1][0] != 7 else 0
    tables = (each.content for each in binary.segments if each.type == ELF.Segment.TYPE.MIPS_ABIFLAGS)
    return next((table[7] for table in tables if len(table) > 7), 0)


def relocations(binary: ELF.Binary, image: Image) -> Iterator[Relocation]:
    """LIEF has the packed tables of Android, but only knows the types of some processors."""
    processor = PROCESSORS[image.header.arch]
    if processor.engines.lief:
        for found in binary.relocations:
            kind: int = getattr(named := found.type, "_value_", named) & 0xFFFF  # type: ignore[operator]
            symbol = None if kind in processor.files.relocations.relative else found.symbol
            addend: int | None = found.addend
            yield Relocation(found.address, kind, symbol, addend if addend or found.is_rela else None)
        return
    symbols = list(binary.dynamic_symbols)
    for start, size, has_addends in _tables(binary):
        for place, kinds, number, addend in entries(image, image.memory.view(start, size), has_addends):
            kind = kinds & 0xFF
            yield Relocation(place, kind, symbols[number] if 0 < number < len(symbols) else None, addend)
    for kind in processor.files.relocations.relative[:1]:
        places = _packed(image, dynamic(binary, _Tag.RELR), dynamic(binary, _Tag.RELRSZ))
        yield from (Relocation(place, kind, None, None) for place in places)
    if processor.files.lists_got:
        yield from _listed_got(binary, image, symbols)


def _tables(binary: ELF.Binary) -> Iterator[tuple[int, int, bool]]:
    if not binary.has(ELF.Segment.TYPE.DYNAMIC):
        loaded = (s for s in binary.sections if s.flags & 2 and s.name in (".rela.iplt", ".rela.dyn"))
        yield from ((section.virtual_address, section.size, True) for section in loaded)
        return
    slots, size = dynamic(binary, _Tag.JMPREL), dynamic(binary, _Tag.PLTRELSZ)
    yield slots, size, dynamic(binary, _Tag.PLTREL) == _RELA
    for start_tag, size_tag in ((_Tag.REL, _Tag.RELSZ), (_Tag.RELA, _Tag.RELASZ)):
        start, size = dynamic(binary, start_tag), dynamic(binary, size_tag)
        # Some linkers count the slots' table as the end of this one.
        yield start, slots - start if start <= slots < start + size else size, start_tag == _Tag.RELA


def entries(image: Image, table: memoryview, has_addends: bool) -> Iterator[tuple[int, int, int, int | None]]:
    """Each relocation's place, type, symbol and addend."""
    memory = image.memory
    is_wide = memory.pointer_size == 8
    # MIPS has a symbol's number and then four bytes of types, whatever its byte order.
    has_fields = is_wide and PROCESSORS[image.header.arch].files.lists_got
    fields = "QIx3s" if has_fields else "QQ" if is_wide else "II"
    layout = struct.Struct(memory.order_mark + fields + "iq"[is_wide] * has_addends)
    shift = 32 if is_wide else 8
    for place, number, *rest in layout.iter_unpack(table[: len(table) - len(table) % layout.size]):
        number, kind = (number, int.from_bytes(rest[0], "big")) if has_fields else divmod(number, 1 << shift)
        yield place, kind, number, rest[-1] if has_addends else None


def _packed(image: Image, start: int, size: int) -> Iterator[int]:
    """RELR: an address, and then bitmaps of the words that follow it."""
    memory, word, following = image.memory, image.memory.pointer_size, 0
    for place in range(start, start + len(memory.view(start, size)), word):
        entry = memory.pointer(place) or 0
        if entry & 1:
            yield from (following + word * bit for bit in range(8 * word - 1) if entry >> bit + 1 & 1)
            following += word * (8 * word - 1)
        else:
            yield entry
            following = entry + word


def _got(binary: ELF.Binary, image: Image) -> range:
    """The slots of MIPS's table."""
    start, word = dynamic(binary, _Tag.PLTGOT), image.memory.pointer_size
    count = dynamic(binary, _Tag.MIPS_SYMTABNO) - dynamic(binary, _Tag.MIPS_GOTSYM)
    size = word * (count + dynamic(binary, _Tag.MIPS_LOCAL_GOTNO))
    if not start and (section := image.section(".got")):
        start, size = section.start, section.size
    return range(start, start + len(image.memory.view(start, size)), word)


def _listed_got(binary: ELF.Binary, image: Image, symbols: list[ELF.Symbol]) -> Iterator[Relocation]:
    """The local slots come first, and then one for each of the last symbols."""
    kinds, slots, memory = PROCESSORS[image.header.arch].files.relocations, _got(binary, image), image.memory
    count = dynamic(binary, _Tag.MIPS_LOCAL_GOTNO) or len(slots)
    near = range(max(memory.segments[0].start - _PAGE, 0), memory.segments[-1].end + _PAGE)
    for place in slots[2:count]:
        if (memory.pointer(place) or 0) in near and (image.relocatable or memory.pointer(place)):
            yield Relocation(place, kinds.absolute[0], None, None)
    for place, symbol in zip(slots[count:], symbols[dynamic(binary, _Tag.MIPS_GOTSYM) :], strict=False):
        yield Relocation(place, kinds.slots[0], symbol, None)


def find_tables(binary: ELF.Binary, image: Image) -> None:
    """The global pointer, and the row of branches that lazy binding starts from."""
    files, memory = PROCESSORS[image.header.arch].files, image.memory
    if image.header.global_pointer:
        return
    if files.lists_got and (slots := _got(binary, image)):
        image.header.global_pointer = slots.start + files.got_bias
        _make_sections(image, slots)
    elif files.got_bias and (got := image.section(".got")):
        image.header.global_pointer = got.start + files.got_bias
    if has_descriptors(image):
        first = memory.pointer(binary.header.entrypoint + 8) if binary.header.entrypoint else None
        image.header.global_pointer = first or image.header.global_pointer
    count = dynamic(binary, _Tag.PLTRELSZ) // (3 * memory.pointer_size)
    if files.got_bias and not files.lists_got and (glink := dynamic(binary, _Tag.PPC64_GLINK)):
        image.tables["lazy"] = (glink + 32, count * (8 if has_descriptors(image) else 4))
    elif count and binary.has(_Tag.PPC_GOT) and (first := memory.pointer(dynamic(binary, _Tag.PLTGOT))):
        image.tables["lazy"] = (first, 4 * count)


def _make_sections(image: Image, slots: range) -> None:
    """Routers' programs often have no sections, and nothing else would say that only the loader writes the table."""
    if image.sections:
        return
    for segment in image.memory.segments:
        cuts = [
            segment.start,
            *([slots.start, slots.stop] * (segment.start <= slots.start < segment.end)),
            segment.end,
        ]
        for start, end in pairwise(cuts):
            if start < end:
                image.sections.append(
                    _part(segment, start, end, ".got" if start == slots.start else segment.name)
                )


def _part(segment: Region, start: int, end: int, name: str) -> Region:
    skip = start - segment.start
    held = max(min(segment.file_size - skip, end - start), 0)
    return replace(
        segment, name=name, start=start, size=end - start, offset=segment.offset + skip, file_size=held
    )


def has_descriptors(image: Image) -> bool:
    return PROCESSORS[image.header.arch].convention(image.header.convention).has_descriptors


def past_descriptors(image: Image) -> None:
    """Symbols and entry points name a function's descriptor, and now come to name its code."""
    if not has_descriptors(image):
        return
    memory = image.memory
    table = image.section(".opd")

    def code(addr: int) -> int:
        segment = memory.segment_at(addr)
        is_descriptor = table.start <= addr < table.end if table else segment and not segment.executable
        found = memory.pointer(addr) if is_descriptor else None
        return found if found or (found == 0 and addr in image.pointers) else addr

    moved = {symbol.addr: code(symbol.addr) for symbol in image.symbols if symbol.kind == "function"}
    for symbol in image.symbols:
        if moved.get(symbol.addr, symbol.addr) != symbol.addr:
            # Old linkers give the size of the descriptor.
            symbol.addr, symbol.size = moved[symbol.addr], symbol.size * (symbol.size != 24)
    for export in image.exports:
        export.addr = moved.get(export.addr or 0, export.addr)
    for entry in image.entry_points:
        entry.addr = code(entry.addr)
    image.resolvers = set(map(code, image.resolvers))
    image.pointers |= {
        place: code(value) for place, value in image.pointers.items() if not memory.view(place, 1)
    }
    for place in range(table.start, table.start + table.file_size, 8) if table else ():
        target, toc = memory.pointer(place), memory.pointer(place + 8)
        if target and toc == image.header.global_pointer:
            image.declared_starts.append(target)
