"""Follows what some registers hold at one place in a function, to where each is read or lost."""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Protocol

from msgspec import Struct

from binloupe.decompiler.body import Body
from binloupe.decompiler.known_offsets import UNKNOWN, Origins
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.registers import LANE
from binloupe.library.format_strings import conversions

_COMPUTING = frozenset({"SExt", "Add", "Sub", "Mul", "And", "Or", "Xor", "Not", "Neg"})
_PASSING = _COMPUTING | {"Copy", "ZExt"}
"""What these give is a use of their operands only if it is used itself."""
_IDLE_ON_ONE = frozenset({"Xor", "Sub", "Eq", "Less", "LessEq", "SLess", "SLessEq", "SBorrow"})
_WIDEST, _LONGEST_FORMAT, _MOST_PUSHED = 64, 512, 12


class Usage(Struct, omit_defaults=True):
    """Registers are named by their cells. Each has a mask of its bytes."""

    reads: dict[str, int] = {}
    open: dict[str, int] = {}
    """Handed to code that is not known."""
    returned: dict[str, int] = {}
    forwards: list[tuple[int, str, str, int]] = []
    """A callee, the register in which it gets the value, the one that first held it, and the bytes."""
    pointers: list[str] = []
    fixed: int | None = None
    """For a variadic function: how many registers hold named arguments."""
    formatted: set[tuple[int, str]] = set()
    """Callees, each with a register that is handed on untouched to a call whose format string asks for it."""
    is_exact: bool = False
    """`reads` are its arguments, used or not."""


class Callees(Protocol):
    @property
    def kept(self) -> Callable[[int], frozenset[Variable]]: ...

    def stack_read(self, addr: int) -> int | None:
        """The bytes of arguments that it takes from the stack. None if that could be any number."""


