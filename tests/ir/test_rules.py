"""Rewriting must keep a value's meaning. z3 proves the table, and the evaluator judges the whole builder."""

import random

import pytest

from binloupe.ir import rules
from binloupe.ir.builder import Builder
from binloupe.ir.evaluate import COMPARISONS, DIVISIONS, SHIFTS, TESTS, ones, operation, sized_by
from binloupe.ir.values import Value
from tests.ir.proving import SIZES, fault, sizings


@pytest.mark.parametrize("rule", rules.table(), ids=lambda rule: rule.text)
def test_each_rule_is_proved(rule):
    assert fault(rule) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(x + y) - x -> x", "false"),
        ("(x >> c) >> d -> x >> (c + d)", "false"),
        ("zext(x) == c -> x == c", "false"),
        ("sext(x) -> zext(x) if mask(x) <= top(x)", "false"),
        ("x + y * c -> x - y * -c + (c >> 24)", "false at sizes {'x': 4"),
        ("zext(x) < zext(y) -> x < y", "sizes do not fit"),
        ("x + c -> x if c < 0", "never applies"),
    ],
)
def test_a_false_rule_is_refuted(text, words):
    assert words in fault(*rules.parsed(text))


def number(rng, size):
    bits = 8 * size
    power = 1 << rng.randrange(bits)
    kinds = [0, 1, rng.randrange(bits + 2), bits - 1, power, power - 1, -power, -1, rng.getrandbits(bits)]
    return rng.choice([*kinds, 1 << bits - 1, 8 * rng.randrange(size)]) & ones(size)


class Expressions:
    """Makes each twice: as it is written, and through a builder."""

    def __init__(self, seed):
        self.rng, self.builder = random.Random(seed), Builder(8)
        self.inputs = {size: [Value("Input", size, (), ones(size)) for _ in "ab"] for size in (*SIZES, 16)}
        self.earlier = {size: [] for size in self.inputs}

    def constant(self, value, size):
        return (self.builder.constant(value, size),) * 2

    def of(self, op, size, *pairs):
        written, built = zip(*pairs, strict=True)
        return Value(op, size, written, ones(size)), self.builder.make(op, size, *built)

    def test(self, depth):
        op, size = (
            self.rng.choice([*sorted(COMPARISONS), "Carry", "SCarry", "SBorrow"]),
            self.rng.choice(SIZES),
        )
        if depth > 0 and self.rng.random() < 0.3:
            op = self.rng.choice(["And", "Or", "Xor", "Eq", "Ne"])
            return self.of(op, 1, self.test(depth - 1), self.test(depth - 1))
        return self.of(op, 1, self.any(size, depth - 1), self.any(size, depth - 1))

    def any(self, size, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.2:
            leaves = [self.constant(number(rng, size), size), *((each, each) for each in self.inputs[size])]
            return rng.choice(leaves + self.earlier[size][-2:])
        self.earlier[size].append(made := self._compound(size, depth - 1))
        return made

    def _compound(self, size, depth):
        rng = self.rng
        smaller, larger = (
            [each for each in self.inputs if test(each)] for test in (size.__gt__, size.__lt__)
        )
        ops = ["Add", "Sub", "Mul", "And", "Or", "Xor", *sorted(SHIFTS)] * 2 + sorted(DIVISIONS)
        ops += ["Neg", "Not", "Select", "Select", "Popcount", "Clz", "Ctz", "Bswap"]
        op = rng.choice(ops + ["ZExt", "SExt", "Concat"] * 3 * bool(smaller) + ["Slice"] * 8 * bool(larger))
        if size == 1 and rng.random() < 0.3:
            return self.test(depth)
        if op in ("ZExt", "SExt"):
            return self.of(op, size, self.any(rng.choice(smaller), depth))
        if op == "Concat":
            return self.of(op, size, self.any(size // 2, depth), self.any(size // 2, depth))
        if op == "Slice":
            whole = rng.choice(larger)
            offset = rng.choice([0, rng.randrange(whole - size + 1)])
            return self.of(op, size, self.any(whole, depth), self.constant(offset, 1))
        if op == "Select":
            return self.of(op, size, self.test(depth), self.any(size, depth), self.any(size, depth))
        if op in ("Neg", "Not", "Popcount", "Clz", "Ctz", "Bswap"):
            return self.of(op, size, self.any(size, depth))
        right = self.constant(number(rng, size), size) if rng.random() < 0.5 else self.any(size, depth)
        return self.of(op, size, self.any(size, depth), right)

    def like(self, plan, bound):
        """One that a rule's pattern matches, unless a part of it is rewritten first."""
        op, size = plan[:2]
        if op == "number":
            return self.constant(plan[2][1], size)
        if op != "name":
            return self.of(op, size, *(self.like(part, bound) for part in plan[2:]))
        if (name := plan[2]) not in bound:
            if name in rules.CONSTANTS:
                bound[name] = self.constant(number(self.rng, size), size)
            else:
                bound[name] = self.test(1) if name in rules.TRUTHS else self.any(size, self.rng.randrange(2))
        return bound[name]

    def check(self, written, built, samples=6):
        assert built.size == written.size, written
        for _ in range(samples):
            known = {each: number(self.rng, size) for size, own in self.inputs.items() for each in own}
            try:
                truth = evaluated(written, known)
            except ZeroDivisionError:
                continue
            assert (evaluated(built, known), truth & ~built.mask) == (truth, 0), (written, built)


def evaluated(value, known):
    if value.op == "Const":
        return value.number
    if value not in known:
        compute = operation(value.op, value.size, value.args[sized_by(value.op)].size)
        known[value] = compute(*(evaluated(arg, known) for arg in value.args))
    return known[value]


def test_the_builder_keeps_the_meaning_of_random_expressions(seeds=range(4000)):
    for seed in seeds:
        made = Expressions(seed)
        made.check(*made.any(SIZES[seed % 4], 2 + seed % 3))


def test_rules_that_feed_each_other_come_to_an_end(seeds=range(15)):
    for rule in rules.table():
        sizes = [1] if rule.pattern[0] in TESTS else SIZES
        plans = [plan for size in sizes for plan, _ in sizings(rule.pattern, size, SIZES)]
        for seed in seeds:
            made = Expressions(f"{rule.text} {seed}")
            made.check(*made.like(made.rng.choice(plans), {}))


@pytest.mark.parametrize("is_signed", [False, True])
def test_only_a_product_that_divides_every_byte_becomes_a_division(is_signed):
    found = 0
    for factor in range(3, 256):
        for shift in range(7, 16):
            made = Expressions(0)
            x = (made.inputs[1][0],) * 2
            product = made.of(
                "Mul", 2, made.of("SExt" if is_signed else "ZExt", 2, x), made.constant(factor, 2)
            )
            high = made.of("Sar" if is_signed else "Shr", 2, product, made.constant(shift, 1))
            written, built = made.of("Slice", 1, high, made.constant(0, 1))
            if is_signed:
                written, built = made.of(
                    "Sub", 1, (written, built), made.of("Sar", 1, x, made.constant(7, 1))
                )
            if "Div" in repr(built):
                found += 1
                assert all(evaluated(written, {x[0]: n}) == evaluated(built, {x[0]: n}) for n in range(256))
    assert found > 50
