"""Jump tables. Every compiler's form is `base + factor * table[index]`, so one reader serves all."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property

from binloupe.index.backward_slice import Slicer, Term
from binloupe.index.effects import Load, Mask, Scale, Sum
from binloupe.index.space import Space

_MOST_ENTRIES = 1 << 16
_MOST_STRANGERS = 4
_DEPTH = 3
_LARGEST_BIAS = 0x400


@dataclass(frozen=True, slots=True)
class Table:
    """How an indirect jump computes its target."""

    addr: int
    stride: int
    size: int
    """Of an entry. Zero where the jump lands in the table itself, a row of branches."""
    signed: bool
    base: int
    factor: int
    count: int
    checked: bool
    """Whether the code checks the index against `count`. If not, that is only an upper limit."""
    selector: tuple[int, int] | None = None
    """The range of a first table of small numbers, which picks the entry of this one."""


def find_table(space: Space, slicer: Slicer, jump: int) -> Table | None:
    return _Matcher(space, slicer, jump).table()


def read_targets(
    space: Space,
    table: Table,
    is_local: Callable[[int], bool],
    starts: Container[int],
    boundaries: Container[int],
) -> list[int]:
    """An unchecked table ends with its last entry in the function, or where something else begins."""
    mask = (1 << 8 * space.arch.pointer_size) - 1 - space.has_thumb
    targets: list[int] = []
    first_case = mask
    sure = 0
    data = space.memory.view(table.addr, table.count * table.stride)
    for offset in range(0, len(data) - max(table.size, 1) + 1, table.stride):
        entry = place = table.addr + offset
        if table.size:
            if place >= first_case:
                break
            entry = int.from_bytes(
                data[offset : offset + table.size], space.memory.byte_order, signed=table.signed
            )
        target = (table.base + table.factor * entry) & mask
        if (table.size and table.addr <= target <= place) or (
            targets and not table.checked and place in boundaries
        ):
            break
        if is_local(target) or (table.checked and (space.area_at(target) or space.area_at(target - 1))):
            sure = len(targets) + 1
        # A case in a cold part may not yet be known as one.
        elif target not in starts or len(targets) - sure >= _MOST_STRANGERS:
            break
        if table.addr < target < first_case:
            first_case = target
        targets.append(target)
    return targets[:sure]


class _Matcher:
    def __init__(self, space: Space, slicer: Slicer, jump: int) -> None:
        self._space = space
        self._slicer = slicer
        self._jump = jump

    def table(self) -> Table | None:
        target = self._slicer.effect(self._jump).target
        if target is None or not (form := self._linear(self._slicer.resolve(target, self._jump))):
            return None
        base, factor, term = form
        if isinstance(load := term[0], Load) and (indexed := self._indexed(load, term[1])):
            addr, stride, index = indexed
            count, checked, selector = self._count(index)
            # With no check, the first case's number may be taken off the table's address and not off the index.
            if not checked and factor == 1 and not (base - addr) % stride and 0 < base - addr < _LARGEST_BIAS:
                addr = addr if self._space.area_at(base) else base
            return Table(addr, stride, load.size, load.signed, base, factor, count, checked, selector)
        if factor > 1 and self._space.area_at(base) and (rows := self._checked(term)):
            return Table(base, factor, 0, False, 0, 1, rows, checked=True)
        return None

    def _indexed(self, load: Load, at: int) -> tuple[int, int, Term] | None:
        """The table, stride and index of a load."""
        form = self._linear(self._slicer.resolve(load.address, at), bytewise=load.size == 1)
        return form if form and form[1] >= load.size and form[0] in self._space.memory else None

    def _linear(self, whole: Term, *, bytewise: bool = False) -> tuple[int, int, Term] | None:
        """A value as `constant + factor * term`. What is scaled or checked is an index, and stays whole."""
        resolve = self._slicer.resolve
        constant = 0
        variables: list[tuple[int, Term]] = []
        work = [(whole, _DEPTH)]
        while work and len(variables) < 2:
            term, depth = work.pop()
            value, at = term
            if bytewise and self._checked(term):
                variables.append((1, term))
            elif isinstance(value, Scale):
                inner, at = resolve(value.value, at)
                if value.signed and isinstance(inner, Load):
                    inner = Load(inner.address, inner.size, signed=True)
                variables.append((value.factor, (inner, at)))
            elif isinstance(value, Sum) and depth:
                work += [(resolve(value.left, at), depth - 1), (resolve(value.right, at), depth - 1)]
            elif (number := self._slicer.constant(term)) is not None:
                constant += number
            else:
                variables.append((1, term))
        if len(variables) != 1:
            return None
        return constant % (1 << 8 * self._space.arch.pointer_size), *variables[0]

    @cached_property
    def _bounds(self) -> list[tuple[Term, int]]:
        return self._slicer.bounds(self._jump)

    def _checked(self, index: Term) -> int | None:
        for term, count in self._bounds:
            if 0 < count <= _MOST_ENTRIES and self._slicer.same(term, index):
                return count
        return None

    def _count(self, index: Term) -> tuple[int, bool, tuple[int, int] | None]:
        value, at = index
        if count := self._checked(index):
            return count, True, None
        if isinstance(value, Mask):
            if count := self._checked(self._slicer.resolve(value.value, at)):
                return min(count, value.bits + 1), True, None
            return min(value.bits + 1, _MOST_ENTRIES), False, None
        if isinstance(value, Load) and value.size == 1:
            indexed = self._indexed(value, at)
            count = self._checked(indexed[2]) if indexed and indexed[1] == 1 else None
            if indexed and count and (selector := self._space.memory.view(indexed[0], count)):
                return max(selector) + 1, True, (indexed[0], indexed[0] + count)
        return _MOST_ENTRIES, False, None
