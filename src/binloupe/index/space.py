"""Where a program's code can be, and which function has claimed which bytes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from binloupe.arch import PROCESSORS
from binloupe.formats.image import Image
from binloupe.model.image import Region

_STUB_SECTIONS = (
    ".plt",
    ".plt.sec",
    ".plt.got",
    ".plt.bnd",
    ".iplt",
    ".MIPS.stubs",
    ".glink",
    "__stubs",
    "__auth_stubs",
    "__stub_helper",
)
_SLOT_SECTIONS = (
    ".got",
    ".got.plt",
    ".got2",
    ".toc",
    ".plt",
    ".iplt",
    ".branch_lt",
    "__got",
    "__auth_got",
    "__la_symbol_ptr",
    "__nl_symbol_ptr",
)
# A smaller number is far more often a count or an offset than an address.
_LOWEST_GUESS = 0x400
_LONGEST_IN_DATA = 0x1000
"""How far a function may run that the user defines, with no size, outside the code."""
_FREE, _CLAIMED, _CLAIM_START = 0, 1, 2


class Area:
    """A run of executable bytes. Its maps have a byte for each, so that searching them runs at C speed."""

    def __init__(self, start: int, code: bytes, *, stubs: bool) -> None:
        self.start = start
        self.end = start + len(code)
        self.code = code
        self.stubs = stubs
        self._starts = bytearray(len(code))
        self._claims = bytearray(len(code))
        self._owners: dict[int, int] = {}

    def mark_start(self, addr: int, present: bool = True) -> None:
        self._starts[addr - self.start] = present

    def next_start(self, addr: int) -> int:
        """The first function start after an address, or the end of the area."""
        found = self._starts.find(1, addr + 1 - self.start)
        return self.end if found < 0 else self.start + found

    def previous_start(self, addr: int) -> int | None:
        """The last function start before an address."""
        found = self._starts.rfind(1, 0, addr - self.start)
        return None if found < 0 else self.start + found

    def claim(self, start: int, end: int, owner: int) -> None:
        """Take a range, as far as the next function start, from whoever had it."""
        end = min(end, self.next_start(start))
        first, stop = start - self.start, end - self.start
        if end < self.end and self._claims[stop] == _CLAIMED and (other := self.owner(end)) is not None:
            self._claims[stop], self._owners[end] = _CLAIM_START, other
        self._claims[first:stop] = b"\2".ljust(stop - first, b"\1")
        self._owners[start] = owner

    def release(self, start: int, end: int, owner: int) -> None:
        """Give up whatever the owner still has of a range."""
        while (start := self.next_claim(start)) < min(end, self.end):
            stop = self.next_claim(start + 1)
            if self._owners[start] == owner:
                self._claims[start - self.start : stop - self.start] = bytes(stop - start)
            start = stop

    def is_claimed(self, addr: int) -> bool:
        return self._claims[addr - self.start] != _FREE

    def owner(self, addr: int) -> int | None:
        if not self.is_claimed(addr):
            return None
        return self._owners.get(self.start + self._claims.rfind(_CLAIM_START, 0, addr + 1 - self.start))

    def next_claim(self, addr: int) -> int:
        found = self._claims.find(_CLAIM_START, addr - self.start)
        return self.end if found < 0 else self.start + found

    def next_free(self, addr: int) -> int:
        found = self._claims.find(_FREE, addr - self.start)
        return self.end if found < 0 else self.start + found

    def gaps(self) -> Iterator[tuple[int, int]]:
        """The ranges that no function has claimed."""
        end = self.start
        while (start := self.next_free(end)) < self.end:
            end = self.next_claim(start)
            yield start, end


class Space:
    """An image, arranged for the questions that tracing asks again and again."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.memory = image.memory
        self.arch = image.header.arch
        self.record = PROCESSORS[self.arch]
        self.has_thumb = bool(self.record.mode_bit)
        self.only_thumb = "vectors" in image.tables
        self.low, self.high = self.memory.segments[0].start, self.memory.segments[-1].end
        self.areas = _code_areas(image)
        self._area_starts = [area.start for area in self.areas]
        self.imports = {entry.addr: entry for entry in image.imports if entry.addr is not None}
        tables = [
            s
            for s in image.sections
            if s.name.endswith(_SLOT_SECTIONS) and not (s.executable and "plt" in s.name)
        ][: len(_SLOT_SECTIONS)]
        size = self.memory.pointer_size
        places = [place for t in tables for place in range(t.start, t.start + t.file_size, size)]
        # PowerPC's slots for calls have no bytes in the file.
        places += [p for t in tables if not t.file_size for p in image.pointers if t.start <= p < t.end]

        def read(place: int) -> int | None:
            return image.pointers.get(place, None if image.relocatable else self.memory.pointer(place))

        self.local_slots = {
            place: value
            for place in places
            if place not in self.imports and (value := read(place)) is not None
            if value in self.memory or (self.record.files.lists_got and place in image.pointers)
        }
        """Slots through which the program reaches its own functions and variables, with their values."""
        table = image.section(".opd")
        self.descriptors = range(table.start, table.end) if table else range(0)
        self.code = range(self.areas[0].start, self.areas[-1].end) if self.areas else range(0)
        """From the first byte of code to the last."""
        first, last = self.code.start, self.code.stop
        self._relocated = {
            v for place, v in image.pointers.items() if first <= place < last and self.area_at(place)
        }
        self._relocated |= image.built_addresses
        self.absolute = not image.relocatable or bool(self._relocated)
        """Whether code can hold absolute addresses."""

    def area_at(self, addr: int) -> Area | None:
        position = bisect_right(self._area_starts, addr) - 1
        return self.areas[position] if position >= 0 and addr < self.areas[position].end else None

    def outside_functions(self, region: Region) -> Iterator[tuple[int, int, Area | None]]:
        """The ranges of a region that no function has, each with the area that it lies in."""
        addr = region.start
        for area in self.areas[
            bisect_left(self._area_starts, addr) : bisect_left(self._area_starts, region.end)
        ]:
            if addr < area.start:
                yield addr, area.start, None
            yield from ((start, end, area) for start, end in area.gaps())
            addr = area.end
        if addr < region.end:
            yield addr, region.end, None

    def in_code(self, pointers: dict[int, int]) -> dict[int, int]:
        """Those of some pointers, given by their places, that lead to code."""
        first, last = self.code.start, self.code.stop
        return {
            place: value for place, value in pointers.items() if first <= value < last and self.area_at(value)
        }

    def is_address(self, value: int) -> bool:
        """Whether a number that the code holds is an address."""
        if self.image.relocatable:
            return value in self._relocated and value in self.memory
        return value >= _LOWEST_GUESS and value in self.memory

    def instruction_alignment(self, thumb: bool) -> int:
        return self.record.encodings.alignments[-thumb]

    def split_mode(self, pointer: int) -> tuple[int, bool]:
        """The address that a code pointer leads to, and whether Thumb code is there."""
        return (pointer & ~1, bool(pointer & 1)) if self.has_thumb else (pointer, False)


