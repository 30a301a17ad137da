"""Pseudocode, compiled for this machine, computes what the source does."""

import ctypes
import random
from pathlib import Path

import pytest

from tests.engines.support import named_text
from tests.fixtures import SOURCES, build
from tests.fixtures.builder import build_for_host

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
# A loop that wrongly never ends must fail the test, not hang it.
PREAMBLE = """
#define NULL 0
#define __rol(x, n) ((unsigned long long)(x) << (n) | (unsigned long long)(x) >> (64 - (n)))
int fuel;
#define while(...) while (--fuel > 0 && (__VA_ARGS__))
#define for(...) for (__VA_ARGS__) if (--fuel <= 0) break; else
#define goto if (--fuel <= 0) return 0; else goto
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory: pytest.TempPathFactory) -> ctypes.CDLL:
    source = (SOURCES / "arithmetic.c").read_text(encoding="utf-8")
    return ctypes.CDLL(str(build_for_host(source, tmp_path_factory.mktemp("original"))))


@pytest.mark.parametrize(
    ("target", "opt"),
    [
        ("elf-x86-64", "-O2"), ("elf-x86-64", "-O0"), ("pe-x86-64", "-O2"), ("pe-x86", "-O2"),
        ("elf-arm64", "-O2"), ("macho-arm64", "-O0"), ("elf-arm", "-O2"), ("elf-thumb", "-O2"),
    ],
)  # fmt: skip
def test_pseudocode_computes_what_the_source_does(
    target: str, opt: str, original: ctypes.CDLL, tmp_path: Path
) -> None:
    fixture = build("arithmetic", target, opt=opt)
    # Pseudocode for a 32-bit processor may keep a pointer in an int.
    names = ON_NUMBERS + ON_MEMORY * target.endswith("64")
    texts = {name: named_text(fixture, name) for name in names}
    rebuilt = ctypes.CDLL(str(build_for_host(PREAMBLE + "\n".join(texts.values()), tmp_path)))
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
