"""Makes a `while`, a `for` or a `do` of each `while (1)` that starts or ends with its test."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from binloupe.decompiler.c.flow import negate, with_assignment
from binloupe.decompiler.c.tree import (
    Expression,
    Statement,
    bodies,
    constant,
    expressions,
    has_effects,
    only_sets_variable,
    statements,
    written,
)
from binloupe.ir.evaluate import COMPARISONS, DIVISIONS, operation

_MOST_STEPS = 3


def shape_loops(body: list[Statement]) -> None:
    move_tests(body)
    _count_loops(body)


def move_tests(body: list[Statement]) -> None:
    for loop in [statement for statement in statements(body) if statement.kind == "while"]:
        inner = loop.bodies[0]
        continues = any(statement.kind == "continue" for statement in _own(inner))
        if (
            len(inner) > 1
            and inner[0].kind == "do"
            and inner[0].expression
            and (test := _leaves_if(inner[1]))
        ):
            is_last = len(inner) == 2 and not continues
            if not is_last and (folded := with_assignment(inner[0].expression, test)):
                inner[1].expression = folded
                del inner[0]
        if inner and (test := _leaves_if(inner[0])):
            loop.expression, loop.addr = negate(test), inner.pop(0).addr
            if not continues:
                _take_steps(loop, test)
        elif inner and not continues and (test := _leaves_if(inner[-1])):
            loop.kind, loop.expression, loop.addr = "do-while", negate(test), inner.pop().addr
            _continue_at_end(inner)


def _count_loops(body: list[Statement]) -> None:
    """Compilers move a loop's test to its end. It goes back to the start wherever it is seen to hold there."""
    everywhere = Counter(node.local for node in expressions(body) if node.variable)
    tests = [s for s in statements(body) if s.kind == "if"]
    owners = {id(arm): (test, side) for test in tests for side, arm in enumerate(test.bodies)}
    unguarded = set()
    for sequence in bodies(body):
        for at, loop in enumerate(sequence):
            if loop.kind != "do-while" or loop.expression is None or not (step := _step_of(sequence, at)):
                continue
            owner, side = owners.get(id(sequence), (None, 0))
            before = sequence[: at - 1]
            guard = owner.expression if owner and all(map(only_sets_variable, before)) else None
            guard = negate(guard) if guard and side else guard
            if guard and guard.op in ("LessEq", "SLessEq") and (low := guard.operands[0]).integer == 1:
                guard = Expression(guard.op.removesuffix("Eq"), 1, [constant(0, low.size), guard.operands[1]])
            first = _at_first(loop.expression, sequence[:at])
            if guard and {n.local for n in guard.walk() if n.variable} & set(map(written, sequence[:at])):
                guard = None
            if not (is_same := bool(guard and _is_same(guard, first))) and not _holds(first, guard):
                continue
            loop.kind = "while"
            loop.bodies[1].append(loop.bodies[0].pop(step))
            _continue_at_end(loop.bodies[0])
            is_same |= _count_up(loop, sequence[at - 1], guard, first)
            if (
                is_same
                and owner
                and guard
                and not side
                and not owner.bodies[1]
                and loop is sequence[-1]
                and not has_effects(guard)
            ):
                inside = Counter(node.local for node in expressions(sequence) if node.variable)
                is_private = all(inside[v] == everywhere[v] for v in map(written, sequence[:at]))
                if is_private and not any(
                    node.op == "Load" or node.op in DIVISIONS for node in expressions(sequence[:at])
                ):
                    unguarded.add(owner)
    for sequence in bodies(body) if unguarded else ():
        sequence[:] = [part for s in sequence for part in (s.bodies[0] if s in unguarded else [s])]


