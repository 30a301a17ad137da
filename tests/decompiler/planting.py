"""Plants one fault at a time in a function's final tree, to see whether the check notices."""

import random
from collections.abc import Callable, Iterator

from binloupe.decompiler.c.syntax import Code
from binloupe.decompiler.check.search import check
from binloupe.decompiler.decompile import Attempt

_OTHER = {
    "+": "-", "-": "+", "*": "+", "&": "|", "|": "&", "^": "|", "<<": ">>", ">>": "<<", "==": "!=", "!=": "==",
    "<": "<=", "<=": "<", ">": ">=", ">=": ">", "&&": "||", "||": "&&",
}  # fmt: skip
Fault = tuple[Code, str, object]


def _walk(code: Code) -> Iterator[Code]:
    yield code
    for operand in code.operands:
        yield from _walk(operand)


def _faults(node: Code, integer: Callable) -> Iterator[Fault]:
    kinds = {operand.type.kind for operand in node.operands}
    if node.op in _OTHER and (kinds == {"int"} or node.op in ("==", "!=", "&&", "||")):
        yield node, "op", _OTHER[node.op]
    elif node.op == "number":
        yield node, "value", node.value + 1
    elif node.op == "not":
        yield node, "operands", [Code("not", node.type, node.operands)]
    elif node.op == "=" and node.operands[0].op != "name":
        yield node, "op", "comma"  # The store is lost.
    elif node.op == "cast" and node.type.kind == "int" and node.type.size > 1 and kinds == {"int"}:
        yield node, "type", integer(node.type.size // 2, node.type.signed)


def planted(attempt: Attempt, count: int, seed: int) -> Iterator[bool]:
    """For each fault in a statement that the check ran, whether it was caught. Some may change nothing."""
    function, steps, outcome = attempt
    faults = [
        fault
        for statement, code in function.code.items()
        if statement in outcome.statements and not (statement.kind == "while" and code.op == "number")
        for node in _walk(code)
        for fault in _faults(node, function.work.given.types.integer)
    ]
    for node, field, value in random.Random(seed).sample(faults, min(count, len(faults))):
        before = getattr(node, field)
        setattr(node, field, value)
        yield check(function, steps).verdict == "differs"
        setattr(node, field, before)
