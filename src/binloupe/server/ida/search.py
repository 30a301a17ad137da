"""Searches. One that runs out of time answers with what it has, and a cursor."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from binloupe.model.index import Instruction, RefKind
from binloupe.model.notation import number
from binloupe.operations import search as searching
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.queries.function_metrics import links_to
from binloupe.queries.item_text import label_of, line_of, text_of
from binloupe.queries.items import Item as Head
from binloupe.queries.operands import split_operands
from binloupe.queries.patterns import regular_expression
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.listing import spans_of
from binloupe.server.ida.shapes import clamp, cursor, fn_at
from binloupe.server.ida.tool import Item, Json, Texts, tool

_NUMBER = re.compile(r"(?<![\w*])-?(?:0x[0-9a-f]+|\d+)\b")
_EVERYWHERE = (0, 1 << 64)
_LONGEST_PATTERN = 4096


def _window(found: list[str], offset: int, limit: int, counter: str, *, stopped: bool = False) -> Json:
    start = max(offset, 0)
    shown = found[start : start + limit]
    result: Json = {"matches": shown, counter: len(shown)} | cursor(
        start + len(shown), stopped or len(found) > start + limit
    )
    if stopped:
        result["cursor"]["cancelled"] = True
    return result


def _in_memory(call: IdaCall, pattern: str, wanted: int) -> tuple[list[str], bool]:
    """The first matches, and whether time ran out before there were enough."""
    if len(pattern) > 3 * _LONGEST_PATTERN:
        raise refusal(f"A pattern holds at most {_LONGEST_PATTERN} bytes.")
    request = searching.Search(
        binary=call.binary.id, query=pattern, kind="bytes", limit=wanted, time_limit=call.seconds_left or 0.01
    )
    result: searching.Matches = execute(CATALOGUE["search"], request, call.workspace, call.control)
    return [match.addr for match in result.matches], bool(result.next_cursor) and len(result.matches) < wanted


def _spans(call: IdaCall, low: int, high: int, *, code_only: bool = True) -> list[tuple[int, int]]:
    regions = (region for region in call.listing.regions if region.executable or not code_only)
    return [(max(r.start, low), min(r.end, high)) for r in regions if r.start < high and low < r.end]


def _code(call: IdaCall, spans: list[tuple[int, int]]) -> Iterator[tuple[Head, Instruction]]:
    return (
        (item, item.instruction) for span in spans for item in call.listing.items(*span) if item.instruction
    )


@tool()
def find_regex(call: IdaCall, pattern: str, limit: int = 30, offset: int = 0) -> Json:
    """Search the strings with a regular expression (RE2), ignoring case."""
    matches = regular_expression(pattern, ignore_case=True)
    found = call.kept(("regex", pattern), lambda: [s for s in call.program.strings() if matches(s.text)])
    end = max(offset, 0) + (min(limit, 500) if limit > 0 else 30)
    rows = [{"addr": hex(string.addr), "string": string.text} for string in found[max(offset, 0) : end]]
    return {"n": len(rows), "matches": rows, **cursor(end, end < len(found))}


@tool()
def search_text(
    call: IdaCall,
    pattern: str,
    limit: int = 30,
    start: str = "",
    end: str = "",
    regex: bool = False,
    case_sensitive: bool = False,
    include: str = "all",
    code_only: bool = True,
) -> Json:
    """Search the listing's text and comments (include: all, disasm, comments). Pass cursor.next as start."""

    def texts(item: Head) -> Iterator[tuple[str, str]]:
        if include != "comments":
            label, parts = label_of(call, call.listing, item), text_of(call, call.listing, item)
            yield "disasm", (f"{label}: " if label else "") + "  ; ".join(filter(None, parts))
        if include != "disasm" and (comment := call.program.comment_on(item.addr, item.size)):
            yield "comment", comment

    def work() -> Json:
        if include not in ("all", "disasm", "comments"):
            raise refusal("include is all, disasm or comments")
        expression = (
            pattern if regex else re.sub(r"[^\w\x80-\U0010ffff]", lambda m: f"\\x{ord(m[0]):02x}", pattern)
        )
        matches = regular_expression(expression, ignore_case=not case_sensitive)
        low, high = call.address(start) if start else 0, call.address(end) if end else _EVERYWHERE[1]
        spans, hits = _spans(call, low, high, code_only=code_only), list[Json]()
        if include == "comments":
            spans = [
                (a, a + 1) for span in spans for a, _ in call.program.annotations.within("comment", *span)
            ]
        for item in (item for span in spans for item in call.listing.items(*span)):
            if (late := not call.seconds_left) or len(hits) == (min(limit, 500) if limit > 0 else 30):
                following = {"next": hex(item.addr), **({"cancelled": True} if late else {})}
                return {"n": len(hits), "hits": hits, "cursor": following}
            if found := [{"kind": kind, "text": text} for kind, text in texts(item) if matches(text)]:
                owner = {} if item.function is None else {"function": call.names.at(item.function)}
                hits.append(
                    {
                        "addr": hex(item.addr),
                        **owner,
                        "segment": call.segment_name(item.addr),
                        "matches": found,
                    }
                )
        return {"n": len(hits), "hits": hits, **cursor(0, False)}

    return call.soft(work, {"n": 0, "hits": [], **cursor(0, False)})


