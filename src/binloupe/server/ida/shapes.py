"""The shapes, filters and paging that several tools share."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from binloupe.model.index import Block, Exit, Reference, RefKind
from binloupe.model.text import safe_name
from binloupe.queries.frames import Slot
from binloupe.queries.function_metrics import links_from, links_to
from binloupe.queries.names import main_function
from binloupe.queries.patterns import Matcher, name_filter, regular_expression
from binloupe.server.ida.context import IdaCall
from binloupe.server.ida.tool import Item, Json
from binloupe.store.program import StoredFunction
from binloupe.types.printing import declaration

_SLASHED = re.compile(r"/(.*)/([ims]*)", re.DOTALL)
# The numbers of IDA's fc_block_type_t.
_BLOCK_TYPES: dict[int, int] = {Exit.SWITCH: 1, Exit.UNKNOWN: 1, Exit.RETURN: 2, Exit.STOP: 4}


class At(Item, kw_only=True):
    addr: str = ""


def echo(item: At) -> Json:
    return {"addr": item.addr}


def clamp(value: int, most: int) -> int:
    """Zero or less also means the most."""
    return most if value <= 0 else min(value, most)


def matcher(pattern: str) -> Matcher:
    """`/regex/flags`, a glob or a substring."""
    if slashed := _SLASHED.fullmatch(pattern):
        return regular_expression(f"(?{slashed[2] or 'i'}){slashed[1]}")
    return name_filter(pattern)


def page(rows: Sequence[Any], offset: int, count: int) -> Json:
    """A count of zero means all."""
    start = max(offset, 0)
    end = start + count if count > 0 else len(rows)
    return {"data": list(rows[start:end]), "next_offset": end if end < len(rows) else None}


def cursor(following: int | str, more: object) -> Json:
    return {"cursor": {"next": following} if more else {"done": True}}


def ordered(rows: Iterable[Json], sort_by: str, descending: bool) -> list[Json]:
    """By a field of the rows, or else by address."""

    def key(row: Json) -> Any:
        if sort_by == "name":
            return str(row.get("name", row.get("text", ""))).lower()
        if sort_by == "type":
            return row.get("type", "")
        if sort_by in ("size", "length"):
            value = row.get("size", row.get("length", 0))
        else:
            value = row.get("addr", row.get("ordinal"))
        return int(value, 16) if isinstance(value, str) else value

    return sorted(rows, key=key, reverse=descending)


def fn(call: IdaCall, function: StoredFunction) -> Json:
    return {"addr": hex(function.addr), "name": call.names.of_function(function), "size": hex(function.size)}


def fn_at(call: IdaCall, addr: int) -> Json | None:
    function = call.program.function_at(addr)
    return fn(call, function) if function else None


def all_functions(call: IdaCall) -> list[Json]:
    return call.kept("functions", lambda: [fn(call, function) for function in call.program.functions()])


def all_imports(call: IdaCall) -> list[Json]:
    return [
        {
            "addr": hex(slot),
            "imported_name": safe_name(entry.name) or f"#{entry.ordinal}",
            "module": entry.library or "<unnamed>",
        }
        for slot, entry in sorted(call.program.import_slots.items())
    ]


def has_type(call: IdaCall, addr: str) -> bool:
    return call.program.type_at(int(addr, 16)) is not None


def given_type(call: IdaCall, addr: int, name: str = "") -> str | None:
    kind = call.program.type_at(addr)
    return declaration(kind, name) if kind else None


def refs(call: IdaCall, targets: Iterable[int]) -> list[Json]:
    rows = []
    for target in dict.fromkeys(targets):
        text = call.names.text_at(target)
        name = call.names.around(target) or f"g_{target:x}"
        rows.append({"addr": hex(target), "name": name, **({"string": text} if text else {})})
    return rows


def xref_type(reference: Reference) -> str:
    return "code" if reference[2] <= RefKind.JUMP else "data"


def xref_set(call: IdaCall, addr: int) -> Json:
    return {
        "to": [{"addr": hex(ref[0]), "type": xref_type(ref)} for ref in links_to(call, addr)],
        "from": [{"addr": hex(ref[1]), "type": xref_type(ref)} for ref in links_from(call, addr)],
    }


def callee(call: IdaCall, addr: int) -> Json:
    kind = "external" if addr in call.program.import_places else "internal"
    return {"addr": hex(addr), "name": call.names.at(addr) or hex(addr), "type": kind}


def block_rows(blocks: list[Block]) -> list[Json]:
    predecessors: dict[int, list[str]] = {}
    for block in blocks:
        for successor in dict.fromkeys(block.successors):
            predecessors.setdefault(successor, []).append(hex(block.start))
    return [
        {
            "start": hex(block.start),
            "end": hex(block.end),
            "size": block.end - block.start,
            "type": _BLOCK_TYPES.get(block.exit, 0),
            "successors": [hex(successor) for successor in dict.fromkeys(block.successors)],
            "predecessors": predecessors.get(block.start, []),
        }
        for block in blocks
    ]


def var(slot: Slot) -> Json:
    return {"name": slot.name, "offset": hex(slot.offset), "size": hex(slot.size), "type": slot.type}


def segments(call: IdaCall) -> list[Json]:
    return [
        {
            "name": region.name,
            "start": hex(region.start),
            "end": hex(region.end),
            "size": hex(region.size),
            "permissions": region.perms.replace("-", "") or "---",
        }
        for region in call.listing.regions
    ]


def entry_points(call: IdaCall) -> list[Json]:
    """Exports, then what the loader calls, then `main`. As in IDA, an address stands in for a missing ordinal."""
    program = call.program
    found = [(e.addr, safe_name(e.name), e.ordinal) for e in program.exports if e.addr is not None]
    exported = {addr for addr, _, _ in found}
    called = [*(point.addr for point in program.summary.entry_points), main_function(program)]
    starts = dict.fromkeys(addr for addr in called if addr is not None and addr not in exported)
    found += [(addr, call.names.at(addr) or "start", None) for addr in starts]
    return [{"addr": hex(a), "name": name, "ordinal": a if n is None else n} for a, name, n in found]
