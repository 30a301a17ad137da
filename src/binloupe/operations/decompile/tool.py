"""Functions as C."""

import io
from typing import Annotated, NamedTuple

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.pseudocode import Check, Verdict
from binloupe.model.text import one_line, shorten
from binloupe.operations.decompile import whole_program
from binloupe.operations.decompile.whole_program import Verdicts
from binloupe.operations.framework.call import Call, pieces
from binloupe.operations.framework.messages import (
    PagedRequest,
    PagedResult,
    Problem,
    Row,
    Target,
    about,
    command_only,
)
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, View
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.queries.targets import find_function
from binloupe.workspace.prefetch import callees

_MOST_TARGETS = 20


class Decompile(PagedRequest, kw_only=True, frozen=True):
    target: Target = ""
    targets: Annotated[tuple[str, ...], Meta(description="Several at once", max_length=_MOST_TARGETS)] = ()
    addresses: Annotated[bool, about("Give each line's instruction addresses")] = False
    standalone: Annotated[bool, about("A C file that gcc compiles alone")] = False
    code_page: Annotated[str, about("For literals that are not UTF-8: 1251, gbk")] = ""
    time_limit: Annotated[float, Meta(description="Seconds for each function", ge=0, le=86400)] = 0
    all: Annotated[bool, about("The whole program")] = False
    out: Annotated[str, about("With all, write this C file")] = ""
    force: Annotated[bool, command_only("Replace that file, whatever it holds")] = False

    @property
    def writes(self) -> bool:
        return bool(self.out)


class Decompiled(Row, kw_only=True):
    addr: str | None = None
    name: str
    check: Verdict | None = None
    """What came of running the C and the instructions from the same made-up states."""
    reached: float | None = None
    """The share of its blocks that the check compared."""
    error: Problem | None = None


class LineRow(Row, kw_only=True):
    line: int
    """Counted from 1, over all pages."""
    addrs: list[str]


class Decompilation(PagedResult, kw_only=True):
    code: str = ""
    functions: list[Decompiled] = []
    lines: list[LineRow] | UnsetType = UNSET
    verdicts: Verdicts | UnsetType = UNSET
    path: str | UnsetType = UNSET

    def present(self) -> list[View]:
        return [Source(self.code, "c") if self.path is UNSET else f"{self.path} has {self.verdicts}."]

    def remarks(self) -> list[str]:
        checks = [(row.name, Check(row.check, row.reached or 0)) for row in self.functions if row.check]
        return [f"{f'{name}: ' * (len(checks) > 1)}{check}" for name, check in checks]


class _Whole(NamedTuple):
    functions: list[Decompiled]
    warnings: list[str]
    pieces: list[tuple[str, LineRow | None]]
    verdicts: Verdicts | UnsetType = UNSET


def decompile(call: Call, request: Decompile) -> Decompilation:
    """Decompile functions to C pseudocode. Unnamed functions are sub_<address> and unnamed globals g_<address>;
    both work as targets in every tool."""
    targets = [request.target, *request.targets] if request.target else list(request.targets)
    if request.all and (targets or request.standalone or request.addresses):
        raise BinloupeError(Code.BAD_ARGUMENT, "all takes no target, and neither standalone nor addresses.")
    if request.out:
        return _written(call, request)
    if not targets and not request.all:
        raise BinloupeError(Code.BAD_ARGUMENT, "Give a target to decompile.", "Try main, or entry.")
    if request.standalone and len(targets) > 1:
        raise BinloupeError(Code.BAD_ARGUMENT, "A standalone file holds one function.", "Give one target.")
    # A first page is made afresh, so that a function that failed gets another try.
    whole = call.remember(
        lambda: _of_program(call, request) if request.all else _of_targets(call, request, targets),
        reuse=bool(request.cursor),
    )
    result = Decompilation(functions=whole.functions, warnings=list(whole.warnings), verdicts=whole.verdicts)
    page = call.fill(result, whole.pieces, lambda piece: piece if piece[1] else piece[0])
    result.code = "".join(piece if isinstance(piece, str) else piece[0] for piece in page)
    if request.addresses:
        result.lines = [piece[1] for piece in page if not isinstance(piece, str) and piece[1]]
    return result


