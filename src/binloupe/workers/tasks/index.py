"""Turns a file into a cache entry."""

import gc
import re
import sqlite3

from binloupe.formats.image import Image
from binloupe.model.image import LoadOptions
from binloupe.model.index import Index, Overrides
from binloupe.store.cache import cannot_write
from binloupe.workers.launch import PARSERS
from binloupe.workers.task import DebugFile, Original, Readable, Reporter, Task, Writable, path_of

_RUNTIME = re.compile(r"msvcr|vcruntime|ucrtbase|api-ms-win-crt", re.IGNORECASE)
_KEPT: list[object] = []
"""The process ends right after its reply, which freeing these object by object would only delay."""


def _has_unnamed_library(data: bytes, image: Image, index: Index) -> bool:
    header = image.header
    if header.format == "pe":
        known = {entry.name for entry in image.imports} | {symbol.name for symbol in image.symbols}
        is_named = {"free", "memset"} <= known and not known.isdisjoint(("memcpy", "memmove"))
        is_linked_in = not any(_RUNTIME.match(library) for library in header.libraries)
        return b"Rich" in data[:0x400] and "HeapFree" in known and is_linked_in and not is_named
    is_bare = header.details.get("symbol_table") == "stripped" and header.details.get("linking") == "static"
    return is_bare and any(function.name == "main" for function in index.functions)


class IndexTask(Task[bool]):
    """Gives whether the program has a C library linked in, with no names."""

    activity = "Indexing"
    preloads = PARSERS

    original: Original
    options: LoadOptions
    overrides: Overrides
    folder: Writable
    signatures: list[Readable] = []
    """The user's FLIRT files."""
    may_fork: bool = True
    outline: bool = False
    """Leave the code alone."""
    debug_files: list[DebugFile] = []

    def run(self, report: Reporter) -> bool:
        from binloupe.adapters.flirt import bundled_for, name_library_functions
        from binloupe.index.indexer import build_outline
        from binloupe.index.pipeline import index_file, load_with_advice
        from binloupe.store.writer import write_entry

        # Nearly everything that indexing makes lives to the end, so the collector would only cost time.
        gc.disable()
        report("Loading", 0.0)
        data = self.original.read()
        image = load_with_advice(data, self.options)
        debug_data = self._add_debug_file(data, image, report) if self.debug_files else b""
        image.override(self.overrides)
        if self.outline:
            index = build_outline(image)
        else:
            index = index_file(
                data,
                image,
                lambda done: report(self.activity, 0.1 + 0.75 * done),
                may_fork=self.may_fork,
                debug_data=debug_data,
            )
            if signatures := [*map(path_of, self.signatures), *bundled_for(data, image, index)]:
                report("Naming library functions", 0.85)
                name_library_functions(image, index, signatures)
        _KEPT.append((image, index))
        report("Storing", 0.85)
        folder = path_of(self.folder)
        try:
            write_entry(folder, data, image, index)
        except (OSError, sqlite3.OperationalError) as error:
            raise cannot_write(folder.parent, error) from None
        return not self.outline and not image.debug and _has_unnamed_library(data, image, index)

    def _add_debug_file(self, data: bytes, image: Image, report: Reporter) -> bytes:
        from binloupe.formats.debug.companion import add_debug_file

        report("Reading debug information", 0.05)
        return add_debug_file(data, image, ((file.name, file.read) for file in self.debug_files))
