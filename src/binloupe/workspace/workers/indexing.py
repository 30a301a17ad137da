"""The worker that turns a file into a cache entry."""

import gc
import hashlib
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

from binloupe.code.indexer import build_index
from binloupe.formats.load import load
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.cache import cannot_write
from binloupe.store.writer import write_entry
from binloupe.workspace.workers.protocol import IndexTask

TASK = IndexTask


def preload() -> None:
    from binloupe.formats import elf, macho, pe  # noqa: F401


def run(task: IndexTask, report: Callable[[str, float | None], None]) -> None:
    # Nearly everything that indexing makes lives to the end, so the collector would only cost time.
    gc.disable()
    report("Loading", 0.0)
    with Path(os.fsdecode(task.path)).open("rb") as file:
        data = file.read(task.size + 1)
    if hashlib.sha256(data).hexdigest() != task.sha256:
        raise BinloupeError(Code.UNREADABLE, "The file has changed since it was opened.", "Open it again.")
    image = load(data, task.options)
    image.override(task.overrides)
    index = build_index(image, lambda fraction: report("Indexing", 0.1 + 0.75 * fraction))
    report("Storing", 0.85)
    folder = Path(os.fsdecode(task.folder))
    try:
        write_entry(folder, data, image, index)
    except (OSError, sqlite3.OperationalError) as error:
        raise cannot_write(folder.parent, error) from None
