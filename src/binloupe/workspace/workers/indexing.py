"""Turns a file into a cache entry."""

import gc
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import structs

from binloupe.arch import PROCESSORS, starts_in_mode
from binloupe.code.indexer import build_index, build_outline
from binloupe.engines.flirt.naming import name_library_functions
from binloupe.formats import dotnet, dwarf
from binloupe.formats.image import Image
from binloupe.formats.load import load
from binloupe.model.index import Index
from binloupe.store.cache import cannot_write
from binloupe.store.signatures import bundled_signatures
from binloupe.store.writer import write_entry
from binloupe.workspace.workers.protocol import IndexTask

_KEPT: list[object] = []
"""The process ends right after its reply, which freeing these object by object would only delay."""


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


def _managed_part(data: bytes, image: Image) -> dotnet.Assembly | None:
    if image.header.details.get("runtime") == ".NET":
        with _optional(image, ".NET metadata"):
            assembly = dotnet.Assembly(data)
            not_code = tuple(sorted([*image.overrides.not_code, *assembly.not_native(image)]))
            image.overrides = structs.replace(image.overrides, not_code=not_code)
            return assembly
    return None


def _add_debug_names(data: bytes, image: Image) -> None:
    """The symbol table has the same names, and is far quicker to read."""
    if image.header.details.get("symbol_table") == "stripped" and image.section(".debug_info"):
        with _optional(image, "DWARF"):
            thumb = starts_in_mode(image.header.arch)
            image.symbols += [
                structs.replace(s, thumb=thumb)
                for s in dwarf.function_symbols(data)
                if s.addr in image.memory
            ]


def _bundled_for(data: bytes, image: Image, index: Index) -> list[Path]:
    """Each set takes a second or two to load, so only those that the program can hold are."""
    header = image.header
    if header.format != "pe" or not PROCESSORS[header.arch].engines.has_flirt or b"Rich" not in data[:0x400]:
        return []
    wanted = {
        "rtf": True,
        "atlmfc": b".?AVCWnd@@" in data or b"@ATL@@" in data,
        "common": len(index.functions) > 1000,
    }
    return [
        path
        for path in bundled_signatures()
        if any(key in path.name and is_wanted for key, is_wanted in wanted.items())
    ]


def run(task: IndexTask, report: Callable[[str, float | None], None]) -> None:
    # Nearly everything that indexing makes lives to the end, so the collector would only cost time.
    gc.disable()
    report("Loading", 0.0)
    data = task.original.read()
    image = load(data, task.options)
    image.override(task.overrides)
    index = build_outline(image) if task.outline else _whole_index(task, data, image, report)
    _KEPT.append((image, index))
    report("Storing", 0.85)
    folder = Path(os.fsdecode(task.folder))
    try:
        write_entry(folder, data, image, index)
    except (OSError, sqlite3.OperationalError) as error:
        raise cannot_write(folder.parent, error) from None


def _whole_index(
    task: IndexTask, data: bytes, image: Image, report: Callable[[str, float | None], None]
) -> Index:
    assembly = _managed_part(data, image)
    _add_debug_names(data, image)
    index = build_index(
        image, lambda fraction: report("Indexing", 0.1 + 0.75 * fraction), may_fork=task.may_fork
    )
    if assembly:
        report("Reading .NET methods", 0.85)
        with _optional(image, ".NET metadata"):
            assembly.add_to(image, index)
    if signatures := [*map(Path, map(os.fsdecode, task.signatures)), *_bundled_for(data, image, index)]:
        report("Naming library functions", 0.85)
        name_library_functions(image, index, signatures)
    return index
