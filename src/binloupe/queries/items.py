"""A continuous listing: every mapped byte belongs to one item of code, of data, or of neither.

A section is cut into stretches, each a run of instructions or the gap between two. A stretch is laid out when
it is first read, and one of code knows its length beforehand, so the cost of a page does not depend on its place.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Literal, NamedTuple

from binloupe.arch import starts_in_mode
from binloupe.index.disassembler import decode
from binloupe.model.image import Region
from binloupe.model.index import Instruction
from binloupe.queries.listing import Body, instructions_in
from binloupe.queries.reader import Reader
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.program import Name, Program
from binloupe.workspace.lru import Recent

Form = Literal["code", "typed", "string", "pointer", "data", "padding", "unknown"]
_FILLERS = ("nop", "nop.w", "int3", "udf")
_LONGEST_PADDING = 64
_MOST_REMEMBERED = 100_000
"""Items or instructions, so that reading a whole program through takes no more memory than reading a part."""
_ADDR = attrgetter("addr")


class Item(NamedTuple):
    addr: int
    size: int
    form: Form
    instruction: Instruction | None = None
    function: int | None = None

    @property
    def end(self) -> int:
        return self.addr + self.size


class _Run(NamedTuple):
    addr: int
    end: int
    instructions: int
    function: int
    thumb: bool


class _Code:
    """What depends on the index alone, and so outlives every rename and comment."""

    def __init__(self, program: Program) -> None:
        blocks = sorted(
            (block.start, block.end, block.instructions, function.addr, function.thumb)
            for function in program.functions()
            for block in program.blocks(function.addr)
        )
        self.runs: list[_Run] = []
        for start, end, count, function, thumb in blocks:
            last = self.runs[-1] if self.runs else None
            if last and last.end == start and last.function == function:
                self.runs[-1] = _Run(last.addr, end, last.instructions + count, function, thumb)
            elif not last or last.end <= start:
                self.runs.append(_Run(start, end, count, function, thumb))
        self.starts: Recent[array[int]] = Recent(_MOST_REMEMBERED)
        self.labels: Recent[set[int]] = Recent(_MOST_REMEMBERED // 10)


def listing_of(reader: Reader) -> "Listing":
    program, kept = reader.program, reader.workspace.results
    code_key = ("code", program.folder)
    key = ("listing", program.folder, reader.binary.id, program.annotations.revision)
    listing: Listing | None = kept.get(key)
    code: _Code = kept.get(code_key) or _Code(program.indexed)
    kept.put(code_key, code, 10_000 + len(code.runs))
    if listing is None:
        listing = Listing(program, code)
        kept.put(key, listing, 50_000 + program.summary.strings)
    return listing


class Listing:
    def __init__(self, program: AnnotatedProgram, code: _Code) -> None:
        self._program = program
        self._code = code
        self._gaps: Recent[list[Item]] = Recent(_MOST_REMEMBERED)

    @cached_property
    def names(self) -> dict[int, Name]:
        """The preferred name of each address."""
        return {name.addr: name for name in reversed(self._program.names())}

    def labels(self, function: int) -> set[int]:
        """The places that a function jumps to inside itself."""
        if (labels := self._code.labels.get(function)) is None:
            found = self._program.function(function)
            whole = found and self._program.function(found.addr if found.parent is None else found.parent)
            labels = Body(self._program, whole).jumped_to if whole else set()
            self._code.labels.put(function, labels, 10 + len(labels))
        return labels

    @cached_property
    def regions(self) -> list[Region]:
        """The loaded sections and what is left of the segments around them, in order and never overlapping."""
        program, found = self._program, list[Region]()
        cuts = {edge for s in program.summary.sections if s.perms != "---" for edge in (s.start, s.end)}
        for segment in program.memory.segments:
            inside = {cut for cut in cuts if segment.start < cut < segment.end}
            for start, end in pairwise(sorted({segment.start, segment.end, *inside})):
                owner = program.section_at(start) or segment
                offset = program.memory.file_offset(start)
                in_file = len(program.memory.view(start, end - start))
                found.append(
                    Region(
                        owner.name, start, end - start, -1 if offset is None else offset, in_file, owner.perms
                    )
                )
        return found

    def region_at(self, addr: int) -> Region | None:
        position = bisect_right(self.regions, addr, key=attrgetter("start")) - 1
        return self.regions[position] if position >= 0 and addr < self.regions[position].end else None

    def item_at(self, addr: int) -> Item | None:
        return next(self.items(addr, addr + 1), None)

    def items(self, start: int, end: int, skip: int = 0) -> Iterator[Item]:
        """From the item that holds `start` to the last that begins before `end`, less the first `skip`."""
        for stretch, first, stop in self._slices(start, end):
            if skip < stop - first:
                yield from self._read(stretch, first + skip, stop)
            skip = max(skip - (stop - first), 0)

    def count(self, start: int, end: int) -> int:
        return sum(stop - first for _, first, stop in self._slices(start, end))

    def before(self, addr: int, floor: int, count: int) -> list[Item]:
        """Up to `count` items that begin below an address, in ascending order."""
        found: list[Item] = []
        while addr > floor and len(found) < count and (stretch := self._stretch(addr - 1)):
            stop = self._position(stretch, addr - 1) + 1
            found[:0] = self._read(stretch, max(stop - (count - len(found)), 0), stop)
            addr = _bounds(stretch)[0]
        return found

    def _slices(self, start: int, end: int) -> Iterator[tuple[_Run | list[Item], int, int]]:
        while start < end and (stretch := self._stretch(start)):
            low, high = _bounds(stretch)
            length = stretch.instructions if isinstance(stretch, _Run) else len(stretch)
            first = self._position(stretch, start) if start > low else 0
            yield stretch, first, self._position(stretch, end - 1) + 1 if end < high else length
            start = high

    def _stretch(self, addr: int) -> _Run | list[Item] | None:
        runs = self._code.runs
        position = bisect_right(runs, addr, key=_ADDR)
        if position and addr < runs[position - 1].end:
            return runs[position - 1]
        if (region := self.region_at(addr)) is None:
            return None
        start = max(region.start, runs[position - 1].end if position else 0)
        if (items := self._gaps.get(start)) is None:
            end = min(region.end, runs[position].addr) if position < len(runs) else region.end
            items = self._lay_out(start, end, region)
            self._gaps.put(start, items, 50 + len(items))
        return items

    def _decode(self, start: int, end: int, thumb: bool) -> Iterator[Instruction]:
        return decode(self._program.memory, self._program.header.arch, start, end, thumb=thumb)

    def _starts(self, run: _Run) -> "array[int]":
        if (starts := self._code.starts.get(run.addr)) is None:
            starts = array("Q", map(_ADDR, self._instructions(run, run.addr, run.end)))
            self._code.starts.put(run.addr, starts, 50 + len(starts))
        return starts

    def _instructions(self, run: _Run, start: int, end: int) -> Iterator[Instruction]:
        return instructions_in(self._program, start, end, self._program.function(run.function))

    def _position(self, stretch: _Run | list[Item], addr: int) -> int:
        if isinstance(stretch, _Run):
            return bisect_right(self._starts(stretch), addr) - 1
        return bisect_right(stretch, addr, key=_ADDR) - 1

    def _read(self, stretch: _Run | list[Item], first: int, stop: int) -> Iterator[Item]:
        if not isinstance(stretch, _Run):
            return (stretch[position] for position in range(first, stop))
        starts = self._starts(stretch)
        if first >= len(starts):
            return iter(())
        # A Thumb instruction takes its condition from an IT up to four instructions before it.
        lead = max(first - 4, 0) if stretch.thumb else first
        found = self._instructions(stretch, starts[lead], starts[stop] if stop < len(starts) else stretch.end)
        return (Item(i.addr, i.size, "code", i, stretch.function) for i in found if i.addr >= starts[first])

    # Between the code

    @cached_property
    def _evidence(self) -> list[list[Item]]:
        """What the analysis takes for data, the surest kind first."""
        program, width = self._program, self._program.memory.pointer_size
        slots = sorted({*program.pointers, *program.import_slots})
        strings = [
            Item(s.addr, s.size + (2 if s.kind == "utf-16" else 1), "string") for s in program.strings()
        ]
        named = sorted(
            Item(n.addr, n.size, "data") for n in self.names.values() if n.size and n.kind == "data"
        )
        return [[Item(slot, width, "pointer") for slot in slots], strings, named]

    @cached_property
    def _named(self) -> list[int]:
        return sorted(self.names)

    def _decided(self, start: int, end: int) -> list[Item]:
        program, found = self._program, list[Item]()
        for addr, _ in program.annotations.within("type", start, end):
            if size := program.data_size(addr):
                found.append(Item(addr, size, "typed"))
        defined: list[Item] = []
        for addr, definition in program.annotations.definitions_in(start, end):
            first, stop = max(addr, start), min(addr + definition.size, end)
            if definition.kind == "code":
                defined += (
                    Item(i.addr, i.size, "code", i) for i in self._decode(first, stop, definition.thumb)
                )
            elif definition.kind != "function":
                forms: dict[str, Form] = {"undefined": "unknown", "data": "data"}
                defined.append(Item(first, stop - first, forms.get(definition.kind, "string")))
        # A type wins over a definition, and what it leaves of undefined bytes stays undefined.
        typed = _fitted([], found, end)
        rests = [
            Item(item.end, under.end - item.end, "unknown")
            for item in typed
            for under in defined[max(bisect_left(defined, item.end, key=_ADDR) - 1, 0) :][:1]
            if under.form == "unknown" and under.addr < item.end < under.end
        ]
        return _fitted(typed, sorted(defined + rests, key=_ADDR), end)

    def _is_padding(self, start: int, end: int) -> bool:
        if end - start > _LONGEST_PADDING:
            return False
        found = list(self._decode(start, end, starts_in_mode(self._program.header.arch)))
        return sum(i.size for i in found) == end - start and all(
            i.mnemonic in _FILLERS or (i.mnemonic, i.operands) == ("xchg", "ax, ax") for i in found
        )

    def _lay_out(self, start: int, end: int, region: Region) -> list[Item]:
        program, known = self._program, self._decided(start, end)
        cuts = {*self._named[bisect_left(self._named, start) : bisect_left(self._named, end)]}
        cuts |= {addr for addr, _ in program.annotations.within("comment", start, end)}
        cuts |= {target for _, target, _, _ in program.references_to(start, end)}
        if region.executable and not known and not cuts and self._is_padding(start, end):
            return [Item(start, end - start, "padding")]
        for kind in self._evidence:
            within = kind[bisect_left(kind, start, key=_ADDR) : bisect_left(kind, end, key=_ADDR)]
            known = _fitted(known, within, end)
        # Bytes that nothing explains are one item, up to the next place that is named or referred to.
        solid = [item for item in known if item.form != "unknown"]
        edges = sorted({start, end, *cuts, *(edge for item in known for edge in (item.addr, item.end))})
        return _fitted(solid, (Item(low, high - low, "unknown") for low, high in pairwise(edges)), end)


def _bounds(stretch: _Run | list[Item]) -> tuple[int, int]:
    return (stretch.addr, stretch.end) if isinstance(stretch, _Run) else (stretch[0].addr, stretch[-1].end)


def _fitted(placed: list[Item], candidates: Iterable[Item], end: int) -> list[Item]:
    """Add the candidates that start on free bytes, each cut short where something else begins."""
    added: list[Item] = []
    for item in candidates:
        position = bisect_right(placed, item.addr, key=_ADDR)
        if (position and placed[position - 1].end > item.addr) or (added and added[-1].end > item.addr):
            continue
        limit = placed[position].addr if position < len(placed) else end
        added.append(item if item.end <= limit else item._replace(size=limit - item.addr))
    return sorted(placed + added, key=_ADDR)
