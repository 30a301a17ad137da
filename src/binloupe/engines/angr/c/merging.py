"""Makes one variable of several wherever that provably changes nothing."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from binloupe.engines.angr.c import phis
from binloupe.engines.angr.c.blocks import Block, code_of
from binloupe.engines.angr.c.liveness import interference
from binloupe.engines.angr.c.tree import Expression, Local, Statement, bodies, expressions


class _Groups:
    """Sets of variables that become one. An argument stands for its set, or else one on the stack."""

    def __init__(self) -> None:
        self._parents: dict[Local, Local] = {}

    def find(self, local: Local) -> Local:
        while local in self._parents:
            local = self._parents[local]
        return local

    def join(self, one: Local, other: Local) -> tuple[Local, Local]:
        kept, merged = sorted(
            (self.find(one), self.find(other)),
            key=lambda v: (v.position is None, v.offset is None, not v.register),
        )
        if kept is not merged:
            self._parents[merged] = kept
            kept.bits, kept.pinned = max(kept.bits, merged.bits), kept.pinned or merged.pinned
        return kept, merged

    def apply(self, body: list[Statement]) -> None:
        for node in expressions(body):
            node.local = node.local and self.find(node.local)
        for sequence in bodies(body):
            sequence[:] = [s for s in sequence if not (s.kind == "do" and _does_nothing(s.expression))]


def _copy(node: Expression | None) -> tuple[Local, Local] | None:
    if node is None or node.op != "Assign":
        return None
    target, source = (operand.variable for operand in node.operands)
    return (target, source) if target and source else None


def _does_nothing(node: Expression | None) -> bool:
    pair = _copy(node)
    return pair is not None and pair[0] is pair[1]


def join_phis(blocks: list[Block], arguments: list[Local]) -> None:
    _coalesce(
        blocks, arguments, phis.to_copies(blocks), lambda one, other: None in (one.position, other.position)
    )


def merge_variables(blocks: list[Block], arguments: list[Local], homes: set[int]) -> None:
    """Join the versions of each stack slot, and the two sides of each copy."""
    groups = _Groups()
    nodes = list(expressions(code_of(blocks)))
    for node in nodes:
        if node.op == "Address" and node.local:
            node.local.pinned = True
    slots: defaultdict[int, list[Local]] = defaultdict(list)
    for local in dict.fromkeys([*arguments, *(node.local for node in nodes if node.local)]):
        if local.offset is not None:
            slots[local.offset].append(local)
    pairs = []
    for versions in slots.values():
        if any(local.pinned for local in versions):
            for local in versions:
                groups.join(versions[0], local)
        else:
            pairs += [(versions[0], local) for local in versions[1:]]
    groups.apply(code_of(blocks))
    _coalesce(blocks, arguments, [*pairs, *filter(None, map(_copy, nodes))], partial(_compatible, homes))


def _coalesce(
    blocks: list[Block],
    arguments: list[Local],
    pairs: list[tuple[Local, Local]],
    allowed: Callable[[Local, Local], bool],
) -> None:
    groups = _Groups()
    neighbours = interference(blocks, arguments)
    for one, other in pairs:
        one, other = groups.find(one), groups.find(other)
        if one is not other and other not in neighbours[one] and allowed(one, other):
            kept, merged = groups.join(one, other)
            for neighbour in neighbours.pop(merged, ()):
                neighbours[neighbour].add(kept)
                neighbours[kept].add(neighbour)
    groups.apply(code_of(blocks))


def _compatible(homes: set[int], one: Local, other: Local) -> bool:
    if one.pinned or other.pinned or None not in (one.position, other.position):
        return False
    if None not in (one.offset, other.offset):
        return one.offset == other.offset
    # A slot that is only written may be a member of a structure whose address is taken.
    slots = {local.offset for local in (one, other) if local.offset is not None and local.position is None}
    is_argument = one.position is not None or other.position is not None
    return one.bits == other.bits and (not slots or (is_argument and slots <= homes))
