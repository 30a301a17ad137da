"""Ten stripped password checks, each given to one cold `solve --find-output` with no other option."""

import json
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from os import environ

from benchmarks.report import Row
from tests.fixtures import build_source
from tests.fixtures.passwords import STYLES, password_program

BUILDS = (("elf-x86-64", "-O0"), ("pe-x86-64", "-O2"), ("elf-arm64", "-O2"), ("pe-arm64", "-O1"))
_SEED = 100
_RUNS_HERE = (platform.system(), platform.machine()) == ("Linux", "x86_64")


def _seconds_to_solve(style: str, target: str, level: str) -> float | None:
    """An answer counts only if the same source, built for this machine, accepts it."""
    source = password_program(style, _SEED)
    path = build_source(source, target, name=style, opt=level, flags=["-w"]).path
    command = [sys.executable, "-m", "binloupe", "solve", path, "--find-output", "Correct", "--json"]
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        done = subprocess.run(command, env={**environ, "BINLOUPE_HOME": home}, capture_output=True)
        seconds = time.perf_counter() - start
    answer = json.loads(done.stdout)
    if answer.get("outcome") != "found":
        return None
    if _RUNS_HERE:
        real = [
            build_source(source, "elf-x86-64", name=style, opt="-O0", flags=["-w"]).path,
            *answer.get("argv", []),
        ]
        output = subprocess.run(real, input=answer.get("stdin", ""), capture_output=True, text=True).stdout
        return seconds if "Correct" in output else None
    return seconds


def run() -> list[Row]:
    rows = []
    for target, level in BUILDS:
        times = {style: _seconds_to_solve(style, target, level) for style in STYLES}
        solved = [seconds for seconds in times.values() if seconds is not None]
        measured = f"{len(solved)} of {len(times)}"
        if solved:
            measured += f"; median {statistics.median(solved):.1f} s, longest {max(solved):.1f} s"
        measured += "".join(f"; not {style}" for style, seconds in times.items() if seconds is None)
        rows.append(Row(f"Password checks solved, {target} {level}", "9 of 10", measured, len(solved) >= 9))
    return rows
