"""Turns what is left of x86's condition flags into comparisons."""

from binloupe.engines.angr.c.flow import negate
from binloupe.engines.angr.c.tree import Expression, constant, resize

_SETTERS = ("Add", "Sub", "Adc", "Sbb", "Logic", "Inc", "Dec", "Shl", "Shr")
"""In the order in which VEX numbers them from 1, each with a number for every size up to a register's."""
_BELOW, _ZERO, _BELOW_OR_ZERO, _SIGN, _LESS, _LESS_OR_ZERO = 2, 4, 6, 8, 12, 14
"""Each odd code is the opposite of the one before it."""
_AFTER_SUBTRACTION = {
    _BELOW: ("CmpLT", False), _ZERO: ("CmpEQ", False), _BELOW_OR_ZERO: ("CmpLE", False), _LESS: ("CmpLT", True),
    _LESS_OR_ZERO: ("CmpLE", True),
}  # fmt: skip


def comparison(node: Expression) -> Expression | None:
    """The meaning of a call to VEX's helper, or None if C has no short form of it."""
    if node.value in ("__rflags_c", "__eflags_c"):
        code, operands = _BELOW, node.operands
    elif node.value == "__condition" and len(node.operands) == 5 and node.operands[0].integer is not None:
        code, operands = node.operands[0].integer, node.operands[1:]
    else:
        return None
    if not operands[0].integer:
        return None
    setter, size = divmod(operands[0].integer - 1, 4 if operands[0].bits == 64 else 3)
    if setter >= len(_SETTERS):
        return None
    left, right = (_low(operand, 8 << size) for operand in operands[1:3])
    test = _test(code & ~1, _SETTERS[setter], left, right)
    return test and resize(negate(test) if code & 1 else test, node.bits)


def _low(node: Expression, bits: int) -> Expression:
    return resize(node, bits) if node.integer is None else constant(node.integer, bits)


def _test(code: int, setter: str, left: Expression, right: Expression) -> Expression | None:
    """VEX keeps both operands of an addition or a subtraction, and the result of the others."""
    bits, zero = left.bits, constant(0, left.bits)
    if setter in ("Adc", "Sbb"):
        return None
    result = Expression(setter, bits, [left, right]) if setter in ("Add", "Sub") else left
    if code == _SIGN:
        return Expression("CmpLT", 1, [result, zero], signed=True)
    if code == _ZERO and setter != "Sub":
        return Expression("CmpEQ", 1, [result, zero])
    if code == _BELOW and setter == "Add":
        return Expression("CmpLT", 1, [result, left.copy()])
    is_signed = code in (_LESS, _LESS_OR_ZERO)
    if setter == "Logic":
        right = zero
    elif setter in ("Inc", "Dec") and is_signed:
        right = constant(1 if setter == "Dec" else -1, bits)
        left = Expression("Add", bits, [result, right.copy()])
    elif setter == "Add" and is_signed and right.integer not in (None, 1 << bits - 1):
        right = constant(-(right.integer or 0), bits)
    elif setter != "Sub":
        return None
    op, signed = _AFTER_SUBTRACTION.get(code, (None, False))
    return Expression(op, 1, [left, right], signed=signed) if op else None
