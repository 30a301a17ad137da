"""Reading bytes as the program sees them."""

from collections.abc import Callable
from itertools import islice
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from binloupe.model.errors import Code
from binloupe.model.text import quoted
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import PagedRequest, PagedResult, Row, Target, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, Table, View
from binloupe.queries.item_text import typed_value
from binloupe.queries.targets import fail, find_address
from binloupe.types.layout import Member

_ROW = 16
_MOST_LEAVES = 100_000
_DUMP_LINE = 88
_DEFAULT_SIZE, _LARGEST = 256, 64 << 20
_WIDTHS = {"u8": 1, "u16": 2, "u32": 4, "u64": 8}
_PRINTABLE = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))


class ReadMemory(PagedRequest, kw_only=True, frozen=True):
    target: Target
    size: Annotated[
        int, Meta(description="Bytes; by default the thing's size, or 256", ge=0, le=_LARGEST)
    ] = 0
    view: Annotated[
        Literal["hex", "string", "utf-16", "pointers", "u8", "u16", "u32", "u64", "typed"],
        about("A string ends at its terminator; typed follows the type given to the target"),
    ] = "hex"


class Value(Row, kw_only=True):
    addr: str
    value: str
    label: str | None = None


class Bytes(PagedResult, kw_only=True):
    addr: str
    """Of this page."""
    file_offset: str | None
    size: int = 0
    hex: str | UnsetType = UNSET
    text: str | UnsetType = UNSET
    values: list[Value] | UnsetType = UNSET

    def present(self) -> list[View]:
        if self.values is not UNSET:
            return [Table(("addr", "value", "label"), [(v.addr, v.value, v.label) for v in self.values])]
        if self.text is not UNSET:
            return [f"{self.addr}  {quoted(self.text)}"]
        return [hex_dump(int(self.addr, 16), bytes.fromhex(self.hex or ""))]


def hex_dump(start: int, data: bytes) -> Source:
    rows = ((start + at, data[at : at + _ROW]) for at in range(0, len(data), _ROW))
    dump = (f"{addr:#x}  {row.hex(' '):<47}  |{row.translate(_PRINTABLE).decode()}|\n" for addr, row in rows)
    return Source("".join(dump), "hexdump")


def read_memory(call: Call, request: ReadMemory) -> Bytes:
    """Read bytes as hex, text, integers or named pointers. Relocations are applied."""
    program, memory = call.program, call.program.memory
    addr = find_address(call, request.target)
    textual = request.view in ("string", "utf-16")
    name = program.name_at(addr)
    wanted = (
        request.size or (_LARGEST if textual else min(name.size, _LARGEST) if name else 0) or _DEFAULT_SIZE
    )
    result = Bytes(addr=hex(addr), file_offset=None)
    if textual:
        encoding = "utf-8" if request.view == "string" else "utf-16-le"
        text = call.remember(lambda: _string(call, addr, wanted, encoding))
        chunks = call.fill(result, range(0, len(text), 100), lambda start: text[start : start + 100])
        result.text = "".join(chunks)
        result.size = len(result.text.encode(encoding))
        start = addr + len(text[: call.offset * 100].encode(encoding))
    elif request.view == "typed":
        kind = program.annotations.get("type", addr)
        if kind is None or not (size := program.data_size(addr)):
            raise fail(call, Code.BAD_ARGUMENT, f"{addr:#x} has no data type.", "Give it one first.")
        leaves = call.remember(lambda: list(islice(program.types.leaves(kind), _MOST_LEAVES)))
        if len(leaves) == _MOST_LEAVES:
            result.warnings.append(f"Only the first {_MOST_LEAVES:,} members are read.")
        result.values = call.fill(result, leaves, lambda leaf: _member(call, addr, leaf))
        start, result.size = addr, size
    else:
        size = _mapped(call, addr, wanted)
        if size < request.size:
            result.warnings.append(f"Only {size} of {request.size} bytes are mapped.")
        if request.view == "hex":
            start = addr + call.offset
            result.hex = fill_hex(call, result, size, lambda offset, count: memory.read(addr + offset, count))
            result.size = len(result.hex) // 2
        else:
            width = _WIDTHS.get(request.view, memory.pointer_size)
            if size < width:
                raise fail(call, Code.BAD_ARGUMENT, f"{size} bytes are too few for one value of {width}.")
            places = range(addr, addr + size - width + 1, width)
            result.values = call.fill(result, places, lambda place: _value(call, place, width, request.view))
            start, result.size = addr + call.offset * width, len(result.values) * width
    offset = memory.file_offset(start)
    result.addr, result.file_offset = hex(start), None if offset is None else hex(offset)
    return result


def _mapped(call: Call, addr: int, size: int) -> int:
    """How many of these bytes come before the first unmapped one."""
    end = addr
    while end < addr + size and (segment := call.program.memory.segment_at(end)):
        end = segment.end
    return min(size, end - addr)


def fill_hex(call: Call, result: PagedResult, total: int, read: Callable[[int, int], bytes]) -> str:
    """This page of some bytes. `read` gets an offset into them and a size."""
    # The dump that a reader sees is larger than the hex, so it sets the size of a page.
    fits = max(call.room(result) // _DUMP_LINE, 1) * _ROW if call.paged else total
    size = max(0, min(fits, total - call.offset))
    result.total = total
    if call.offset + size < total:
        result.next_cursor = call.cursor(call.offset + size)
    return read(call.offset, size).hex()


def _string(call: Call, addr: int, most: int, encoding: str) -> str:
    size = min(most, 4096)
    while True:
        data = call.program.memory.read(addr, size)
        text, terminator, _ = data.decode(encoding, "replace").partition("\0")
        if terminator or len(data) < size or size == most:
            return text
        size = min(most, size * 8)


def _member(call: Call, start: int, leaf: Member) -> Value:
    value, label = typed_value(call, start, leaf)
    return Value(addr=hex(start + leaf.offset), value=value, label=label)


def _value(call: Call, place: int, width: int, view: str) -> Value:
    value = int.from_bytes(call.program.memory.read(place, width), call.program.memory.byte_order)
    label = None
    if view == "pointers":
        imported = place in call.program.import_slots
        label = (
            f"import {call.names.at(place)}" if imported else call.names.describe(value) if value else None
        )
    return Value(addr=hex(place), value=hex(value), label=label)


OPERATION = Operation(read_memory, "read", ("target", "size"))
