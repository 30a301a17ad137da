"""The triage report, whose findings and entropy strip lead to the code."""

import textwrap
from collections.abc import Iterator

from binloupe.model.text import one_line
from binloupe.tui.backends.base import Report, Table
from binloupe.tui.lines import Line, Piece
from binloupe.tui.views.pane import Place
from binloupe.tui.views.table import Columns
from binloupe.tui.views.view import View
from binloupe.workers.control import Control

_BARS = "▁▁▂▃▄▅▆▇█"
_LIKE_RANDOM = 7.2


class TriageView(View):
    """The quick parts are shown first, and the slow ones replace them when they are done."""

    activity = "Examining"
    _report: Report | None = None
    _is_full = False

    def fetch(self, control: Control, place: Place) -> Report:
        return self.session.backend.triage(control, self._is_full)

    def show(self, fetched: Report, place: Place) -> None:
        self._report = fetched
        self._lay_out()
        self.put(place.row or 0, place)
        if not self._is_full:
            backend = self.session.backend
            self.session.tasks.start(
                "triage", "Finding capabilities", lambda c: backend.triage(c, True), self._finish
            )

    def _finish(self, report: Report) -> None:
        self._is_full = True
        self.show(report, self.place())

    def on_resize(self) -> None:
        self._lay_out()

    def _lay_out(self) -> None:
        if report := self._report:
            width = max((self.size.width or self.app.size.width) - 2, 30)
            lines = [Line([Piece(f" {text}")]) for text in textwrap.wrap(one_line(report.summary), width)]
            lines += [
                Line(),
                Line([Piece(" Entropy", "heading"), Piece("  through the file, 0 to 8 bits", "dim")]),
            ]
            lines.append(_strip(report.entropy, width))
            for title, table in report.tables.items():
                lines += [Line(), Line([Piece(f" {title}", "heading")]), *_table(table, width)]
            self.lines = lines


def _strip(windows: list[tuple[float, int | None]], width: int) -> Line:
    pieces = [Piece(" ")]
    for cell in range(width if windows else 0):
        first = cell * len(windows) // width
        within = windows[first : max((cell + 1) * len(windows) // width, first + 1)]
        value, addr = max(within, key=lambda window: window[0])
        pieces.append(Piece(_BARS[round(value)], "high" if value >= _LIKE_RANDOM else "low", addr))
    return Line(pieces)


def _table(table: Table, width: int) -> Iterator[Line]:
    columns = Columns(table, width - 24)
    if not table.rows:
        yield Line([Piece(" None.", "dim")])
    elif table.columns and len(table.columns) > 3:
        yield Line([Piece(" "), *columns.pieces("addr", table.columns, "dim")])
    for row in table.rows:
        *cells, last = columns.line(row).pieces
        indent = sum(len(piece.text) for piece in cells)
        if width - indent < min(len(last.text), 30):
            yield Line([Piece(" "), *cells], row.addr)
            indent = columns.addr_width + 3
            cells = [Piece(" " * indent)]
        for text in textwrap.wrap(last.text, max(width - indent, 1)) or [""]:
            yield Line([Piece(" "), *cells, Piece(text)], row.addr)
            cells = [Piece(" " * indent)]
