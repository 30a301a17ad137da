"""Follows the control flow of one function."""

from collections.abc import Generator
from dataclasses import dataclass, field
from functools import cached_property, partial
from heapq import heappop, heappush

from binloupe.formats.unwind import Extent
from binloupe.index import switches
from binloupe.index.backward_slice import Slicer
from binloupe.index.function_starts import Starts
from binloupe.index.processors import Processor
from binloupe.index.space import Area, Space
from binloupe.index.trace import BRANCH, JUMP, NOWHERE, READ, Halt, Registers, Stop, Trace
from binloupe.model.index import Exit, JumpTable

_FALL, _JUMP, _, _SWITCH, _RETURN, _TAIL_CALL, _STOP, _UNKNOWN = map(int, Exit)

Steps = Generator[int, None, None]
"""Work that pauses to name a function, which must be judged to return or not before it goes on."""


class OutOfBudget(Exception):
    """Tracing has cost far more than a program of this size can need."""


@dataclass
class Context:
    """What the tracers of one program share."""

    space: Space
    processor: Processor
    starts: Starts
    budget: int
    """Bytes of code and tables that may still be read."""
    noreturn: set[int]
    parents: dict[int, int] = field(default_factory=dict)
    """For each fragment, the function that has taken it."""
    boundaries: set[int] = field(default_factory=set)
    """Addresses that code refers to, which a table of unknown length cannot run over."""

    def spend(self, size: int) -> None:
        self.budget -= size
        if self.budget < 0:
            raise OutOfBudget


