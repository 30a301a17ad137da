"""Mach-O programs and libraries, alone or in a fat file."""

import struct
from functools import partial
from typing import Literal

from lief import MachO
from msgspec.structs import replace

from binloupe.formats import fat, parts
from binloupe.formats.demangling import short_name, text
from binloupe.formats.image import Image
from binloupe.formats.objects.macho import link
from binloupe.formats.segments import clip, map_segments, permissions
from binloupe.model.image import Export, Header, Import, LoadOptions, Region, Symbol

_Section = MachO.Section.TYPE
_ZERO_FILLED = (_Section.ZEROFILL, _Section.GB_ZEROFILL, _Section.THREAD_LOCAL_ZEROFILL)
_CODE = (MachO.Section.FLAGS.PURE_INSTRUCTIONS, MachO.Section.FLAGS.SOME_INSTRUCTIONS)
_DEBUG_SYMBOL, _SYMBOL_TYPE, _IN_SECTION, _EXTERNAL, _THUMB_SYMBOL = 0xE0, 0x0E, 0x0E, 0x01, 0x08


def load(data: bytes, options: LoadOptions) -> Image:
    slices = fat.slices_in(data)
    chosen = fat.choose(slices, options) if slices else None
    offset, size = (chosen.offset, chosen.size) if chosen else (0, len(data))
    # Only the chosen slice is parsed: the others cost time, and damage to them should not matter.
    parsed = MachO.parse(own := data[offset : offset + size])
    binary = (parsed.at(0) if parsed else None) or parts.damaged("Mach-O")
    processor = binary.header.cpu_type
    arch = fat.ARCHES.get(getattr(processor, "value", 0)) or parts.unsupported(processor)
    warnings: list[str] = []
    claimed = [_segment(s, offset) for s in binary.segments if s.init_protection and s.name != "__LINKEDIT"]
    memory = map_segments(data, claimed, arch, warnings)
    header = Header(format="macho", arch=arch, os="macos", type=_type(binary), base=memory.segments[0].start)
    header.slices = [found.name for found in slices]
    if chosen and chosen is not next(found for found in slices if found.processor == chosen.processor):
        header.slice = chosen.name
    if chosen and chosen.variant != chosen.processor:
        header.details["variant"] = chosen.variant
    if binary.header.file_type == MachO.Header.FILE_TYPE.DSYM:
        warnings.append(parts.ONLY_DEBUG_INFORMATION)
    sections = [clip(_section(section, offset), len(data), arch) for section in binary.sections]
    image = Image(header, memory, sections, relocatable=True, warnings=warnings)
    readers = {
        "symbols": _read_symbols,
        "relocations": _relocate,
        "imports": _read_imports,
        "entry points": _read_entry_points,
        "load commands": _read_details,
    }
    steps = {name: partial(read, binary, image) for name, read in readers.items()}
    if header.type == "object":
        steps["relocations"] = partial(link, binary, own, image, _name)
        del steps["imports"]
    parts.read_parts(image, dict(steps))
    parts.note_debug_sections(data, image)
    return image


def load_twin(data: bytes, program: Image) -> Image:
    """What the file in a dSYM bundle says of a program. Of a fat one, the slice with the program's UUID."""
    twin = program.twin([])
    for offset, size in [(found.offset, found.size) for found in fat.slices_in(data)] or [(0, len(data))]:
        parsed = MachO.parse(data[offset : offset + size])
        binary = (parsed.at(0) if parsed else None) or parts.damaged("Mach-O")
        twin = program.twin(
            [clip(_section(s, offset), len(data), program.header.arch) for s in binary.sections]
        )
        twin.debug_link.id = bytes(binary.uuid.uuid).hex() if binary.uuid else ""
        if twin.debug_link.id == program.debug_link.id:
            _read_symbols(binary, twin)
            parts.note_debug_sections(data, twin)
            break
    return twin


def _type(binary: MachO.Binary) -> Literal["executable", "library", "driver", "object"]:
    kinds = MachO.Header.FILE_TYPE
    match binary.header.file_type:
        case kinds.EXECUTE:
            return "executable"
        case kinds.OBJECT:
            return "object"
        case kinds.KEXT_BUNDLE:
            return "driver"
    return "library"


def _segment(segment: MachO.SegmentCommand, offset: int) -> Region:
    flags = segment.init_protection
    return Region(
        text(segment.name),
        segment.virtual_address,
        segment.virtual_size,
        offset + segment.file_offset,
        segment.file_size,
        permissions(flags & 1, flags & 2, flags & 4),
    )


def _section(section: MachO.Section, offset: int) -> Region:
    flags = section.segment.init_protection if section.segment else 0
    # An object file has one segment for everything, and its sections only name the ones that they are meant for.
    if section.segment and not section.segment.name and section.segment_name == "__TEXT":
        flags &= ~2
    perms = permissions(flags & 1, flags & 2, flags & 4 and any(map(section.has, _CODE)))
    region = Region(
        text(section.name), section.virtual_address, section.size, offset + section.offset, 0, perms
    )
    return region if section.type in _ZERO_FILLED else replace(region, file_size=section.size)


