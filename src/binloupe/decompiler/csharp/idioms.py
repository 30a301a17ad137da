"""Puts back two things that a compiler takes apart: `fixed`, and the `return` of a value."""

from binloupe.decompiler.c.tree import Local, Statement, bodies, expressions, statements, written
from binloupe.decompiler.csharp.nodes import op_of, variable_of


def _is_release(statement: Statement) -> bool:
    value = statement.expression.operands[1] if statement.expression else None
    while value and op_of(value).name.startswith("conv"):
        value = value.operands[0]
    return value is not None and (value.integer == 0 or op_of(value).name == "ldnull")


def _pinned(statement: Statement) -> Local | None:
    variable = (
        variable_of(statement.expression.operands[0]) if statement.expression and written(statement) else None
    )
    return (
        variable
        if variable and variable.is_pinned and variable.kind and variable.kind.kind == "pointer"
        else None
    )


def fix_pins(body: list[Statement]) -> None:
    """A `block` with an assignment as its expression is a `fixed`. It lasts until the pin is released."""
    for sequence in reversed(bodies(body)):
        for at in reversed(range(len(sequence))):
            if not (pin := _pinned(sequence[at])) or _is_release(sequence[at]):
                continue
            ends = (n for n in range(at + 1, len(sequence)) if _pinned(sequence[n]) is pin)
            inside = sequence[at + 1 : (end := next(ends, len(sequence)))]
            labels = {each.label for each in statements(inside) if each.kind == "label"}
            jumps = [
                sum(s.kind == "goto" and s.label in labels for s in statements(part))
                for part in (inside, body)
            ]
            if jumps[0] == jumps[1]:
                sequence[at:end] = [Statement("block", sequence[at].expression, [inside], sequence[at].addr)]
    loose = {_pinned(each) for each in statements(body) if _pinned(each) and not _is_release(each)}
    for sequence in bodies(body):
        sequence[:] = [each for each in sequence if not _pinned(each) or _pinned(each) in loose]


def return_directly(body: list[Statement], seen_later: set[Local | None], is_exact: set[Local]) -> None:
    """`seen_later` is what a handler reads. `is_exact` has the variables whose type is the method's."""
    for sequence in bodies(body):
        for at in reversed(range(1, len(sequence))):
            setting, given = sequence[at - 1], sequence[at].expression
            variable = given.variable if given and sequence[at].kind == "return" else None
            if (
                variable in is_exact
                and variable not in seen_later
                and setting.expression
                and written(setting) is variable
            ):
                sequence[at - 1 : at + 1] = [
                    Statement("return", setting.expression.operands[1], addr=setting.addr)
                ]


def read_in(handlers: list[list[Statement]]) -> set[Local | None]:
    return {node.local for handler in handlers for node in expressions(handler)}