class Tracer:
    """With `probing` set it only looks: it adds no starts and never pauses."""

    def __init__(
        self, context: Context, area: Area, start: int, thumb: bool, *, probing: bool = False
    ) -> None:
        self._context = context
        self._space = context.space
        self._starts = context.starts
        self._probing = probing
        self.until_return = False
        """Stop at the first return, since it only matters whether there is one."""
        self.area = area
        self.has_delay_slots = self._space.record.encodings.delay_slot is not None
        self.trace = Trace(start, thumb)
        self.extent = self._starts.extents.get(start) or Extent(start)
        self.limit = self.extent.end or area.next_start(start)
        if probing and not area.is_claimed(start):
            self.limit = min(self.limit, area.next_claim(start))
        self.reach = start
        """The end of the code that was traced within the limit, as that stood at the time."""
        self.fragments: dict[int, Extent] = {}
        self.tables: list[JumpTable] = []
        self.unchecked: list[tuple[int, int]] = []
        """The ranges of tables whose length was guessed."""
        self.departures: list[tuple[int, int]] = []
        """The source and target of each jump that leaves the function."""
        self.failed = False
        """It ran into bytes that do not decode, or off the end of its code."""
        self.fell_out = NOWHERE
        """The instruction after which it runs on into other code, with no jump."""
        self.leaders = {start}
        self._computed: list[tuple[int, int, int, Registers]] = []
        self._entries: list[int] = [*self.extent.landing_pads]
        self._targets: dict[switches.Table, list[int]] = {}
        self._shared = 0
        """How many of the references have been added to the boundaries."""

    @classmethod
    def probe(cls, context: Context, area: Area, start: int, thumb: bool) -> "Tracer":
        """A finished trace that has changed nothing."""
        tracer = cls(context, area, start, thumb, probing=True)
        next(tracer.run(), None)
        return tracer

    @cached_property
    def slicer(self) -> Slicer:
        processor = self._context.processor
        effect = partial(processor.effect, thumb=self.trace.thumb)
        return Slicer(self._space, self.trace, effect, processor.may_write)

    def run(self) -> Steps:
        trace = self.trace
        trace.pending.append((trace.start, NOWHERE, {}))
        for part in self._starts.parts.get(trace.start, ()):
            if (extent := self._starts.extent_around(part)) and self._adopt(extent):
                self._entries.append(part)
        yield from self._explore()
        if not self._probing and not (self.until_return and trace.returns):
            # What no known path reaches may be dead code, which says nothing about returning.
            returns = trace.returns
            self._entries += self._starts.pieces.get(trace.start, ())
            yield from self._explore()
            yield from self._explore_holes()
            trace.returns = returns or (trace.returns and self.extent.resumes)
            if trace.knows_own_address:
                self._context.processor.late_references(trace, self.slicer)

    def _explore(self) -> Steps:
        """The hottest loop above the decoder, so the common ways for a run to end are handled in line."""
        trace, leaders, follow = self.trace, self.leaders, self._context.processor.follow
        pending, came_from, exits, runs = trace.pending, trace.came_from, trace.exits, trace.runs
        decoded, rejoin = 0, self._context.processor.rejoin
        while pending or (yield from self._refill()):
            addr, source, held = pending.pop()
            if addr in came_from:
                leaders.add(addr)
                if held:
                    rejoin(trace, addr, held)
                continue
            if within := trace.start <= addr < self.limit:
                area, limit = self.area, self.limit
            elif place := self._outlying(addr, source):
                area, limit = place
            else:
                if source != NOWHERE:
                    yield from self._leave(source, addr | trace.thumb, "jump")
                continue
            leaders.add(addr)
            last, end, halt, target, held = follow(trace, area, addr, source, limit, held)
            while halt == Halt.CALLED and (yield from self._comes_back(last, target)):
                limit = limit if self.extent.end else min(limit, area.next_start(last))
                last, end, halt, target, held = follow(trace, area, end, last, limit, held)
            runs.append((addr, end))
            decoded += end - addr
            if halt == Halt.JUMPED:
                exits[last] = (end, _JUMP, (target,))
                pending.append((target, last, held))
            elif halt == Halt.FELL and end in came_from:
                leaders.add(end)
                exits.setdefault(last, (end, _FALL, (end,)))
                if held:
                    rejoin(trace, end, held)
            elif halt == Halt.RETURNED:
                exits[last] = (end, _RETURN, ())
                trace.returns = True
                if self.until_return:
                    break
            else:
                yield from self._end_run(area, (last, end, halt, target, held))
                end = runs[-1][1]
            if within and end > self.reach:
                self.reach = end
        self._context.spend(decoded)

    def _refill(self) -> Generator[int, None, bool]:
        """Find more to trace. Tables wait until now: the more is known, the better their ends are judged."""
        pending = self.trace.pending
        while self._computed and not pending:
            yield from self._computed_jump(*self._computed.pop())
        if self._entries and not pending:
            pending.append((self._entries.pop(), NOWHERE, {}))
        return bool(pending)

    def _comes_back(self, call: int, target: int) -> Generator[int, None, bool]:
        if target == NOWHERE and (slot := self.slicer.slot(call)) is not None:
            target = self._context.processor.call_through(self.trace, call, slot)
        return target == NOWHERE or (yield from self._returns(target, "call"))

    def _end_run(self, area: Area, stop: Stop) -> Steps:
        trace = self.trace
        last, end, halt, target, held = stop
        if halt in (Halt.TRAPPED, Halt.CALLED):
            trace.exits[last] = (end, _STOP, ())
        elif halt == Halt.FELL:
            if end > trace.runs[-1][0]:
                yield from self._fall(area, last, end, held)
        elif halt == Halt.LEFT:
            trace.exits[last] = (end, _TAIL_CALL, ())
            yield from self._leave(last, target, "call")
        else:
            trace.exits[last] = (end, _UNKNOWN, ())
            if halt == Halt.COMPUTED:
                self._computed.append((last, end, target, held))
            else:
                self.failed = trace.returns = True

    def _fall(self, area: Area, last: int, end: int, held: Registers) -> Steps:
        """Decoding ran to the end of what the function may take."""
        trace = self.trace
        call_end = trace.after_call
        if trace.runs[-1][0] < call_end <= end <= self._skip_padding(area, call_end, end):
            # Nothing but filler follows a call, so the compiler knew that it does not return.
            while last >= call_end:
                last = trace.came_from.pop(last)
            trace.runs[-1] = (trace.runs[-1][0], call_end)
            trace.exits[last] = (call_end, _STOP, ())
        elif end in self._starts or (end < area.end and (self.extent.end or area.is_claimed(end))):
            trace.exits.setdefault(last, (end, _FALL, (end,)))
            self.fell_out = last
            if end in self._starts:
                trace.pending.append((end, last, held))
            else:
                yield from self._leave(last, end, None)
        else:
            trace.exits[last] = (end, _UNKNOWN, ())
            self.failed = trace.returns = True

    def _skip_padding(self, area: Area, addr: int, limit: int) -> int:
        return self._context.processor.skip_padding(area, addr, limit, self.trace.thumb)

    def _outlying(self, addr: int, source: int) -> tuple[Area, int] | None:
        """The area and limit of code outside the function's own range that is still part of it."""
        area = self._space.area_at(addr)
        if area is None or area.stubs:
            return None
        starts = self._starts
        if extent := starts.extent_around(addr):
            return (area, extent.end) if self._adopt(extent) else None
        if addr in starts or self._probing or area.owner(addr) not in (None, self.trace.start):
            return None
        if source != NOWHERE and addr not in starts.cold:
            kind = self.trace.exits[source][1]
            # Compilers for 32-bit Arm set no cold parts aside, so there a branch can be a tail call.
            conditional = kind == _SWITCH or (kind == BRANCH and not self._space.has_thumb)
            nearby = not self.trace.start <= source < self.limit and (
                area.start <= source < area.end and area.next_start(source) == area.next_start(addr)
            )
            if not (conditional or nearby or self._is_no_entry(area, addr)):
                return None
        return area, area.next_start(addr)

    def _is_no_entry(self, area: Area, addr: int) -> bool:
        processor, thumb = self._context.processor, self.trace.thumb
        if self._starts.is_misaligned(addr) and not processor.has_prologue(area, addr, thumb):
            return not self.extent.end
        return processor.goes_on(addr) or processor.needs_frame(area, addr, thumb)

    def _adopt(self, extent: Extent) -> bool:
        start, own = extent.start, self.trace.start
        if start not in self.fragments:
            if self._probing or start not in self._starts.cold or own in self._starts.cold:
                return False
            if self._context.parents.setdefault(start, own) != own:
                return False
            self.fragments[start] = extent
            self._entries += extent.landing_pads
        return True

    def _returns(self, pointer: int, evidence: str) -> Generator[int, None, bool]:
        """Whether a call to a function or an import slot comes back."""
        context = self._context
        if pointer in self._space.imports:
            return pointer not in context.noreturn
        addr, thumb = self._space.split_mode(pointer)
        if addr not in context.noreturn and addr not in context.processor.returning and not self._probing:
            extent = None if addr in self._starts else self._starts.extent_around(addr)
            # Go's tables name every function, and its code calls into the middle of unrolled loops.
            if not (extent and extent.name) and self._starts.add(addr, evidence, thumb):
                yield addr
                if not self.extent.end:
                    self.limit = self.area.next_start(self.trace.start)
        return addr not in context.noreturn

    def _leave(self, source: int, pointer: int, evidence: str | None) -> Steps:
        """Note a jump out of the function: a tail call, unless it lands inside another function."""
        trace, space = self.trace, self._space
        written = pointer - trace.thumb if evidence == "jump" else pointer
        pointer = space.local_slots.get(pointer, pointer)
        addr = pointer if pointer in space.imports else space.split_mode(pointer)[0]
        self.departures.append((source, addr))
        end, kind, successors = trace.exits[source]
        successors = tuple(successor for successor in successors if successor not in (addr, written))
        trace.exits[source] = (end, kind if successors else _TAIL_CALL, successors)
        area = space.area_at(addr)
        if space.low <= addr < space.high:
            through_variable = area is None and evidence == "call" and addr not in space.imports
            trace.references.append((source, addr, READ if through_variable else JUMP, trace.start))
        inside = (
            area and addr not in self._starts and (area.is_claimed(addr) or self._starts.extent_around(addr))
        )
        if inside or evidence is None or (yield from self._returns(pointer, "jump")):
            trace.returns = True

    def _is_local(self, addr: int) -> bool:
        if self.trace.start < addr < self.limit:
            return addr % self._space.instruction_alignment(self.trace.thumb) == 0
        extent = self._starts.extent_around(addr)
        if extent is None or extent.start not in self._starts.cold:
            return False
        return self._context.parents.get(extent.start, self.trace.start) == self.trace.start

    def _computed_jump(self, jump: int, end: int, otherwise: int, held: Registers) -> Steps:
        trace = self.trace
        table = switches.find_table(self._space, self.slicer, jump)
        targets = self._read_table(jump, table) if table else []
        # An entry for a case that cannot happen may point just past the code.
        limits = {self.extent.end, *(fragment.end for fragment in self.fragments.values())}
        successors = [target for target in dict.fromkeys(targets) if target not in limits]
        if otherwise != NOWHERE and otherwise not in successors:
            successors.append(otherwise)
        trace.exits[jump] = (end, _SWITCH if targets else _UNKNOWN, tuple(successors))
        self.leaders.update(trace.came_from.keys() & successors)
        trace.pending += [(t, jump, held.copy()) for t in reversed(successors) if t not in trace.came_from]
        if targets:
            return
        if (trace.holds_slot or trace.knows_own_address) and (slot := self.slicer.slot(jump)) is not None:
            yield from self._leave(jump, slot, "call")
        else:
            trace.returns = True

    def _read_table(self, jump: int, table: switches.Table) -> list[int]:
        trace, context = self.trace, self._context
        if not table.checked and not self._probing:
            context.boundaries.update(reference[1] for reference in trace.references[self._shared :])
            self._shared = len(trace.references)
        # An interpreter has one table and a jump through it after every operation.
        if table not in self._targets:
            self._targets[table] = switches.read_targets(
                self._space, table, self._is_local, self._starts, context.boundaries
            )
        if targets := self._targets[table]:
            context.spend(len(targets))
            span = (table.addr, table.addr + len(targets) * table.stride)
            self.tables.append(JumpTable(jump, trace.start, table.addr, table.stride, targets))
            if table.size:
                trace.references.append((jump, table.addr, READ, trace.start))
                trace.data += [span, table.selector] if table.selector else [span]
            if not table.checked:
                self.unchecked.append(span)
        return targets

    def _explore_holes(self) -> Steps:
        """Trace what a table says is the function's but no known path reaches, such as exception handlers."""
        trace = self.trace
        for extent in [self.extent] * bool(self.extent.end) + [*self.fragments.values()]:
            area = self._space.area_at(extent.start)
            assert area is not None
            addr, end = extent.start, min(extent.end, area.next_start(extent.start))
            taken = sorted([*trace.runs, *trace.data, (end, end)])
            padding, code, base = self._context.processor.padding(trace.thumb), area.code, area.start
            while addr < end:
                first, stop = heappop(taken)
                is_hole = addr < first and not padding.fullmatch(code, addr - base, min(first, end) - base)
                if is_hole and not self._context.processor.is_trailer(area, addr):
                    addr = self._skip_padding(area, addr, first)
                    if self._is_code(area, addr, min(first, end)):
                        runs, data = len(trace.runs), len(trace.data)
                        self._entries.append(addr)
                        yield from self._explore()
                        if addr in trace.came_from:
                            for span in [(first, stop), *trace.runs[runs:], *trace.data[data:]]:
                                heappush(taken, span)
                            continue
                if stop > addr:
                    addr = stop

    def _is_code(self, area: Area, addr: int, limit: int) -> bool:
        """Whether the start of a hole decodes cleanly, up to a jump or exactly to the end of the hole."""
        if addr >= limit or addr in self.trace.came_from:
            return False
        trial = Trace(addr, self.trace.thumb)
        _, end, halt, target, _ = self._context.processor.follow(trial, area, addr, NOWHERE, limit, {})
        self._context.spend(end - addr)
        targets = [target for target, _, _ in trial.pending] + ([target] if halt == Halt.JUMPED else [])
        lone_trap = halt == Halt.TRAPPED and len(trial.came_from) == 1
        clean = end <= limit and halt != Halt.FAILED and not trial.oddities and not lone_trap
        return clean and all(map(self._space.area_at, targets))
