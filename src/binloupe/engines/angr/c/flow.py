"""Gives control flow the shape that a person would write."""

from binloupe.engines.angr.c.tree import Expression, Statement, bodies, statements

_OPPOSITES = {"CmpEQ": "CmpNE", "CmpLT": "CmpGE", "CmpLE": "CmpGT", "LogicalAnd": "LogicalOr"}
_OPPOSITES |= {opposite: op for op, opposite in _OPPOSITES.items()}


def link_labels(body: list[Statement]) -> set[int]:
    """Keep only the labels that something jumps to. Returns the targets that have none."""
    labels: dict[object, Statement] = {}
    for statement in statements(body):
        if statement.kind == "label" and statement.label:
            labels.setdefault(statement.label, statement)
            labels.setdefault(statement.label[0], statement)
    for sequence in bodies(body):
        sequence[:] = [s for position, s in enumerate(sequence) if not _jumps_to_next(sequence, position)]
    used, lost = set(), set()
    for jump in statements(body):
        if jump.kind == "goto" and jump.label:
            if target := labels.get(jump.label) or labels.get(jump.label[0]):
                jump.label = target.label
                used.add(target)
            else:
                lost.add(jump.label[0])
    for sequence in bodies(body):
        sequence[:] = [s for s in sequence if s.kind != "label" or s in used]
    return lost


def _jumps_to_next(sequence: list[Statement], position: int) -> bool:
    jump = sequence[position]
    if jump.kind != "goto":
        return False
    for following in sequence[position + 1 :]:
        if following.kind != "label" or following.label == jump.label:
            return following.kind == "label"
    return False


def negate(condition: Expression) -> Expression:
    if condition.op == "Not":
        return condition.operands[0]
    # With a NaN, neither an ordered comparison nor its opposite holds.
    if condition.op not in _OPPOSITES or (condition.floating and condition.op not in ("CmpEQ", "CmpNE")):
        return Expression("Not", 1, [condition])
    operands = [negate(o) for o in condition.operands] if "Logical" in condition.op else condition.operands
    return Expression(
        _OPPOSITES[condition.op],
        1,
        operands,
        signed=condition.signed,
        floating=condition.floating,
        addr=condition.addr,
    )


def flatten(body: list[Statement], stops: set[int]) -> None:
    """Put an arm that leaves first and drop its `else`. `stops` are the calls that never return."""
    result: list[Statement] = []
    for statement in body:
        for inner in statement.bodies:
            flatten(inner, stops)
        result.append(statement)
        if statement.kind != "if" or statement.expression is None:
            continue
        then, otherwise = statement.bodies
        leaving = leaves(then, stops), leaves(otherwise, stops)
        shorter = all(leaving) and _size(otherwise) < _size(then)
        if (otherwise and not then) or leaving == (False, True) or shorter:
            then, otherwise = otherwise, then
            statement.expression = negate(statement.expression)
        if leaves(then, stops):
            result += otherwise
            otherwise = []
        statement.bodies = [then, otherwise]
        if not then and not any(e.op in ("Call", "Intrinsic", "Assign") for e in statement.expression.walk()):
            result.remove(statement)
    body[:] = result


def drop_final_return(body: list[Statement]) -> None:
    if (
        body
        and body[-1].kind == "return"
        and body[-1].expression is None
        and (len(body) < 2 or body[-2].kind != "label")
    ):
        body.pop()


def _size(body: list[Statement]) -> int:
    return sum(1 for _ in statements(body))


def leaves(body: list[Statement], stops: set[int]) -> bool:
    if not body:
        return False
    last = body[-1]
    if last.kind == "if":
        return all(leaves(arm, stops) for arm in last.bodies)
    if last.kind == "do" and last.expression:
        return last.expression.op == "Call" and last.expression.addr in stops
    return last.kind in ("return", "goto", "break", "continue")