def _count_up(loop: Statement, start: Statement, guard: Expression | None, first: Expression) -> bool:
    """A counter that starts below a steady limit and goes up by one is tested with `<`, as in the source.

    Returns whether the guard then says no more than that test.
    """
    test, (step,), counter = loop.expression, loop.bodies[1], written(start)
    value = step.expression.operands[1] if step.expression else None
    if (
        not test
        or test.op != "Ne"
        or not value
        or value.op != "Add"
        or value.operands[1].integer != 1
        or value.operands[0].variable is not counter
    ):
        return False
    side = next((n for n, operand in enumerate(test.operands) if operand.variable is counter), None)
    changed = {node.operands[0].local for node in expressions(loop.bodies[0]) if node.op == "Assign"}
    if side is None or counter in changed:
        return False
    limit, begin, end = test.operands[1 - side], first.operands[side], first.operands[1 - side]
    if any(
        node.op == "Load" or (node.variable and node.local in {*changed, counter}) for node in limit.walk()
    ):
        return False
    if begin.op == end.op == "Const" and begin.value < end.value < 1 << 8 * end.size - 1:
        test.op, test.operands = "SLess", [test.operands[side], limit]
        return False
    if not guard or guard.op not in ("Less", "SLess") or not limit.equals(end):
        return False
    low, high = guard.operands
    if limit.op == "ZExt" and begin.integer == low.integer == 0 and high.equals(limit.operands[0]):
        limit = Expression("SExt" if guard.op == "SLess" else "ZExt", limit.size, limit.operands)
    elif not (high.equals(limit) and low.equals(begin)):
        return False
    test.op, test.operands = guard.op, [test.operands[side], limit]
    return True


def _step_of(sequence: list[Statement], at: int) -> int | None:
    """Puts the counter's first value just before the loop, and finds its step among the last statements."""
    loop = sequence[at]
    inner, tested = (
        loop.bodies[0],
        {n.local for n in loop.expression.walk() if n.variable} if loop.expression else set(),
    )
    if (
        len(inner) < 2
        or loop.expression is None
        or has_effects(loop.expression)
        or any(s.kind == "continue" for s in _own(inner))
    ):
        return None
    for place in reversed(range(max(len(inner) - _MOST_STEPS, 1), len(inner))):
        if not only_sets_variable(inner[place]):
            return None
        counter = written(inner[place])
        if counter in tested and _can_pass(inner[place], inner[place + 1 :]):
            for earlier in reversed(range(at)):
                if not only_sets_variable(sequence[earlier]):
                    return None
                if written(sequence[earlier]) is counter:
                    if not _can_pass(sequence[earlier], sequence[earlier + 1 : at]):
                        return None
                    sequence.insert(at - 1, sequence.pop(earlier))
                    return place
    return None


def _can_pass(moved: Statement, others: list[Statement]) -> bool:
    """Whether an assignment to a variable may come after some others instead of before them."""
    own = {node.local for node in expressions([moved]) if node.variable}
    return own.isdisjoint(map(written, others)) and all(
        n.local is not written(moved) for n in expressions(others)
    )


def _at_first(test: Expression, before: list[Statement]) -> Expression:
    """The test in terms of what the variables hold before the assignments that lead up to it."""
    test = test.copy()
    for statement in takewhile(only_sets_variable, reversed(before)):
        for node in test.walk():
            if statement.expression and node.variable is written(statement):
                node.become(statement.expression.operands[1].copy())
    return test


def _sides(test: Expression) -> list[Expression]:
    """Those of a comparison with zero may be widened, which changes neither its sign nor whether it is zero."""
    sides = test.operands if test.op in COMPARISONS else [test, constant(0, test.size)]
    if not any(side.integer == 0 for side in sides):
        return sides
    narrow = ("SExt", "ZExt") if test.op in ("Ne", "Less") else ("SExt",)
    return [constant(0, 1) if s.integer == 0 else s.operands[0] if s.op in narrow else s for s in sides]


def _relation(test: Expression) -> str:
    is_nonzero = test.op not in COMPARISONS or (test.op == "Less" and test.operands[0].integer == 0)
    return "Ne" if is_nonzero else test.op


def _is_same(guard: Expression, first: Expression) -> bool:
    orders = (_sides(guard), _sides(guard)[::-1])[: 1 + (_relation(guard) == "Ne")]
    is_alike = any(all(map(Expression.equals, order, _sides(first))) for order in orders)
    return is_alike and _relation(guard) == _relation(first)


def _holds(first: Expression, guard: Expression | None) -> bool:
    left, right = first.operands if first.op in COMPARISONS else (first, constant(0, first.size))
    op = first.op if first.op in COMPARISONS else "Ne"
    if left.op == right.op == "Const":
        return bool(operation(op, 1, left.size)(left.value, right.value))
    if left.op == right.op == "Address" and left.local is right.local and op == "Ne":
        return bool(left.value != right.value)
    if op == "Ne" and any(
        a.op == "Add" and a.operands[1].integer and a.operands[0].equals(b)
        for a, b in ((left, right), (right, left))
    ):
        return True
    is_strict = guard is not None and guard.op in ("Less", "SLess") and _relation(first) == "Ne"
    return bool(is_strict and guard and _is_same(Expression("Ne", 1, guard.operands), first))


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
