"""The lines above and below the views."""

import time
from collections.abc import Callable, Container, Sequence

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input, Label

from binloupe.model.text import one_line
from binloupe.tui.actions import ACTIONS, keys_of
from binloupe.tui.lines import Line, Piece
from binloupe.tui.palette import styles_of
from binloupe.tui.tasks import Task

_TABS = {
    "listing": "Listing",
    "pseudocode": "C",
    "graph": "Graph",
    "hex": "Hex",
    "strings": "Strings",
    "linkage": "Imports",
    "types": "Types",
    "triage": "Triage",
    "activity": "Activity",
}
_HINTS = {
    "help": "help",
    "goto": "go",
    "references": "refs",
    "rename": "rename",
    "comment": "comment",
    "quit": "quit",
}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Bar(Widget):
    """One line with a left and a right part. A piece whose `ref` names an action can be clicked."""

    ALLOW_SELECT = False

    def __init__(self, name: str, act: Callable[[str], object]) -> None:
        super().__init__(id=name)
        self._act = act
        self._parts: tuple[Sequence[Piece], Sequence[Piece]] = ((), ())

    def set(self, left: Sequence[Piece], right: Sequence[Piece]) -> None:
        if (left, right) != self._parts:
            self._parts = (left, right)
            self.refresh()

    @property
    def line(self) -> Line:
        """The right part gives way when there is too little room."""
        left, right = Line(self._parts[0]), list(self._parts[1])
        while (gap := self.size.width - len(left.text) - len(Line(right).text)) < 0 and right:
            right.pop()
        return Line([*left.pieces, Piece(" " * gap), *right])

    def render_line(self, y: int) -> Strip:
        styles, base = styles_of(self.app), self.rich_style
        segments = [Segment(p.text, base + styles[p.kind] if p.kind else base) for p in self.line.pieces]
        return Strip(segments).crop_extend(0, self.size.width, base)

    def on_click(self, event: events.Click) -> None:
        if (piece := self.line.piece_at(event.x)) and isinstance(piece.ref, str):
            self._act(piece.ref)


def tabs(shown: Container[str], lacks: Container[str]) -> list[Piece]:
    return [
        Piece(f" {title} ", "lacking" if name in lacks else "tab" if name in shown else "", name)
        for name, title in _TABS.items()
    ]


def hints(lacks: Container[str]) -> list[Piece]:
    return [
        Piece(f"{keys_of(ACTIONS[name])[0]} {word}  ", "lacking" if name in lacks else "dim", name)
        for name, word in _HINTS.items()
    ]


def progress(task: Task) -> list[Piece]:
    seconds = time.monotonic() - task.started
    stage, fraction = task.control.progress
    detail = f"{stage} {fraction:.0%}" if fraction is not None else "" if stage == task.label else stage
    text = f"{_SPINNER[int(seconds * 10) % len(_SPINNER)]} {task.label}{': ' * bool(detail)}{detail}, {seconds:.0f} s"
    return [Piece(text, "medium"), Piece("  Esc cancels ", "dim", "back")]


class Prompt(Horizontal):
    """Asks for one line. It stays open, with what was typed, until whoever asked closes it."""

    def __init__(self) -> None:
        super().__init__(id="prompt")
        self.input = Input(compact=True, select_on_focus=False)
        self._label = Label()
        self.turn = 0
        """Tells a late answer that the question has changed."""
        self._submitted: Callable[[str], object] = str
        self._changed: Callable[[str], object] = str
        self._cancelled: Callable[[], object] = str
        self._return_to: Widget | None = None
        self.display = False

    def compose(self) -> ComposeResult:
        yield self._label
        yield self.input

    def ask(
        self,
        question: str,
        submitted: Callable[[str], object],
        changed: Callable[[str], object] = str,
        cancelled: Callable[[], object] = str,
    ) -> None:
        self.turn += 1
        self._submitted, self._changed, self._cancelled = submitted, changed, cancelled
        self._label.update(Content(f" {one_line(question)} "))
        with self.input.prevent(Input.Changed):
            self.input.value = ""
        self._return_to, self.display = self.screen.focused, True
        self.screen.set_focus(self.input)

    def suggest(self, text: str, turn: int) -> None:
        """Selected, so that typing replaces it. What the user has begun to type is left alone."""
        if turn == self.turn and not self.input.value:
            self.input.value = one_line(text)
            self.input.select_all()

    def close(self) -> None:
        if self.display:
            self.turn += 1
            self.screen.set_focus(self._return_to)
            self.display = False

    def cancel(self) -> None:
        self.close()
        self._cancelled()

    def on_input_changed(self, event: Input.Changed) -> None:
        if self.display:
            self._changed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._submitted(event.value)
