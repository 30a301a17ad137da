"""Follows a solved graph forwards from one kind of input, and retraces the shortest way to any node."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from binloupe.analysis.taint.graph import Edge, Graph, Kind, Way


class Trails:
    """A state is twice a node's number, plus one once the data has gone into a callee, which it cannot leave freely."""

    def __init__(self, graph: Graph, firsts: Iterable[int], check: Callable[[], object]) -> None:
        self._graph = graph
        self._came: dict[int, tuple[Edge, int] | None] = {2 * first: None for first in firsts}
        waiting, came, users = deque(self._came), self._came, graph.users
        while waiting:
            check()
            state = waiting.popleft()
            for edge in users[state >> 1]:
                way = edge.way
                if way == Way.OUT_OF_CALLEE and state & 1:
                    continue
                is_down = way == Way.INTO_CALLEE or (state & 1 and way != Way.THROUGH_GLOBAL)
                if (onward := 2 * edge.user + is_down) not in came and onward & ~1 not in came:
                    came[onward] = edge, state
                    waiting.append(onward)

    def reaches(self, node: int) -> bool:
        return 2 * node in self._came or 2 * node + 1 in self._came

    def to(self, node: int) -> list[Edge]:
        """From the source on."""
        edges = []
        last = self._came.get(2 * node + 1) or self._came[2 * node]
        while last:
            edges.append(last[0])
            last = self._came[last[1]]
        return edges[::-1]

    def opened(self, edges: Iterable[Edge], depth: int = 8) -> Iterator[Edge]:
        """With the way through each callee in place of its summary."""
        for edge in edges:
            if edge.way != Way.THROUGH_CALLEE or not depth:
                yield edge
                continue
            entry, output = edge.detail
            inside, inner = self._graph.inside[output], list[Edge]()
            while (onward := inside[inner[-1].user if inner else entry]) is not None:
                inner.append(onward)
            yield Edge(edge.origin, entry, Way.INTO_CALLEE, edge.step)
            yield from self.opened(inner, depth - 1)
            yield Edge(output, edge.user, Way.OUT_OF_CALLEE, edge.step)


def sources_in(graph: Graph, kind: Kind) -> dict[str, int]:
    return {str(node.subject): number for number, node in enumerate(graph.nodes) if node.kind == kind}
