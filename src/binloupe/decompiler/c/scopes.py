"""Finds the variables that can be declared where they are first set, as a source would."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container

from binloupe.decompiler.c.tree import Local, Statement, statements, written


def starts_loop(statement: Statement, loop: Statement) -> bool:
    """Whether a statement belongs in the head of the `for` that follows it."""
    local = written(statement)
    return (
        loop.kind == "while" and local is not None and any(written(step) is local for step in loop.bodies[1])
    )


def first_settings(body: list[Statement], variables: list[Local]) -> dict[Statement, Local]:
    """Each is in a block that holds all later uses, and that no `goto` enters between it and them."""
    order = {statement: position for position, statement in enumerate(statements(body))}
    uses: defaultdict[Local | None, list[int]] = defaultdict(list)
    jumps = defaultdict(list)
    for statement, position in order.items():
        for node in statement.expression.walk() if statement.expression else ():
            uses[node.local].append(position)
        if statement.kind == "goto":
            jumps[statement.label].append(position)
    labels = [
        (at, min(jumps[s.label]), max(jumps[s.label]))
        for s, at in order.items()
        if s.kind == "label" and jumps[s.label]
    ]
    wanted, found = {local for local in variables if not local.in_memory and not local.source}, {}

    def visit(sequence: list[Statement], end: int) -> None:
        ends = [*(order[statement] for statement in sequence[1:]), end]
        for at, statement in enumerate(sequence):
            local, start = written(statement), order[statement]
            if local in wanted and local and uses[local][0] == start and start not in uses[local][1:2]:
                is_head = at + 1 < len(sequence) and starts_loop(statement, sequence[at + 1])
                limit, last = ends[at + 1] if is_head else end, uses[local][-1]
                inside = labels[bisect_left(labels, (start,)) : bisect_left(labels, (last,))]
                follows_label = at > 0 and sequence[at - 1].kind == "label"
                if (
                    last < limit
                    and not follows_label
                    and all(start < first and final < limit for _, first, final in inside)
                ):
                    found[statement] = local
            arms = [arm for arm in statement.bodies if arm]
            for arm, arm_end in zip(arms, [*(order[arm[0]] for arm in arms[1:]), ends[at]], strict=False):
                if statement.kind == "switch":
                    # A case is a label too, and has no block of its own.
                    for inner, inner_end in zip(arm, [*(order[s] for s in arm[1:]), arm_end], strict=True):
                        if inner.bodies:
                            visit([inner], inner_end)
                elif statement.kind in ("if", "block") or arm is statement.bodies[0]:
                    visit(arm, arm_end)

    visit(body, len(order))
    return found


def else_if_chain(statement: Statement) -> tuple[list[Statement], list[Statement]]:
    """Each `if` of it, and the body of its last `else`."""
    chain = [statement]
    while len(rest := chain[-1].bodies[1]) == 1 and rest[0].kind == "if":
        chain.append(rest[0])
    return chain, rest


def needs_braces(arms: list[list[Statement]], declaring: Container[Statement]) -> bool:
    """If one arm of a chain does, all get them."""
    return any(
        len(arm) != 1 or arm[0].bodies or arm[0].kind == "label" or arm[0] in declaring for arm in arms
    )
