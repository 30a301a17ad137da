"""Reads one cache entry: a program's image and index, with no parser and no worker."""

import mmap
import sqlite3
import threading
import weakref
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct, msgpack

from binloupe.formats.memory import Memory
from binloupe.model.image import Export, Import, Region
from binloupe.model.index import (
    Block,
    CxxClass,
    Function,
    Instruction,
    JumpTable,
    Pads,
    Reference,
    String,
    Vtable,
)
from binloupe.model.managed import Method
from binloupe.store import layout

T = TypeVar("T")
_BLOCKS = msgpack.Decoder(list[Block])
_BATCH = 2000
_COLUMN_TYPES: tuple[Literal["Q", "B"], ...] = ("Q", "Q", "B", "Q")
_LOWEST, _HIGHEST = -(1 << 63), (1 << 63) - 1


class StoredFunction(Function, kw_only=True):
    """A function with its measures. Here `name` is the preferred name, whatever gave it."""

    blocks: int
    instructions: int
    complexity: int
    refs: int


class Name(Struct, gc=False):
    addr: int
    name: str
    raw: str | None
    """The name in the file, where it differs."""
    kind: Literal["function", "data", "label", "import"]
    size: int


class Program:
    """Safe to share between threads. An entry never changes once it is written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        uri = f"{(folder / layout.INDEX_FILE).absolute().as_uri()}?mode=ro&immutable=1"
        self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        # Closed with its last user, so that closing a binary cannot fail a call that is reading it.
        weakref.finalize(self, self._db.close)
        self._lock = threading.Lock()
        self._columns: dict[str, list[memoryview]] = {}
        self.summary = self._fact("summary", layout.Summary)
        self.header = self.summary.header
        self._origin = layout.origin(self.summary.segments)
        self.memory = self._map_memory()

    def _map_memory(self) -> Memory:
        segments = self.summary.segments
        bounds = [0, *accumulate(segment.file_size for segment in segments)]
        with (self.folder / layout.MEMORY_FILE).open("rb") as file:
            view = memoryview(mmap.mmap(file.fileno(), bounds[-1], access=mmap.ACCESS_READ))
        arch = self.header.arch
        return Memory(segments, [view[a:b] for a, b in pairwise(bounds)], arch.pointer_size, arch.byte_order)

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, parameters).fetchall()

    def _fact(self, key: str, kind: type[T]) -> T:
        return msgpack.decode(self._rows("SELECT value FROM facts WHERE key = ?", key)[0][0], type=kind)

    def _key(self, addr: int) -> int:
        return max(_LOWEST, min(addr - self._origin, _HIGHEST))

    def _addr(self, key: int | None) -> int | None:
        return None if key is None else key + self._origin

    # The image

    @cached_property
    def imports(self) -> list[Import]:
        return self._fact("imports", list[Import])

    @cached_property
    def import_slots(self) -> dict[int, Import]:
        return {entry.addr: entry for entry in self.imports if entry.addr is not None}

    @cached_property
    def import_places(self) -> dict[int, list[int]]:
        """For each import's slot or stub, all of that import's slots and stubs."""
        groups: dict[tuple[str, str], list[int]] = {}
        for slot, entry in self.import_slots.items():
            groups.setdefault((entry.library, entry.raw), []).append(slot)
        for group in groups.values():
            for place in group:
                group += [thunk.addr for thunk in self.thunks_to(place) if thunk.addr not in group]
        return {place: group for group in groups.values() for place in group}

    @cached_property
    def exports(self) -> list[Export]:
        return self._fact("exports", list[Export])

    @cached_property
    def pointers(self) -> dict[int, int]:
        """The place and value of each relocated address."""
        return self._fact("pointers", dict[int, int])

    @cached_property
    def resolvers(self) -> frozenset[int]:
        return self._fact("resolvers", frozenset[int])

    @cached_property
    def classes(self) -> list[CxxClass]:
        return self._fact("classes", list[CxxClass])

    @cached_property
    def vtables(self) -> list[Vtable]:
        return [table for each in self.classes for table in each.vtables]

    @cached_property
    def selectors(self) -> dict[int, str]:
        """Objective-C's, by the address of a reference to one, or of a stub that sends it."""
        return self._fact("selectors", dict[int, str])

    @cached_property
    def landing_pads(self) -> Pads:
        return self._fact("landing_pads", Pads)

    def section_at(self, addr: int) -> Region | None:
        """The loaded section that holds an address, or else its segment."""
        for section in self.summary.sections:
            if section.start <= addr < section.end and section.perms != "---":
                return section
        return self.memory.segment_at(addr)

    # Functions

    def _functions(self, clause: str, *parameters: object) -> list[StoredFunction]:
        return [
            StoredFunction(
                addr + self._origin, size, kind, source, name, bool(noreturn), bool(thumb),
                self._addr(parent), self._addr(target),
                blocks=blocks, instructions=instructions, complexity=complexity, refs=refs,
            )
            for addr, size, kind, source, name, noreturn, thumb, parent, target, blocks, instructions,
            complexity, refs in self._rows(f"SELECT * FROM functions {clause}", *parameters)
        ]  # fmt: skip

    def functions(self, start: int = 0) -> Iterator[StoredFunction]:
        """Every function from an address on, in address order."""
        while batch := self._functions("WHERE addr >= ? ORDER BY addr LIMIT ?", self._key(start), _BATCH):
            yield from batch
            start = batch[-1].addr + 1

    def functions_between(self, start: int, end: int) -> list[StoredFunction]:
        return self._functions("WHERE addr >= ? AND addr < ? ORDER BY addr", self._key(start), self._key(end))

    def function(self, addr: int) -> StoredFunction | None:
        """The function that starts at an address."""
        return next(iter(self._functions("WHERE addr = ?", self._key(addr))), None)

    def function_at(self, addr: int) -> StoredFunction | None:
        """The function or fragment that holds an address."""
        key = self._key(addr)
        # Extents seldom nest, and never deeply, so the few nearest are enough.
        nearest = self._rows(
            "SELECT end, function FROM extents WHERE start <= ? ORDER BY start DESC LIMIT 8", key
        )
        owner = next((function for end, function in nearest if key < end), None)
        return self.function(addr) or (None if owner is None else self.function(owner + self._origin))

    def fragments(self, function: int) -> list[StoredFunction]:
        return self._functions("WHERE parent = ? ORDER BY addr", self._key(function))

    def thunks_to(self, addr: int) -> list[StoredFunction]:
        return self._functions("WHERE target = ? ORDER BY addr", self._key(addr))

    def blocks(self, function: int) -> list[Block]:
        """One function's or one fragment's own blocks."""
        rows = self._rows("SELECT packed FROM blocks WHERE function = ?", self._key(function))
        return _BLOCKS.decode(rows[0][0]) if rows else []

    def listing(self, function: int) -> list[Instruction]:
        """A .NET method's IL."""
        rows = self._rows("SELECT packed FROM listings WHERE function = ?", self._key(function))
        return msgpack.decode(rows[0][0], type=list[Instruction]) if rows else []

    def method(self, function: int) -> Method | None:
        """A .NET method, unless its metadata is damaged."""
        rows = self._rows("SELECT packed FROM methods WHERE function = ?", self._key(function))
        return msgpack.decode(rows[0][0], type=Method) if rows else None

    def jump_tables(self, function: int) -> list[JumpTable]:
        rows = self._rows("SELECT packed FROM jump_tables WHERE function = ?", self._key(function))
        return [msgpack.decode(packed, type=JumpTable) for (packed,) in rows]

    # References

    def _references(self, order: str, start: int, end: int | None) -> list[Reference]:
        if order not in self._columns:
            (blobs,) = self._rows(
                "SELECT sources, targets, kinds, functions FROM refs WHERE ordered_by = ?", order
            )
            self._columns[order] = [
                memoryview(blob).cast(code) for blob, code in zip(blobs, _COLUMN_TYPES, strict=True)
            ]
        columns = self._columns[order]
        keys = columns[order == "target"]
        first = bisect_left(keys, start)
        stop = bisect_left(keys, start + 1 if end is None else end, first)
        if stop == first:
            return []
        rows = zip(*(column[first:stop] for column in columns), strict=True)
        found = [(a, b, kind, None if owner == layout.NO_FUNCTION else owner) for a, b, kind, owner in rows]
        return found if order == "source" else sorted(found, key=itemgetter(0))

    def references_to(self, start: int, end: int | None = None) -> list[Reference]:
        """References to one address, or to anything from `start` up to `end`."""
        return self._references("target", start, end)

    def references_from(self, start: int, end: int | None = None) -> list[Reference]:
        return self._references("source", start, end)

    def references_of(self, function: int) -> list[Reference]:
        """What one function's or one fragment's own instructions refer to."""
        blocks = self.blocks(function)
        if not blocks:
            return []
        return [ref for ref in self.references_from(blocks[0].start, blocks[-1].end) if ref[3] == function]

    # Strings

    def _strings(self, clause: str, *parameters: object) -> list[String]:
        rows = self._rows(f"SELECT * FROM strings {clause}", *parameters)
        return [String(addr + self._origin, size, kind, text) for addr, size, kind, text in rows]

    def strings(self, start: int = 0) -> Iterator[String]:
        """Every string from an address on, in address order."""
        while batch := self._strings("WHERE addr >= ? ORDER BY addr LIMIT ?", self._key(start), _BATCH):
            yield from batch
            start = batch[-1].addr + 1

    def string_at(self, addr: int) -> String | None:
        """The string that holds an address. Linkers let one string's tail serve as another."""
        found = self._strings("WHERE addr <= ? ORDER BY addr DESC LIMIT 1", self._key(addr))
        return found[0] if found and addr < found[0].addr + found[0].size else None

    # Names

    def _names(self, clause: str, *parameters: object) -> list[Name]:
        rows = self._rows(f"SELECT * FROM names {clause}", *parameters)
        return [Name(addr + self._origin, *rest) for addr, *rest in rows]

    def names(self) -> list[Name]:
        """Every name, in address order with the preferred one of each address first."""
        return self._names("ORDER BY addr, rowid")

    def named(self, text: str) -> list[Name]:
        """Everything with this name, demangled or as the file spells it."""
        return self._names("WHERE name = ?1 OR raw = ?1 ORDER BY rowid", text)

    def name_at(self, addr: int) -> Name | None:
        """The preferred name of exactly this address."""
        return next(iter(self._names("WHERE addr = ? ORDER BY rowid LIMIT 1", self._key(addr))), None)

    def name_around(self, addr: int) -> Name | None:
        """The named thing that starts at an address or reaches over it."""
        found = self._names(
            "WHERE addr = (SELECT max(addr) FROM names WHERE addr <= ?) ORDER BY rowid LIMIT 1",
            self._key(addr),
        )
        return found[0] if found and addr < found[0].addr + max(found[0].size, 1) else None
