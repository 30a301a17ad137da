"""Summaries that gather many facts about functions in one call."""

from itertools import islice

from binloupe.model.index import RefKind
from binloupe.queries.function_metrics import blocks_of, callees_of, callers_of, constants_of, instructions_of
from binloupe.queries.xrefs import references_from, strings_of
from binloupe.server.ida.code import code_or_error, comments, prototype
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.listing import asm_lines, asm_text
from binloupe.server.ida.lists import SortedQuery, matching
from binloupe.server.ida.shapes import (
    At,
    all_functions,
    block_rows,
    callee,
    fn,
    has_type,
    ordered,
    page,
    xref_set,
)
from binloupe.server.ida.tool import Json, tool
from binloupe.store.program import StoredFunction

_COUNTS = {
    "callers": "caller_count",
    "callees": "callee_count",
    "strings": "string_ref_count",
    "constants": "constant_count",
    "basic_blocks": "basic_block_count",
}
_MOST_XREFS, _LINES_SHOWN = 200, 100


def _list(call: IdaCall, function: StoredFunction, name: str) -> list[Json]:
    program = call.program
    if name == "callers":
        return [fn(call, caller) for caller in callers_of(program, function.addr)]
    if name == "callees":
        return [callee(call, target) for target in callees_of(program, function.addr)]
    if name == "strings":
        found = strings_of(program, function.addr)
        return [{"addr": hex(s.addr), "length": len(s.text), "string": s.text} for s in found]
    if name == "constants":
        return [{"addr": hex(a), "value": hex(v), "decimal": v} for a, v in constants_of(program, function)]
    return block_rows(blocks_of(program, function))


def _column(call: IdaCall, function: StoredFunction, name: str, field: str) -> list[str]:
    return [row[field] for row in _list(call, function, name)]


class ProfileQuery(SortedQuery, kw_only=True):
    addr: str = "*"
    count: int = 50
    include_lists: bool = False
    max_items: int = 25
    include_prototype: bool = False


def _profile(call: IdaCall, row: Json, query: ProfileQuery) -> Json:
    function = call.program.function(int(row["addr"], 16))
    assert function
    call.control.check()
    lists = {name: _list(call, function, name) for name in _COUNTS}
    profile = {
        **row,
        "instruction_count": sum(1 for _ in instructions_of(call.program, function)),
        **{count: len(lists[name]) for name, count in _COUNTS.items()},
        "has_type": has_type(call, row["addr"]),
        "prototype": prototype(call, function) if query.include_prototype else None,
        "error": None,
    }
    most = min(max(query.max_items, 0), 1000)
    for name in ("callers", "callees", "strings", "constants") if query.include_lists else ():
        shown = lists[name][:most]
        profile[name] = [{"addr": r["addr"], "name": r["name"]} for r in shown] if "call" in name else shown
        profile[f"{name}_truncated"] = len(lists[name]) > most
    return profile


@tool(seconds=120)
def func_profile(call: IdaCall, queries: list[ProfileQuery]) -> list[Json]:
    """Count the instructions, blocks, callers, callees, strings and constants of one function, or of all."""

    def one(query: ProfileQuery) -> Json:
        rows = all_functions(call) if query.addr in ("", "*") else [fn(call, call.function(query.addr))]
        rows = ordered(matching(rows, "name", query.filter), query.sort_by, query.descending)
        found = page(rows, query.offset, min(query.count, 1000))
        found["data"] = [_profile(call, row, query) for row in found["data"]]
        return {"target": query.addr, **found, "error": None}

    return call.each(queries or [ProfileQuery()], one, lambda q: {"target": q.addr, **page([], 0, 0)})


class BatchQuery(At, kw_only=True):
    include_decompile: bool = True
    include_disasm: bool = False
    include_xrefs: bool = True
    include_callers: bool = True
    include_callees: bool = True
    include_strings: bool = True
    include_constants: bool = True
    include_basic_blocks: bool = True
    include_proto: bool = True
    max_disasm_insns: int = 300
    max_callers: int = 100
    max_callees: int = 100
    max_strings: int = 100
    max_constants: int = 200
    max_blocks: int = 500


def _counted_xrefs(call: IdaCall, addr: int) -> Json:
    found: Json = {}
    for side, rows in xref_set(call, addr).items():
        found |= {
            side: rows[:_MOST_XREFS],
            f"{side}_truncated": len(rows) > _MOST_XREFS,
            f"{side}_count": len(rows),
        }
    return found if found["to"] or found["from"] else found | {"message": "No cross-references"}


