"""From a loaded file to its whole index: the native code, names from DWARF, and .NET methods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import structs

from binloupe.arch import starts_in_mode
from binloupe.formats.debug.dwarf import directory
from binloupe.formats.debug.dwarf.entries import Info
from binloupe.formats.debug.dwarf.sections import Sections
from binloupe.formats.dotnet.assembly import Assembly
from binloupe.formats.firmware.raw import NeedsProcessor
from binloupe.formats.image import Image
from binloupe.formats.load import load
from binloupe.index.firmware.microcontroller import add_memory_map
from binloupe.index.firmware.suggestions import advice
from binloupe.index.indexer import build_index
from binloupe.model.errors import BinloupeError
from binloupe.model.image import NO_BASE, LoadOptions
from binloupe.model.index import Index


def load_with_advice(data: bytes, options: LoadOptions) -> Image:
    """Where a raw file's processor or base is missing, the error or the warning suggests one."""
    try:
        image = load(data, options)
    except NeedsProcessor as error:
        largest = max((run.data for run in error.contents.runs), key=len)
        found = advice(bytes(largest), None, needs_base=not error.contents.is_placed)
        raise BinloupeError(error.code, error.message, found or error.hint) from None
    if NO_BASE in image.warnings:
        found = advice(bytes(image.memory.contents[0]), image.header.arch, needs_base=True)
        image.warnings[image.warnings.index(NO_BASE)] = f"{NO_BASE} {found}".strip()
    return image


def index_file(
    data: bytes, image: Image, progress: Callable[[float], None], *, may_fork: bool, debug_data: bytes = b""
) -> Index:
    """`debug_data` is the separate file that `image.debug` speaks of."""
    add_memory_map(image)
    assembly = _managed_part(data, image)
    _add_debug_names(debug_data or data, image)
    index = build_index(image, progress, may_fork=may_fork)
    if assembly:
        with _optional(image, ".NET metadata"):
            assembly.add_to(image, index)
    return index


@contextmanager
def _optional(image: Image, what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # These parsers raise every kind on a damaged file.
        image.warnings.append(
            f"The {what} could not be read in full: {type(error).__name__}: {str(error)[:100]}"
        )


def _managed_part(data: bytes, image: Image) -> Assembly | None:
    if image.header.details.get("runtime") == ".NET":
        with _optional(image, ".NET metadata"):
            assembly = Assembly(data)
            not_code = tuple(sorted([*image.overrides.not_code, *assembly.not_native(image)]))
            image.overrides = structs.replace(image.overrides, not_code=not_code)
            return assembly
    return None


def _add_debug_names(data: bytes, image: Image) -> None:
    """A symbol table has the same names, and is far quicker to read."""
    source = image.debug
    if source is None or source.kind != "dwarf" or source.has_symbols:
        return
    with _optional(image, "DWARF"):
        info = Info(Sections(data, source.sections, image.memory.pointer_size, image.memory.byte_order))
        found, thumb = directory.read_directory(info), starts_in_mode(image.header.arch)
        image.symbols += [
            structs.replace(symbol, thumb=thumb and symbol.kind == "function")
            for symbol in directory.symbols(info, found)
            if symbol.addr in image.memory
        ]
        if found.damage:
            image.warnings.append(f"The DWARF could not be read in full: {found.damage}.")