def _code_areas(image: Image) -> list[Area]:
    loaded = [section for section in image.sections if section.perms != "---"]
    regions = [r for r in loaded if r.executable] or [r for r in image.memory.segments if r.executable]
    # Packers and old linkers start programs in memory that is not marked as executable.
    for entry in image.entry_points[:1]:
        if not any(_holds(region, entry.addr) for region in regions):
            regions += [r for r in [*loaded, *image.memory.segments] if _holds(r, entry.addr)][:1]
    for addr, size, _ in image.overrides.functions:
        if not any(_holds(region, addr) for region in regions):
            regions.append(Region("", addr, size or _LONGEST_IN_DATA, 0, 0, "r-x"))
    areas: list[Area] = []
    lazy = [(start, start + size) for start, size in filter(None, [image.tables.get("lazy")])]
    done, holes = 0, sorted([*image.overrides.not_code, *image.copied, *lazy])
    for region in sorted(regions, key=lambda region: region.start):
        for start, end in _without(max(region.start, done), region.end, holes):
            if code := bytes(image.memory.view(start, end - start)):
                areas.append(Area(start, code, stubs=region.name.endswith(_STUB_SECTIONS)))
                done = areas[-1].end
    return areas


def _without(start: int, end: int, holes: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """What is left of a range. The holes are in address order."""
    for first, last in holes:
        if first < end and last > start:
            yield start, first
            start = max(start, last)
    yield start, end


def _holds(region: Region, addr: int) -> bool:
    return region.start <= addr < region.end
