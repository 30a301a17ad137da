"""Brings a database of the user's up to today's format."""

import sqlite3
from collections.abc import Sequence

from binloupe.model.errors import BinloupeError, Code


def migrate(db: sqlite3.Connection, steps: Sequence[Sequence[str]], subject: str) -> None:
    """All steps or none, even if another process is doing the same."""

    def version() -> int:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        if found > len(steps):
            message = f"{subject} in format {found}, which a newer binloupe wrote."
            raise BinloupeError(Code.STORAGE, message, "Upgrade binloupe; nothing was changed.")
        return found

    if version() == len(steps):
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        for step in steps[version() :]:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(steps)}")
