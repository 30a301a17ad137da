"""Literal arguments in Go and Rust, judged by the compilers' own assembly listings, and Go's unknown registers."""

import ast
import random
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.programs import Unavailable, output_of
from benchmarks.report import Row
from binloupe.decompiler.c.literals import quote
from binloupe.decompiler.decompile import Decompiler
from binloupe.store.program import Program
from tests.decompiler.support import stored, text_of

SEED, FUNCTIONS, LARGEST = 15, 300, 3000
GO_PROGRAM, GO_PACKAGES = (
    "cmd/gofmt",
    ("cmd/gofmt", "flag", "go/parser", "go/printer", "regexp/syntax", "time", "os"),
)
CRATES, REGISTRY = ("json", "pico-args", "semver"), Path("/usr/share/cargo/registry")
"""From Debian's `librust-…-dev` packages."""
_GO_ARGUMENTS = ("AX", "BX", "CX", "DI", "SI", "R8", "R9", "R10", "R11")
_RUST_ARGUMENTS = {"rdi": "esi", "rsi": "edx", "rdx": "ecx", "rcx": "r8d", "r8": "r9d"}
Literals = defaultdict[str, list[str]]


def _passed(events: Iterator[tuple[str, ...]], following: dict[str, str]) -> Literals:
    """The literals that are in one register at a call, with their length in the next."""
    found, function, held = Literals(list), "", dict[str, str]()
    for kind, *words in events:
        if kind == "set":
            held[words[0]] = words[1]
            continue
        for register, text in held.items() if kind == "call" else ():
            if text[:1] == "=" and held.get(following.get(register, "")) == f"${len(text.encode()) - 1}":
                found[function].append(text[1:])
        function, held = words[0] if kind == "function" else function, {}
    return found


def _go_events(listing: str) -> Iterator[tuple[str, ...]]:
    for line in listing.splitlines():
        if head := re.match(r"(\S+) STEXT", line):
            yield "function", head[1]
        elif step := re.match(r"\t0x\w+ \d+ \(.*?\)\t(\w+)(?:\t(.*), (\w+)$)?", line):
            literal = re.fullmatch(r'go[.:]string\.("(?:\\.|[^"\\])*")\(SB\)', step[2] or "")
            if step[1] == "CALL" or step[1].startswith(("J", "RET")):
                yield ("call" if step[1] == "CALL" else "branch",)
            elif step[3]:
                yield "set", step[3], f"={ast.literal_eval(literal[1])}" if literal else step[2]


def _rust_events(listing: str) -> Iterator[tuple[str, ...]]:
    texts = dict(re.findall(r'^(\.L\S+):\n\t\.ascii\t(".*")$', listing, re.MULTILINE))
    for line in listing.splitlines():
        if head := re.match(r'"?([A-Za-z_]\S*?)"?:$', line):
            yield "function", head[1]
        elif re.match(r"\t(?:callq|jmpq?\t[^.])", line):
            yield ("call",)
        elif re.match(r"\tj|\tret|\.LBB", line):
            yield ("branch",)
        elif step := re.match(r"\t\w+\t(.*), %(\w+)$", line):
            text = texts.get(step[1].removesuffix("(%rip)"))
            yield (
                "set",
                step[2],
                "=" + ast.literal_eval(f"b{text}").decode(errors="replace") if text else step[1],
            )


def _shown(program: Program, literals: Literals) -> list[bool]:
    decompiler, results = Decompiler(program), []
    symbols = {name.raw or name.name: name.addr for name in program.names()}
    for name, texts in literals.items():
        function = program.function(symbols.get(name, -1))
        if function and function.instructions <= LARGEST:
            code = text_of(decompiler.decompile(function.addr))
            results += [quote(text) in code for text in texts]
    return results


def _share(language: str, shown: list[bool]) -> Row:
    share = sum(shown) / len(shown)
    return Row(
        f"{language}: calls whose literal shows exactly",
        "95%",
        f"{share:.1%} of {len(shown):,}",
        share >= 0.95,
    )


def _go(folder: Path) -> Iterator[Row]:
    flags = [f"-gcflags={package}=-S" for package in GO_PACKAGES]
    command = ["go", "build", *flags, "-ldflags=-s -w", "-o", folder / "go", GO_PROGRAM]
    listing = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    program = stored((folder / "go").read_bytes())
    following = dict(pairwise(_GO_ARGUMENTS))
    yield _share("Go", _shown(program, _passed(_go_events(listing), following)))
    functions = [
        f
        for f in program.functions()
        if f.blocks and f.parent is None and f.target is None and f.instructions <= LARGEST
    ]
    decompiler = Decompiler(program)
    codes = [decompiler.decompile(f.addr) for f in random.Random(SEED).sample(functions, FUNCTIONS)]
    foreign = sum(any(variable.name.startswith("in_") for variable in code.variables) for code in codes)
    yield Row(
        "Go functions with an `in_` register",
        "under 2%",
        f"{foreign} of {FUNCTIONS}",
        foreign < 0.02 * FUNCTIONS,
    )
    warned = sum(bool(code.warnings) or code.check.verdict == "differs" for code in codes)
    yield Row("Go functions with a warning", "", f"{warned} of {FUNCTIONS}", None)


def _rust(folder: Path) -> Row:
    shown = []
    for crate in CRATES:
        if not (source := next(REGISTRY.glob(f"{crate}-[0-9]*/src/lib.rs"), None)):
            raise Unavailable(f"needs librust-{crate}-dev")
        name = crate.replace("-", "_")
        options = [
            "-O",
            "--edition=2018",
            "--cap-lints=allow",
            "--crate-type=dylib",
            "-Ccodegen-units=1",
            "--emit=asm,link",
        ]
        output_of(
            "rustc", *options, f"--crate-name={name}", '--cfg=feature="std"', "--out-dir", folder, source
        )
        events = _rust_events((folder / f"{name}.s").read_text(encoding="utf-8"))
        shown += _shown(stored((folder / f"lib{name}.so").read_bytes()), _passed(events, _RUST_ARGUMENTS))
    return _share("Rust", shown)


def run() -> Iterator[Row]:
    if not all(map(shutil.which, ("go", "rustc"))):
        raise Unavailable("needs go and rustc")
    with tempfile.TemporaryDirectory() as folder:
        yield from _go(Path(folder))
        yield _rust(Path(folder))
