"""PE32 and PE32+ programs, libraries and drivers."""

from datetime import UTC, datetime
from functools import partial
from typing import Literal

from lief import PE
from msgspec.structs import replace

from binloupe.arch import ALL, PROCESSORS, in_mode, starts_in_mode
from binloupe.formats import delay_imports, parts
from binloupe.formats.debug.pdb.streams import pdb_id
from binloupe.formats.demangling import coff_name, short_name, text
from binloupe.formats.image import Image
from binloupe.formats.segments import clip, map_segments, permissions
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, Export, Header, Import, Region, Symbol

_Directory = PE.DataDirectory.TYPES
_Flag = PE.OptionalHeader.DLL_CHARACTERISTICS
_ARCHES = {n: in_mode(each.name, n in each.files.pe_in_mode) for each in ALL for n in each.files.pe}
_POINTER_RELOCATIONS = {PE.RelocationEntry.BASE_TYPES.HIGHLOW: 4, PE.RelocationEntry.BASE_TYPES.DIR64: 8}
_PAGE, _SECTOR = 0x1000, 0x200
_EXTERNAL, _STATIC = 2, 3


def load(data: bytes) -> Image:
    binary = _parse(data)
    arch = _ARCHES.get(getattr(binary.header.machine, "value", 0)) or parts.unsupported(binary.header.machine)
    base = binary.optional_header.imagebase
    warnings: list[str] = []
    if len(binary.sections) < binary.header.numberof_sections:
        warnings.append("The section table is cut short or damaged.")
    segments = [_segment(binary, section) for section in binary.sections]
    if (
        not binary.optional_header.sizeof_headers
        and len(binary.symbols)
        and not any(s.file_size for s in segments)
    ):
        raise BinloupeError(Code.UNSUPPORTED, parts.ONLY_DEBUG_INFORMATION)
    memory = map_segments(data, [_headers(binary, len(data)), *segments], arch, warnings)
    header = Header(format="pe", arch=arch, os="windows", type=_type(binary), base=base)
    image = Image(header, memory, _sections(binary, len(data), arch), warnings=warnings)
    readers = {
        "imports": _read_imports,
        "exports": _read_exports,
        "symbols": _read_symbols,
        "relocations": _read_relocations,
        "entry points": _read_entry_points,
        "load configuration": _read_mitigations,
        "headers": _read_details,
        "data directories": _read_bookkeeping,
    }
    parts.read_parts(image, {name: partial(read, binary, image) for name, read in readers.items()})
    parts.note_debug_sections(data, image)
    return image


def load_twin(data: bytes, program: Image) -> Image:
    """What a debug file of MinGW's says of a program."""
    binary = _parse(data)
    twin = program.twin(_sections(binary, len(data), program.header.arch))
    _read_symbols(binary, twin)
    parts.note_debug_sections(data, twin)
    return twin


def _parse(data: bytes) -> PE.Binary:
    config = PE.ParserConfig()
    config.parse_signature = config.parse_rsrc = config.parse_exceptions = False
    return PE.parse(data, config) or parts.damaged("PE")


def _sections(binary: PE.Binary, file_size: int, arch: Arch) -> list[Region]:
    pairs = ((_segment(binary, section), section.virtual_size) for section in binary.sections)
    return [clip(replace(segment, size=size or segment.size), file_size, arch) for segment, size in pairs]


def _type(binary: PE.Binary) -> Literal["executable", "library", "driver"]:
    if binary.optional_header.subsystem == PE.OptionalHeader.SUBSYSTEM.NATIVE:
        return "driver"
    return "library" if binary.header.has_characteristic(PE.Header.CHARACTERISTICS.DLL) else "executable"


def _headers(binary: PE.Binary, file_size: int) -> Region:
    optional = binary.optional_header
    # With sections smaller than a page, Windows maps the whole file as it is, and all of it can run.
    flat = not len(binary.sections)
    size = file_size if flat else optional.sizeof_headers
    runs = flat or 0 < optional.addressof_entrypoint < size
    return Region("headers", optional.imagebase, size, 0, size, permissions(True, flat, runs))


