"""Where a value comes from, and where it goes."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from binloupe.analysis.dataflow.def_use import Function
from binloupe.analysis.dataflow.values import Values
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.flow import Term
from binloupe.model.text import quoted, shorten
from binloupe.operations.dataflow import call_sites, slices, taint
from binloupe.operations.dataflow.call_sites import Possible
from binloupe.operations.dataflow.functions import LineRow, OutOfTime, Reader
from binloupe.operations.dataflow.sarif import sarif
from binloupe.operations.dataflow.taint import PathRow, Question
from binloupe.operations.framework.call import Call, pieces
from binloupe.operations.framework.messages import PagedRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, View, facts, table_of
from binloupe.queries.function_metrics import instructions_of
from binloupe.queries.targets import fail, find_address, find_function

_LISTS = ("lines", "values", "variables", "constants", "paths")
_DEPTH_OF_VALUES, _SECONDS = 3, 120
_FIELD_OF = {"values": "values", "paths": "paths", "facts": "variables"}


class Dataflow(PagedRequest, kw_only=True, frozen=True):
    kind: Literal["backward", "forward", "definitions", "data", "control", "values", "paths", "facts"]
    target: Annotated[str, about("A function, or an address in one for its line")] = ""
    variable: str = ""
    argument: Annotated[int, Meta(description="From 1, for values and paths", ge=0)] = 0
    depth: Annotated[Annotated[int, Meta(ge=0, le=16)] | None, about("Most calls to follow")] = None
    all: Annotated[bool, about("Also safe paths, and those of unknown origin")] = False
    sarif: bool = False
    time_limit: Annotated[float, Meta(ge=0, le=86400)] = 0


class VariableRow(Row, kw_only=True):
    name: str
    type: str
    place: str = ""
    constant: str = ""
    """Its value, if it is only ever given one."""


class Constant(Row, kw_only=True):
    value: str
    addr: str
    uses: int


class Flows(PagedResult, kw_only=True):
    prototype: str | UnsetType = UNSET
    convention: str | UnsetType = UNSET
    lines: list[LineRow] | UnsetType = UNSET
    values: list[Possible] | UnsetType = UNSET
    paths: list[PathRow] | UnsetType = UNSET
    variables: list[VariableRow] | UnsetType = UNSET
    constants: list[Constant] | UnsetType = UNSET
    sarif: str | UnsetType = UNSET

    def present(self) -> list[View]:
        if self.sarif is not UNSET:
            return [Source(self.sarif, "text")]
        views: list[View] = []
        if self.prototype:
            views.append(facts([("prototype", self.prototype), ("convention", self.convention)]))
        for path in self.paths or ():
            views += [str(path), table_of(path.lines), *[facts(path.evidence())] * bool(path.evidence())]
        tables = (rows for name in _LISTS[:-1] if (rows := getattr(self, name)))
        return [*views, *map(table_of, tables)] or ["(none)"]


def dataflow(call: Call, request: Dataflow) -> Flows:
    """Run taint analysis, or slice pseudocode. Kinds are backward, forward: a slice. definitions: reaching
    definitions. data, control: dependences. values: of a function's or import's arguments at each call, or of a
    variable at a line. paths: taint from input sources to target, or to all risky sinks. facts: calling convention,
    variables, constants."""
    if not request.target and request.kind != "paths":
        raise BinloupeError(Code.BAD_ARGUMENT, f"{request.kind} needs a target.")

    if request.argument and (request.variable or request.kind not in ("values", "paths")):
        raise BinloupeError(Code.BAD_ARGUMENT, "argument is for values and paths, and not with variable.")
    if request.variable and request.kind in ("paths", "facts", "control"):
        raise BinloupeError(Code.BAD_ARGUMENT, f"{request.kind} takes no variable.")

    if (request.all or request.sarif) and request.kind != "paths":
        raise BinloupeError(Code.BAD_ARGUMENT, "all and sarif are for paths.")
    seconds = request.time_limit or (float("inf") if request.kind == "paths" else _SECONDS)

    def whole() -> tuple[list[tuple[str, Any]], list[str]]:
        reader, rows, warnings = Reader(call, seconds), [], list[str]()
        try:
            for row in _answer(reader, request, warnings):
                rows.append(row)
        except OutOfTime:
            warnings.append(f"Time ran out after {seconds:g} s. A second call starts from what is cached.")
        if reader.missing:
            warnings.append(f"These could not be decompiled: {shorten(', '.join(reader.missing), 300)}.")
        return rows, warnings

    rows, warnings = call.remember(whole, reuse=bool(request.cursor), weight=lambda found: len(found[0]))
    result = Flows(warnings=list(warnings))
    if request.sarif:
        text = sarif(call, [row for _, row in rows], [*warnings, *call.gaps.beyond(warnings)])
        result.sarif = "".join(call.fill(result, [p for line in text.split("\n") for p in pieces(line)], str))
        return result
    setattr(result, _FIELD_OF.get(request.kind, "lines"), [])
    for field, row in call.fill(result, rows, lambda row: row):
        setattr(result, field, [*(getattr(result, field) or ()), row] if field in _LISTS else row)
    return result


def _answer(reader: Reader, request: Dataflow, warnings: list[str]) -> Iterator[tuple[str, Any]]:
    call, kind = reader.call, request.kind
    addr = find_address(call, request.target) if request.target else None
    is_callee = addr is not None and (
        addr in call.program.import_slots or call.program.function(addr) or reader.pointers.at(addr)
    )
    values = Values(reader.all_calls_of, _DEPTH_OF_VALUES if request.depth is None else request.depth)
    if kind == "paths":
        if addr is not None and not is_callee:
            raise fail(call, Code.NOT_A_FUNCTION, "Paths end at a function or an import.")
        question = Question(addr, request.argument, request.depth, request.all)
        yield from (("paths", row) for row in taint.paths(reader, question, warnings))
    elif kind == "values" and addr is not None and is_callee and not request.variable:
        yield from (
            ("values", row) for row in call_sites.at_call_sites(reader, values, addr, request.argument)
        )
    else:
        subject = _subject(reader, request)
        if kind == "facts":
            yield from _facts(reader, subject.function)
        elif kind == "values":
            yield from (("values", row) for row in _values_at(reader, values, subject))
        elif kind == "definitions":
            yield from (("lines", row) for row in slices.definitions(reader, subject))
        elif kind in ("data", "control"):
            yield from (
                ("lines", row) for row in slices.dependences(reader, subject, control=kind == "control")
            )
        else:
            yield from (("lines", row) for row in slices.slice_of(reader, subject, forward=kind == "forward"))


def _subject(reader: Reader, request: Dataflow) -> slices.Subject:
    call = reader.call
    addr, function = find_address(call, request.target), reader.read(find_function(call, request.target))
    numbers = {step: reader.number(function, step) for step, each in enumerate(function.steps) if each.term}
    # An instruction that was optimised away stands for the next that was not.
    ranked = sorted(
        ((own < addr, abs(own - addr), position), number)
        for number in set(numbers.values()) - {0}
        for position, own in enumerate(reader.line(function, number).addrs)
    )
    # A call that never returns may be written in several places.
    lines = {number for rank, number in ranked if rank == ranked[0][0]}
    if all(function.steps[step].successors for step, number in numbers.items() if number in lines):
        lines = set(sorted(lines)[:1])
    steps = [step for step, number in numbers.items() if addr != function.addr and number in lines]
    variables = {variable.name: variable.key for variable in reader.code(function).variables}
    if not request.variable or request.variable in variables:
        return slices.Subject(function, steps, variables.get(request.variable))
    if request.variable.startswith(("g_", "0x")) or call.program.named(request.variable):
        return slices.Subject(function, steps, find_address(call, request.variable))
    message = f"There is no variable or global {quoted(shorten(request.variable, 80))}."
    raise fail(call, Code.UNKNOWN_TARGET, message, f"It has: {shorten(', '.join(variables), 300)}.")


def _values_at(reader: Reader, values: Values, subject: slices.Subject) -> Iterator[Possible]:
    """Of each variable that a line reads."""
    function = subject.function
    for step in sorted(subject.all_steps(), key=lambda step: reader.number(function, step)):
        terms = list(term.walk()) if (term := function.steps[step].term) else []
        written = {id(term.operands[0]) for term in terms if term.op == "Assign"}
        read = {str(t.value): t for t in terms if t.op == "Local" and id(t) not in written}
        if subject.steps and isinstance(subject.variable, str):
            size = next(v.size for v in reader.code(function).variables if v.key == subject.variable)
            read.setdefault(subject.variable, Term("Local", 8 * size, value=subject.variable))
        for key, local in read.items():
            if subject.is_meant(key):
                yield call_sites.possible(
                    reader, values, function, step, local, reader.name(function.addr, key)
                )


def _facts(reader: Reader, function: Function) -> Iterator[tuple[str, Any]]:
    code, values = reader.code(function), Values(lambda _: None, 0)
    yield from (("prototype", code.prototype), ("convention", function.flow.convention))
    places = {f"arg{n}": place for n, place in enumerate(function.flow.places)}
    for variable in code.variables:
        stack = "" if variable.stack_offset is None else f"stack{variable.stack_offset:+#x}"
        row = VariableRow(
            name=variable.name,
            type=variable.type,
            place=places.get(variable.key) or stack or variable.key.partition("@")[0],
        )
        writes = [write for write in function.writes if function.thing_of(write.place) == variable.key]
        terms = [
            (w.step, w.term.operands[1])
            for w in writes
            if w.term and w.term.op == "Assign" and w.term.operands[0].op == "Local"
        ]
        found = [call_sites.possible(reader, values, function, step, term, "") for step, term in terms]
        given = {value for each in found for value in each.values}
        if (
            len(given) == 1
            and len(terms) == len(writes)
            and not variable.argument
            and not any(f.others for f in found)
        ):
            row.constant = given.pop()
        yield "variables", row
    stored, constants = reader.program.function(function.addr), dict[int, Constant]()
    assert stored
    for instruction in instructions_of(reader.program, stored):
        if not instruction.operands.startswith(("rsp,", "esp,", "sp,")):
            for value in instruction.constants:
                constants.setdefault(
                    value, Constant(value=hex(value), addr=hex(instruction.addr), uses=0)
                ).uses += 1
    yield from (("constants", row) for row in constants.values())


OPERATION = Operation(dataflow, "dataflow", ("kind", "target"), repeatable=False, decompiles=True)
