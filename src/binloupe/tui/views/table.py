"""A list of any length, with a filter and sortable columns."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import overload

from rich.cells import cell_len, set_cell_size
from textual import events
from textual.binding import Binding
from textual.strip import Strip

from binloupe.model.text import one_line
from binloupe.tui.backends.base import Row, Table, TableName
from binloupe.tui.lines import Line, Piece
from binloupe.tui.views.pane import Place, pattern_for
from binloupe.tui.views.view import View
from binloupe.workers.control import Control

_WIDEST = 28
_LONGEST_TEXT = 4000
_LOUD = ("high", "medium", "low", "suspect")


class LazyLines(Sequence[Line]):
    """Lines that are made only when they are looked at."""

    def __init__(self, count: int, make: Callable[[int], Line]) -> None:
        self._count, self._make = count, lru_cache(400)(make)

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, position: int) -> Line: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Line]: ...
    def __getitem__(self, position: int | slice) -> Line | Sequence[Line]:
        chosen = range(self._count)[position]
        return self._make(chosen) if isinstance(chosen, int) else list(map(self._make, chosen))


class Columns:
    """How a table's cells line up. The address comes first, and the last column takes what is left."""

    def __init__(self, table: Table, widest: int = _WIDEST) -> None:
        self.names = list(table.columns)
        highest = max((row.addr for row in table.rows if row.addr is not None), default=None)
        self.addr_width = 0 if highest is None else max(len(f"{highest:x}"), 5)
        count = len(table.rows[0].cells) if table.rows else len(self.names)
        self.widths = [
            min(
                max(
                    cell_len(one_line(str(cell)))
                    for cell in {row.cells[n] for row in table.rows} | {name + " "}
                ),
                widest,
            )
            for n, name in enumerate((self.names or [""] * count)[:-1])
        ]

    def pieces(self, addr: str, cells: Sequence[str | int], kind: str = "") -> list[Piece]:
        pieces = [Piece(f"{addr:<{self.addr_width}} ", kind or "addr")] * bool(self.addr_width)
        for cell, width in zip(cells, self.widths, strict=False):
            text = one_line(cell) if isinstance(cell, str) else f"{cell:>{width - 1}}"
            fitted = (
                set_cell_size(text, width)
                if cell_len(text) <= width
                else set_cell_size(text, width - 1) + "…"
            )
            pieces.append(Piece(f"{fitted} ", kind or (text if text in _LOUD else "dim" * (width < 16))))
        return [*pieces, Piece(str(cells[-1])[:_LONGEST_TEXT], kind)]

    def line(self, row: Row) -> Line:
        return Line(self.pieces("" if row.addr is None else f"{row.addr:x}", row.cells), row.addr)


class TableView(View):
    BINDINGS = [Binding("S", "sort", show=False, priority=True)]
    has_column = False
    heading_rows = 1

    def __init__(self, view: str, source: TableName | None = None) -> None:
        super().__init__(view)
        self._source = source
        self.table = Table((), [])
        self.shown: list[Row] = []
        self.filter_text = ""
        self._columns = Columns(self.table)
        self._order: tuple[int, bool] | None = None
        """A column, with -1 for the address, and whether it descends."""

    def fetch(self, control: Control, place: Place) -> tuple[Table, Columns]:
        assert self._source
        table = self.session.backend.table(control, self._source)
        return table, Columns(table)

    def show(self, fetched: tuple[Table, Columns], place: Place) -> None:
        self.table, self._columns = fetched
        self._arrange()
        self.put(self.row, self.place()) if place.row is None else self.put(place.row, place)

    @property
    def chosen(self) -> Row | None:
        return self.shown[self.row] if self.row < len(self.shown) else None

    def filter(self, text: str) -> None:
        self.filter_text, self.pattern = text, pattern_for(text)
        self._arrange()
        self.move(0)

    def _arrange(self) -> None:
        rows, pattern = self.table.rows, self.pattern
        if pattern:
            rows = [row for row in rows if any(isinstance(c, str) and pattern.search(c) for c in row.cells)]
        if self._order:
            column, descending = self._order
            rows = sorted(
                rows, key=lambda r: r.cells[column] if column >= 0 else r.addr or 0, reverse=descending
            )
        self.list_rows(rows)

    def list_rows(self, rows: list[Row]) -> None:
        self.shown, columns = rows, self._columns
        self.lines = LazyLines(len(rows), lambda position: columns.line(rows[position]))
        self.placeholder = " Nothing matches." if self.table.rows else " None."
        count = f"{len(rows):,} of {len(self.table.rows):,}" if self.filter_text else f"{len(rows):,}"
        self.border_subtitle = count

    def _sort(self, column: int) -> None:
        """Numbers go largest first, and choosing a column again turns it round."""
        numeric = column >= 0 and bool(self.table.rows) and isinstance(self.table.rows[0].cells[column], int)
        self._order = (column, not self._order[1] if self._order and self._order[0] == column else numeric)
        self._arrange()
        self.move(0)

    def action_sort(self) -> None:
        self._sort(((self._order[0] if self._order else -1) + 2) % (len(self.table.columns) + 1) - 1)

    def _heading(self) -> list[Piece]:
        names = ["addr", *self._columns.names]
        if self._order:
            names[self._order[0] + 1] += "▼" if self._order[1] else "▲"
        return self._columns.pieces(names[0], names[1:], "heading") if names[1:] else []

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y == 0 and self.table.columns:
            starts = [start for start, _ in Line(self._heading()).spans() if start <= offset.x + self.left]
            self._sort(len(starts) - 1 - bool(self._columns.addr_width))

    def render_line(self, y: int) -> Strip:
        if y:
            return super().render_line(y)
        note = [Piece(f"  /{one_line(self.filter_text)}", "comment")] * bool(self.filter_text)
        return self.draw(self._heading() + note, self.base, left=self.left)
