"""The continuous listing of a local binary, as lines."""

from collections.abc import Iterator
from itertools import islice

from binloupe.queries.item_text import label_of, members_of, text_of
from binloupe.queries.items import Item, Listing, listing_of
from binloupe.queries.reader import Reader
from binloupe.tui.backends.base import Area
from binloupe.tui.lines import Line, Piece, as_characters, assembly_pieces
from binloupe.types.printing import declaration

_BYTES_IN_A_ROW = 8
_MOST_BYTES = 16
_REMARK_COLUMN = 40
INDENT = Piece("  ")


def lines_of(reader: Reader, area: Area, addr: int, count: int, back: bool) -> list[Line]:
    listing = listing_of(reader)
    if back:
        items: list[Item] = []
        for item in reversed(listing.before(addr, area.start, count)):
            end = min(item.end, addr)
            items[:0] = _rows(reader, item, end - count * _BYTES_IN_A_ROW, end)
            if len(items) >= count:
                break
        items = items[-count:]
    else:
        rows = (row for item in listing.items(addr, area.end) for row in _rows(reader, item, addr, area.end))
        items = list(islice(rows, count))
    return [line for item in items for line in _lines(reader, listing, item)]


def _rows(reader: Reader, item: Item, start: int, end: int) -> Iterator[Item]:
    """Bytes that nothing explains are shown a few to a row, so that any of them can be defined."""
    if item.form != "unknown" or not reader.program.memory.view(item.addr, 1):
        yield item
        return
    first = max(start, item.addr)
    for row in range(first - first % _BYTES_IN_A_ROW, min(item.end, end), _BYTES_IN_A_ROW):
        low = max(row, item.addr)
        yield Item(low, min(row + _BYTES_IN_A_ROW, item.end) - low, "unknown")


def _lines(reader: Reader, listing: Listing, item: Item) -> Iterator[Line]:
    program, addr = reader.program, item.addr

    def line(*pieces: Piece, data: bytes | None = None) -> Line:
        return Line(pieces, addr, end=item.end, data=data)

    comment = program.comment_on(addr, item.size).splitlines()
    name = label_of(reader, listing, item)
    if function := program.function(addr) if addr == item.function else None:
        traits = [f"{function.size} bytes", f"{function.refs} reference{'s' * (function.refs != 1)}"]
        traits += [function.kind] * (function.kind != "function") + ["never returns"] * function.noreturn
        yield line()
        yield line(Piece(name or "", "heading", addr), Piece(f":  ; {', '.join(traits)}", "remark"))
        if prototype := program.type_at(addr):
            yield line(INDENT, Piece(f"; {declaration(prototype, name or '')}", "remark"))
    elif name:
        yield line(Piece(name, "label", addr), Piece(":"))
    if function or len(comment) > 1:
        yield from (line(INDENT, Piece(f"; {text}", "comment")) for text in comment)
        comment = []
    data = bytes(program.memory.view(addr, min(item.size, _MOST_BYTES)))
    pieces, remark = _body(reader, listing, item, data)
    notes = [Piece(f"  ; {text}", "comment") for text in comment]
    notes += [Piece(f"  ; {remark}", "string" if '"' in remark else "remark")] * bool(remark)
    if notes:
        pieces.append(Piece(" " * (_REMARK_COLUMN - sum(len(piece.text) for piece in pieces))))
    yield line(INDENT, *pieces, *notes, data=data)
    for _, _, text in members_of(reader, item):
        yield line(INDENT, INDENT, Piece(text))


def _body(reader: Reader, listing: Listing, item: Item, data: bytes) -> tuple[list[Piece], str]:
    if item.form == "unknown" and data:
        pieces = [Piece("db     ", "dim")]
        for offset, byte in enumerate(data):
            pieces.append(Piece(f" {byte:02x}", "byte", item.addr + offset))
        return pieces, as_characters(data).replace('"', "'")
    text, remark = text_of(reader, listing, item)
    if item.form == "padding":
        return [Piece(text, "dim")], ""
    known: dict[str, int] = {}
    for _, target, _, _ in reader.program.references_from(item.addr):
        known[hex(target)] = known[reader.names.around(target) or hex(target)] = target
    pieces = list(assembly_pieces(text, known))
    if known and not any(piece.ref is not None for piece in pieces):
        # An address that was put together from several instructions is not among the operands.
        pieces.append(Piece("", "name", next(iter(known.values()))))
    return pieces, remark
