"""Planted stack and decoded strings beside FLOSS, each tool as a whole process from a cold start."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from os import environ
from pathlib import Path

from benchmarks.peers import python_with
from benchmarks.report import Row
from tests.fixtures import build_source
from tests.fixtures.planted import planted_program

FLOSS = "flare-floss==3.2.0"
LEVELS = ("-O0", "-O1", "-O2", "-Os")
GROUPS = {
    "PE": ("pe-x86", "pe-x86-64"),
    "ELF": ("elf-x86", "elf-x86-64"),
    "ARM and Mach-O": ("elf-arm64", "elf-thumb", "macho-arm64", "macho-x86-64"),
}
_FIRST_SEED = 100


def _answer(command: list[str | Path]) -> tuple[dict, float]:
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        done = subprocess.run(
            command, env={**environ, "BINLOUPE_HOME": home}, capture_output=True, check=True
        )
        return json.loads(done.stdout), time.perf_counter() - start


def _ours(path: Path) -> tuple[set[str], float]:
    answer, seconds = _answer([sys.executable, "-m", "binloupe", "strings", path, "--all", "--json"])
    return {row["text"] for row in answer["strings"] if row["kind"] in ("stack", "decoded")}, seconds


def _floss(path: Path) -> tuple[set[str], float]:
    command = [python_with(FLOSS), "-m", "floss", "--quiet", "--json", "--no", "static", "--", path]
    answer, seconds = _answer(command)
    kinds = ("stack_strings", "tight_strings", "decoded_strings")
    return {row["string"] for kind in kinds for row in answer["strings"][kind]}, seconds


def _programs(targets: tuple[str, ...]) -> Iterator[tuple[Path, set[str]]]:
    for seed, level in enumerate(LEVELS, _FIRST_SEED):
        source, planted = planted_program(seed)
        for target in targets:
            yield build_source(source, target, name="planted", opt=level).path, set(planted)


def _score(total: Counter, planted: set[str], found: set[str], seconds: float) -> None:
    # Either tool may report a string with stray letters around it, and has still found it.
    total["found"] += sum(any(text in other for other in found) for text in planted)
    total["other"] += sum(not any(text in other for text in planted) for other in found)
    total["planted"] += len(planted)
    total["seconds"] += seconds


def _recall(total: Counter) -> str:
    return f"{total['found']} of {total['planted']}, and {total['other']} other strings"


def run() -> list[Row]:
    python_with(FLOSS)
    ours, theirs = {group: Counter() for group in GROUPS}, Counter()
    for group, targets in GROUPS.items():
        for path, planted in _programs(targets):
            _score(ours[group], planted, *_ours(path))
            if group == "PE":
                _score(theirs, planted, *_floss(path))
    bar = theirs["found"] / theirs["planted"]
    rows = [Row("Planted strings that FLOSS finds, PE", "", _recall(theirs), None)]
    for group, total in ours.items():
        met = total["found"] / total["planted"] >= bar
        rows.append(Row(f"Planted strings found, {group}", "FLOSS's recall on PE", _recall(total), met))
    mine, peer = ours["PE"]["seconds"], theirs["seconds"]
    speed = f"{peer / mine:.1f} times ({mine:.1f} s against {peer:.0f} s)"
    return [
        *rows,
        Row("Cold `strings --all` on those PE files", "5 times faster than FLOSS", speed, peer / mine >= 5),
    ]
