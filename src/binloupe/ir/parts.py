"""Takes values apart and puts them together, so that only the bytes and bits that matter are computed."""

from binloupe.ir.evaluate import ones, signed
from binloupe.ir.maker import Maker
from binloupe.ir.values import Value

_BITWISE = ("And", "Or", "Xor", "Not")
_CARRYING = ("Add", "Sub", "Mul", "Neg")
"""The low bytes of these depend on the low bytes of their operands alone."""
_DEEPEST = 5


def simplified(value: Value, b: Maker) -> Value | None:
    op, first, last = value.op, value.args[0], value.args[-1]
    if op == "Slice":
        return _slice(first, last.number, value.size, b)
    if op == "Concat":
        return _concat(first, last, b)
    if op == "ZExt" and first.op == "Slice" and not first.args[1].number:
        whole = first.args[0]
        return b.resize(whole, value.size) if whole.mask <= ones(first.size) else None
    if last.op != "Const" or len(value.args) != 2:
        return None
    if op == "Sar" and first.op == "Mul" and first.args[1].op == "Const":
        return _extension(first.args[0], first.args[1].number, last.number, b)
    if op == "And" and value.size == 8 and last.number == ones(4) and first.mask > last.number:
        return b.make("ZExt", 8, b.slice(first, 0, 4))
    if op in ("And", "Shr"):
        wanted = last.number if op == "And" else ones(value.size) >> last.number << last.number
        if (needed := _only(first, wanted, b)) is not first:
            return b.make(op, value.size, needed, last)
    return None


def _extension(value: Value, factor: int, count: int, b: Maker) -> Value | None:
    """A shift up and then down extends the sign of the low bytes."""
    up = factor.bit_length() - 1
    if factor != 1 << up or up % 8 or value.size - up // 8 not in (1, 2, 4):
        return None
    extended = b.make("SExt", value.size, b.slice(value, 0, value.size - up // 8))
    return (
        b.with_number("Shl", extended, up - count)
        if count <= up
        else b.with_number("Sar", extended, count - up)
    )


def _only(value: Value, wanted: int, b: Maker, depth: int = _DEEPEST) -> Value:
    """Something no larger that has the same `wanted` bits."""
    op, args = value.op, value.args
    if not depth or not args:
        return value
    first, last = args[0], args[-1]
    if op in ("Or", "Xor"):
        kept = [_only(arg, wanted, b, depth - 1) for arg in args if arg.mask & wanted]
        return (
            kept[0]
            if len(kept) == 1
            else b.make(op, value.size, *kept)
            if kept
            else b.constant(0, value.size)
        )
    if op == "Concat" and wanted <= ones(last.size):
        return b.make("ZExt", value.size, _only(last, wanted, b, depth - 1))
    if op == "Concat" and not wanted & ones(last.size) and last.op != "Const":
        return b.with_number("Shl", b.make("ZExt", value.size, first), 8 * last.size)
    if op == "SExt" and wanted <= ones(first.size):
        return b.make("ZExt", value.size, first)
    if last.op != "Const":
        return value
    if op == "And" and not wanted & ~last.number:
        return _only(first, wanted, b, depth - 1)
    if op == "Rol":
        count = last.number % (8 * value.size)
        if not wanted >> count:
            return b.with_number("Shr", first, 8 * value.size - count)
        return value if wanted & (1 << count) - 1 else b.with_number("Shl", first, count)
    if op in ("Shr", "Sar") and wanted << last.number <= ones(value.size):
        return b.make("Shr", value.size, _only(first, wanted << last.number, b, depth - 1), last)
    if op == "Slice":
        return b.slice(_only(first, wanted << 8 * last.number, b, depth - 1), last.number, value.size)
    return value


def _absorbs(value: Value, offset: int, size: int, depth: int = _DEEPEST) -> bool:
    """Whether some of it gets simpler if only these bytes of it are taken."""
    op = value.op
    if op in ("ZExt", "SExt"):
        return not offset or offset >= value.args[0].size
    if op == "Concat":
        return True
    if depth and (op in _BITWISE or op == "Select" or (op in _CARRYING and not offset)):
        return any(_absorbs(arg, offset, size, depth - 1) for arg in value.args[op == "Select" :])
    return False


def _slice(whole: Value, offset: int, size: int, b: Maker) -> Value | None:
    op, end = whole.op, offset + size
    if op == "Undefined":
        return b.pinned(op, size, (), whole.about)
    if not whole.args:
        return None
    first, last = whole.args[0], whole.args[-1]
    if op == "Slice":
        return b.slice(first, offset + last.number, size)
    if op == "Concat":
        if end <= last.size:
            return b.slice(last, offset, size)
        if offset >= last.size:
            return b.slice(first, offset - last.size, size)
        return b.concat(b.slice(first, 0, end - last.size), b.slice(last, offset, last.size - offset))
    if op in ("ZExt", "SExt"):
        if end <= first.size:
            return b.slice(first, offset, size)
        if offset < first.size:
            return b.make(op, size, b.slice(first, offset, first.size - offset))
        return b.resize(b.with_number("Sar", first, 8 * first.size - 1), size, op)
    if op in ("Shr", "Sar") and last.op == "Const":
        if not last.number % 8 and end + last.number // 8 <= whole.size:
            return b.slice(first, offset + last.number // 8, size)
        if (
            first.op == "Concat"
            and (needed := _only(first, ones(size) << 8 * offset + last.number, b)) is not first
        ):
            return b.slice(b.make(op, whole.size, needed, last), offset, size) if op == "Shr" else None
    if op == "Mul" and last.op == "Const" and last.number.bit_count() == 1:
        skip, rest = divmod(last.number.bit_length() - 1, 8)
        if not rest and offset >= skip:
            return b.slice(first, offset - skip, size)
    if op in ("Div", "Mod", "SDiv", "SMod"):
        fits = all(_fits(arg, size, is_signed=op[0] == "S") for arg in whole.args)
        return (
            b.make(op, size, b.slice(first, 0, size), b.slice(last, 0, size)) if fits and not offset else None
        )
    if op in _BITWISE or op == "Select" or (op in _CARRYING and not offset):
        if whole.size > 8 or _absorbs(whole, offset, size):
            tests = whole.args[: op == "Select"]
            return b.make(op, size, *tests, *(b.slice(arg, offset, size) for arg in whole.args[len(tests) :]))
        if (needed := _only(whole, ones(size) << 8 * offset, b)) is not whole:
            return b.slice(needed, offset, size)
    if op == "Shl" and not offset and _absorbs(first, 0, size):
        return b.make(op, size, b.slice(first, 0, size), last)
    return None


def _fits(value: Value, size: int, *, is_signed: bool) -> bool:
    if value.mask <= ones(size) >> is_signed:
        return True
    if value.op == "Const":
        return is_signed and -signed(value.number, value.size) in range(1 << 8 * size - 1)
    return is_signed and value.op == "SExt" and value.args[0].size <= size


def _concat(high: Value, low: Value, b: Maker) -> Value | None:
    size = high.size + low.size
    offset = high.args[1].number - low.size if high.op == "Slice" else -1
    if offset >= 0 and b.slice(high.args[0], offset, low.size) is low:
        return b.slice(high.args[0], offset, size)
    if high.op == low.op == "Undefined":
        return b.pinned("Undefined", size, (), low.about)
    if low.op == "Concat" and size <= 8:
        joined = b.concat(high, low.args[0])
        return None if joined.op == "Concat" else b.concat(joined, low.args[1])
    return None
