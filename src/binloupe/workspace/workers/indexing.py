"""The worker that turns a file into a cache entry."""

import enum
import gc
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

from binloupe.code.indexer import build_index
from binloupe.formats.load import load
from binloupe.store.cache import cannot_write
from binloupe.store.writer import write_entry
from binloupe.workspace.workers.protocol import IndexTask

TASK = IndexTask
_KEPT: list[object] = []
"""The process ends right after its reply, which freeing these object by object would only delay."""


def preload() -> None:
    # LIEF defines 70,000 enumeration members as it loads, and spends a sixth of its time in this guard.
    guard = enum.EnumType.__setattr__
    del enum.EnumType.__setattr__
    try:
        from binloupe.formats import elf, macho, pe  # noqa: F401
    finally:
        enum.EnumType.__setattr__ = guard  # type: ignore[method-assign]


def run(task: IndexTask, report: Callable[[str, float | None], None]) -> None:
    # Nearly everything that indexing makes lives to the end, so the collector would only cost time.
    gc.disable()
    report("Loading", 0.0)
    data = task.original.read()
    image = load(data, task.options)
    image.override(task.overrides)
    index = build_index(image, lambda fraction: report("Indexing", 0.1 + 0.75 * fraction), may_fork=True)
    _KEPT.append((image, index))
    report("Storing", 0.85)
    folder = Path(os.fsdecode(task.folder))
    try:
        write_entry(folder, data, image, index)
    except (OSError, sqlite3.OperationalError) as error:
        raise cannot_write(folder.parent, error) from None
