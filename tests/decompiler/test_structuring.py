"""Nesting keeps every path of a graph, however tangled, and gives the usual shapes no `goto`."""

import contextlib
import random

import pytest

from binloupe.decompiler.c.blocks import Block, in_order
from binloupe.decompiler.c.function import structured
from binloupe.decompiler.c.tree import Expression, Local, Statement, constant, statements

STEPS = 60


def event(number, op="Call"):
    return Expression(op, 4, [constant(number, 4)], value="")


def graph(edges, silent=()):
    """Block `n` records its work, unless it is silent, and then asks which of `edges[n]` to take."""
    blocks = [Block(n, []) for n in range(len(edges))]
    for n, (block, targets) in enumerate(zip(blocks, edges, strict=True)):
        block.successors = [blocks[target] for target in targets]
        if n not in silent:
            work = Expression("Assign", 0, [Expression("Local", 4, local=Local(4)), event(-n, "Load")])
            block.body.append(Statement("do", work))
        kind = {0: "return", 1: "goto", 2: "if"}.get(len(targets), "switch")
        block.body.append(
            Statement(kind, None if kind == "goto" else event(n, "Call" if targets else "Load"))
        )
        if kind == "switch":
            block.end.cases = [*((case,) for case in range(len(targets) - 1)), None]
    return in_order([Block(0, [Statement("goto")], blocks[:1]), *blocks])


class Finished(Exception):
    pass


class Run:
    """Takes the same decisions in the graph and in the nested code, for as long as their events agree."""

    def __init__(self, seed, edges):
        self.events, self._random, self._edges = [], random.Random(seed), edges

    def value(self, node):
        match node.op:
            case "Const":
                return node.value
            case "Eq" | "Ne":
                return (self.value(node.operands[0]) == node.operands[1].value) == (node.op == "Eq")
            case "LogicalAnd" | "LogicalOr":
                return (all if node.op == "LogicalAnd" else any)(map(self.value, node.operands))
            case "Comma":
                return [self.value(operand) for operand in node.operands][-1]
            case "Assign":
                return self.value(node.operands[1])
        self.events.append(number := node.operands[0].value)
        if len(self.events) == STEPS:
            raise Finished
        return self._random.randrange(len(self._edges[number])) if node.op == "Call" else None

    def follow(self, block):
        for _ in range(100 * STEPS):
            choice = [s.expression and self.value(s.expression) for s in block.body][-1]
            if not block.successors:
                return
            block = block.successors[not choice if block.end.kind == "if" else choice or 0]

    def execute(self, body):
        steps = {}
        position = link(body, None, None, None, steps)
        for _ in range(1000 * STEPS):
            assert position is not None, "ran off the end"
            value = position.expression and self.value(position.expression)
            if position.kind == "return":
                return
            position = steps[position](value)


def link(body, after, leave, again, steps):
    """Gives each statement a function from its value to the next, by C's rules. Returns the first."""
    for statement in reversed(body):
        after = link_one(statement, after, leave, again, steps)
    return after


def link_one(statement, after, leave, again, steps):
    if statement.kind == "if":
        then, otherwise = (link(arm, after, leave, again, steps) for arm in statement.bodies)
        steps[statement] = lambda value: then if value else otherwise
    elif statement.kind in ("while", "do-while"):
        step = link(statement.bodies[1], statement, None, None, steps)
        first = link(statement.bodies[0], step, after, step, steps)
        steps[statement] = lambda value: first if value else after
        return statement if statement.kind == "while" else first
    elif statement.kind == "switch":
        starts, start = {None: after}, after
        for values, arm in reversed(list(zip(statement.cases, statement.bodies, strict=True))):
            start = link(arm, start, after, again, steps)
            starts |= dict.fromkeys(values or [None], start)
        steps[statement] = lambda value: starts.get(value, starts[None])
    elif statement.kind == "goto":
        steps[statement] = lambda _: steps[statement.label]
    else:
        steps[statement] = lambda _: {"break": leave, "continue": again}.get(statement.kind, after)
        if statement.kind == "label":
            assert steps.setdefault(statement.label, statement) is statement
    return statement


def events(walk, code, seed, edges):
    run = Run(seed, edges)
    with contextlib.suppress(Finished):
        walk(run, code)
    return run.events


def test_every_path_of_a_random_graph_is_kept():
    for seed in range(400):
        generator = random.Random(seed)
        size = generator.randint(2, 24)
        back = generator.choice([0, 0.1, 0.3])
        edges = [
            [
                generator.randrange(size)
                if generator.random() < back
                else min(n + generator.randint(1, 4), size - 1)
                for _ in range(generator.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 5]) if n < size - 1 else 0)
            ]
            for n in range(size)
        ]
        silent = {n for n in range(size) if len(edges[n]) != 1 and generator.random() < 0.5}
        body = structured(graph(edges, silent))
        for path in range(10):
            expected = events(Run.follow, graph(edges, silent)[0], path, edges)
            assert events(Run.execute, body, path, edges) == expected, seed


@pytest.mark.parametrize(
    ("edges", "silent", "kinds"),
    [
        ([[1, 2], [3], [3], []], (), ["if"]),
        ([[1, 3], [2, 3], [4], [4], []], (1,), ["if"]),
        ([[1, 3], [2, 3], [4], [4], [5], [6], [7], []], (), ["if"]),
        ([[1, 2], [0], []], (0,), ["while"]),
        ([[1], [1, 2], []], (), ["do-while"]),
        ([[1, 4], [2, 4], [3], [0], [5], [6], []], (0,), ["while", "if", "break"]),
        ([[1, 2, 3, 4], [2], [4], [4], [5], [6], []], (), ["switch", "break", "break"]),
    ],
)
def test_the_usual_shapes_need_no_goto(edges, silent, kinds):
    body = structured(graph(edges, silent))
    assert [s.kind for s in statements(body) if s.kind not in ("do", "return")] == kinds
