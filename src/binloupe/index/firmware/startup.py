"""Runs a reset handler for a short while, to see what it copies to RAM and what RAM it clears."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from binloupe.arch import PROCESSORS, cortex_m
from binloupe.formats.image import Image
from binloupe.ir.code import Piece, Variable
from binloupe.ir.evaluate import ones, operation, scramble, sized_by
from binloupe.ir.lifting import lifter_of

_MOST_STEPS = 1_500_000
_PATIENCE = 40_000
"""Steps without a store to a new place, after which start-up is taken to be over."""
_WINDOW = 64
_SMALLEST_COPY, _SURE_COPY = 8, 24
"""A short one is start-up's only if it comes first in RAM."""
_PUSHED = 64
"""A push stores below the stack pointer before it moves that."""
_RECENT_LOADS = 8


class Copy(NamedTuple):
    start: int
    size: int
    source: int


class Startup:
    def __init__(self, image: Image, stack: int) -> None:
        self._memory = image.memory
        self._lifter = lifter_of(PROCESSORS[image.header.arch])
        self._sp, self._stack = self._lifter.registers.stack_pointer, stack
        self._values: dict[Variable, int] = {self._sp: stack}
        self._pieces: dict[int, Piece] = {}
        self._ram: dict[int, int] = {}
        self.written: dict[int, int] = {}
        """Each byte of RAM that was stored to, with its first value. The stack is left out."""
        self._loads: deque[tuple[int, int]] = deque(maxlen=_RECENT_LOADS)
        self._read: set[int] = set()
        self._after_clearing: dict[int, int] = {}
        self._distances = Counter[int]()
        self._steps = self._busy_at = 0

    def run(self, pc: int) -> None:
        target: Piece | int = pc & ~1
        while self._steps < min(_MOST_STEPS, self._busy_at + _PATIENCE):
            piece = target if isinstance(target, Piece) else self._lifted(target)
            if piece is None or piece.ending in ("stop", "system"):
                return
            self._evaluate(piece)
            if piece.ending in ("jump", "branch"):
                target = piece.targets[piece.ending == "branch" and not self._get(piece.operand)]
            else:
                target = self._get(piece.operand) & ~1

    def _lifted(self, addr: int) -> Piece | None:
        if addr not in self._pieces:
            data = bytes(self._memory.view(addr, _WINDOW))
            ends = [end for end, is_apart in self._lifter.instruction_ends(data, addr | 1) if is_apart]
            if not ends:
                return None
            self._pieces[addr] = self._lifter.lift(data[: ends[-1] - addr], addr | 1, lambda _: 4)[0]
        return self._pieces[addr]

    def _get(self, variable: Variable) -> int:
        return self._values.get(variable, 0) if variable.constant is None else variable.constant

    def _evaluate(self, piece: Piece) -> None:
        self._steps += len(piece.steps) + 1
        for step in piece.steps:
            args, out = list(map(self._get, step.args)), step.out
            if step.op == "Load":
                self._values[out] = self._load(args[0], out.size)
            elif step.op == "Store":
                self._store(args[0], args[1], step.args[1].size)
            elif step.op in ("Opaque", "Intrinsic") or (step.op.endswith(("Div", "Mod")) and not args[1]):
                self._values[out] = 0
            else:
                self._values[out] = int(
                    operation(step.op, out.size, step.args[sized_by(step.op)].size)(*args)
                )

    def _load(self, addr: int, size: int) -> int:
        if addr in self._ram:
            return int.from_bytes(bytes(self._ram.get(addr + n, 0) for n in range(size)), "little")
        if (value := self._memory.integer(addr, size)) is not None:
            self._loads.append((addr, value))
            self._read.update(range(addr, addr + size))
            return value
        # Code waits for a peripheral's bits to be set or clear, so they keep changing.
        return 0 if addr in cortex_m.RAM else scramble(self._steps, size)

    def _store(self, addr: int, value: int, size: int) -> None:
        if addr not in cortex_m.RAM:
            return
        stored = dict(enumerate(value.to_bytes(size, "little"), addr))
        self._ram |= stored
        if self._values[self._sp] - _PUSHED <= addr < self._stack:
            return
        self._distances.update(
            addr - source for source, loaded in self._loads if loaded & ones(size) == value
        )
        if addr not in self.written:
            self.written |= stored
            self._busy_at = self._steps
        elif value and not any(
            self._after_clearing.get(place) or self.written.get(place) for place in stored
        ):
            self._after_clearing |= stored
            self._busy_at = self._steps

    def copies(self) -> list[Copy]:
        """What is copied over cleared RAM is the program's own doing, unless all RAM was cleared first."""
        found = [c for c in self._runs(self.written) if c.size >= _SURE_COPY or c.start == min(self.written)]
        return found or [c for c in self._runs(self.written | self._after_clearing) if c.size >= _SURE_COPY]

    def _runs(self, written: dict[int, int]) -> Iterator[Copy]:
        """Those of RAM that were given the bytes of a run of the image, all of which was read."""
        taken: set[int] = set()
        for distance, _ in self._distances.most_common(16):
            places = sorted(
                place
                for source in self._read
                if (place := source + distance) not in taken
                and written.get(place, -1) == self._memory.integer(source, 1)
            )
            first = 0
            for position, place in enumerate(places, 1):
                if places[position : position + 1] != [place + 1]:
                    run, first = places[first:position], position
                    if len(run) >= _SMALLEST_COPY and any(map(written.get, run)):
                        taken.update(run)
                        yield Copy(run[0], len(run), run[0] - distance)
