"""Reads the table of rewrite rules, and applies them."""

import ast
import operator
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any, NamedTuple

from binloupe.ir.evaluate import COMMUTATIVE, SHIFTS, TESTS, ones, signed
from binloupe.ir.maker import Maker
from binloupe.ir.values import Value

Tree = tuple[Any, ...]
"""An op and its operands, or `name` or `number` and one of those."""
Bound = dict[str, Value]

CONSTANTS, TRUTHS = "cde", "pqr"
_OPS = {
    ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.FloorDiv: "Div", ast.Mod: "Mod", ast.BitAnd: "And",
    ast.BitOr: "Or", ast.BitXor: "Xor", ast.LShift: "Shl", ast.RShift: "Shr", ast.USub: "Neg", ast.Invert: "Not",
    ast.Eq: "Eq", ast.NotEq: "Ne", ast.Lt: "Less", ast.LtE: "LessEq", ast.And: "all", ast.Or: "any",
}  # fmt: skip
_CALLS = {
    "slt": "SLess", "sle": "SLessEq", "sdiv": "SDiv", "smod": "SMod", "zext": "ZExt", "sext": "SExt",
    "sborrow": "SBorrow", "scarry": "SCarry",
}  # fmt: skip
MEASURES: dict[str, Callable[[Value], int]] = {
    "Mask": lambda value: value.mask,
    "Bits": lambda value: 8 * value.size,
    "Ones": lambda value: ones(value.size),
    "Top": lambda value: 1 << 8 * value.size - 1,
    "Signed": lambda value: signed(value.number, value.size),
    "Log2": lambda value: max(value.number.bit_length() - 1, 0),
}
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "And": operator.and_, "Or": operator.or_,
    "Xor": operator.xor, "Shl": lambda a, n: a << min(n, 1024), "Shr": operator.rshift, "Neg": operator.neg,
    "Not": operator.invert, "Eq": operator.eq, "Ne": operator.ne, "Less": operator.lt, "LessEq": operator.le,
}  # fmt: skip


class Rule(NamedTuple):
    text: str
    pattern: Tree
    result: Tree
    condition: Tree | None


def _tree(node: ast.expr) -> Tree:
    match node:
        case ast.Name(name):
            return "name", name
        case ast.Constant(number):
            return "number", number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return "number", -number
        case ast.UnaryOp(ast.Not(), operand):
            return "Eq", _tree(operand), ("number", 0)
        case ast.UnaryOp(op, operand):
            return _OPS[type(op)], _tree(operand)
        case ast.Compare(left, [ast.GtE()], [right]):
            return "LessEq", _tree(right), _tree(left)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _OPS[type(op)], _tree(left), _tree(right)
        case ast.BoolOp(op, operands):
            return _OPS[type(op)], *map(_tree, operands)
        case ast.Call(ast.Name(name), operands):
            return _CALLS.get(name, name.title()), *map(_tree, operands)
    raise ValueError(f"A rule cannot hold {ast.unparse(node)}.")


@cache
def table() -> list[Rule]:
    return parsed(files("binloupe.ir").joinpath("rules.txt").read_text(encoding="utf-8"))


def parsed(text: str) -> list[Rule]:
    lines = [line for line in text.splitlines() if line and line[0] != "#"]
    rows = ast.parse("\n".join(line.replace(" -> ", ", ").replace(" if ", ", ") for line in lines)).body
    rules = []
    for line, row in zip(lines, rows, strict=True):
        assert isinstance(row, ast.Expr) and isinstance(row.value, ast.Tuple)
        pattern, result, *condition = map(_tree, row.value.elts)
        rules.append(Rule(line, pattern, result, condition[0] if condition else None))
    return rules


def is_numeric(tree: Tree) -> bool:
    """Whether it is worked out when the rule is applied, and not built."""
    if tree[0] == "name":
        return tree[1] in CONSTANTS
    return (
        tree[0] == "number"
        or tree[0] in MEASURES
        or (tree[0] in _ARITHMETIC and all(map(is_numeric, tree[1:])))
    )


def size_of(tree: Tree, size: Callable[[str], int]) -> int:
    """Zero if its place decides."""
    op = tree[0]
    if is_numeric(tree):
        return 0
    if op == "name":
        return size(tree[1])
    if op in TESTS:
        return 1
    if op in ("ZExt", "SExt", "Low"):
        return size(tree[2][1]) if tree[2:] else 0
    if op == "Concat":
        return sum(size_of(part, size) for part in tree[1:])
    return max(size_of(part, size) for part in (tree[1:2] if op in SHIFTS else tree[1 + (op == "Select") :]))


