"""One program's annotation database, shared by every process that has the program open."""

import itertools
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import json

from binloupe.model.annotations import Change, Entry
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.annotations.schema import INDEX_STANDING, STANDING, migrate
from binloupe.store.annotations.state import Annotations
from binloupe.store.privacy import make_private, private_file

_LOCK_SECONDS = 60
_CHANGES = json.Decoder(list[Change])
_REVISIONS = itertools.count(1)


class _Head(NamedTuple):
    """A journal's last entry. The time tells it from one of the same number in another history, such as a backup's."""

    id: int = 0
    time: float = 0


def _head(db: sqlite3.Connection, at_most: int = 1 << 62) -> _Head:
    last = db.execute("SELECT id, time FROM journal WHERE id <= ? ORDER BY id DESC LIMIT 1", [at_most])
    return _Head(*last.fetchone() or ())


class AnnotationDatabase:
    """The file is made by the first edit, so that merely reading a program leaves nothing behind.

    Each use opens it anew: a connection that stayed open would not see a backup that was put in its place.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._head, self._state = _Head(), Annotations()
        # Two locks, so that a slow edit holds up no read.
        self._read_lock, self._write_lock = threading.RLock(), threading.RLock()

    @contextmanager
    def _reporting(self, purpose: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            message = f"Cannot {purpose} the annotations in {self.path}: {error}."
            raise BinloupeError(Code.STORAGE, message, "Nothing was changed.") from None

    def _connect(self) -> closing[sqlite3.Connection]:
        make_private(self.path)
        return closing(sqlite3.connect(self.path, timeout=_LOCK_SECONDS, isolation_level=None))

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection | None]:
        """None if there are no tables yet. A first edit that failed leaves such a file, and so does a copy
        that has just begun, so a reader must not write them."""
        with self._reporting("read"):
            if not self.path.exists():
                yield None
                return
            with self._connect() as db:
                if has_tables := db.execute("PRAGMA user_version").fetchone()[0]:
                    migrate(db)
                yield db if has_tables else None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._write_lock, self._reporting("write"):
            private_file(self.path)
            with self._connect() as db:
                # The default journal, not WAL: reading then needs no free space, the one file is the whole
                # database, and it is safe in a home folder on a network. EXTRA makes the commit itself durable.
                db.execute("PRAGMA synchronous = EXTRA")
                # Spilling a large batch early would lock readers out until the commit.
                db.execute("PRAGMA cache_spill = OFF")
                migrate(db)
                db.execute("BEGIN IMMEDIATE")
                with db:
                    yield db

    def current(self) -> Annotations:
        """With every edit that any process has finished."""
        return self._refresh()[1]

    def _refresh(self) -> tuple[_Head, Annotations]:
        with self._read_lock, self._reading() as db:
            if db:
                db.execute("BEGIN")
            head = _head(db) if db else _Head()
            if head != self._head:
                if not db or not head.id:
                    self._state = Annotations()
                elif self._head.id and _head(db, self._head.id) == self._head:
                    self._state = self._catch_up(db)
                else:
                    self._state = self._load(db)
                self._head = head
            return head, self._state

    def _load(self, db: sqlite3.Connection) -> Annotations:
        state = Annotations(next(_REVISIONS))
        for kind, addr, key, value in db.execute("SELECT * FROM items"):
            state.set(kind, int(addr, 16), key, json.decode(value))
        return state

    def _catch_up(self, db: sqlite3.Connection) -> Annotations:
        state = self._state.copy()
        state.revision = next(_REVISIONS)
        for (changes,) in db.execute("SELECT changes FROM journal WHERE id > ? ORDER BY id", [self._head.id]):
            for change in _CHANGES.decode(changes):
                state.set(change.kind, change.addr, change.key, change.new)
        return state

    def edit(self, author: str, draft: Callable[[Annotations], list[Entry]]) -> None:
        """`draft` checks some edits against a copy of the annotations and returns those to keep.

        It can be slow, so it first runs with no lock. If someone else edits meanwhile, it runs again with one.
        """
        seen, state = self._refresh()
        entries = draft(state.copy())
        if not entries:
            return
        with self._writing() as db:
            if (head := _head(db)) != seen:
                entries = draft(self.current().copy())
            db.execute(INDEX_STANDING)
            for number, entry in enumerate(entries, head.id + 1):
                entry.id, entry.batch, entry.time, entry.author = number, head.id + 1, time.time(), author
                _write(db, entry)

    def history(self, *, after: int = 0, limit: int = -1) -> list[Entry]:
        """The newest first."""
        return self._entries("WHERE id > ? ORDER BY id DESC LIMIT ?", after, limit)

    def entry(self, number: int) -> Entry | None:
        return next(iter(self._entries("WHERE id = ?", min(number, 1 << 62))), None)

    def last_batch(self, before: int = 1 << 62) -> list[Entry]:
        """What a plain undo takes back, the newest first: the last edits made together that still stand."""
        last = f"FROM journal WHERE {STANDING} AND id < ?1 ORDER BY id DESC LIMIT 1"
        # A batch is a run of ids, so neither search reads the rest of the journal.
        batch = f"id BETWEEN (SELECT batch {last}) AND (SELECT id {last})"
        return self._entries(f"WHERE {batch} AND {STANDING} ORDER BY id DESC", before)

    def _entries(self, clause: str, *parameters: Any) -> list[Entry]:
        with self._reading() as db:
            if db is None:
                return []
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
        again = "id = (SELECT undoes FROM journal WHERE id = ?1) AND undone_by = ?1"
        db.execute(f"UPDATE journal SET undone_by = NULL WHERE {again}", (entry.undoes,))