def _codec(code_page: str) -> str:
    name = code_page.strip().lower()
    name = f"cp{name}" if name.isdigit() else name
    try:
        if name and b"A z".decode(name) != "A z":
            raise LookupError
    except (LookupError, ValueError):
        raise BinloupeError(
            Code.BAD_ARGUMENT,
            f"{shorten(code_page, 40)!r} is not a code page.",
            "Try 1251, 936 or shift_jis.",
        ) from None
    return name


def _written(call: Call, request: Decompile) -> Decompilation:
    if not request.all:
        raise BinloupeError(Code.BAD_ARGUMENT, "out is for the whole program.", "Add all.")
    destination = whole_program.destination(call, request.out, force=request.force)
    with destination.open() as file:
        verdicts, failed = whole_program.write(call, file, request.time_limit, _codec(request.code_page))
    return Decompilation(verdicts=verdicts, path=one_line(str(destination.path)), warnings=_missing(failed))


def _of_program(call: Call, request: Decompile) -> _Whole:
    file = io.BytesIO()
    verdicts, failed = whole_program.write(call, file, request.time_limit, _codec(request.code_page))
    lines = file.getvalue().decode().removesuffix("\n").split("\n")
    return _Whole([], _missing(failed), [(piece, None) for line in lines for piece in pieces(line)], verdicts)


def _missing(names: list[str]) -> list[str]:
    listed = shorten(", ".join(names), 300)
    return [f"These could not be decompiled, and a comment says why: {listed}."] if names else []


def _of_targets(call: Call, request: Decompile, targets: list[str]) -> _Whole:
    whole = _Whole([], [], [])
    lines: list[tuple[str, list[int]]] = []
    errors = []
    # A file that is to be compiled needs the bytes as they are.
    code_page = "" if request.standalone else _codec(request.code_page)
    done: list[int] = []
    for target in targets:
        entry = Decompiled(name=shorten(target, 60))
        try:
            function = find_function(call, target)
            if function.addr in done:
                continue
            entry = Decompiled(addr=hex(function.addr), name=shorten(call.names.of_function(function), 60))
            hints = replace(call.program.hints(function.addr), code_page=code_page)
            pseudocode = pseudocode_of(
                call,
                function,
                limit=request.time_limit,
                standalone=request.standalone,
                hints=hints,
            )
        except BinloupeError as error:
            call.control.check()
            errors.append(error)
            entry.error = Problem(code=error.code, message=shorten(Problem.of(error).message, 120))
            whole.warnings.append(f"{entry.name} is missing ({error.code}). Ask for it alone to see why.")
        else:
            lines += [("", [])] * bool(done) + [(line.text, line.addrs) for line in pseudocode.lines]
            whole.warnings.extend(shorten(f"{entry.name}: {text}", 250) for text in pseudocode.warnings[:3])
            done.append(function.addr)
            if pseudocode.check:
                entry.check, entry.reached = pseudocode.check.verdict, pseudocode.check.reached
        whole.functions.append(entry)
    if not done:
        raise errors[0]
    call.workspace.expect(call.binary, callees(call.program, done[0]))
    for number, (text, addrs) in enumerate(lines, 1):
        mapped = (
            LineRow(line=number, addrs=list(map(hex, addrs[:64]))) if request.addresses and addrs else None
        )
        first, *rest = pieces(f"{text}  // {addrs[0]:#x}" if mapped else text)
        whole.pieces.extend([(first, mapped), *((piece, None) for piece in rest)])
    return whole


OPERATION = Operation(decompile, "decompile", ("targets",), read_only=False, decompiles=True)
