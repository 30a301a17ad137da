"""Pseudocode, compiled for this machine, computes what the source does."""

import ctypes
import random

import pytest

from tests.decompiler.meaning import PREAMBLE, library, tangled_verdicts
from tests.decompiler.support import compilable, named_text
from tests.fixtures import SOURCES, build, build_source

ON_NUMBERS = (
    "signed_order", "unsigned_order", "shifts", "narrow", "in_range", "clamp", "wide_product", "gcd",
    "swapping", "nested", "choose",
)  # fmt: skip
ON_MEMORY = ("hash_text", "count_wide", "sum_record")
EDGES = (
    0,
    1,
    -1,
    7,
    9,
    48,
    57,
    58,
    99,
    100,
    127,
    128,
    255,
    256,
    -3,
    -4,
    -20,
    -21,
    0x7FFF,
    0x8000,
    -(1 << 30),
)


@pytest.fixture(scope="module")
def original() -> ctypes.CDLL:
    return library((SOURCES / "arithmetic.c").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("target", "opt"),
    [
        ("elf-x86-64", "-O2"), ("elf-x86-64", "-O0"), ("pe-x86-64", "-O2"), ("pe-x86", "-O2"),
        ("elf-arm64", "-O2"), ("macho-arm64", "-O0"), ("elf-arm", "-O2"), ("elf-thumb", "-O2"),
    ],
)  # fmt: skip
def test_pseudocode_computes_what_the_source_does(target: str, opt: str, original: ctypes.CDLL) -> None:
    fixture = build("arithmetic", target, opt=opt)
    # Pseudocode for a 32-bit processor may keep a pointer in an int.
    names = ON_NUMBERS + ON_MEMORY * target.endswith("64")
    texts = {name: compilable(fixture, name) for name in names}
    rebuilt = library(PREAMBLE + "\n".join(texts.values()))
    generator = random.Random(0)
    numbers = [*EDGES, *(generator.randrange(-(1 << 30), 1 << 30) for _ in range(10))]
    buffers = [ctypes.create_string_buffer(generator.randbytes(size), 64) for size in range(0, 40, 3)]

    def differs(name: str, first: object, second: int) -> bool:
        ctypes.c_int.in_dll(rebuilt, "fuel").value = 10_000
        return bool(rebuilt[name](first, second) != original[name](first, second))

    wrong = [
        texts[name]
        for name in names
        if any(
            differs(name, first, second)
            for first in (numbers if name in ON_NUMBERS else buffers)
            for second in numbers
        )
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("seed", "target", "opt"), [(1, "elf-x86-64", "-O2"), (2, "elf-arm64", "-O1"), (3, "pe-x86", "-Os")]
)
def test_tangled_control_flow_keeps_its_meaning(seed, target, opt):
    verdicts = tangled_verdicts(seed, 4, target, opt)
    assert [verdict.text for verdict in verdicts if verdict.is_right is False] == []
    assert sum(bool(verdict.is_right) for verdict in verdicts) >= 3


EXPOSED = """
__attribute__((noinline)) void poke(int *p) { *p = *p * 3 + 1; }
__attribute__((noinline)) int exposed(int a, int b) {
    int x = a, y = b;
    poke(&x);
    int first = x, is_more = x > b;
    poke(&x);
    int second = x;
    x = b;
    poke(&y);
    if (is_more)
        poke(&x);
    return first * 7 + second * 3 + x + y;
}
int main(int argc, char **argv) { return exposed(argc, argc); }
"""


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-arm64", "pe-x86"])
def test_a_local_is_read_before_a_callee_changes_it(target):
    fixture = build_source(EXPOSED, target)
    text = named_text(fixture, "poke") + named_text(fixture, "exposed")
    pairs = [(a, b) for a in range(-3, 4) for b in range(-9, 9, 3)]
    rebuilt, original = library(text).exposed, library(EXPOSED).exposed
    assert [rebuilt(*pair) for pair in pairs] == [original(*pair) for pair in pairs], text


@pytest.mark.parametrize(
    ("seed", "target", "opt"),
    [(1, "elf-x86-64", "-O2"), (5, "elf-x86-64", "-O0"), (3, "pe-x86", "-O2"), (4, "elf-thumb", "-O2")],
)
def test_arithmetic_keeps_its_sizes_and_signs(seed, target, opt):
    verdicts = tangled_verdicts(seed, 50, target, opt, formulas=True)
    assert [verdict.text for verdict in verdicts if not verdict.is_right] == []


RARE_DIVISOR = """
#define DIVISOR ((int)((unsigned)((short)a < 6) >> (a * b >> 11 & 31)) + 1)
__attribute__((noinline)) int rest(int a, int b) { return (a ^ b) % DIVISOR; }
__attribute__((noinline)) int quotient(int a, int b) { return (a ^ b) / DIVISOR; }
int main(int argc, char **argv) { return rest(argc, argc) + quotient(argc, argc); }
"""


@pytest.mark.parametrize("target", ["elf-x86-64", "pe-x86"])
@pytest.mark.parametrize("name", ["rest", "quotient"])
def test_a_division_keeps_its_sign_when_the_divisor_is_nearly_always_one(name, target):
    text = named_text(build_source(RARE_DIVISOR, target, opt="-Os"), name)
    pairs = [(a, b) for a in range(-4, 5) for b in range(-4, 5)]
    rebuilt, original = library(text)[name], library(RARE_DIVISOR)[name]
    assert [rebuilt(*pair) for pair in pairs] == [original(*pair) for pair in pairs], text
