"""Views of the whole address space. They hold a window of it, which slides as the cursor nears an end."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from binloupe.model.errors import BinloupeError, Code
from binloupe.tui.backends.base import Area
from binloupe.tui.lines import Line, Piece, as_characters
from binloupe.tui.views.pane import Place
from binloupe.tui.views.view import View
from binloupe.workers.control import Control

_PAGE = 120
_SEARCH_PAGE = 1000
_AHEAD = 150
_MOST_LINES = 1200


def _start(line: Line) -> int:
    return line.addr or 0


class Continuous(View):
    def __init__(self, view: str) -> None:
        super().__init__(view)
        self._reached: set[bool] = set()
        """The directions, as values of `back`, in which there is nothing more."""
        self._owed = 0
        """Rows that the user has moved past an end of the window."""

    def area_lines(self, control: Control, area: Area, addr: int, count: int, back: bool) -> list[Line]:
        raise NotImplementedError

    def page(self, control: Control, addr: int, count: int, back: bool) -> list[Line]:
        """Goes on through the next areas until it has enough."""
        areas, lines = self.session.overview.areas, list[Line]()
        for area in (
            [a for a in areas if a.start < addr][::-1] if back else [a for a in areas if a.end > addr]
        ):
            control.check()
            edge = min(addr, area.end) if back else max(addr, area.start)
            found = self.area_lines(control, area, edge, count, back)
            if found and found[0].addr == area.start:
                title = [
                    Piece(f"━━ {area.name} ", "heading"),
                    Piece(f"{area.start:#x} to {area.end:#x}", "dim"),
                ]
                found[:0] = [Line(pieces, area.start, end=found[0].end) for pieces in ((), title)]
            lines = found + lines if back else lines + found
            if len(lines) >= count:
                break
        return lines

    def fetch(self, control: Control, place: Place) -> list[Line]:
        addr = place.addr or 0
        if not any(area.start <= addr < area.end for area in self.session.overview.areas):
            raise BinloupeError(Code.UNMAPPED, f"The address {addr:#x} is not mapped.")
        after = self.page(control, addr, max(_PAGE, self.app.size.height), False)
        return self.page(control, _start(after[0]) if after else addr, self.app.size.height, True) + after

    def show(self, fetched: list[Line], place: Place) -> None:
        self.session.tasks.cancel(f"{self.view}-True", f"{self.view}-False")
        self.lines, self._reached, self._owed = fetched, set(), 0
        self.go_within(place)

    def holds(self, addr: int) -> bool:
        margin = self.app.size.height
        return len(self.lines) > 2 * margin and _start(self.lines[margin]) < addr < _start(
            self.lines[-margin]
        )

    def _rows_at(self, addr: int) -> range:
        last = max(bisect_right(self.lines, addr, key=_start), 1)
        return range(bisect_left(self.lines, _start(self.lines[last - 1]), key=_start), last)

    def go_within(self, place: Place) -> None:
        if not self.lines:
            return
        rows = self._rows_at(place.addr or 0)
        row = next((row for row in rows if self.lines[row].data is not None), rows[-1])
        if place.row is None:
            spans = list(self.lines[row].spans())
            bytes_ = (start + 1 for start, piece in spans if piece.kind == "byte" and piece.ref == place.addr)
            place = place._replace(column=next(bytes_, 2))
        else:
            row = min(max(row + place.row, rows[0]), rows[-1])
        self.put(row, place)

    def place(self) -> Place:
        """Its row counts from the item's own line, since the window will have moved by the time it is used."""
        rows = self._rows_at(_start(self.line)) if self.lines else range(1)
        own = next((row for row in rows if self.lines and self.lines[row].data is not None), rows[-1])
        return super().place()._replace(row=self.row - own)

    def move(self, row: int, column: int | None = None) -> None:
        super().move(row, column)
        beyond = row - self.row
        self._owed = self._owed + beyond if beyond and (beyond < 0) not in self._reached else 0
        for back, ahead in ((False, len(self.lines) - self.row), (True, self.row)):
            if self.lines and ahead < _AHEAD and back not in self._reached:
                self._extend(back)

    def _extend(self, back: bool) -> None:
        channel, edge = f"{self.view}-{back}", self._edge(back)
        if channel not in self.session.tasks.running:
            self.session.tasks.start(
                channel,
                "",
                lambda control: self.page(control, edge, _PAGE, back),
                lambda more: self._join(more, edge, back),
            )

    def _edge(self, back: bool) -> int:
        return _start(self.lines[0]) if back else self.lines[-1].end

    def _join(self, more: list[Line], edge: int, back: bool) -> None:
        if edge != self._edge(back):
            self.move(self.row)
            return
        more = [line for line in more if (_start(line) < edge) == back]
        if not more:
            self._reached.add(back)
        self.lines, shift = ([*more, *self.lines], len(more)) if back else ([*self.lines, *more], 0)
        if len(self.lines) > _MOST_LINES:
            # The far end is dropped, in whole items, and never from under the cursor.
            cut = self._rows_at(_start(self.lines[_MOST_LINES if back else -_MOST_LINES]))[0]
            if back and cut > self.row + shift + _AHEAD:
                self.lines = self.lines[:cut]
                self._reached.discard(False)
            elif not back and 0 < cut < self.row - _AHEAD:
                self.lines, shift = self.lines[cut:], -cut
                self._reached.discard(True)
        owed, self._owed = self._owed, 0
        self.row, self.top = self.row + shift, self.top + shift
        if self._above is None:
            self._above = self.row - self.top
        self.move(self.row + owed)

    def action_far(self, step: int) -> None:
        areas = self.session.overview.areas
        self._jump(Place(self.view, areas[-1].end - 1 if step > 0 else areas[0].start))

    def _jump(self, place: Place) -> None:
        self.session.tasks.start(
            "go", self.activity, lambda c: self.fetch(c, place), lambda f: self.show(f, place)
        )

    def search(self, back: bool) -> None:
        """In the window at once, and then through the rest of the program."""
        self.session.tasks.cancel("go")
        if not (pattern := self.pattern) or not self.lines or self.find(back, wrap=False):
            return
        edge, origin = self._edge(back), _start(self.line)

        def work(control: Control) -> tuple[list[Line], int] | None:
            addr = next(self._matches(control, pattern, edge, origin, back), None)
            return None if addr is None else (self.fetch(control, Place(self.view, addr)), addr)

        def done(found: tuple[list[Line], int] | None) -> None:
            if found is None:
                self.session.say("Not found.")
                return
            self.show(found[0], Place(self.view, found[1]))
            for row in self._rows_at(found[1]):
                if match := pattern.search(self.lines[row].text):
                    self.move(row, match.start())
                    return

        self.session.tasks.start("go", "Searching", work, done)

    def _matches(
        self, control: Control, pattern: re.Pattern[str], edge: int, origin: int, back: bool
    ) -> Iterator[int]:
        areas = self.session.overview.areas
        for wrapped, addr in enumerate((edge, areas[-1].end if back else areas[0].start)):
            while lines := self.page(control, addr, _SEARCH_PAGE, back):
                control.report(f"at {addr:#x}")
                yield from (_start(line) for line in lines[:: -1 if back else 1] if pattern.search(line.text))
                addr = _start(lines[0]) if back else lines[-1].end
                if wrapped and (addr <= origin if back else addr > origin):
                    return

    def gutter_of(self, row: int) -> str:
        width = len(f"{self.session.overview.areas[-1].end:x}") if self.lines else 0
        line = self.lines[row] if row < len(self.lines) else Line()
        return f"{line.addr:0{width}x} " if line.text else " " * (width + 1)

    def copied(self) -> str:
        return f"{_start(self.line):#x}  {super().copied()}"


