"""Orders, dominators and strongly connected parts of any graph whose nodes list their `successors`."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

N = TypeVar("N", bound=Hashable)


def in_order(first: N, successors: Callable[[N], Iterable[N]]) -> list[N]:
    """What `first` reaches, each before its successors except round a loop. Later successors come first."""
    finished: list[N] = []
    seen, waiting = {first}, [(first, iter(successors(first)))]
    while waiting:
        node, rest = waiting[-1]
        for successor in rest:
            if successor not in seen:
                seen.add(successor)
                waiting.append((successor, iter(successors(successor))))
                break
        else:
            finished.append(node)
            waiting.pop()
    return finished[::-1]


def predecessors_of(nodes: Sequence[N], successors: Callable[[N], Iterable[N]]) -> dict[N, list[N]]:
    found: dict[N, list[N]] = {node: [] for node in nodes}
    for node in nodes:
        for successor in dict.fromkeys(successors(node)):
            found[successor].append(node)
    return found


def strongly_connected(nodes: Iterable[N], successors: Callable[[N], Iterable[N]]) -> list[list[N]]:
    """The largest sets of `nodes` in which each reaches all others. Edges that leave `nodes` do not count."""
    inside = dict.fromkeys(nodes)
    onward = {node: [each for each in successors(node) if each in inside] for node in inside}
    backward, left, parts = predecessors_of(list(onward), onward.__getitem__), set(onward), []
    for node in in_order(None, lambda each: onward if each is None else onward[each]):
        if node in left:
            parts.append(in_order(node, lambda each: filter(left.__contains__, backward[each])))
            left.difference_update(parts[-1])
    return parts


class Dominators(Generic[N]):
    """A node dominates those that cannot be reached without passing it, itself included."""

    def __init__(self, nodes: Sequence[N], predecessors: dict[N, list[N]]) -> None:
        """`nodes` are `in_order`."""
        self.predecessors = predecessors
        self.rank = {node: rank for rank, node in enumerate(nodes)}
        self.parent: dict[N, N] = {nodes[0]: nodes[0]}
        changed = True
        while changed:
            changed = False
            for node in nodes[1:]:
                common = self.common(source for source in predecessors[node] if source in self.parent)
                changed |= self.parent.get(node) != common
                self.parent[node] = common
        self.children: dict[N, list[N]] = {node: [] for node in nodes}
        self.size = dict.fromkeys(nodes, 1)
        for node in nodes[1:]:
            self.children[self.parent[node]].append(node)
        for node in reversed(nodes[1:]):
            self.size[self.parent[node]] += self.size[node]
        self.position = {nodes[0]: 0}
        for node in nodes:
            position = self.position[node] + 1
            for child in self.children[node]:
                self.position[child] = position
                position += self.size[child]

    @classmethod
    def of(cls, first: N, successors: Callable[[N], Iterable[N]]) -> "Dominators[N]":
        nodes = in_order(first, successors)
        return cls(nodes, predecessors_of(nodes, successors))

    def frontiers(self) -> dict[N, set[N]]:
        """For each node, those that it leads to but does not strictly dominate."""
        found: dict[N, set[N]] = {node: set() for node in self.parent}
        for node, sources in self.predecessors.items():
            for source in sources if len(sources) > 1 else ():
                while source != self.parent[node]:
                    found[source].add(node)
                    source = self.parent[source]
        return found

    def common(self, nodes: Iterable[N]) -> N:
        """The last node that dominates them all."""
        rank, parent, rest = self.rank, self.parent, iter(nodes)
        found = next(rest)
        for other in rest:
            while other != found:
                if rank[other] > rank[found]:
                    other = parent[other]
                else:
                    found = parent[found]
        return found

    def covers(self, node: N, other: N) -> bool:
        return 0 <= self.position[other] - self.position[node] < self.size[node]

    def entrances(self, node: N) -> list[N]:
        """Its predecessors, less those that come back to it round a loop."""
        return [source for source in self.predecessors[node] if not self.covers(node, source)]

    def jumps(self, node: N, target: N | None) -> list[N]:
        """The nodes that `node` dominates and that lead straight to `target`."""
        return [] if target is None else [s for s in self.predecessors[target] if self.covers(node, s)]
