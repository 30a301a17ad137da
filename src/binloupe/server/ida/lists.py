"""Listing and looking up functions, names, imports and strings."""

from collections.abc import Callable

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import safe_name
from binloupe.queries.patterns import regular_expression
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.shapes import all_functions, all_imports, fn_at, has_type, matcher, ordered, page
from binloupe.server.ida.tool import Item, Json, Texts, tool

_NO_PAGE: Json = {"data": [], "next_offset": None}


class Query(Item, kw_only=True):
    filter: str = ""
    offset: int = 0
    count: int = 100


class SortedQuery(Query, kw_only=True):
    sort_by: str = "addr"
    descending: bool = False


def matching(rows: list[Json], field: str, pattern: str) -> list[Json]:
    if not pattern:
        return rows
    matches = matcher(pattern)
    return [row for row in rows if matches(row.get(field, ""))]


def _pages(call: IdaCall, queries: list[Query], key: str, rows: Callable[[], list[Json]]) -> list[Json]:
    def one(query: Query) -> Json:
        chosen = call.kept((key, query.filter), lambda: matching(rows(), "name", query.filter))
        return page(chosen, query.offset, query.count)

    return call.each(queries or [Query()], one, lambda _: _NO_PAGE)


@tool()
def list_funcs(call: IdaCall, queries: list[Query]) -> list[Json]:
    """List functions by address. A filter is a substring, a glob or /regex/; count 0 means all."""
    return _pages(call, queries, "functions", lambda: all_functions(call))


def _globals(call: IdaCall) -> list[Json]:
    program = call.program
    names = {name.addr: name for name in reversed(program.names()) if name.kind != "function"}
    return [
        {"addr": hex(addr), "name": safe_name(name.name), "size": name.size}
        for addr, name in sorted(names.items())
        if program.function_at(addr) is None
    ]


@tool()
def list_globals(call: IdaCall, queries: list[Query]) -> list[Json]:
    """List every name outside a function."""
    return _pages(
        call, queries, "globals", lambda: [{"addr": g["addr"], "name": g["name"]} for g in _globals(call)]
    )


@tool()
def lookup_funcs(call: IdaCall, queries: list[str]) -> list[Json]:
    """Find functions by name, or by any address inside them. "*" gives the first 1000."""
    if queries in ([], ["*"], [""]):
        return [{"query": "*", "fn": row, "error": None} for row in all_functions(call)[:1000]]

    def one(query: str) -> Json:
        try:
            found = fn_at(call, call.address(query))
        except BinloupeError as error:
            return {
                "query": query,
                "fn": None,
                "error": str(error) if error.code == Code.AMBIGUOUS else "Not found",
            }
        return {"query": query, "fn": found, "error": None if found else "Not a function"}

    return [one(query) for query in queries]


@tool()
def resolve_names(call: IdaCall, queries: Texts) -> list[Json]:
    """Give the address of each name or label, or null."""

    def address(name: str) -> str | None:
        try:
            return hex(call.mapped(name))
        except BinloupeError:
            return None

    return [{"query": query, "ea": address(query)} for query in queries]


class FunctionQuery(SortedQuery, kw_only=True):
    count: int = 50
    name_regex: str = ""
    min_size: int = 0
    max_size: int | None = None
    has_type: bool | None = None


@tool()
def func_query(call: IdaCall, queries: list[FunctionQuery]) -> list[Json]:
    """List functions by name, size or whether they were given a type; sort by addr, name or size."""

    def one(query: FunctionQuery) -> Json:
        matches = regular_expression(query.name_regex) if query.name_regex else None
        rows = [
            {**row, "has_type": has_type(call, row["addr"])}
            for row in matching(all_functions(call), "name", query.filter)
            if query.min_size <= (size := int(row["size"], 16))
            and (query.max_size is None or size <= query.max_size)
            and (matches is None or matches(row["name"]))
        ]
        rows = [row for row in rows if query.has_type in (None, row["has_type"])]
        return page(ordered(rows, query.sort_by, query.descending), query.offset, query.count)

    return call.each(queries or [FunctionQuery()], one, lambda _: _NO_PAGE)


@tool()
def imports(call: IdaCall, offset: int, count: int) -> Json:
    """List imports; count 0 means all."""
    return page(all_imports(call), offset, count)


class ImportQuery(Query, kw_only=True):
    module: str = ""


@tool()
def imports_query(call: IdaCall, queries: list[ImportQuery]) -> list[Json]:
    """List imports by name and module."""

    def one(query: ImportQuery) -> Json:
        rows = matching(matching(all_imports(call), "imported_name", query.filter), "module", query.module)
        return page(rows, query.offset, query.count)

    return call.each(queries or [ImportQuery()], one, lambda _: _NO_PAGE)


class EntityQuery(SortedQuery, kw_only=True):
    kind: str = "functions"
    regex: str = ""
    min_addr: str = ""
    max_addr: str = ""
    segment: str = ""
    module: str = ""
    fields: list[str] = []


def _entities(call: IdaCall, kind: str) -> list[Json]:
    program = call.program
    if kind == "imports":
        return [
            {"kind": "import", "addr": row["addr"], "name": row["imported_name"], "module": row["module"]}
            for row in all_imports(call)
        ]
    if kind == "functions":
        rows = [{**row, "has_type": has_type(call, row["addr"])} for row in all_functions(call)]
    elif kind == "globals":
        rows = _globals(call)
    elif kind == "strings":
        rows = [{"addr": hex(s.addr), "text": s.text, "length": len(s.text)} for s in program.strings()]
    elif kind == "names":
        functions = {function.addr: function.name for function in program.functions()}
        names = {addr: name for addr, name in functions.items() if name}
        names |= {name.addr: name.name for name in reversed(program.names()) if name.name}
        rows = [
            {
                "addr": hex(a),
                "name": safe_name(n),
                "is_function": a in functions,
                "is_import": a in program.import_slots,
            }
            for a, n in sorted(names.items())
        ]
    else:
        raise refusal(f"Unsupported kind: {kind}")
    return [{"kind": kind[:-1], **row, "segment": call.segment_name(int(row["addr"], 16))} for row in rows]


@tool()
def entity_query(call: IdaCall, queries: list[EntityQuery]) -> list[Json]:
    """List functions, globals, imports, strings or names, with filters, sorting and a choice of fields."""

    def one(query: EntityQuery) -> Json:
        kind = query.kind.lower()
        field = "text" if kind == "strings" else "name"
        rows = matching(call.kept(("entities", kind), lambda: _entities(call, kind)), field, query.filter)
        rows = (
            matching(rows, "module", query.module)
            if kind == "imports"
            else matching(rows, "segment", query.segment)
        )
        if query.regex:
            matches = regular_expression(query.regex)
            rows = [row for row in rows if matches(row[field])]
        if query.min_addr or query.max_addr:
            low, high = (
                call.address(query.min_addr or "0"),
                call.address(query.max_addr or hex((1 << 64) - 1)),
            )
            rows = [row for row in rows if low <= int(row["addr"], 16) <= high]
        found = page(ordered(rows, query.sort_by, query.descending), query.offset, query.count or 100)
        if query.fields:
            found["data"] = [
                {k: row[k] for k in ("kind", *query.fields) if k in row} for row in found["data"]
            ]
        return {"kind": kind, **found, "total": len(rows), "error": None}

    return call.each(
        queries or [EntityQuery()], one, lambda query: {"kind": query.kind, **_NO_PAGE, "total": 0}
    )
