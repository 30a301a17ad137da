"""Adds files to a corpus, each whole or not at all."""

import os
import sqlite3

from msgspec import msgpack

from binloupe.model.corpus import FILE_BANDS, FUNCTION_BANDS, Record, bands
from binloupe.store.corpus.schema import signed


def add_record(db: sqlite3.Connection, record: Record) -> None:
    """A file that is there already gains only the terms that a deeper analysis found."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        facts = (record.sha256, record.size, record.format, record.arch, record.sketch)
        is_new = db.execute("INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?, ?, ?)", facts).rowcount
        (file,) = db.execute("SELECT id FROM files WHERE sha256 = ?", [record.sha256]).fetchone()
        _add_terms(db, file, record)
        if is_new:
            rows = ((band, file) for band in bands(record.sketch, FILE_BANDS))
            db.executemany("INSERT OR IGNORE INTO file_bands VALUES (?, ?)", rows)
            _add_functions(db, file, record)


def _add_terms(db: sqlite3.Connection, file: int, record: Record) -> None:
    # In one statement, because the full-text index writes itself out after each.
    db.execute("CREATE TEMP TABLE IF NOT EXISTS arriving (kind, text, addr)")
    db.executemany(
        "INSERT INTO arriving VALUES (?, ?, ?)",
        ((kind, text, addr and signed(addr)) for kind, text, addr in record.terms),
    )
    db.execute("INSERT OR IGNORE INTO terms SELECT NULL, kind, text FROM arriving")
    db.execute(
        "INSERT OR IGNORE INTO holders SELECT id, ?, addr FROM arriving JOIN terms USING (text, kind)", [file]
    )
    db.execute("DELETE FROM arriving")


def _add_functions(db: sqlite3.Connection, file: int, record: Record) -> None:
    rows, new_bands = [], list[tuple[int, int | None]]()
    for function in record.functions:
        if found := db.execute("SELECT id FROM bodies WHERE code = ?", [function.code]).fetchone():
            body = found[0]
        else:
            body = db.execute(
                "INSERT INTO bodies VALUES (NULL, ?, ?)", [function.code, function.sketch]
            ).lastrowid
            new_bands += [(band, body) for band in bands(function.sketch, FUNCTION_BANDS)]
        name, context = next(iter(function.context.names), ""), msgpack.encode(function.context)
        rows.append((body, file, signed(function.addr), function.size, name, function.member, context))
    db.executemany("INSERT OR IGNORE INTO bands VALUES (?, ?)", sorted(new_bands))
    db.executemany("INSERT INTO functions VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def has_content(db: sqlite3.Connection, sha256: str) -> bool:
    return db.execute("SELECT 1 FROM files WHERE sha256 = ?", [sha256]).fetchone() is not None


def add_path(db: sqlite3.Connection, path: str, sha256: str) -> None:
    db.execute("REPLACE INTO paths SELECT ?, id FROM files WHERE sha256 = ?", [os.fsencode(path), sha256])
