"""Takes out variables that the compiler made and the source did not have."""

from collections import Counter, defaultdict
from collections.abc import Callable

from binloupe.decompiler.c.blocks import Block
from binloupe.decompiler.c.folding import are_apart, path_to
from binloupe.decompiler.c.tree import (
    EFFECTS,
    Expression,
    Local,
    Statement,
    bodies,
    expressions,
    has_effects,
    written,
)
from binloupe.ir.evaluate import DIVISIONS
from binloupe.ir.graph import predecessors_of

_LARGEST_MOVED, _LARGEST_RESULT, _FURTHEST = 12, 40, 12
"""In nodes, and in blocks."""
_MOST_READINGS = {1: 4, 2: 4, 3: 3, 4: 3, 5: 2, 6: 2, 7: 2}
"""By its nodes, how often an expression is written out rather than named."""


def _readings(statement: Statement) -> list[Expression]:
    node = statement.expression
    return (
        [n for n in (node.operands[1] if written(statement) else node).walk() if n.variable] if node else []
    )


def propagate(blocks: list[Block], is_kept: Callable[[Local], bool], *, may_reread: bool) -> None:
    """Writes a short value where it is used, if nothing on the way there can change it.

    Compilers load once what the source reads several times. Without `may_reread`, each load is shown once.
    """
    sources = predecessors_of(blocks, lambda block: block.successors)
    settings = Counter(written(statement) for block in blocks for statement in block.body)
    readings: defaultdict[Local | None, dict[Expression, Statement]] = defaultdict(dict)
    for block in blocks:
        for statement in block.body:
            for node in _readings(statement):
                readings[node.local][node] = statement
    for block in reversed(blocks):
        for at in reversed(range(len(block.body))):
            statement = block.body[at]
            local = written(statement)
            if (
                not local
                or not statement.expression
                or settings[local] > 1
                or local.position is not None
                or local.source
            ):
                continue
            value, uses = statement.expression.operands[1], readings[local]
            parts = value.walk()
            if not uses or is_kept(local) or not _is_movable(parts, uses, may_reread):
                continue
            if _reaches_unchanged(parts, block, at + 1, set(uses.values()), sources):
                for node in parts:
                    readings[node.local].pop(node, None)
                for use, user in uses.items():
                    use.become(value.copy())
                    for node in use.walk():
                        if node.variable:
                            readings[node.local][node] = user
                del block.body[at]


def _is_movable(parts: list[Expression], uses: dict[Expression, Statement], may_reread: bool) -> bool:
    if len(parts) > _LARGEST_MOVED or any(node.op in EFFECTS or node.op in DIVISIONS for node in parts):
        return False
    if any(user.expression and len(user.expression.walk()) > _LARGEST_RESULT for user in uses.values()):
        return False
    places = [node.operands[0] for node in parts if node.op == "Load"]
    # Another thread may change a global, so that each reading of one counts.
    is_shared = any(place.local and place.local.addr is not None for place in places)
    if len(uses) > 1 and places and (is_shared or not may_reread):
        return False
    roots = {user.expression for user in uses.values()}
    if (
        len(uses) == 2
        and len(roots) == 1
        and (root := roots.pop())
        and root.op == "Assign"
        and root.operands[1].operands
    ):
        # `x += y` says it once.
        return root.operands[0].equals(root.operands[1].operands[0]) or len(parts) <= 3
    is_plain = bool(places) or len(parts) <= 2
    return len(uses) <= (_MOST_READINGS.get(len(parts), 1) if is_plain else 2 if len(parts) <= 3 else 1)


def _reaches_unchanged(
    parts: list[Expression],
    first: Block,
    start: int,
    users: set[Statement],
    sources: dict[Block, list[Block]],
) -> bool:
    loads, inputs = (
        [node for node in parts if node.op == "Load"],
        {node.local for node in parts if node.variable},
    )
    waiting, passed = [(first, start)], set()
    for block, at in waiting:
        for statement in block.body[at:]:
            nodes = statement.expression.walk() if statement.expression else []
            effects = [node for node in nodes if node.op in EFFECTS and node.op != "Assign"] if loads else []
            if statement in users:
                # It may be among the arguments of the only call, but not beside one.
                inside = set(effects[0].walk()) if len(effects) == 1 else set()
                if effects and not inside.issuperset(
                    n for n in nodes if n.variable and n.local not in inputs and n is not _target(statement)
                ):
                    return False
                users.remove(statement)
                if not users:
                    return True
            stores = (node.operands[0] for node in nodes if node.op == "Assign")
            if effects or any(
                t.local in inputs if t.variable else not all(are_apart(t, load) for load in loads)
                for t in stores
            ):
                break
        else:
            passed.add(block)
            if len(waiting) < _FURTHEST:
                waiting += [
                    (s, 0) for s in block.successors if s not in passed and passed.issuperset(sources[s])
                ]
    return False


def _target(statement: Statement) -> Expression | None:
    return statement.expression.operands[0] if statement.expression and written(statement) else None


def fold_steps(
    body: list[Statement], is_kept: Callable[[Local], bool], is_by_one: Callable[[Expression], bool]
) -> None:
    """`v = x; x = v + 1; use(v)` becomes `use(x++)`. `is_by_one` says whether C would write an assignment so."""
    counts = Counter(node.local for node in expressions(body) if node.variable)
    for sequence in bodies(body):
        for at in reversed(range(len(sequence) - 2)):
            if (
                at + 3 > len(sequence)
                or (local := written(sequence[at])) is None
                or counts[local] not in (2, 3)
                or is_kept(local)
            ):
                continue
            first, second, third = (statement.expression for statement in sequence[at : at + 3])
            if (
                not (first and second and third)
                or sequence[at + 1].kind != "do"
                or sequence[at + 2].kind not in ("do", "if", "return", "switch")
            ):
                continue
            place = first.operands[1]
            use = next((node for node in third.walk() if node.variable is local), None)
            if (
                use
                and _is_step(second, place, local if counts[local] == 3 else None)
                and _stands_alone(third, use, place)
            ):
                moved = second.operands[1]
                step = Expression(
                    "Assign",
                    0,
                    [place, Expression("Add", moved.size, [place.copy(), moved.operands[1]])],
                    addr=second.addr,
                )
                if is_by_one(step):
                    use.become(Expression("Step", place.size, [step], addr=second.addr))
                    del sequence[at : at + 2]


def _is_step(node: Expression, place: Expression, old: Local | None) -> bool:
    """From the variable that holds the old value, or else from the place itself."""
    if (
        node.op != "Assign"
        or place.op not in ("Load", "Local")
        or has_effects(place)
        or not place.equals(node.operands[0])
    ):
        return False
    value = node.operands[1]
    if value.op != "Add" or value.operands[1].op != "Const":
        return False
    return value.operands[0].variable is old if old else value.operands[0].equals(place)


def _stands_alone(root: Expression, use: Expression, place: Expression) -> bool:
    """Whether nothing else in a statement could see the step, or keep it from being taken."""
    around = path_to(root, use)
    target = root.operands[0] if root.op == "Assign" else None
    if any(node.op in ("Select", "LogicalAnd", "LogicalOr", "Comma") for node in around):
        return False
    return not any(
        (node.variable is place.local if place.variable else node.op == "Load" and node is not target)
        or node.op in (*EFFECTS, "Step")
        for node in root.walk()
        if node not in around
    )