@tool()
def find_bytes(call: IdaCall, patterns: list[str], limit: int = 1000, offset: int = 0) -> list[Json]:
    """Search memory for byte patterns such as 48 8B ?? ??."""
    limit = clamp(limit, 10_000)

    def one(pattern: str) -> Json:
        found, stopped = _in_memory(call, pattern, max(offset, 0) + limit + 1)
        return {"pattern": pattern, **_window(found, offset, limit, "n", stopped=stopped)}

    return call.each(patterns, one, lambda pattern: {"pattern": pattern, **_window([], 0, 0, "n")})


def _forms(value: int) -> set[int]:
    """A negative number is stored in as many bits as its operand has."""
    return (
        {value}
        if value >= 0
        else {value, *(value % (1 << n) for n in (8, 16, 32, 64) if value >= -(1 << n - 1))}
    )


@dataclass
class _Progress:
    """Kept between pages, so that a search that ran out of time goes on where it stopped."""

    found: dict[int, None] = field(default_factory=dict)
    reached: int = 0


def _immediates(call: IdaCall, value: int, wanted: int) -> tuple[list[str], bool]:
    if not -(1 << 63) <= value < 1 << 64:
        raise refusal("Immediate out of range")
    progress, forms, stopped = call.kept(("immediate", value), _Progress), _forms(value), False
    for _, instruction in _code(call, _spans(call, progress.reached, _EVERYWHERE[1])):
        if len(progress.found) >= wanted or (stopped := not call.seconds_left):
            break
        if not forms.isdisjoint(instruction.constants):
            progress.found[instruction.addr] = None
        progress.reached = instruction.addr
    return [hex(addr) for addr in sorted(progress.found)], stopped


@tool()
def find(call: IdaCall, type: str, targets: Texts, limit: int = 1000, offset: int = 0) -> list[Json]:
    """Find a string's UTF-8 bytes, an immediate operand, or each data_ref or code_ref to an address."""
    limit = clamp(limit, 10_000)
    wanted = max(offset, 0) + limit + 1

    def one(target: str) -> Json:
        if type == "string":
            found, stopped = _in_memory(call, target.encode().hex(" "), wanted)
        elif type == "immediate":
            found, stopped = _immediates(call, number(target, "immediate"), wanted)
        elif type in ("data_ref", "code_ref"):
            links = links_to(call, call.mapped(target))
            found, stopped = (
                [hex(r[0]) for r in links if (r[2] <= RefKind.JUMP) == (type == "code_ref")],
                False,
            )
        else:
            raise refusal(f"Unknown search type: {type}")
        return {"query": target, **_window(found, offset, limit, "count", stopped=stopped), "error": None}

    return call.each(targets, one, lambda target: {"query": target, **_window([], 0, 0, "count")})


