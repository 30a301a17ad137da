"""Works out what pointers point to from the accesses through them: an array, a structure, or an array of structures.

Pointers that are copied to each other share one layout. A wrong one costs a cast, and never the meaning.
"""

from collections import Counter
from collections.abc import Callable
from math import gcd
from typing import Literal, NamedTuple

from binloupe.decompiler.c.tree import Expression, Local, holder
from binloupe.decompiler.work import Site

Base = tuple[Expression | None, int, list[int]]
"""What an address is counted from, its constant, and the factors of its other terms."""
_FURTHEST = 1 << 20
_NEIGHBOURS = 8
"""How many elements from a pointer an access may be."""


class Slot:
    """A member, or the elements of an array."""

    def __init__(self, offset: int, size: int, *, is_array: bool = False) -> None:
        self.offset, self.size, self.is_array = offset, size, is_array


class _Access(NamedTuple):
    load: Expression
    offset: int
    step: int


class Layout:
    def __init__(self) -> None:
        self.kind: Literal["unknown", "array", "structure"] = "unknown"
        self.slots: list[Slot] = []
        self.stride = 0
        """Of an array of structures."""
        self.accesses: list[_Access] = []
        self.steps: set[int] = set()
        self.inner: dict[int, Layout] = {}
        """For each offset, that of the pointers which are held there."""
        self.is_copied = self.is_interior = False
        """Part of it is copied in bulk; it starts at some variable distance into another."""
        self.merged: Layout | None = None

    def root(self) -> "Layout":
        found = self
        while found.merged:
            found = found.merged
        return found


