"""Makes a `while`, a `for` or a `do` of each `while (1)` that starts or ends with its test."""

from collections.abc import Iterator

from binloupe.decompiler.c.flow import negate
from binloupe.decompiler.c.tree import Expression, Statement, only_sets_variable, statements

_MOST_STEPS = 3


def shape_loops(body: list[Statement]) -> None:
    for loop in [statement for statement in statements(body) if statement.kind == "while"]:
        inner = loop.bodies[0]
        continues = any(statement.kind == "continue" for statement in _own(inner))
        if inner and (test := _leaves_if(inner[0])):
            loop.expression, loop.addr = negate(test), inner.pop(0).addr
            if not continues:
                _take_steps(loop, test)
        elif inner and not continues and (test := _leaves_if(inner[-1])):
            loop.kind, loop.expression, loop.addr = "do-while", negate(test), inner.pop().addr
            _continue_at_end(inner)


def _leaves_if(statement: Statement) -> Expression | None:
    kinds = [[inner.kind for inner in arm] for arm in statement.bodies]
    return statement.expression if statement.kind == "if" and kinds == [["break"], []] else None


def _take_steps(loop: Statement, test: Expression) -> None:
    """The steps are the last assignment, if the test reads it, or the few that a jump leads to."""
    inner = loop.bodies[0]
    count = 0
    while count < min(len(inner), _MOST_STEPS) and only_sets_variable(inner[-1 - count]):
        count += 1
    if count == len(inner) or inner[-1 - count].kind != "label":
        last = inner[-1].expression if count and len(inner) > 1 else None
        count = int(last is not None and any(node.local is last.operands[0].local for node in test.walk()))
    if count:
        loop.bodies[1], inner[-count:] = inner[-count:], []
    _continue_at_end(inner)


def _continue_at_end(inner: list[Statement]) -> None:
    if inner and inner[-1].kind == "label":
        for jump in _own(inner):
            if jump.kind == "goto" and jump.label == inner[-1].label:
                jump.kind, jump.label = "continue", None


def _own(body: list[Statement]) -> Iterator[Statement]:
    """The statements that are in no loop further in."""
    for statement in body:
        yield statement
        if statement.kind not in ("while", "do-while"):
            for inner in statement.bodies:
                yield from _own(inner)
