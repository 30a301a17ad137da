"""The keys that find a place: going to a name, following, references, symbols and search."""

import re
from collections.abc import Callable

from binloupe.model.text import shorten
from binloupe.tui.backends.base import Row, Table
from binloupe.tui.bars import Prompt
from binloupe.tui.dialogs import Picker
from binloupe.tui.lines import Piece
from binloupe.tui.navigation import Navigator
from binloupe.tui.views.pane import pattern_for
from binloupe.tui.views.table import Columns, TableView
from binloupe.tui.views.view import Session, View
from binloupe.workers.control import Control

_MEMBER = re.compile(r"(?:->|\.)([A-Za-z_]\w*)")


def _leads_on(piece: Piece | None, addr: int | None) -> bool:
    return bool(piece and piece.ref is not None and piece.kind != "byte" and piece.ref != addr)


def _local_name(view: View) -> str:
    """The variable under the cursor or, after a dot, the member."""
    piece = view.piece
    if (
        view.view != "pseudocode"
        or piece is None
        or piece.ref is not None
        or piece.kind in ("comment", "string")
    ):
        return ""
    if piece.kind == "variable":
        return piece.text
    members = (found for found in _MEMBER.finditer(view.line.text) if found.start(1) <= view.at < found.end())
    return next((f".{found[1]}" for found in members), "")


class Finder:
    def __init__(self, navigator: Navigator, prompt: Prompt, session: Session) -> None:
        self._navigator, self._session = navigator, session
        self._backend, self._prompt = session.backend, prompt
        self._last_query = ""
        self._paths: tuple[int, Table] | None = None
        """With the revision that they were found in."""
        self._steps: list[Row] = []
        self._step = 0

    def _address(self, control: Control, target: int | str) -> int:
        return self._backend.resolve(control, target) if isinstance(target, str) else target

    def jump(self, target: int | str, found: Callable[[], object] = str) -> None:
        def arrive(addr: int) -> None:
            found()
            self._navigator.jump(addr)

        if isinstance(target, int):
            arrive(target)
        else:
            self._session.tasks.start(
                "go", "Looking up", lambda control: self._address(control, target), arrive
            )

    def goto(self) -> None:
        self._prompt.ask(
            "Go to",
            lambda text: self.jump(text, self._prompt.close) if text.strip() else self._prompt.close(),
        )

    def follow(self, view: View) -> None:
        """What is under the cursor, else the first thing on its line that leads somewhere."""
        line, target = view.own_line(), None
        if view.view in ("listing", "pseudocode", "graph", "triage"):
            own = view.function if view.view == "pseudocode" else line.addr
            target = next((p.ref for p in (view.piece, *line.pieces) if p and _leads_on(p, own)), None)
        if view.view == "hex":
            self._navigator.switch("listing")
            return
        if target is None and view.view not in ("listing", "pseudocode", "graph"):
            target = line.addr
        if target is None and (word := view.line.word_at(view.at)).startswith("0x"):
            target = word
        self._session.say("There is nothing to follow here.") if target is None else self.jump(target)

    def pick(
        self,
        heading: str,
        work: Callable[[Control], Table],
        chosen: Callable[[Row], object],
        *,
        fuzzy: bool = False,
    ) -> None:
        def prepared(control: Control) -> tuple[Table, Columns]:
            table = work(control)
            return table, Columns(table)

        def picked(choice: Row | str | None) -> None:
            if isinstance(choice, Row):
                chosen(choice)
            elif choice and fuzzy:
                self.jump(choice)

        def show(found: tuple[Table, Columns]) -> None:
            if not found[0].rows:
                self._session.say(f"{heading}: none.")
                return
            self._prompt.app.push_screen(
                Picker(f"{heading} ({len(found[0].rows):,})", *found, fuzzy=fuzzy), picked
            )

        self._session.tasks.start("go", "Listing", prepared, show)

    def references(self, view: View) -> None:
        piece = view.piece
        target = piece.ref if piece and piece.ref is not None else view.addr
        if view.view == "pseudocode" and not (piece and piece.ref is not None):
            target = view.function
        if target is None:
            self._session.say("Nothing here has an address.")
            return
        is_named = piece and piece.ref is not None and piece.kind != "byte" and piece.text.strip()
        subject = (
            shorten(piece.text, 40)
            if piece and is_named
            else f"{target:#x}"
            if isinstance(target, int)
            else target
        )
        variable = _local_name(view) if self._session.overview.kind != "remote" else ""
        self.pick(
            f"References to {shorten(variable, 40) or subject}",
            lambda control: self._backend.references(control, self._address(control, target), variable),
            lambda row: self.jump(row.addr or 0),
        )

    def paths(self) -> None:
        def find(control: Control) -> Table:
            revision = self._backend.revision(control)
            if not self._paths or self._paths[0] != revision:
                self._paths = revision, self._backend.table(control, "paths")
            return self._paths[1]

        def chosen(row: Row) -> None:
            rows = self._paths[1].rows if self._paths else []
            self._steps = [each for each in rows if each.key and each.cells[0] == row.cells[0]]
            self._step = next((n for n, each in enumerate(self._steps) if each == row), len(self._steps) - 1)
            self.step(0)

        self.pick("Taint paths", find, chosen)

    def step(self, by: int) -> None:
        if not self._steps:
            self._session.say("Choose a path first, with P.")
            return
        self._step = max(0, min(self._step + by, len(self._steps) - 1))
        self.jump((row := self._steps[self._step]).addr or 0)
        self._session.say(f"Step {self._step + 1} of {len(self._steps)}: {str(row.cells[-1]).strip()}")

    def symbols(self) -> None:
        self.pick(
            "Symbols",
            lambda c: self._backend.table(c, "symbols"),
            lambda row: self.jump(row.addr or 0),
            fuzzy=True,
        )

    def search(self, view: View, *, back: bool) -> None:
        """As one types, in what the view holds. Enter goes on through the rest, and with no text repeats."""
        if isinstance(view, TableView):
            self._filter(view)
            return
        origin, prompt = view.place(), self._prompt
        matched = False

        def changed(text: str) -> None:
            nonlocal matched
            view.pattern = pattern_for(text)
            view.go_within(origin)
            matched = view.find(back, wrap=False)

        def submitted(text: str) -> None:
            prompt.close()
            if not text or view.pattern != pattern_for(text):
                changed(text or self._last_query)
            self._last_query = text or self._last_query
            self._navigator.remember(origin)
            if not matched:
                view.search(back)

        prompt.ask("Search backwards" if back else "Search", submitted, changed, lambda: changed(""))

    def _filter(self, view: TableView) -> None:
        def submitted(text: str) -> None:
            self._prompt.close()
            view.filter(text)

        self._prompt.ask("Filter", submitted, view.filter, lambda: view.filter(""))
