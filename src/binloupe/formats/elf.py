"""ELF programs, libraries and object files."""

import re
from functools import partial
from typing import Literal

from lief import ELF

from binloupe.arch import PROCESSORS
from binloupe.formats import parts
from binloupe.formats.debug.dwarf.sections import debug_sections
from binloupe.formats.demangling import short_name, text
from binloupe.formats.elf_linking import dynamic, find_tables, machine_of, past_descriptors, relocations
from binloupe.formats.image import Image
from binloupe.formats.objects import elf as elf_object
from binloupe.formats.objects import elf_fixups
from binloupe.formats.segments import clip, map_segments, permissions
from binloupe.model.debug import DebugLink, DebugSection
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Export, Header, Import, Region, Symbol

_Tag = ELF.DynamicEntry.TAG
_Segment = ELF.Segment.TYPE
_SYMBOL_KINDS: dict[object, Literal["function", "data", "label"]] = {
    ELF.Symbol.TYPE.FUNC: "function",
    ELF.Symbol.TYPE.GNU_IFUNC: "function",
    ELF.Symbol.TYPE.OBJECT: "data",
    ELF.Symbol.TYPE.NOTYPE: "label",
}
_NO_NAME = re.compile(r"\.L|__plt_|[\da-f]{8}\.(got2\.)?plt_")
"""An assembler's labels, and those of PowerPC's linkers for stubs, which take their imports' names."""
_MAPPING_SYMBOL = re.compile(r"\$[atxd](\.|$)")
_RESERVED_SECTIONS = 0xFF00
_COMPRESSED = 0x800
_BIND_NOW, _NOW, _PIE = 0x8, 0x1, 0x8000000


def load(data: bytes) -> Image:
    binary = ELF.parse(data) or parts.damaged("ELF")
    machine = machine_of(binary, data)
    arch, warnings = machine.arch, list(machine.warnings)
    is_object = binary.header.file_type == ELF.Header.FILE_TYPE.REL
    sections = [clip(_section(section), len(data), arch) for section in binary.sections]
    if is_object:
        sections = elf_object.place_sections(sections, [section.alignment for section in binary.sections])
        claimed = [section for section in sections if section.perms != "---"]
    else:
        claimed = [_segment(s) for s in binary.segments if s.type == _Segment.LOAD]
    if len(sections) < binary.header.numberof_sections:
        warnings.append("The section table is damaged or missing; segments are used instead.")
    if not any(region.file_size for region in claimed) and any("debug_" in s.name for s in sections):
        raise BinloupeError(Code.UNSUPPORTED, parts.ONLY_DEBUG_INFORMATION)
    memory = map_segments(data, claimed, arch, warnings)
    header = Header(
        format="elf",
        arch=arch,
        os="linux",
        type=_type(binary),
        base=memory.segments[0].start,
        abi=machine.abi,
    )
    if machine.unreadable:
        header.details["processor"] = machine.unreadable
        warnings.append(
            f"The code is for {machine.unreadable}, which binloupe cannot read: functions and references are missing."
        )
    image = Image(header, memory, [s for s in sections[1:] if s.size], warnings=warnings)
    image.relocatable = binary.header.file_type != ELF.Header.FILE_TYPE.EXEC
    # In an object file a symbol's value counts from the start of its section.
    origins = [section.start for section in sections] if is_object else None
    if origins is None:
        relocate = partial(_relocate, binary, image)
    else:
        link = elf_fixups.link if PROCESSORS[header.arch].files.fixups else elf_object.link
        relocate = partial(link, binary, data, image, sections)
    parts.read_parts(
        image,
        {
            "symbols": partial(_read_symbols, binary, image, origins),
            "relocations": relocate,
            "entry points": partial(_read_entry_points, binary, image),
            "dynamic section": partial(_read_details, binary, image),
            "offset table": partial(find_tables, binary, image),
            "descriptors": partial(past_descriptors, image),
            "debug sections": partial(_read_debug, binary, data, image),
        },
    )
    return image


def load_twin(data: bytes, program: Image) -> Image:
    """What a debug file says of a program."""
    binary = ELF.parse(data) or parts.damaged("ELF")
    twin = program.twin([clip(_section(s), len(data), program.header.arch) for s in binary.sections])
    _read_symbols(binary, twin, None)
    past_descriptors(twin)
    _read_debug(binary, data, twin)
    return twin


def dwarf_sections(binary: ELF.Binary) -> dict[str, DebugSection]:
    compressed = {text(section.name) for section in binary.sections if section.flags & _COMPRESSED}
    return debug_sections(map(_section, binary.sections), compressed)