class InstructionQuery(Item, kw_only=True, omit_defaults=False):
    mnem: str = ""
    op0: int | None = None
    op1: int | None = None
    op2: int | None = None
    op_any: int | None = None
    func: str | None = None
    segment: str | None = None
    start: str | None = None
    end: str | None = None
    allow_broad: bool = False
    offset: int = 0
    count: int = 100
    max_scan_insns: int = 200_000
    include_fn: bool = False
    include_disasm: bool = False


def _scope(call: IdaCall, query: InstructionQuery) -> list[tuple[int, int]]:
    if query.func:
        function = call.function(query.func)
        return [
            span
            for part in (function, *call.program.fragments(function.addr))
            for span in spans_of(call, part)
        ]
    if query.segment:
        if spans := [(r.start, r.end) for r in call.listing.regions if r.name == query.segment]:
            return spans
        raise refusal(f"Segment not found: {query.segment}")
    if query.start:
        start = call.mapped(query.start)
        return (
            _spans(call, start, call.address(query.end))
            if query.end
            else _spans(call, start, _EVERYWHERE[1])[:1]
        )
    if not query.allow_broad:
        raise refusal("Scope required: give func, segment or start, or set allow_broad")
    return _spans(call, *_EVERYWHERE)


def _fits(query: InstructionQuery, instruction: Instruction) -> bool:
    if query.mnem not in ("", "*") and query.mnem.lower() not in (
        instruction.mnemonic,
        *instruction.mnemonic.split(),
    ):
        return False
    wanted = [
        (n, v)
        for n, v in ((0, query.op0), (1, query.op1), (2, query.op2), (-1, query.op_any))
        if v is not None
    ]
    operands = split_operands(instruction.operands) if wanted else []

    def holds(position: int, value: int) -> bool:
        text = " ".join(operands if position < 0 else operands[position : position + 1])
        return not _forms(value).isdisjoint(number(found, "operand") for found in _NUMBER.findall(text))

    return all(holds(position, value) for position, value in wanted)


@tool()
def insn_query(call: IdaCall, queries: list[InstructionQuery]) -> list[Json]:
    """Find instructions by mnemonic and operand values, in a function, a segment or a range."""

    def row(query: InstructionQuery, item: Head) -> Json:
        found: Json = {"addr": hex(item.addr)}
        if query.include_disasm:
            found["disasm"] = line_of(call, call.listing, item)
        return found | ({"fn": fn_at(call, item.addr)} if query.include_fn else {})

    def empty(query: InstructionQuery) -> Json:
        progress = {"scanned": 0, "truncated": False, "next_start": None}
        return {
            "query": msgspec.structs.asdict(query),
            "ranges": [],
            **_window([], 0, 0, "count"),
            **progress,
        }

    def one(query: InstructionQuery) -> Json:
        spans, result, found = _scope(call, query), empty(query), list[Head]()
        end = max(query.offset, 0) + clamp(query.count, 5000)
        for item, instruction in _code(call, spans):
            if result["scanned"] == clamp(query.max_scan_insns, 2_000_000) or not call.seconds_left:
                result |= {"truncated": True, "next_start": hex(item.addr)}
                break
            result["scanned"] += 1
            if _fits(query, instruction):
                found.append(item)
                if len(found) > end:
                    break
        rows = [row(query, item) for item in found[max(query.offset, 0) : end]]
        ranges = [{"start": hex(low), "end": hex(high)} for low, high in spans]
        return result | {
            "ranges": ranges,
            "matches": rows,
            "count": len(rows),
            **cursor(end, len(found) > end),
            "error": None,
        }

    return call.each(queries or [InstructionQuery()], one, empty)
