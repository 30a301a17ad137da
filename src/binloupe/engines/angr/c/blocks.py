"""A function as a graph of blocks, before its statements are nested."""

from collections import defaultdict
from dataclasses import dataclass, field

import networkx

from binloupe.engines.angr.c.tree import Expression, Statement, expressions, has_effects

_LONGEST_ENDING = 3, 16
"""In statements, with the last, and in nodes."""


@dataclass(eq=False)
class Phi:
    target: Expression
    sources: dict["Block", Expression]
    """By predecessor. One that gives the variable no value is left out."""


@dataclass(eq=False)
class Block:
    """The last statement is a `goto`, an `if`, a `switch`, a `return` or a `stop`, with no bodies yet."""

    addr: int
    body: list[Statement]
    successors: list["Block"] = field(default_factory=list, repr=False)
    """After an `if`, the true side first. After a `switch`, one for each of its `cases`."""
    phis: list[Phi] = field(default_factory=list, repr=False)

    @property
    def end(self) -> Statement:
        return self.body[-1]

    def redirect(self, old: "Block", new: "Block") -> None:
        self.successors = [new if successor is old else successor for successor in self.successors]

    def is_ending(self) -> bool:
        """Whether it leaves the function so briefly that a copy reads better than a jump to it."""
        most_statements, most_nodes = _LONGEST_ENDING
        if self.successors or len(self.body) > most_statements:
            return False
        nodes = list(expressions(self.body))
        calls = sum(node.op == "Call" for node in nodes)
        return len(nodes) <= most_nodes and calls <= (self.end.kind == "stop")


def code_of(blocks: list[Block]) -> list[Statement]:
    """A view for the passes that do not care about control flow. What they change, changes in the blocks."""
    return [Statement("block", bodies=[block.body for block in blocks])]


def graph_of(blocks: list[Block]) -> "networkx.DiGraph[Block]":
    graph: networkx.DiGraph[Block] = networkx.DiGraph()
    graph.add_nodes_from(blocks)
    # A search that takes high addresses first ends with the low ones, which puts those first in `in_order`.
    graph.add_edges_from((b, s) for b in blocks for s in sorted(b.successors, key=lambda s: -s.addr))
    return graph


def in_order(blocks: list[Block]) -> list[Block]:
    """Those that the first one reaches, each before its successors except round a loop."""
    return list(networkx.dfs_postorder_nodes(graph_of(blocks), blocks[0]))[::-1]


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
    entrances = dict(graph_of(blocks).in_degree)
    absorbed = set()
    for block in blocks:
        while block not in absorbed and block.end.kind == "goto" and block.successors:
            (following,) = block.successors
            if entrances[following] > 1:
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


class Dominators:
    """A block dominates those that cannot be reached without passing it, itself included."""

    def __init__(self, blocks: list[Block]) -> None:
        """`blocks` are `in_order`."""
        self.graph = graph_of(blocks)
        self.parent = networkx.immediate_dominators(self.graph, blocks[0])
        self.children: defaultdict[Block, list[Block]] = defaultdict(list)
        self.size = dict.fromkeys(blocks, 1)
        for block in reversed(blocks[1:]):
            self.size[self.parent[block]] += self.size[block]
            self.children[self.parent[block]].insert(0, block)
        self._position = {blocks[0]: 0}
        for block in blocks:
            position = self._position[block] + 1
            for child in self.children[block]:
                self._position[child] = position
                position += self.size[child]

    def covers(self, block: Block, other: Block) -> bool:
        return 0 <= self._position[other] - self._position[block] < self.size[block]

    def entrances(self, block: Block) -> list[Block]:
        """Its predecessors, less those that come back to it round a loop."""
        return [source for source in self.graph.pred[block] if not self.covers(block, source)]

    def jumps(self, block: Block, target: Block | None) -> list[Block]:
        """The blocks that `block` dominates and that lead straight to `target`."""
        return [source for source in self.graph.pred[target] if self.covers(block, source)] if target else []
