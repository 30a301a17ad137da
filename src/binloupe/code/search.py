"""Finds the functions that nothing calls directly: stubs, those with pointers to them, and those in gaps."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import takewhile

from binloupe.code.body import merge
from binloupe.code.discovery import Discovery
from binloupe.code.seeds import Modes
from binloupe.code.space import Area
from binloupe.code.trace import ADDRESS, CALL, NOWHERE, Halt, Trace
from binloupe.code.tracer import Tracer
from binloupe.model.index import Exit

_FUNCTION_ALIGNMENT = 16
_SURE_LENGTH = 8


class Search:
    def __init__(self, discovery: Discovery) -> None:
        self._discovery = discovery
        self._context = context = discovery.context
        self._space, self._starts, self._processor = context.space, context.starts, context.processor
        self._rejected: set[int] = set()

    def stubs(self) -> None:
        """Import stubs lie in rows, between pieces of the lazy-binding code."""
        for area in self._space.areas:
            addr = area.start
            while (
                area.stubs and (addr := self._processor.skip_padding(area, addr, area.end, False)) < area.end
            ):
                trace = Trace(addr, False)
                last, end, halt, slot, _ = self._processor.follow(trace, area, addr, NOWHERE, area.end, {})
                if halt == Halt.LEFT:
                    # What leads up to the jump may start with the tail of something else.
                    setup = takewhile(
                        lambda at: self._processor.prepares_jump(at, False), trace.path(last, 8)
                    )
                    start = min(setup, default=last)
                    host = self._space.area_at(self._space.local_slots.get(slot, slot))
                    if slot in self._space.imports or (host and not host.stubs):
                        self._starts.add(self._processor.skip_padding(area, start, last, False), "stub")
                addr = max(end, addr + 1)

    def named(self) -> None:
        """Exports and labels in code may be functions, or data, or places inside a function."""
        image = self._space.image
        modes = Modes(self._space, self._processor, self._starts)
        exported = {export.addr for export in image.exports if export.addr is not None}
        data = {symbol.addr for symbol in image.symbols if symbol.kind == "data"}
        labels = {symbol.addr for symbol in image.symbols if symbol.kind == "label"}
        for addr in sorted((exported | labels) - data):
            source = "symbol" if addr in labels else "export"
            area = self._space.area_at(addr)
            if addr in self._starts:
                self._starts.add(addr, source)
            elif area and (addr in exported or not area.is_claimed(addr)):
                self._try(area, addr, modes.guess(addr), source)

    def pointed_to(self, pointers: dict[int, int]) -> None:
        """Code whose address is taken. `pointers` has those that data holds, by their places."""
        bodies = self._discovery.bodies
        tables = merge(span for body in bodies.values() for span in body.data)
        table_starts = [start for start, _ in tables]
        takers = {target: owner for _, target, kind, owner in self._discovery.references() if kind == ADDRESS}
        values = set(takers)
        for place, value in pointers.items():
            position = bisect_right(table_starts, place) - 1
            if (position < 0 or place >= tables[position][1]) and self._space.area_at(value):
                values.add(value)
        for pointer in sorted(values - self._rejected):
            addr, thumb = self._space.split_mode(pointer)
            area = self._space.area_at(addr)
            if area is None or area.stubs or addr in self._starts or self._starts.extent_around(addr):
                continue
            owner = area.owner(addr)
            if area.is_claimed(addr) and (
                owner == takers.get(pointer) or not self._stands_apart(area, owner, addr)
            ):
                continue
            if not self._try(area, addr, thumb, "pointer"):
                self._rejected.add(pointer)

    def _stands_apart(self, area: Area, owner: int | None, addr: int) -> bool:
        """Whether traced code is only reached by tail calls, or by running on after a call."""
        body = self._discovery.bodies.get(-1 if owner is None else owner)
        if body is None or not body.blocks:
            return False
        position = bisect_right(body.blocks, addr, key=lambda block: block.start) - 1
        block = body.blocks[position]
        thumb = owner in self._starts.thumb
        if block.start != addr:
            return addr < block.end and self._processor.has_prologue(area, addr, thumb)
        before = body.blocks[position - 1] if position else None
        if before and addr in before.successors and before.exit != Exit.JUMP:
            return False
        is_case = any(addr in table.targets for table in body.tables)
        return not is_case and (
            addr % _FUNCTION_ALIGNMENT == 0 or self._processor.has_prologue(area, addr, thumb)
        )

    def gaps(self) -> None:
        """Try what follows each function and its padding, and failing that the next prologue."""
        modes = Modes(self._space, self._processor, self._starts)
        for area in self._space.areas:
            addr = area.start
            while not area.stubs and (addr := area.next_free(addr)) < area.end:
                end = area.next_claim(addr)
                if extent := self._starts.extent_around(addr):
                    addr = extent.end
                    continue
                addr = self._fill(area, addr, end, modes)

    def _fill(self, area: Area, addr: int, end: int, modes: Modes) -> int:
        """Find the first function in a gap. Returns where to go on from."""
        processor = self._processor
        addr = processor.skip_padding(area, addr, end, self._space.has_thumb)
        if addr < end and addr not in self._rejected:
            thumb = modes.guess(addr)
            if self._try(
                area, addr, thumb, "prologue" if processor.has_prologue(area, addr, thumb) else "gap"
            ):
                return addr + 1
            self._rejected.add(addr)
        for addr, thumb in self._prologues(area, addr + 1, end):  # noqa: B020
            if addr not in self._rejected and self._try(area, addr, thumb, "prologue"):
                return addr + 1
            self._rejected.add(addr)
        return end

    def _prologues(self, area: Area, addr: int, end: int) -> Iterable[tuple[int, bool]]:
        for thumb in (True, False) if self._space.has_thumb else (False,):
            alignment = self._space.instruction_alignment(thumb)
            pattern, position = self._processor.prologue(thumb), addr - area.start
            while match := pattern.search(area.code, position, end - area.start):
                position = match.start() + 1
                if (area.start + match.start()) % alignment == 0:
                    yield area.start + match.start(), thumb

    def _try(self, area: Area, addr: int, thumb: bool, source: str) -> bool:
        if addr in self._starts or addr % self._space.instruction_alignment(thumb):
            return False
        if not self._is_plausible(Tracer.probe(self._context, area, addr, thumb), source):
            return False
        self._starts.add(addr, source, thumb)
        self._discovery.trace_new()
        return True

    def _is_plausible(self, tracer: Tracer, source: str) -> bool:
        trace, area, space = tracer.trace, tracer.area, self._space
        if tracer.failed or trace.oddities:
            return False
        calls = [target for _, target, kind, _ in trace.references if kind == CALL]
        for target in calls + [target for _, target in tracer.departures]:
            if target in self._starts or target in space.imports:
                continue
            host = space.area_at(target)
            if host is None and target not in space.memory:
                return False
            # Code that jumps into the middle of a function is a piece of that function.
            if host and host.is_claimed(target) and source not in ("export", "symbol"):
                return False
        if source in ("export", "symbol"):
            return True
        if not area.is_claimed(trace.start):
            free_end = area.next_claim(trace.start)
            if any(start < free_end < end for start, end in trace.runs):
                return False
        if source == "pointer":
            return True
        if tracer.fell_out >= 0 and not calls:
            return False
        only_traps = all(kind == Exit.STOP for _, kind, _ in trace.exits.values())
        return bool(calls) or not only_traps or len(trace.came_from) >= _SURE_LENGTH
