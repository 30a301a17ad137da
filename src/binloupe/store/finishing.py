"""Adds to an entry what only a reader of that entry could work out, before anyone else sees it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from msgspec import msgpack

from binloupe.store import layout


def finish_entry(folder: Path, names: dict[int, str], warnings: list[str]) -> None:
    """Any other name of a function goes before these."""
    with closing(sqlite3.connect(folder / layout.INDEX_FILE)) as db:
        db.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        (packed,) = db.execute("SELECT value FROM facts WHERE key = 'summary'").fetchone()
        summary = msgpack.decode(packed, type=layout.Summary)
        summary.warnings += warnings
        db.execute("UPDATE facts SET value = ? WHERE key = 'summary'", [msgpack.encode(summary)])
        rows = [(name, addr - layout.origin(summary.segments)) for addr, name in names.items()]
        unnamed = "WHERE addr = ?2 AND name IS NULL"
        db.executemany(
            f"INSERT INTO names SELECT addr, ?1, NULL, 'function', size FROM functions {unnamed}", rows
        )
        db.executemany(f"UPDATE functions SET name = ?1 {unnamed}", rows)
        db.commit()