@tool(seconds=120)
def analyze_batch(call: IdaCall, queries: list[BatchQuery]) -> list[Json]:
    """Analyse several functions, choosing the parts and their lengths for each."""

    def one(query: BatchQuery) -> Json:
        function = call.function(query.addr)
        code, error = code_or_error(call, function) if query.include_decompile else (None, None)
        analysis: Json = {
            "size": hex(function.size),
            "prototype": prototype(call, function) if query.include_proto else None,
            "decompile": code,
            "decompile_error": error,
            "disasm": None,
            "xrefs": _counted_xrefs(call, function.addr) if query.include_xrefs else None,
        }
        if query.include_disasm:
            lines = asm_lines(call, function)
            shown = list(islice(lines, min(max(query.max_disasm_insns, 0), 50_000)))
            analysis["disasm"] = {"lines": shown, "instruction_count": len(shown), "truncated": any(lines)}
        for name, wanted, most in (
            ("callers", query.include_callers, min(query.max_callers, 5000)),
            ("callees", query.include_callees, min(query.max_callees, 5000)),
            ("strings", query.include_strings, min(query.max_strings, 5000)),
            ("constants", query.include_constants, min(query.max_constants, 10_000)),
            ("basic_blocks", query.include_basic_blocks, min(query.max_blocks, 10_000)),
        ):
            rows = _list(call, function, name) if wanted else []
            analysis[name] = rows[: max(most, 0)] if wanted else None
            analysis[f"{name}_truncated"] = len(rows) > max(most, 0) if wanted else None
            analysis[_COUNTS[name]] = len(rows) if wanted else None
        named = {"addr": hex(function.addr), "name": call.names.of_function(function)}
        return {"target": query.addr, **named, "analysis": analysis, "error": None}

    return call.each(queries, one, lambda q: {"target": q.addr, "addr": None, "name": None, "analysis": None})


def _brief(call: IdaCall, function: StoredFunction, strings: int) -> Json:
    return {
        "addr": hex(function.addr),
        "name": call.names.of_function(function),
        "prototype": prototype(call, function),
        "size": function.size,
        "callees": _column(call, function, "callees", "name"),
        "strings": _column(call, function, "strings", "string")[:strings],
    }


@tool(seconds=120)
def analyze_function(call: IdaCall, addr: str, include_asm: bool = False) -> Json:
    """Summarise a function: the start of its pseudocode, its strings, constants, callers and callees."""

    def work() -> Json:
        function = call.function(addr)
        code, error = code_or_error(call, function)
        lines = (code or "").split("\n")
        constants = {row["decimal"]: row for row in reversed(_list(call, function, "constants"))}
        blocks = len(blocks_of(call.program, function))
        return {
            **_brief(call, function, 10),
            "decompiled": code and "\n".join(lines[:_LINES_SHOWN]),
            **({"decompile_truncated": len(lines)} if len(lines) > _LINES_SHOWN else {}),
            **({"decompile_error": error} if error else {}),
            **({"assembly": asm_text(call, function)} if include_asm else {}),
            "constants": [constants[value] for value in sorted(constants, reverse=True) if value > 1][:10],
            "callers": _column(call, function, "callers", "name"),
            "xrefs": xref_set(call, function.addr),
            "comments": comments(call, function),
            "basic_blocks": {"count": blocks, "cyclomatic_complexity": function.complexity},
            "error": None,
        }

    return call.soft(work, {"addr": addr})


def _component(call: IdaCall, addrs: list[str]) -> Json:
    if not addrs:
        raise refusal("Empty address list")
    program = call.program
    places = [hex(addr) for addr in dict.fromkeys(map(call.address, addrs))]
    members: dict[int, StoredFunction] = {}

    def summary(place: str) -> Json:
        function = call.function(place)
        members[function.addr] = function
        measures = {"basic_blocks": len(blocks_of(program, function)), "complexity": function.complexity}
        return _brief(call, function, 5) | measures

    functions = call.each(places, summary, lambda place: {"addr": place})
    users: dict[int, list[str]] = {}
    strings: dict[str, list[str]] = {}
    for addr, function in members.items():
        name = call.names.of_function(function)
        for target in {ref[1] for ref in references_from(program, addr) if ref[2] > RefKind.JUMP}:
            if not program.function_at(target):
                users.setdefault(target, []).append(name)
        for text in dict.fromkeys(_column(call, function, "strings", "string")):
            strings.setdefault(text, []).append(name)
    entered = [a for a in members if any(caller.addr not in members for caller in callers_of(program, a))]
    edges = [
        {"from": hex(addr), "to": hex(target), "name": call.names.at(target)}
        for addr in members
        for target in callees_of(program, addr)
        if target in members
    ]
    return {
        "functions": functions,
        "internal_call_graph": {"nodes": list(map(hex, members)), "edges": edges},
        "shared_globals": [
            {"addr": hex(addr), "name": call.names.around(addr) or f"g_{addr:x}", "accessed_by": names}
            for addr, names in sorted(users.items())
            if len(names) > 1
        ],
        "interface_functions": list(map(hex, entered)),
        "internal_only": [hex(addr) for addr in members if addr not in entered],
        "string_usage": strings,
    }


@tool(seconds=180)
def analyze_component(call: IdaCall, addrs: list[str]) -> Json:
    """Treat functions as one unit: the calls among them, the data they share, and the ways in."""
    return call.soft(lambda: _component(call, addrs), {})
