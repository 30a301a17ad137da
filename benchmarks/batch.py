"""A batch over /usr/bin: failures, the gain from a second worker, and how memory and time grow."""

import json
import os
import random
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.diff import COMMAND
from benchmarks.peers import Cost, measure
from benchmarks.report import Row

SOURCE = Path("/usr/bin")


def _batch(source: Path, home: Path, *options: str) -> Cost:
    home.mkdir()
    return measure(
        [*COMMAND, "batch", source, "--out", home / "rows", *options], {"BINLOUPE_HOME": str(home)}
    )


def everything() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        cost = _batch(SOURCE, home := Path(scratch, "home"))
        rows = list(map(json.loads, (home / "rows").read_text().splitlines()))
        environment = os.environ | {"BINLOUPE_HOME": str(home)}
        totals = json.loads(
            subprocess.check_output([*COMMAND, "corpus", "totals", "--json"], env=environment)
        )["totals"]
        stored = (home / "data" / "corpus.sqlite").stat().st_size
        written = (home / "rows").stat().st_size
    statuses = Counter(row["status"] for row in rows)
    analysed = [row["size"] for row in rows if row["status"] == "ok" and "same_as" not in row]
    failed = "".join(f"; {row['path']}: {row['reason']}" for row in rows if row["status"] == "failed")
    measured = f"{statuses['ok']} ok, {statuses['skipped']} skipped, {statuses['failed']} failed{failed}"
    yield Row(f"All of {SOURCE}, with triage", "no failure", measured, not failed)
    measured = (
        f"{len(analysed)} programs of {sum(analysed) / 1e6:.0f} MB in {cost.seconds:.0f} s; "
        f"{totals['functions']:,} functions in a corpus of {stored / 1e6:.0f} MB"
    )
    yield Row("Its cost, on all cores", "", measured, None)
    yield Row("CPU time of the one process that writes", "", f"{cost.own_seconds:.0f} s", None)
    yield Row("Its rows", "", f"{written / 1e6:.1f} MB", None)


def growth() -> Iterator[Row]:
    """The same hundred small programs, once and ten times over. Each copy ends differently, so none is skipped."""
    small = sorted(
        p for p in SOURCE.iterdir() if not p.is_symlink() and p.is_file() and p.stat().st_size < 60_000
    )
    chosen = random.Random(1).sample([p for p in small if p.read_bytes().startswith(b"\x7fELF")], 100)
    with tempfile.TemporaryDirectory() as scratch:
        for copy in range(10):
            (folder := Path(scratch, "files", str(copy))).mkdir(parents=True)
            for path in chosen:
                with Path(shutil.copy(path, folder)).open("ab") as file:
                    file.write(b"%d" % copy)
        alone = _batch(folder, Path(scratch, "alone"), "--workers", "1")
        pair = _batch(folder, Path(scratch, "pair"), "--workers", "2")
        many = _batch(folder.parent, Path(scratch, "many"), "--workers", "2")
    gain = alone.seconds / pair.seconds
    measured = f"{gain:.2f} times: {pair.seconds:.0f} s against {alone.seconds:.0f} s"
    yield Row("Two workers against one, on 100 files", "at least 1.7 times", measured, gain >= 1.7)
    measured = f"{pair.megabytes:.0f} MB and {many.megabytes:.0f} MB"
    yield Row("Peak memory for 100 and 1,000 files", "flat", measured, many.megabytes < 1.15 * pair.megabytes)
    ratio = many.seconds / pair.seconds
    yield Row("Time for 1,000 files against 100", "about 10 times", f"{ratio:.1f} times", ratio < 11)


def run() -> Iterator[Row]:
    yield from everything()
    yield from growth()
