"""Finds the locals that C# cannot see are set before they are read. The runtime gives those a zero."""

from binloupe.decompiler.c.flow import leaves
from binloupe.decompiler.c.tree import Local, Statement


def read_before_set(body: list[Statement]) -> set[Local]:
    found: set[Local] = set()

    def visit(sequence: list[Statement], known: set[Local]) -> set[Local]:
        for statement in sequence:
            known = set() if statement.kind == "label" else known
            node = statement.expression
            target = node.operands[0] if node and node.op == "Assign" else None
            reads = (each.local for each in (node.walk() if node else ()) if each is not target)
            found.update(local for local in reads if local and local not in known)
            known = known | {target.local} if target and target.local else known
            after = [visit(arm, known) for arm in statement.bodies]
            if statement.kind == "if":
                going_on = [
                    each for each, arm in zip(after, statement.bodies, strict=True) if not leaves(arm)
                ]
                known = set.intersection(*going_on) if going_on else known
        return known

    visit(body, set())
    return found
