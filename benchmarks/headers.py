"""Real headers through `declare`, with each size and offset put to the compiler; and how edits grow."""

import hashlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import Row
from binloupe.api import Binary
from binloupe.types.c_types import CType, Named, Record
from binloupe.types.layout import Types
from binloupe.workers.control import Control
from tests.fixtures import build

_ERROR_AT = re.compile(r"^claims:(\d+):\d+: error: (.*)", re.MULTILINE)


class Source(NamedTuple):
    target: str
    compiler: str
    folder: str
    count: int
    prelude: str = ""


SOURCES = [
    Source("elf-x86-64", "gcc", "/usr/include", 55),
    Source("elf-arm", "arm-linux-gnueabihf-gcc", "/usr/arm-linux-gnueabihf/include", 10),
    Source("elf-arm64", "aarch64-linux-gnu-gcc", "/usr/aarch64-linux-gnu/include", 5),
    Source("elf-x86", "i686-linux-gnu-gcc", "/usr/i686-linux-gnu/include", 10),
    Source(
        "pe-x86-64", "x86_64-w64-mingw32-gcc", "/usr/share/mingw-w64/include", 10, "#include <windows.h>\n"
    ),
    Source("pe-x86", "i686-w64-mingw32-gcc", "/usr/share/mingw-w64/include", 10, "#include <windows.h>\n"),
]


def _compile(source: Source, text: str, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [source.compiler, "-w", "-fsyntax-only", *flags, "-x", "c", "-"]
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, input=text, capture_output=True, errors="replace", env=environment)


def _claims(source: Source, path: Path, claims: list[str]) -> dict[int, str]:
    """The compiler's first complaint about each claim that has one, by position."""
    lines = [f'_Static_assert({claim}, "");' for claim in claims]
    printed = _compile(
        source, "\n".join([f'{source.prelude}#include "{path}"', '#line 1 "claims"', *lines])
    ).stderr
    return {int(line) - 1: words for line, words in reversed(_ERROR_AT.findall(printed))}


def _own_tags(source: Source, path: Path) -> list[str]:
    """The structs to which the header itself gives a body, as the compiler's preprocessor shows it."""
    printed = _compile(source, f'{source.prelude}#include "{path}"', "-E").stdout
    parts = re.split(r'^# \d+ "(.*)".*$', printed, flags=re.MULTILINE)
    own = "".join(
        text for file, text in zip(parts[1::2], parts[2::2], strict=True) if Path(file).name == path.name
    )
    return re.findall(r"\b(?:struct|union)\s+(\w*)\s*\{", own)


def chosen(source: Source, part: str) -> Iterator[Path]:
    """Headers that the compiler takes alone and that define a struct, in the order of a hash of their names.

    A file is in one `part` only. Faults were looked for in `tuning`, and the figure is from `unseen`.
    """
    # By name alone, since some packages hold dozens of copies of one header.
    hashed = {
        hashlib.sha256(path.name.encode()).digest(): path for path in sorted(Path(source.folder).rglob("*.h"))
    }
    for key, path in sorted(
        hashed.items(), key=lambda item: hashlib.sha256(source.target.encode() + item[0]).digest()
    ):
        if ("unseen" if key[0] % 2 else "tuning") != part or b"struct" not in path.read_bytes():
            continue
        if _own_tags(source, path) and not _compile(source, f'{source.prelude}#include "{path}"').returncode:
            yield path


@contextmanager
def _fresh(target: str) -> Iterator[Binary]:
    """A program with no types, which is left so."""
    with Binary(build("sample", target).path) as binary:
        yield binary
        if binary.run("inspect", part="types").types:
            binary.undo()


def _facts(types: Types, kind: CType, path: str = "", start: int = 0) -> Iterator[tuple[str, int, int]]:
    for member in types.layout(kind).members:
        name = ".".join(filter(None, (path, member.name)))
        if member.name and member.bits is None:
            yield name, start + member.offset, member.size
        if isinstance(member.type, Record):
            yield from _facts(types, member.type, name, start + member.offset)


def judged(source: Source, path: Path) -> tuple[str, int, list[str]]:
    """Why the header was refused, how many facts the compiler confirmed, and those that it denied."""
    with _fresh(source.target) as binary:
        text = f'#line 1 "{path}"\n' + path.read_text(encoding="utf-8", errors="replace")
        if error := binary.annotate([{"action": "declare", "value": text}]).results[0].error:
            return str(error), 0, []
        types = binary._workspace.current(binary._binary, Control()).types
        names = {*types.definitions, *filter(None, _own_tags(source, path))}
        records = [name for name in sorted(names) if isinstance(types.resolve(Named(name)), Record)]
        wrong = [f"{name} is missing" for name in _own_tags(source, path) if name and name not in records]
        # A name is a tag or a typedef. Of the two spellings, the compiler takes those that are types.
        spellings = [(name, f"{word} {name}") for name in records for word in ("struct", "union", "")]
        refused = _claims(source, path, [f"sizeof(({spelled} *)0)[0] + 1" for _, spelled in spellings])
        claims = []
        for name, spelled in (each for n, each in enumerate(spellings) if n not in refused):
            if not (spelled[0] != " " and f"{name}_" in types.definitions):
                laid = types.layout(Named(name))
                claims += [f"sizeof({spelled}) == {laid.size}", f"_Alignof({spelled}) == {laid.alignment}"]
                claims += [
                    f"__builtin_offsetof({spelled}, {member}) == {offset}"
                    for member, offset, _ in _facts(types, Named(name))
                ]
    complaints = _claims(source, path, claims)
    # A member's name can be a macro by the end of the header, and then nothing is said of it.
    wrong += [claims[n] for n, words in complaints.items() if "static assertion failed" in words]
    return "", len(claims) - len(complaints), wrong


def _seconds(count: int) -> tuple[float, float]:
    """To declare so many types, and to undo that."""
    edits = [
        {
            "action": "declare",
            "value": f"enum e{n} {{ N{n} = 2 }}; struct s{n} {{ struct s{n // 2} *p; int a[N{n // 2}]; }};",
        }
        for n in range(count)
    ]
    with _fresh("elf-x86-64") as binary:
        binary.run("annotate", edits=edits[:1], dry_run=True)
        start = time.process_time()
        assert binary.annotate(edits).applied == count
        declared = time.process_time()
        binary.undo()
        return declared - start, time.process_time() - declared


def run() -> Iterator[Row]:
    results = [
        judged(source, path)
        for source in SOURCES
        if shutil.which(source.compiler)
        for path, _ in zip(chosen(source, "unseen"), range(source.count), strict=False)
    ]
    declared = sum(not refusal for refusal, _, _ in results)
    wrong = sum(bool(denied) for _, _, denied in results)
    confirmed = sum(count for _, count, _ in results)
    yield Row(
        "Real headers that declare", "90%", f"{declared} of {len(results)}", declared >= 0.9 * len(results)
    )
    yield Row("Of those, laid out wrongly", "none", f"{wrong}, with {confirmed:,} facts confirmed", not wrong)
    best = (map(min, *(_seconds(count) for _ in range(3))) for count in (500, 5000))
    for action, few, many in zip(("declare", "undo"), *best, strict=True):
        measured = f"{many / few:.1f} times: {many:.1f} s"
        yield Row(f"`{action}` of 5,000 types against 500", "at most 12 times", measured, many < 12 * few)
