"""The application: one workbench for each binary."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.screen import Screen
from textual.theme import Theme

from binloupe.model.errors import BinloupeError
from binloupe.tui.actions import ACTIONS, keys_of
from binloupe.tui.backends.base import Backend, Row, Table, TableName
from binloupe.tui.dialogs import Picker
from binloupe.tui.views.table import Columns
from binloupe.tui.workbench import Workbench
from binloupe.workers.control import Control

_FINDABLE: tuple[TableName, ...] = ("symbols", "strings")
_THEMES = (
    Theme(
        "dark",
        "#82aaff",
        foreground="#d8dee9",
        background="#14171c",
        surface="#1b1f27",
        panel="#232934",
        error="#ff6b6b",
    ),
    Theme(
        "light",
        "#0550ae",
        foreground="#1f2328",
        background="#ffffff",
        surface="#f6f8fa",
        panel="#e7ebf0",
        error="#cf222e",
        dark=False,
    ),
)


class Binloupe(App[None]):
    TITLE = "binloupe"
    CSS_PATH = "style.tcss"

    def __init__(
        self, backends: Sequence[Backend], opener: Callable[[str], Backend], theme: str = "dark"
    ) -> None:
        """`opener` makes the backend for a path that the user types."""
        # Otherwise NO_COLOR would give shades of grey, not the terminal's own two colours.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.workbenches = list(map(self._workbench, backends))
        self.failure: BinloupeError | None = None
        """Why it ended at once, if its only binary could not be opened."""
        self._opener = opener
        for each in _THEMES:
            self.register_theme(each)
        self.theme = "ansi-dark" if self.no_color else theme

    def _workbench(self, backend: Backend) -> Workbench:
        actions = {
            "everywhere": self.find_everywhere,
            "binaries": self.choose_binary,
            "theme": self.switch_theme,
            "quit": self.leave,
        }
        return Workbench(backend, actions, self.could_not_open)

    def on_mount(self) -> None:
        self.show(self.workbenches[0])

    async def on_event(self, event: events.Event) -> None:
        is_input = isinstance(event, events.Key | events.MouseDown) and not event.is_forwarded
        if is_input and isinstance(self.screen, Workbench):
            self.screen.clear_messages()
        await super().on_event(event)

    def show(self, bench: Workbench) -> None:
        if not self.is_screen_installed(bench):
            self.install_screen(bench, f"binary-{id(bench)}")
        self.switch_screen(bench) if isinstance(self.screen, Workbench) else self.push_screen(bench)

    def could_not_open(self, bench: Workbench, error: BinloupeError) -> None:
        if self.workbenches == [bench]:
            self.failure = error
            self.exit()

    def choose_binary(self) -> None:
        def chosen(choice: Row | str | None) -> None:
            if isinstance(choice, Row):
                self.show(self.workbenches[int(choice.key)])
            elif choice:
                self.workbenches.append(self._workbench(self._opener(choice)))
                self.show(self.workbenches[-1])

        order = sorted(enumerate(self.workbenches), key=lambda pair: pair[1] is self.screen)
        rows = [
            Row(None, (b.session.overview.kind if b.session else "not open", b.backend.label), str(n))
            for n, b in order
        ]
        table = Table(("kind", "binary"), rows)
        self.push_screen(
            Picker("Binaries", table, Columns(table), hint="Type to filter, or a path to open"), chosen
        )

    def find_everywhere(self) -> None:
        ready = [bench for bench in self.workbenches if bench.session]

        def work(control: Control) -> Table:
            rows = [
                Row(row.addr, (bench.backend.label, name.removesuffix("s"), row.cells[-1]), str(number))
                for number, bench in enumerate(ready)
                for name in _FINDABLE
                if not bench.is_lacking(name)
                for row in bench.backend.table(control, name).rows
            ]
            return Table(("binary", "kind", "text"), rows)

        def chosen(row: Row) -> None:
            self.show(bench := ready[int(row.key)])
            bench.finder.jump(row.addr or 0)

        if isinstance(self.screen, Workbench):
            self.screen.finder.pick("Symbols and strings", work, chosen, fuzzy=True)

    def switch_theme(self) -> None:
        if not self.no_color:
            self.theme = "light" if self.current_theme.dark else "dark"

    def leave(self) -> None:
        """Local edits are on disk as they are made, but a server's may not be."""
        bench = self.screen
        unsaved = [each.backend for each in self.workbenches if each.backend.unsaved]
        if not unsaved or not isinstance(bench, Workbench):
            self.exit()
            return

        def answered(text: str) -> None:
            if text.strip().lower() in ("n", "no"):
                self.exit()
            else:
                bench.tasks.start(
                    "save", "Saving", lambda c: [each.save(c) for each in unsaved], lambda _: self.exit()
                )

        bench.prompt.ask("Save the server's database first? (Y/n)", answered)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Workbench):
            for action in ACTIONS.values():
                if not screen.is_lacking(action.name):
                    yield SystemCommand(
                        action.title,
                        " or ".join(keys_of(action)).replace("\\", "Backslash"),
                        partial(screen.action_do, action.name),
                    )
