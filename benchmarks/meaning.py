"""Whether the pseudocode of random functions, compiled again, computes what their source does."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.report import Row
from tests.engines.meaning import tangled_verdicts

TARGETS = ("elf-x86-64", "pe-x86", "elf-arm64", "elf-thumb")
LEVELS = ("-O0", "-O2", "-Os")
FUNCTIONS = 20
FIRST_SEED = 1000


def run() -> Iterator[Row]:
    for number, target in enumerate(TARGETS):
        verdicts = Counter(
            verdict.is_right
            for seed, level in enumerate(LEVELS, FIRST_SEED + len(LEVELS) * number)
            for verdict in tangled_verdicts(seed, FUNCTIONS, target, level)
        )
        measured = f"{verdicts[True]} right, {verdicts[False]} wrong, {verdicts[None]} not plain C"
        yield Row(f"Random functions, {target}", "none wrong", measured, not verdicts[False])
