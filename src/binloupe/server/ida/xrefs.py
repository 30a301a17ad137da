"""Cross-references, and walks along them."""

from collections import deque

from binloupe.queries.function_metrics import callees_of, links_from, links_to
from binloupe.queries.item_text import text_of
from binloupe.queries.members import member_uses
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.shapes import At, callee, clamp, fn_at, ordered, page, xref_type
from binloupe.server.ida.tool import Item, Json, tool
from binloupe.server.ida.types import members

_MOST_TRACED_NODES, _MOST_TRACED_EDGES = 200, 500


def _remark(rows: object) -> Json:
    return {} if rows else {"message": "No cross-references"}


class XrefQuery(At, kw_only=True):
    direction: str = "both"
    xref_type: str = "any"
    offset: int = 0
    count: int = 200
    include_fn: bool = True
    dedup: bool = True
    sort_by: str = "addr"
    descending: bool = False


@tool()
def xref_query(call: IdaCall, queries: list[XrefQuery]) -> list[Json]:
    """List references to, from or both ways at an address; of type code, data or any."""

    def asked(query: XrefQuery) -> Json:
        return {"target": query.addr, "direction": query.direction, "xref_type": query.xref_type}

    def one(query: XrefQuery) -> Json:
        addr = call.mapped(query.addr)
        if query.direction not in ("to", "from", "both") or query.xref_type not in ("any", "code", "data"):
            raise refusal("direction is to, from or both; xref_type is any, code or data")
        found = [
            (side, ref[1] if side == "from" else ref[0], ref[0], ref[1], xref_type(ref))
            for side, links in (("to", links_to), ("from", links_from))
            if query.direction in (side, "both")
            for ref in links(call, addr)
        ]
        rows = [
            {"direction": side, "addr": hex(far), "from": hex(source), "to": hex(target), "type": kind}
            for side, far, source, target, kind in (dict.fromkeys(found) if query.dedup else found)
            if query.xref_type in ("any", kind)
        ]
        shown = page(ordered(rows, query.sort_by, query.descending), query.offset, min(query.count, 5000))
        for row in shown["data"] if query.include_fn else ():
            row["fn"] = fn_at(call, int(row["addr"], 16))
        return {
            **asked(query),
            "resolved_addr": hex(addr),
            **shown,
            "total": len(rows),
            **_remark(rows),
            "error": None,
        }

    return call.each(
        queries, one, lambda q: {**asked(q), "resolved_addr": None, **page([], 0, 0), "total": 0}
    )


@tool()
def xrefs_to(call: IdaCall, addrs: list[str], limit: int = 100) -> list[Json]:
    """List what refers to each address. xref_query pages through more."""

    def one(addr: str) -> Json:
        found, most = links_to(call, call.mapped(addr)), clamp(limit, 1000)
        rows = [
            {"addr": hex(ref[0]), "type": xref_type(ref), "fn": fn_at(call, ref[0])} for ref in found[:most]
        ]
        return {
            "addr": addr,
            "xrefs": rows,
            "more": len(found) > most,
            "xref_count": len(rows),
            **_remark(rows),
        }

    return call.each(addrs, one, lambda addr: {"addr": addr, "xrefs": None})


class FieldQuery(Item, kw_only=True):
    struct: str = ""
    field: str = ""


@tool(seconds=120)
def xrefs_to_field(call: IdaCall, queries: list[FieldQuery]) -> list[Json]:
    """List the uses of a struct's member, wherever that struct has been applied."""

    def one(query: FieldQuery) -> Json:
        member = next((member for member in members(call, query.struct) if member.name == query.field), None)
        if member is None:
            raise refusal(f"Field {query.field!r} not found in {query.struct!r}")
        uses = sorted({usage.addr for usage in member_uses(call, query.struct, member.name)})
        rows = [{"addr": hex(addr), "type": "data", "fn": fn_at(call, addr)} for addr in uses]
        return {"struct": query.struct, "field": query.field, "xrefs": rows, **_remark(rows)}

    return call.each(queries, one, lambda query: {"struct": query.struct, "field": query.field, "xrefs": []})


