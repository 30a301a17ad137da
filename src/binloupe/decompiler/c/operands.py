"""Writes numbers by the enums that the user has put on instructions."""

from binloupe.decompiler.c.lowering.memory import as_flags
from binloupe.decompiler.c.syntax import Code
from binloupe.decompiler.c.tree import Statement
from binloupe.decompiler.work import Work
from binloupe.ir.evaluate import ones


def name_operands(work: Work, code: dict[Statement, Code]) -> None:
    """A constant does not know its instruction, so it is looked for in the nearest statement that has it."""
    for addr, (number, enum) in work.given.hints.operands.items():
        kind, block = work.given.types.of(enum), work.body.block_at(addr)
        number &= ones(kind.size)
        flags = as_flags(kind)
        name = kind.constants.get(number) or (flags and flags.spell(number))
        found = [
            (
                min(distances),
                [n for n in root.walk() if n.op == "number" and n.value & ones(kind.size) == number],
            )
            for statement, root in code.items()
            if block and (distances := _distances(statement, addr, block.start, block.end))
        ]
        _, nodes = min(filter(lambda pair: pair[1], found), key=lambda pair: pair[0], default=(0, []))
        for node in nodes if name else ():
            node.text = name or ""
        if not (name and nodes):
            work.warnings.append(f"The number at {addr:#x} does not appear as a value of {kind}.")


def _distances(statement: Statement, addr: int, start: int, end: int) -> list[tuple[bool, int]]:
    """From an instruction to each of a statement's in the same block. Those after it count as nearer."""
    nodes = statement.expression.walk() if statement.expression else []
    addrs = [statement.addr, *(node.addr for node in nodes)]
    return [(at < addr, abs(at - addr)) for at in addrs if at is not None and start <= at < end]
