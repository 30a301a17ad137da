"""The items of the continuous listing as text."""

import re
import struct
from collections.abc import Iterator
from itertools import islice

from binloupe.model.text import one_line, quoted, safe_name, shorten
from binloupe.queries.items import Item, Listing
from binloupe.queries.listing import render
from binloupe.queries.members import member_remark
from binloupe.queries.reader import Reader
from binloupe.types.c_types import Array, Enumeration, Named, Pointer, Record
from binloupe.types.layout import Member
from binloupe.types.printing import declaration

_DIRECTIVES = {1: "db", 2: "dw", 4: "dd", 8: "dq"}
_LAST_NUMBER = re.compile(r"0x([0-9a-f]+)$")
_BYTES_SHOWN, _LONGEST_STRING, _MOST_MEMBERS = 16, 1000, 256


def label_of(reader: Reader, listing: Listing, item: Item) -> str | None:
    if item.addr == item.function:
        return reader.names.at(item.addr)
    if name := listing.names.get(item.addr):
        return safe_name(name.name)
    jumped_to = item.function is not None and item.addr in listing.labels(item.function)
    return f"loc_{item.addr:x}" if jumped_to else None


def jump_labels(listing: Listing, item: Item) -> list[int]:
    """Where an instruction jumps to inside its own function."""
    number = item.instruction and _LAST_NUMBER.search(item.instruction.operands)
    if not number or item.function is None:
        return []
    return [addr] if (addr := int(number[1], 16)) in listing.labels(item.function) else []


def text_of(reader: Reader, listing: Listing, item: Item) -> tuple[str, str]:
    """The instruction or directive, and a remark on what it refers to."""
    program = reader.program
    if item.instruction:
        own, remark = render(program, reader.names, item.instruction, jump_labels(listing, item))
        return own, ", ".join(
            filter(None, [member_remark(reader, item.addr, item.instruction.operands), remark])
        )
    if item.form == "padding":
        return f"align {min(item.end & -item.end, 1 << item.size.bit_length()):#x}", ""
    if item.form == "string" and (string := program.string_at(item.addr)):
        directive = "du" if string.kind == "utf-16" else "db"
        return f"{directive} {quoted(shorten(string.text, _LONGEST_STRING))}", ""
    if item.form == "typed":
        kind = program.annotations.get("type", item.addr)
        leaves = list(islice(program.types.leaves(kind), 2))
        if len(leaves) == 1 and not leaves[0].name:
            return f"{declaration(kind)} {typed_value(reader, item.addr, leaves[0])[0]}", ""
        return declaration(kind), ""
    data = bytes(program.memory.view(item.addr, min(item.size, _BYTES_SHOWN)))
    if item.form == "unknown" and (item.size > 1 or not data):
        return f"db {item.size} dup(?)", ""
    if item.size not in _DIRECTIVES:
        shown = ", ".join(map(hex, data)) + ", ..." * (item.size > len(data))
        return f"db {shown}" if data else f"db {item.size} dup(?)", ""
    directive, value = _DIRECTIVES[item.size], int.from_bytes(data, program.memory.byte_order)
    if item.addr in program.import_slots:
        return f"{directive} ?", f"import {reader.names.at(item.addr) or ''}".strip()
    if item.form == "pointer":
        text = reader.names.text_at(value)
        return f"{directive} {reader.names.around(value) or hex(value)}", quoted(
            shorten(text, 120)
        ) if text else ""
    return f"{directive} {hex(value) if data else '?'}", ""


def line_of(reader: Reader, listing: Listing, item: Item) -> str:
    """With its remark and the user's comment."""
    comment = reader.program.comment_on(item.addr, item.size)
    return "  ; ".join(filter(None, (*text_of(reader, listing, item), comment and one_line(comment))))


def members_of(reader: Reader, item: Item) -> Iterator[tuple[int, int, str]]:
    """The address, size and text of each member of a struct, or of an array of them."""
    if item.form != "typed":
        return
    types, kind = reader.program.types, reader.program.annotations.get("type", item.addr)
    if not isinstance(types.resolve(kind), Record | Array):
        return
    for position, leaf in enumerate(types.leaves(kind)):
        if position == _MOST_MEMBERS:
            yield item.addr + leaf.offset, item.size - leaf.offset, "..."
            return
        if leaf.name:
            text = (
                f"{declaration(leaf.type, leaf.name.lstrip('.'))} = {typed_value(reader, item.addr, leaf)[0]}"
            )
            yield item.addr + leaf.offset, leaf.size, text


def typed_value(reader: Reader, start: int, leaf: Member) -> tuple[str, str]:
    """A member's value, and a label with its name and meaning."""
    types, data = reader.program.types, reader.program.memory.read(start + leaf.offset, leaf.size)
    memory = reader.program.memory
    kind, number = types.resolve(leaf.type), int.from_bytes(data, memory.byte_order)
    width = leaf.bits or leaf.size * 8
    number = number >> leaf.shift(memory.byte_order) & ((1 << width) - 1)
    value, meaning = hex(number), None
    if isinstance(kind, Array):
        text = data.decode(
            "utf-8" if types.size(kind.of) == 1 else f"utf-{types.size(kind.of) * 8}-{memory.byte_order[0]}e",
            "replace",
        )
        value = quoted(shorten(text.partition("\0")[0], 1000))
    elif isinstance(kind, Pointer):
        meaning = reader.names.describe(number) if number else None
    elif isinstance(kind, Enumeration):
        meaning = next((name for name, known in kind.members if known % (1 << width) == number), None)
    elif isinstance(kind, Named) and kind.name in ("float", "double") and len(data) == leaf.size:
        value = repr(struct.unpack(memory.order_mark + kind.name[0], data)[0])
    elif isinstance(kind, Named) and types.is_signed(kind):
        value = str(number - (number >> width - 1 << width))
    label = " ".join(filter(None, [f"{reader.names.at(start) or ''}{leaf.name}", meaning]))
    return value, label
