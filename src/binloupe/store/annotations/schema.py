"""The tables of an annotation database, and the steps from each version to the next.

A released step never changes. Add a step, and a dump of the new version to the tests.
"""

import sqlite3
from collections.abc import Sequence

from binloupe.model.errors import BinloupeError, Code

MIGRATIONS: list[Sequence[str]] = [
    (
        # Addresses are hex text, since SQLite's integers cannot hold them all. Values are JSON.
        """CREATE TABLE items (kind TEXT NOT NULL, addr TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
            PRIMARY KEY (kind, addr, key)) WITHOUT ROWID""",
        """CREATE TABLE journal (id INTEGER PRIMARY KEY, batch INTEGER NOT NULL, time REAL NOT NULL,
            author TEXT NOT NULL, summary TEXT NOT NULL, addr TEXT, changes TEXT NOT NULL,
            undoes INTEGER, undone_by INTEGER)""",
    ),
]


def _version(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        message = f"The annotations are in format {version}, which a newer binloupe wrote."
        raise BinloupeError(Code.STORAGE, message, "Upgrade binloupe; nothing was changed.")
    return version


def migrate(db: sqlite3.Connection) -> None:
    """All steps or none, even if another process is doing the same."""
    if _version(db) == len(MIGRATIONS):
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        for step in MIGRATIONS[_version(db) :]:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
