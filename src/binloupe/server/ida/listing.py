"""Disassembly: of one function, and of everything in address order."""

from collections.abc import Iterator
from itertools import islice

from binloupe.queries.frames import declared_slots
from binloupe.queries.item_text import jump_labels, label_of, line_of, members_of, text_of
from binloupe.queries.items import Item
from binloupe.queries.listing import instructions_in
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.shapes import clamp, cursor, refs, var
from binloupe.server.ida.tool import Json, tool
from binloupe.store.program import StoredFunction
from binloupe.types.c_types import Signature
from binloupe.types.printing import declaration

_RULE = "; " + "=" * 60


def spans_of(call: IdaCall, function: StoredFunction) -> list[tuple[int, int]]:
    """Its own run of code, then any blocks that lie elsewhere. A cold part is a function of its own."""

    def compute() -> list[tuple[int, int]]:
        end = function.addr + function.size
        blocks = call.program.blocks(function.addr)
        return [
            (function.addr, end),
            *((b.start, b.end) for b in blocks if not function.addr <= b.start < end),
        ]

    return call.kept(("spans", function.addr), compute)


def _items(call: IdaCall, spans: list[tuple[int, int]], skip: int = 0) -> Iterator[Item]:
    for start, end in spans:
        yield from call.listing.items(start, end, skip)
        skip = skip and max(skip - call.listing.count(start, end), 0)


def asm_lines(call: IdaCall, function: StoredFunction) -> Iterator[str]:
    parts = (function, *call.program.fragments(function.addr))
    for item in _items(call, [span for part in parts for span in spans_of(call, part)]):
        call.control.check()
        yield f"{item.addr:x}  {line_of(call, call.listing, item)}"


def asm_text(call: IdaCall, function: StoredFunction) -> str:
    heading = f"{call.names.of_function(function)} ({call.segment_name(function.addr)} @ {function.addr:#x}):"
    return "\n".join([heading, *asm_lines(call, function)])


def _line(call: IdaCall, item: Item) -> Json:
    line: Json = {"addr": f"{item.addr:x}", "instruction": text_of(call, call.listing, item)[0]}
    if label := label_of(call, call.listing, item):
        line["label"] = label
    if comment := call.program.comment_on(item.addr, item.size):
        line["comments"] = [comment]
    references = refs(call, (target for _, target, _, _ in call.program.references_from(item.addr)))
    for place in jump_labels(call.listing, item):
        if hex(place) not in (reference["addr"] for reference in references):
            references.append({"addr": hex(place), "name": call.names.at(place) or f"loc_{place:x}"})
    if references:
        line["refs"] = references
    return line


def _loose_code(call: IdaCall, start: int, end: int) -> Iterator[Item]:
    for instruction in instructions_in(call.program, start, end, None):
        call.control.check()
        if instruction.mnemonic == "(bad)":
            return
        yield Item(instruction.addr, instruction.size, "code", instruction)


def _declared(call: IdaCall, function: StoredFunction) -> Json:
    """Only what the user has said: the rest would cost a decompilation."""
    found: Json = {}
    if slots := declared_slots(call, function.addr):
        found["stack_frame"] = [var(slot) for slot in slots]
    if isinstance(kind := call.program.type_at(function.addr), Signature):
        found["return_type"] = declaration(kind.returns)
        found["arguments"] = [{"name": p.name, "type": declaration(p.type)} for p in kind.parameters]
    return found


