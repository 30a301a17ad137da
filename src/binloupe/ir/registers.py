"""A processor's registers as cells, which do not overlap."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from binloupe.arch.record import Processor
from binloupe.ir.code import Variable

LANE = 8
_INVENTED = 1 << 40


class Part(NamedTuple):
    cell: Variable
    offset: int
    size: int


class Registers:
    def __init__(self, processor: Processor, spans: Mapping[str, tuple[int, int]]) -> None:
        self.spans = dict(spans)
        for position, (name, size) in enumerate(processor.invented.items()):
            self.spans[name] = _INVENTED + LANE * position, size or processor.word
        self._holders: dict[int, tuple[Variable, int]] = {}
        """For each byte of a cell: the cell, and where that starts."""
        self._by_name: dict[str, Variable] = {}
        self.general = [self._add(name, *self.spans[name]) for name in processor.general]
        self.cleared = frozenset(self.general if processor.clears_high_half else ())
        self.flags = [self._add(name, *self.spans[name]) for name in processor.flags]
        self.resting = {
            self._add(name, *self.spans[name]): value for name, value in processor.resting.items()
        }
        self.threads = {
            self._add(name, *self.spans[name]): shown for name, shown in processor.threads.items()
        }
        for name in processor.whole:
            self._add(name, *self.spans[name])
        usual = {self.spans[name][0]: name for c in processor.conventions.values() for name in c.floats}
        usual |= {self.spans[name][0]: name for name in processor.lane_names}
        for name in processor.vectors:
            start = self.spans[name][0]
            for at in range(0, processor.vector_size, LANE):
                self._add(usual.get(start + at) or (f"{name}_{at}" if at else name), start + at, LANE)
        self._scratch = {
            offset
            for name, (start, size) in self.spans.items()
            if name.startswith(processor.scratch)
            for offset in range(start, start + size)
        }
        lanes = [cell for name in processor.vectors for cell in self._cells(*self.spans[name])]
        self.ordinary = frozenset([*self.general, *lanes, *(self.cell(name) for name in processor.whole)])
        """Those in which a program keeps values for a while."""
        self.stack_pointer = self.cell(processor.stack_pointer)
        self.parts = cache(self._parts)

    def _add(self, name: str, start: int, size: int) -> Variable:
        cell = self._by_name[name] = Variable(size, None, name)
        self.spans.setdefault(name, (start, size))
        self._holders |= dict.fromkeys(range(start, start + size), (cell, start))
        return cell

    def _parts(self, start: int, size: int) -> tuple[Part, ...]:
        """What holds some bytes, the lowest first. Empty for a register that is not followed."""
        parts, end = [], start + size
        while start < end and start in self._holders:
            cell, first = self._holders[start]
            parts.append(Part(cell, start - first, min(end, first + cell.size) - start))
            start += parts[-1].size
        return tuple(parts)

    def _cells(self, start: int, size: int) -> list[Variable]:
        return [part.cell for part in self._parts(start, size)]

    def is_scratch(self, start: int) -> bool:
        return start in self._scratch and start not in self._holders

    def named(self, name: str, size: int = 0) -> tuple[Part, ...]:
        """A register, or its first `size` bytes."""
        start, whole = self.spans[name]
        return self.parts(start, size or whole)

    def cell(self, name: str) -> Variable:
        """The one that holds a register's first byte."""
        return self._holders[self.spans[name][0]][0]

    def start_of(self, cell: Variable) -> int:
        return self.spans[cell.name][0]

    def cell_named(self, name: str) -> Variable | None:
        return self._by_name.get(name)

    def cells(self, names: Iterable[str]) -> list[Variable]:
        return [cell for name in names for cell in self._cells(*self.spans[name])]
