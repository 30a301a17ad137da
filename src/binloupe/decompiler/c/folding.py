"""Writes a load or a call where its one use is, if no order that C allows would change what it gives."""

from itertools import pairwise

from binloupe.decompiler.c.tree import Expression, Local, Statement, assign, read

_FURTHEST, _LARGEST = 24, 48
"""In statements passed, and in nodes of the statement that results."""
_BARRIERS = ("Call", "Intrinsic", "Alloca")
_SHORT_CIRCUITS = ("Select", "LogicalAnd", "LogicalOr")


def fold_effects(body: list[Statement], once: dict[Statement, Expression]) -> list[Statement]:
    """`once` has each assignment whose variable is read just once, in this block, with that reading."""
    kept: list[Statement] = []
    for statement in reversed(body):
        use = once.get(statement)
        if not (use and statement.expression and _fold(statement.expression.operands[1], use, kept)):
            kept.append(statement)
    return kept[::-1]


def _fold(effect: Expression, use: Expression, later: list[Statement]) -> bool:
    """`later` has the next statement last. `effect` has no other effect in it yet."""
    for statement in later[: -_FURTHEST - 1 : -1]:
        if (root := statement.expression) is None:
            continue
        nodes = root.walk()
        around = path_to(root, use) if use in nodes else []
        for node in nodes:
            is_target = node.op == "Load" and root.op == "Assign" and node is root.operands[0]
            if (
                node not in around
                and not (is_target and around)
                and _conflicts(effect, node, is_store=is_target)
            ):
                return False
        if around:
            steps = pairwise(around)
            is_skipped = any(
                outer.op in _SHORT_CIRCUITS and inner is not outer.operands[0] for outer, inner in steps
            )
            is_nested = effect.op != "Load" and sum(node.op == "Call" for node in around) > 1
            if len(nodes) > _LARGEST or is_nested or (is_skipped and effect.op != "Load"):
                return False
            use.become(effect)
            return True
    return False


def path_to(root: Expression, target: Expression) -> list[Expression]:
    if root is target:
        return [root]
    for operand in root.operands:
        if rest := path_to(operand, target):
            return [root, *rest]
    return []


def _conflicts(effect: Expression, node: Expression, *, is_store: bool) -> bool:
    if node.op in _BARRIERS or node.op != "Load":
        return node.op in _BARRIERS
    return effect.op != "Load" or (is_store and not are_apart(effect, node))


def are_apart(first: Expression, second: Expression) -> bool:
    (base, start), (other, other_start) = extent_of(first), extent_of(second)
    if base is None or other is None:
        return False
    if base is not other:
        return base.in_memory and other.in_memory and (base.addr is None) != (other.addr is None)
    return start + first.size <= other_start or other_start + second.size <= start


def extent_of(load: Expression) -> tuple[Local | None, int]:
    pointer, offset = load.operands[0], 0
    if pointer.op == "Add" and (number := pointer.operands[1].integer) is not None and number < 1 << 31:
        pointer, offset = pointer.operands[0], number
    return pointer.local, offset + (pointer.value if pointer.op == "Address" else 0)


def in_sequence(body: list[Statement]) -> list[Statement]:
    """Copies that are all made at once, which a `block` before the last statement holds, become one after another."""
    if len(body) < 2 or body[-2].kind != "block" or not body[-2].expression:
        return body
    waiting = {
        copy.operands[0].local: copy for copy in body[-2].expression.operands if copy.operands[0].local
    }
    readers: dict[Local, list[tuple[Local, Expression]]] = {local: [] for local in waiting}
    for target, copy in waiting.items():
        for node in copy.operands[1].walk():
            if node.local in readers and node.local is not target:
                readers[node.local].append((target, node))
    made = []
    while waiting:
        free = [local for local in waiting if not any(reader in waiting for reader, _ in readers[local])]
        if not free:
            local = next(iter(waiting))
            old = Local(local.size, may_be_unset=local.may_be_unset)
            made.append(assign(old, read(local), waiting[local].addr))
            for _, node in (reading for reading in readers[local] if reading[0] in waiting):
                node.local = old
            readers[local] = []
        for local in free:
            copy = waiting.pop(local)
            made.append(Statement("do", copy, addr=copy.addr))
    return [*body[:-2], *made, body[-1]]
