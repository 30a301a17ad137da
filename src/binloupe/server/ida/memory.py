"""Reading and patching bytes. A patch changes the database, never the file."""

import re
from typing import Literal

from binloupe.model.notation import hex_bytes
from binloupe.model.text import quoted
from binloupe.operations.annotate.draft import Edit
from binloupe.queries.assembling import assemble
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.shapes import At, echo
from binloupe.server.ida.tool import Item, Json, tool

_LARGEST_READ, _LONGEST_STRING = 4 << 20, 1 << 16
_INTEGER_TYPE = re.compile(r"([iu])(8|16|32|64)(le|be)?")


def read(call: IdaCall, addr: int, size: int) -> bytes:
    """What is not mapped reads as zero."""
    if not 0 <= size <= _LARGEST_READ:
        raise refusal(f"The size must be from 0 to {_LARGEST_READ}.")
    data = bytearray(size)
    for segment in call.program.memory.segments:
        start = max(segment.start, addr)
        piece = call.program.memory.view(start, min(segment.end, addr + size) - start)
        data[start - addr : start - addr + len(piece)] = piece
    return bytes(data)


def _spaced(data: bytes) -> str:
    return " ".join(map(hex, data))


def _integer(text: str) -> int:
    try:
        return int(text[:200], 10 if text.strip().isdecimal() else 0)
    except ValueError:
        raise refusal(f"Invalid number: {text}") from None


class Region(At, kw_only=True):
    size: int = 0


@tool()
def get_bytes(call: IdaCall, regions: list[Region]) -> list[Json]:
    """Read bytes, as 0x7f 0x45 0x0. read_raw is more compact."""
    return call.each(
        regions,
        lambda region: {
            "addr": region.addr,
            "data": _spaced(read(call, call.address(region.addr), region.size)),
        },
        lambda region: {"addr": region.addr, "data": None},
    )


@tool()
def read_raw(call: IdaCall, addr: str, size: int) -> Json:
    """Read bytes as unbroken hex. Gaps read as zero."""
    return call.soft(
        lambda: {"addr": addr, "hex": read(call, call.address(addr), size).hex(), "n": size},
        {"addr": addr, "hex": "", "n": 0},
    )


class Integer(At, kw_only=True):
    ty: str = ""


def _layout(text: str) -> tuple[str, int, Literal["little", "big"], bool]:
    """The type in full, its size, its byte order and whether it is signed."""
    found = _INTEGER_TYPE.fullmatch(text.strip().lower())
    if found is None:
        raise refusal(f"Invalid integer type: {text!r}. Write it as u8, i32 or u16be.")
    order = found[3] or "le"
    return (
        f"{found[1]}{found[2]}{order}",
        int(found[2]) // 8,
        "big" if order == "be" else "little",
        found[1] == "i",
    )


@tool()
def get_int(call: IdaCall, queries: list[Integer]) -> list[Json]:
    """Read integers of a type such as u8, i32 or u16be."""

    def one(query: Integer) -> Json:
        name, size, order, signed = _layout(query.ty)
        value = int.from_bytes(read(call, call.mapped(query.addr), size), order, signed=signed)
        return {"addr": query.addr, "ty": name, "value": value}

    return call.each(queries, one, lambda query: {"addr": query.addr, "ty": query.ty, "value": None})


@tool()
def get_string(call: IdaCall, addrs: list[str]) -> list[Json]:
    """Read the string at each address."""

    def one(addr: str) -> Json:
        start = call.address(addr)
        text = call.names.text_at(start)
        if text is None:
            # Too short for the list of strings, or not text at all.
            data, terminator, _ = call.program.memory.read(start, _LONGEST_STRING).partition(b"\0")
            text = data.decode(errors="replace")
            if not (text and terminator) or "\ufffd" in text or not "".join(text.split()).isprintable():
                raise refusal("No string at address")
        return {"addr": addr, "value": text}

    return call.each(addrs, one, lambda addr: {"addr": addr, "value": None})


