"""Whether the pseudocode of random functions, compiled again, computes what their source does."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, product

from benchmarks.report import Row
from tests.decompiler.meaning import tangled_verdicts

TARGETS = ("elf-x86-64", "pe-x86", "elf-arm64", "elf-thumb")
LEVELS = ("-O0", "-O2", "-Os")
FUNCTIONS = {"control flow": 20, "arithmetic": 100}
FIRST_SEED = 2000


def run() -> Iterator[Row]:
    seeds = count(FIRST_SEED)
    for (kind, size), target in product(FUNCTIONS.items(), TARGETS):
        verdicts = Counter(
            verdict.is_right
            for level in LEVELS
            for verdict in tangled_verdicts(next(seeds), size, target, level, formulas=kind == "arithmetic")
        )
        measured = f"{verdicts[True]} right, {verdicts[False]} wrong, {verdicts[None]} not plain C"
        yield Row(f"Random {kind}, {target}", "none wrong", measured, not verdicts[False])
