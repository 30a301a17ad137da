"""Runs every block of one function, whatever its conditions say, and gathers the text that appears.

Where a branch is not taken, the state is kept and that side is run later. Calls are skipped, except to
functions that may decode and to small helpers.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Literal

from binloupe.emulation.hidden_strings.candidates import Profile
from binloupe.emulation.hidden_strings.go_runtime import GoRuntime
from binloupe.emulation.hidden_strings.harvest import Harvest
from binloupe.emulation.machine import Halt, Machine, Snapshot
from binloupe.emulation.memory import EXECUTE, PAGE, Fault, Pages
from binloupe.emulation.models import MODELS, Process
from binloupe.index.disassembler import decode
from binloupe.model.emulation import HiddenString
from binloupe.store.program import StoredFunction

# Work is counted in blocks run, so that the same file always gives the same answer.
_HALT_COST, _NEW_BLOCK_COST = 40, 30
_FUNCTION_STEPS, _STEPS_PER_STRING = 60_000, 10_000
_CALL_STEPS, _DOUBTED_CALL_STEPS = 12_000, 2000
_PATIENCE, _LOOP_PATIENCE, _LEAST_LOOP_PATIENCE = 12, (0, 1000, 3000, 6000), 150
"""Blocks that a path may run without reaching a new one."""
_MOST_FAULTS = 40
_CHEAP_CALL, _MOST_WASTE = 100, 30_000
_MOST_FORKS = 2000
_ARGUMENTS = 10
_HEADER_PAGES = 4
_LOADER_SECTIONS = (".interp", ".note", ".hash", ".gnu.", ".dyn", ".rel", ".MIPS.", ".reginfo")
_FILLERS = (bytes(PAGE), (b"\x03\x01\x02\x05\x04\x07\x06" + bytes(9)) * (PAGE // 16))


class Explorer:
    def __init__(
        self,
        machine: Machine,
        profile: Callable[[int], Profile],
        worth_entering: Callable[[int], bool],
        wanted: Callable[[str, bool], bool],
    ) -> None:
        self._machine, self._cpu, self._program = machine, machine.cpu, machine.program
        self._process = Process(machine)
        self._process.settle()
        self._go = GoRuntime(machine, self._process)
        self._profile, self._worth_entering, self._wanted = profile, worth_entering, wanted
        self._function_starting = cache(machine.program.function)
        self._wasted: Counter[int] = Counter()
        self._callee: int | None = None
        self._choices: tuple[int, ...] = ()
        self._left = self._granted = self._back = 0
        self.spent = 0
        self.cut_short: set[int] = set()
        machine.on_block(self._block)

    def explore(self, function: StoredFunction, variant: int = 0) -> list[tuple[HiddenString, bool]]:
        """Each string, and whether it is on the stack.

        The two variants differ in all that the function does not decide itself.
        """
        machine, blocks = self._machine, self._program.blocks(function.addr)
        machine.memory.filler = _FILLERS[variant]
        self._process.reset()
        if variant:
            machine.memory.write(0, (_FILLERS[variant] * _HEADER_PAGES)[: self._headers_end], force=True)
        self._function, self._variant, self._unknowns = function, variant, 0
        self._blocks, self._starts = blocks, [block.start for block in blocks]
        self._exits = {block.end: block.successors for block in blocks if len(block.successors) > 1}
        self._mixing = self._profile(function.addr).mixing
        self._loops = self._profile(function.addr).loops
        self._loop_patience = _LOOP_PATIENCE[self._profile(function.addr).decoding]
        self._ends: dict[int, tuple[int, bool]] = {}
        self._forks: list[tuple[int, Snapshot, bool, Pages]] = []
        self._forked: set[int] = set()
        self._found = Harvest(machine.memory, self._wanted)
        self._idle_loops = 0
        self._at = self._end = function.addr
        self._cpu.enter([self._unknown() for _ in range(_ARGUMENTS)], machine.exit)
        self._go.start()
        self._began = self.spent
        self._forks.append((function.addr, machine.snapshot(), False, machine.memory.snapshot()))
        while self._forks and self._has_time:
            addr, snapshot, self._mixed, known = self._forks.pop()
            if addr not in self._ends:
                with suppress(Fault):
                    machine.restore(snapshot)
                    self._found.known = known
                    self._follow(addr | function.thumb)
        if not self._has_time:
            self.cut_short.add(function.addr)
        return [(string, addr in machine.stack) for string, addr in self._found.strings()]

    @cached_property
    def _headers_end(self) -> int:
        """In a file that is linked at zero, a null pointer or a small number leads into the loader's tables."""
        sections = self._program.summary.sections
        if (
            self._program.header.base
            or self._program.header.type == "object"
            or 0 not in self._program.memory
        ):
            return 0
        return min(
            (s.start for s in sections if s.start and not s.name.startswith(_LOADER_SECTIONS)), default=0
        )

    @property
    def _has_time(self) -> bool:
        earned = _STEPS_PER_STRING * len(self._found) + 4 * _NEW_BLOCK_COST * len(self._ends)
        return self.spent - self._began < _FUNCTION_STEPS + earned

    def _unknown(self) -> int:
        """A value that also serves as a pointer to memory of its own."""
        self._unknowns += 1
        return (
            self._machine.wild.start + (self._unknowns % 24 + 1) * 0x100000 + 0x8000 + 0x193 * self._variant
        )

    def _owns(self, addr: int) -> bool:
        position = bisect_left(self._starts, addr + 1) - 1
        return position >= 0 and addr < self._blocks[position].end

    def _block(self, _uc: object, addr: int, size: int, _data: object) -> None:
        self._left -= 1
        if self._callee is not None:
            if addr == self._back or self._left < 0 or addr in self._go.routines:
                self._machine.pause(addr)
            return
        if self._choices:
            self._fork(addr)
        if (seen := self._ends.get(addr)) is None:
            if not self._owns(addr):
                self._machine.pause(addr)
                return
            mixes = bisect_left(self._mixing, addr) != bisect_left(self._mixing, addr + size)
            seen = self._ends[addr] = addr + size, mixes
            self.spent += _NEW_BLOCK_COST + self._granted - self._left
            self._granted = self._left = _PATIENCE
            self._choices = self._exits.get(addr + size, ())
            self._patient = False
        elif self._left < 0 or addr == self._function.addr != self._at:
            self._machine.pause(addr)
            return
        self._at = addr
        self._end, mixes = seen
        if mixes:
            self._mixed = True
            if self._loops and not self._patient:
                self._grant_loop()

    def _grant_loop(self) -> None:
        """Most loops run on unknown data and never end, so each that gives up makes the next less welcome."""
        steps = max(
            self._loop_patience * (1 + len(self._found)) >> 2 * self._idle_loops, _LEAST_LOOP_PATIENCE
        )
        steps = min(steps, _LOOP_PATIENCE[-1])
        self._patient = True
        self._granted, self._left = self._granted + steps, self._left + steps

    def _fork(self, taken: int) -> None:
        others = [a for a in self._choices if a != taken and a not in self._ends and a not in self._forked]
        self._choices = ()
        if others and len(self._forks) < _MOST_FORKS:
            snapshot = self._machine.snapshot()
            self._forked.update(others)
            self._forks += [(addr, snapshot, self._mixed, self._found.known) for addr in others]

    def _follow(self, pc: int) -> None:
        """One path, until it returns or has nothing new to show."""
        self._choices = ()
        self._granted = self._left = _PATIENCE
        self._patient, self._callee, self._at = False, None, self._cpu.without_mode(pc)
        faults = 0
        while faults < _MOST_FAULTS and self._has_time:
            halt = self._machine.run(pc)
            self.spent += _HALT_COST + self._granted - self._left
            self._granted = self._left = self._left - _HALT_COST * self._patient
            addr = self._cpu.without_mode(halt.pc)
            if halt.kind == "syscall":
                self._harvest(self._arguments)
                pc = halt.pc
            elif halt.kind in ("fault", "trap") and self._owns(addr):
                faults += 1
                pc = halt.pc + self._length(addr)
                self._ends.pop(self._cpu.without_mode(pc), None)
            else:
                if self._choices:
                    self._fork(addr)
                self._harvest(self._arguments if self._left >= 0 else list)
                if halt.kind == "returned" or self._left < 0:
                    self._idle_loops += self._left < 0 and self._patient
                    return
                pc = self._call(halt)
                if not self._owns(self._cpu.without_mode(pc)):
                    return

    def _length(self, addr: int) -> int:
        found = decode(
            self._program.memory, self._program.header.arch, addr, addr + 1, thumb=self._function.thumb
        )
        return next((instruction.size for instruction in found), 4)

    def _call(self, halt: Halt) -> int:
        """Run or skip what the function has called, and give the address to go on from."""
        target, back = self._cpu.without_mode(halt.pc), self._cpu.return_address
        if halt.kind != "paused":
            return self._skip(halt)
        if target in self._go.routines:
            return self._go.call(target)
        callee = self._function_starting(target)
        if callee is None or not (callee.kind == "thunk" or self._may_enter(target)):
            return self._skip(halt)
        if callee.kind == "thunk" and target in self._program.import_places and callee.name:
            slot = self._program.import_slots.get(callee.target or 0)
            return self._import(slot.library if slot else "", callee.name)
        before, known, found = self._machine.snapshot(), self._found.known, len(self._found)
        arguments, top = self._arguments(), self._cpu.sp
        spent = self.spent
        left, self._callee, self._back = self._left, target, self._cpu.without_mode(back)
        try:
            returned = self._run_callee(halt.pc, target)
        except Fault:
            returned = False
        if returned:
            self._harvest(lambda: [*arguments, self._cpu[self._cpu.result]])
            self._wipe_below(top)
        else:
            self._machine.restore(before)
            self._found.known = known
            back = self._skip(halt)
        if len(self._found) > found:
            # A loop over a table of strings is worth following for as long as it yields.
            left, self._wasted[target] = max(left, 4 * _PATIENCE), -_CALL_STEPS
        else:
            self._wasted[target] += max(self.spent - spent - _CHEAP_CALL, 0)
            left -= (self.spent - spent) * self._patient // 4
        self._granted = self._left = left
        self._callee = None
        return back

    def _allowance(self, callee: int) -> int:
        """What a callee has cost for nothing is taken off what it may cost next time."""
        generous = (
            _CALL_STEPS
            if self._profile(callee).decoding > 2 or self._wasted[callee] < 0
            else _CALL_STEPS // 5
        )
        return max(generous - max(self._wasted[callee], 0) // 2, _DOUBTED_CALL_STEPS)

    def _may_enter(self, callee: int) -> bool:
        if self._wasted[callee] >= _MOST_WASTE or not self._worth_entering(callee):
            return False
        return self._wasted[callee] < _DOUBTED_CALL_STEPS or self._is_given_data()

    def _is_given_data(self) -> bool:
        """Whether an argument points at anything but memory that nobody has filled in."""
        memory, unusual = self._machine.memory, self._cpu.private_registers
        for pointer in (*self._arguments(), *map(self._cpu.__getitem__, unusual)):
            if pointer & -PAGE in memory.originals:
                if memory.peek(pointer, 8) != memory.originals[pointer & -PAGE][pointer % PAGE :][:8]:
                    return True
            elif pointer >= PAGE and any(self._program.memory.view(pointer, 8)):
                return True
        return False

    def _arguments(self) -> list[int]:
        return [self._cpu.argument(position) for position in range(4)]

    def _wipe_below(self, top: int) -> None:
        """What a callee leaves on the stack would run into the next string there."""
        memory = self._machine.memory
        for page in [page for page in memory.originals if page < top and page in self._machine.stack]:
            memory.write(page, bytes(min(PAGE, top - page)))

    def _run_callee(self, pc: int, target: int) -> bool:
        self._left = steps = self._allowance(target)
        try:
            while self._left > 0:
                halt = self._machine.run(pc)
                self._left -= _HALT_COST
                if self._cpu.without_mode(halt.pc) == self._back:
                    return True
                if halt.kind == "paused" and halt.pc in self._go.routines:
                    pc = self._go.call(halt.pc)
                    continue
                if halt.kind not in ("import", "syscall") and not (halt.fault and halt.fault.need == EXECUTE):
                    break
                if halt.detail not in MODELS or not MODELS[halt.detail].inert:
                    self._harvest(self._arguments)
                pc = halt.pc if halt.kind == "syscall" else self._skip(halt)
            return False
        finally:
            self.spent += steps - self._left

    def _skip(self, halt: Halt) -> int:
        target = self._cpu.without_mode(halt.pc)
        if halt.kind == "import":
            return self._import(*self._machine.stubs[target])
        callee = self._function_starting(target)
        if callee and callee.name in MODELS and MODELS[callee.name].inert:
            return self._import("", callee.name)
        return self._cpu.leave(self._unknown(), self._machine.popped_by(target) if callee else 0)

    def _import(self, library: str, name: str) -> int:
        result: int | None = self._unknown()
        if (found := MODELS.get(name)) and found.inert:
            with suppress(Fault):
                result = self._process.call(found) or (result if "alloc" in name.lower() else 0)
        return self._cpu.leave(result, self._process.popped(library, name))

    def _harvest(self, pointers: Callable[[], list[int]]) -> None:
        function = self._function.addr
        decoder = self._callee if self._callee is not None else function if self._mixed else None

        def origin(addr: int) -> HiddenString | None:
            if decoder is None and addr not in self._machine.stack:
                return None
            kind: Literal["stack", "decoded"] = "stack" if decoder is None else "decoded"
            return HiddenString(self._last_instruction(self._at, self._end), function, kind, "", decoder)

        self._found.look(origin, pointers)
        self._mixed = False

    def _last_instruction(self, start: int, end: int) -> int:
        arch, thumb = self._program.header.arch, self._function.thumb
        code = decode(self._program.memory, arch, start, end, thumb=thumb)
        return max((instruction.addr for instruction in code), default=start)
