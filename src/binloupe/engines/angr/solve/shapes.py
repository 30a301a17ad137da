"""What the shape of a term says about it. Asking the solver is far slower."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import product

from binloupe.engines.angr.solve.terms import DEFINITIONS, Term, claripy, is_choice

_MOST_VALUES = 1024
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "__add__": operator.add,
    "__sub__": operator.sub,
    "__mul__": operator.mul,
    "__or__": operator.or_,
    "__xor__": operator.xor,
    "__and__": operator.and_,
    "__lshift__": lambda value, count: value << min(count, 128),
    "LShR": operator.rshift,
}


_DEEPEST = 12
_known: dict[int, set[int] | None] = {}


def possible(value: Term, depth: int = 0) -> set[int] | None:
    """A small set that holds every value that a term can have."""
    if not value.symbolic:
        return {value.concrete_value}
    if (key := value.hash()) not in _known:
        found = _by_operation(value, depth + 1) if depth < 4 * _DEEPEST else None
        if found is None or len(found) > _MOST_VALUES:
            found = set(range(1 << len(value))) if len(value) <= 8 else None
        _known[key] = found
    return _known[key]


def _by_operation(node: Term, depth: int) -> set[int] | None:
    size, op = 1 << len(node), node.op
    if op == "BVS" and node.args[0] in DEFINITIONS:
        return possible(DEFINITIONS[node.args[0]], depth)
    if op not in (*_OPERATORS, "If", "ZeroExt", "SignExt", "Extract", "Concat", "__mod__"):
        return None
    inner = [arg for arg in node.args[op == "If" :] if not isinstance(arg, int)]
    constants = [arg.concrete_value for arg in inner[op == "__mod__" :] if not arg.symbolic]
    if op == "__mod__":
        return set(range(constants[0])) if constants and 0 < constants[0] <= _MOST_VALUES else None
    if op == "__and__" and constants and (mask := reduce(operator.and_, constants)).bit_count() <= 8:
        bits = [(0, 1 << n) for n in range(len(node)) if mask >> n & 1]
        return set(map(sum, product(*bits)))
    sets = [found for arg in inner if (found := possible(arg, depth))]
    if len(sets) < len(inner):
        return None
    if op in ("If", "ZeroExt"):
        return set().union(*sets)
    if op == "SignExt":
        half = 1 << len(inner[0]) - 1
        return {((n ^ half) - half) % size for n in sets[0]}
    if op == "Extract":
        return {(n >> node.args[1]) % size for n in sets[0]}
    total = sets[0]
    for arg, part in zip(inner[1:], sets[1:], strict=True):
        if len(total) * len(part) > 8 * _MOST_VALUES:
            return None
        pairs = product(total, part)
        total = {(a << len(arg) | b if op == "Concat" else _OPERATORS[op](a, b)) % size for a, b in pairs}
    return total


def _as_tree(node: Term, depth: int = 0) -> Term | None:
    """The same value as a tree of choices among constants, which is what a comparison or a flag gives."""
    if not node.symbolic:
        return node
    if depth > _DEEPEST or node.op in ("BVS", "BoolS"):
        return None
    if node.op == "If":
        sides = [_as_tree(side, depth + 4) for side in node.args[1:]]
        return None if any(side is None for side in sides) else _choice(node.args[0], *sides)
    unknown = {arg.hash(): arg for arg in node.args if getattr(arg, "symbolic", False)}
    inner = next(iter(unknown.values()))
    tree = _as_tree(inner, depth + 1) if len(unknown) == 1 and isinstance(inner, claripy.ast.BV) else None

    def applied(branch: Term) -> Term:
        if branch.symbolic:
            return _choice(branch.args[0], *map(applied, branch.args[1:]))
        return claripy.replace(node, inner, branch)

    return None if tree is None or not is_choice(tree) else applied(tree)


def _choice(condition: Term, yes: Term, no: Term) -> Term:
    if isinstance(yes, claripy.ast.Bool) and not yes.symbolic and not no.symbolic:
        return (
            yes if yes.is_true() == no.is_true() else condition if yes.is_true() else claripy.Not(condition)
        )
    return claripy.If(condition, yes, no)


def parts(condition: Term, holds: bool = True) -> Iterator[Term]:
    """Conditions that together say the same. The smaller each is, the fewer unknowns it ties together."""
    op, args = condition.op, condition.args
    if op == "Not":
        yield from parts(args[0], not holds)
    elif op == ("And" if holds else "Or"):
        for arg in args:
            yield from parts(arg, holds)
    elif (
        op not in ("And", "Or", "If")
        and (tree := _as_tree(condition)) is not None
        and tree.depth < condition.depth
    ):
        yield from parts(tree, holds)
    elif op == ("__eq__" if holds else "__ne__") and _is_zero(args[1]) and args[0].op in ("__or__", "Concat"):
        for arg in args[0].args:
            yield from parts(arg == 0)
    else:
        yield condition if holds else claripy.Not(condition)


def _is_zero(value: Term) -> bool:
    return value.op == "BVV" and not value.concrete_value
