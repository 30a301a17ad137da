"""Finds which value a variable has at a place, and makes a phi where paths bring different ones."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from binloupe.ir.builder import Builder
from binloupe.ir.values import Block, Value

K = TypeVar("K", bound=Hashable)


class Definitions(Generic[K]):
    """Blocks are filled in order. A phi is made only when a variable is read, so most never are."""

    def __init__(
        self,
        blocks: list[Block],
        builder: Builder,
        writes: Callable[[Block, K], bool],
        outside: Callable[[Block, K], Value | None],
    ) -> None:
        """`outside` gives what a block's ending, or else the function's entry, puts in a variable."""
        self._builder, self._writes, self._outside = builder, writes, outside
        self._rank = {block: rank for rank, block in enumerate(blocks)}
        self.held: dict[Block, dict[K, Value]] = {block: {} for block in blocks}
        """What is known of each block, up to its ending."""
        self._filled = -1
        self._open: defaultdict[Block, list[tuple[K, Block, Value]]] = defaultdict(list)
        """Phis that wait for a block to be filled."""
        self._loops: dict[Block, list[Block]] = {}

    def finish(self, block: Block) -> None:
        self._filled = self._rank[block]
        for key, head, phi in self._open.pop(block, ()):
            phi.args = tuple(self.after(source, key) for source in head.predecessors)

    def after(self, block: Block, key: K) -> Value:
        return self._outside(block, key) or self.inside(block, key)

    def inside(self, block: Block, key: K) -> Value:
        """Before the block's ending, or as far as it is filled."""
        held, passed = self.held, []
        while (value := held[block].get(key)) is None:
            passed.append(block)
            if len(block.predecessors) != 1:
                value = self._at_meeting(block, key)
                break
            block = block.predecessors[0]
            if (value := self._outside(block, key)) is not None:
                break
        for block in passed:
            held[block][key] = value
        return value

    def _at_meeting(self, block: Block, key: K) -> Value:
        rank, sources = self._rank, block.predecessors
        earlier = [source for source in sources if rank[source] < rank[block]]
        is_open = len(earlier) < len(sources) and any(
            not member.predecessors or self._writes(member, key) for member in self._loop(block)
        )
        values = [self.after(source, key) for source in earlier]
        if (found := self.held[block].get(key)) is not None:
            return found
        if not is_open and all(value is values[0] for value in values):
            return values[0]
        phi = Value("Phi", values[0].size, tuple(values), (1 << 8 * values[0].size) - 1, block.addr, 0, key)
        block.phis.append(phi)
        self.held[block][key] = phi
        latest = max(sources, key=rank.__getitem__)
        if len(earlier) < len(sources):
            if rank[latest] > self._filled:
                self._open[latest].append((key, block, phi))
            else:
                phi.args = tuple(self.after(source, key) for source in sources)
        return phi

    def _loop(self, head: Block) -> list[Block]:
        """What lies on the ways back to a block. If one of them does not start at it, that takes in the entry."""
        if head not in self._loops:
            members = {head: None}
            waiting = [source for source in head.predecessors if self._rank[source] >= self._rank[head]]
            while waiting:
                if (block := waiting.pop()) not in members:
                    members[block] = None
                    waiting += block.predecessors
            self._loops[head] = list(members)
        return self._loops[head]
