"""Byte signatures, in the notations of four other tools."""

from contextlib import suppress
from typing import Literal

from binloupe.model.errors import BinloupeError
from binloupe.queries.byte_signatures import Pattern, is_unique, pattern_of_range, unique_pattern
from binloupe.queries.xrefs import references_to
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.tool import Json, tool

Format = Literal["ida", "x64dbg", "mask", "bitmask"]
_LONGEST = 1 << 16


def _written(pattern: Pattern, form: Format) -> str:
    if form == "mask":
        return "".join(f"\\x{b or 0:02X}" for b in pattern) + " " + "".join("x?"[b is None] for b in pattern)
    if form == "bitmask":
        bits = "".join("10"[byte is None] for byte in reversed(pattern))
        return ", ".join(f"0x{byte or 0:02X}" for byte in pattern) + f" 0b{bits}"
    return " ".join(("?" if form == "ida" else "??") if byte is None else f"{byte:02X}" for byte in pattern)


def _failed(query: str, form: Format) -> Json:
    return {"query": query, "addr": None, "signature": None, "format": form}


def _unique(call: IdaCall, query: str, addr: int, form: Format, wildcards: bool, longest: int) -> Json:
    pattern = unique_pattern(call, addr, min(longest, _LONGEST), wildcards=wildcards)
    return {"query": query, "addr": hex(addr), "signature": _written(pattern, form), "format": form}


@tool()
def make_signature(
    call: IdaCall,
    addrs: list[str],
    format: Format = "ida",
    wildcard_operands: bool = True,
    max_length: int = 1000,
) -> list[Json]:
    """Make the shortest byte pattern that matches only at each address."""

    def one(query: str) -> Json:
        return _unique(call, query, call.mapped(query), format, wildcard_operands, max_length) | {
            "unique": True
        }

    return call.each(addrs, one, lambda query: _failed(query, format))


@tool()
def make_signature_for_function(
    call: IdaCall,
    addrs: list[str],
    format: Format = "ida",
    wildcard_operands: bool = True,
    max_length: int = 1000,
) -> list[Json]:
    """Make the shortest byte pattern that matches only at each function's entry."""

    def one(query: str) -> Json:
        function = call.function(query)
        found = _unique(call, query, function.addr, format, wildcard_operands, max_length)
        return found | {"name": call.names.of_function(function)}

    return call.each(addrs, one, lambda query: _failed(query, format) | {"name": None})


@tool()
def make_signature_for_range(
    call: IdaCall, start: str, end: str, format: Format = "ida", wildcard_operands: bool = True
) -> Json:
    """Write the bytes from start up to end as a pattern, and say whether it is unique."""
    row = _failed(f"{start}-{end}", format)

    def work() -> Json:
        low, high = call.mapped(start), call.address(end)
        if high - low > _LONGEST:
            raise refusal(f"A signature holds at most {_LONGEST} bytes.")
        pattern = pattern_of_range(call.program, low, high, wildcards=wildcard_operands)
        return row | {
            "addr": hex(low),
            "signature": _written(pattern, format),
            "unique": is_unique(call.program, pattern),
        }

    return call.soft(work, row)


@tool()
def find_xref_signatures(
    call: IdaCall, addrs: list[str], format: Format = "ida", top: int = 5, max_length: int = 250
) -> list[Json]:
    """Make signatures for the code that refers to each address, the shortest first."""

    def one(query: str) -> Json:
        addr, best = call.mapped(query), list[Json]()
        sources = sorted(
            {source for source, _, _, owner in references_to(call.program, addr) if owner is not None}
        )
        row = {"query": query, "addr": hex(addr), "total_xrefs": len(sources)}
        for tried, source in enumerate(sources):
            if not call.seconds_left:
                return row | {"signatures": best, "error": f"Time ran out after {tried} references"}
            # Once there are enough, only a shorter one is of use.
            longest = best[-1]["length"] - 1 if best and len(best) == top else min(max_length, _LONGEST)
            with suppress(BinloupeError):
                pattern = unique_pattern(call, source, longest)
                found = {
                    "xref_addr": hex(source),
                    "signature": _written(pattern, format),
                    "length": len(pattern),
                }
                best = sorted([*best, found], key=lambda each: each["length"])[: max(top, 0)]
        return row | {"signatures": best}

    return call.each(addrs, one, lambda query: {"query": query, "addr": None, "signatures": None})
