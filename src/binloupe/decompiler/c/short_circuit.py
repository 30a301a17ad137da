"""Makes one test, with `&&` or `||`, of tests that share a way out."""

from binloupe.decompiler.c.blocks import Block, dominators_of, in_order
from binloupe.decompiler.c.flow import negate, with_assignment
from binloupe.decompiler.c.tree import Expression, constant, expressions
from binloupe.ir.graph import Dominators

_LONGEST_COMMA = 3, 32
"""In statements, with the test, and in nodes."""


def join_conditions(blocks: list[Block], *, commas: bool = True) -> list[Block]:
    for with_commas in (False, True)[: 1 + commas]:
        # A join leaves the dominators of the remaining blocks as they were.
        dominators = dominators_of(blocks)
        for block in reversed(blocks):
            while block.end.kind == "if" and any(
                _join(block, side, dominators, with_commas) for side in (0, 1)
            ):
                pass
        blocks = in_order(blocks)
    return blocks


def _join(first: Block, side: int, dominators: Dominators[Block], commas: bool) -> bool:
    second, shared = first.successors[side], first.successors[1 - side]
    sources = dominators.predecessors
    if second.end.kind != "if" or len(sources[second]) > 1 or shared not in second.successors:
        return False
    position = second.successors.index(shared)
    other = second.successors[1 - position]
    if len(second.body) > 1 and not (commas and _is_short(second) and _skips(other, shared, dominators)):
        return False
    left, (*effects, right) = first.end.expression, [s.expression for s in second.body if s.expression]
    assert left is not None
    if position == side:
        right = negate(right)
    if effects and (folded := with_assignment(effects[-1], right)):
        right, effects = folded, effects[:-1]
    if effects:
        right = Expression("Comma", 1, [*effects, right], is_truth=True)
    first.end.expression = _both(left, right, "LogicalOr" if side else "LogicalAnd")
    first.successors[side] = other
    del sources[second]
    sources[shared].remove(second)
    sources[other][sources[other].index(second)] = first
    return True


def _both(left: Expression, right: Expression, op: str) -> Expression:
    if left.op == right.op == "FCmp" and all(
        not a.operands and a.equals(b) for a, b in zip(left.operands[:2], right.operands, strict=False)
    ):
        first, second = left.operands[2].value, right.operands[2].value
        left.operands[2] = constant(first | second if op == "LogicalOr" else first & second, 1)
        return left
    return Expression(op, 1, [left, right], is_truth=True)


def _is_short(block: Block) -> bool:
    most_statements, most_nodes = _LONGEST_COMMA
    is_plain = all(statement.kind == "do" for statement in block.body[:-1])
    return (
        is_plain and len(block.body) <= most_statements and len(list(expressions(block.body))) <= most_nodes
    )


def _skips(start: Block, shared: Block, dominators: Dominators[Block]) -> bool:
    """Whether the code from `start` goes on past `shared`, which nested tests could say only with a `goto`."""
    if shared.is_ending():
        return False
    if len(dominators.entrances(start)) != 1 or dominators.covers(start, shared):
        return not start.is_ending()
    return any(
        target is not shared
        and not dominators.covers(start, target)
        and not target.is_ending()
        and dominators.jumps(start, target)
        and dominators.jumps(shared, target)
        for target in dominators.predecessors
    )
