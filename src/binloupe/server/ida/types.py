"""Declaring and inspecting the user's C types."""

from binloupe.model.errors import BinloupeError
from binloupe.operations.annotate.draft import Edit
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.lists import SortedQuery, matching
from binloupe.server.ida.memory import read
from binloupe.server.ida.shapes import At, ordered, page
from binloupe.server.ida.tool import Item, Json, Texts, tool
from binloupe.types.c_types import CType, Enumeration, Named, Pointer, Record, Signature
from binloupe.types.layout import Member, mentions
from binloupe.types.printing import declaration, definition, keyword_of

_MOST_MEMBERS, _MOST_RELATED = 4096, 256


def _size(call: IdaCall, kind: CType) -> int:
    try:
        return call.program.types.size(kind)
    except BinloupeError:
        return 0


def _meaning(call: IdaCall, name: str) -> CType:
    return call.program.types.resolve(Named(name))


def members(call: IdaCall, name: str) -> tuple[Member, ...]:
    if not isinstance(record := _meaning(call, name), Record):
        raise refusal(f"Struct {name!r} not found")
    return call.program.types.layout(record).members


def member_rows(call: IdaCall, name: str) -> list[Json]:
    found = members(call, name) if isinstance(_meaning(call, name), Record) else ()
    return [
        {"name": m.name, "offset": hex(m.offset), "size": m.size, "type": declaration(m.type)} for m in found
    ]


def type_rows(call: IdaCall) -> list[Json]:
    """An ordinal is a type's place in the order of names."""
    shapes: dict[type, str] = {Pointer: "ptr", Signature: "func"}
    return [
        {
            "ordinal": n,
            "name": name,
            "size": _size(call, kind),
            "kind": shapes.get(type(kind), keyword_of(kind)),
        }
        for n, (name, kind) in enumerate(sorted(call.program.types.definitions.items()), 1)
    ]


@tool("sets")
def declare_type(call: IdaCall, decls: Texts) -> list[Json]:
    """Declare structs, unions, enums and typedefs in C. Declaring a name again replaces it."""
    rows = call.edit_each(
        decls,
        lambda text: {"decl": text, "edit": Edit(action="declare", value=text)},
        lambda text: {"decl": text},
    )
    note = {"warning": " ".join(call.edit_warnings)} if call.edit_warnings else {}
    return [row if "error" in row else row | note for row in rows]


@tool("sets")
def del_type(call: IdaCall, name: str) -> Json:
    """Delete a type that nothing uses."""

    def work() -> Json:
        call.edit(Edit(action="declare", target=name, value=""))
        return {"name": name, "deleted": True}

    return call.soft(work, {"name": name})


@tool()
def search_structs(call: IdaCall, filter: str) -> list[Json]:
    """List the structs and unions whose names hold some text."""
    return [
        {
            "name": row["name"],
            "size": row["size"],
            "cardinality": len(record.members),
            "is_union": record.union,
            "ordinal": row["ordinal"],
        }
        for row in type_rows(call)
        if filter.lower() in row["name"].lower() and isinstance(record := _meaning(call, row["name"]), Record)
    ]


class Inspection(Item, kw_only=True):
    name: str = ""
    include_members: bool = False
    max_members: int = 128


@tool()
def type_inspect(call: IdaCall, queries: list[Inspection]) -> list[Json]:
    """Describe named types: declaration, size and members."""

    def one(query: Inspection) -> Json:
        meaning = _meaning(call, query.name)
        kind = call.program.types.definitions.get(query.name, meaning)
        if kind == Named(query.name):
            raise refusal(f"Type not found: {query.name}")
        rows = member_rows(call, query.name)
        shown = query.include_members and isinstance(meaning, Record)
        return {
            "name": query.name,
            "exists": True,
            "declaration": definition(query.name, kind),
            "size": _size(call, kind),
            "is_func": isinstance(meaning, Signature),
            "is_ptr": isinstance(meaning, Pointer),
            "is_enum": isinstance(meaning, Enumeration),
            "is_udt": isinstance(meaning, Record),
            "is_union": isinstance(meaning, Record) and meaning.union,
            "members": rows[: min(max(query.max_members, 0), _MOST_MEMBERS)] if shown else None,
            "member_count": len(rows),
        }

    return call.each(queries, one, lambda query: {"name": query.name, "exists": False})


class TypeQuery(SortedQuery, kw_only=True):
    kind: str = "any"
    sort_by: str = "name"
    include_decl: bool = True
    include_members: bool = False
    max_members: int = 64
    include_relationships: bool = False


def _detailed(call: IdaCall, row: Json, query: TypeQuery) -> Json:
    name, definitions = row["name"], call.program.types.definitions
    if query.include_decl:
        row["declaration"] = definition(name, definitions[name])
    if query.include_members:
        found, most = member_rows(call, name), min(max(query.max_members, 0), _MOST_MEMBERS)
        row |= {"member_count": len(found), "members": found[:most], "members_truncated": len(found) > most}
    if query.include_relationships:
        related = sorted({named.name for named in mentions(definitions[name])} & definitions.keys() - {name})
        row["related_count"], row["related_types"] = len(related), related[:_MOST_RELATED]
        row["related_truncated"] = len(related) > _MOST_RELATED
    return row


