"""Loads any supported file. This runs in a worker: a parser can crash on a hostile file."""

import io

from binloupe.arch import PROCESSORS, cortex_m
from binloupe.formats.containers import ar
from binloupe.formats.firmware.raw import load_raw
from binloupe.formats.firmware.vector_table import note_table
from binloupe.formats.image import Image
from binloupe.formats.parts import BAD_FIELD, ONLY_DEBUG_INFORMATION, damaged
from binloupe.formats.sniff import ARCHIVE, choose_format
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Format, LoadOptions


def load(data: bytes, options: LoadOptions) -> Image:
    chosen = choose_format(io.BytesIO(data), options)
    if chosen == "raw":
        if options.arch is None and data.startswith(ARCHIVE):
            raise ar.not_a_program(data)
        return load_raw(data, options)
    image = _parse(data, chosen, options)
    found = image.header.arch
    if options.arch and PROCESSORS[options.arch] is not PROCESSORS[found]:
        raise BinloupeError(
            Code.BAD_ARGUMENT,
            f"The file holds {found} code, not {options.arch}.",
            "Leave arch out, or give base too to read the bytes as raw code.",
        )
    _drop_unmapped(image)
    if found in (cortex_m.PROCESSOR, cortex_m.ARCH) and chosen == "elf" and not image.relocatable:
        note_table(image)
    code = [section for section in image.sections if section.executable]
    has_debug = any("debug_" in section.name for section in image.sections) or image.symbols
    if code and has_debug and not any(section.file_size for section in code) and chosen != "macho":
        image.warnings.insert(0, ONLY_DEBUG_INFORMATION)
    return image


def _parse(data: bytes, chosen: Format, options: LoadOptions) -> Image:
    import lief

    from binloupe.formats import coff, elf, kernel_module, macho, pe

    lief.logging.disable()
    lief.disable_leak_warning()
    try:
        if chosen == "macho":
            return macho.load(data, options)
        if chosen == "elf":
            kernel_module.describe(image := elf.load(data))
            return image
        return coff.load(data) if chosen == "coff" else pe.load(data)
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
