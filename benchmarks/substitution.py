"""Whether real programs still pass their tests with compiled pseudocode in the place of their functions."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.report import Row
from benchmarks.substituting.builds import COMPILERS, LEVELS, TARGETS, Build
from benchmarks.substituting.projects import TUNED_ON, UNSEEN, Project
from benchmarks.substituting.trial import Result, Trial

SEED, MOST_FUNCTIONS = 2027, 80


def builds(project: Project) -> Iterator[Build]:
    """A few for each processor, so that the programs together have every compiler and level on each."""
    settings = list(product(COMPILERS, LEVELS))
    first = TUNED_ON[::-1].index(TUNED_ON[0] if project in UNSEEN else project)
    for position, processor in enumerate(TARGETS, first):
        for step in (0, 4, 2)[: 2 + (project in UNSEEN)]:
            yield Build(project, processor, *settings[(position + step) % len(settings)])


def results(build: Build) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        return list(Trial(build, Path(folder)).run(MOST_FUNCTIONS, SEED))


def rows(label: str, found: list[Result]) -> Iterator[Row]:
    count = Counter(result.outcome for result in found)
    run, silent = count["same"] + count["wrong"], sum(r.outcome == "wrong" and not r.is_warned for r in found)
    measured = (
        f"{count['same'] / run:.1%} of {run:,}; {count['wrong']} wrong, {silent} of them with no warning"
    )
    yield Row(
        f"Same behaviour, {label}",
        "99.5%, none wrong unwarned",
        measured,
        count["same"] >= 0.995 * run and not silent,
    )
    yield Row(
        f"`--standalone` compiles, {label}",
        "98%",
        f"{run / len(found):.1%} of {len(found):,}",
        run >= 0.98 * len(found),
    )


def run() -> Iterator[Row]:
    for projects in (TUNED_ON, UNSEEN):
        found = [result for project in projects for build in builds(project) for result in results(build)]
        yield from rows(", ".join(project.name for project in projects), found)
