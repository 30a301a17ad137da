"""Undoes what wide registers do to narrow values, so that an `int` looks like one."""

import operator
from collections import Counter, defaultdict
from dataclasses import replace

from binloupe.engines.angr.c import conditions_arm, conditions_x86
from binloupe.engines.angr.c.bitfields import simpler_shift
from binloupe.engines.angr.c.flow import negate
from binloupe.engines.angr.c.tree import (
    Expression,
    Local,
    Statement,
    constant,
    expressions,
    resize,
    split_offset,
    statements,
    to_signed,
)

_LOW_BITS_ONLY = ("Add", "Sub", "Mul", "And", "Or", "Xor", "Neg", "BitwiseNeg")
_COMMUTATIVE = ("Add", "Mul", "And", "Or", "Xor", "CmpEQ", "CmpNE")
_MIRRORED = {"CmpLT": "CmpGT", "CmpGT": "CmpLT", "CmpLE": "CmpGE", "CmpGE": "CmpLE"}
_FOLDS = {"Or": operator.or_, "CmpEQ": operator.eq, "CmpNE": operator.ne}
_ROUNDS = 4


def simplify(body: list[Statement]) -> None:
    _rewrite_all(body)
    for _ in range(_ROUNDS):
        if not _narrow_variables(body):
            break
        _rewrite_all(body)


def narrow_result(body: list[Statement]) -> bool:
    """Return 32 bits, if the rest are zero on every path."""
    returns = [s for s in statements(body) if s.kind == "return" and s.expression]
    results = [s.expression for s in returns if s.expression and s.expression.integer != 0]
    if not results or any(node.bits <= 32 or _significant_bits(node) > 32 for node in results):
        return False
    for statement in returns:
        statement.expression = statement.expression and resize(statement.expression, 32)
    simplify(body)
    return True


def _rewrite_all(body: list[Statement]) -> None:
    for node in reversed(list(expressions(body))):
        _rewrite(node)


def _rewrite(node: Expression) -> Expression:
    while simpler := _simpler(node):
        addr = node.addr
        node.become(simpler)
        node.addr = addr if node.addr is None else node.addr
    return node


def _rewrite_below(node: Expression) -> None:
    for inner in reversed(list(node.walk())[1:]):
        _rewrite(inner)


def _narrowed(node: Expression, bits: int) -> Expression:
    return _rewrite(resize(node, bits))


def _simpler(node: Expression) -> Expression | None:
    operands = node.operands
    if shift := simpler_shift(node):
        _rewrite_below(shift)
        return shift
    if node.op == "Convert":
        return _simpler_conversion(node, operands[0])
    if node.op == "Not" and (opposite := negate(operands[0])).op != "Not":
        return opposite
    if node.op == "Choose" and operands[0].integer is not None:
        return operands[1 if operands[0].integer else 2]
    if node.op == "Choose" and operands[0].bits == 1 and {o.integer for o in operands[1:]} == {0, 1}:
        return resize(operands[0] if operands[1].integer else negate(operands[0]), node.bits)
    if node.op == "Intrinsic":
        if test := conditions_arm.comparison(node) or conditions_x86.comparison(node):
            _rewrite_below(test)
        return test
    if node.op == "Concat" and node.bits <= 64:
        high, low = (resize(operand, node.bits) for operand in operands)
        return Expression(
            "Or", node.bits, [Expression("Shl", node.bits, [high, constant(operands[1].bits, 8)]), low]
        )
    if node.op == "Insert":
        return _simpler_insertion(node)
    if len(operands) != 2 or node.floating:
        return None
    left, right = operands
    if node.op in _COMMUTATIVE and left.op == "Const" and right.op != "Const":
        return replace(node, operands=[right, left])
    if node.op in _MIRRORED and left.op == "Const" and right.op != "Const":
        return replace(node, op=_MIRRORED[node.op], operands=[right, left])
    if node.op == "Add" and right.op == "Address" and left.op != "Address":
        return replace(node, operands=[right, left])
    if (
        node.op == "Add"
        and left.op == "Address"
        and right.integer is not None
        and 0 <= right.integer < 1 << 24
    ):
        return replace(left, value=left.value + right.integer)
    if node.op in _FOLDS and left.integer is not None and right.integer is not None:
        return constant(_FOLDS[node.op](left.integer, right.integer), node.bits)
    if node.op in ("Or", "Xor", "Add") and right.integer == 0:
        return left
    base, offset = split_offset(left)
    if offset and right.integer is not None and not left.floating:
        if node.op in ("CmpEQ", "CmpNE"):
            return replace(node, operands=[base, constant(right.integer - offset, left.bits)])
        if node.op == "Add" and constant(offset + right.integer, node.bits).integer == 0:
            return base
    if node.op == "And" and _is_extension(left) and right.integer == (1 << left.operands[0].bits) - 1:
        return resize(left.operands[0], node.bits)
    if node.op == "And" and node.bits > 32 and right.integer == 0xFFFFFFFF:
        return resize(_narrowed(left, 32), node.bits)
    if (
        node.op in ("CmpEQ", "CmpNE")
        and right.integer is not None
        and _is_extension(left)
        and not left.signed
    ):
        inner = left.operands[0]
        if inner.bits == 1 and right.integer in (0, 1):
            return inner if (node.op == "CmpEQ") == right.integer else negate(inner)
        if right.integer >> inner.bits == 0:
            return replace(node, operands=[inner, constant(right.integer, inner.bits)])
    return None


def _is_extension(node: Expression) -> bool:
    return node.op == "Convert" and node.operands[0].bits < node.bits


