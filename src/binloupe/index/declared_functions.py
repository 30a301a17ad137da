"""The function starts that a file declares, before any code is read."""

import re
from bisect import bisect_right
from collections import Counter

from binloupe.arch import starts_in_mode
from binloupe.formats.unwind import Extent, read_extents
from binloupe.index.function_starts import Starts
from binloupe.index.processors import Processor
from binloupe.index.space import Space

_COLD_NAME = re.compile(r"\.cold(?:\.\d+)?$")
_MOST_VECTORS = 512
_OVERHANG = 64
"""How far padding may carry the last extent past the end of its section."""


def seed(space: Space, processor: Processor, warnings: list[str]) -> Starts:
    image = space.image
    starts = Starts(space)
    extents: dict[int, Extent] = {}
    for addr, _, thumb in image.overrides.functions:
        starts.add(addr, "user", thumb)
    for symbol in image.symbols:
        if symbol.kind == "function" and starts.add(symbol.addr, "symbol", symbol.thumb):
            if symbol.size:
                extents[symbol.addr] = Extent(symbol.addr, symbol.addr + symbol.size)
            if _COLD_NAME.search(symbol.raw):
                starts.cold.add(symbol.addr)
    has_vectors = image.header.format == "raw" and space.has_thumb and _add_vectors(space, starts)
    for entry in image.entry_points:
        if not (has_vectors and entry.addr == space.low):
            starts.add(entry.addr, "base" if image.header.format == "raw" else "entry", entry.thumb)
    for pointer in image.declared_starts:
        addr, thumb = space.split_mode(pointer)
        starts.add(addr, "header", thumb)
    _add_unwind_tables(space, processor, starts, extents, warnings)
    for addr, size, _ in image.overrides.functions:
        starts.cold.discard(addr)
        if size and addr in starts:
            extents.setdefault(addr, Extent(addr, 0)).end = addr + size
    starts.describe(extents)
    return starts


def _add_unwind_tables(
    space: Space, processor: Processor, starts: Starts, extents: dict[int, Extent], warnings: list[str]
) -> None:
    modes = Modes(space, processor, starts)
    latest: Extent | None = None
    cuts = {start for start, _ in space.image.overrides.not_code}
    for extent in read_extents(space.image, warnings):
        start = extent.start = space.split_mode(extent.start)[0]
        area = space.area_at(start)
        if area and area.end in cuts:
            extent.end = min(extent.end, area.end)
        # One entry covers a whole table of stubs, and linkers leave empty ones for discarded code.
        if area is None or area.stubs or (extent.end and not start < extent.end <= area.end + _OVERHANG):
            continue
        if latest and extent.parent == latest.start and start == latest.end and start not in starts:
            # MSVC describes one function in several pieces where it saves registers late.
            latest.end = extent.end
            continue
        if not starts.add(start, "go" if extent.name else "unwind", modes.guess(start)):
            continue
        if extent.name:
            starts.names[start] = extent.name
        if extent.split_off:
            starts.cold.add(start)
        if extent.parent is not None and extent.parent != start:
            starts.parts.setdefault(extent.parent, []).append(start)
        if known := extents.get(start):
            known.end = max(known.end, extent.end)
            known.landing_pads = known.landing_pads or extent.landing_pads
            known.resumes |= extent.resumes
        latest = extents.setdefault(start, extent)


def _add_vectors(space: Space, starts: Starts) -> bool:
    """A Cortex-M image opens with its stack pointer, then the odd addresses of its handlers."""
    stack = space.memory.integer(space.low, 4)
    if not stack or stack % 4:
        return False
    handlers: list[int] = []
    for place in range(space.low + 4, space.low + 4 * _MOST_VECTORS, 4):
        pointer = space.memory.integer(place, 4)
        if pointer is None or (handlers and place >= min(handlers)):
            break
        if pointer & 1 and pointer > place and space.area_at(pointer):
            handlers.append(pointer - 1)
        # The seventh vector is reserved, and some boot loaders want a checksum in it.
        elif not handlers or (pointer and place != space.low + 4 * 7):
            break
    for handler in handlers:
        starts.add(handler, "vector", thumb=True)
    if handlers and (area := space.area_at(space.low)):
        area.claim(space.low, place, space.low)
        starts.names[handlers[0]] = "reset"
    return bool(handlers)


class Modes:
    """Tells ARM from Thumb at an address that comes without the bit that would say."""

    def __init__(self, space: Space, processor: Processor, starts: Starts) -> None:
        self._space = space
        self._processor = processor
        self._marks = [addr for addr, _ in space.image.mapping]
        votes = Counter(addr in starts.thumb for addr in starts.sources)
        self._usual = starts_in_mode(space.arch) or votes[True] > votes[False]

    def guess(self, addr: int) -> bool:
        space = self._space
        if not space.has_thumb or (area := space.area_at(addr)) is None:
            return False
        if position := bisect_right(self._marks, addr):
            return space.image.mapping[position - 1][1] == "t"
        if addr % 4:
            return True
        # Nearly all ARM instructions are unconditional, which shows in their top four bits.
        tops = [top >> 4 == 0xE for top in area.code[addr - area.start + 3 : addr - area.start + 16 : 4]]
        if any(tops[:1]) and sum(tops) >= 3:
            return False
        return self._usual or not any(tops[:1]) or self._processor.has_prologue(area, addr, True)
