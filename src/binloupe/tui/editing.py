"""The keys that change the annotations."""

from collections.abc import Callable

from binloupe.model.errors import BinloupeError
from binloupe.model.text import shorten
from binloupe.operations.annotate.draft import Action, Edit
from binloupe.tui.bars import Prompt
from binloupe.tui.views.view import Session, View
from binloupe.workers.control import Control

_NEW_LINE = "↵"
_FORMATS = ("", "dec", "char", "binary", "octal", "offset")
_QUESTIONS = {
    "rename": "Rename {} to",
    "type": "Type of {}",
    "comment": "Comment on {}",
    "struct": "Name of a struct for {}",
}


class Editor:
    def __init__(
        self,
        session: Session,
        prompt: Prompt,
        changed: Callable[[], None],
        complain: Callable[[BinloupeError], None],
    ) -> None:
        self._session, self._prompt, self._changed, self._complain = session, prompt, changed, complain
        self._last_format: tuple[int, int, int] = (0, 0, 0)
        """The address and operand that were last formatted, and how."""

    def ask(self, action: Action, view: View) -> None:
        """A comment goes on the line. A name or a type goes to what is under the cursor, if it can have one."""
        piece = view.piece if action != "comment" else None
        target: int | str | None = view.addr
        variable = piece.text if piece and piece.kind == "variable" else ""
        if action == "struct" and not variable:
            self._session.say("That works on a variable in the pseudocode.")
            return
        if piece and piece.ref is not None:
            target = piece.ref
        elif variable or (action != "comment" and view.view == "pseudocode"):
            target = view.function
        if target is None:
            self._session.say("Nothing here has an address.")
            return
        backend, prompt = self._session.backend, self._prompt

        def edit(control: Control, value: str | None = None) -> Edit:
            addr = backend.resolve(control, target) if isinstance(target, str) else target
            return Edit(action=action, target=hex(addr), variable=variable, value=value)

        def submit(text: str) -> None:
            turn = prompt.turn
            self._send(
                lambda c: edit(c, text.replace(_NEW_LINE, "\n")),
                lambda: prompt.close() if prompt.turn == turn else None,
            )

        is_named = piece and piece.kind in ("name", "label", "heading", "variable")
        subject = (
            shorten(piece.text, 24)
            if piece and is_named
            else f"{target:#x}"
            if isinstance(target, int)
            else target
        )
        prompt.ask(_QUESTIONS[action].format(subject), submit)
        turn = prompt.turn
        self._session.tasks.start(
            "suggest",
            "",
            lambda control: backend.present_value(control, edit(control)),
            lambda text: prompt.suggest(text.replace("\n", _NEW_LINE), turn),
            lambda _: None,
        )

    def define(self, kind: str, view: View) -> None:
        if (addr := view.addr) is None or view.view not in ("listing", "graph", "hex"):
            self._session.say("That works in the listing, the graph and the hex view.")
            return
        line, size = view.own_line(), 0
        if kind == "data":
            is_datum = not any(piece.kind == "byte" for piece in line.pieces) and line.text.split()[:1] != []
            size = {"db": 2, "dw": 4, "dd": 8}.get(line.text.split()[0], 1) if is_datum else 1
        edit = Edit(action="define", target=hex(addr), value=kind, size=size)
        self._send(lambda _: Edit(action="undefine", target=hex(addr)) if kind == "undefine" else edit)

    def format(self, step: int, view: View) -> None:
        """The operand under the cursor or, failing that, the last."""
        if (addr := view.addr) is None or view.view != "listing":
            self._session.say("That works in the listing.")
            return
        operand, under_cursor, depth = 0, None, 0
        for column, character in enumerate(view.line.text.partition("  ;")[0]):
            depth += (character in "[{") - (character in "]}")
            operand += character == "," and not depth
            if column == view.at and (piece := view.piece) and piece.kind != "mnemonic" and column > 1:
                under_cursor = operand
        operand = operand if under_cursor is None else under_cursor
        turn = (self._last_format[2] if self._last_format[:2] == (addr, operand) else 0) + step
        self._last_format = (addr, operand, turn)
        self._send(
            lambda _: Edit(
                action="format", target=hex(addr), operand=operand, value=_FORMATS[turn % len(_FORMATS)]
            )
        )

    def undo(self, entry: str | None) -> None:
        self._send(lambda _: Edit(action="undo", value=entry))

    def _send(self, edit: Callable[[Control], Edit], kept: Callable[[], object] = str) -> None:
        tasks, backend = self._session.tasks, self._session.backend
        if "edit" in tasks.running:
            self._session.say("The last edit is still being made.")
            return

        def done(summary: str) -> None:
            kept()
            self._session.say(summary[:1].upper() + summary[1:])
            self._changed()

        tasks.start(
            "edit", "Editing", lambda control: backend.edit(control, edit(control)), done, self._complain
        )
