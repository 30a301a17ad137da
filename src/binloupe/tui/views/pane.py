"""Lines with a cursor. Only the rows on the screen are ever drawn."""

import re
from collections.abc import Container, Iterable, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from binloupe.tui.lines import WORD, Line, Piece
from binloupe.tui.palette import styles_of

_MARGIN = 2
_WHEEL_ROWS = 3
_EMPTY = Line()
MOVES = (
    ("j,down", "step(1)"),
    ("k,up", "step(-1)"),
    ("h,left", "sideways(-1)"),
    ("l,right", "sideways(1)"),
    ("w", "word(1)"),
    ("b", "word(-1)"),
    ("ctrl+d", "page(0.5)"),
    ("ctrl+u", "page(-0.5)"),
    ("pagedown", "page(1)"),
    ("pageup", "page(-1)"),
    ("home,0", "column('start')"),
    ("shift+home,circumflex_accent", "column('text')"),
    ("end,dollar_sign", "column('end')"),
    ("ctrl+home", "far(-1)"),
    ("ctrl+end,G", "far(1)"),
)


class Place(NamedTuple):
    """Enough to put a view back exactly as it was. With only an address, the view chooses the rest."""

    view: str
    addr: int | None = None
    row: int | None = None
    column: int = 0
    above: int = 0
    """Rows between the top of the view and the cursor."""
    left: int = 0


def pattern_for(query: str) -> re.Pattern[str] | None:
    """Case matters only if the query has capitals."""
    return re.compile(re.escape(query), re.I if query == query.lower() else 0) if query else None


