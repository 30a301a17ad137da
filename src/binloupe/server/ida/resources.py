"""The `ida://` resources. All but the list of databases are about one database."""

from collections.abc import Callable
from typing import Any

from binloupe.model.text import one_line
from binloupe.queries.function_metrics import links_from
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.databases import idb_list
from binloupe.server.ida.shapes import all_imports, entry_points, segments, xref_type
from binloupe.server.ida.survey import image_size
from binloupe.server.ida.tool import Json
from binloupe.server.ida.types import member_rows, search_structs, type_rows
from binloupe.types.printing import definition

DATABASES = "ida://databases"


def _databases(call: IdaCall) -> Json:
    listed = idb_list(call)
    return {"databases": listed["sessions"], "count": listed["count"]}


def _metadata(call: IdaCall) -> Json:
    file = call.program.summary.file
    return {
        "path": one_line(str(call.session.path)),
        "module": one_line(call.session.path.name),
        "base": hex(call.program.header.base),
        "size": hex(image_size(call)),
        "md5": file.md5,
        "sha256": file.sha256,
        "crc32": hex(file.crc32),
        "filesize": hex(file.size),
    }


def _types(call: IdaCall) -> list[Json]:
    kinds = call.program.types.definitions
    return [
        {"ordinal": row["ordinal"], "name": row["name"], "type": definition(row["name"], kinds[row["name"]])}
        for row in type_rows(call)
    ]


def _structs(call: IdaCall) -> list[Json]:
    return [
        {"name": s["name"], "size": hex(s["size"]), "is_union": s["is_union"]}
        for s in search_structs(call, "")
    ]


def _only(rows: list[Json], field: str, name: str, what: str) -> Json:
    for row in rows:
        if row[field] == name:
            return row
    raise refusal(f"{what} not found: {name}")


def _struct(call: IdaCall, name: str) -> Json:
    size = _only(_structs(call), "name", name, "Structure")["size"]
    return {
        "name": name,
        "size": size,
        "members": [m | {"size": hex(m["size"])} for m in member_rows(call, name)],
    }


def _import(call: IdaCall, name: str) -> Json:
    row = _only(all_imports(call), "imported_name", name, "Import")
    ordinal = call.program.import_slots[int(row["addr"], 16)].ordinal or 0
    return {"addr": row["addr"], "name": name, "module": row["module"], "ordinal": ordinal}


def _xrefs_from(call: IdaCall, addr: str) -> list[Json]:
    return [{"addr": hex(ref[1]), "type": xref_type(ref)} for ref in links_from(call, call.mapped(addr))]


def _cursor(call: IdaCall) -> Json:
    """With no screen, it stays where a new database opens."""
    program = call.program
    entries = (point.addr for point in program.summary.entry_points if point.kind in ("entry", "main"))
    addr = next(entries, program.header.base)
    function = program.function_at(addr)
    named = (
        {"function": {"addr": hex(function.addr), "name": call.names.of_function(function)}}
        if function
        else {}
    )
    return {"addr": hex(addr), **named}


RESOURCES: dict[str, Callable[[IdaCall], Any]] = {
    DATABASES: _databases,
    "ida://idb/metadata": _metadata,
    "ida://idb/segments": segments,
    "ida://idb/entrypoints": entry_points,
    "ida://types": _types,
    "ida://structs": _structs,
    "ida://cursor": _cursor,
    "ida://selection": lambda _: {"selection": None},
}
TEMPLATES: dict[str, Callable[[IdaCall, str], Any]] = {
    "ida://struct/{name}": _struct,
    "ida://import/{name}": _import,
    "ida://export/{name}": lambda call, name: _only(entry_points(call), "name", name, "Export"),
    "ida://xrefs/from/{addr}": _xrefs_from,
}


def reader(uri: str) -> Callable[[IdaCall], Any] | None:
    prefix, _, argument = uri.rpartition("/")
    read = next((read for template, read in TEMPLATES.items() if template.rpartition("/")[0] == prefix), None)
    if read is None:
        return RESOURCES.get(uri)
    return lambda call: call.soft(lambda: read(call, argument), {})
