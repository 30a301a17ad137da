"""Undoes the compiler's sharing of equal statements between paths, wherever that saves a `goto`."""

from binloupe.decompiler.c.blocks import Block, in_order
from binloupe.decompiler.c.structuring import gotos_in
from binloupe.decompiler.c.tree import expressions
from binloupe.ir.graph import predecessors_of

_LONGEST = 4, 36
"""In statements, with the last, and in nodes."""
_MOST_WAYS_IN = 4
_EFFORT = 1200
"""In blocks that are nested on trial."""
_Edge = tuple[Block, Block]


def unshare(blocks: list[Block]) -> list[Block]:
    gotos, tried, effort = gotos_in(blocks), set[Block](), _EFFORT
    while gotos and effort > 0:
        options = [(block, edges) for block, edges in _options(blocks, gotos).items() if block not in tried]
        # A large function has no time to try them one by one.
        chosen = options[: max(len(options) * len(blocks) * 2 // max(effort, 1), 1)]
        if not chosen:
            break
        tried.update(block for block, _ in chosen)
        before = {block: [*block.successors] for block in blocks}
        lines = sum(_copy(*edge) for _, edges in chosen for edge in edges)
        trial = in_order(blocks)
        left, effort = gotos_in(trial), effort - len(trial)
        if len(left) < len(gotos) and lines <= 4 * (len(gotos) - len(left)):
            blocks, gotos = trial, left
        else:
            for block, successors in before.items():
                block.successors = successors
    return blocks


def _options(blocks: list[Block], gotos: list[_Edge]) -> dict[Block, list[_Edge]]:
    """A copy of what a `goto` skips, or else of what it leads to."""
    sources, rank = (
        predecessors_of(blocks, lambda block: block.successors),
        {b: n for n, b in enumerate(blocks)},
    )

    def is_short(block: Block) -> bool:
        most_statements, most_nodes = _LONGEST
        is_head = any(rank[source] >= rank[block] for source in sources[block])
        fits = len(block.body) <= most_statements and len(list(expressions(block.body))) <= most_nodes
        return fits and not is_head and block.end.kind != "switch" and block not in block.successors

    found: dict[Block, list[_Edge]] = {}
    for source, target in gotos:
        for skipped in sources[target]:
            if (
                1 < len(sources[skipped]) <= _MOST_WAYS_IN
                and skipped.end.kind == "goto"
                and is_short(skipped)
            ):
                found.setdefault(skipped, [(other, skipped) for other in sources[skipped][1:]])
        if is_short(target):
            found.setdefault(target, []).append((source, target))
    return found


def _copy(source: Block, target: Block) -> int:
    """Returns the lines that this adds."""
    if target not in source.successors:
        return 0
    copy = Block(target.addr, [statement.copy() for statement in target.body], [*target.successors])
    source.successors = [copy if successor is target else successor for successor in source.successors]
    return len(copy.body) - (copy.end.kind in ("goto", "stop"))
