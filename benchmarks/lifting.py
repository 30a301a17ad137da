"""One instruction of each form in real programs, lifted and on a processor, from the same states."""

import importlib.resources
import shutil
from collections import Counter
from pathlib import Path

from benchmarks.report import Row
from tests.ir.comparing import differences, unmodelled
from tests.ir.forms import Sample, forms_in

_STATES = 3


def _programs() -> list[Path]:
    launchers = importlib.resources.files("distlib")
    paths = [Path(str(launchers / name)) for name in ("w32.exe", "w64.exe", "w64-arm.exe")]
    paths += sorted(Path("/usr").glob("*-linux-gnu*/lib/libstdc++.so.6"))
    return [*paths, *map(Path, filter(None, [shutil.which("git")]))]


def _verdict(sample: Sample) -> str:
    if unmodelled(sample):
        return "have no model"
    results = [differences(sample, seed) for seed in range(_STATES)]
    return "differ" if any(results) else "agree" if {} in results else "cannot be run alone"


def run() -> list[Row]:
    forms = {sample.form: sample for path in _programs() for sample in forms_in(path)}
    verdicts: dict[str, Counter[str]] = {}
    for sample in forms.values():
        if "(bad)" not in sample.text:
            verdicts.setdefault(sample.arch, Counter())[_verdict(sample)] += 1
    return [
        Row(
            f"Forms of instruction, {arch}",
            "none differs",
            ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common()),
            not counts["differ"],
        )
        for arch, counts in verdicts.items()
    ]
