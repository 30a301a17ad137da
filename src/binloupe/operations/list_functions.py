"""The list of functions."""

from typing import Annotated, Literal

from binloupe.model.index import FunctionKind
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Filter, ListRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View
from binloupe.queries.patterns import name_filter
from binloupe.store.program import StoredFunction


class ListFunctions(ListRequest, kw_only=True, frozen=True):
    filter: Filter = ""
    kind: FunctionKind | None = None
    sort: Annotated[
        Literal["addr", "name", "size", "complexity", "references"],
        about("Largest first; complexity is cyclomatic"),
    ] = "addr"


class FunctionRow(Row, kw_only=True):
    addr: str
    name: str
    size: int
    kind: FunctionKind
    complexity: int
    references: int
    source: str
    noreturn: bool = False
    parent: str | None = None


class Functions(PagedResult, kw_only=True):
    functions: list[FunctionRow] = []

    def present(self) -> list[View]:
        rows = [
            (f.addr, f.size, f.complexity, f.references, f.kind, f.source, f.name) for f in self.functions
        ]
        return [Table(("addr", "size", "complexity", "refs", "kind", "source", "name"), rows)]


def list_functions(call: Call, request: ListFunctions) -> Functions:
    """List functions. A thunk is an import stub or a lone jump; a fragment is a split-off cold part; `source`
    says how each was found."""
    name_of = call.names.of_function

    def select() -> list[StoredFunction]:
        matches = name_filter(request.filter)
        chosen = [
            function
            for function in call.program.functions()
            if request.kind in (None, function.kind) and (not request.filter or matches(name_of(function)))
        ]
        if request.sort == "name":
            chosen.sort(key=lambda function: name_of(function).lower())
        elif request.sort != "addr":
            measure = "refs" if request.sort == "references" else request.sort
            chosen.sort(key=lambda function: -getattr(function, measure))
        return chosen

    def row(function: StoredFunction) -> FunctionRow:
        return FunctionRow(
            addr=hex(function.addr),
            name=name_of(function),
            size=function.size,
            kind=function.kind,
            complexity=function.complexity,
            references=function.refs,
            source=function.source,
            noreturn=function.noreturn,
            parent=None if function.parent is None else hex(function.parent),
        )

    result = Functions(warnings=list(call.program.summary.warnings))
    result.functions = call.fill(result, call.remember(select), row)
    return result


OPERATION = Operation(list_functions, "functions")