def _read_debug(binary: ELF.Binary, data: bytes, image: Image) -> None:
    parts.note_debug_sections(data, image, dwarf_sections(binary))
    image.debug_link.id = _build_id(binary)
    if image.debug and (link := binary.get_section(".gnu_debugaltlink")):
        path, _, build_id = bytes(link.content[:4096]).partition(b"\0")
        image.debug.shared = DebugLink(build_id.hex(), name=path.decode(errors="replace"))


def _build_id(binary: ELF.Binary) -> str:
    note = binary.get(ELF.Note.TYPE.GNU_BUILD_ID)
    return bytes(note.description).hex() if note else ""


def shared_sections(data: bytes, build_id: str) -> dict[str, DebugSection]:
    """Those of the file that dwz made. Empty if it is another."""
    binary = ELF.parse(data)
    return dwarf_sections(binary) if binary and _build_id(binary) == build_id else {}


def _type(binary: ELF.Binary) -> Literal["executable", "library", "driver", "object"]:
    if binary.header.file_type == ELF.Header.FILE_TYPE.REL:
        return "driver" if binary.has_section(".modinfo") else "object"
    if binary.header.file_type == ELF.Header.FILE_TYPE.EXEC or dynamic(binary, _Tag.FLAGS_1) & _PIE:
        return "executable"
    return "executable" if binary.has(_Segment.INTERP) and not binary.has(_Tag.SONAME) else "library"


def _segment(segment: ELF.Segment) -> Region:
    flags = segment.raw_flags
    perms = permissions(flags & 4, flags & 2, flags & 1)
    return Region(
        "LOAD",
        segment.virtual_address,
        segment.virtual_size,
        segment.file_offset,
        segment.physical_size,
        perms,
    )


def _section(section: ELF.Section) -> Region:
    flags = section.flags
    empty = section.type == ELF.Section.TYPE.NOBITS
    # .tbss claims the addresses of what follows it, and takes no room there.
    loaded = flags & 2 and not (empty and flags & 0x400)
    perms = permissions(True, flags & 1, flags & 4) if loaded else "---"
    held = 0 if empty else section.size
    return Region(text(section.name), section.virtual_address, section.size, section.offset, held, perms)


def _read_symbols(binary: ELF.Binary, image: Image, origins: list[int] | None) -> None:
    seen = set()
    for table, is_dynamic in ((binary.dynamic_symbols, True), (binary.symtab_symbols, False)):
        for symbol in table:
            kind, section = _SYMBOL_KINDS.get(symbol.type), symbol.shndx
            if kind is None or not 0 < section < (_RESERVED_SECTIONS if origins is None else len(origins)):
                continue
            raw = text(symbol.name).partition("@")[0]
            addr = symbol.value + (origins[section] if origins else 0)
            if not raw or _NO_NAME.match(raw) or (addr, raw) in seen:
                continue
            seen.add((addr, raw))
            if _MAPPING_SYMBOL.match(raw):
                image.mapping.append((addr, raw[1]))
                continue
            addr, thumb = parts.split_thumb(image, addr) if kind == "function" else (addr, False)
            if symbol.type == ELF.Symbol.TYPE.GNU_IFUNC:
                image.resolvers.add(addr)
            exported = (is_dynamic or origins is not None) and symbol.binding != ELF.Symbol.BINDING.LOCAL
            name = short_name(raw)
            image.symbols.append(Symbol(addr, name, raw, kind, symbol.size, exported, thumb))
            if exported:
                image.exports.append(Export(addr, name, raw))
    image.mapping.sort()