def _segment(binary: PE.Binary, section: PE.Section) -> Region:
    """A section as Windows maps it, which is more than its header says."""
    optional = binary.optional_header
    alignment = max(1, min(optional.section_alignment, _PAGE))
    size = section.virtual_size or section.sizeof_raw_data
    size += -size % alignment
    offset = section.pointerto_raw_data
    held = section.sizeof_raw_data if offset else 0
    if alignment == _PAGE:
        offset -= offset % _SECTOR
    flags = section.characteristics
    # Without DEP any section can run, and packers rely on that for the one with the entry point.
    entered = 0 <= optional.addressof_entrypoint - section.virtual_address < size
    perms = permissions(True, flags & 0x80000000, flags & 0x20000000 or entered)
    name = text(section.coff_string.string if section.coff_string else section.name)
    return Region(name, optional.imagebase + section.virtual_address, size, offset, held, perms)


def _directory(binary: PE.Binary, kind: PE.DataDirectory.TYPES) -> tuple[int, int] | None:
    directory = binary.data_directory(kind)
    if directory is None or not directory.rva:
        return None
    return binary.optional_header.imagebase + directory.rva, directory.size


def _read_imports(binary: PE.Binary, image: Image) -> None:
    def add(slot: int, library: str, name: str | bytes, ordinal: int | None, *, delayed: bool) -> None:
        raw = text(name) or f"{library.rpartition('.')[0].lower()}_{ordinal}"
        image.imports.append(
            Import(image.header.base + slot, short_name(raw), raw, library, ordinal, False, delayed)
        )

    step = image.memory.pointer_size
    for module in binary.imports:
        library = text(module.name)
        image.header.libraries.append(library)
        resolved = PE.resolve_ordinals(module)
        named = resolved if isinstance(resolved, PE.Import) else module
        for entry, known in zip(module.entries, named.entries, strict=True):
            add(
                entry.iat_address,
                library,
                known.name,
                entry.ordinal if entry.is_ordinal else None,
                delayed=False,
            )
    for late_module in binary.delay_imports:
        library = text(late_module.name)
        image.header.libraries.append(library)
        for position, late in enumerate(late_module.entries):
            ordinal = late.ordinal if late.is_ordinal else None
            add(late_module.iat + position * step, library, late.name, ordinal, delayed=True)
    # Microsoft's linker, which signs with a Rich header, always lists them.
    if not binary.has_rich_header and not len(binary.delay_imports):
        for slot, library, name, ordinal in delay_imports.unlisted(image):
            image.header.libraries += [library] * (library not in image.header.libraries)
            add(slot, library, name, ordinal, delayed=True)
    if _directory(binary, _Directory.IMPORT_TABLE) and not image.imports:
        image.warnings.append("The import table is empty or damaged.")


def _read_exports(binary: PE.Binary, image: Image) -> None:
    table = binary.get_export()
    if table is None:
        if _directory(binary, _Directory.EXPORT_TABLE):
            image.warnings.append("The export table is damaged.")
        return
    image.header.details["export_name"] = text(table.name)
    for entry in table.entries:
        raw = text(entry.name) or f"ordinal_{entry.ordinal}"
        name = short_name(raw)
        if entry.is_forwarded:
            forward = f"{text(entry.forward_information.library)}.{text(entry.forward_information.function)}"
            image.exports.append(Export(None, name, raw, entry.ordinal, forward))
        elif entry.address:
            addr = image.header.base + entry.address
            segment = image.memory.segment_at(addr)
            is_code = segment is not None and segment.executable
            addr, thumb = parts.split_thumb(image, addr) if is_code else (addr, False)
            image.exports.append(Export(addr, name, raw, entry.ordinal))
            image.symbols.append(Symbol(addr, name, raw, "function" if is_code else "data", 0, True, thumb))


def _read_symbols(binary: PE.Binary, image: Image) -> None:
    """The COFF symbols that MinGW and Go leave in."""
    slots = {entry.addr for entry in image.imports}
    for symbol in binary.symbols:
        raw = text(symbol.name)
        if not 0 < symbol.section_idx <= len(image.sections) or not raw or raw.startswith("."):
            continue
        section = image.sections[symbol.section_idx - 1]
        addr = section.start + symbol.value
        if getattr(symbol.storage_class, "value", None) not in (_EXTERNAL, _STATIC) or addr in slots:
            continue
        name = coff_name(raw, image.header.arch)
        kind: Literal["function", "data", "label"] = "data"
        if section.executable:
            kind = "function" if symbol.type >> 4 == 2 else "label"
        image.symbols.append(Symbol(addr, name, raw, kind, thumb=starts_in_mode(image.header.arch)))


