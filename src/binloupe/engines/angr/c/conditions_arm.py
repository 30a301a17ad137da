"""Turns what is left of Arm's condition flags into comparisons."""

from dataclasses import replace

from binloupe.engines.angr.c.flow import negate
from binloupe.engines.angr.c.tree import Expression, constant, resize

# VEX's numbers for the operation that set the flags, by the size of a register.
_SETTERS = {
    32: {1: ("Add", 32), 2: ("Sub", 32), 5: ("And", 32)},
    64: {1: ("Add", 32), 2: ("Add", 64), 3: ("Sub", 32), 4: ("Sub", 64), 9: ("And", 32), 10: ("And", 64)},
}
_COPIED = 0
_EQ, _CS, _MI, _HI, _GE, _GT = 0, 2, 4, 8, 10, 12
"""Each odd code is the opposite of the one before it."""
_AFTER_SUBTRACTION = {
    _EQ: ("CmpEQ", False), _CS: ("CmpGE", False), _HI: ("CmpGT", False), _GE: ("CmpGE", True), _GT: ("CmpGT", True),
}  # fmt: skip


def comparison(node: Expression) -> Expression | None:
    """The meaning of a call to VEX's helper, or None if C has no short form of it."""
    if node.value == "__flag_c" and (setter := node.operands[0].integer) is not None:
        node = replace(
            node, value="__condition", operands=[constant(16 * _CS + setter, node.bits), *node.operands[1:]]
        )
    if node.value != "__condition" or len(node.operands) != 4:
        return None
    if node.operands[0].integer is None:
        return _chained(node)
    code, setter = divmod(node.operands[0].integer, 16)
    if setter == _COPIED and (flags := node.operands[1].integer) is not None:
        return constant(_holds(code, flags), node.bits)
    if setter not in _SETTERS.get(node.bits, ()):
        return None
    operation, bits = _SETTERS[node.bits][setter]
    left, right = (
        resize(o, bits) if o.integer is None else constant(o.integer, bits) for o in node.operands[1:3]
    )
    base = code & ~1
    if operation == "Add" and right.integer and right.integer != 1 << bits - 1:
        operation, right = "Sub", constant(-right.integer, bits)
    if operation == "And":
        # Arm64's logic clears the overflow flag, and 32-bit Arm's leaves it alone.
        if base not in ((_EQ, _MI, _GE, _GT) if node.bits == 64 else (_EQ, _MI)):
            return None
        right, base = constant(0, bits), _GE if base == _MI else base
    elif base == _MI or (operation == "Add" and base == _EQ):
        left, right = Expression(operation, bits, [left, right]), constant(0, bits)
        base = _GE if base == _MI else base
    elif operation == "Add" and base == _CS:
        left, right, base = left.copy(), Expression("Add", bits, [left, right]), _HI
    elif operation != "Sub" or base not in _AFTER_SUBTRACTION:
        return None
    op, signed = _AFTER_SUBTRACTION[base]
    test = Expression(op, 1, [left, right], signed=signed)
    is_opposite = (code & 1) != (code & ~1 == _MI)
    return resize(negate(test) if is_opposite else test, node.bits)


def _holds(code: int, flags: int) -> bool:
    n, z, c, v = (bool(flags >> bit & 1) for bit in (31, 30, 29, 28))
    return (z, c, n, v, c and not z, n == v, n == v and not z, True)[code >> 1] != code & 1


def _chained(node: Expression) -> Expression | None:
    """`ccmp` compares if an earlier test held, and otherwise sets the flags to a constant."""
    choice = next((inner for inner in node.operands[0].walk() if inner.op == "Choose"), None)
    if choice is None:
        return None
    test = choice.operands[0]
    arms = [
        comparison(replace(node, operands=[_given(o, test, arm) for o in node.operands])) for arm in (1, 2)
    ]
    for fixed, other, when in ((arms[1], arms[0], test), (arms[0], arms[1], negate(test))):
        if fixed and other and fixed.integer is not None and other.op == "Convert":
            op, first = ("LogicalOr", negate(when)) if fixed.integer else ("LogicalAnd", when)
            return resize(Expression(op, 1, [first, other.operands[0]]), node.bits)
    return None


def _given(node: Expression, test: Expression, arm: int) -> Expression:
    """An operand's value once it is known which way a test went."""
    if node.op == "Choose" and node.operands[0].shape() == test.shape():
        return node.operands[arm]
    if node.op not in ("Or", "Convert") or node.signed:
        return node
    operands = [_given(operand, test, arm) for operand in node.operands]
    if None in (values := [operand.integer for operand in operands]):
        return replace(node, operands=operands)
    return constant((values[0] or 0) | (values[-1] or 0), node.bits)
