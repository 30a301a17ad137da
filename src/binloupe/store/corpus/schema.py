"""The tables of a corpus, and the steps from each version to the next.

A released step never changes. Add a step, and a dump of the new version to the tests.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.folders import folders
from binloupe.store.migration import migrate
from binloupe.store.privacy import OTHERS, make_folders_private, make_private, private_file

APPLICATION_ID = int.from_bytes(b"loup")
MIGRATIONS: list[Sequence[str]] = [
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE files (id INTEGER PRIMARY KEY, sha256 TEXT UNIQUE NOT NULL, size INTEGER, format TEXT,
            arch TEXT, sketch BLOB)""",
        # Not every file name is text.
        "CREATE TABLE paths (path BLOB PRIMARY KEY, file INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE INDEX paths_by_file ON paths (file)",
        "CREATE TABLE file_bands (band INTEGER, file INTEGER, PRIMARY KEY (band, file)) WITHOUT ROWID",
        # Each text is kept once, however many files have it.
        "CREATE TABLE terms (id INTEGER PRIMARY KEY, kind TEXT, text TEXT, UNIQUE (text, kind))",
        "CREATE VIRTUAL TABLE trigrams USING fts5 (text, content='', detail=none, columnsize=0, tokenize=trigram)",
        """CREATE TRIGGER index_terms AFTER INSERT ON terms
            BEGIN INSERT INTO trigrams (rowid, text) VALUES (new.id, new.text); END""",
        # Addresses are kept as signed 64-bit numbers.
        "CREATE TABLE holders (term INTEGER, file INTEGER, addr INTEGER, PRIMARY KEY (term, file)) WITHOUT ROWID",
        # And so is each run of instructions.
        "CREATE TABLE bodies (id INTEGER PRIMARY KEY, code INTEGER UNIQUE, sketch BLOB)",
        "CREATE TABLE bands (band INTEGER, body INTEGER, PRIMARY KEY (band, body)) WITHOUT ROWID",
        """CREATE TABLE functions (body INTEGER, file INTEGER, addr INTEGER, size INTEGER, name TEXT, member TEXT,
            context BLOB)""",
        "CREATE INDEX functions_by_body ON functions (body, name = '', file)",
    ),
]
_LOCK_SECONDS = 120


def default_corpus() -> Path:
    return folders().data / "corpus.sqlite"


def signed(addr: int) -> int:
    return addr - (addr >> 63 << 64)


@contextmanager
def opened(path: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    if not create and not path.is_file():
        hint = "Make one with `binloupe batch FOLDER --out rows.jsonl`."
        raise BinloupeError(Code.FILE_NOT_FOUND, f"There is no corpus at {path}.", hint)
    make_folders_private()
    try:
        if create:
            private_file(path)
    except OSError as error:
        raise BinloupeError(Code.STORAGE, f"Cannot make the corpus {path}: {error.strerror}.") from None
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)) as db:
            is_ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
            if not is_ours and (not create or db.execute("SELECT 1 FROM sqlite_schema").fetchone()):
                raise BinloupeError(Code.STORAGE, f"{path} is not a binloupe corpus.", "Nothing was changed.")
            # A corpus that is open to its group alone was shared on purpose.
            make_private(path, OTHERS)
            if create:
                # Searches go on during a batch.
                db.executescript("PRAGMA journal_mode = WAL; PRAGMA cache_size = -32768")
            migrate(db, MIGRATIONS, "The corpus is")
            yield db
    except sqlite3.Error as error:
        raise BinloupeError(Code.STORAGE, f"Cannot use the corpus {path}: {error}.") from None
