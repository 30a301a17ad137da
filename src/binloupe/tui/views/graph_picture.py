"""A laid-out function, drawn one row at a time."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from binloupe.tui.backends.base import Block
from binloupe.tui.lines import Line, Piece
from binloupe.tui.views.graph_layout import Slot, Stroke, lay_out

_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_JOINTS = " │││─╯╮┤─╰╭├─┴┬┼"
_WIDEST_TEXT = 60
_BAND = 32
ZOOMS = ("instructions", "calls", "blocks")


class Content(NamedTuple):
    title: str
    lines: list[Line]


def _fitted(line: Line) -> Line:
    """Without its indent and padding, and with each character one cell wide, so that boxes line up."""
    pieces, room = [], _WIDEST_TEXT
    for piece in line.pieces[1:]:
        text = "" if len(piece.text) > 2 and not piece.text.strip() else piece.text
        if cell_len(text) != len(text):
            text = text.encode("ascii", "backslashreplace").decode()
        pieces.append(piece._replace(text=text if len(text) <= room else text[: room - 1] + "…"))
        if (room := room - len(text)) <= 0:
            break
    return Line(pieces, line.addr, data=line.data)


class Picture:
    def __init__(self, blocks: list[Block], contents: dict[int, Content], zoom: int) -> None:
        self.blocks = {block.start: block for block in blocks}
        self.contents, self.zoom = contents, zoom
        self.shown: dict[int, list[Line]] = {}
        self.titles: dict[int, str] = {}
        sizes = {}
        for addr, (title, lines) in contents.items():
            if zoom == 1:
                lines = [
                    line
                    for line in lines
                    if line.text.split()[0] in ("call", "bl", "blr", "blx") or '"' in line.text
                ]
            shown = self.shown[addr] = [_fitted(line) for line in lines] if zoom < 2 else []
            self.titles[addr] = ascii(title)[1:-1][:_WIDEST_TEXT] if zoom < 2 else f"{addr & 0xFFFF:04x}"
            sizes[addr] = (
                max(len(self.titles[addr]), *(len(line.text) for line in shown), 0) + 4,
                len(shown) + 2,
            )
        self.layout = lay_out(blocks, sizes)
        self._strokes: dict[int, list[Stroke]] = defaultdict(list)
        self._boxes: dict[int, list[Slot]] = defaultdict(list)
        self._signs: dict[int, dict[int, tuple[str, str]]] = defaultdict(dict)
        for stroke in self.layout.strokes:
            for band in range(stroke.y // _BAND, (stroke.y + stroke.down) // _BAND + 1):
                self._strokes[band].append(stroke)
        for box in self.layout.boxes.values():
            for band in range(box.y // _BAND, (box.y + box.height) // _BAND + 1):
                self._boxes[band].append(box)
        for (y, x), sign in self.layout.signs.items():
            self._signs[y][x] = sign

    def boxes_in(self, y: int) -> list[Slot]:
        return [box for box in self._boxes[y // _BAND] if box.y <= y < box.y + box.height]

    def row(self, y: int) -> Line:
        cells = self._edges(y)
        for box in self.boxes_in(y):
            x = box.x
            for piece in self._box_row(box, y - box.y):
                for character in piece.text:
                    cells[x] = (character, piece.kind, piece.ref)
                    x += 1
        cells |= {x: (sign, kind, None) for x, (sign, kind) in self._signs[y].items()}
        pieces, done = [], 0
        # Cells join into a piece while they touch and look alike.
        for _, run in groupby(enumerate(sorted(cells)), lambda n: (n[1] - n[0], cells[n[1]][1:])):
            columns = [x for _, x in run]
            text = "".join(cells[x][0] for x in columns)
            pieces += [Piece(" " * (columns[0] - done)), Piece(text, *cells[columns[0]][1:])]
            done = columns[-1] + 1
        return Line(pieces)

    def _edges(self, y: int) -> dict[int, tuple[str, str, int | str | None]]:
        joints: dict[int, int] = defaultdict(int)
        kinds: dict[int, str] = {}
        for x, top, across, down, kind in self._strokes[y // _BAND]:
            if across and top == y:
                for column in range(x, x + across + 1):
                    joints[column] |= _LEFT * (column > x) | _RIGHT * (column < x + across)
                    kinds.setdefault(column, kind)
            elif down and top <= y <= top + down:
                joints[x] |= _UP * (y > top) | _DOWN * (y < top + down)
                kinds[x] = kind
        return {x: (_JOINTS[joint], kinds[x], None) for x, joint in joints.items()}

    def _box_row(self, box: Slot, row: int) -> list[Piece]:
        assert box.block is not None
        if row == 0:
            title = self.titles[box.block]
            return [
                Piece("┌ ", "box"),
                Piece(title, "label", box.block),
                Piece(" ".ljust(box.width - 3 - len(title), "─") + "┐", "box"),
            ]
        if row == box.height - 1:
            return [Piece(f"└{'─' * (box.width - 2)}┘", "box")]
        line = self.shown[box.block][row - 1]
        return [Piece("│ ", "box"), *line.pieces, Piece("│".rjust(box.width - 2 - len(line.text)), "box")]