@tool()
def get_global_value(call: IdaCall, queries: list[str]) -> list[Json]:
    """Read globals by name or address: a number, a quoted string, or else their bytes."""

    def one(query: str) -> Json:
        addr = call.mapped(query)
        name, item = call.program.name_at(addr), call.listing.item_at(addr)
        assert item
        if item.form == "string" and (text := call.names.text_at(addr)):
            return {"query": query, "value": quoted(text)}
        size = (name and name.size) or (item.form != "unknown" and item.end - addr)
        if not size:
            raise refusal(f"The size of {query} is not known. Give it a type, or use get_int.")
        data = read(call, addr, size)
        return {
            "query": query,
            "value": hex(int.from_bytes(data, call.program.memory.byte_order))
            if size in (1, 2, 4, 8)
            else _spaced(data),
        }

    return call.each(queries, one, lambda query: {"query": query, "value": None})


def _patch(call: IdaCall, addr: str, data: bytes) -> Json:
    return {"addr": addr, "edit": Edit(action="patch", target=hex(call.mapped(addr)), value=data.hex())}


class Patch(At, kw_only=True):
    data: str = ""


@tool("sets", seconds=900)
def patch(call: IdaCall, patches: list[Patch]) -> list[Json]:
    """Overwrite bytes in the database with hex pairs. The file is untouched."""

    def plan(item: Patch) -> Json:
        try:
            data = hex_bytes(item.data)
        except ValueError:
            raise refusal("data is pairs of hex digits, such as 90 90") from None
        return _patch(call, item.addr, data) | {"size": len(data)}

    return call.edit_each(patches, plan, lambda item: {"addr": item.addr, "size": 0})


class NewInteger(Integer, kw_only=True):
    value: str = ""


@tool("sets", seconds=900)
def put_int(call: IdaCall, items: list[NewInteger]) -> list[Json]:
    """Overwrite integers of a type such as u8, i32 or u16be."""

    def plan(item: NewInteger) -> Json:
        name, size, order, signed = _layout(item.ty)
        try:
            data = _integer(item.value).to_bytes(size, order, signed=signed)
        except OverflowError:
            raise refusal(f"{item.value} does not fit in {name}") from None
        return _patch(call, item.addr, data) | {"ty": name, "value": item.value}

    return call.edit_each(items, plan, lambda item: {"addr": item.addr, "ty": item.ty, "value": item.value})


class Assembly(At, kw_only=True):
    asm: str = ""


@tool("sets", seconds=900)
def patch_asm(call: IdaCall, items: list[Assembly]) -> list[Json]:
    """Assemble instructions, separated by `;`, over those at an address. If one fails, none is written."""
    return call.edit_each(
        items, lambda item: _patch(call, item.addr, assemble(call, call.mapped(item.addr), item.asm)), echo
    )


class Number(Item, kw_only=True):
    text: str = ""
    size: int = 0

    @classmethod
    def from_text(cls, text: str) -> object:
        return {"text": text, "size": 8}


@tool(database="optional")
def int_convert(call: IdaCall, inputs: list[Number]) -> list[Json]:
    """Show numbers as decimal, hex, binary, little-endian bytes and ASCII. size is in bytes."""

    def one(item: Number) -> Json:
        value = _integer(item.text)
        size = item.size or max((value.bit_length() if value >= 0 else (~value).bit_length() + 1) + 7, 8) // 8
        try:
            data = value.to_bytes(min(size, 1024), "little", signed=value < 0)
        except (OverflowError, ValueError):
            raise refusal(f"{item.text} does not fit in {size} bytes") from None
        text = data.rstrip(b"\0").decode("latin-1")
        result = {
            "decimal": str(value),
            "hexadecimal": hex(value),
            "bytes": data.hex(" "),
            "ascii": text if text.isascii() and text.isprintable() else None,
            "binary": bin(value),
        }
        return {"input": item.text, "result": result, "error": None}

    return call.each(inputs, one, lambda item: {"input": item.text, "result": None})