class Trace:
    """For each byte of a value, its taint has a bit for each byte of each source that it may depend on."""

    def __init__(self, body: Body, sources: Sequence[Variable], callees: Callees) -> None:
        self._body, self._context, self._sources, self._callees = body, body.context, sources, callees
        self._width = 8 * len(sources) + 1
        self._byte = (1 << self._width) - 1
        self._every_byte = self._bytes(0, _WIDEST) // self._byte
        self._computed = self._every_byte << self._width - 1
        """One more bit in each byte, for what is no longer a mere copy."""
        self._unread = ~self._computed
        self._sp = body.context.registers.stack_pointer
        self._read = self._open = self._returned = 0
        self._forwards: dict[tuple[int, str], int] = {}
        self._pointers: set[Variable] = set()
        self._formatted: set[tuple[int, str]] = set()
        self._has_pushed = False
        self._moved = -1
        """The last instruction that moved the stack pointer."""
        self._homes: dict[Variable, int] = {}
        self._taken: set[int] = set()
        """Offsets into the stack whose address is stored or passed."""

    def run(self, start: Piece, most_steps: int) -> Usage:
        context = self._context
        bytewise = sum(1 << (self._width + 1) * byte for byte in range(8))
        taints = {
            cell: (bytewise & self._bytes(0, cell.size)) << 8 * n for n, cell in enumerate(self._sources)
        }
        seen: dict[Piece, dict[Variable, int]] = {}
        waiting = deque([(start, taints, self._body.origins(at_entry=start is self._body.entry))])
        last = context.integers[-1] if context.integers else None
        while waiting:
            piece, taints, origins = waiting.popleft()
            if (earlier := seen.get(piece)) is not None:
                if all(not taint & ~earlier.get(cell, 0) & self._unread for cell, taint in taints.items()):
                    continue
                taints = {cell: taints.get(cell, 0) | earlier.get(cell, 0) for cell in {*taints, *earlier}}
            seen[piece] = taints.copy()
            if (most_steps := most_steps - len(piece.steps) - 1) < 0:
                # Most likely nothing reads it, but of what is read more may be.
                partly = sum(0xFF << 8 * n for n in range(len(self._sources)) if self._read >> 8 * n & 0xFF)
                self._open |= self._sources_of(_all(taints.values())) & (
                    -1 if start is not self._body.entry else partly
                )
                continue
            for step in piece.steps:
                self._step(step, taints, origins)
                origins.apply(step)
            self._end(piece, taints, origins)
            taints = {cell: taint for cell, taint in taints.items() if cell.name and taint & self._unread}
            if (
                taints
                or (self._has_pushed and piece.ending != "call" and len(piece.targets) == 1)
                or (last in self._homes and not self._is_variadic())
            ):
                following = self._body.successors(piece)
                waiting += [(successor, taints.copy(), origins.copy()) for successor in following[:-1]]
                waiting += [(successor, taints, origins) for successor in following[-1:]]
        forwards = [(*key, *source) for key, taint in self._forwards.items() for source in self._named(taint)]
        read, unknown, returned = (
            dict(self._named(taint)) for taint in (self._read, self._open, self._returned)
        )
        return Usage(
            read,
            unknown,
            returned,
            forwards,
            sorted(cell.name for cell in self._pointers),
            self._fixed(),
            self._formatted,
        )

    def _named(self, taint: int) -> Iterator[tuple[str, int]]:
        taint, general = self._sources_of(taint), self._context.registers.general
        return (
            (cell.name, mask)
            for n, cell in enumerate(self._sources)
            if (mask := taint >> 8 * n & 0xFF) and (mask & 1 or cell in general)
        )

    def _sources_of(self, taint: int) -> int:
        found = 0
        while taint:
            found, taint = found | taint & self._byte, taint >> self._width
        return found

    def _note_read(self, taint: int) -> None:
        if taint & self._unread:
            self._read |= self._sources_of(taint)
            self._unread = ~(self._read * self._every_byte | self._computed)

    def _bytes(self, start: int, count: int) -> int:
        return (1 << self._width * count) - 1 << self._width * start

    def _step(self, step: Step, taints: dict[Variable, int], origins: Origins) -> None:
        op, args, out = step.op, step.args, step.out
        taint = 0
        for arg in args:
            if arg in taints:
                taint |= taints[arg]
        if out is self._sp:
            self._moved = step.addr
        if op == "Store":
            self._store(step, taint, origins)
            return
        if not taint:
            taints.pop(out, None)
            return
        first, last, width = args[0], args[-1], self._width
        is_twice = first is last or (out.size > LANE and taints.get(first) == taints.get(last))
        if is_twice and len(args) == 2 and op in _IDLE_ON_ONE:
            taint = 0
        elif op == "Slice":
            taint = taint >> width * (last.constant or 0) & self._bytes(0, out.size)
        elif op == "Concat":
            taint = taints.get(first, 0) << width * last.size | taints.get(last, 0)
        elif op == "Insert":
            # What is above a new low part is seldom wanted, unless the same instruction goes on to it.
            at, is_lanes = last.constant or 0, out not in self._context.registers.general
            rest = taints.get(first, 0) & ~self._bytes(at, args[1].size) if at or is_lanes else 0
            taint = rest | taints.get(args[1], 0) << width * at
        elif op in ("And", "Or") and last.constant is not None:
            decided = 0 if op == "And" else 0xFF
            taint &= ~sum(
                self._bytes(n, 1) for n in range(out.size) if last.constant >> 8 * n & 0xFF == decided
            )
        elif op == "Select" and out.name:
            self._note_read(taints.get(first, 0))
        elif op not in _PASSING or (out.size == 1 and out.name):
            if op == "Load" and (base := origins.of(first)[0]) in self._sources:
                self._pointers.add(base)  # type: ignore[arg-type]
            self._note_read(taint)
            taint = 0
        if taint and op in _COMPUTING:
            taint |= self._computed & self._bytes(0, out.size)
        if taint:
            taints[out] = taint
        else:
            taints.pop(out, None)

    def _store(self, step: Step, taint: int, origins: Origins) -> None:
        place, (value, distance) = origins.of(step.args[0]), origins.of(step.args[1])
        if value is self._sp:
            self._taken.add(distance)
        if place[0] in self._sources:
            self._pointers.add(place[0])  # type: ignore[arg-type]
        if place[0] is self._sp and isinstance(value, Variable) and not distance:
            self._homes.setdefault(value, place[1])
            # Compilers push any register to make room.
            top = origins.stack_offset(self._context.registers.stack_pointer) or 0
            if (step.args[0] is self._sp and self._moved == step.addr) or (
                place[1] < top <= 0 and self._context.word == 4
            ):
                self._has_pushed |= bool(taint)
                return
        self._note_read(taint)

    def _end(self, piece: Piece, taints: dict[Variable, int], origins: Origins) -> None:
        context = self._context
        if piece.ending == "return":
            for cell in (*context.results, *context.float_results):
                own = 1 << 8 * self._sources.index(cell) if cell in self._sources else 0
                if (taint := taints.get(cell, 0)) & self._byte & ~own and not context.convention.has_tuples:
                    self._note_read(taint)
                else:
                    self._returned |= taint
            return
        self._note_read(taints.get(piece.operand, 0))
        if piece.ending == "system":
            cells = context.registers.cells(context.processor.system_call(context.header.os))
            self._note_read(taints.get(cells[0], 0))
            self._open |= _all(taints.get(cell, 0) for cell in cells)
            taints.pop(context.results[0], None)
        if piece.ending != "call":
            return
        target = origins.address(piece.operand)
        kept = frozenset() if target is None else self._callees.kept(target)
        if self._has_pushed:
            self._note_pushed(target, origins)
        if target is not None and taints:
            self._note_format(target, taints, origins)
        self._taken.update(
            offset for cell in context.integers if (offset := origins.stack_offset(cell)) is not None
        )
        for cell, taint in list(taints.items()):
            if cell in context.preserved:
                self._note_read(taint & self._bytes(0, 4))
                taints[cell] |= self._computed & self._byte
                continue
            if cell not in context.integers and cell not in context.floats and cell not in context.private:
                pass
            elif target is None:
                self._open |= taint
            else:
                self._forwards[target, cell.name] = self._forwards.get((target, cell.name), 0) | taint
            if cell not in kept:
                del taints[cell]
        origins.after_call(kept, 0)

    def _note_pushed(self, target: int | None, origins: Origins) -> None:
        """A register that has been pushed is read if it lies where the callee has an argument."""
        context, top = self._context, origins.stack_offset(self._context.registers.stack_pointer)
        if top is None:
            return
        first = top + context.convention.first_stack
        for offset in range(0, _MOST_PUSHED * context.word, context.word):
            base, distance = origins.known.get((self._sp, first + offset), UNKNOWN)
            position = self._sources.index(base) if base in self._sources and not distance else None
            if position is not None and (taint := (1 << context.word) - 1 << 8 * position) & ~self._read:
                taken = None if target is None else self._callees.stack_read(target)
                if taken is None and not context.integers:
                    self._open |= taint
                elif offset < (taken or 0):
                    self._note_read(taint)

    def _note_format(self, target: int, taints: dict[Variable, int], origins: Origins) -> None:
        context = self._context
        for position, cell in enumerate(context.integers, 1):
            if (addr := origins.address(cell)) and addr in context.program.memory:
                text = bytes(context.program.memory.view(addr, _LONGEST_FORMAT)).partition(b"\0")[0]
                found = conversions(text.decode("latin-1"))
                floats = sum(conversion.is_float for conversion in found)
                count = sum(len(conversion.argument_types(scanning=False)) for conversion in found)
                if context.convention.variadic == "same":
                    asked = [
                        *context.integers[position : position + count - floats],
                        *context.floats[:floats],
                    ]
                else:
                    asked = context.integers[
                        position : position + count + floats * (8 // context.word - 1) * 2
                    ]
                self._formatted.update(
                    (target, register.name) for register in asked if self._is_untouched(register, taints)
                )

    def _is_untouched(self, cell: Variable, taints: dict[Variable, int]) -> bool:
        return cell in self._sources and bool(taints.get(cell, 0) >> 8 * self._sources.index(cell) & 1)

    def _is_variadic(self) -> bool:
        return self._fixed() is not None

    def _fixed(self) -> int | None:
        """A variadic function stores its last registers side by side, and takes the address of what follows."""
        context, homes = self._context, self._homes
        count, first_stack = len(context.integers), context.convention.first_stack
        if not count or context.integers[-1] not in homes or context.is_go:
            return None
        end = start = homes[context.integers[-1]] + context.word
        while count and homes.get(context.integers[count - 1]) == start - context.word:
            count, start = count - 1, start - context.word
        if end == first_stack and (inside := [offset for offset in self._taken if start <= offset < end]):
            return count + (min(inside) - start) // context.word or None
        return count or 1 if any(offset >= first_stack for offset in self._taken) else None


def _all(taints: Iterable[int]) -> int:
    return reduce(operator.or_, taints, 0)
