"""One function's pseudocode, blocks and frame."""

from binloupe.model.errors import BinloupeError
from binloupe.model.pseudocode import Pseudocode
from binloupe.queries.frames import frame_of
from binloupe.queries.function_metrics import blocks_of
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.listing import asm_text
from binloupe.server.ida.shapes import block_rows, clamp, cursor, given_type, refs, var, xref_set
from binloupe.server.ida.tool import Json, tool
from binloupe.store.program import StoredFunction
from binloupe.workspace.prefetch import callees


def pseudocode(call: IdaCall, function: StoredFunction) -> Pseudocode:
    """Work that outlasts the call goes on, so asking again can succeed."""
    failed = f"Decompilation failed at {function.addr:#x}"
    if not (seconds := call.seconds_left):
        raise refusal(f"{failed}: this call has no time left for it. Ask again.")
    try:
        return pseudocode_of(call, function, wait=seconds)
    except TimeoutError:
        raise refusal(f"{failed}: it was not finished in the time of this call. Ask again.") from None
    except BinloupeError as error:
        call.control.check()
        raise refusal(f"{failed}: {error.message}") from None


def as_text(found: Pseudocode, *, addresses: bool = False) -> str:
    lines = [f"// Warning: {warning}" for warning in found.warnings]
    lines += [f"{x.text} /*{x.addrs[0]:#x}*/" if addresses and x.addrs else x.text for x in found.lines]
    return "\n".join([*lines, f"// {found.check}"])


def code_or_error(call: IdaCall, function: StoredFunction) -> tuple[str | None, str | None]:
    found = call.soft(lambda: {"code": as_text(pseudocode(call, function), addresses=True)}, {})
    return found.get("code"), found.get("error")


def prototype(call: IdaCall, function: StoredFunction) -> str | None:
    """The user's, or else the decompiler's."""
    if given := given_type(call, function.addr, call.names.of_function(function)):
        return given
    return call.soft(lambda: {"text": pseudocode(call, function).prototype}, {}).get("text")


def comments(call: IdaCall, function: StoredFunction) -> Json:
    return {hex(addr): {"regular": text} for addr, text in call.program.comments_in(function.addr)}


@tool(seconds=90)
def decompile(call: IdaCall, addr: str, include_addresses: bool = True) -> Json:
    """Read a function as C, with the functions, data and strings that it refers to."""

    def work() -> Json:
        function = call.function(addr)
        found = pseudocode(call, function)
        call.workspace.expect(call.binary, callees(call.program, function.addr))
        spans = (span for line in found.lines for span in line.spans if span.kind != "label")
        targets = [span.ref for span in spans if isinstance(span.ref, int) and span.ref != function.addr]
        code = as_text(found, addresses=include_addresses)
        return {"addr": addr, "code": code, **({"refs": refs(call, targets)} if targets else {})}

    return call.soft(work, {"addr": addr, "code": None})


@tool()
def basic_blocks(call: IdaCall, addrs: list[str], max_blocks: int = 1000, offset: int = 0) -> list[Json]:
    """List the basic blocks of functions, with their edges."""

    def one(addr: str) -> Json:
        blocks = block_rows(blocks_of(call.program, call.function(addr)))
        end = max(offset, 0) + clamp(max_blocks, 10_000)
        shown = blocks[max(offset, 0) : end]
        counts = {"count": len(shown), "total_blocks": len(blocks)}
        return {"addr": addr, "blocks": shown, **counts, **cursor(end, end < len(blocks))}

    return call.each(addrs, one, lambda addr: {"addr": addr, "blocks": [], **cursor(0, False)})


@tool(seconds=90)
def stack_frame(call: IdaCall, addrs: list[str]) -> list[Json]:
    """List the stack variables of functions. Offsets are from the stack pointer at entry."""
    return call.each(
        addrs,
        lambda addr: {"addr": addr, "vars": [var(slot) for slot in frame_of(call, call.function(addr))]},
        lambda addr: {"addr": addr, "vars": None},
    )


@tool(seconds=90)
def func_types(call: IdaCall, addr: str) -> Json:
    """Give a function's prototype, and the names and types of its variables."""

    def work() -> Json:
        function = call.function(addr)
        found = pseudocode(call, function)
        return {
            "addr": hex(function.addr),
            "name": call.names.of_function(function),
            "prototype": found.prototype,
            "lvars": [{"name": v.name, "type": v.type, "is_arg": v.argument} for v in found.variables],
        }

    return call.soft(work, {"addr": addr})


@tool(seconds=120)
def export_funcs(call: IdaCall, addrs: list[str], format: str = "json") -> Json:
    """Export functions whole (json), or only their prototypes (prototypes, c_header)."""
    if format not in ("json", "prototypes", "c_header"):
        raise refusal("Invalid params: format is json, prototypes or c_header")

    def one(addr: str) -> Json:
        function = call.function(addr)
        brief = {"name": call.names.of_function(function), "prototype": prototype(call, function)}
        if format != "json":
            return brief
        code, error = code_or_error(call, function)
        return {
            "addr": addr,
            **brief,
            "size": hex(function.size),
            "comments": comments(call, function),
            "asm": asm_text(call, function),
            "code": code,
            **({"decompile_error": error} if error else {}),
            "xrefs": xref_set(call, function.addr),
        }

    rows = call.each(addrs, one, lambda addr: {"addr": addr})
    if format != "c_header":
        return {"format": format, "functions": rows}
    lines = [
        f"{row['prototype']};"
        if row.get("prototype")
        else f"// {row.get('name') or row['addr']!r}: no prototype"
        for row in rows
    ]
    return {"format": format, "content": "\n".join(lines)}
