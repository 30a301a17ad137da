"""Finds the functions that nothing calls directly: stubs, those with pointers to them, and those in gaps."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import takewhile

from binloupe.index.blocks import merge
from binloupe.index.declared_functions import Modes
from binloupe.index.discovery import Discovery
from binloupe.index.firmware.vetting import Vetting
from binloupe.index.function_starts import FUNCTION_ALIGNMENT
from binloupe.index.space import Area
from binloupe.index.trace import ADDRESS, CALL, NOWHERE, Halt, Trace
from binloupe.index.tracer import Tracer
from binloupe.model.index import Exit

_SURE_LENGTH = 8
_NAMED = ("export", "symbol")


class Search:
    def __init__(self, discovery: Discovery) -> None:
        self._discovery = discovery
        self._context = context = discovery.context
        self._space, self._starts, self._processor = context.space, context.starts, context.processor
        self._rejected: set[int] = set()
        """Places in gaps that were tried."""
        self._taken: dict[int, int] = {}
        """Addresses that are taken, each with its pointer."""
        self._refused: set[int] = set()
        """Pointers that were tried."""
        image = self._space.image
        # Compressed RISC-V, above all, reads most constants as code.
        is_mixed = (
            self._space.record.tracing and image.header.type != "object" and not image.section(".rodata")
        )
        self._vetting = Vetting(discovery) if image.header.format == "raw" or is_mixed else None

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

    def pointed_to(self, pointers: dict[int, int], *, prologues_only: bool) -> None:
        """Code whose address is taken. `pointers` has the pointers to code that data holds, by their places.

        Until the gaps have been searched, a pointer may be to a case in a function that is not yet known.
        """
        bodies = self._discovery.bodies
        tables = merge(span for body in bodies.values() for span in body.data)
        table_starts = [start for start, _ in tables]
        takers = {target: owner for _, target, kind, owner in self._discovery.references() if kind == ADDRESS}
        values = {value for value in takers if value in self._space.code}
        for place, value in pointers.items():
            position = bisect_right(table_starts, place) - 1
            if position < 0 or place >= tables[position][1]:
                values.add(value)
        self._taken = {self._space.split_mode(pointer)[0]: pointer for pointer in values}
        for pointer in sorted(values - self._refused):
            addr, thumb = self._space.split_mode(pointer)
            if addr in self._starts:
                self._starts.add(addr, "pointer")
                continue
            area = self._space.area_at(addr)
            if area is None or area.stubs or self._starts.extent_around(addr):
                continue
            if self._space.only_thumb and not thumb:
                continue
            if prologues_only and not self._processor.has_prologue(area, addr, thumb):
                continue
            owner = area.owner(addr)
            if area.is_claimed(addr) and (
                owner == takers.get(pointer) or not self._stands_apart(area, owner, addr)
            ):
                continue
            if not self._try(area, addr, thumb, "pointer"):
                self._refused.add(pointer)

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
            addr % FUNCTION_ALIGNMENT == 0 or self._processor.has_prologue(area, addr, thumb)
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
                if self._vetting and (data := self._vetting.data.first_from(addr)) and data[0] < end:
                    addr = data[1] if data[0] <= addr else self._fill(area, addr, data[0], modes)
                else:
                    addr = self._fill(area, addr, end, modes)

    def _fill(self, area: Area, addr: int, end: int, modes: Modes) -> int:
        """Find the first code in a gap. Returns where to go on from."""
        processor = self._processor
        first = processor.skip_padding(area, addr, end, self._space.has_thumb)
        if first >= end:
            return end
        if first not in self._rejected:
            self._rejected.add(first)
            if first in self._taken:
                thumb, source = self._space.split_mode(self._taken[first])[1], "pointer"
            else:
                thumb = modes.guess(first)
                source = "prologue" if processor.has_prologue(area, first, thumb) else "gap"
            if self._try(area, first, thumb, source):
                return first + 1
        for start, thumb in self._prologues(area, first + 1, end):
            if start not in self._rejected and self._try(area, start, thumb, "prologue"):
                return start + 1
            self._rejected.add(start)
        return end

    def _owner_of_piece(self, tracer: Tracer, source: str) -> int | None:
        """The function that code is part of, if it cannot be one itself: a handler, or a case of a switch."""
        trace, area, starts, bodies = tracer.trace, tracer.area, self._starts, self._discovery.bodies
        before = area.previous_start(trace.start)
        hosts = [
            host.owner(target)
            for _, target in tracer.departures
            if target not in starts and (host := self._space.area_at(target)) and host.is_claimed(target)
        ]
        misaligned = starts.is_misaligned(trace.start)
        if self._processor.has_prologue(area, trace.start, trace.thumb):
            is_piece = misaligned and bool(hosts)
        else:
            rejoins = before in hosts or (bool(hosts) and trace.start % FUNCTION_ALIGNMENT != 0)
            enclosed = (
                before in bodies
                and bodies[before].reach > trace.start
                and trace.start % FUNCTION_ALIGNMENT != 0
            )
            is_piece = rejoins or (source == "gap" and (misaligned or enclosed))
        if not is_piece and not self._processor.needs_frame(area, trace.start, trace.thumb):
            return None
        is_raw = self._space.image.header.format == "raw"
        if is_raw and not hosts and not (before in bodies and bodies[before].reach > trace.start):
            return None
        owner = before if before in hosts or not hosts else hosts[0]
        return owner if owner in bodies and (owner in starts.thumb) == trace.thumb else None

    def _prologues(self, area: Area, addr: int, end: int) -> Iterable[tuple[int, bool]]:
        for thumb in (True, False)[not self._space.has_thumb : 2 - self._space.only_thumb]:
            alignment = self._space.instruction_alignment(thumb)
            pattern, position = self._processor.prologue(thumb), addr - area.start
            while match := pattern.search(area.code, position, end - area.start):
                position = match.start() + 1
                if (area.start + match.start()) % alignment == 0:
                    yield area.start + match.start(), thumb

    def _try(self, area: Area, addr: int, thumb: bool, source: str) -> bool:
        """Take what is at an address as a function or as a piece of one, if it is either."""
        if addr in self._starts or addr % self._space.instruction_alignment(thumb):
            return False
        tracer = Tracer.probe(self._context, area, addr, thumb)
        # Shellcode starts at its first byte, whatever it looks like.
        vetting = None if addr == self._space.image.header.base else self._vetting
        if not self._is_code(tracer) or (vetting and not vetting.passes(tracer)):
            return False
        if source not in _NAMED:
            if (owner := self._owner_of_piece(tracer, source)) is not None:
                if not area.is_claimed(addr):
                    self._discovery.attach(owner, addr, merge(tracer.trace.runs + tracer.trace.data))
                return True
            if not self._is_function(tracer, source) or (vetting and not vetting.is_whole_function(tracer)):
                return False
        self._starts.add(addr, source, thumb)
        self._discovery.trace_new()
        return True

    def _is_code(self, tracer: Tracer) -> bool:
        trace, area, space = tracer.trace, tracer.area, self._space
        if tracer.failed or trace.oddities or not trace.came_from:
            return False
        if not all(target in space.memory for _, target in tracer.departures):
            return False
        return area.is_claimed(trace.start) or all(end <= tracer.limit for _, end in trace.runs)

    def _is_function(self, tracer: Tracer, source: str) -> bool:
        trace, space = tracer.trace, self._space
        calls = [target for _, target, kind, _ in trace.references if kind == CALL]
        has_prologue = self._processor.has_prologue
        if not has_prologue(tracer.area, trace.start, trace.thumb):
            for target in calls + [target for _, target in tracer.departures]:
                host = (
                    None
                    if target in self._starts or target % FUNCTION_ALIGNMENT == 0
                    else space.area_at(target)
                )
                if host and host.is_claimed(target) and not has_prologue(host, target, trace.thumb):
                    return False
        if source == "pointer" or calls:
            return True
        only_traps = all(kind == Exit.STOP for _, kind, _ in trace.exits.values())
        return tracer.fell_out == NOWHERE and (not only_traps or len(trace.came_from) >= _SURE_LENGTH)