class Pane(Widget, can_focus=True):
    ALLOW_SELECT = False
    # Priority bindings run in the order of the keys, even when those arrive in one burst over SSH.
    BINDINGS = [Binding(keys, action, show=False, priority=True) for keys, action in MOVES]
    has_column = True
    heading_rows = 0

    class Moved(Message):
        def __init__(self, pane: "Pane") -> None:
            super().__init__()
            self.pane = pane

    class Chosen(Moved):
        """By a double click."""

    def __init__(self, view: str) -> None:
        super().__init__(id=view)
        self.view = view
        self.lines: Sequence[Line] = []
        self.row = self.column = self.top = self.left = 0
        self.linked: Container[int] = ()
        """The addresses under the cursor of the other side of a split."""
        self.pattern: re.Pattern[str] | None = None
        self.placeholder = ""
        self.base = Style()
        self._word: re.Pattern[str] | None = None
        self._above: int | None = None

    # The cursor

    @property
    def line(self) -> Line:
        return self.lines[self.row] if self.row < len(self.lines) else _EMPTY

    def own_line(self) -> Line:
        return self.line

    @property
    def at(self) -> int:
        """`column` is remembered past the end of a short line; this is where the cursor shows."""
        return max(min(self.column, len(self.line.text) - 1), 0)

    @property
    def piece(self) -> Piece | None:
        return self.line.piece_at(self.at) if self.has_column else None

    @property
    def addr(self) -> int | None:
        piece = self.piece
        return piece.ref if piece and piece.kind == "byte" and isinstance(piece.ref, int) else self.line.addr

    @property
    def rows(self) -> int:
        return max(self.size.height - self.heading_rows, 1)

    def place(self) -> Place:
        return Place(self.view, self.addr, self.row, self.column, self.row - self.top, self.left)

    def put(self, row: int, place: Place) -> None:
        """Show a row as a place had it or, for a new place, a third of the way down."""
        self._above = -1 if place.row is None else place.above
        self.left = place.left
        self.move(row, place.column)

    def move(self, row: int, column: int | None = None) -> None:
        self.row = max(min(row, len(self.lines) - 1), 0)
        self.column = self.column if column is None else max(column, 0)
        if self.size.height:
            self._reveal()
        piece = self.piece
        word = self.line.word_at(self.at) if piece and piece.kind not in ("mnemonic", "byte") else ""
        self._word = re.compile(rf"(?<![\w$@?]){re.escape(word)}(?![\w$@?])") if word else None
        self.refresh()
        self.post_message(self.Moved(self))

    def _reveal(self) -> None:
        if self._above is not None:
            self.top = self.row - (self.rows // 3 if self._above < 0 else self._above)
        margin = min(_MARGIN, self.rows // 4) if self._above is None else 0
        self.top = min(max(self.top, self.row + margin + 1 - self.rows), self.row - margin)
        self.top, self._above = max(min(self.top, len(self.lines) - self.rows), 0), None
        if self.has_column:
            cell, room = cell_len(self.line.text[: self.at]), self.size.width - len(self.gutter_of(self.row))
            self.left = max(min(max(self.left, cell + 1 - room), cell if cell >= room // 2 else 0), 0)

    def on_resize(self) -> None:
        self._reveal()
        self.refresh()

    def on_focus(self) -> None:
        self.refresh()

    on_blur = on_focus

    def action_step(self, rows: int) -> None:
        self.move(self.row + rows)

    def action_page(self, share: float) -> None:
        self.scroll_rows(int(self.rows * share))

    def scroll_rows(self, rows: int) -> None:
        self.top += rows
        self.move(self.row + rows)

    def action_sideways(self, step: int) -> None:
        if self.has_column:
            self.move(self.row, self.at + step)
        else:
            self.left = max(self.left + 8 * step, 0)
            self.refresh()

    def action_column(self, where: str) -> None:
        text = self.line.text
        self.move(self.row, {"start": 0, "text": len(text) - len(text.lstrip()), "end": len(text)}[where])

    def action_far(self, step: int) -> None:
        self.move(len(self.lines) if step > 0 else 0, 0)

    def action_word(self, step: int) -> None:
        for row in range(self.row, len(self.lines) if step > 0 else -1, step):
            for start in [word.start() for word in WORD.finditer(self.lines[row].text)][::step]:
                if row != self.row or (start - self.at) * step > 0:
                    self.move(row, start)
                    return

    def find(self, back: bool, *, wrap: bool = True) -> bool:
        """Move to the next match of `pattern`."""
        step, count = -1 if back else 1, len(self.lines)
        onward = range(self.row, -1 if back else count, step)
        around = range(count - 1 if back else 0, self.row + step, step) if wrap and count else ()
        for turn, row in enumerate(chain(onward, around) if self.pattern and count else ()):
            assert self.pattern
            for start in [match.start() for match in self.pattern.finditer(self.lines[row].text)][::step]:
                if turn or (start - self.at) * step > 0:
                    self.move(row, start)
                    return True
        return False

    # The mouse

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-_WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None or offset.y < self.heading_rows:
            return
        if (row := self.top + offset.y - self.heading_rows) < len(self.lines):
            cell, text = self.left + offset.x - len(self.gutter_of(row)), self.lines[row].text
            column = max(min(cell, len(text)), 0)
            while column and cell_len(text[:column]) > cell:
                column -= 1
            # The view stays put, so that a second click lands on the same thing.
            self._above = row - self.top
            self.move(row, column)
            if event.chain == 2:
                self.post_message(self.Chosen(self))

    # Drawing

    def gutter_of(self, row: int) -> str:
        return ""

    def copied(self) -> str:
        return self.own_line().text.strip()

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual works this out afresh each time that it is asked, which took a third of a frame.
        self.base = self.rich_style
        if self._above is not None:
            # The cursor was placed while the view had no size.
            self._reveal()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        row = self.top + y - self.heading_rows
        if row >= len(self.lines):
            note = self.placeholder if not self.lines and y == self.heading_rows else ""
            return self.draw([Piece(note, "dim")], self.base)
        line, styles = self.lines[row], styles_of(self.app)
        base, overlays = self.base, self.overlays(row, line)
        if self.linked and any(addr in self.linked for addr in line.addrs):
            base += styles["linked"]
        elif row == self.row and self.shows_row():
            base += styles["row"]
        gutter = self.gutter_of(row)
        strip = self.draw(line.pieces, base, overlays, self.left, self.size.width - len(gutter))
        return Strip([Segment(gutter, base + styles["addr"]), *strip], self.size.width)

    def shows_row(self) -> bool:
        return self.has_focus

    def overlays(self, row: int, line: Line) -> list[tuple[int, int, str]]:
        marked = ((self._word, "word"), (self.pattern, "match"))
        found = [
            (*match.span(), kind)
            for pattern, kind in marked
            if pattern
            for match in pattern.finditer(line.text)
        ]
        return found + [(self.at, self.at + 1, "cursor")] * (
            row == self.row and self.has_column and self.has_focus
        )

    def draw(
        self,
        pieces: Iterable[Piece],
        base: Style,
        overlays: Sequence[tuple[int, int, str]] = (),
        left: int = 0,
        width: int | None = None,
    ) -> Strip:
        styles, width = styles_of(self.app), self.size.width if width is None else max(width, 0)
        segments, start = [], 0
        for text, kind, _ in chain(pieces, [Piece(" ")]):
            # A character takes a cell or more, but for a few marks, so nothing past here can show.
            if start > 2 * (left + width):
                break
            style, end = base + styles[kind] if kind in styles else base, start + len(text)
            over = [overlay for overlay in overlays if overlay[0] < end and overlay[1] > start]
            if over:
                kinds = ([kind for low, high, kind in over if low <= at < high] for at in range(start, end))
                for same, run in groupby(kinds):
                    size = len(list(run))
                    segments.append(Segment(text[:size], sum((styles[kind] for kind in same), style)))
                    text = text[size:]
            elif text:
                segments.append(Segment(text, style))
            start = end
        return Strip(segments).crop_extend(left, left + width, base)
