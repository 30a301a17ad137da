"""The screen of one binary: its views, its lists and its keys."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Label

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line, shorten
from binloupe.tui import bars
from binloupe.tui.actions import ACTIONS
from binloupe.tui.backends.base import Backend, Overview, Row
from binloupe.tui.dialogs import Help
from binloupe.tui.editing import Editor
from binloupe.tui.finding import Finder
from binloupe.tui.lines import Piece
from binloupe.tui.navigation import Navigator
from binloupe.tui.tasks import Tasks
from binloupe.tui.views.pane import Pane, Place
from binloupe.tui.views.table import TableView
from binloupe.tui.views.view import Session, View
from binloupe.workers.control import Control

_WIDE = 100
"""Columns from which the function list, or the two sides of a split, fit beside the code."""
_WIDE_ENOUGH_FOR_ALL = 170
_WITHOUT_A_BINARY = ("back", "quit", "help", "binaries", "theme", "reload")
_DEFINITIONS = ("code", "function", "data", "string", "undefine", "thumb")


class Workbench(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS = [Binding(a.keys, f"do({a.name!r})", show=False, priority=True) for a in ACTIONS.values()]

    def __init__(
        self,
        backend: Backend,
        app_actions: Mapping[str, Callable[[], object]],
        could_not_open: Callable[["Workbench", BinloupeError], None],
    ) -> None:
        """`app_actions` are those that concern more than this binary."""
        super().__init__()
        self._app_actions, self._could_not_open = app_actions, could_not_open
        self.backend = backend
        self.session: Session | None = None
        self.tasks = Tasks(self, self.complain)
        self.prompt = bars.Prompt()
        self.functions, self.activity = TableView("functions", "functions"), TableView("activity", "activity")
        self._holder = Container(id="views")
        self.navigator = Navigator(self._holder, self.complain)
        self._top, self._status = bars.Bar("top", self.action_do), bars.Bar("status", self.action_do)
        self._message = Label(id="message")
        self._message.display = self.activity.display = False
        self._news = ""
        self._revision: int | None = None
        self._is_lost = False
        self._draft_types = ""

    def compose(self) -> ComposeResult:
        yield self._top
        with Horizontal(id="middle"):
            yield self.functions
            with self._holder:
                yield from self.navigator.views.values()
        yield from (self.activity, self._message, self.prompt, self._status)

    def on_mount(self) -> None:
        self.functions.display = self.app.size.width >= _WIDE
        self.activity.border_title = "Activity"
        self._connect()
        self.set_interval(0.1, self._draw_bars)
        self.set_interval(self.backend.poll_seconds, self._poll)

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width < _WIDE, "narrow")

    def on_unmount(self) -> None:
        self.tasks.cancel(*self.tasks.running)
        self.backend.close()

    # Opening, and keeping up with others

    def _connect(self) -> None:
        def work(control: Control) -> tuple[Overview, int]:
            return self.backend.connect(control), self.backend.revision(control)

        def failed(error: BinloupeError) -> None:
            self.complain(error)
            self._could_not_open(self, error)

        self.tasks.start("open", f"Opening {one_line(self.backend.label)}", work, self._connected, failed)

    def _connected(self, found: tuple[Overview, int]) -> None:
        overview, self._revision = found
        session = self.session = self.navigator.session = Session(
            self.backend, overview, self.tasks, self.say
        )
        for view in (*self.navigator.views.values(), self.functions, self.activity):
            view.session = session
        self._editor = Editor(session, self.prompt, self._poll_now, self.complain)
        self.finder = Finder(self.navigator, self.prompt, session)
        self._message.display = False
        self.navigator.go(Place("listing", overview.start), then=self._read_lists)

    def _read_lists(self) -> None:
        for view in [self.functions] + [self.activity] * self.activity.display:
            place = Place(view.view)
            self.tasks.start(view.view, "", partial(view.fetch, place=place), partial(view.show, place=place))

    def _poll(self) -> None:
        if self.session and "poll" not in self.tasks.running:
            self._poll_now()

    def _poll_now(self) -> None:
        self.tasks.start("poll", "", self.backend.revision, self._heard, self._lost)

    def _heard(self, revision: int) -> None:
        if self._is_lost:
            self._message.display = False
            self.say("Connected again.")
        if self._is_lost or revision != self._revision:
            self._revision, self._is_lost = revision, False
            self._reload()
            if not self._news and not self.is_lacking("activity"):
                self.tasks.start(
                    "news",
                    "",
                    partial(self.backend.table, name="activity"),
                    lambda t: self._announce(t.rows[0]),
                )

    def _announce(self, newest: Row) -> None:
        self._news = self._news or f"{newest.cells[1]}: {newest.cells[2]}"

    def _lost(self, error: BinloupeError) -> None:
        if not self._is_lost:
            self._is_lost = True
            self.complain(BinloupeError(error.code, error.message, "Trying again."))

    def _reload(self) -> None:
        if self.session:
            self.navigator.outdate()
            self._read_lists()
        else:
            self._connect()

    # Messages

    def say(self, text: str) -> None:
        self._news = text
        self._draw_bars()

    def complain(self, error: BinloupeError) -> None:
        """In a place of its own, since a cause can take more than a line. The next key clears it."""
        if error.code != Code.CANCELLED:
            self._message.update(Content(shorten(one_line(str(error)), 600)))
            self._message.display = True

    def function_at(self, addr: int | None) -> Row | None:
        rows = self.functions.table.rows
        position = bisect_right(rows, addr or 0, key=lambda row: row.addr or 0) - 1
        row = rows[position] if position >= 0 else None
        return row if row and (addr or 0) < (row.addr or 0) + int(row.cells[0]) else None

    def _draw_bars(self) -> None:
        overview = self.session and self.session.overview
        lacks = overview.lacks if overview else frozenset(ACTIONS) - set(_WITHOUT_A_BINARY)
        shown = [view.view for view in self.navigator.shown] + ["activity"] * self.activity.display
        title = [Piece(f"{shorten(self.backend.label, 40)} ", "heading", "binaries")]
        title += (
            [
                Piece(
                    f"{'no connection' if self._is_lost else overview.kind} ",
                    "high" if self._is_lost else "dim",
                )
            ]
            if overview
            else []
        )
        self._top.set(bars.tabs(shown, lacks), title)
        if slow := self.tasks.slow():
            self._status.set([Piece(" "), *bars.progress(next(iter(slow.values())))], self._where())
        elif self._news:
            self._status.set([Piece(f" {self._news} ", "comment")], self._where())
        else:
            self._status.set(self._where(), bars.hints(lacks))

    def _where(self) -> list[Piece]:
        view = self.navigator.current
        if not self.session or (addr := view.addr) is None:
            return []
        pieces = [Piece(f" {addr:#x} ", "number")]
        if function := self.function_at(addr):
            offset = addr - (function.addr or 0)
            pieces.append(
                Piece(shorten(str(function.cells[1]), 40) + f"{offset:+#x}" * bool(offset) + " ", "name")
            )
        for area in self.session.overview.areas:
            if area.start <= addr < area.end:
                in_file = "" if area.offset is None else f" file:{area.offset + addr - area.start:#x}"
                pieces.append(Piece(f"{area.name}{in_file}  ", "dim"))
        return pieces

    # Keys

    @property
    def pane(self) -> View:
        """The one that keys go to."""
        return self.focused if isinstance(self.focused, View) else self.navigator.current

    def is_lacking(self, name: str) -> bool:
        if self.session is None:
            return name not in _WITHOUT_A_BINARY
        return name.removesuffix("-back") in self.session.overview.lacks

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "do" or self.focused is not self.prompt.input or parameters == ("back",)

    def action_do(self, name: str) -> None:
        if self.prompt.display and name != "back":
            self.prompt.cancel()
        if self.is_lacking(name):
            reason = "is not available here." if self.session else "has to wait until the binary is open."
            self.say(f"“{ACTIONS[name].title}” {reason}")
            return
        if name in (*_DEFINITIONS, "format", "format-back") and "go" in self.tasks.running:
            self.say("Nothing was changed, since the cursor is about to move.")
            return
        self._handlers()[name]()

    def _handlers(self) -> dict[str, Callable[[], object]]:
        navigator = self.navigator
        return {
            **self._app_actions,
            "goto": lambda: self.finder.goto(),
            "follow": lambda: self.finder.follow(self.pane),
            "back": self._back,
            "forward": navigator.forward,
            "references": lambda: self.finder.references(self.pane),
            "paths": lambda: self.finder.paths(),
            "next-step": lambda: self.finder.step(1),
            "previous-step": lambda: self.finder.step(-1),
            "symbols": lambda: self.finder.symbols(),
            "search": lambda: self.finder.search(self.pane, back=False),
            "search-back": lambda: self.finder.search(self.pane, back=True),
            "next": lambda: self.pane.search(False),
            "previous": lambda: self.pane.search(True),
            **{name: partial(navigator.switch, name) for name in ("listing", "strings", "linkage", "triage")},
            **{name: partial(self._toggle_view, name) for name in ("pseudocode", "graph", "hex")},
            "split": self._toggle_split,
            "types": self._edit_types,
            "functions": partial(self._toggle_list, self.functions),
            "activity": partial(self._toggle_list, self.activity),
            "opcodes": self._cycle_opcodes,
            "rename": lambda: self._editor.ask("rename", self.pane),
            "retype": lambda: self._editor.ask("type", self.pane),
            "struct": lambda: self._editor.ask("struct", self.pane),
            "comment": lambda: self._editor.ask("comment", self.pane),
            **{name: partial(self._define, name) for name in _DEFINITIONS},
            "format": lambda: self._editor.format(1, self.pane),
            "format-back": lambda: self._editor.format(-1, self.pane),
            "undo": self._undo,
            "copy": self._copy,
            "reload": self._reload,
            "save": lambda: self.tasks.start("save", "Saving", self.backend.save, self.say),
            "help": lambda: self.app.push_screen(Help({name for name in ACTIONS if self.is_lacking(name)})),
        }

    def _back(self) -> None:
        if self.prompt.display:
            self.prompt.cancel()
        elif slow := self.tasks.slow():
            self.tasks.cancel(*slow)
            self.say("Cancelled." if self.session else "Cancelled. Ctrl+R starts again.")
        elif self.pane is not self.navigator.current:
            self.set_focus(self.navigator.current)
        elif self.session:
            self.navigator.back()

    def _toggle_view(self, name: str) -> None:
        navigator = self.navigator
        other = navigator.code.view if name == "hex" else "listing"
        if name == "pseudocode" and len(navigator.shown) == 2 and navigator.pseudocode.lines:
            self.set_focus(next(view for view in navigator.shown if view is not navigator.current))
        else:
            chosen = self.functions.addr if self.pane is self.functions else None
            navigator.switch(other if navigator.current.view == name and not chosen else name, chosen)

    def _toggle_split(self) -> None:
        self.navigator.toggle_split(self._function_here())
        if self.size.width < _WIDE_ENOUGH_FOR_ALL:
            self.functions.display = self.size.width >= _WIDE and not self.navigator.split

    def _toggle_list(self, view: TableView) -> None:
        """Show it, go to it, and hide it, in turn."""
        view.display = not view.has_focus
        self.set_focus(view if view.display else self.navigator.current)
        if view is self.activity:
            self._read_lists()
        elif (function := self.function_at(self.navigator.current.addr)) and function in view.shown:
            view.put(view.shown.index(function), Place(view.view))

    def _cycle_opcodes(self) -> None:
        listing = self.navigator.listing
        listing.opcodes = {0: 6, 6: 12}.get(listing.opcodes, 0)
        self.navigator.outdate()

    def _edit_types(self) -> None:
        from binloupe.tui.type_editor import TypeEditor

        def closed(draft: str | None) -> None:
            self._draft_types = draft or ""
            self._poll_now()

        assert self.session
        self.app.push_screen(TypeEditor(self.session, self._draft_types), closed)

    def _define(self, kind: str) -> None:
        self._editor.define(kind, self.pane)

    def _undo(self) -> None:
        chosen = self.activity.chosen if self.pane is self.activity else None
        self._editor.undo(chosen.key if chosen else None)

    def _copy(self) -> None:
        self.app.copy_to_clipboard(self.pane.copied())
        self.say("Copied.")

    # What the panes report

    def _function_here(self) -> int | None:
        view = self.navigator.current
        row = self.function_at(view.addr)
        return view.function or (row.addr if row else None)

    def on_pane_moved(self, event: Pane.Moved) -> None:
        if event.pane is self.navigator.current and self.session:
            self.navigator.link(self._function_here())
            self._draw_bars()

    def on_pane_chosen(self, event: Pane.Chosen) -> None:
        self.action_do("follow")

    def clear_messages(self) -> None:
        """At each key. Why there is no binary stays."""
        self._news = ""
        self._message.display &= self.session is None

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        view = self.focused
        if isinstance(view, View) and view is not self.navigator.current and view in self.navigator.shown:
            self.navigator.make_current(view)
            self.navigator.link(self._function_here())
