"""Runs a function's instructions as they were lifted, with nothing simplified."""

from typing import NamedTuple

from binloupe.arch.record import Place
from binloupe.decompiler.check.world import RETURN, Event, Memory, Setting, Source, VoidError, World
from binloupe.decompiler.parameters import UNSET
from binloupe.ir.code import NOWHERE, Piece, Step, Variable
from binloupe.ir.evaluate import ones, uninterpreted
from binloupe.ir.machine import Machine
from binloupe.ir.registers import LANE

RETURNS, UNBALANCED, UNEXPECTED = (
    "return",
    "return with another stack pointer",
    "call that the C does not have",
)
_BEFORE, _AFTER = "before alloca", "after alloca"


class Fork(NamedTuple):
    """A choice among successors, and what it came from."""

    piece: Piece
    source: object
    before: object
    """That of the choice before it."""


class Run(NamedTuple):
    events: list[Event]
    reached: dict[Piece, int]
    """Each with the number of events before it first ran."""
    forks: list[Fork]
    length: int


class Original:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._work, self._context = setting, setting.work, setting.work.context
        self._sp = self._context.registers.stack_pointer
        self._machine = Machine()
        self._sites = {site.piece: site for site in self._work.sites}
        self._endless = self._work.endless
        self._offsets: dict[int, tuple[int, int]] = {}
        self._watched = self._watch_allocations()
        named = {variable for piece in self._work.pieces for step in piece.steps for variable in step.args}
        named.update(self._context.registers.cell(place.register) for place in self._work.saved)
        named.update(piece.operand for piece in self._work.pieces)
        for signature in (self._work.signature, *(site.signature for site in self._work.sites)):
            places = (*signature.places(), *(signature.result.places if signature.result else ()))
            named.update(
                part.cell
                for p in places
                if p.register
                for part in self._context.registers.named(p.register, p.size)
            )
        self._cells = [
            (cell, addr) for cell, addr in setting.cells.items() if cell in named and cell is not self._sp
        ]
        self._flags = [cell for cell, _ in self._cells if cell in self._context.registers.flags]
        self._volatile = [(cell, addr) for cell, addr in self._cells if cell in self._context.volatile]

    def _watch_allocations(self) -> dict[Piece, Piece]:
        watched: dict[Piece, Piece] = {}
        for value in self._work.function.uses:
            if value.op == "Alloca":
                piece, step, offset, room = value.about
                self._offsets[value.addr] = offset, room
                steps = [*watched.get(piece, piece).steps]
                at = next(position for position, other in enumerate(steps) if other is step)
                before, after = (
                    Step("Intrinsic", NOWHERE, (self._sp,), step.addr, name) for name in (_BEFORE, _AFTER)
                )
                steps[at : at + 1] = before, step, after
                watched[piece] = Piece(piece.addr, steps, piece.last, piece.ending, piece.operand)
        return watched

    def _start(self, world: World) -> None:
        setting, context, values = self._setting, self._context, self._machine.values
        self._world, self._memory, self._frame = world, Memory(world), Memory(world)
        self._events: list[Event] = []
        self._sources: dict[int, object] = {}
        self._frame_sources: dict[int, object] = {}
        for argument in self._work.signature.arguments:
            world.extend(0, argument)
        self._refresh(self._cells)
        values |= {flag: values[flag] & 1 for flag in self._flags}
        fixed = {**context.registers.resting, **setting.threads, self._sp: setting.sp}
        fixed |= self._work.body.entry_addresses
        if flag := context.convention.float_flag:
            fixed[context.registers.cell(flag)] = 1
        values |= fixed | ({context.link: RETURN} if context.link else {})
        self._machine.sources |= dict.fromkeys(fixed)
        if self._work.saved and (counter := context.convention.float_count):
            values[context.registers.cell(counter)] = len(context.floats)
        if context.processor.return_address:
            self._frame.store(setting.sp, context.word, RETURN)

    def _refresh(self, cells: list[tuple[Variable, int]]) -> None:
        values, sources, calls, word = (
            self._machine.values,
            self._machine.sources,
            self._memory.calls,
            self._world.input,
        )
        for cell, addr in cells:
            size = cell.size
            values[cell] = (
                word(calls, addr >> 3) & ones(size) if size <= 8 else self._world.read((calls, addr, size))
            )
            sources[cell] = calls, addr, size

    def run(self, world: World, longest: int) -> Run:
        self._start(world)
        machine, successors, events = self._machine, self._work.body.successors, self._events
        reached: dict[Piece, int] = {}
        forks, piece, before, length = [], self._work.pieces[0], None, 0
        try:
            while (length := length + 1) < longest:
                is_new = piece not in reached
                value = machine.run(self._watched.get(piece, piece), self)
                following = successors(piece) if piece not in self._endless else []
                if is_new:
                    reached[piece] = len(events)
                if len(following) > 1:
                    source = machine.sources[piece.operand]
                    forks += [Fork(piece, source, before)] if is_new else []
                    before = source
                if piece.ending == "call" or piece.ending == "system":
                    self._call(piece, value)
                elif piece.ending == "return":
                    self._return()
                if not following:
                    break
                if piece.ending == "switch":
                    piece = self._case(following, value)
                else:
                    piece = following[piece.ending == "branch" and not value]
        except (VoidError, ZeroDivisionError):
            pass
        return Run(events, reached, forks, length)

    def _case(self, following: list[Piece], target: int) -> Piece:
        target &= ~self._context.processor.mode_bit
        for piece in following:
            if piece.addr == target:
                return piece
        raise VoidError

    def _read(self, places: tuple[Place, ...]) -> int:
        values, value, done = self._machine.values, 0, 0
        for place in places:
            if not place.register:
                value, done = (
                    value | self.load(values[self._sp] + place.offset, place.size)[0] << 8 * done,
                    done + place.size,
                )
                continue
            for cell, offset, size in self._context.registers.named(place.register, place.size):
                value, done = value | (values[cell] >> 8 * offset & ones(size)) << 8 * done, done + size
        return value

    def _hand_over(self) -> dict[int, int]:
        self._sources = {}
        return self._memory.hand_over()

    def _call(self, piece: Piece, target: int) -> None:
        site = self._sites.get(piece)
        if site is None:
            self._events.append(Event(UNEXPECTED, [], {}))
            raise VoidError
        context, result = self._context, site.signature.result
        arguments = [
            uninterpreted(UNSET, (), value.size) if value.about == UNSET else self._read(argument.places)
            for argument, value in zip(site.signature.arguments, site.call.args[1:], strict=True)
        ]
        written = self._hand_over()
        if result:
            self._world.extend(self._memory.calls, result)
        self._refresh(
            [pair for pair in self._volatile if pair[0] not in site.kept] if site.kept else self._volatile
        )
        is_call = piece.ending == "call"
        self._machine.values[self._sp] += site.pops + context.processor.return_address * is_call
        target = target & ~context.processor.mode_bit if is_call else 0
        self._events.append(Event(target, arguments, written, self._read(result.places) if result else 0))

    def _return(self) -> None:
        signature = self._work.signature
        popped = self._machine.values[self._sp] - self._setting.sp - self._context.processor.return_address
        results = [self._read(signature.result.places)] if signature.result else []
        self._events.append(
            Event(RETURNS if popped in (0, signature.pops) else UNBALANCED, results, self._hand_over())
        )

    # What the machine asks of its surroundings

    def _is_lanes(self, addr: int, size: int) -> bool:
        """One vector on the stack may hold a variable and a part of an object."""
        return size > LANE and not size % LANE and addr in self._setting.stack

    def load(self, addr: int, size: int) -> tuple[int, object]:
        if self._is_lanes(addr, size):
            turned = self._work.builder.turned
            return sum(
                self.load(addr + at, LANE)[0] << 8 * turned(at, LANE, size) for at in range(0, size, LANE)
            ), None
        memory, sources = (
            (self._frame, self._frame_sources)
            if self._memory.is_hidden(addr)
            else (self._memory, self._sources)
        )
        source: Source | None = memory.calls, addr, size
        if addr >> 3 in self._setting.image and self._setting.fixed(addr >> 3) is not None:
            source = None
        return memory.load(addr, size), sources.get(addr, source)

    def store(self, addr: int, size: int, value: int, source: object) -> None:
        if self._is_lanes(addr, size):
            for at in range(0, size, LANE):
                self.store(
                    addr + at, LANE, value >> 8 * self._work.builder.turned(at, LANE, size) & ones(LANE), None
                )
            return
        if self._work.hides_handlers and addr in self._setting.threads.values():
            return
        memory, sources = (
            (self._frame, self._frame_sources)
            if self._memory.is_hidden(addr)
            else (self._memory, self._sources)
        )
        memory.store(addr, size, value)
        sources[addr] = source

    def intrinsic(self, step: Step, arguments: list[int]) -> tuple[int, object]:
        if step.name == _BEFORE:
            self._top = arguments[0]
        elif step.name == _AFTER:
            if arguments[0] not in self._setting.stack:
                raise VoidError
            offset, room = self._offsets[step.addr]
            self._world.allocated.append(range(arguments[0] - offset + room, self._top + room))
        else:
            result = uninterpreted(step.name, [self._world.seed, self._memory.calls], step.out.size)
            self._events.append(Event(step.name, arguments, self._hand_over(), result))
            return result, None
        return 0, None
