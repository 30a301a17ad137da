"""Proves a rewrite rule with z3, for every constant and every set of known bits, at each size that it can match."""

import operator

import z3

from binloupe.ir import rules, smt
from binloupe.ir.evaluate import DIVISIONS, SHIFTS, TESTS, ones

SIZES = (1, 2, 4, 8)
_EFFORT = 200_000_000
_ARITHMETIC = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "And": operator.and_, "Or": operator.or_,
    "Xor": operator.xor, "Shr": operator.rshift, "Neg": operator.neg, "Not": operator.invert, "Eq": operator.eq,
    "Ne": operator.ne, "Less": operator.lt, "LessEq": operator.le, "all": z3.And, "any": z3.Or,
}  # fmt: skip


def _operand_sizes(tree, size, choices):
    op = tree[0]
    if op in TESTS:
        return [(each, each) for each in choices if size == 1]
    if op in ("ZExt", "SExt"):
        return [(each,) for each in choices if each < size]
    if op == "Concat":
        return [(each, size - each) for each in choices if size - each in choices]
    if op in SHIFTS:
        # The builder gives every constant count two bytes.
        return [(size, each) for each in ([2] if rules.is_numeric(tree[2]) else choices)]
    return [(1, size, size) if op == "Select" else (size,) * len(tree[1:])]


def sizings(tree, size, choices, names=()):
    """Each way to give sizes to a pattern: the pattern with them, and those of its names."""
    if tree[0] == "number":
        yield ("number", size, tree), names
    elif tree[0] == "name":
        if dict(names).get(tree[1], size) == size and (size == 1 or tree[1] not in rules.TRUTHS):
            yield ("name", size, tree[1]), tuple((dict(names) | {tree[1]: size}).items())
    else:
        for sizes in _operand_sizes(tree, size, choices):
            found = [((), names)]
            for part, own in zip(tree[1:], sizes, strict=True):
                found = [
                    ((*done, plan), more)
                    for done, known in found
                    for plan, more in sizings(part, own, choices, known)
                ]
            yield from (((tree[0], size, *parts), known) for parts, known in found)


class _Claim:
    def __init__(self, names):
        self.names, self.sizes = names, dict(names)
        self.values = {name: z3.BitVec(name, 8 * size) for name, size in names}
        self.premises = [z3.ULE(self.values[name], 1) for name in self.sizes if name in rules.TRUTHS]
        # Wide enough to stand for Python's integers. A longer shift than `longest` is as far beyond every value.
        self.longest = 8 * max(self.sizes.values()) + 8
        self.width = max(2 * self.longest, 32)

    def _wide(self, value):
        return z3.ZeroExt(self.width - value.size(), value)

    def _measure(self, op, name):
        value, size = self.values[name], self.sizes[name]
        if op == "Mask":
            mask = value if name in rules.CONSTANTS else z3.BitVec(f"mask_{name}", 8 * size)
            self.premises.append(value & ~mask == 0)
            return self._wide(mask)
        if op == "Signed":
            return z3.SignExt(self.width - 8 * size, value)
        if op == "Log2":
            return self._wide(z3.If(value == 0, value, 8 * size - 1 - smt.formula("Clz", size, [value])))
        return z3.BitVecVal({"Bits": 8 * size, "Ones": ones(size), "Top": 1 << 8 * size - 1}[op], self.width)

    def number(self, tree):
        op = tree[0]
        if op == "name":
            return self._wide(self.values[tree[1]])
        if op == "number":
            return z3.BitVecVal(tree[1], self.width)
        if op in rules.MEASURES:
            return self._measure(op, tree[1][1])
        if op == "Same":
            name = tree[1][1]
            built = self.value(rules.planned(tree[2], self.sizes[name], self.names))
            return (
                z3.BoolVal(False)
                if built is None or built.size() != 8 * self.sizes[name]
                else built == self.values[name]
            )
        parts = [self.number(part) for part in tree[1:]]
        if op == "Shl":
            return parts[0] << z3.If(parts[1] < self.longest, parts[1], self.longest)
        return _ARITHMETIC[op](*parts)

    def value(self, plan):
        """None if its operands have sizes that do not go together."""
        op, size = plan[:2]
        if op == "name":
            return self.values[plan[2]]
        if op == "number":
            return z3.Extract(8 * size - 1, 0, z3.SignExt(8 * size, self.number(plan[2])))
        parts = [self.value(part) for part in plan[2:]]
        if any(part is None for part in parts):
            return None
        if op in ("ZExt", "SExt", "Low") and parts[0].size() >= 8 * size:
            return z3.Extract(8 * size - 1, 0, parts[0])
        if op not in (*SHIFTS, "Concat") and len({part.size() for part in parts[op == "Select" :]}) > 1:
            return None
        return smt.formula(op, size, parts)


def _check(*conditions):
    solver = z3.SolverFor("QF_BV")
    solver.set(rlimit=_EFFORT)
    solver.add(*conditions)
    return solver.check(), solver


def _ops(tree):
    return set() if tree[0] in ("name", "number") else {tree[0]}.union(*map(_ops, tree[1:]))


def _sizes_for(rule):
    """Quotients, products and shifts of unknowns are beyond z3 at the larger sizes."""
    ops = _ops(rule.pattern) | _ops(rule.result)
    return SIZES[:1] if ops & DIVISIONS else SIZES[:3] if ops & {"Mul", *SHIFTS} else SIZES


def fault(rule):
    """What is wrong with the rule, or nothing."""
    choices = _sizes_for(rule)
    applies = False
    for size in choices:
        for pattern, names in sizings(rule.pattern, size, choices):
            claim = _Claim(names)
            before, after = claim.value(pattern), claim.value(rules.planned(rule.result, size, names))
            given = [claim.number(rule.condition)] if rule.condition else []
            fits = after is not None and after.size() == before.size()
            answer, solver = _check(*claim.premises, *given, before != after if fits else True)
            if answer == z3.sat:
                return f"false at sizes {dict(names)}: {solver.model() if fits else 'the sizes do not fit'}"
            if answer == z3.unknown:
                return f"not proved at sizes {dict(names)}"
            applies = applies or _check(*claim.premises, *given)[0] == z3.sat
    return None if applies else "it never applies"