class ListingView(Continuous):
    opcodes = 0
    """How many of each item's bytes are shown."""

    def area_lines(self, control: Control, area: Area, addr: int, count: int, back: bool) -> list[Line]:
        backend = self.session.backend
        lines = backend.listing(control, area, addr, count, back)
        # A server's listing comes without its bytes.
        if (
            self.opcodes
            and (bare := [line for line in lines if line.data == b""])
            and area.offset is not None
        ):
            first = _start(bare[0])
            data = backend.read(control, first, min(bare[-1].end - first, 1 << 16))
            for line in bare:
                line.data = data[_start(line) - first : line.end - first][:16]
        return lines

    def gutter_of(self, row: int) -> str:
        if not self.opcodes or row >= len(self.lines):
            return super().gutter_of(row)
        data = self.lines[row].data or b""
        shown = data[: self.opcodes].hex(" ") + "+" * (len(data) > self.opcodes)
        return super().gutter_of(row) + shown.ljust(3 * self.opcodes + 1)


class HexView(Continuous):
    def area_lines(self, control: Control, area: Area, addr: int, count: int, back: bool) -> list[Line]:
        aligned = (addr - 1) // 16 * 16 + 16 - 16 * count if back else addr // 16 * 16
        start, end = max(aligned, area.start), min(addr if back else aligned + 16 * count, area.end)
        data, lines = self.session.backend.read(control, start, end - start), []
        for row in range(start // 16 * 16, end, 16):
            low, high = max(row, start), min(row + 16, end)
            chunk = data[low - start : high - start]
            pieces = [Piece("   " * (low - row))]
            pieces += [Piece(f" {byte:02x}", "byte", low + n) for n, byte in enumerate(chunk)]
            pieces += [Piece("   " * (row + 16 - low - len(chunk)) + "  " + " " * (low - row))]
            pieces += [Piece(as_characters(chunk).ljust(row + 16 - low), "string")]
            pieces += (
                [Piece(f"  file:{area.offset + low - area.start:#x}", "dim")]
                if area.offset is not None
                else []
            )
            lines.append(Line(pieces, low, end=high, data=chunk))
        return lines

    def action_sideways(self, step: int) -> None:
        if (
            (piece := self.piece)
            and piece.kind == "byte"
            and 0 <= (column := self.at // 3 * 3 + 3 * step) < 48
        ):
            self.move(self.row, column + 1)
        else:
            super().action_sideways(step)