def _relocate(binary: ELF.Binary, image: Image) -> None:
    memory = image.memory
    libraries = {
        text(version.name): text(needed.name)
        for needed in binary.symbols_version_requirement
        for version in needed.get_auxiliary_symbols()
    }

    def imported(symbol: ELF.Symbol, slot: int | None) -> Import:
        version = symbol.symbol_version.symbol_version_auxiliary if symbol.symbol_version else None
        library = libraries.get(text(version.name), "") if version else ""
        raw = text(symbol.name)
        return Import(slot, short_name(raw), raw, library, is_data=symbol.type == ELF.Symbol.TYPE.OBJECT)

    values: dict[int, int] = {}
    kinds = PROCESSORS[image.header.arch].files.relocations
    for place, kind, symbol, addend in relocations(binary, image):
        if kind in kinds.relative or kind in kinds.resolved or (kind in kinds.absolute and symbol is None):
            value = memory.pointer(place) or 0 if addend is None else addend
            if kind in kinds.resolved:
                image.resolvers.add(parts.split_thumb(image, value)[0])
        elif symbol is None:
            continue
        elif kind == kinds.copy:
            # The program holds the variable itself, not a pointer to it, so there is no slot.
            image.imports.append(imported(symbol, None))
            image.exports = [export for export in image.exports if export.addr != place]
            continue
        elif kinds.slots and kind not in kinds.slots and kind not in kinds.absolute:
            continue
        elif symbol.shndx == 0 or not kinds.slots:
            # Of a processor whose types are not known, only the imports can be told.
            if symbol.shndx == 0 and symbol.name:
                image.imports.append(imported(symbol, place))
            continue
        else:
            value = symbol.value
            if kind in kinds.absolute:
                value += memory.pointer(place) or 0 if addend is None else addend
        values[place] = value
    image.pointers = memory.write_pointers(values)
    if len(image.pointers) < len(values) and kinds.slots and not PROCESSORS[image.header.arch].engines.lief:
        # PowerPC's slots for calls have no bytes in the file.
        image.pointers |= {
            place: value for place, value in values.items() if place in memory and place not in image.pointers
        }
    bound = {entry.raw for entry in image.imports}
    unbound = (s for s in binary.dynamic_symbols if s.shndx == 0 and s.name and text(s.name) not in bound)
    image.imports.extend(imported(symbol, None) for symbol in unbound)
    if any(elf_object.is_crel(section) and section.flags & 2 for section in binary.sections):
        image.warnings.append(
            "Dynamic relocations in CREL form are not applied: imports and pointers are missing."
        )
    if binary.has(_Tag.SYMTAB) and not len(binary.dynamic_symbols):
        image.warnings.append("The dynamic symbol table is damaged, so imports and exports are missing.")


def _read_entry_points(binary: ELF.Binary, image: Image) -> None:
    if binary.header.entrypoint:
        parts.add_entry_points(image, "entry", [binary.header.entrypoint])
    tables: list[tuple[parts.EntryKind, ELF.DynamicEntry.TAG, ELF.DynamicEntry.TAG, str]] = [
        ("init", _Tag.PREINIT_ARRAY, _Tag.PREINIT_ARRAYSZ, ".preinit_array"),
        ("init", _Tag.INIT_ARRAY, _Tag.INIT_ARRAYSZ, ".init_array"),
        ("fini", _Tag.FINI_ARRAY, _Tag.FINI_ARRAYSZ, ".fini_array"),
    ]
    if init := dynamic(binary, _Tag.INIT):
        parts.add_entry_points(image, "init", [init])
    for kind, start_tag, size_tag, name in tables:
        start, size = dynamic(binary, start_tag), dynamic(binary, size_tag)
        # A static program has no dynamic section to point at them.
        if not start and (section := image.section(name)):
            start, size = section.start, section.size
        parts.add_entry_points(image, kind, parts.pointer_array(image, start, size))
    if fini := dynamic(binary, _Tag.FINI):
        parts.add_entry_points(image, "fini", [fini])


def _read_details(binary: ELF.Binary, image: Image) -> None:
    header = image.header
    for name, kind in (("eh_frame_hdr", _Segment.GNU_EH_FRAME), ("arm_exidx", _Segment.ARM_EXIDX)):
        if segment := binary.get(kind):
            image.tables[name] = (segment.virtual_address, segment.virtual_size)
    if got := dynamic(binary, _Tag.PLTGOT):
        image.tables["got"] = (got, 0)
    if header.type in ("object", "driver"):
        header.mitigations = parts.libc_mitigations(image)
        return
    header.libraries = [text(library) for library in binary.libraries]
    header.details["linking"] = "dynamic" if header.libraries else "static"
    header.details["symbol_table"] = "present" if len(binary.symtab_symbols) else "stripped"
    if binary.has_interpreter:
        header.details["interpreter"] = text(binary.interpreter)
    for entry in binary.dynamic_entries:
        if isinstance(entry, ELF.DynamicSharedObject):
            header.details["soname"] = text(entry.name)
        elif isinstance(entry, ELF.DynamicEntryRunPath | ELF.DynamicEntryRpath):
            header.details["library_path"] = ":".join(entry.paths)
    if build_id := _build_id(binary):
        header.details["build_id"] = build_id
    stack = binary.get(_Segment.GNU_STACK)
    binds_now = (
        binary.has(_Tag.BIND_NOW)
        or dynamic(binary, _Tag.FLAGS) & _BIND_NOW
        or dynamic(binary, _Tag.FLAGS_1) & _NOW
    )
    header.mitigations = {
        "aslr": image.relocatable,
        "nx": stack is not None and not stack.raw_flags & 1,
        "relro": binary.has(_Segment.GNU_RELRO),
        "bind_now": bool(binds_now),
        **parts.libc_mitigations(image),
    }
