"""Puts the value of a temporary where it is used, and drops those that are not."""

from collections import Counter

from binloupe.engines.angr.c.tree import (
    Expression,
    Local,
    Statement,
    bodies,
    expressions,
    has_effects,
    statements,
)

_LONGEST_FOLD = 24
"""In nodes. A longer expression reads better with a name."""
_EFFECTS = ("Call", "Intrinsic", "Assign")


def fold_temporaries(body: list[Statement]) -> None:
    """Move a value into the next statement, if that holds its only use."""
    _drop_unread(body)
    mentions = Counter(node.local for node in expressions(body))
    for sequence in bodies(body):
        kept: list[Statement] = []
        for statement in sequence:
            while kept and _fold(kept[-1], statement, mentions):
                kept.pop()
            kept.append(statement)
        sequence[:] = kept


def _drop_unread(body: list[Statement]) -> None:
    """Remove each write to a register that nothing reads, keeping any call in it."""
    while True:
        assignments = [
            s for s in statements(body) if s.kind == "do" and s.expression and s.expression.op == "Assign"
        ]
        targets = {s.expression.operands[0] for s in assignments if s.expression}
        read = {node.local for node in expressions(body) if node not in targets}
        dead = set()
        for statement in assignments:
            assert statement.expression is not None
            target, value = statement.expression.operands
            if target.variable and _is_temporary(target.variable) and target.variable not in read:
                if has_effects(value):
                    statement.expression = value
                else:
                    dead.add(statement)
        if not dead:
            return
        for sequence in bodies(body):
            sequence[:] = [statement for statement in sequence if statement not in dead]


def _is_temporary(local: Local) -> bool:
    return local.offset is None and local.position is None and not local.pinned


def _fold(previous: Statement, statement: Statement, mentions: Counter[Local | None]) -> bool:
    assignment, root = previous.expression, statement.expression
    if (
        previous.kind != "do"
        or not assignment
        or assignment.op != "Assign"
        or not root
        or "while" in statement.kind
    ):
        return False
    local, value = assignment.operands[0].variable, assignment.operands[1]
    if not local or not ((_is_temporary(local) and mentions[local] == 2) or _is_last_use(statement, local)):
        return False
    path, parts = _path(root, local), list(value.walk())
    if (
        not path
        or len(parts) > _LONGEST_FOLD
        or path[-1].bits != value.bits
        or any(map(_may_skip, path, path[1:]))
    ):
        return False
    # C leaves the order of operands open, so nothing beside the value may see or disturb its effects.
    target = root.operands[0] if root.op == "Assign" else None
    beside = [node for node in root.walk() if node not in path and node is not target]
    if path[-1] is target or (_has(beside, _EFFECTS) and (_has(parts, _EFFECTS) or _reads_memory(parts))):
        return False
    if _has(beside, ("Assign",)) or (_has(parts, _EFFECTS) and _reads_memory(beside)):
        return False
    value.addr = assignment.addr if value.addr is None else value.addr
    path[-1].become(value)
    return True


def _is_last_use(statement: Statement, local: Local) -> bool:
    uses = [node for node in expressions([statement]) if node.local is local]
    is_seen_by_callee = local.offset is not None and _has(list(expressions([statement])), _EFFECTS)
    return statement.kind == "return" and len(uses) == 1 and not local.pinned and not is_seen_by_callee


def _path(node: Expression, local: Local) -> list[Expression]:
    """The nodes from this one down to a use of the variable."""
    if node.variable is local:
        return [node]
    return next(([node, *path] for operand in node.operands if (path := _path(operand, local))), [])


def _may_skip(parent: Expression, operand: Expression) -> bool:
    return parent.op in ("Choose", "LogicalAnd", "LogicalOr", "Comma") and operand is not parent.operands[0]


def _has(nodes: list[Expression], ops: tuple[str, ...]) -> bool:
    return any(node.op in ops for node in nodes)


def _reads_memory(nodes: list[Expression]) -> bool:
    return any(node.op == "Load" or (node.variable and node.variable.offset is not None) for node in nodes)
