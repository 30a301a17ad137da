"""One program's annotation database, shared by every process that has the program open."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import json

from binloupe.model.annotations import Change, Entry
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.annotations.schema import migrate
from binloupe.store.annotations.state import Annotations

_LOCK_SECONDS = 60
_CHANGES = json.Decoder(list[Change])
_REVISION = "SELECT coalesce(max(id), 0) FROM journal"


class AnnotationDatabase:
    """The file is made by the first edit, so that merely reading a program leaves nothing behind."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = Annotations()
        # Readers have their own connection and lock, so that a slow edit holds up no read.
        self._connections: dict[str, sqlite3.Connection] = {}
        self._locks = {"read": threading.RLock(), "write": threading.RLock()}

    @contextmanager
    def _using(self, purpose: str) -> Iterator[sqlite3.Connection]:
        with self._locks[purpose]:
            try:
                if purpose not in self._connections:
                    self._connections[purpose] = self._connect()
                yield self._connections[purpose]
            except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
                message = f"Cannot {purpose} the annotations in {self.path}: {error}."
                raise BinloupeError(Code.STORAGE, message, "Nothing was changed.") from None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self.path, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, db.close)
        # The default journal, not WAL: reading then needs no free space, the one file is the whole
        # database, and it is safe in a home folder on a network. EXTRA makes the commit itself durable.
        db.execute("PRAGMA synchronous = EXTRA")
        # Spilling a large batch early would lock readers out until the commit.
        db.execute("PRAGMA cache_spill = OFF")
        migrate(db)
        return db

    def _exists(self) -> bool:
        return bool(self._connections) or self.path.exists()

    def current(self) -> Annotations:
        """With every edit that any process has finished."""
        if not self._exists():
            return self._state
        with self._using("read") as db:
            if db.execute(_REVISION).fetchone()[0] != self._state.revision:
                db.execute("BEGIN")
                with db:
                    self._state = self._catch_up(db) if self._state.revision else self._load(db)
            return self._state

    def _load(self, db: sqlite3.Connection) -> Annotations:
        state = Annotations(db.execute(_REVISION).fetchone()[0])
        for kind, addr, key, value in db.execute("SELECT * FROM items"):
            state.set(kind, int(addr, 16), key, json.decode(value))
        return state

    def _catch_up(self, db: sqlite3.Connection) -> Annotations:
        state = self._state.copy()
        newer = db.execute("SELECT id, changes FROM journal WHERE id > ? ORDER BY id", [state.revision])
        for state.revision, changes in newer:
            for change in _CHANGES.decode(changes):
                state.set(change.kind, change.addr, change.key, change.new)
        return state

    def edit(self, author: str, draft: Callable[[Annotations], list[Entry]]) -> None:
        """`draft` checks some edits against a copy of the annotations and returns those to keep.

        It can be slow, so it first runs with no lock. If someone else edits meanwhile, it runs again with one.
        """
        state = self.current()
        entries = draft(state.copy())
        if not entries:
            return
        with self._using("write") as db:
            db.execute("BEGIN IMMEDIATE")
            with db:
                revision = db.execute(_REVISION).fetchone()[0]
                if revision != state.revision:
                    entries = draft(self.current().copy())
                for number, entry in enumerate(entries, revision + 1):
                    entry.id, entry.batch, entry.time, entry.author = (
                        number,
                        revision + 1,
                        time.time(),
                        author,
                    )
                    _write(db, entry)

    def history(self, *, after: int = 0, limit: int = -1) -> list[Entry]:
        """The newest first."""
        return self._entries("WHERE id > ? ORDER BY id DESC LIMIT ?", after, limit)

    def entry(self, number: int) -> Entry | None:
        return next(iter(self._entries("WHERE id = ?", min(number, 1 << 62))), None)

    def last_batch(self, skip: int = 0) -> list[Entry]:
        """What a plain undo takes back, the newest first: edits made together that still stand."""
        standing = "undoes IS NULL AND undone_by IS NULL"
        batch = f"SELECT DISTINCT batch FROM journal WHERE {standing} ORDER BY batch DESC LIMIT 1 OFFSET ?"
        return self._entries(f"WHERE {standing} AND batch = ({batch}) ORDER BY id DESC", skip)

    def _entries(self, clause: str, *parameters: Any) -> list[Entry]:
        if not self._exists():
            return []
        with self._using("read") as db:
            return [
                Entry(
                    id=number, batch=batch, time=moment, author=author, summary=summary,
                    addr=addr and int(addr, 16), changes=_CHANGES.decode(changes), undoes=undoes, undone_by=by,
                )
                for number, batch, moment, author, summary, addr, changes, undoes, by
                in db.execute(f"SELECT * FROM journal {clause}", parameters).fetchall()
            ]  # fmt: skip


def _write(db: sqlite3.Connection, entry: Entry) -> None:
    for change in entry.changes:
        item = (change.kind, hex(change.addr), change.key)
        if change.new is None:
            db.execute("DELETE FROM items WHERE (kind, addr, key) = (?, ?, ?)", item)
        else:
            db.execute("REPLACE INTO items VALUES (?, ?, ?, ?)", (*item, json.encode(change.new).decode()))
    addr = None if entry.addr is None else hex(entry.addr)
    row = (
        entry.id,
        entry.batch,
        entry.time,
        entry.author,
        entry.summary,
        addr,
        json.encode(entry.changes).decode(),
    )
    db.execute("INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", (*row, entry.undoes))
    if entry.undoes:
        db.execute("UPDATE journal SET undone_by = ? WHERE id = ?", (entry.id, entry.undoes))
        # Undoing an undo makes the edit stand again.
        db.execute("UPDATE journal SET undone_by = NULL WHERE undone_by = ?", (entry.undoes,))
