"""The graph algorithms, against their definitions on small random graphs."""

import random

import pytest

from binloupe.ir.graph import Dominators, strongly_connected


def reached(edges, first, without=None):
    found, waiting = set(), [first]
    while waiting:
        if (node := waiting.pop()) not in found and node != without:
            found.add(node)
            waiting += edges[node]
    return found


@pytest.mark.parametrize("seed", range(4))
def test_parts_dominators_and_frontiers(seed):
    chance = random.Random(seed)
    for _ in range(100):
        # Large numbers are equal without being the same object.
        nodes = range(1000, 1000 + chance.randint(2, 10))
        edges = {node: chance.choices(nodes[1:], k=chance.randint(0, 3)) for node in nodes}
        reach = {node: reached(edges, node) for node in nodes}
        mutual = {frozenset(other for other in reach[node] if node in reach[other]) for node in nodes}
        assert set(map(frozenset, strongly_connected(nodes, edges.get))) == mutual
        tree, live = Dominators.of(1000, edges.get), reach[1000]
        for node in live:
            covered = live - reached(edges, 1000, without=node)
            assert {other for other in live if tree.covers(node, other)} == covered
            assert tree.frontiers()[node] == {to for each in covered for to in edges[each]} - (
                covered - {node}
            )
