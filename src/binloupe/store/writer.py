"""Writes an image and its index as a cache entry."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from operator import attrgetter, itemgetter
from pathlib import Path

import numpy as np
from msgspec import msgpack

from binloupe.formats.entropy import entropy
from binloupe.formats.image import Image
from binloupe.model.index import Block, Index
from binloupe.store import layout

_SYMBOL_RANK = {"function": 0, "data": 1, "label": 2}
_MOST_PARAMETERS = 999
_SUCCESSORS, _INSTRUCTIONS = attrgetter("successors"), attrgetter("instructions")


def write_entry(folder: Path, data: bytes, image: Image, index: Index) -> None:
    """Fill an empty folder. `data` is the whole file."""
    with closing(sqlite3.connect(folder / layout.INDEX_FILE)) as db, ThreadPoolExecutor(1) as other_core:
        # Writing and hashing let go of the interpreter's lock.
        memory_written = other_core.submit(_write_memory, folder, image)
        file_facts = other_core.submit(_file_facts, data, image)
        # Nobody reads the folder until it is complete and renamed, so a journal would protect nothing.
        db.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        db.executescript(
            f"PRAGMA page_size={16384 if len(data) > 1 << 20 else 4096}; PRAGMA cache_size=-65536"
        )
        # A worker can write nowhere else.
        db.execute("PRAGMA temp_store=MEMORY")
        db.executescript(layout.TABLES)
        origin = layout.origin(image.memory.segments)
        names = _write_names(db, image, index, origin)
        _write_functions(db, index, names, _write_references(db, index), origin)
        _insert(db, "strings", [(s.addr - origin, s.size, s.kind, s.text) for s in index.strings])
        _insert(
            db, "listings", [(addr - origin, msgpack.encode(code)) for addr, code in index.listings.items()]
        )
        _insert(
            db, "methods", [(addr - origin, msgpack.encode(each)) for addr, each in index.methods.items()]
        )
        _write_facts(db, file_facts.result(), image, index)
        db.executescript(layout.INDEXES)
        memory_written.result()


def _write_memory(folder: Path, image: Image) -> None:
    with (folder / layout.MEMORY_FILE).open("wb") as file:
        file.writelines(image.memory.contents)


def _file_facts(data: bytes, image: Image) -> layout.FileFacts:
    view = memoryview(data)
    regions = image.sections or image.memory.segments
    return layout.FileFacts(
        size=len(data),
        md5=hashlib.md5(data, usedforsecurity=False).hexdigest(),
        sha1=hashlib.sha1(data, usedforsecurity=False).hexdigest(),
        sha256=hashlib.sha256(data).hexdigest(),
        crc32=zlib.crc32(data),
        entropy=entropy(view),
        section_entropy=[entropy(view[r.offset : r.offset + r.file_size]) for r in regions],
    )


def _write_facts(db: sqlite3.Connection, file: layout.FileFacts, image: Image, index: Index) -> None:
    summary = layout.Summary(
        header=image.header,
        file=file,
        segments=image.memory.segments,
        sections=image.sections,
        entry_points=image.entry_points,
        warnings=image.warnings + index.warnings,
        functions=len(index.functions),
        strings=len(index.strings),
        bookkeeping=image.bookkeeping,
        debug_link=image.debug_link,
        debug=image.debug,
    )
    facts = {
        "summary": summary,
        "imports": image.imports,
        "exports": image.exports,
        "resolvers": sorted(image.resolvers),
        "pointers": image.pointers,
        "classes": index.classes,
        "selectors": index.selectors,
        "landing_pads": index.landing_pads,
    }
    db.executemany("INSERT INTO facts VALUES (?, ?)", [(k, msgpack.encode(v)) for k, v in facts.items()])


def _write_names(db: sqlite3.Connection, image: Image, index: Index, origin: int) -> dict[int, str]:
    """Store every name, the preferred one of each address first, and return the preferred ones."""
    symbols = sorted(
        image.symbols,
        key=lambda s: (_SYMBOL_RANK[s.kind], not s.exported, len(s.name) - len(s.name.lstrip("_"))),
    )
    rows: list[tuple[int, str, str, str, int]] = [(s.addr, s.name, s.raw, s.kind, s.size) for s in symbols]
    rows += [(f.addr, f.name, f.name, "function", f.size) for f in index.functions if f.name]
    sizes = {f.addr: f.size for f in index.functions} if index.names else {}
    rows += [(s.addr, s.name, s.raw, s.kind, sizes[s.addr]) for s in index.names if s.kind == "function"]
    slot_size = image.memory.pointer_size
    slots = [(i.addr, i.name, i.raw, "import", slot_size) for i in image.imports if i.addr is not None]
    # Type information starts with an import's slot, whose name says less.
    records = [(s.addr, s.name, s.raw, s.kind, s.size) for s in index.names if s.kind == "data"]
    rows = [row for row in [*records, *slots, *rows] if row[0] in image.memory]
    stored = [
        (addr - origin, name, None if raw == name else raw, kind, min(size, 1 << 62))
        for addr, name, raw, kind, size in rows
    ]
    _insert(db, "names", stored)
    return {addr: name for addr, name, *_ in reversed(rows)}


def _write_functions(
    db: sqlite3.Connection, index: Index, names: dict[int, str], incoming: list[int], origin: int
) -> None:
    rows = []
    extents = []
    packed = []
    for f, references in zip(index.functions, incoming, strict=True):
        blocks = index.blocks[f.addr]
        packed.append((f.addr - origin, msgpack.encode(blocks)))
        # One more than the number of decisions: McCabe's measure, whatever the number of exits.
        fan_out = list(map(len, map(_SUCCESSORS, blocks)))
        complexity = 1 + sum(fan_out) - len(blocks) + fan_out.count(0)
        rows.append((
            f.addr - origin, f.size, f.kind, f.source, names.get(f.addr), f.noreturn, f.thumb,
            None if f.parent is None else f.parent - origin,
            None if f.target is None else f.target - origin,
            len(blocks), sum(map(_INSTRUCTIONS, blocks)), complexity, references,
        ))  # fmt: skip
        extents.append((f.addr - origin, f.addr + f.size - origin, f.addr - origin))
        if blocks and (blocks[0].start < f.addr or blocks[-1].end > f.addr + f.size):
            outlying = [b for b in blocks if not f.addr <= b.start < f.addr + f.size]
            extents += [(start - origin, end - origin, f.addr - origin) for start, end in _runs(outlying)]
    _insert(db, "functions", rows)
    _insert(db, "extents", extents)
    _insert(db, "blocks", packed)
    db.executemany(
        "INSERT INTO jump_tables VALUES (?, ?)",
        ((table.function - origin, msgpack.encode(table)) for table in index.jump_tables),
    )


def _runs(blocks: list[Block]) -> Iterator[tuple[int, int]]:
    """The ranges that adjacent blocks form."""
    start = None
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        start = block.start if start is None else start
        if following is None or following.start != block.end:
            yield start, block.end
            start = None


def _write_references(db: sqlite3.Connection, index: Index) -> list[int]:
    """Returns how many lead to each function."""
    found = index.references
    owners = [layout.NO_FUNCTION if owner is None else owner for owner in map(itemgetter(3), found)]
    values = [*(map(itemgetter(column), found) for column in range(3)), owners]
    table = np.stack([np.fromiter(column, np.uint64, len(found)) for column in values])
    table = table[:, np.lexsort(table[2::-1])]
    # Code that two functions share makes its references twice.
    table = table[:, (np.diff(table[:3], prepend=~table[:3, :1]) != 0).any(axis=0)]
    for name, ordered in (("source", table), ("target", table[:, np.argsort(table[1], kind="stable")])):
        sources, targets, kinds, functions = ordered
        columns = (column.tobytes() for column in (sources, targets, kinds.astype(np.uint8), functions))
        db.execute("INSERT INTO refs VALUES (?, ?, ?, ?, ?)", (name, *columns))
    starts = np.array([function.addr for function in index.functions], np.uint64)
    counts: list[int] = (targets.searchsorted(starts, "right") - targets.searchsorted(starts)).tolist()
    return counts


def _insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> None:
    """Many rows to a statement, which takes half the time of a statement for each."""
    width = len(rows[0]) if rows else 1
    batch = _MOST_PARAMETERS // width
    row = f"({','.join('?' * width)})"
    for start in range(0, len(rows), batch):
        part = rows[start : start + batch]
        values = ",".join([row] * len(part))
        db.execute(f"INSERT OR IGNORE INTO {table} VALUES {values}", list(chain.from_iterable(part)))
