"""The evaluator and z3's theories were written apart, and must give the same."""

import random

import pytest
import z3

from binloupe.ir import floats, smt
from binloupe.ir.evaluate import DIVISIONS, FLOAT_SYMBOLS, SHIFTS, TESTS, operation, sized_by
from tests.ir.test_rules import Expressions, evaluated, number

SIZES = (1, 2, 4, 8, 16)
PAIRS = [(small, large) for small in SIZES for large in SIZES if small < large]


def agree(op, size, *args):
    """Each argument is a value and its size."""
    theirs = z3.simplify(smt.formula(op, size, [smt.number(*arg) for arg in args]))
    ours = operation(op, size, args[sized_by(op)][1])(*(value for value, _ in args))
    assert (theirs.as_long(), theirs.size()) == (ours, 8 * size), (op, size, [(hex(v), s) for v, s in args])


def real(rng, size):
    """Often at an edge: zero, tiny, huge, infinite, not a number, or half way between two integers."""
    width, digits = floats.FORMATS[size]
    top = (1 << width) - 1
    exponent = rng.choice([0, 1, top - 1, top, *(top // 2 + n for n in (-1, 0, 1, 3, 15, 31, 32, 63, 64))])
    exponent, fraction = min(exponent, top), rng.getrandbits(digits)
    fraction = rng.choice([0, 1, fraction, fraction, fraction >> digits - 3 << digits - 3])
    leading = (size == 10 and exponent > 0) << digits
    return rng.getrandbits(1) * floats.sign(
        size
    ) | exponent << 8 * size - 1 - width | leading | fraction, size


@pytest.mark.parametrize("size", SIZES)
def test_integers(size):
    rng = random.Random(size)

    def some(size):
        return number(rng, size), size

    for _ in range(40):
        for op in ("Add", "Sub", "Mul", "And", "Or", "Xor", *sorted(TESTS - {"FCmp"})):
            agree(op, 1 if op in TESTS else size, some(size), some(size))
        for op in sorted(DIVISIONS):
            agree(op, size, some(size), (number(rng, size) or 3, size))
        for op in sorted(SHIFTS):
            agree(op, size, some(size), some(rng.choice(SIZES)))
        agree(rng.choice(["Copy", "Neg", "Not", "Bswap", "Rbit"]), size, some(size))
        agree(rng.choice(["Popcount", "Clz", "Ctz"]), rng.choice([1, size]), some(size))
        agree("Select", size, some(1), some(size), some(size))
        small, large = rng.choice(PAIRS)
        offset = rng.randrange(large - small + 1), 1
        agree(rng.choice(["ZExt", "SExt"]), large, some(small))
        agree("Slice", small, some(large), offset)
        agree("Insert", large, some(large), some(small), offset)
        agree("Concat", small + large, some(small), some(large))


@pytest.mark.parametrize("size", floats.SIZES)
def test_floating_point(size):
    rng = random.Random(size)
    for _ in range(80):
        for op in FLOAT_SYMBOLS:
            agree(op, size, real(rng, size), real(rng, size))
        for op in ("FNeg", "FAbs", "FSqrt"):
            agree(op, size, real(rng, size))
        agree("Fma", size, *(real(rng, size) for _ in range(3)))
        agree("FRound", size, real(rng, size), (rng.randrange(5), 1))
        agree(
            "FCmp", 1, first := real(rng, size), rng.choice([first, real(rng, size)]), (rng.randrange(16), 1)
        )
        agree("FConvert", rng.choice(floats.SIZES), real(rng, size))
        whole = rng.choice((2, 4, 8))
        agree(rng.choice(["IntToFloat", "UIntToFloat"]), size, (number(rng, whole), whole))
        agree(rng.choice(["FloatToInt", "FloatToUInt"]), whole, real(rng, size))


def test_a_division_by_zero_has_the_value_that_the_solver_takes_for_it():
    results = [smt.formula(op, 1, [smt.number(0xF9, 1), smt.number(0, 1)]) for op in sorted(DIVISIONS)]
    assert [z3.simplify(result).as_long() for result in results] == [0, 0xF9, 0, 0xF9]


def test_whole_values_are_translated():
    for seed in range(200):
        made, formulas = Expressions(seed), smt.Translation()
        known = {each: number(made.rng, size) for size, own in made.inputs.items() for each in own}
        for position, each in enumerate(known):
            each.about = f"input_{position}"
        given = [(formulas.of(each), smt.number(value, each.size)) for each, value in known.items()]
        _, value = made.test(3) if seed % 2 else made.any(4, 3)
        try:
            truth = evaluated(value, known)
        except ZeroDivisionError:
            continue
        assert z3.simplify(z3.substitute(formulas.of(value), given)).as_long() == truth, value
        assert z3.is_true(z3.simplify(z3.substitute(formulas.holds(value), given))) == bool(truth), value
