"""What an IDA-style server sends, as lines."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted
from binloupe.tui.lines import Line, Piece, assembly_pieces, c_pieces

_INDENT = Piece("  ")
_ADDRESS = re.compile(
    r"(?:0x|(?:sub|loc|locret|g|off|unk|byte|[dq]?word)_|(?=[a-f]*\d))([0-9a-f]{1,16})h?", re.I
)
_MARKER = re.compile(r" ?/\*(0x[0-9a-f]+)\*/$", re.I)
_INSTRUCTION = re.compile(r'((?:"(?:\\.|[^"\\])*"|[^;])*)(.*)', re.S)


def refusal(message: str) -> BinloupeError:
    return BinloupeError(Code.BAD_ARGUMENT, str(message))


def address_in(text: str) -> int | None:
    return int(found[1], 16) if (found := _ADDRESS.fullmatch(text)) else None


def _instruction(text: str, known: dict[str, int]) -> list[Piece]:
    parts = _INSTRUCTION.match(text)
    assert parts is not None
    pieces = list(assembly_pieces(parts[1].rstrip(), known))
    # Only the server knows which numbers are addresses, so any long one may be followed.
    pieces = [p._replace(ref=p.text) if p.kind == "number" and len(p.text) > 5 else p for p in pieces]
    return [_INDENT, *pieces, *[Piece(f"  {parts[2]}", "comment")] * bool(parts[2])]


def lines_of_heads(rows: Sequence[Any]) -> Iterator[Line]:
    addr = end = 0
    rows = [
        row for row in rows if (row["kind"] != "sep" and not row["text"].endswith(" endp")) or row["size"]
    ]
    for start, group in groupby(rows, lambda row: None if row["kind"] == "member" else int(row["ea"], 16)):
        same = list(group)
        if start is not None:
            addr, end = start, start + max(max(row["size"] for row in same), 1)
        for row in same:
            name = row.get("name") or ""
            if row["kind"] == "funchdr":
                yield Line((), addr, end=end)
                yield Line(
                    [Piece(name or row["text"].removesuffix(" proc"), "heading", addr), Piece(":")],
                    addr,
                    end=end,
                )
            elif name or row["kind"] == "label":
                yield Line(
                    [Piece(name or row["text"].removesuffix(":"), "label", addr), Piece(":")], addr, end=end
                )
            if row["kind"] == "member":
                yield Line([_INDENT, _INDENT, Piece(row["text"])], addr, end=end)
            elif row["size"]:
                yield Line(_instruction(row["text"], {}), addr, end=end, data=b"")


def lines_of_disasm(asm: Any, start: int, stop: int) -> Iterator[Line]:
    rows = [(addr, row) for row in asm["lines"] if start <= (addr := int(row["addr"], 16)) < stop]
    for (addr, row), end in zip(rows, [*(addr for addr, _ in rows[1:]), stop], strict=False):
        if addr == start:
            yield Line((), addr, end=end)
            yield Line([Piece(asm["name"], "heading", addr), Piece(":")], addr, end=end)
        elif "label" in row:
            yield Line([Piece(row["label"], "label", addr), Piece(":")], addr, end=end)
        known = {ref["name"]: int(ref["addr"], 16) for ref in row.get("refs", []) if ref["name"]}
        text = "  ; ".join([row["instruction"], *row.get("comments", [])])
        yield Line(_instruction(text, known), addr, end=end, data=b"")


def lines_of_code(code: str, refs: Sequence[Any], variables: Sequence[str] | None) -> Iterator[Line]:
    """Where the server does not list the variables, any word that is nothing else may be one."""
    known = {name: Piece(name, "variable") for name in variables or ()}
    for ref in refs:
        known[ref["name"]] = Piece(ref["name"], "name", int(ref["addr"], 16))
        for text in [prefix + quoted(ref["string"]) for prefix in ("", "L") if ref.get("string")]:
            known[text] = Piece(text, "string", int(ref["addr"], 16))
    for text in code.split("\n"):
        marker = _MARKER.search(text)
        pieces = list(c_pieces(text[: marker.start()] if marker else text, known))
        for position, piece in enumerate(pieces):
            if not piece.kind and piece.text.isidentifier():
                if "".join(after.text for after in pieces[position + 1 : position + 2]).startswith("("):
                    pieces[position] = Piece(piece.text, "name", piece.text)
                elif variables is None:
                    pieces[position] = Piece(piece.text, "variable")
        yield Line(pieces, int(marker[1], 16) if marker else None)


def definition(kind: Any) -> str:
    """IDA gives only a struct's name as its declaration, so there it is put together from the members."""
    if "{" in kind.get("declaration", ""):
        return str(kind["declaration"])
    members = []
    for member in kind.get("members") or []:
        before, after = re.split(r"(?=\[|(?<=\*)\)|$)", member["type"], maxsplit=1)
        members.append(f"    {before} {member['name']}{after};\n")
    return f"{'union' if kind['kind'] == 'union' else 'struct'} {kind['name']} {{\n{''.join(members)}}};"
