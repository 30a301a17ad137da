"""Compiles pseudocode for this machine, to compare what it computes with what the source does."""

import ctypes
import random
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.decompiler.support import named_text
from tests.fixtures import build_source, tangled
from tests.fixtures.builder import build_for_host

# A loop that wrongly never ends must fail the test, not hang it.
PREAMBLE = """
#define NULL 0
#define __rol(x, n) ((unsigned long long)(x) << (n) | (unsigned long long)(x) >> (64 - (n)))
int fuel = 10000;
#define while(...) while (--fuel > 0 && (__VA_ARGS__))
#define for(...) for (__VA_ARGS__) if (--fuel <= 0) break; else
#define goto switch (--fuel > 0) case 1: goto
"""


class Verdict(NamedTuple):
    text: str
    is_right: bool | None
    """None if the text has an operation or a value that C lacks."""


def library(source: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        return ctypes.CDLL(str(build_for_host(source, Path(folder))))


def tangled_verdicts(
    seed: int, count: int, target: str, opt: str, *, formulas: bool = False
) -> list[Verdict]:
    source = tangled.source(seed, count, formulas=formulas)
    fixture = build_source(source, target, name="tangled", opt=opt)
    texts = {name: named_text(fixture, name) for name in (f"tangle{n}" for n in range(count))}
    plain = {name: text for name, text in texts.items() if not re.search(r"\b(__(?!int128)|g_|sub_)\w", text)}
    original, rebuilt = library(source), library("\n".join([PREAMBLE, tangled.SHARED, *plain.values()]))
    generator = random.Random(seed)
    inputs = [[generator.getrandbits(bits) - (1 << bits - 1) for _ in "ab"] for bits in (4, 9, 17, 32) * 100]

    def outcome(code: ctypes.CDLL, name: str, arguments: list[int]) -> tuple[int, int]:
        ctypes.c_int.in_dll(rebuilt, "fuel").value = 10_000
        tally = ctypes.c_int.in_dll(code, "tally")
        tally.value = arguments[0] ^ arguments[1]
        return code[name](*arguments), tally.value

    def is_right(name: str) -> bool:
        return all(outcome(original, name, pair) == outcome(rebuilt, name, pair) for pair in inputs)

    return [Verdict(text, is_right(name) if name in plain else None) for name, text in texts.items()]
