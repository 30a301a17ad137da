"""The declared types, edited as C."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Label, TextArea

from binloupe.model.errors import BinloupeError
from binloupe.model.text import one_line
from binloupe.operations.annotate.draft import Edit
from binloupe.tui.views.pane import Pane, Place
from binloupe.tui.views.table import TableView
from binloupe.tui.views.view import Session

_TEMPLATE = "struct name {\n    int member;\n};"


class TypeEditor(ModalScreen[str]):
    """Gives back the text that was not applied, so that closing it loses nothing."""

    BINDINGS = [
        Binding("escape", "close", priority=True),
        Binding("ctrl+s", "apply", priority=True),
        Binding("ctrl+n", "new", priority=True),
        Binding("shift+tab", "app.focus_next", priority=True),
        Binding("enter", "app.focus_next"),
        Binding("delete", "remove"),
    ]

    def __init__(self, session: Session, draft: str) -> None:
        super().__init__()
        self._session = session
        self._list = TableView("types", "types")
        self._list.session = session
        self._text = TextArea(draft or _TEMPLATE, tab_behavior="indent", show_line_numbers=True, compact=True)
        self._clean = _TEMPLATE
        self._note = Label(id="verdict")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "Types"
            dialog.border_subtitle = "Ctrl+S apply · Ctrl+N new · Del remove · Shift+Tab list · Esc close"
            yield Horizontal(self._list, self._text)
            yield self._note

    def on_mount(self) -> None:
        self.set_focus(self._text)
        self._load()

    def _load(self) -> None:
        place = Place("types")
        self._session.tasks.start(
            "types",
            "",
            lambda c: self._list.fetch(c, place),
            lambda found: self._list.show(found, place),
            self._tell,
        )

    def _tell(self, news: str | BinloupeError) -> None:
        self._note.update(Content(one_line(str(news))))
        self._note.set_class(isinstance(news, BinloupeError), "error")

    def _put(self, text: str) -> None:
        if self._text.text not in ("", self._clean):
            self._tell("This text is not applied yet. Apply it, or delete it, first.")
            return
        self._text.text = self._clean = "\n".join(map(one_line, text.split("\n")))

    def on_pane_moved(self, event: Pane.Moved) -> None:
        if self._list.has_focus and self._list.chosen:
            self._put(self._list.chosen.key)

    def on_descendant_focus(self) -> None:
        self._list.move(self._list.row)

    def action_new(self) -> None:
        self._put(_TEMPLATE)
        self.set_focus(self._text)

    def action_apply(self) -> None:
        if self._text.text.strip():
            self._send(Edit(action="declare", value=self._text.text))

    def action_remove(self) -> None:
        if chosen := self._list.chosen:
            self._send(Edit(action="declare", target=str(chosen.cells[-1]), value=""))

    def _send(self, edit: Edit) -> None:
        def done(summary: str) -> None:
            self._clean = edit.value or self._clean
            self._tell(summary)
            self._load()

        self._session.tasks.start(
            "edit", "Declaring", lambda c: self._session.backend.edit(c, edit), done, self._tell
        )

    def action_close(self) -> None:
        self._session.tasks.cancel("types")
        self.dismiss("" if self._text.text == self._clean else self._text.text)
