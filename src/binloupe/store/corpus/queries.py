"""Questions to a corpus. Each is answered from an index, and reads a bounded number of rows."""

import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from msgspec import msgpack

from binloupe.model.corpus import FILE_BANDS, FUNCTION_BANDS, Context, Sketched, bands, likeness

_WIDEST_BAND = 200
"""A band that more than this many have says little, and only that many of them are looked at."""
_MOST_TRIGRAMS = 12


class File(NamedTuple):
    id: int
    sha256: str
    kind: str
    paths: list[str]


class Found(NamedTuple):
    file: File
    addr: int
    size: int
    member: str
    context: Context


class Queries:
    def __init__(self, db: sqlite3.Connection, may_show: Callable[[str], bool]) -> None:
        self._db, self._may_show = db, may_show
        self.file = cache(self._file)

    def _file(self, number: int) -> File | None:
        """None if it has no path that may be shown."""
        stored = self._db.execute("SELECT path FROM paths WHERE file = ? LIMIT 1000", [number])
        if not (paths := list(filter(self._may_show, (os.fsdecode(path) for (path,) in stored)))):
            return None
        query = "SELECT sha256, format || ' ' || arch FROM files WHERE id = ?"
        sha256, kind = self._db.execute(query, [number]).fetchone()
        return File(number, sha256, kind, paths)

    def with_hash(self, sha256: str) -> File | None:
        found = self._db.execute("SELECT id FROM files WHERE sha256 = ?", [sha256]).fetchone()
        return self.file(found[0]) if found else None

    def totals(self) -> dict[str, int]:
        """Nothing is ever deleted, so the last row's number is the count."""
        tables = {
            "files": "files",
            "functions": "functions",
            "distinct_functions": "bodies",
            "terms": "terms",
        }
        return {
            name: self._db.execute(f"SELECT max(rowid) FROM {t}").fetchone()[0] or 0
            for name, t in tables.items()
        }

    def _terms(self, kind: str, text: str, exact: bool) -> Iterator[tuple[int, str]]:
        """The exact one first."""
        yield from self._db.execute(
            "SELECT id, text FROM terms WHERE text = ? AND kind = ?", [text, kind]
        ).fetchall()
        if exact or len(text) < 3:
            return
        starts = range(0, len(text) - 2, -(-len(text) // _MOST_TRIGRAMS))
        # Each is quoted, so that nothing in the text is taken for the syntax of a query.
        wanted = " ".join('"' + text[n : n + 3].replace('"', '""') + '"' for n in starts)
        query = "SELECT id, terms.text FROM trigrams(?) JOIN terms ON id = trigrams.rowid WHERE kind = ?"
        for term, found in self._db.execute(query, [wanted, kind]):
            if found != text and text.lower() in found.lower():
                yield term, found

    def holding(self, kind: str, text: str, *, exact: bool) -> Iterator[tuple[File, str, int | None]]:
        for term, found in self._terms(kind, text, exact):
            for number, addr in self._db.execute("SELECT file, addr FROM holders WHERE term = ?", [term]):
                if file := self.file(number):
                    yield file, found, addr and addr % (1 << 64)

    def _sharing_a_band(self, table: str, keys: list[int]) -> Counter[int]:
        query = f"SELECT * FROM {table} WHERE band = ? LIMIT {_WIDEST_BAND}"
        return Counter(owner for key in keys for _, owner in self._db.execute(query, [key]))

    def files_like(self, sketch: bytes, least: float) -> list[tuple[float, File]]:
        found = []
        for number in self._sharing_a_band("file_bands", bands(sketch, FILE_BANDS)):
            (other,) = self._db.execute("SELECT sketch FROM files WHERE id = ?", [number]).fetchone()
            if (share := likeness(sketch, other)) >= least and (file := self.file(number)):
                found.append((share, file))
        return sorted(found, key=lambda pair: (-pair[0], pair[1].id))

    def files_under(self, folder: str) -> Iterator[tuple[File, bytes]]:
        start = os.fsencode(folder)
        query = (
            "SELECT id, sketch FROM files WHERE id IN (SELECT file FROM paths WHERE path >= ? AND path < ?)"
        )
        for number, sketch in self._db.execute(query, [start, start + b"\xff\xff"]):
            if file := self.file(number):
                yield file._replace(paths=[path for path in file.paths if path.startswith(folder)]), sketch

    def bodies_like(self, function: Sketched, least: float, most: int) -> list[tuple[float, bool, int]]:
        """The likeness of each, whether its instructions are the very same, and its number."""
        same = self._db.execute("SELECT id FROM bodies WHERE code = ?", [function.code]).fetchone()
        found = [(1.0, True, same[0])] if same else []
        for body, _ in self._sharing_a_band("bands", bands(function.sketch, FUNCTION_BANDS)).most_common(
            8 * most
        ):
            (other,) = self._db.execute("SELECT sketch FROM bodies WHERE id = ?", [body]).fetchone()
            if (body,) != same and (share := likeness(function.sketch, other)) >= least:
                found.append((share, False, body))
        return sorted(found, reverse=True)[:most]

    def functions_with(
        self, body: int, most: int, unnamed_in: Collection[int] | None = None
    ) -> Iterator[Found]:
        """Named ones first. With `unnamed_in`, the only others are those of these files."""
        query = "SELECT file, addr, size, member, context FROM functions WHERE body = ? AND (name = '') = ?"
        files = "" if unnamed_in is None else f" AND file IN ({','.join(map(str, unnamed_in))})"
        rows = (
            row for unnamed in (0, 1) for row in self._db.execute(query + files * unnamed, [body, unnamed])
        )
        for number, addr, size, member, context in islice(rows, most):
            if file := self.file(number):
                yield Found(file, addr % (1 << 64), size, member, msgpack.decode(context, type=Context))
