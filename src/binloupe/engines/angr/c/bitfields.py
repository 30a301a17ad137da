"""Recognises shifts and extensions in the rotations and masks that VEX makes of ARM64's bit field moves."""

from dataclasses import replace

from binloupe.engines.angr.c.tree import Expression, constant, resize


def simpler_shift(node: Expression) -> Expression | None:
    if node.op == "Convert" and (rotation := _rotation(node.operands[0])) and node.bits <= rotation[1]:
        value, count = rotation
        return resize(_shift("Shr", value, value.bits - count), node.bits)
    if len(node.operands) != 2:
        return None
    left, right = node.operands
    if node.op == "And" and right.integer is not None and (rotation := _rotation(left)):
        return _masked_rotation(node, *rotation, right.integer)
    if node.op == "Shr" and right.integer == 5 and left.op == "Choose" and _counts_zeros(left):
        return resize(left.operands[0], node.bits)
    if node.op == "Or":
        return _sign_fill(left, right) or _sign_fill(right, left)
    if node.op == "Sar" and right.integer:
        value, count = _left_shift(left)
        if node.bits - count in (8, 16, 32) and count >= right.integer:
            extended = resize(resize(value, node.bits - count), node.bits, signed=True)
            factor = constant(1 << count - right.integer, node.bits)
            return extended if count == right.integer else Expression("Mul", node.bits, [extended, factor])
    return None


def _counts_zeros(choice: Expression) -> bool:
    """32-bit Arm tests for zero by asking whether there are 32 leading zeros."""
    test, when_zero, otherwise = choice.operands
    return (
        (test.op, when_zero.integer, otherwise.op, otherwise.bits) == ("CmpEQ", 32, "Clz", 32)
        and test.operands[1].integer == 0
        and test.operands[0].shape() == otherwise.operands[0].shape()
    )


def _shift(op: str, value: Expression, count: int) -> Expression:
    return Expression(op, value.bits, [value, constant(count, 8)], signed=op == "Sar")


def _left_shift(node: Expression) -> tuple[Expression, int]:
    amount = node.operands[1].integer if node.op in ("Shl", "Mul") else None
    if amount and (node.op == "Shl" or amount.bit_count() == 1):
        return node.operands[0], amount if node.op == "Shl" else amount.bit_length() - 1
    return node, 0


def _rotation(node: Expression) -> tuple[Expression, int] | None:
    """A value, and how far it is rotated to the left."""
    if node.op == "Rol" and (count := node.operands[1].integer):
        return node.operands[0], count
    if node.op == "Or" and node.operands[1].op == "Shr":
        (value, count), (other, back) = _left_shift(node.operands[0]), node.operands[1].operands
        if back.integer == node.bits - count and value.shape() == other.shape():
            return value, count
    return None


def _masked_rotation(node: Expression, value: Expression, count: int, mask: int) -> Expression | None:
    wrapped = (1 << count) - 1
    if mask & wrapped and mask & ~wrapped:
        return None
    shifted = _shift("Shr", value, value.bits - count) if mask & wrapped else _shift("Shl", value, count)
    is_whole = mask in (wrapped, (1 << value.bits) - 1 - wrapped)
    return shifted if is_whole else replace(node, operands=[shifted, node.operands[1]])


def _sign_fill(high: Expression, field: Expression) -> Expression | None:
    """Copies of a field's top bit, put above the field: an arithmetic shift."""
    if high.op != "And" or (mask := high.operands[1].integer) is None:
        return None
    sign, width = high.operands[0], ((1 << high.bits) - mask).bit_length() - 1
    if (
        sign.op != "Sar"
        or sign.operands[1].integer != high.bits - 1
        or mask != (1 << high.bits) - (1 << width)
    ):
        return None
    if {node.local for node in sign.walk()} != {node.local for node in field.walk()}:
        return None
    return _shift("Sar", sign.operands[0], high.bits - width)
