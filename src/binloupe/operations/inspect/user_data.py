"""The parts of `inspect` that show the user's own work."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from binloupe.model.annotations import Entry, ItemKind
from binloupe.model.errors import BinloupeError
from binloupe.model.text import quoted, shorten
from binloupe.operations.annotate.memory_map import spelled
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row
from binloupe.types.c_types import Named, Record
from binloupe.types.layout import Types
from binloupe.types.printing import declaration, definition, keyword_of

_LONGEST_VALUE = 1500


class AnnotationRow(Row, kw_only=True):
    kind: str
    addr: str | None = None
    where: str | None = None
    value: str
    continued: bool = False


class TypeRow(Row, kw_only=True):
    name: str
    kind: str
    size: int | None
    definition: str
    continued: bool = False


class HistoryRow(Row, kw_only=True):
    entry: int
    time: str
    author: str
    addr: str | None = None
    undone: bool = False
    summary: str


def _pieces(call: Call, text: str) -> list[str]:
    step = _LONGEST_VALUE if call.paged else len(text)
    return [text[start : start + step] for start in range(0, len(text), step)]


def annotations(call: Call) -> Iterator[AnnotationRow]:
    stored = call.program.annotations
    items: list[tuple[str, int | None, str, str]] = [("note", None, t, v) for _, t, v in stored.all("note")]
    items += [("indicator", None, text, value) for _, text, value in stored.all("indicator")]
    kind: ItemKind
    for kind in ("bookmark", "name", "comment", "local_name", "operand"):
        items += [(kind, addr, key, value) for addr, key, value in stored.all(kind)]
    items += [
        ("taint", a, "result" if n == "0" else f"argument {n}", role) for a, n, role in stored.all("taint")
    ]
    for kind in ("type", "local_type"):
        items += [(kind, addr, key, declaration(value)) for addr, key, value in stored.all(kind)]
    items += [
        ("define", a, "", f"{d.kind}, {d.size} bytes" if d.size else d.kind)
        for a, _, d in stored.all("define")
    ]
    items += [("region", a, "", f"{spelled(r)}, {r.size} bytes") for a, _, r in stored.all("region")]
    items += [("patch", addr, "", data.hex(" ")) for addr, data in stored.patches()]
    for name, addr, key, value in items:
        where = quoted(key) if addr is None else f"{call.names.around(addr) or ''} {key}".strip()
        for position, piece in enumerate(_pieces(call, value)):
            place = None if addr is None else hex(addr)
            yield AnnotationRow(
                kind=name, addr=place, where=shorten(where, 300), value=piece, continued=position > 0
            )


def types(call: Call) -> Iterator[TypeRow]:
    return type_rows(call.program.types, partial(_pieces, call))


def type_rows(known: Types, pieces: Callable[[str], list[str]] = lambda text: [text]) -> Iterator[TypeRow]:
    for name, kind in sorted(known.definitions.items()):
        try:
            size = known.size(Named(name))
        except BinloupeError:
            size = None
        lines = definition(name, kind).split("\n")
        if isinstance(kind, Record) and all(member.name or member.bits is None for member in kind.members):
            first = 2 if kind.pack else 1
            for number, member in enumerate(known.layout(kind).members, first):
                lines[number] += f" /* {member.offset:#x} */"
        for position, piece in enumerate(pieces(" ".join(line.strip() for line in lines if line[0] != "#"))):
            yield TypeRow(
                name=name, kind=keyword_of(kind), size=size, definition=piece, continued=position > 0
            )


def history_row(entry: Entry) -> HistoryRow:
    return HistoryRow(
        entry=entry.id,
        time=datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="seconds"),
        author=entry.author,
        addr=None if entry.addr is None else hex(entry.addr),
        undone=entry.undone_by is not None,
        summary=entry.summary,
    )


def history(call: Call) -> Iterator[HistoryRow]:
    return map(history_row, call.binary.database.history())
