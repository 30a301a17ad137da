"""Takes out a choice whose condition a branch has already decided, as conditional execution leaves many of."""

from binloupe.decompiler.work import Work
from binloupe.ir.builder import Builder
from binloupe.ir.graph import Dominators
from binloupe.ir.values import PINNED, Block, Value

_DEEPEST, _MOST_KNOWN = 4, 6
Known = tuple[tuple[Value, Value], ...]
"""Tests that hold, each with its opposite."""


def decide_choices(work: Work) -> None:
    function, b = work.function, work.builder
    tests = {value.args[0] for value in function.uses if value.op == "Select"}
    if not tests:
        return
    tree = Dominators(function.blocks, {block: block.predecessors for block in function.blocks})
    known: dict[Block, Known] = {function.blocks[0]: ()}

    def on_edge(source: Block, target: Block) -> Known:
        if source.ending != "branch":
            return known[source]
        pair = source.args[0], b.with_number("Eq", source.args[0], 0)
        pair = pair if target is source.successors[0] else pair[::-1]
        return (pair, *known[source][:_MOST_KNOWN]) if tests.intersection(pair) else known[source]

    for block in function.blocks[1:]:
        parent = tree.parent[block]
        known[block] = facts = on_edge(parent, block) if len(block.predecessors) == 1 else known[parent]
        if facts:
            block.args = tuple(_decided(b, arg, facts) for arg in block.args)
            for effect in block.effects:
                effect.args = tuple(_decided(b, arg, facts) for arg in effect.args)
    for block in function.blocks:
        edges = [on_edge(source, block) for source in block.predecessors] if block.phis else []
        for phi in block.phis if any(edges) else ():
            phi.args = tuple(_decided(b, arg, facts) for arg, facts in zip(phi.args, edges, strict=True))
    function.rewrite()


def _decided(b: Builder, value: Value, facts: Known, depth: int = _DEEPEST) -> Value:
    if value.op in PINNED or value.op == "Opaque" or not value.args or not depth:
        return value
    for pair in facts if value.op == "Select" else ():
        if value.args[0] in pair:
            return _decided(b, value.args[1 + pair.index(value.args[0])], facts, depth)
    args = tuple(_decided(b, arg, facts, depth - 1) for arg in value.args)
    b.addr = value.addr
    return value if args == value.args else b.make(value.op, value.size, *args)
