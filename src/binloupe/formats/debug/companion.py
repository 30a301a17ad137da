"""Adds the names of a separate debug file to a program's image, once it is known to be that program's."""

import io
import zlib
from collections.abc import Callable, Iterable

from msgspec import structs

from binloupe.arch import starts_in_mode
from binloupe.formats import elf, macho, pe
from binloupe.formats.debug.pdb import streams
from binloupe.formats.debug.pdb.directory import Contents
from binloupe.formats.debug.records import DAMAGE, Unreadable, cause
from binloupe.formats.image import Image
from binloupe.formats.parts import BAD_FIELD
from binloupe.formats.sniff import executable_format
from binloupe.model.debug import DebugSource
from binloupe.model.errors import BinloupeError
from binloupe.model.image import Symbol

_ANOTHER_BUILD = "it belongs to another build"
_PORTABLE_PDB = b"BSJB"


def add_debug_file(data: bytes, image: Image, files: Iterable[tuple[str, Callable[[], bytes]]]) -> bytes:
    """Returns the first that matches. If none does, each gets a warning. A file is a name and a way to read it."""
    warnings = []
    for position, (name, read) in enumerate(files):
        try:
            content = read()
            # .NET's own kind has only line numbers and the names of locals, which nothing here shows.
            if content.startswith(_PORTABLE_PDB) and "runtime" in image.header.details:
                continue
            if content.startswith(streams.MAGIC[:16]):
                source = _add_pdb(content, image)
            else:
                source = _add_twin(data, content, image)
        except MemoryError:
            warnings.append(f"The debug file {name} is not used: it needs more than worker_memory_mb.")
        except (BinloupeError, *DAMAGE, *BAD_FIELD) as error:
            warnings.append(f"The debug file {name} is not used: {cause(error)}.")
        else:
            image.debug, image.header.details["debug_file"] = structs.replace(source, file=position), name
            return content
    image.warnings += warnings
    return b""


def _add_pdb(content: bytes, image: Image) -> DebugSource:
    database = streams.Database(content)
    if not image.debug_link.pdb:
        raise Unreadable("the program was not linked with a PDB")
    if database.id != image.debug_link.id:
        raise Unreadable(_ANOTHER_BUILD)
    if database.is_rearranged:
        raise Unreadable("the code was rearranged after linking (OMAP)")
    symbols = list(Contents(database, image.header, image.sections).symbols())
    for symbol in symbols:
        symbol.thumb = symbol.kind == "function" and starts_in_mode(image.header.arch)
    _add_symbols(image, symbols)
    return DebugSource("pdb")


def _add_twin(data: bytes, content: bytes, image: Image) -> DebugSource:
    """A file in the program's own format: what was split from it, or a copy from before it was stripped."""
    kind, link = image.header.format, image.debug_link
    if executable_format(io.BytesIO(content)) != kind:
        raise Unreadable("it is not a debug file for this kind of program")
    twin = {"elf": elf, "pe": pe, "macho": macho}[kind].load_twin(content, image)
    if link.id and twin.debug_link.id:
        matches = link.id == twin.debug_link.id
    else:
        matches = zlib.crc32(content) == link.crc or _code(content, twin) == _code(data, image) != []
    if not matches:
        is_checked = link.id or link.crc is not None or _code(content, twin)
        raise Unreadable(_ANOTHER_BUILD if is_checked else "the program has no id to check it by")
    if not twin.symbols and not twin.debug:
        raise Unreadable("it has no symbols and no DWARF, or is cut short")
    # A dSYM marks as external what the program does not export.
    _add_symbols(image, [structs.replace(symbol, exported=False) for symbol in twin.symbols])
    image.mapping = image.mapping or twin.mapping
    image.resolvers |= twin.resolvers
    return twin.debug or DebugSource("symbols")


def _code(data: bytes, image: Image) -> list[tuple[int, bytes]]:
    held = (section for section in image.sections if section.executable and section.file_size)
    return [(s.start, data[s.offset : s.offset + min(s.size, s.file_size)]) for s in held]


def _add_symbols(image: Image, symbols: list[Symbol]) -> None:
    known = {(symbol.addr, symbol.name): symbol for symbol in image.symbols}
    slots = {entry.addr for entry in image.imports}
    for symbol in symbols:
        if own := known.get((symbol.addr, symbol.name)):
            own.size = own.size or symbol.size
        elif symbol.addr in image.memory and symbol.addr not in slots:
            image.symbols.append(symbol)
