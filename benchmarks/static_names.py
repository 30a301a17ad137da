"""Names of the C library's routines in stripped static programs, against the symbols that they had.

It counts the calls that a program's own code makes to the 50 routines that it calls most. A name is right if it is
one of the function's symbols, less what only tells versions of one routine apart (`_VERSIONS`).
"""

import re
import shutil
from collections import Counter
from functools import cache
from pathlib import Path

from elftools.elf.elffile import ELFFile

from benchmarks.peers import CACHE
from benchmarks.programs import Unavailable, output_of, stripped
from benchmarks.report import Row
from benchmarks.substituting.projects import TUNED_ON, UNSEEN, Project
from binloupe.model.image import LoadOptions
from binloupe.model.index import RefKind
from binloupe.workers.control import Control
from binloupe.workspace.workspace import Workspace

NAMED, WRONG, COMMONEST = 0.8, 0.01, 50
COMPILERS = {"glibc": "gcc", "musl": "musl-gcc"}
_VERSIONS = re.compile(r"^_+(?:isoc\d\d_|libc_|IO_)?|64$|_unlocked$")
_TWINS = {
    "getc": "fgetc", "putc": "fputc", "strtoll": "strtol", "strtoull": "strtoul", "fseeko": "fseek", "ftello": "ftell",
}  # fmt: skip


def _plain(name: str) -> str:
    return _TWINS.get(bare := _VERSIONS.sub("", name), bare)


def built(project: Project, compiler: str) -> Path:
    path = CACHE / f"static-{project.name}-{compiler}"
    if not path.exists():
        flags = [flag.replace("-I", f"-I{project.root()}/") for flag in project.flags.split()]
        output_of(compiler, "-O1", "-w", "-static", *flags, *project.files(), "-lm", "-o", path)
    return path


@cache
def _library_symbols(compiler: str) -> set[tuple[str, int]]:
    """With their sizes, since a program may use a name too. The linker's trace says which archive it reads."""
    (CACHE / "empty.c").write_text("int main(void) { return 0; }")
    inputs = output_of(compiler, "-static", "-Wl,--trace", "empty.c", "-o", "empty").split()
    listing = output_of("readelf", "-sW", next(name for name in inputs if name.endswith("/libc.a")))
    return {(name, int(size, 0)) for size, name in re.findall(r"(\w+) I?FUNC +\w+ +\w+ +\d+ (\S+)", listing)}


def calls(path: Path, compiler: str) -> Counter[tuple[frozenset[str], str]]:
    """By the true names of each routine, and the name that it was given."""
    library, names, own = _library_symbols(compiler), dict[int, set[str]](), set[int]()
    with path.open("rb") as file:
        for symbol in ELFFile(file).get_section_by_name(".symtab").iter_symbols():
            if (symbol.name, symbol["st_size"]) in library:
                names.setdefault(symbol["st_value"], set()).add(symbol.name)
            elif symbol["st_info"]["type"] == "STT_FUNC":
                own.add(symbol["st_value"])
    with Workspace(scratch=CACHE / "static-names") as workspace:
        program = workspace.open(stripped(path), LoadOptions(), Control()).program
        found = Counter[tuple[frozenset[str], str]]()
        for _, target, kind, owner in program.references_from(0, 1 << 62):
            callee = program.function(target) if kind <= RefKind.JUMP else None
            if callee and owner in own:
                true = names.get(target) or names.get(callee.target, set())
                if true or callee.name:
                    found[frozenset(true), callee.name or ""] += 1
    shutil.rmtree(CACHE / "static-names")
    return found


def tally(found: Counter[tuple[frozenset[str], str]]) -> Counter[str]:
    """Wrong names are counted among all calls, not only among those to the commonest."""
    counts = Counter[str]()
    for rank, ((true, given), count) in enumerate(found.most_common()):
        is_right = _plain(given) in map(_plain, true)
        counts.update(all=count * (rank < COMMONEST), right=count * (is_right and rank < COMMONEST))
        counts.update(named=count * bool(given), wrong=count * bool(given and not is_right))
    return counts


def run() -> list[Row]:
    rows = []
    for library, compiler in COMPILERS.items():
        for projects in (TUNED_ON, UNSEEN):
            measure = f"Calls named, static {library}: {', '.join(project.name for project in projects)}"
            try:
                counts = sum(
                    (tally(calls(built(project, compiler), compiler)) for project in projects), Counter()
                )
            except Unavailable as reason:
                rows.append(Row(measure, "", f"not measured: {reason}", None))
                continue
            named, wrong = counts["right"] / counts["all"], counts["wrong"] / max(counts["named"], 1)
            measured = f"{named:.1%} of {counts['all']:,}; {wrong:.2%} wrong"
            rows.append(
                Row(measure, f"{NAMED:.0%}; under {WRONG:.0%}", measured, named >= NAMED and wrong < WRONG)
            )
    return rows