@tool()
def type_query(call: IdaCall, queries: list[TypeQuery]) -> list[Json]:
    """List declared types by name and kind: any, struct, union, udt, enum, typedef, func or ptr."""

    def one(query: TypeQuery) -> Json:
        kinds = {"udt": ("struct", "union"), "typedef": ("typedef", "func", "ptr")}.get(
            query.kind, (query.kind,)
        )
        rows = [row for row in type_rows(call) if query.kind == "any" or row["kind"] in kinds]
        rows = ordered(matching(rows, "name", query.filter), query.sort_by, query.descending)
        found = page(rows, query.offset, query.count or 100)
        found["data"] = [_detailed(call, row, query) for row in found["data"]]
        return {"kind": query.kind, **found, "total": len(rows)}

    return call.each(
        queries or [TypeQuery()], one, lambda query: {"kind": query.kind, **page([], 0, 0), "total": 0}
    )


class Constant(Item, kw_only=True):
    name: str
    value: int


class EnumChange(Item, kw_only=True):
    name: str = ""
    members: list[Constant] = []
    bitfield: bool = False


def _upsert(call: IdaCall, query: EnumChange) -> Json:
    if not all(name.isidentifier() for name in (query.name, *(member.name for member in query.members))):
        raise refusal("An enum and each of its members need a name that is a C identifier")
    definitions = call.binary.database.current().at("declaration")
    old = definitions.get(query.name, Enumeration(()))
    if not isinstance(old, Enumeration):
        raise refusal(f"{query.name} is not an enum")
    values = dict(old.members)
    taken = {
        name for kind in definitions.values() if isinstance(kind, Enumeration) for name, _ in kind.members
    }
    rows: list[Json] = []
    for member in query.members:
        if values.get(member.name) == member.value:
            outcome: Json = {"skipped": True}
        elif member.name in taken or member.name in values:
            outcome = {"error": f"Member name conflict: {member.name} already has another value or enum"}
        else:
            values[member.name], outcome = member.value, {"created": True}
        rows.append({"name": member.name, "value": member.value, **outcome})
    call.edit(Edit(action="declare", value=definition(query.name, Enumeration(tuple(values.items())))))
    created, skipped, conflicts = (sum(key in row for row in rows) for key in ("created", "skipped", "error"))
    return {
        "name": query.name,
        "enum_id": hex(next(row["ordinal"] for row in type_rows(call) if row["name"] == query.name)),
        "created": query.name not in definitions,
        "bitfield": query.bitfield,
        "members": rows,
        "summary": {"created": created, "skipped": skipped, "conflicts": conflicts},
        **({"error": f"{conflicts} member conflict(s)"} if conflicts else {}),
    }


@tool("sets")
def enum_upsert(call: IdaCall, queries: list[EnumChange]) -> list[Json]:
    """Create enums or add members to them. A member is never overwritten."""
    with call.session.merging:
        return call.each(queries, lambda query: _upsert(call, query), lambda query: {"name": query.name})


class StructRead(At, kw_only=True):
    struct: str = ""


def _value(call: IdaCall, addr: int, member: Member) -> str:
    data, kind = (
        read(call, addr + member.offset, min(member.size, 16)),
        call.program.types.resolve(member.type),
    )
    value = int.from_bytes(data, call.program.memory.byte_order)
    if member.bits:
        value = value >> member.shift(call.program.memory.byte_order) & ((1 << member.bits) - 1)
    if isinstance(kind, Pointer):
        return f"0x{value:0{member.size * 2}X}"
    if isinstance(kind, Named | Enumeration) and member.size <= 8:
        return f"0x{value:0{member.size * 2}X} ({value})"
    return f"[{data.hex(' ').upper()}{'...' * (member.size > 16)}]"


@tool()
def read_struct(call: IdaCall, queries: list[StructRead]) -> list[Json]:
    """Read memory as a struct: the one named, or the one that the address was given."""

    def one(query: StructRead) -> Json:
        addr = call.mapped(query.addr)
        given = call.program.type_at(addr)
        name = query.struct or (given.name if isinstance(given, Named) else "")
        if not name:
            raise refusal(f"No struct is given, and {addr:#x} has no struct type")
        rows = [
            {"offset": f"0x{m.offset:08X}", "type": declaration(m.type), "name": m.name, "size": m.size}
            | {"value": _value(call, addr, m)}
            for m in members(call, name)
        ]
        return {"addr": query.addr, "struct": name, "members": rows}

    return call.each(
        queries, one, lambda query: {"addr": query.addr, "struct": query.struct, "members": None}
    )
