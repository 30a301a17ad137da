"""Lays blocks out in layers on a grid of characters, and routes the edges between them at right angles.

An edge that passes a layer takes a one-column slot in it, so no edge crosses a block. Edges of one kind to one
block share their slots, which keeps a large switch narrow.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from binloupe.tui.backends.base import Block

_SWEEPS = 4


@dataclass(eq=False)
class Slot:
    """A block or, with no `block`, the place where an edge passes a layer."""

    layer: int
    width: int = 1
    height: int = 0
    block: int | None = None
    x: int = 0
    y: int = 0
    order: float = 0
    above: list["Slot"] = field(default_factory=list)
    below: list["Slot"] = field(default_factory=list)

    @property
    def middle(self) -> int:
        return self.x + self.width // 2


class _Link(NamedTuple):
    """A part of an edge between two layers. Each end is at a slot's bottom, or else at its top."""

    source: Slot
    source_is_above: bool
    target: Slot
    target_is_above: bool
    kind: str


class Stroke(NamedTuple):
    """A straight line, from its top or left end."""

    x: int
    y: int
    across: int
    down: int
    kind: str


class Layout(NamedTuple):
    boxes: dict[int, Slot]
    strokes: list[Stroke]
    signs: dict[tuple[int, int], tuple[str, str]]
    """By (y, x), the arrowheads and the letters that tell branches apart with no colour."""
    width: int
    height: int


def lay_out(blocks: Sequence[Block], sizes: Mapping[int, tuple[int, int]]) -> Layout:
    edges = {block.start: {to: kind for to, kind in block.successors if to in sizes} for block in blocks}
    boxes = {addr: Slot(layer, *sizes[addr], addr) for addr, layer in _layers(edges).items()}
    slots, links = _linked(boxes, edges)
    layers: list[list[Slot]] = [[] for _ in range(max(slot.layer for slot in slots) + 1)]
    for slot in slots:
        slot.order = len(layers[slot.layer])
        layers[slot.layer].append(slot)
    _order(layers)
    _place(layers)
    return _route(boxes, layers, links)


def _layers(edges: Mapping[int, Mapping[int, str]]) -> dict[int, int]:
    """Each block goes below all that lead to it, apart from the edges that close loops."""
    finished: list[int] = []
    seen: set[int] = set()
    for root in edges:
        stack = [] if root in seen else [(root, iter(edges[root]))]
        seen.add(root)
        while stack:
            if (successor := next((to for to in stack[-1][1] if to not in seen), None)) is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(successor)
                stack.append((successor, iter(edges[successor])))
    position = {addr: n for n, addr in enumerate(reversed(finished))}
    layer = dict.fromkeys(position, 0)
    for addr in position:
        for successor in edges[addr]:
            if position[successor] > position[addr]:
                layer[successor] = max(layer[successor], layer[addr] + 1)
    return layer


def _linked(boxes: dict[int, Slot], edges: Mapping[int, Mapping[int, str]]) -> tuple[list[Slot], list[_Link]]:
    slots: dict[Hashable, Slot] = {}
    links: dict[_Link, None] = {}
    for addr, source in boxes.items():
        slots[addr] = source
        for to, kind in edges[addr].items():
            target = boxes[to]
            rises = target.layer <= source.layer
            passed = (
                range(source.layer, target.layer - 1, -1) if rises else range(source.layer + 1, target.layer)
            )
            chain = [source, *(slots.setdefault((to, kind, n), Slot(n)) for n in passed), target]
            for first, second in pairwise(chain):
                leaves_bottom = first.block is not None or not rises
                link = _Link(first, leaves_bottom, second, rises and second.block is None, kind)
                if link not in links:
                    links[link] = None
                    upper, lower = sorted((first, second), key=lambda slot: slot.layer)
                    if upper.layer != lower.layer:
                        upper.below.append(lower)
                        lower.above.append(upper)
                    else:
                        # A loop's edge is drawn to the block beside it.
                        beside, box = (first, second) if first.block is None else (second, first)
                        (beside.above if box is target and beside is chain[-2] else beside.below).append(box)
    return list(slots.values()), list(links)


def _order(layers: list[list[Slot]]) -> None:
    """Fewer crossings: each slot moves towards its neighbours, down the layers and up again."""
    for sweep in range(_SWEEPS + 1):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            for slot in sorted(layer, key=lambda slot: slot.block is None):
                if near := slot.below if sweep % 2 else slot.above:
                    slot.order = sum(n.order + 0.01 * (n.layer == slot.layer) for n in near) / len(near)
            layer.sort(key=lambda slot: slot.order)
            for position, slot in enumerate(layer):
                slot.order = (position + 0.5) / len(layer)


