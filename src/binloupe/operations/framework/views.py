"""How a result reads, apart from where it is shown. This is where text from a file is made safe."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import json

from binloupe.model.text import HIDDEN, one_line, spell

_UNSAFE_IN_CODE = re.compile(rf"[\x00-\x08\x0b-\x1f{HIDDEN}]")
# An escaped backslash is matched first, so that what follows it is not taken for an escape.
_UNSAFE_IN_JSON = re.compile(rf"\\\\|\\u00[01][0-9a-f]|\\[bf]|[{HIDDEN}]")


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    widest: int = 48
    """A longer cell does not widen its column."""

    def cells(self) -> list[list[str]]:
        """The heading, if there are columns, and the rows: escaped, and padded to line up."""
        lines = [self.columns, *self.rows] if self.columns else self.rows
        columns = [list(map(_cell, column)) for column in zip(*lines, strict=True)]
        for column in columns[:-1]:
            width = max((length for length in set(map(len, column)) if length <= self.widest), default=0)
            column[:] = [cell.ljust(width) for cell in column]
        return list(map(list, zip(*columns, strict=True)))


class Source(NamedTuple):
    text: str
    language: str

    def safe_text(self) -> str:
        return _UNSAFE_IN_CODE.sub(lambda match: spell(match[0]), self.text).removesuffix("\n")


View = Table | Source | str


def facts(pairs: Iterable[tuple[str, object]], title: str = "") -> Table:
    return Table((), [pair for pair in pairs if pair[1] not in (None, "", [])], title)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return one_line(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else str(value)


def plain(views: Iterable[View]) -> str:
    return "\n\n".join(map(_plain, views))


def _plain(view: View) -> str:
    if isinstance(view, Source):
        return view.safe_text()
    if isinstance(view, str):
        return one_line(view)
    lines = ["  ".join(line).rstrip() for line in view.cells()] if view.rows else ["(none)"]
    return "\n".join([f"{view.title}:", *(f"  {line}" for line in lines)] if view.title else lines)


def to_json(value: object) -> str:
    """JSON whose strings stay harmless once decoded: only tabs and line breaks remain as controls."""
    return _UNSAFE_IN_JSON.sub(_spell_in_json, json.encode(value).decode())


def _spell_in_json(match: re.Match[str]) -> str:
    return match[0] if match[0] == "\\\\" else "\\" + spell(json.decode(f'"{match[0]}"'))


def table_of(rows: list[Any], title: str = "") -> Table:
    """A column for each field that some row has a value in."""
    fields = rows[0].__struct_fields__ if rows else ()
    columns = [
        name
        for name in fields
        if any(getattr(row, name) not in (None, "", []) and getattr(row, name) is not False for row in rows)
    ]
    return Table(columns, [[getattr(row, name) for name in columns] for row in rows], title)
