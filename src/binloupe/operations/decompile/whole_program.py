"""Every function of a program as one C file."""

import re
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import astuple

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.pseudocode import Global, Pseudocode
from binloupe.model.text import one_line, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row
from binloupe.queries.pseudocode import pseudocode_of_each
from binloupe.queries.sweep import Sweep, has_pseudocode
from binloupe.store.destination import Destination
from binloupe.store.program import StoredFunction
from binloupe.types.printing import header
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import naming

_INFERRED = re.compile(r"struct s\d+\b")


class Verdicts(Row, kw_only=True):
    """How many functions have each."""

    agrees: int
    differs: int
    untested: int
    failed: int

    def __str__(self) -> str:
        counts = [(name, getattr(self, name)) for name in self.__struct_fields__]
        listed = ", ".join(f"{name} {count:,}" for name, count in counts)
        return f"{sum(count for _, count in counts):,} functions: {listed}"


def destination(call: Call, out: str, *, force: bool) -> Destination:
    path, source = resolve(out), call.binary.source
    with naming(out):
        call.workspace.policy.check(path)
        if path == source.path or (path.exists() and source.path.exists() and path.samefile(source.path)):
            raise BinloupeError(Code.BAD_ARGUMENT, "out must not be the program itself.")
        if not path.parent.is_dir() and not path.exists():
            raise BinloupeError(Code.STORAGE, "Cannot create it: its folder does not exist.")
        if call.paged and (force or (path.exists() and not path.is_file())):
            raise BinloupeError(
                Code.CONFLICT, "A server replaces only an earlier C file of the same program."
            )
    mark = _first_line(call).encode()
    place = path if call.paged else Path(out).expanduser()
    return Destination(place, f"{call.binary.name} as C", lambda file: file.read(len(mark)) == mark, force)


def _first_line(call: Call) -> str:
    return f"// Decompiled by binloupe, from the file with SHA-256 {call.binary.source.sha256}"


def write(call: Call, file: BinaryIO, limit: float, code_page: str) -> tuple[Verdicts, list[str]]:
    """With the names of the functions that failed. Only the declarations are held in memory."""
    functions = list(filter(has_pseudocode, call.program.functions()))
    sweep = Sweep(call, functions, partial(pseudocode_of_each, limit=limit, code_page=code_page))
    counts, failed = Counter[str](), list[str]()
    prototypes: list[str] = []
    uses: dict[int, Counter[Global]] = defaultdict(Counter)
    spellings: dict[int | str, str] = {}
    with tempfile.TemporaryFile(dir=call.workspace.cache.root) as bodies:
        for function, found in sweep.each(f"Decompiling {len(functions):,} functions"):
            if isinstance(found, BinloupeError):
                failed.append(call.names.of_function(function))
                _put(bodies, ["", _comment(f"{function.addr:#x}  {failed[-1]} is missing. {found.message}")])
                continue
            counts[found.check.verdict if found.check else "untested"] += 1
            prototypes.append(f"{_INFERRED.sub('void', found.prototype)};")
            for each in found.globals:
                uses[each.addr][each] += 1
            spans = ((line, span) for line in found.lines for span in line.spans if span.kind == "global")
            spellings |= {span.ref: line.text[span.start : span.end] for line, span in spans}
            _put(bodies, _function(function, found))
        verdicts = Verdicts(
            agrees=counts["agrees"],
            differs=counts["differs"],
            untested=counts["untested"],
            failed=len(failed),
        )
        types = header(call.program.annotations.at("declaration")).splitlines()
        variables = [_declared(call, uses[addr], spellings[addr]) for addr in sorted(uses)]
        _put(file, [_first_line(call), _comment(call.binary.name)])
        for title, lines in (("Types", types), ("Globals", variables), ("Prototypes", prototypes)):
            _put(file, ["", f"// {title}", *lines] if lines else [])
        bodies.seek(0)
        shutil.copyfileobj(bodies, file)
        _put(file, ["", f"// {verdicts}"])
    return verdicts, failed


def _function(function: StoredFunction, code: Pseudocode) -> Iterator[str]:
    yield from ("", f"// {function.addr:#x}  {code.check}")
    yield from (_comment(f"Warning: {warning}") for warning in code.warnings)
    yield from (line.text for line in code.lines)


def _declared(call: Call, uses: Counter[Global], name: str) -> str:
    """With the type that most functions give it, and its first value if the file has one."""
    addr, before, after, size = astuple(uses.most_common(1)[0][0])
    text = _INFERRED.sub("void", before) + name + after
    memory = call.program.memory
    if addr in call.program.import_slots:
        return f"extern {text};"
    if size and memory.file_offset(addr) is not None and (value := memory.integer(addr, size)):
        text += f" = {value:#x}" if value > 9 else f" = {value}"
    return f"{text};  // {addr:#x}"


def _comment(text: str) -> str:
    # A backslash at the end would draw the next line into the comment.
    return f"// {shorten(one_line(text), 400)}".rstrip("\\")


def _put(file: BinaryIO, lines: Iterable[str]) -> None:
    file.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
