"""Runs benchmarks by name, or all of them, and prints one Markdown table."""

import argparse
import compileall
import importlib
import os
import pkgutil
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import binloupe
from benchmarks.programs import Unavailable
from benchmarks.report import Row

VERDICTS = {True: "met", False: "missed", None: ""}


def _rows(name: str) -> Iterator[Row]:
    try:
        yield from importlib.import_module(f"benchmarks.{name}").run()
    except Unavailable as reason:
        yield Row(name, "", f"not measured: {reason}", None)


def main() -> int:
    folder = Path(__file__).parent
    names = [
        module.name
        for module in pkgutil.iter_modules([str(folder)])
        if not module.ispkg and "\ndef run(" in (folder / f"{module.name}.py").read_text(encoding="utf-8")
    ]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names)}")
    chosen = parser.parse_args().names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))}")
    # An installed package has its bytecode, and so do the peers.
    compileall.compile_dir(Path(binloupe.__file__).parent, quiet=1)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Measure | Target | Measured | |\n|---|---|---|---|")
    missed = False
    for name in chosen:
        for row in _rows(name):
            print(f"| {row.measure} | {row.target} | {row.measured} | {VERDICTS[row.met]} |", flush=True)
            missed |= row.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
