"""Gives nested control flow the shape that a person would write."""

from binloupe.decompiler.c.tree import (
    EFFECTS,
    Expression,
    Statement,
    bodies,
    constant,
    has_effects,
    statements,
)

_OPPOSITES = {"Eq": "Ne", "Less": "LessEq", "SLess": "SLessEq", "LogicalAnd": "LogicalOr"}
_OPPOSITES |= {opposite: op for op, opposite in _OPPOSITES.items()}
_ALL_OUTCOMES, _LONGEST_TEST = 15, 5
_LONGEST_BEFORE_RETURN = 6
"""In statements. A longer arm that only a `return` follows is turned round, to lose a level of nesting."""


def negate(condition: Expression) -> Expression:
    op, operands = condition.op, condition.operands
    if op == "Eq" and operands[0].is_truth and operands[1].integer == 0:
        return operands[0]
    if op == "Comma":
        operands = [*operands[:-1], negate(operands[-1])]
    elif op == "FCmp":
        operands = [*operands[:2], constant(operands[2].value ^ _ALL_OUTCOMES, 1)]
    elif op.startswith("Logical"):
        operands = [negate(operand) for operand in operands]
    elif "Less" in op:
        operands = operands[::-1]
    elif op not in _OPPOSITES:
        op, operands = "Eq", [condition, constant(0, condition.size)]
    return Expression(
        _OPPOSITES[op] if op == condition.op and op in _OPPOSITES else op,
        1,
        operands,
        addr=condition.addr,
        is_truth=True,
    )


def with_assignment(assignment: Expression, test: Expression) -> Expression | None:
    """The test with the assignment in place of the variable that it sets, as in `(c = getc(f)) != -1`."""
    local, made = assignment.operands[0].variable if assignment.op == "Assign" else None, test.copy()
    nodes = made.walk()
    uses = [node for node in nodes if local and node.variable is local]
    is_simple = all(
        node.op not in ("Load", "Select", "Comma", "LogicalAnd", "LogicalOr", *EFFECTS) for node in nodes
    )
    if len(uses) != 1 or not is_simple or len(nodes) > _LONGEST_TEST:
        return None
    uses[0].become(Expression("Assign", uses[0].size, assignment.operands, addr=assignment.addr))
    return made


def drop_unreached(body: list[Statement]) -> None:
    """Remove the labels that nothing jumps to, and what then cannot be reached."""
    used = {statement.label for statement in statements(body) if statement.kind == "goto"}
    for sequence in reversed(bodies(body)):
        kept: list[Statement] = []
        for statement in sequence:
            is_target = (s.kind == "label" and s.label in used for s in statements([statement]))
            if any(is_target) if statement.kind == "label" or leaves(kept) else True:
                kept.append(statement)
        sequence[:] = kept


def flatten(body: list[Statement]) -> None:
    """Put an arm that leaves first, and drop its `else`."""
    result: list[Statement] = []
    for statement in body:
        for inner in statement.bodies:
            flatten(inner)
        result.append(statement)
        if statement.kind != "if" or statement.expression is None:
            continue
        then, otherwise = statement.bodies
        leaving = leaves(then), leaves(otherwise)
        shorter = all(leaving) and _size(otherwise) < _size(then)
        is_chain = not any(leaving) and _is_one_test(then) and otherwise and not _is_one_test(otherwise)
        if (otherwise and not then) or leaving == (False, True) or shorter or is_chain:
            then, otherwise = otherwise, then
            statement.expression = negate(statement.expression)
        if leaves(then):
            result += otherwise
            otherwise = []
        statement.bodies = [then, otherwise]
        if not then and not has_effects(statement.expression):
            result.remove(statement)
    body[:] = result
    _return_first(body)


def _is_one_test(body: list[Statement]) -> bool:
    return len(body) == 1 and body[0].kind == "if"


def _return_first(body: list[Statement]) -> None:
    while len(body) > 1 and body[-2].kind == "if" and body[-1].kind == "return":
        test, end = body[-2:]
        then, otherwise = test.bodies
        if otherwise or _size(then) <= _LONGEST_BEFORE_RETURN or not test.expression:
            return
        if end.expression and has_effects(end.expression) and not leaves(then):
            return
        test.expression, test.bodies = negate(test.expression), [[end], []]
        body[-1:] = then if leaves(then) else [*then, end.copy()]


def drop_silent(body: list[Statement]) -> None:
    """Remove what C leaves unsaid: each `stop`, and a last `return` with no value."""
    is_labelled = len(body) > 1 and body[-2].kind == "label"
    if body and body[-1].kind == "return" and body[-1].expression is None and not is_labelled:
        body.pop()
    for sequence in bodies(body):
        sequence[:] = [statement for statement in sequence if statement.kind != "stop"]


def _size(body: list[Statement]) -> int:
    return sum(statement.kind != "stop" for statement in statements(body))


def leaves(body: list[Statement]) -> bool:
    """Whether its end is never reached."""
    if not body:
        return False
    if body[-1].kind == "if":
        return all(map(leaves, body[-1].bodies))
    return body[-1].kind in ("return", "goto", "break", "continue", "stop")
