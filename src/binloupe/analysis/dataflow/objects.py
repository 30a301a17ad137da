"""Where the objects in a frame and among the globals end, as far as the code shows."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from binloupe.model.index import RefKind
from binloupe.model.pseudocode import Variable
from binloupe.store.program import Program

_LARGEST_PLACEHOLDER = 16
_RELOCATED = (".data.rel.ro", "__const")
_WINDOWS = (1 << 8, 1 << 12, 1 << 16, 1 << 24)
_SMALLEST_TEXT, _NEAREST_SCALAR, _SMALLEST_ARRAY = 8, 16, 32


class Globals:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._ends: dict[int, int] = {}
        self._constant: dict[int, bool] = {}

    def end_of(self, addr: int) -> int:
        """By its symbol, or else at the next aligned address that code takes, or uses as a variable."""
        if addr not in self._ends:
            name, region = self._program.name_around(addr), self._program.section_at(addr)
            self._ends[addr] = (
                name.addr + name.size
                if name and name.size > 1
                else self._next(addr, region.end if region else addr + 1)
            )
        return self._ends[addr]

    def _next(self, addr: int, last: int) -> int:
        for window in _WINDOWS:
            kinds = defaultdict(set)
            for _, target, kind, _ in self._program.references_to(addr + 1, min(addr + window, last)):
                kinds[target].add(kind)
            for target in sorted(kinds):
                is_scalar = (
                    kinds[target] >= {RefKind.READ, RefKind.WRITE} and target - addr >= _NEAREST_SCALAR
                )
                if not target % 4 and (is_scalar or RefKind.ADDRESS in kinds[target]):
                    return target
        return last

    def is_constant(self, addr: int) -> bool:
        if addr not in self._constant:
            region = self._program.section_at(addr)
            self._constant[addr] = bool(region and (not region.writable or region.name in _RELOCATED))
        return self._constant[addr]

    def is_placeholder(self, addr: int) -> bool:
        """Empty texts and lists all point to one such. To follow data through it would join them all."""
        return self.end_of(addr) - addr <= _LARGEST_PLACEHOLDER and not self.is_constant(addr)


class Frame:
    """The decompiler starts a variable wherever an address is taken. Some of those are the middle of a buffer."""

    def __init__(
        self,
        offsets: dict[str, int],
        variables: Iterable[Variable],
        pointed_at: set[str],
        scalars: set[str],
        filled: list[range],
    ) -> None:
        """`scalars` are set and read by name, and `filled` is what calls write with a constant length."""
        self.offsets = offsets
        self._variables = sorted(
            ((offsets[v.key], v) for v in variables if v.key in offsets), key=lambda pair: pair[0]
        )
        self._ends: list[int] = []
        self._escaping: set[int] = set()
        start, is_array = 0, False
        for offset, variable in self._variables:
            is_inside = any(offset in each[1:] for each in filled)
            is_inside |= is_array and offset - start < _SMALLEST_TEXT and bool(offset % 4)
            if not is_inside and (variable.key in pointed_at or (is_array and variable.key in scalars)):
                self._ends.append(offset)
                self._escaping |= {offset} if variable.key in pointed_at else set()
                # A short array of wider elements is more often the first members of a structure.
                start = offset
                is_array = "[" in variable.type and (
                    "char[" in variable.type.replace(" ", "") or variable.size >= _SMALLEST_ARRAY
                )
        self._ends += [offset + variable.size for offset, variable in self._variables[-1:]]

    def end_of(self, offset: int) -> int:
        position = bisect_right(self._ends, offset)
        return self._ends[position] if position < len(self._ends) else offset + 1

    def is_private(self, offset: int) -> bool:
        """Whether it is in no object whose address is taken."""
        position = bisect_right(self._ends, offset)
        return not position or self._ends[position - 1] not in self._escaping

    def key_at(self, offset: int) -> str:
        position = bisect_right(self._variables, offset, key=lambda pair: pair[0])
        return self._variables[max(position - 1, 0)][1].key if self._variables else ""
