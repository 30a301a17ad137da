"""The function starts that a file declares, before any code is read."""

import re
from bisect import bisect_right
from collections import Counter

from binloupe.arch import starts_in_mode
from binloupe.formats.unwind import Extent, read_extents
from binloupe.index.firmware.microcontroller import add_handlers
from binloupe.index.function_starts import Starts
from binloupe.index.processors import Processor
from binloupe.index.space import Space

_COLD_NAME = re.compile(r"\.cold(?:\.\d+)?$")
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
    if "vectors" in image.tables:
        add_handlers(space, starts)
    for entry in image.entry_points:
        if image.header.format != "raw":
            starts.add(entry.addr, "entry", entry.thumb)
        elif "vectors" not in image.tables:
            starts.add(entry.addr, "base" if entry.addr == space.low else "entry", entry.thumb)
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
        if processor.is_stub(area, start):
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
        if space.only_thumb:
            return True
        if position := bisect_right(self._marks, addr):
            return space.image.mapping[position - 1][1] == "t"
        if addr % 4:
            return True
        # Nearly all ARM instructions are unconditional, which shows in their top four bits.
        tops = [top >> 4 == 0xE for top in area.code[addr - area.start + 3 : addr - area.start + 16 : 4]]
        if any(tops[:1]) and sum(tops) >= 3:
            return False
        return self._usual or not any(tops[:1]) or self._processor.has_prologue(area, addr, True)