def _read_relocations(binary: PE.Binary, image: Image) -> None:
    for block in binary.relocations:
        page = image.header.base + block.virtual_address
        for entry in block.entries:
            size = _POINTER_RELOCATIONS.get(entry.type)
            if size and (value := image.memory.integer(page + entry.position, size)) is not None:
                image.pointers[page + entry.position] = value
    image.relocatable = bool(image.pointers)


def _read_entry_points(binary: PE.Binary, image: Image) -> None:
    base = image.header.base
    if entry := binary.optional_header.addressof_entrypoint:
        parts.add_entry_points(image, "entry", [base + entry])
    if binary.tls:
        parts.add_entry_points(image, "tls", binary.tls.callbacks)
    for name, kind in (
        ("exception", _Directory.EXCEPTION_TABLE),
        ("load_config", _Directory.LOAD_CONFIG_TABLE),
    ):
        if table := _directory(binary, kind):
            image.tables[name] = table
    if config := binary.load_configuration:
        starts = [*config.seh_functions, *(function.rva for function in config.guard_cf_functions)]
        image.declared_starts = [base + start for start in starts]


def _read_bookkeeping(binary: PE.Binary, image: Image) -> None:
    starts = [entry.addressof_rawdata for entry in binary.debug]
    for directory in binary.data_directories:
        if directory.type not in (_Directory.RESOURCE_TABLE, _Directory.CERTIFICATE_TABLE):
            starts.append(directory.rva)
    # Unwind codes lie together, and each entry of the exception directory ends with the place of its own.
    table = image.memory.view(*image.tables.get("exception", (0, 0)))
    step = 3 if PROCESSORS[image.header.arch].files.pe_unwinding == "ranges" else 2
    places = table[: len(table) & ~3].cast("I")[step - 1 :: step]
    starts.append(min((place for place in places if place and not place & 3), default=0))
    image.bookkeeping = [image.header.base + start for start in starts if start]
    if config := binary.load_configuration:
        image.bookkeeping += filter(None, (config.se_handler_table, config.guard_cf_function_table))


def _read_mitigations(binary: PE.Binary, image: Image) -> None:
    optional, config = binary.optional_header, binary.load_configuration
    found = {
        "aslr": optional.has(_Flag.DYNAMIC_BASE)
        and not binary.header.has_characteristic(PE.Header.CHARACTERISTICS.RELOCS_STRIPPED),
        "nx": optional.has(_Flag.NX_COMPAT),
        "control_flow_guard": optional.has(_Flag.GUARD_CF),
    }
    # Without a load configuration the headers do not say whether there is a cookie.
    if config:
        found["stack_canary"] = bool(config.security_cookie)
    if image.memory.pointer_size == 8:
        found["high_entropy_aslr"] = optional.has(_Flag.HIGH_ENTROPY_VA)
    if PROCESSORS[image.header.arch].files.pe_lists_handlers:
        found["safe_seh"] = optional.has(_Flag.NO_SEH) or bool(config and config.se_handler_table)
    image.header.mitigations = found


def _read_details(binary: PE.Binary, image: Image) -> None:
    optional, details = binary.optional_header, image.header.details
    details["subsystem"] = str(getattr(optional.subsystem, "name", optional.subsystem)).lower()
    details["linker"] = f"{optional.major_linker_version}.{optional.minor_linker_version}"
    # A reproducible build keeps a hash in this field.
    if binary.header.time_date_stamps and not binary.is_reproducible_build:
        details["linked_at"] = datetime.fromtimestamp(binary.header.time_date_stamps, UTC).isoformat()
    if pdb := binary.codeview_pdb:
        details["pdb"] = image.debug_link.pdb = text(pdb.filename)
        image.debug_link.id = pdb_id(bytes(pdb.signature), pdb.age)
    if _directory(binary, _Directory.CLR_RUNTIME_HEADER):
        details["runtime"] = ".NET"