class Layouts:
    def __init__(
        self,
        nodes: list[Expression],
        bulk: set[Expression],
        word: int,
        base_of: Callable[[Expression], Base],
        is_open: Callable[[Expression], bool],
    ) -> None:
        """`is_open` says whether a value may be a pointer of which no declaration tells more."""
        self._word, self._base_of, self._is_open = word, base_of, is_open
        self._targets: dict[Local | Site | Slot, Layout] = {}
        self._objects: dict[Local, Layout] = {}
        self._all: list[Layout] = []
        self.slots: dict[Expression, Slot] = {}
        """By load."""
        self._doubtful = _doubtful(nodes)
        copies = [
            node
            for node in nodes
            if node.op == "Assign" and node.operands[0].op == node.operands[1].op == "Load"
        ]
        self._copied = {side for node in copies for side in node.operands if side.size == word}
        self._bulk = bulk
        for node in nodes:
            if node.op == "Load":
                self._access(node)
        moves = [move for node in nodes if node.op == "Assign" for move in self._copy(*node.operands)]
        self._follow(moves)
        for layout in self._all:
            if not layout.merged and layout.accesses:
                self._settle(layout)

    def target(self, holder: Local | Site | Slot) -> Layout | None:
        found = self._targets.get(holder)
        return found and found.root()

    def object(self, local: Local) -> Layout | None:
        return self._objects.get(local)

    def _new(self) -> Layout:
        self._all.append(Layout())
        return self._all[-1]

    def _of(self, node: Expression) -> Layout | None:
        if node.size != self._word or not self._is_open(node):
            return None
        if key := holder(node) or (node.op == "Call" and node.value):
            return (self._targets.get(key) or self._targets.setdefault(key, self._new())).root()
        if node.op == "Load":
            base, offset, factors = self._base_of(node.operands[0])
            if base and (outer := self._at(base)):
                offset = (
                    0 if self._word in factors and not outer.inner.keys() - {0} and offset < 64 else offset
                )
                return (outer.inner.get(offset) or outer.inner.setdefault(offset, self._new())).root()
        return None

    def _at(self, base: Expression) -> Layout | None:
        if base.op != "Address" or base.local is None:
            return self._of(base)
        if base.local.given or not base.local.size:
            return None
        return self._objects.get(base.local) or self._objects.setdefault(base.local, self._new())

    def _access(self, load: Expression) -> None:
        base, offset, factors = self._base_of(load.operands[0])
        if base and abs(offset) < _FURTHEST and (layout := self._at(base)):
            layout.is_copied |= load in self._bulk
            layout.accesses += [_Access(load, offset, gcd(*factors))] * (load not in self._bulk)

    def _copy(self, target: Expression, value: Expression) -> list[tuple[Layout, Layout, int]]:
        """Returns each pair of pointers of which one is the other moved, with the least step."""
        if value.op == "Select":
            return [move for arm in value.operands[1:] for move in self._copy(target, arm)]
        base, offset, factors = self._base_of(value)
        if base and (first := self._of(target)) and (second := self._of(base)):
            if step := gcd(offset, *factors):
                first.is_interior |= bool(factors) and not offset
                return [(first, second, step)]
            self._merge(first, second)
        return []

    def _follow(self, moves: list[tuple[Layout, Layout, int]]) -> None:
        for first, second, step in moves:
            accesses = (*first.root().accesses, *second.root().accesses)
            is_element = first.is_interior and all(
                0 <= a.offset <= step - a.load.size and not a.step for a in accesses
            )
            if first.root() is second.root() or (accesses and is_element):
                self._merge(first, second)
                first.root().steps.add(step)
        for first, second, step in moves:
            stride = _stride(second.root())
            if (
                stride > 1
                and step % stride == 0
                and all(0 <= a.offset + step < _FURTHEST or a.offset < stride for a in first.root().accesses)
            ):
                self._merge(first, second)

    @staticmethod
    def _merge(first: Layout, second: Layout) -> None:
        waiting = [(first, second)]
        while waiting:
            kept, other = (layout.root() for layout in waiting.pop())
            if kept is not other:
                other.merged = kept
                kept.accesses += other.accesses
                kept.steps |= other.steps
                kept.is_copied |= other.is_copied
                kept.is_interior &= other.is_interior
                waiting += [(kept.inner.setdefault(at, inner), inner) for at, inner in other.inner.items()]

    def _settle(self, layout: Layout) -> None:
        accesses, stride = layout.accesses, _stride(layout)
        sizes, offsets = {a.load.size for a in accesses}, {a.offset for a in accesses}
        size = min(sizes)
        is_text = sizes == {1} and not stride and offsets == set(range(len(offsets)))
        is_indexed = layout.steps or any(a.step and a.offset < _NEIGHBOURS * size for a in accesses)
        is_indexed = is_indexed and (
            len(sizes) == 1 or all(a.step or layout.steps or not a.offset for a in accesses)
        )
        is_array = (
            stride in sizes
            and not any(a.offset % stride for a in accesses if a.load.size == stride)
            and is_indexed
            and (stride == size or len(offsets) == 1)
        )
        if is_array or is_text or (offsets == {0} and not stride):
            size = stride or max(sizes)
            layout.kind, layout.slots = "array", [Slot(0, size)]
            self._place(layout, layout.slots[0], [a for a in accesses if a.load.size == size])
            return
        is_repeated = stride > max(sizes) or (
            stride == max(sizes) and len(sizes) > 1 and max(offsets) < stride
        )
        if (
            is_repeated
            and all(abs(at) < _NEIGHBOURS * stride for at in offsets)
            and (layout.steps or _are_all_indexed(accesses, stride))
        ):
            layout.stride = stride
            accesses = [a._replace(offset=a.offset % stride, step=0) for a in accesses]
            accesses = [a for a in accesses if a.offset + a.load.size <= stride]
        elif (
            layout.steps
            or min(offsets) < 0
            or (layout.is_interior and min(offsets) >= _NEIGHBOURS * self._word)
        ):
            return
        self._choose_members(layout, [a for a in accesses if a.step in (0, a.load.size)])

    def _choose_members(self, layout: Layout, accesses: list[_Access]) -> None:
        """Where accesses overlap, the commonest makes the member."""
        doubtful = self._doubtful | self._copied if layout.is_copied else self._doubtful
        votes = Counter((a.offset, a.load.size) for a in accesses if a.load not in doubtful)
        arrays = {(a.offset, a.load.size) for a in accesses if a.step}
        for offset, size in arrays:
            for element in {(offset + n * size, size) for n in range(1, _NEIGHBOURS // 2)} - arrays:
                del votes[element]
        taken: set[int] = set()
        for offset, size in sorted(votes, key=lambda place: (-votes[place], -place[1], place[0])):
            if (
                size in (1, 2, 4, 8)
                and not offset % min(size, self._word)
                and taken.isdisjoint(range(offset, offset + size))
            ):
                taken.update(range(offset, offset + size))
                own = [a for a in accesses if (a.offset, a.load.size) == (offset, size)]
                layout.slots.append(Slot(offset, size, is_array=any(a.step for a in own)))
                self._place(layout, layout.slots[-1], own)
        layout.slots.sort(key=lambda slot: slot.offset)
        layout.kind = "structure" if layout.slots else "unknown"

    def _place(self, layout: Layout, slot: Slot, accesses: list[_Access]) -> None:
        self.slots |= dict.fromkeys((access.load for access in accesses), slot)
        if slot.size == self._word and (inner := layout.inner.get(slot.offset)):
            self._targets[slot] = inner


def _stride(layout: Layout) -> int:
    return gcd(*layout.steps, *(access.step for access in layout.accesses))


def _are_all_indexed(accesses: list[_Access], stride: int) -> bool:
    """If not, the array is more likely a member than the whole."""
    return (
        all(access.offset < stride or access.step for access in accesses)
        and min(a.offset for a in accesses if a.step) < stride
    )


def _doubtful(nodes: list[Expression]) -> set[Expression]:
    """Accesses that may be of several members at once: compilers join small stores, and copy in wide lanes."""
    found: set[Expression] = set()
    by_instruction = Counter(node.addr for node in nodes if node.op == "Load")
    for node in nodes:
        if node.op == "Assign" and (target := node.operands[0]).op == "Load":
            value = node.operands[1]
            is_packed = value.op == "Concat" or (value.integer or 0) >> 32 not in (0, 0xFFFFFFFF, 0x7FFFFFFF)
            if is_packed or (value.integer is not None and by_instruction[target.addr] > 1):
                found.add(target)
    return found
