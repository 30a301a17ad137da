"""Runs every block of one function, whatever its conditions say, and gathers the text that appears.

Where a branch is not taken, the state is kept and that side is run later. Calls are skipped, except to
functions that may decode and to small helpers.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from binloupe.code.listing import decode
from binloupe.engines.unicorn.library import MODELS, Process
from binloupe.engines.unicorn.machine import Halt, Machine, Snapshot
from binloupe.engines.unicorn.memory import EXECUTE, PAGE, Fault
from binloupe.engines.unicorn.strings.candidates import Profile
from binloupe.engines.unicorn.strings.harvest import new_text
from binloupe.model.emulation import HiddenString
from binloupe.store.program import StoredFunction

# Work is counted in blocks run, so that the same file always gives the same answer.
_HALT_COST, _NEW_BLOCK_COST = 25, 30
_FUNCTION_STEPS = 600_000
_CALL_STEPS, _DOUBTED_CALL_STEPS = 40_000, 1500
_PATIENCE, _LOOP_PATIENCE = 24, 2500
"""Blocks that a path may run without reaching a new one."""
_MOST_FAULTS = 40
_MOST_FORKS = 2000
_ARGUMENTS = 10
_FILLERS = (bytes(PAGE), (b"\x03\x01\x02\x05\x04\x07\x06" + bytes(9)) * (PAGE // 16))


class Explorer:
    def __init__(
        self, machine: Machine, profile: Callable[[int], Profile], worth_entering: Callable[[int], bool]
    ) -> None:
        self._machine, self._cpu, self._program = machine, machine.cpu, machine.program
        self._process = Process(machine)
        self._process.settle()
        self._profile, self._worth_entering = profile, worth_entering
        self._function_starting = cache(machine.program.function)
        self._overruns: Counter[int] = Counter()
        self._callee: int | None = None
        self.spent = 0
        self.cut_short: set[int] = set()
        machine.on_block(self._block)

    def explore(self, function: StoredFunction, variant: int = 0) -> list[HiddenString]:
        """The two variants differ in all that the function does not decide itself."""
        machine, blocks = self._machine, self._program.blocks(function.addr)
        machine.memory.filler = _FILLERS[variant]
        self._process.reset()
        self._function, self._variant, self._unknowns = function, variant, 0
        self._blocks, self._starts = blocks, [block.start for block in blocks]
        self._exits = {block.end: block.successors for block in blocks if len(block.successors) > 1}
        self._mixing = self._profile(function.addr).mixing
        self._loops = self._profile(function.addr).loops
        self._ends: dict[int, tuple[int, bool]] = {}
        self._forks: list[tuple[int, Snapshot, bool]] = []
        self._forked: set[int] = set()
        self._found: dict[str, HiddenString] = {}
        self._at = self._end = function.addr
        self._cpu.enter([self._unknown() for _ in range(_ARGUMENTS)], machine.exit)
        limit = self.spent + _FUNCTION_STEPS
        self._forks.append((function.addr, machine.snapshot(), False))
        while self._forks and self.spent < limit:
            addr, snapshot, self._mixed = self._forks.pop()
            if addr not in self._ends:
                with suppress(Fault):
                    machine.restore(snapshot)
                    self._known = dict(snapshot.pages) if addr == function.addr else {}
                    self._follow(addr | function.thumb, limit)
        if self.spent >= limit:
            self.cut_short.add(function.addr)
        return list(self._found.values())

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
            if addr == self._back or self._left < 0:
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
                self._grant(_LOOP_PATIENCE)

    def _grant(self, steps: int) -> None:
        self._patient = True
        self._granted, self._left = self._granted + steps, self._left + steps

    def _fork(self, taken: int) -> None:
        others = [a for a in self._choices if a != taken and a not in self._ends and a not in self._forked]
        self._choices = ()
        if others and len(self._forks) < _MOST_FORKS:
            snapshot = self._machine.snapshot()
            self._forked.update(others)
            self._forks += [(addr, snapshot, self._mixed) for addr in others]

    def _follow(self, pc: int, limit: int) -> None:
        """One path, until it returns or has nothing new to show."""
        self._choices: tuple[int, ...] = ()
        self._granted = self._left = _PATIENCE
        self._patient, self._callee, self._at = False, None, self._cpu.without_mode(pc)
        faults = 0
        while faults < _MOST_FAULTS and self.spent < limit:
            halt = self._machine.run(pc)
            self.spent += _HALT_COST + self._granted - self._left
            self._granted = self._left
            addr = self._cpu.without_mode(halt.pc)
            if halt.kind == "syscall":
                self._harvest()
                pc = halt.pc
            elif halt.kind in ("fault", "trap") and self._owns(addr):
                faults += 1
                pc = halt.pc + self._length(addr)
                self._ends.pop(self._cpu.without_mode(pc), None)
            else:
                if self._choices:
                    self._fork(addr)
                self._harvest()
                if halt.kind == "returned" or self._left < 0:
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
        callee = self._function_starting(target)
        if callee is None or (callee.kind != "thunk" and not self._worth_entering(target)):
            return self._skip(halt)
        if callee.kind == "thunk" and target in self._program.import_places and callee.name:
            slot = self._program.import_slots.get(callee.target or 0)
            return self._import(slot.library if slot else "", callee.name)
        before, known, found = self._machine.snapshot(), dict(self._known), len(self._found)
        left, self._callee, self._back = self._left, target, self._cpu.without_mode(back)
        try:
            returned = self._run_callee(halt.pc, target)
        except Fault:
            returned = False
        if returned:
            self._harvest()
        else:
            self._overruns[target] += 1
            self._machine.restore(before)
            self._known = known
            back = self._skip(halt)
        # A loop over a table of strings is worth following for as long as it yields.
        self._granted = self._left = left + _PATIENCE * (len(self._found) > found)
        self._callee = None
        return back

    def _run_callee(self, pc: int, target: int) -> bool:
        self._left = steps = _CALL_STEPS if self._overruns[target] < 2 else _DOUBTED_CALL_STEPS
        try:
            while self._left > 0:
                halt = self._machine.run(pc)
                self._left -= _HALT_COST
                if self._cpu.without_mode(halt.pc) == self._back:
                    self._overruns[target] = min(self._overruns[target], 1)
                    return True
                if halt.kind not in ("import", "syscall") and not (halt.fault and halt.fault.need == EXECUTE):
                    break
                if halt.detail not in MODELS or not MODELS[halt.detail].inert:
                    self._harvest()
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

    def _harvest(self) -> None:
        function = self._function.addr
        decoder = self._callee if self._callee is not None else function if self._mixed else None
        for addr, text in new_text(self._machine.memory, self._known):
            if text not in self._found and (decoder is not None or addr in self._machine.stack):
                kind = "stack" if decoder is None else "decoded"
                self._found[text] = HiddenString(self._last_instruction(), function, kind, text, decoder)
        self._mixed = False

    def _last_instruction(self) -> int:
        arch, thumb = self._program.header.arch, self._function.thumb
        code = decode(self._program.memory, arch, self._at, self._end, thumb=thumb)
        return max((instruction.addr for instruction in code), default=self._at)