def operand_sizes(tree: Tree, own: int, size: Callable[[str], int]) -> list[int]:
    op, sizes = tree[0], [size_of(part, size) for part in tree[1:]]
    if op in TESTS:
        return [max(sizes)] * 2
    if op in SHIFTS:
        return [own, sizes[1] or 2]
    if op in ("ZExt", "SExt", "Low", "Concat"):
        return sizes[: 1 + (op == "Concat")]
    return [1, own, own] if op == "Select" else [own] * len(sizes)


def _orders(tree: Tree) -> Iterator[Tree]:
    if tree[0] in ("name", "number"):
        yield tree
        return
    for operands in product(*map(_orders, tree[1:])):
        yield tree[0], *operands
        if tree[0] in COMMUTATIVE and not is_numeric(operands[1]):
            yield tree[0], *operands[::-1]


def _matches(tree: Tree, value: Value, bound: Bound) -> bool:
    op = tree[0]
    if op == "name":
        name = tree[1]
        if name in bound:
            return bound[name] is value
        bound[name] = value
        if name in TRUTHS:
            return value.size == value.mask == 1 and value.op != "Const"
        return value.op == "Const" or name not in CONSTANTS
    if op == "number":
        return value.op == "Const" and bool(value.number == tree[1] & (1 << 8 * value.size) - 1)
    if value.op != op:
        return False
    args = value.args
    if not _matches(tree[1], args[0], bound):
        return False
    return len(args) == 1 or (
        _matches(tree[2], args[1], bound) and (len(args) == 2 or _matches(tree[3], args[2], bound))
    )


def _number(tree: Tree, bound: Bound, builder: Maker) -> int:
    op = tree[0]
    if op == "name":
        return bound[tree[1]].number
    if op == "number":
        return int(tree[1])
    if op in MEASURES:
        return MEASURES[op](bound[tree[1][1]])
    if op == "Same":
        return _built(tree[2], bound[tree[1][1]].size, bound, builder) is bound[tree[1][1]]
    if op in ("all", "any"):
        return (all if op == "all" else any)(_number(part, bound, builder) for part in tree[1:])
    return _ARITHMETIC[op](*[_number(part, bound, builder) for part in tree[1:]])


@cache
def planned(tree: Tree, size: int, sizes: tuple[tuple[str, int], ...]) -> Tree:
    """The tree with the size of each node settled."""
    if is_numeric(tree):
        return "number", size, tree
    if tree[0] == "name":
        return "name", size, tree[1]
    known = dict(sizes).__getitem__
    size = size_of(tree, known) or size
    wanted = operand_sizes(tree, size, known)
    return tree[0], size, *(planned(part, own, sizes) for part, own in zip(tree[1:], wanted, strict=False))


def _built(tree: Tree, size: int, bound: Bound, builder: Maker) -> Value:
    if tree[0] == "name" and bound[tree[1]].size == size:
        return bound[tree[1]]
    return _follow(
        planned(tree, size, tuple([(name, value.size) for name, value in bound.items()])), bound, builder
    )


def _follow(plan: Tree, bound: Bound, builder: Maker) -> Value:
    op, size = plan[0], plan[1]
    if op == "name":
        return bound[plan[2]]
    if op == "number":
        return builder.constant(_number(plan[2], bound, builder), size)
    operands = [_follow(part, bound, builder) for part in plan[2:]]
    if op in ("ZExt", "SExt", "Low"):
        return builder.resize(operands[0], size, op)
    return builder.make(op, size, *operands)


def _may_match(tree: Tree, op: str) -> bool:
    if tree[0] == "number" or (tree[0] == "name" and tree[1] in CONSTANTS):
        return op == "Const"
    return tree[0] in ("name", op)


@cache
def _patterns(op: str) -> list[tuple[Tree, Rule]]:
    return [
        (order, rule)
        for rule in table()
        if rule.pattern[0] == op
        for order in dict.fromkeys(_orders(rule.pattern))
    ]


@cache
def _candidates(op: str, first: str, last: str) -> list[tuple[Tree, Rule]]:
    return [pair for pair in _patterns(op) if _may_match(pair[0][1], first) and _may_match(pair[0][-1], last)]


def rewritten(value: Value, builder: Maker) -> Value | None:
    for pattern, rule in _candidates(value.op, value.args[0].op, value.args[-1].op):
        bound: Bound = {}
        if _matches(pattern, value, bound) and (
            rule.condition is None or _number(rule.condition, bound, builder)
        ):
            return _built(rule.result, value.size, bound, builder)
    return None
