"""Giving types to functions, variables and data."""

import msgspec

from binloupe.operations.annotate.draft import Edit
from binloupe.server.ida.code import prototype, pseudocode
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.naming import variable_named
from binloupe.server.ida.shapes import At, given_type
from binloupe.server.ida.tool import Item, Json, tool

_BY_SIZE = {1: "uint8_t", 2: "uint16_t", 4: "uint32_t", 8: "uint64_t"}


class TypeEdit(At, kw_only=True):
    ty: str = ""
    type: str = ""
    decl: str = ""
    declaration: str = ""
    kind: str = ""
    signature: str = ""
    variable: str = ""
    name: str = ""

    @classmethod
    def from_text(cls, text: str) -> object:
        addr, colon, kind = text.partition(":")
        return {"addr": addr.strip(), "ty": kind.strip()} if colon else text


def _kind(call: IdaCall, edit: TypeEdit) -> str:
    if edit.kind or edit.signature or edit.variable:
        return edit.kind or ("function" if edit.signature else "local")
    if not (edit.addr and edit.name and call.program.function_at(call.address(edit.addr))):
        return "global"
    function = call.function(edit.addr)
    declared = variable_named(call, function.addr, edit.name) != edit.name
    known = declared or any(variable.name == edit.name for variable in pseudocode(call, function).variables)
    return "stack" if known else "global"


def _type_variable(call: IdaCall, addr: str, variable: str, text: str) -> int:
    function = call.function(addr).addr
    if not variable:
        raise refusal("Name the variable")
    call.edit(
        Edit(
            action="type", target=hex(function), variable=variable_named(call, function, variable), value=text
        )
    )
    return function


def _apply(call: IdaCall, edit: TypeEdit) -> Json:
    row: Json = {"edit": msgspec.to_builtins(edit)}

    def work() -> Json:
        kind = row["kind"] = _kind(call, edit)
        text = edit.signature or edit.ty or edit.type or edit.decl or edit.declaration
        if not text:
            raise refusal("Give a type")
        if kind in ("local", "stack"):
            _type_variable(call, edit.addr, edit.variable or edit.name, text)
        elif kind in ("function", "global"):
            addr = call.mapped(edit.name if kind == "global" and call.program.named(edit.name) else edit.addr)
            holder = call.program.function_at(addr) if kind == "function" else None
            call.edit(Edit(action="type", target=hex(holder.addr if holder else addr), value=text))
        else:
            raise refusal(f"Unknown kind: {kind}")
        return row | {"ok": True}

    return {"ok": False} | call.soft(work, row)


@tool("sets", seconds=120)
def set_type(call: IdaCall, edits: list[TypeEdit]) -> list[Json]:
    """Give a C type to a function (signature), to one of its variables (variable, ty) or to a global (ty)."""
    return [_apply(call, edit) for edit in edits]


class TypeEdits(Item, kw_only=True):
    edits: list[TypeEdit] = []
    stop_on_error: bool = False


@tool("sets", seconds=120)
def type_apply_batch(call: IdaCall, batch: TypeEdits) -> Json:
    """Make several set_type edits and count them, stopping at the first failure if asked to."""
    rows: list[Json] = []
    for edit in batch.edits:
        rows.append(_apply(call, edit))
        if batch.stop_on_error and not rows[-1]["ok"]:
            break
    failed = sum(not row["ok"] for row in rows)
    counts = {"applied": len(rows) - failed, "failed": failed}
    return {"ok": not failed, **counts, "stopped": batch.stop_on_error and failed > 0, "results": rows}


@tool("sets", seconds=120)
def set_lvar_type(call: IdaCall, addr: str, variable: str, type: str) -> Json:
    """Give a C type to a variable of the pseudocode."""
    return call.soft(
        lambda: {
            "addr": hex(_type_variable(call, addr, variable, type)),
            "variable": variable,
            "type": type,
            "ok": True,
        },
        {},
    )


@tool(seconds=120)
def infer_types(call: IdaCall, addrs: list[str]) -> list[Json]:
    """Say what type each address has: the one it was given, the decompiler's, or a guess from its size."""

    def row(addr: str, text: str | None = None, method: str | None = None, confidence: str = "none") -> Json:
        return {"addr": addr, "inferred_type": text, "method": method, "confidence": confidence}

    def one(addr: str) -> Json:
        place = call.mapped(addr)
        if given := given_type(call, place):
            return row(addr, given, "existing", "high")
        if function := call.program.function(place):
            return row(addr, text, "hexrays", "high") if (text := prototype(call, function)) else row(addr)
        name, item = call.program.name_at(place), call.listing.item_at(place)
        size = (name and name.size) or (
            item.end - place if item and item.form not in ("unknown", "code") else 0
        )
        return row(addr, _BY_SIZE.get(size, f"uint8_t[{size}]"), "size_based", "low") if size else row(addr)

    return call.each(addrs, one, row)
