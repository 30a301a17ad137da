"""The function starts that are known so far, and what the file says about the code at each."""

from bisect import bisect_right

from binloupe.formats.unwind import Extent
from binloupe.index.space import Space

SOURCES = (
    *("user", "symbol", "export", "entry", "go", "unwind", "header", "stub", "vector"),
    *("call", "pointer", "jump", "base", "prologue", "gap"),
)
"""Kinds of evidence for a start, strongest first."""
FUNCTION_ALIGNMENT = 16
_RANK = {source: rank for rank, source in enumerate(SOURCES)}


class Starts:
    def __init__(self, space: Space) -> None:
        self._space = space
        self.sources: dict[int, str] = {}
        self.thumb: set[int] = set()
        self.names: dict[int, str] = {}
        """Those that the file's symbols do not give."""
        self.extents: dict[int, Extent] = {}
        self.cold: set[int] = set()
        """Code that belongs to whichever function jumps to it."""
        self.parts: dict[int, list[int]] = {}
        """For a function, the fragments that the file says are its own."""
        self.pieces: dict[int, list[int]] = {}
        """For a function, code that was found in a gap and is reached in some way that cannot be traced."""
        self.fresh: list[int] = []
        """Starts added since the list was last emptied."""
        self._sized: list[int] = []
        self._sure = self._aligned = 0

    def __contains__(self, addr: object) -> bool:
        return addr in self.sources

    def add(self, addr: int, source: str, thumb: bool = False) -> bool:
        """False if no function can start there."""
        if addr in self.sources:
            if _RANK[source] < _RANK[self.sources[addr]]:
                self.sources[addr] = source
            return True
        area = self._space.area_at(addr)
        if area is None or addr % self._space.instruction_alignment(thumb):
            return False
        area.mark_start(addr)
        self.sources[addr] = source
        self.fresh.append(addr)
        if source in ("symbol", "call"):
            self._sure += 1
            self._aligned += addr % FUNCTION_ALIGNMENT == 0
        if thumb:
            self.thumb.add(addr)
        return True

    def is_misaligned(self, addr: int) -> bool:
        """Whether a function here would break the habit of this program's compiler."""
        return addr % FUNCTION_ALIGNMENT != 0 and self._sure >= 32 and self._aligned > 0.85 * self._sure

    def remove(self, addr: int) -> None:
        if self.sources.pop(addr, None) and (area := self._space.area_at(addr)):
            area.mark_start(addr, False)
            self.thumb.discard(addr)

    def describe(self, extents: dict[int, Extent]) -> None:
        """Take the extents of known starts, and cut each short where the next start is."""
        self.extents = extents
        self._sized = sorted(start for start, extent in extents.items() if extent.end)
        for start in self._sized:
            if area := self._space.area_at(start):
                extents[start].end = min(extents[start].end, area.next_start(start))

    def extent_around(self, addr: int) -> Extent | None:
        position = bisect_right(self._sized, addr) - 1
        extent = self.extents[self._sized[position]] if position >= 0 else None
        return extent if extent and addr < extent.end else None
