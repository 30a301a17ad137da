"""What the tracer needs from a processor."""

import re
from abc import ABC, abstractmethod

from binloupe.index.backward_slice import Slicer
from binloupe.index.effects import Effect, Place, Sum, Var
from binloupe.index.space import Area, Space
from binloupe.index.trace import ADDRESS, CALL, NOWHERE, READ, Halt, Registers, Stop, Trace

_OPENING = 48


class Processor(ABC):
    first_argument: Place
    result: Place
    stack_pointer: Place
    main_table: Place | None = None
    calls_need_frame = True
    longest_stub = 6
    preserved: frozenset[Place]
    """What a function may only change once it has made a frame."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.returning: set[int] = set()
        """The functions and slots that decoding may run past a call to."""
        self.noreturn: set[int] = set()

    @abstractmethod
    def follow(self, trace: Trace, area: Area, addr: int, previous: int, limit: int, held: Registers) -> Stop:
        """Decode straight on from `addr`, past branches and calls that return, noting all in the trace."""

    @abstractmethod
    def effect(self, addr: int, thumb: bool) -> Effect:
        """What an instruction that was traced does."""

    @abstractmethod
    def padding(self, thumb: bool) -> re.Pattern[bytes]:
        """Matches any run of filler, even an empty one."""

    @abstractmethod
    def prologue(self, thumb: bool) -> re.Pattern[bytes]:
        """Matches instructions that are common at the start of a function and rare elsewhere."""

    @abstractmethod
    def prepares_jump(self, addr: int, thumb: bool) -> bool:
        """Whether a stub may have this instruction ahead of its jump."""

    def may_write(self, addr: int, place: Place) -> bool:
        """A quick test that spares long walks the full effect of most instructions."""
        return True

    def only_jumps(self, addr: int) -> bool:
        """Whether a jump does nothing else that a stub would not, as it can in a delay slot."""
        return True

    def delayed_write(self, call: int) -> Effect:
        """What is done in a call's delay slot."""
        return Effect()

    def is_stub(self, area: Area, addr: int) -> bool:
        """Whether one for an import starts here, among the functions."""
        return False

    def is_trailer(self, area: Area, addr: int) -> bool:
        """Whether a table about a function starts here, after its code."""
        return False

    def may_allocate(self, trace: Trace, addr: int) -> bool:
        """Whether what looks like a prologue may be an `alloca` of the function that is traced."""
        return False

    def rejoin(self, trace: Trace, addr: int, held: Registers) -> None:  # noqa: B027
        """Another path has come to code that is traced."""

    def late_references(self, trace: Trace, slicer: Slicer) -> None:  # noqa: B027
        """Add the references that can only be worked out once the whole function is traced."""

    def skip_padding(self, area: Area, addr: int, limit: int, thumb: bool) -> int:
        addr += -addr % self.space.instruction_alignment(thumb)
        match = self.padding(thumb).match(area.code, addr - area.start, limit - area.start)
        return max(addr, area.start + match.end()) if match else addr

    def has_prologue(self, area: Area, addr: int, thumb: bool) -> bool:
        return self.prologue(thumb).match(area.code, addr - area.start) is not None

    def keeps_its_frame(self, trace: Trace) -> bool:
        """False if it plainly restores other registers than it saved, as data that decodes does."""
        return True

    def goes_on(self, addr: int) -> bool:
        """Whether an instruction reaches memory through a register that no caller hands over."""
        return False

    def needs_frame(self, area: Area, addr: int, thumb: bool, jumps: int = 2) -> bool:
        """Whether code takes a stack frame for granted, as landing pads and cold parts do."""
        trial = Trace(addr, thumb)
        _, _, halt, target, _ = self.follow(trial, area, addr, NOWHERE, min(addr + _OPENING, area.end), {})
        calls = {source for source, _, kind, _ in trial.references if kind == CALL}
        # The unwinder hands the exception to a landing pad where a call would leave its result.
        handed_over = self.result != self.first_argument
        for at in trial.came_from:
            writes = self.effect(at, thumb).writes
            if at in calls:
                return self.calls_need_frame
            if not self.preserved.isdisjoint(writes):
                return True
            if self.stack_pointer in writes:
                moved = writes[self.stack_pointer]
                return isinstance(moved, Sum) and isinstance(moved.right, int) and 0 < moved.right < 1 << 31
            if handed_over and Var(self.result) in writes.values():
                return True
            handed_over &= self.result not in writes
        if halt == Halt.JUMPED and jumps and area.start <= target < area.end and target not in self.returning:
            return self.needs_frame(area, target, thumb, jumps - 1)
        # A trap alone is what compilers put after a call that should not return.
        return halt == Halt.TRAPPED and len(trial.came_from) == 1

    def refer(self, trace: Trace, source: int, target: int, kind: int) -> None:
        """Note a reference to data. Reading one of the program's own slots takes the address in it."""
        space = self.space
        if space.low <= target < space.high:
            trace.references.append((source, target, kind, trace.start))
            if kind == READ and space.low <= (value := space.local_slots.get(target, -1)) < space.high:
                trace.references.append((source, value, ADDRESS, trace.start))

    def call_through(self, trace: Trace, source: int, slot: int) -> int:
        """Note a call through a slot, and return the slot or the function that it is known to hold."""
        target = self.space.local_slots.get(slot, slot)
        addr = target if target == slot else self.space.split_mode(target)[0]
        if self.space.low <= addr < self.space.high:
            trace.references.append((source, addr, CALL, trace.start))
        return target