@tool(seconds=90)
def disasm(
    call: IdaCall, addr: str, max_instructions: int = 5000, offset: int = 0, include_total: bool = False
) -> Json:
    """Disassemble from an address to the end of its function. Pass cursor.next as offset for more."""

    def work() -> Json:
        start, skip, most = call.address(addr), max(offset, 0), clamp(max_instructions, 50_000)
        region, function = call.listing.region_at(start), call.program.function_at(start)
        if region is None:
            raise refusal("No segment found")
        if function:
            spans = spans_of(call, function)
            first = next((n for n, (low, high) in enumerate(spans) if low <= start < high), 0)
            spans = [(max(start, spans[first][0]), spans[first][1]), *spans[first + 1 :]]
            items = _items(call, spans, skip)
            total = sum(call.listing.count(*span) for span in spans) if include_total else None
        else:
            items = islice(_loose_code(call, start, region.end), min(skip, region.size), None)
            total = sum(1 for _ in _loose_code(call, start, region.end)) if include_total else None
        lines = [_line(call, item) for item in islice(items, most)]
        asm = {
            "name": call.names.of_function(function) if function else "<no function>",
            "start_ea": hex(start),
            "segment": region.name,
            "lines": lines,
            **(_declared(call, function) if function else {}),
        }
        counts = {"instruction_count": len(lines), "total_instructions": total}
        return {"addr": addr, "asm": asm, **counts, **cursor(skip + most, next(items, None))}

    return call.soft(work, {"addr": addr, "asm": None, **cursor(0, False)})


def _head_rows(call: IdaCall, item: Item, annotate: bool, ends: dict[int, int]) -> Iterator[Json]:
    def mark(kind: str, text: str) -> Json:
        return {"ea": hex(item.addr), "kind": kind, "size": 0, "text": text}

    name = label_of(call, call.listing, item)
    kind = item.form if item.form in ("code", "unknown") else "data"
    row = {"ea": hex(item.addr), "kind": kind, "size": item.size, "text": line_of(call, call.listing, item)}
    if annotate and name and item.form == "code":
        if item.addr == item.function:
            yield from (mark("sep", ""), mark("sep", _RULE), mark("funchdr", f"{name} proc") | {"name": name})
        else:
            yield mark("label", f"{name}:") | {"name": name}
        yield row | {"name": None}
    else:
        yield row | ({"name": name} if name else {})
    for addr, size, text in members_of(call, item):
        yield {"ea": hex(addr), "kind": "member", "size": size, "text": text}
    if annotate and item.function is not None:
        if item.function not in ends:
            function = call.program.function(item.function)
            ends[item.function] = item.function + (function.size if function else 0)
        if item.end == ends[item.function]:
            yield from (mark("funchdr", f"{call.names.at(item.function)} endp"), mark("sep", _RULE))


@tool()
def heads(
    call: IdaCall,
    addr: str,
    count: int = 200,
    offset: int = 0,
    end: str = "",
    back: bool = False,
    annotate: bool = False,
) -> Json:
    """List code and data items from an address, inside its segment; with back, those before it. annotate adds
    rows for function headers and labels."""

    def work() -> Json:
        start, most, ends = call.address(addr), min(max(count, 1), 2000), dict[int, int]()
        region = call.listing.region_at(start) or (call.listing.region_at(start - 1) if back else None)
        if region is None:
            raise refusal("No segment found")
        if back:
            items = call.listing.before(start, region.start, most)
            rows = [row for item in items for row in _head_rows(call, item, annotate, ends)]
            more = items and items[0].addr > region.start
            return {
                "addr": addr,
                "heads": rows,
                "cursor": {"prev": hex(items[0].addr)} if more else {"done": True},
            }
        rows = []
        stop = min(call.address(end), region.end) if end else region.end
        for item in call.listing.items(start, stop, max(offset, 0)):
            if len(rows) >= most:
                return {"addr": addr, "heads": rows, **cursor(hex(item.addr), True)}
            rows += _head_rows(call, item, annotate, ends)
        return {"addr": addr, "heads": rows, **cursor(0, False)}

    return call.soft(work, {"addr": addr, "heads": [], **cursor(0, False)})


@tool()
def file_regions(call: IdaCall) -> Json:
    """List the mapped regions with their file offsets, which are -1 for bytes that the file does not hold."""
    rows = []
    for region in call.listing.regions:
        middle = region.start + region.file_size
        for start, end, offset in ((region.start, middle, region.offset), (middle, region.end, -1)):
            if start < end:
                rows.append({"start": hex(start), "end": hex(end), "file_off": offset, "name": region.name})
    return {"regions": rows}