@tool()
def callees(call: IdaCall, addrs: list[str], limit: int = 200) -> list[Json]:
    """List what each function calls, tail calls included."""

    def one(addr: str) -> Json:
        found, most = callees_of(call.program, call.function(addr).addr), clamp(limit, 500)
        return {"addr": addr, "callees": [callee(call, to) for to in found[:most]], "more": len(found) > most}

    return call.each(addrs, one, lambda addr: {"addr": addr, "callees": None})


@tool()
def callgraph(
    call: IdaCall,
    roots: list[str],
    max_depth: int = 5,
    max_nodes: int = 1000,
    max_edges: int = 5000,
    max_edges_per_func: int = 200,
) -> list[Json]:
    """Walk the calls from each root, breadth first."""
    max_nodes, max_edges = clamp(max_nodes, 100_000), clamp(max_edges, 200_000)
    max_edges_per_func = clamp(max_edges_per_func, 5000)

    def one(root: str) -> Json:
        depths = {call.function(root).addr: 0}
        waiting, edges = deque(depths), list[Json]()
        reason, capped = None, False
        while waiting and not reason:
            call.control.check()
            addr = waiting.popleft()
            expands = depths[addr] < max_depth and addr not in call.program.import_places
            targets = callees_of(call.program, addr) if expands else []
            capped |= len(targets) > max_edges_per_func
            for target in targets[:max_edges_per_func]:
                if len(edges) == max_edges or (target not in depths and len(depths) == max_nodes):
                    reason = "edges" if len(edges) == max_edges else "nodes"
                    break
                edges.append({"from": hex(addr), "to": hex(target), "type": "call"})
                if target not in depths:
                    depths[target] = depths[addr] + 1
                    waiting.append(target)
        return {
            "root": root,
            "nodes": [
                {"addr": hex(a), "name": call.names.at(a), "depth": depth} for a, depth in depths.items()
            ],
            "edges": edges,
            "truncated": reason is not None,
            "limit_reason": reason,
            "per_func_capped": capped,
            "max_depth": max_depth,
            "max_nodes": max_nodes,
            "max_edges": max_edges,
            "max_edges_per_func": max_edges_per_func,
        }

    return call.each(roots, one, lambda root: {"root": root, "nodes": [], "edges": []})


def _traced_node(call: IdaCall, addr: int, depth: int) -> Json:
    item, function = call.listing.item_at(addr), call.program.function_at(addr)
    return {
        "addr": hex(addr),
        "func": call.names.of_function(function) if function else None,
        "instruction": text_of(call, call.listing, item)[0] if item else None,
        "type": "code" if item and item.form == "code" else "data",
        "name": call.names.at(addr),
        "depth": depth,
    }


@tool(seconds=120)
def trace_data_flow(call: IdaCall, addr: str, direction: str = "forward", max_depth: int = 5) -> Json:
    """Follow references forward or backward from an address, for up to 200 places."""

    def work() -> Json:
        if direction not in ("forward", "backward"):
            raise refusal("direction is forward or backward")
        start, forward = call.mapped(addr), direction == "forward"
        depths, waiting, edges, truncated = {start: 0}, deque([start]), list[Json](), False
        while waiting and depths[waiting[0]] < min(max(max_depth, 1), 20):
            here = waiting.popleft()
            for ref in (links_from if forward else links_to)(call, here):
                far = ref[1] if forward else ref[0]
                if len(edges) == _MOST_TRACED_EDGES or (
                    far not in depths and len(depths) == _MOST_TRACED_NODES
                ):
                    truncated = True
                    continue
                edges.append({"from": hex(ref[0]), "to": hex(ref[1]), "type": xref_type(ref)})
                if far not in depths:
                    depths[far] = depths[here] + 1
                    waiting.append(far)
        return {
            "start": hex(start),
            "direction": direction,
            "depth_reached": max(depths.values()),
            "nodes": [_traced_node(call, place, depth) for place, depth in depths.items()],
            "edges": edges,
            **({"truncated": True} if truncated else {}),
        }

    return call.soft(work, {})
