"""Finds which variables hold different values that are needed at the same time."""

from collections import defaultdict
from typing import NamedTuple

from binloupe.engines.angr.c.blocks import Block
from binloupe.engines.angr.c.tree import Local, Statement, expressions


class _Access(NamedTuple):
    written: Local | None
    read: set[Local]
    copied: Local | None = None
    """The variable whose value the written one gets."""


def interference(blocks: list[Block], arguments: list[Local]) -> defaultdict[Local, set[Local]]:
    accesses = {block: [_access(statement) for statement in reversed(block.body)] for block in blocks}
    before = _live_before(accesses)
    neighbours: defaultdict[Local, set[Local]] = defaultdict(set)
    for block in blocks:
        live = set[Local]().union(*(before[successor] for successor in block.successors))
        for written, read, copied in accesses[block]:
            if written:
                live.discard(written)
                if copied is not written:
                    neighbours[written] |= live - {copied}
            live |= read
    at_entry = before[blocks[0]] | set(arguments)
    for local in at_entry:
        neighbours[local] |= at_entry - {local}
    for local, others in list(neighbours.items()):
        for other in others:
            neighbours[other].add(local)
    return neighbours


def _live_before(accesses: dict[Block, list[_Access]]) -> dict[Block, set[Local]]:
    before: dict[Block, set[Local]] = {block: set() for block in accesses}
    changed = True
    while changed:
        changed = False
        for block in reversed(accesses):
            live = set[Local]().union(*(before[successor] for successor in block.successors))
            for written, read, _ in accesses[block]:
                live -= {written}
                live |= read
            changed |= live != before[block]
            before[block] = live
    return before


def _access(statement: Statement) -> _Access:
    node = statement.expression
    if node is None or node.op != "Assign" or not (written := node.operands[0].variable):
        return _Access(None, {inner.local for inner in expressions([statement]) if inner.local})
    value = node.operands[1]
    read = set() if value.variable is written else {inner.local for inner in value.walk() if inner.local}
    return _Access(written, read, value.variable)
