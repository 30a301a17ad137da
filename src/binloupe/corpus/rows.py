"""The file of rows, which is also the record of what is done."""

import codecs
import csv
import hashlib
import io
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import spreadsheet_cell
from binloupe.store.files import replacing
from binloupe.store.folders import folders
from binloupe.store.privacy import private_folder

Row = dict[str, Any]
COLUMNS = (
    "path", "status", "reason", "size", "sha256", "same_as", "format", "arch", "type", "functions", "strings",
    "packed", "severity", "summary", "findings", "indicators", "capabilities", "yara", "notice",
)  # fmt: skip
_START = b'{"path": '


class Rows:
    """What it has to remember is in a scratch database, so that memory does not grow with the number of files."""

    def __init__(self, file: BinaryIO, db: sqlite3.Connection) -> None:
        self._file, self._db = file, db
        db.executescript(
            """DROP TABLE IF EXISTS rows;
            CREATE TABLE rows (path BLOB PRIMARY KEY, stamp TEXT, sha256 TEXT, start INTEGER UNIQUE);
            CREATE INDEX by_content ON rows (sha256)"""
        )
        self.has_stale = False

    def load(self, plan: str, name: Path, keep: Callable[[Row], bool]) -> None:
        self._file.seek(start := 0)
        for number, line in enumerate(self._file, 1):
            if not line.endswith(b"\n") and line.startswith(_START[: len(line)]):
                self._file.truncate(start)  # The run before was killed as it wrote this.
                break
            try:
                row = json.loads(line) if line.strip() else None
                if row is not None and row["plan"] != plan:
                    hint = "Repeat its depth and rules, or give another --out."
                    raise BinloupeError(Code.CONFLICT, f"{name} is from a run with other settings.", hint)
                if row is not None and keep(row):
                    self._note(row, start)
                else:
                    self.has_stale = True
            except (ValueError, LookupError, TypeError):
                message = f"Line {number} of {name} is not a row of a batch."
                raise BinloupeError(
                    Code.CONFLICT, message, "Nothing was changed. Give another --out."
                ) from None
            start += len(line)

    def _note(self, row: Row, start: int) -> None:
        path = os.fsencode(row["path"])
        self.has_stale |= self._db.execute("DELETE FROM rows WHERE path = ?", [path]).rowcount > 0
        values = (path, row["stamp"], row.get("sha256"), start)
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", values)

    def _at(self, start: int) -> Row:
        self._file.seek(start)
        row: Row = json.loads(self._file.readline())
        return row

    def of_path(self, path: str, stamp: str) -> Row | None:
        found = self._db.execute(
            "SELECT start FROM rows WHERE (path, stamp) = (?, ?)", [os.fsencode(path), stamp]
        )
        return next((self._at(start) for (start,) in found), None)

    def has(self, path: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM rows WHERE path = ?", [os.fsencode(path)]).fetchone())

    def of_content(self, sha256: str) -> Row | None:
        found = self._db.execute("SELECT start FROM rows WHERE sha256 = ? LIMIT 1", [sha256])
        return next((self._at(start) for (start,) in found), None)

    def add(self, row: Row) -> None:
        start = self._file.seek(0, os.SEEK_END)
        # As ASCII, so that no file name can act on a terminal, and every one comes back as it was.
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()
        self._note(row, start)

    def __iter__(self) -> Iterator[Row]:
        return (self._at(start) for (start,) in self._db.execute("SELECT start FROM rows ORDER BY start"))


@contextmanager
def open_rows(path: Path, plan: str, keep: Callable[[Row], bool]) -> Iterator[Rows]:
    """A row that is not kept, or that a newer one of its path replaces, is gone from the file at the end."""
    scratch = folders().cache / "batches" / hashlib.sha256(os.fsencode(path)).hexdigest()[:20]
    with ExitStack() as stack:
        try:
            private_folder(scratch.parent)
            db = stack.enter_context(closing(sqlite3.connect(scratch, timeout=0, isolation_level=None)))
            # The lock lasts as long as the process, and keeps a second run away from the same rows.
            db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; BEGIN EXCLUSIVE; COMMIT"
            )
            if path.exists() and not path.is_file():
                hint = "A run resumes from its rows, so they need a file. --csv can go to a pipe."
                raise BinloupeError(Code.NOT_A_FILE, f"{path} is a device, pipe or socket.", hint)
            rows = Rows(file := stack.enter_context(path.open("a+b")), db)
        except sqlite3.OperationalError as error:
            raise BinloupeError(Code.BUSY, f"Another batch may be writing {path}: {error}.") from None
        except OSError as error:
            raise BinloupeError(Code.STORAGE, f"Cannot write {path}: {error.strerror}.") from None
        rows.load(plan, path, keep)
        try:
            yield rows
        finally:
            try:
                if rows.has_stale:
                    with replacing(path, mode=path.stat().st_mode & 0o777) as fresh:
                        fresh.writelines(json.dumps(row).encode() + b"\n" for row in rows)
                        # Windows cannot replace a file that is open.
                        file.close()
                file.close()
            except OSError as error:
                message = f"Cannot write {path}: {error.strerror}."
                raise BinloupeError(Code.STORAGE, message, "The same command resumes.") from None
            db.executescript("DROP TABLE rows; VACUUM")


def write_csv(file: BinaryIO, rows: Rows) -> None:
    # The mark makes Excel read it as UTF-8.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file), quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    writer.writerows([_cell(row.get(column, "")) for column in COLUMNS] for row in rows)


def is_csv_of(is_in_source: Callable[[str], bool], rows: Rows, file: BinaryIO) -> bool:
    """Whether a file is a batch's CSV that has only files of this source, or files that have one of these rows."""
    table = csv.reader(io.TextIOWrapper(file, "utf-8-sig", newline=""))
    # Its cells for a file with many indicators are longer than the reader takes by default.
    csv.field_size_limit(1 << 26)
    try:
        return next(table, None) == list(COLUMNS) and all(
            is_in_source(line[0]) or rows.has(line[0]) for line in table if line
        )
    except (csv.Error, UnicodeError):
        return False


def _cell(value: object) -> str:
    if isinstance(value, list):
        value = " | ".join(
            item.get("id") or item["value"] if isinstance(item, dict) else item for item in value
        )
    return spreadsheet_cell(str(value))
