"""Loads any supported file. This runs in a worker: a parser can crash on a hostile file."""

import io

from binloupe.arch import PROCESSORS
from binloupe.formats.image import Image
from binloupe.formats.parts import BAD_FIELD, ONLY_DEBUG_INFORMATION, damaged
from binloupe.formats.segments import map_segments
from binloupe.formats.sniff import choose_format, executable_format
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import NO_BASE, Arch, Format, Header, LoadOptions, Region


def load(data: bytes, options: LoadOptions) -> Image:
    chosen = choose_format(io.BytesIO(data), options)
    if chosen == "raw":
        assert options.arch is not None
        return _load_raw(data, options.arch, options.base)
    image = _parse(data, chosen, options)
    found = image.header.arch
    if options.arch and PROCESSORS[options.arch] is not PROCESSORS[found]:
        raise BinloupeError(
            Code.BAD_ARGUMENT,
            f"The file holds {found} code, not {options.arch}.",
            "Leave arch out, or give base too to read the bytes as raw code.",
        )
    _drop_unmapped(image)
    code = [section for section in image.sections if section.executable]
    has_debug = any("debug_" in section.name for section in image.sections) or image.symbols
    if code and has_debug and not any(section.file_size for section in code) and chosen != "macho":
        image.warnings.insert(0, ONLY_DEBUG_INFORMATION)
    return image


def _parse(data: bytes, chosen: Format, options: LoadOptions) -> Image:
    import lief

    from binloupe.formats import elf, macho, pe

    lief.logging.disable()
    lief.disable_leak_warning()
    try:
        if chosen == "macho":
            return macho.load(data, options)
        return elf.load(data) if chosen == "elf" else pe.load(data)
    except BAD_FIELD:
        damaged("file's")


def _drop_unmapped(image: Image) -> None:
    memory = image.memory
    for entry in image.entry_points:
        if entry.addr not in memory:
            image.warnings.append(f"The {entry.kind} point {entry.addr:#x} is outside the program.")
    image.entry_points = [entry for entry in image.entry_points if entry.addr in memory]
    image.symbols = [symbol for symbol in image.symbols if symbol.addr in memory]
    image.declared_starts = [start for start in image.declared_starts if start in memory]
    for entry_ in image.imports:
        if entry_.addr is not None and entry_.addr not in memory:
            entry_.addr = None
    for export in image.exports:
        if export.addr is not None and export.addr not in memory:
            export.addr = None


def _load_raw(data: bytes, arch: Arch, base: int | None) -> Image:
    warnings = []
    if base is None:
        warnings.append(NO_BASE)
    if found := executable_format(io.BytesIO(data)):
        warnings.append(f"The file's {found.upper()} headers are ignored, because a base address was given.")
    base = base or 0
    if not 0 <= base <= (1 << 8 * arch.pointer_size) - len(data):
        raise BinloupeError(Code.BAD_ARGUMENT, f"At base {base:#x} the file does not fit in {arch} memory.")
    segment = Region("raw", base, len(data), 0, len(data), "rwx")
    header = Header(format="raw", arch=arch, os="unknown", type="raw", base=base)
    return Image(header, map_segments(data, [segment], arch, warnings), warnings=warnings)