def _place(layers: list[list[Slot]]) -> None:
    for sweep in range(2 * _SWEEPS + 1):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            wanted = []
            for slot in layer:
                near = [n for n in (slot.below if sweep % 2 else slot.above) if n.layer != slot.layer]
                near = [n for n in near if n.block is None and slot.block is None] or near
                beside = [n for n in slot.above + slot.below if n.layer == slot.layer]
                middle = median(n.middle for n in near or beside) if near or beside else slot.middle
                wanted.append(middle - slot.width // 2)
            _pack(layer, wanted)
    leftmost = min(layer[0].x for layer in layers)
    for slot in (slot for layer in layers for slot in layer):
        slot.x += 1 - leftmost


def _pack(layer: list[Slot], wanted: list[float]) -> None:
    """The positions nearest to those wanted at which nothing overlaps: neighbours that clash move as one."""
    offsets, offset = [], 0
    for slot in layer:
        offsets.append(offset)
        offset += slot.width + 1
    groups: list[tuple[float, float, int]] = []
    for slot, x, offset in zip(layer, wanted, offsets, strict=True):
        # A long edge gives way less readily than a block, so that it stays straight.
        weight = 1.0 if slot.block is not None else 6.0
        total, count = (x - offset) * weight, 1
        while groups and groups[-1][0] / groups[-1][1] > total / weight:
            earlier = groups.pop()
            total, weight, count = total + earlier[0], weight + earlier[1], count + earlier[2]
        groups.append((total, weight, count))
    shifts = [round(total / weight) for total, weight, count in groups for _ in range(count)]
    for slot, shift, offset in zip(layer, shifts, offsets, strict=True):
        slot.x = shift + offset


def _ports(links: list[_Link]) -> dict[tuple[_Link, bool], int]:
    """The column of each end of each link, with True for its source. A block's are in the order of their far ends."""
    sides: dict[tuple[Slot, bool], list[tuple[int, _Link, bool]]] = defaultdict(list)
    for link in links:
        sides[link.source, link.source_is_above].append((link.target.middle, link, True))
        sides[link.target, link.target_is_above].append((link.source.middle, link, False))
    ports = {}
    for (slot, _), ends in sides.items():
        ends.sort(key=lambda end: end[0])
        room = max(slot.width - 4, 0)
        step = min(2.0, room / len(ends))
        for position, (_, link, is_source) in enumerate(ends):
            ports[link, is_source] = slot.middle + round((position - (len(ends) - 1) / 2) * step)
    for (slot, _), ends in sides.items():
        # An only edge in goes straight down if it can.
        if len(ends) == 1 and slot.block is not None and not ends[0][2]:
            far = ports[ends[0][1], True]
            if slot.x < far < slot.x + slot.width - 1:
                ports[ends[0][1], False] = far
    return ports


def _tracks(spans: list[tuple[int, int, _Link]]) -> dict[_Link, int]:
    """A row for each link's sideways run. Those that overlap are stacked so that they seldom cross."""
    taken: list[tuple[int, int, int, _Link]] = []
    for first, second, link in sorted(spans, key=lambda s: (s[1] > s[0], -s[0] if s[1] > s[0] else s[0])):
        low, high = sorted((first, second))
        if low != high:
            overlapping = [(track, other) for a, b, track, other in taken if a <= high and low <= b]
            track = max((track + (not _joins(link, other)) for track, other in overlapping), default=0)
            taken.append((low, high, track, link))
    return {link: track for _, _, track, link in taken}


def _joins(link: _Link, other: _Link) -> bool:
    """The cases of a switch leave along one run, and like edges to one place arrive along one."""
    return link.kind == other.kind and (
        link.target is other.target or (link.source is other.source and link.kind == "case")
    )


def _route(boxes: dict[int, Slot], layers: list[list[Slot]], links: list[_Link]) -> Layout:
    ports = _ports(links)
    channels: dict[int, list[tuple[int, int, _Link]]] = defaultdict(list)
    for link in links:
        channels[link.source.layer + link.source_is_above].append(
            (ports[link, True], ports[link, False], link)
        )
    y, rows = 0, dict[_Link, int]()
    for number in range(len(layers) + 1):
        tracks = _tracks(channels[number])
        rows |= {link: y + tracks.get(link, 0) for _, _, link in channels[number]}
        y += max(tracks.values(), default=0) + 2 if channels[number] else 0
        layer = layers[number] if number < len(layers) else []
        for slot in layer:
            slot.y = y
        y += max((slot.height for slot in layer), default=0)
    strokes, signs = [], {}
    for link, row in rows.items():
        first, second = ports[link, True], ports[link, False]
        strokes.append(Stroke(min(first, second), row, abs(first - second), 0, link.kind))
        for slot, is_above, x in (
            (link.source, link.source_is_above, first),
            (link.target, link.target_is_above, second),
        ):
            # A passing slot has no height, so the strokes above and below it meet.
            end = slot.y + max(slot.height - 1, 0) if is_above else slot.y
            strokes.append(Stroke(x, min(row, end), 0, abs(row - end), link.kind))
        if link.target.block is not None:
            signs[link.target.y - 1, second] = ("▼", link.kind)
        if link.source.block is not None:
            letter = {"taken": "T", "not-taken": "F"}.get(link.kind, "┬")
            signs[link.source.y + link.source.height - 1, first] = (letter, link.kind)
    width = max(layer[-1].x + layer[-1].width for layer in layers) + 1
    return Layout(boxes, [stroke for stroke in strokes if stroke.across or stroke.down], signs, width, y)