def _name(raw: str) -> str:
    return short_name(raw.removeprefix("_")) or raw


def _read_symbols(binary: MachO.Binary, image: Image) -> None:
    exported = set()
    for symbol in binary.symbols:
        if info := symbol.export_info:
            raw = text(symbol.name)
            exported.add(raw)
            forward = text(info.alias_library.name) if info.alias_library else None
            addr = None if forward else parts.split_thumb(image, image.header.base + info.address)[0]
            image.exports.append(Export(addr, _name(raw), raw, forward=forward))
    for symbol in binary.symbols:
        flags, raw, number = symbol.raw_type, text(symbol.name), symbol.numberof_sections
        if (
            flags & _DEBUG_SYMBOL
            or flags & _SYMBOL_TYPE != _IN_SECTION
            or not 0 < number <= len(image.sections)
        ):
            continue
        section = image.sections[number - 1]
        if raw and not raw.startswith("ltmp") and section.start <= symbol.value < section.end:
            is_exported = raw in exported or bool(flags & _EXTERNAL)
            kind: Literal["function", "data"] = "function" if section.executable else "data"
            thumb = bool(symbol.description & _THUMB_SYMBOL)
            image.symbols.append(Symbol(symbol.value, _name(raw), raw, kind, 0, is_exported, thumb))
    # Stripping can leave a name in the export trie alone.
    named = {symbol.raw for symbol in image.symbols}
    for export in image.exports:
        holder = next((s for s in image.sections if s.start <= (export.addr or -1) < s.end), None)
        if export.raw not in named and export.addr and holder:
            kind = "function" if holder.executable else "data"
            image.symbols.append(Symbol(export.addr, export.name, export.raw, kind, exported=True))


def _relocate(binary: MachO.Binary, image: Image) -> None:
    memory = image.memory
    for relocation in binary.relocations:
        place = relocation.address
        if isinstance(relocation, MachO.RelocationFixup):
            memory.write_integer(place, relocation.target, memory.pointer_size)
        if (value := memory.pointer(place)) is not None:
            image.pointers[place] = value


def _read_imports(binary: MachO.Binary, image: Image) -> None:
    defined = {symbol.raw: symbol.addr + symbol.thumb for symbol in image.symbols if symbol.exported}
    slots = {}
    for binding in binary.bindings:
        if binding.symbol is None:
            continue
        place, raw = binding.address, text(binding.symbol.name)
        # The loader may replace a weak definition, but the file's own is the one that can be read.
        if raw in defined and not binding.library:
            value = (defined[raw] + binding.addend) % (1 << 64)
            if image.memory.write_integer(place, value, image.memory.pointer_size):
                image.pointers[place] = value
        elif place not in slots or binding.library:
            slots[place] = Import(
                place, _name(raw), raw, text(binding.library.name) if binding.library else ""
            )
    image.imports = [slots[place] for place in sorted(slots)]


def _read_entry_points(binary: MachO.Binary, image: Image) -> None:
    base = image.header.base
    if binary.main_command:
        parts.add_entry_points(image, "main", [base + binary.main_command.entrypoint])
    elif binary.thread_command:
        parts.add_entry_points(image, "entry", [binary.thread_command.pc])
    for section in binary.sections:
        start, size = section.virtual_address, section.size
        if section.type == _Section.MOD_INIT_FUNC_POINTERS:
            parts.add_entry_points(image, "init", parts.pointer_array(image, start, size))
        elif section.type == _Section.MOD_TERM_FUNC_POINTERS:
            parts.add_entry_points(image, "fini", parts.pointer_array(image, start, size))
        elif section.type == _Section.INIT_FUNC_OFFSETS:
            table = image.memory.view(start, size)
            offsets = struct.iter_unpack("<I", table[: len(table) & ~3])
            parts.add_entry_points(image, "init", (base + offset for (offset,) in offsets))
    if binary.function_starts:
        image.declared_starts = [base + offset for offset in binary.function_starts.functions]


def _read_details(binary: MachO.Binary, image: Image) -> None:
    header, flags = image.header, MachO.Header.FLAGS
    for library in binary.libraries:
        if library.command == MachO.LoadCommand.TYPE.ID_DYLIB:
            header.details["install_name"] = text(library.name)
        else:
            header.libraries.append(text(library.name))
    if binary.uuid:
        header.details["uuid"] = image.debug_link.id = bytes(binary.uuid.uuid).hex()
    if version := binary.build_version:
        platform = str(getattr(version.platform, "name", version.platform)).lower()
        header.details["platform"] = f"{platform} {'.'.join(map(str, version.minos))}"
    if binary.encryption_info and binary.encryption_info.crypt_id:
        image.warnings.append(
            "The code is encrypted by the App Store, so what is shown of it has no meaning."
        )
    header.mitigations = {
        "aslr": header.type != "executable" or binary.header.has(flags.PIE),
        "nx": not binary.header.has(flags.ALLOW_STACK_EXECUTION),
        **parts.libc_mitigations(image),
    }
