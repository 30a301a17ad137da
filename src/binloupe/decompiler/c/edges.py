"""Prepares the blocks for the end of SSA: a place for the copies of each edge, and a `return` on each path."""

from collections import defaultdict

from binloupe.ir.builder import Builder
from binloupe.ir.rewriting import Function
from binloupe.ir.values import Block, Value, reached

_CONVERSIONS = ("ZExt", "SExt", "Slice")


def prepare_edges(function: Function, *, spread: bool) -> None:
    for block in reversed(function.blocks) if spread else ():
        if block.ending == "return" and block.phis and not block.effects:
            _spread_return(block, function.builder)
    function.reorder()
    function.uses = reached(function.blocks)
    for block in function.blocks:
        block.phis = [phi for phi in block.phis if phi in function.uses]
        if block.phis:
            _split_edges(block)
    function.reorder()
    function.uses = reached(function.blocks)


def _alike(block: Block) -> list[list[Block]]:
    """Its predecessors, in groups that bring the same values."""
    groups: defaultdict[tuple[Value, ...], list[Block]] = defaultdict(list)
    for position, source in enumerate(block.predecessors):
        groups[tuple(phi.args[position] for phi in block.phis)].append(source)
    return list(groups.values())


def _spread_return(block: Block, builder: Builder) -> None:
    def is_simple(value: Value) -> bool:
        return is_simple(value.args[0]) if value.op in _CONVERSIONS else value.op in ("Phi", "Const")

    def on_path(value: Value, brought: dict[Value, Value]) -> Value:
        if value.op in _CONVERSIONS:
            return builder.make(value.op, value.size, on_path(value.args[0], brought), *value.args[1:])
        return brought.get(value, value)

    if not all(map(is_simple, block.args)):
        return
    for group in _alike(block):
        first = group[0]
        brought = dict(zip(block.phis, first.brings(block), strict=True))
        args = tuple(on_path(value, brought) for value in block.args)
        if len(group) == 1 and first.ending == "jump":
            first.ending, first.args, first.successors, first.last = "return", args, [], block.last
            continue
        ending = Block(block.addr, block.last, "return", args, predecessors=group)
        for source in group:
            source.successors[source.successors.index(block)] = ending


def _split_edges(block: Block) -> None:
    for group in _alike(block):
        if len(group) > 1 or group[0].ending != "jump":
            edge = Block(block.addr, group[0].last, successors=[block], predecessors=group)
            edge.link(block, group[0])
            for source in group:
                source.redirect(block, edge)
