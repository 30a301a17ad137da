"""A function as a graph of blocks, before its statements are nested."""

from dataclasses import dataclass, field

from binloupe.decompiler.c.tree import Statement, expressions, has_effects
from binloupe.ir import graph

_LONGEST_ENDING = 3, 16
"""In statements, with the last, and in nodes."""


@dataclass(eq=False)
class Block:
    """The last statement is a `goto`, an `if`, a `switch`, a `return` or a `stop`, with no bodies yet."""

    addr: int
    body: list[Statement]
    successors: list["Block"] = field(default_factory=list, repr=False)
    """After an `if`, the true side first. After a `switch`, one for each of its `cases`."""

    @property
    def end(self) -> Statement:
        return self.body[-1]

    def is_ending(self) -> bool:
        """Whether it leaves the function so briefly that a copy reads better than a jump to it."""
        most_statements, most_nodes = _LONGEST_ENDING
        if self.successors or len(self.body) > most_statements:
            return False
        nodes = list(expressions(self.body))
        calls = sum(node.op == "Call" for node in nodes)
        return len(nodes) <= most_nodes and calls <= (self.end.kind == "stop")


def in_order(blocks: list[Block]) -> list[Block]:
    """Those that the first one reaches, each before its successors except round a loop."""
    return graph.in_order(blocks[0], lambda block: sorted(block.successors, key=lambda s: -s.addr))


def tidy(blocks: list[Block]) -> list[Block]:
    """Skip blocks that only jump, drop tests that decide nothing, and join blocks that always run together."""
    for block in reversed(blocks):
        block.successors = [_past_empty(successor) for successor in block.successors]
        if block.end.kind == "switch":
            _join_cases(block)
        elif block.end.kind == "if" and (test := block.end.expression) and test.integer is not None:
            del block.successors[bool(test.integer)]
        if len(set(block.successors)) == 1 and (test := block.end.expression):
            kept = [Statement("do", test, addr=block.end.addr)] * has_effects(test)
            block.body[-1:], block.successors = [*kept, Statement("goto")], block.successors[:1]
    blocks = in_order(blocks)
    entrances = _predecessors(blocks)
    absorbed = set()
    for block in blocks:
        while block not in absorbed and block.end.kind == "goto" and block.successors:
            (following,) = block.successors
            if len(entrances[following]) > 1 or following is blocks[0]:
                break
            block.body[-1:], block.successors = following.body, following.successors
            absorbed.add(following)
    return [block for block in blocks if block not in absorbed]


def _past_empty(block: Block) -> Block:
    seen = set()
    while len(block.body) == 1 and block.end.kind == "goto" and block.successors and block not in seen:
        seen.add(block)
        block = block.successors[0]
    return block


def _join_cases(block: Block) -> None:
    """One entry for each target. The default takes in the values that share its target."""
    joined: dict[Block, tuple[int, ...] | None] = {}
    for target, values in zip(block.successors, block.end.cases, strict=True):
        earlier = joined.get(target, ())
        joined[target] = None if values is None or earlier is None else (*earlier, *values)
    block.successors, block.end.cases = list(joined), list(joined.values())


def dominators_of(blocks: list[Block]) -> graph.Dominators[Block]:
    """`blocks` are `in_order`."""
    return graph.Dominators(blocks, _predecessors(blocks))


def _predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    return graph.predecessors_of(blocks, lambda block: block.successors)
