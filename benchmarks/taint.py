"""Taint analysis on planted bugs and their mended twins, and on a real web server."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.programs import in_debian, output_of
from benchmarks.report import Row
from tests.fixtures.builder import SOURCES
from tests.fixtures.symbols import read_symbols

COMPILERS = {"x86-64": "gcc", "ARM64": "aarch64-linux-gnu-gcc", "MIPS": "mips-linux-gnu-gcc"}
BUGS = 11


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for name, compiler in COMPILERS.items():
            for opt in ("-O0", "-O2"):
                found, false = (
                    _bugs(folder, source, compiler, opt) for source in ("planted_bugs", "mended_bugs")
                )
                measured = f"{found} of {BUGS}, and {false} of their twins"
                yield Row(
                    f"Planted bugs, {name} {opt}",
                    "all, and at most 1",
                    measured,
                    found == BUGS and false <= 1,
                )
        paths = _paths(folder, in_debian("mini-httpd") / "usr/sbin/mini_httpd", "execve")
        arguments = sorted({path["argument"] for path in paths if path["source"] == "read"})
        yield Row(
            "mini-httpd, from the request to `execve`", "found", f"arguments {arguments}", bool(arguments)
        )


def _paths(home: str, program: Path, *target: str) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "binloupe", "dataflow", str(program), "paths", *target, "--json"]
    found: list[dict[str, Any]] = json.loads(output_of(*command, BINLOUPE_HOME=home))["paths"]
    return found


def _bugs(folder: str, source: str, compiler: str, opt: str) -> int:
    whole, stripped = Path(folder, "whole"), Path(folder, "stripped")
    output_of(compiler, "-w", opt, "-fno-builtin", "-U_FORTIFY_SOURCE", SOURCES / f"{source}.c", "-o", whole)
    output_of("llvm-strip", whole, "-o", stripped)
    names = {f"sub_{addr:x}": name for name, addr in read_symbols(whole).items()}
    # A stripped MIPS program keeps the names of the functions in its offset table.
    ends = (names.get(last := path["lines"][-1]["function"], last) for path in _paths(folder, stripped))
    return len({found[0] for name in ends if (found := re.match(r"b\d+", name))})
