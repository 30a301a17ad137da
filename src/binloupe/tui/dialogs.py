"""The windows that open over the workbench: a list to choose from, and the help."""

from collections.abc import Container
from itertools import zip_longest

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input

from binloupe.model.text import one_line, shorten
from binloupe.tui.actions import GROUPS, MOVEMENT, keys_of
from binloupe.tui.backends.base import Row, Table
from binloupe.tui.lines import Line, Piece
from binloupe.tui.views.pane import Pane, Place, pattern_for
from binloupe.tui.views.table import Columns, TableView

_LIST_KEYS = {"down": 1, "up": -1, "pagedown": 10, "pageup": -10}
_MOST_NEAR_MISSES = 30
_HELP_WIDTH = 60


def title(text: str) -> Content:
    return Content(shorten(one_line(text), 70))


class Picker(ModalScreen[Row | str | None]):
    """Gives the chosen row or, if none matches, what was typed."""

    AUTO_FOCUS = "Input"
    BINDINGS = [
        Binding("escape", "dismiss", priority=True),
        *(Binding(key, f"step({rows})", priority=True) for key, rows in _LIST_KEYS.items()),
    ]

    def __init__(
        self, heading: str, table: Table, columns: Columns, *, fuzzy: bool = False, hint: str = ""
    ) -> None:
        super().__init__()
        self._heading, self._fetched, self._fuzzy, self._hint = heading, (table, columns), fuzzy, hint
        self._list = _Choices("choices")
        self._texts = [str(row.cells[-1]).lower() for row in table.rows] if fuzzy else []

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = title(self._heading)
            yield Input(placeholder=self._hint or "Type to filter", compact=True)
            yield self._list

    def on_mount(self) -> None:
        self._list.show(self._fetched, Place("choices"))

    def action_step(self, rows: int) -> None:
        self._list.action_step(rows)

    def on_input_changed(self, event: Input.Changed) -> None:
        query = event.value.strip()
        if self._fuzzy and query:
            self._list.pattern = pattern_for(query.lower())
            self._list.list_rows([self._list.table.rows[n] for n in _closest(query.lower(), self._texts)])
            self._list.move(0)
        else:
            self._list.filter(query)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(self._list.chosen or event.value.strip() or None)

    def on_pane_chosen(self) -> None:
        self.dismiss(self._list.chosen)


class _Choices(TableView, can_focus=False):
    def shows_row(self) -> bool:
        return True


def _closest(query: str, texts: list[str]) -> list[int]:
    """Those that hold the query, then those that have its letters in order, then near misses."""
    from rapidfuzz import distance, process

    in_order = process.extract(
        query, texts, scorer=distance.LCSseq.similarity, score_cutoff=len(query), limit=None
    )
    ranked = sorted((query not in text, not text.startswith(query), len(text), n) for text, _, n in in_order)
    near = process.extract(
        query, texts, scorer=distance.OSA.normalized_similarity, score_cutoff=0.7, limit=_MOST_NEAR_MISSES
    )
    return list(dict.fromkeys([*(rank[-1] for rank in ranked), *(n for _, _, n in near)]))


class Help(ModalScreen[None]):
    BINDINGS = [Binding("escape,q,f1,H", "dismiss", priority=True)]

    def __init__(self, lacks: Container[str]) -> None:
        super().__init__()
        self._lacks = lacks

    def compose(self) -> ComposeResult:
        sections = {
            name: [
                (" ".join(keys_of(a)), a.title, a.name.removesuffix("-back") in self._lacks) for a in group
            ]
            for name, group in GROUPS.items()
        } | {name: [(*row, False) for row in rows] for name, rows in MOVEMENT.items()}
        rows: list[list[Piece]] = []
        for name, section in sections.items():
            rows.append([Piece(f" {name}", "heading")])
            for keys, text, lacking in section:
                rows.append(
                    [
                        Piece(f"  {keys:<14} ", "lacking" if lacking else "mnemonic"),
                        Piece(text, "lacking" * lacking),
                    ]
                )
            rows.append([])
        if self.app.size.width >= 2 * _HELP_WIDTH + 6:
            gaps = (n + 1 for n, row in enumerate(rows) if not row)
            half = min(gaps, key=lambda n: abs(2 * n - len(rows)))
            rows = [
                [*left, Piece(" " * (_HELP_WIDTH - len(Line(left).text))), *right]
                for left, right in zip_longest(rows[:half], rows[half:], fillvalue=list[Piece]())
            ]
        page = _Page("help")
        page.lines = [Line(row) for row in rows]
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Keys", "Esc closes"
            yield page


class _Page(Pane):
    has_column = False

    def action_step(self, rows: int) -> None:
        self.scroll_rows(rows)

    def shows_row(self) -> bool:
        return False
