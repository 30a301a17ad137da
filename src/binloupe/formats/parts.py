"""What the loaders share: reading a file part by part, so that one damaged table costs only itself."""

from collections.abc import Callable, Iterable
from typing import Literal, NoReturn

from binloupe.arch import NAMES, PROCESSORS
from binloupe.formats.debug.dwarf.sections import debug_sections
from binloupe.formats.image import Image
from binloupe.model.debug import DebugSection, DebugSource
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import EntryPoint

EntryKind = Literal["entry", "main", "tls", "init", "fini"]
BAD_FIELD = (ValueError, TypeError, RuntimeError, OverflowError)
"""What LIEF's bindings raise when a field holds a value that the format does not define."""
ONLY_DEBUG_INFORMATION = (
    "The file holds only debug information, and no code. Open the program that it was split from."
)


def read_parts(image: Image, parts: dict[str, Callable[[], None]]) -> None:
    for name, read in parts.items():
        try:
            read()
        except BAD_FIELD as error:
            image.warnings.append(f"The {name} could not be read in full: {error}")


def damaged(kind: str) -> NoReturn:
    raise BinloupeError(
        Code.DAMAGED,
        f"The {kind} headers are damaged or cut short.",
        "To read the bytes as raw code, give arch and base.",
    )


def unsupported(processor: object) -> NoReturn:
    raise BinloupeError(
        Code.UNSUPPORTED,
        f"Unsupported processor: {getattr(processor, 'name', processor)}.",
        f"binloupe reads {', '.join(NAMES)}.",
    )


def split_thumb(image: Image, value: int) -> tuple[int, bool]:
    """A code pointer as an address and whether it is Thumb code."""
    thumb = bool(value & PROCESSORS[image.header.arch].mode_bit)
    return value - thumb, thumb


def add_entry_points(image: Image, kind: EntryKind, values: Iterable[int]) -> None:
    for value in values:
        addr, thumb = split_thumb(image, value)
        image.entry_points.append(EntryPoint(addr, kind, thumb))


def pointer_array(image: Image, start: int, size: int) -> list[int]:
    """The entries of a table of code pointers, without the 0 and -1 that linkers put at its ends."""
    memory = image.memory
    places = range(start, start + len(memory.view(start, size)), memory.pointer_size)
    return [value for place in places if (value := memory.pointer(place)) and value in memory]


def note_debug_sections(data: bytes, image: Image, sections: dict[str, DebugSection] | None = None) -> None:
    """In an object file every section's addresses start at 0, so DWARF's do not say which code they mean."""
    is_linked = image.header.type in ("executable", "library") or image.header.format == "pe"
    if is_linked and "info" in (sections := sections or debug_sections(image.sections)):
        image.debug = DebugSource("dwarf", sections, has_symbols=any(not s.exported for s in image.symbols))
    if link := image.section(".gnu_debuglink"):
        name, _, rest = data[link.offset : link.offset + min(link.size, link.file_size, 4096)].partition(
            b"\0"
        )
        image.debug_link.name = name.decode(errors="replace")
        image.debug_link.crc = int.from_bytes(rest[3 - len(name) % 4 :][:4], image.memory.byte_order)


def libc_mitigations(image: Image) -> dict[str, bool]:
    """The defences that show as calls into the C library."""
    names = {entry.name for entry in image.imports} | {symbol.name for symbol in image.symbols}
    found = {
        "stack_canary": not names.isdisjoint({"__stack_chk_fail", "__stack_chk_guard"}),
        "fortify": any(name.startswith("__") and name.endswith("_chk") for name in names),
    }
    # A stripped static program names nothing, so it gives no evidence either way.
    return found if names else {}
