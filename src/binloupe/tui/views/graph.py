"""A function's blocks, with coloured edges."""

from textual import events
from textual.binding import Binding
from textual.strip import Strip

from binloupe.model.errors import BinloupeError, Code
from binloupe.tui.backends.base import Block
from binloupe.tui.lines import Line, Piece
from binloupe.tui.views.graph_layout import Slot
from binloupe.tui.views.graph_picture import ZOOMS, Content, Picture
from binloupe.tui.views.pane import Place
from binloupe.tui.views.table import LazyLines
from binloupe.tui.views.view import View
from binloupe.workers.control import Control

MOST_BLOCKS = 1500
_MOST_BYTES = 100_000
_MAP_WIDTH, _MAP_HEIGHT = 20, 10
_KEYS = {"J": "edge(1)", "K": "edge(-1)", "z": "zoom", "m": "minimap", "f": "centre", "0": "far(-1)"}


class GraphView(View):
    BINDINGS = [Binding(key, action, show=False, priority=True) for key, action in _KEYS.items()]
    activity = "Drawing the graph"
    _picture: Picture | None = None
    _box: Slot
    _minimap = False
    _panned = False

    def fetch(self, control: Control, place: Place) -> Picture:
        blocks = self.session.backend.blocks(control, place.addr or 0)
        if len(blocks) > MOST_BLOCKS or sum(block.end - block.start for block in blocks) > _MOST_BYTES:
            limit = f"A graph holds at most {MOST_BLOCKS:,} blocks and {_MOST_BYTES:,} bytes of code."
            raise BinloupeError(Code.TOO_LARGE, limit)
        return Picture(blocks, self._contents(control, blocks), self._picture.zoom if self._picture else 0)

    def _contents(self, control: Control, blocks: list[Block]) -> dict[int, Content]:
        contents, page = {}, list[Line]()
        for start, end, _ in sorted(blocks):
            area = next(area for area in self.session.overview.areas if area.start <= start < area.end)
            page = [line for line in page if line.end > start]
            while not page or page[-1].end < end:
                control.check()
                if not (
                    more := self.session.backend.listing(
                        control, area, page[-1].end if page else start, 100, False
                    )
                ):
                    break
                page += more
            own = [line for line in page if start <= (line.addr or 0) < end]
            names = (
                p.text
                for line in own
                if line.addr == start
                for p in line.pieces
                if p.kind in ("label", "heading")
            )
            contents[start] = Content(
                next(names, f"{start:x}"), [line for line in own if line.data is not None]
            )
        return contents

    def show(self, fetched: Picture, place: Place) -> None:
        self._picture, self.function = fetched, next(iter(fetched.blocks))
        self.lines = LazyLines(fetched.layout.height, fetched.row)
        self.go_within(place)

    def holds(self, addr: int) -> bool:
        return bool(self._picture and any(b.start <= addr < b.end for b in self._picture.blocks.values()))

    def go_within(self, place: Place) -> None:
        picture, addr = self._picture, place.addr or 0
        assert picture and self.function is not None
        start = next((b.start for b in picture.blocks.values() if b.start <= addr < b.end), self.function)
        box = self._box = picture.layout.boxes[start]
        if place.row is not None and box.y <= place.row < box.y + box.height:
            self._panned = True
            self.put(place.row, place)
            return
        row = box.y + sum((line.addr or 0) <= addr for line in picture.shown[start])
        self._panned = False
        self.put(row, Place(self.view, column=box.x + 2))

    def _enter(self, block: int, last: bool = False) -> None:
        assert self._picture
        box = self._box = self._picture.layout.boxes[block]
        self._panned = False
        self.move(box.y + (box.height - 2 if last else min(box.height - 2, 1)), box.x + 2)

    def move(self, row: int, column: int | None = None) -> None:
        """The cursor stays inside a block: the one that it is moved to, or else its own."""
        if self._picture:
            column = self.column if column is None else column
            box = self._box = next(
                (b for b in self._picture.boxes_in(row) if b.x <= column < b.x + b.width), self._box
            )
            super().move(
                min(max(row, box.y), box.y + box.height - 2),
                min(max(column, box.x + 2), box.x + box.width - 3),
            )

    def _reveal(self) -> None:
        left = self.left
        super()._reveal()
        if self._picture:
            box, width = self._box, self.size.width
            in_view = left <= self.column < left + width
            fits = left <= box.x and box.x + box.width <= left + width
            centred = max(min(box.middle - width // 2, self.column - 2), self.column + 2 - width, 0)
            self.left = left if in_view and (fits or self._panned) else centred

    @property
    def addr(self) -> int | None:
        if not self._picture or (block := self._box.block) is None:
            return None
        return (
            self._picture.shown[block][self.row - self._box.y - 1].addr if self.row > self._box.y else block
        )

    def own_line(self) -> Line:
        """The cursor's row has other blocks in it too."""
        assert self._picture and self._box.block is not None
        shown = self._picture.shown[self._box.block]
        return shown[self.row - self._box.y - 1] if self.row > self._box.y else Line((), self.addr)

    def _neighbours(self, block: int | None, step: int) -> list[int]:
        assert self._picture
        blocks, boxes = self._picture.blocks, self._picture.layout.boxes
        pairs = [(b.start, to)[::step] for b in blocks.values() for to, _ in b.successors if to in boxes]
        return sorted({far for near, far in pairs if near == block}, key=lambda far: boxes[far].x)

    def action_step(self, rows: int) -> None:
        if self._picture and not self._box.y <= self.row + rows <= self._box.y + self._box.height - 2:
            self.action_edge(rows)
        else:
            self.move(self.row + rows)

    def action_edge(self, step: int) -> None:
        """To the nearest block that this one leads to, or comes from."""
        if self._picture and (found := self._neighbours(self._box.block, step)):
            boxes, here = self._picture.layout.boxes, self._box
            nearest = min(found, key=lambda a: ((boxes[a].y - here.y) * step <= 0, abs(boxes[a].y - here.y)))
            self._enter(nearest, last=step < 0)

    def action_sideways(self, step: int) -> None:
        """Past a block's side is the block beside it."""
        if not self._picture:
            return
        here = self._box
        beside = [
            b for b in self._picture.layout.boxes.values() if b.y == here.y and (b.x - here.x) * step > 0
        ]
        if here.x + 2 <= self.column + step <= here.x + here.width - 3 or not beside:
            self.move(self.row, min(max(self.column + step, here.x), here.x + here.width - 1))
        else:
            self._enter(min(beside, key=lambda box: abs(box.x - here.x)).block or 0)

    def action_word(self, step: int) -> None:
        """To the next block by address."""
        if self._picture:
            starts = sorted(self._picture.blocks)
            self._enter(starts[(starts.index(self._box.block or 0) + step) % len(starts)])

    def action_column(self, where: str) -> None:
        if self._picture:
            self.move(self.row, self._box.x + (len(self.own_line().text) + 1 if where == "end" else 2))

    def action_far(self, step: int) -> None:
        if self._picture:
            boxes = self._picture.layout.boxes
            self._enter(max(boxes, key=lambda addr: boxes[addr].y) if step > 0 else self.function or 0)

    def action_centre(self) -> None:
        self._panned = False
        self.put(self.row, Place(self.view, column=self.column, left=1 << 30))

    def action_minimap(self) -> None:
        self._minimap = not self._minimap
        self.refresh()

    def action_zoom(self) -> None:
        if old := self._picture:
            zoom, place = (old.zoom + 1) % len(ZOOMS), Place(self.view, self.addr)
            self.session.say(f"Showing {ZOOMS[zoom]}.")
            self.session.tasks.start(
                "go",
                self.activity,
                lambda _: Picture(list(old.blocks.values()), old.contents, zoom),
                lambda new: self.show(new, place),
            )

    def scroll_rows(self, rows: int) -> None:
        self._pan(0, rows)

    def _pan(self, columns: int, rows: int) -> None:
        """The cursor comes along, to the block nearest the middle, only if it would be left behind."""
        if not self._picture:
            return
        width = self.size.width
        top = max(min(self.top + rows, len(self.lines) - self.rows), 0)
        left = max(min(self.left + columns, self._picture.layout.width - width), 0)
        if not (top <= self.row < top + self.rows and left <= self.column < left + width):
            rows_out = sorted(range(top, top + self.rows), key=lambda y: abs(y - top - self.rows // 2))
            seen = (
                (y, b) for y in rows_out for b in self._picture.boxes_in(y) if left < b.middle < left + width
            )
            if found := next(seen, None):
                self.move(found[0], found[1].middle)
        self.top, self.left, self._panned = top, left, True
        self.refresh()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._pan(-event.delta_x, -event.delta_y)

    def shows_row(self) -> bool:
        return False

    def overlays(self, row: int, line: Line) -> list[tuple[int, int, str]]:
        box, found = self._box, super().overlays(row, line)
        if row in (box.y, box.y + box.height - 1):
            frame = (x for x in range(box.x, box.x + box.width) if line.text[x] in "┌┐└┘─")
            return [*((x, x + 1, "chosen-box") for x in frame), *found]
        sides = [(x, x + 1, "chosen-box") for x in (box.x, box.x + box.width - 1)]
        inside = [(box.x + 1, box.x + box.width - 1, "row")] * (row == self.row)
        return sides + inside + found if box.y < row < box.y + box.height else found

    def render_line(self, y: int) -> Strip:
        strip, width = super().render_line(y), self.size.width
        if not (self._minimap and self._picture and y < _MAP_HEIGHT and width > 2 * _MAP_WIDTH):
            return strip
        layout = self._picture.layout
        across, down = layout.width / _MAP_WIDTH, layout.height / _MAP_HEIGHT
        cells = [Piece("·", "box")] * _MAP_WIDTH
        for box in (*layout.boxes.values(), self._box):
            if box.y < (y + 1) * down and y * down < box.y + box.height:
                for x in range(int(box.x / across), int((box.x + box.width - 1) / across) + 1):
                    cells[x] = Piece("█", "chosen-box") if box is self._box else Piece("▒", "box")
        in_view = self.top < (y + 1) * down and y * down < self.top + self.rows
        lit = [(int(self.left / across), int((self.left + width) / across) + 1, "linked")] * in_view
        return strip.crop(0, width - _MAP_WIDTH) + self.draw(cells, self.base, lit, width=_MAP_WIDTH)
