"""One function as C."""

from binloupe.tui.backends.base import Code
from binloupe.tui.views.pane import Place
from binloupe.tui.views.view import View
from binloupe.workers.control import Control


class PseudocodeView(View):
    activity = "Decompiling"

    def fetch(self, control: Control, place: Place) -> Code:
        return self.session.backend.pseudocode(control, place.addr or 0)

    def show(self, fetched: Code, place: Place) -> None:
        self.function, self.lines = fetched
        self.go_within(place)

    def holds(self, addr: int) -> bool:
        return any(addr in line.addrs for line in self.lines)

    def go_within(self, place: Place) -> None:
        row = place.row
        # An edit may have added lines since the place was taken.
        if row is None or row >= len(self.lines) or self._addr_of(row) != place.addr:
            row = self.row_of(place.addr or 0, place.row or 0)
        if place.row is None and self.lines:
            line = self.lines[row]
            named = (
                start for start, piece in line.spans() if piece.kind == "name" and place.addr == self.function
            )
            place = place._replace(column=next(named, len(line.text) - len(line.text.lstrip())))
        self.put(row, place)

    def row_of(self, addr: int, near: int = 0) -> int:
        """The line with an instruction or, if that was optimised away, with the next one."""
        if addr == self.function and not near:
            return next((row for row, line in enumerate(self.lines) if not line.text.startswith("//")), 0)
        ranked = (
            (own < addr, abs(own - addr), position > 0, abs(row - near), row)
            for row, line in enumerate(self.lines)
            for position, own in enumerate(line.addrs)
        )
        return min(ranked, default=(0,))[-1]

    def _addr_of(self, row: int) -> int | None:
        """A brace or a declaration goes with the last statement before it."""
        return next((self.lines[n].addr for n in range(row, -1, -1) if self.lines[n].addr), self.function)

    @property
    def addr(self) -> int | None:
        return self._addr_of(self.row) if self.lines else None

    def gutter_of(self, row: int) -> str:
        return f"{row + 1:>{len(str(len(self.lines))) + 1}}  "