def _simpler_conversion(node: Expression, inner: Expression) -> Expression | None:
    if inner.bits == node.bits:
        return inner
    if inner.integer is not None:
        return constant(to_signed(inner.integer, inner.bits) if node.signed else inner.integer, node.bits)
    if node.bits > inner.bits:
        if _is_extension(inner) and (node.signed == inner.signed or not inner.signed):
            return resize(inner.operands[0], node.bits, signed=inner.signed)
        return None
    if inner.op == "Convert":
        return resize(inner.operands[0], node.bits, signed=inner.signed)
    if inner.op == "Local" and node.bits >= 8:
        return replace(inner, bits=node.bits)
    if inner.op == "Concat" and node.bits <= inner.operands[1].bits:
        return resize(inner.operands[1], node.bits)
    if node.bits < 32 or inner.floating:
        return None
    if inner.op in _LOW_BITS_ONLY:
        return replace(inner, bits=node.bits, operands=[_narrowed(o, node.bits) for o in inner.operands])
    if inner.op in ("Div", "Mod") and all(_fits(o, node.bits, signed=inner.signed) for o in inner.operands):
        return replace(inner, bits=node.bits, operands=[_narrowed(o, node.bits) for o in inner.operands])
    if inner.op == "Shl" and (inner.operands[1].integer or node.bits) < node.bits:
        return replace(
            inner, bits=node.bits, operands=[_narrowed(inner.operands[0], node.bits), inner.operands[1]]
        )
    if inner.op == "Choose":
        condition, *arms = inner.operands
        return replace(
            inner, bits=node.bits, operands=[condition, *(_narrowed(arm, node.bits) for arm in arms)]
        )
    return None


def _fits(node: Expression, bits: int, *, signed: bool) -> bool:
    if node.integer is not None:
        return node.integer >> bits - signed == 0
    return _is_extension(node) and node.signed == signed and node.operands[0].bits <= bits


def _simpler_insertion(node: Expression) -> Expression | None:
    """A write to part of a register. `frame` deals with those to part of a stack slot."""
    base, offset, part = node.operands
    if offset.integer is None or (base.variable and base.variable.offset is not None):
        return None
    if offset.integer == 0 and (node.value or base.integer == 0):
        return resize(part, node.bits)
    if node.bits > 64:
        return None
    shift = 8 * offset.integer
    placed = _rewrite(resize(part, node.bits))
    if shift:
        placed = Expression("Shl", node.bits, [placed, constant(shift, 8)])
    kept = Expression("And", node.bits, [base, constant(~((1 << part.bits) - 1 << shift), node.bits)])
    return Expression("Or", node.bits, [kept, placed])


def _narrow_variables(body: list[Statement]) -> bool:
    """Shrink each variable whose high bits are never read, or are always zero."""
    writes: defaultdict[Local, list[Expression]] = defaultdict(list)
    reads: defaultdict[Local, list[Expression]] = defaultdict(list)
    targets = set()
    for node in expressions(body):
        if node.op == "Assign" and (local := node.operands[0].variable):
            writes[local].append(node)
            targets.add(node.operands[0])
        elif node.variable and node not in targets:
            reads[node.variable].append(node)
    changed = False
    needed = _needed_bits(body)
    for local, uses in reads.items():
        if not _may_narrow(local):
            continue
        bits = min(max(use.bits for use in uses), _size_for(needed[local]))
        if writes[local] and local.position is None:
            bits = min(bits, _size_for(max(_significant_bits(write.operands[1]) for write in writes[local])))
        if local.position is not None:
            bits = max(bits, 32)
        if bits >= local.bits:
            continue
        changed, local.bits = True, bits
        for use in uses:
            if use.bits > bits:
                use.become(resize(replace(use, bits=bits), use.bits))
        for write in writes[local]:
            if write.bits > bits:
                write.bits = write.operands[0].bits = bits
                write.operands[1] = resize(write.operands[1], bits)
    return changed


def _size_for(bits: int) -> int:
    """A flag or a small field reads better as an `int` than as a `char`."""
    return bits if bits in (8, 16) else max(bits, 32)


def _may_narrow(local: Local) -> bool:
    return not local.pinned and local.type is None and (local.offset is None or local.position is not None)


def _needed_bits(body: list[Statement]) -> Counter[Local]:
    """How many low bits of each variable can affect anything, even through other variables."""
    needed: Counter[Local] = Counter()

    def visit(node: Expression, bits: int) -> None:
        bits = min(bits, node.bits)
        if node.variable:
            needed[node.variable] = max(needed[node.variable], bits)
        elif node.op == "Assign" and (local := node.operands[0].variable):
            visit(node.operands[1], needed[local] if _may_narrow(local) else node.bits)
        elif node.op == "And" and (mask := node.operands[1].integer) in (0xFF, 0xFFFF):
            visit(node.operands[0], min(bits, mask.bit_length()))
        else:
            is_modular = node.op in (*_LOW_BITS_ONLY, "Convert") and not node.floating
            for position, operand in enumerate(node.operands):
                passes = (
                    is_modular or (node.op == "Choose" and position) or (node.op == "Shl" and not position)
                )
                visit(operand, bits if passes else operand.bits)

    total = -1
    while total != needed.total():
        total = needed.total()
        for statement in reversed(list(statements(body))):
            if statement.expression:
                visit(statement.expression, statement.expression.bits)
    return needed


def _significant_bits(node: Expression) -> int:
    if node.integer is not None:
        # A larger constant may be an address.
        return 32 if node.integer < 0x10000 or node.integer >> 16 == 0xFFFF else node.bits
    if node.op == "Choose":
        return max(map(_significant_bits, node.operands[1:]))
    return node.operands[0].bits if _is_extension(node) and not node.signed else node.bits
