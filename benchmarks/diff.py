"""Matching the functions of two stripped builds, judged by the symbols that they had.

The builds are the libraries that `BINLOUPE_BENCHMARK_BUILDS` lists, oldest first and split as PATH is, or else
those of the Pythons that are installed beside this one. Each is compared with the next.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.peers import measure
from benchmarks.programs import Unavailable, output_of, stripped
from benchmarks.report import Row

COMMAND = [sys.executable, "-m", "binloupe"]
_COPY_SUFFIX = re.compile(r"\.(isra|constprop|lto_priv)|\.\d+")


def _builds() -> list[Path]:
    if listed := os.environ.get("BINLOUPE_BENCHMARK_BUILDS"):
        return list(map(Path, listed.split(os.pathsep)))
    found = Path(sys.base_prefix).parent.glob("*/lib/libpython3.1?.so.1.0")
    if len(builds := sorted(found, key=lambda path: path.name)) < 2:
        raise Unavailable("needs two builds of a library; set BINLOUPE_BENCHMARK_BUILDS")
    return builds


def names_in(path: Path) -> dict[int, set[str]]:
    names = defaultdict(set)
    for addr, name in re.findall(r"^(\w+) [tTwWi] (\S+)$", output_of("nm", path), re.MULTILINE):
        if ".cold" not in name:
            names[int(addr, 16)].add(_COPY_SUFFIX.sub("", name))
    return names


def _compared(old: Path, new: Path) -> Iterator[Row]:
    copies, pairs = [stripped(old), stripped(new)], []
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        indexing = sum(
            measure([*COMMAND, "functions", path], {"BINLOUPE_HOME": first}).seconds for path in copies
        )
        seconds = measure([*COMMAND, "diff", *copies], {"BINLOUPE_HOME": second}).seconds
        for part, field in (("changes", "changed"), ("unchanged", "unchanged")):
            command = [*COMMAND, "diff", *copies, "--part", part, "--json"]
            rows = json.loads(subprocess.check_output(command, env=os.environ | {"BINLOUPE_HOME": second}))[
                field
            ]
            pairs += [(int(row["old_addr"], 16), int(row["new_addr"], 16)) for row in rows]
    before, after = names_in(old), names_in(new)
    common = set().union(*before.values()) & set().union(*after.values())
    right = sum(bool(before[a] & after[b]) for a, b in pairs)
    # Where each name is in one build only, the symbols cannot tell a renamed function from a mistake.
    judged = sum(bool((before[a] | after[b]) & common) for a, b in pairs)
    recall = right / sum(bool(names & common) for names in before.values())
    label = f"{old.name.partition('.so')[0]} and {new.name.partition('.so')[0]}"
    measured = (
        f"{right / judged:.1%} and {recall:.1%}; {right / len(pairs):.1%} if every renaming is an error"
    )
    yield Row(
        f"Precision and recall: {label}", "98% and 90%", measured, right / judged >= 0.98 and recall >= 0.9
    )
    measured = f"{seconds / indexing:.1f} times: {seconds:.1f} s against {indexing:.1f} s"
    yield Row(
        f"A cold diff against indexing both: {label}", "at most 3 times", measured, seconds <= 3 * indexing
    )


def run() -> Iterator[Row]:
    for old, new in pairwise(_builds()):
        yield from _compared(old, new)
