"""The files and tables of one cache entry."""

from collections.abc import Sequence

from msgspec import Struct

from binloupe.model.debug import DebugLink, DebugSource
from binloupe.model.image import EntryPoint, Header, Region

INDEX_FILE = "index.sqlite"
MEMORY_FILE = "memory.bin"
"""The bytes of every segment, one after another, so that readers can map them."""

NO_FUNCTION = (1 << 64) - 1
"""In `refs`, the function of a reference from data.

References are kept as sorted arrays, twice, because a row for each took a tenth of the time of indexing.
"""

TABLES = """
CREATE TABLE facts (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE functions (
    addr INTEGER PRIMARY KEY, size INTEGER, kind TEXT, source TEXT, name TEXT, noreturn INTEGER,
    thumb INTEGER, parent INTEGER, target INTEGER,
    blocks INTEGER, instructions INTEGER, complexity INTEGER, refs INTEGER
);
CREATE TABLE blocks (function INTEGER PRIMARY KEY, packed BLOB);
CREATE TABLE methods (function INTEGER PRIMARY KEY, packed BLOB);
CREATE TABLE listings (function INTEGER PRIMARY KEY, packed BLOB);
CREATE TABLE extents (start INTEGER, end INTEGER, function INTEGER, PRIMARY KEY (start, function))
    WITHOUT ROWID;
CREATE TABLE refs (ordered_by TEXT PRIMARY KEY, sources BLOB, targets BLOB, kinds BLOB, functions BLOB);
CREATE TABLE jump_tables (function INTEGER, packed BLOB);
CREATE TABLE strings (addr INTEGER PRIMARY KEY, size INTEGER, kind TEXT, text TEXT);
CREATE TABLE names (addr INTEGER, name TEXT, raw TEXT, kind TEXT, size INTEGER);
"""

INDEXES = """

CREATE INDEX functions_by_parent ON functions (parent) WHERE parent IS NOT NULL;
CREATE INDEX functions_by_target ON functions (target) WHERE target IS NOT NULL;
CREATE INDEX jump_tables_by_function ON jump_tables (function);
CREATE INDEX names_by_addr ON names (addr);
CREATE INDEX names_by_name ON names (name);
CREATE INDEX names_by_raw ON names (raw) WHERE raw IS NOT NULL;
"""


class FileFacts(Struct):
    """What takes a pass over the whole file to learn."""

    size: int
    md5: str
    sha1: str
    sha256: str
    crc32: int
    entropy: float
    section_entropy: list[float]
    """One for each section, or for each segment if there are no sections."""


class Summary(Struct):
    """The small facts that every reader of an entry needs."""

    header: Header
    file: FileFacts
    segments: list[Region]
    sections: list[Region]
    entry_points: list[EntryPoint]
    warnings: list[str]
    functions: int
    strings: int
    bookkeeping: list[int]
    debug_link: DebugLink
    debug: DebugSource | None


def origin(segments: Sequence[Region]) -> int:
    """What to subtract from an address to store it: SQLite's integers are signed, a kernel's are not."""
    return 1 << 63 if segments and segments[-1].end >= 1 << 63 else 0
