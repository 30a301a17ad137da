"""The tables of an annotation database, and the steps from each version to the next.

A released step never changes. Add a step, and a dump of the new version to the tests.
"""

import sqlite3
from collections.abc import Sequence

from binloupe.store import migration

MIGRATIONS: list[Sequence[str]] = [
    (
        # Addresses are hex text, since SQLite's integers cannot hold them all. Values are JSON.
        """CREATE TABLE items (kind TEXT NOT NULL, addr TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
            PRIMARY KEY (kind, addr, key)) WITHOUT ROWID""",
        """CREATE TABLE journal (id INTEGER PRIMARY KEY, batch INTEGER NOT NULL, time REAL NOT NULL,
            author TEXT NOT NULL, summary TEXT NOT NULL, addr TEXT, changes TEXT NOT NULL,
            undoes INTEGER, undone_by INTEGER)""",
    ),
    # The same tables, but now items may be of kinds that the reader does not know, and it must keep them.
    # Readers of format 1 fail on those. From here on, a new kind needs no step.
    (),
]
STANDING = "undoes IS NULL AND undone_by IS NULL"
INDEX_STANDING = f"CREATE INDEX IF NOT EXISTS standing ON journal (id) WHERE {STANDING}"
"""So that a plain undo does not read all that was undone before. It is no step, since any release can keep it up."""


def migrate(db: sqlite3.Connection) -> None:
    migration.migrate(db, MIGRATIONS, "The annotations are")
