"""The exception directory of PE files for x86-64 and ARM64."""

import struct
from collections.abc import Iterator

from binloupe.arch import PROCESSORS
from binloupe.formats.image import Image
from binloupe.formats.unwind.extent import DamagedTable, Extent
from binloupe.formats.unwind.lsda import LandingPads
from binloupe.model.index import Pads

_X64_ENTRY = struct.Struct("<III")
_ARM64_ENTRY = struct.Struct("<II")
_SCOPE = struct.Struct("<IIII")
_MOST_SCOPES = 64
_HAS_HANDLER, _CHAINED = 0b011, 0b100
_LONGEST_CHAIN = 32
_PACKED_FRAGMENT = 2
_END, _END_OF_CHAINED_SCOPE = 0xE4, 0xE5
_CODE_SIZES = {0xE0: 4, 0xE2: 2, 0xE7: 3} | dict.fromkeys(range(0xC0, 0xE0), 2)


def read(image: Image) -> Iterator[Extent]:
    kind = PROCESSORS[image.header.arch].files.pe_unwinding
    if "exception" not in image.tables or not kind:
        return
    layout, x64 = {"ranges": (_X64_ENTRY, True), "packed": (_ARM64_ENTRY, False)}[kind]
    addr, size = image.tables["exception"]
    table = image.memory.view(addr, size)
    reader = _Reader(image)
    damaged = 0
    for entry in layout.iter_unpack(table[: len(table) - len(table) % layout.size]):
        try:
            if entry[0]:
                yield reader.x64(*entry) if x64 else reader.arm64(*entry)
        except (DamagedTable, struct.error):
            damaged += 1
    yield from map(Extent, sorted(reader.handlers))
    if damaged or len(table) < size:
        raise DamagedTable(f"{damaged + (size - len(table)) // layout.size} entries make no sense")


def _is_chained(codes: memoryview) -> bool:
    """Whether ARM64's codes go on into another prologue, after what the fragment itself saves."""
    at = 0
    while at < len(codes) and codes[at] not in (_END, _END_OF_CHAINED_SCOPE):
        at += _CODE_SIZES.get(codes[at], 1)
    return at < len(codes) and codes[at] == _END_OF_CHAINED_SCOPE


class _Reader:
    def __init__(self, image: Image) -> None:
        self._memory = image.memory
        self._base = image.header.base
        self._pads = LandingPads(image.memory)
        self.handlers: set[int] = set()

    def _unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self._memory.view(self._base + offset, struct.calcsize(layout)))

    def x64(self, begin: int, end: int, info: int) -> Extent:
        extent = Extent(self._base + begin, self._base + end)
        for _ in range(_LONGEST_CHAIN):
            if info & 1:
                chained = info - 1
            else:
                flags, prologue, codes, _frame = self._unpack("4B", info)
                chained = info + 4 + 2 * (codes + codes % 2)
                if not flags >> 3 & _CHAINED:
                    extent.split_off = extent.parent is not None or (codes > 0 and prologue == 0)
                    if flags >> 3 & _HAS_HANDLER:
                        self._add_handler(extent, chained)
                    return extent
            begin, _, info = self._unpack("<III", chained)
            extent.parent = self._base + begin
        raise DamagedTable("a chain of entries has no end")

    def arm64(self, begin: int, info: int) -> Extent:
        start = self._base + begin
        if info & 3:
            return Extent(start, start + 4 * (info >> 2 & 0x7FF), split_off=info & 3 == _PACKED_FRAGMENT)
        (header,) = self._unpack("<I", info)
        extent = Extent(start, start + 4 * (header & 0x3FFFF))
        epilogues, words, codes = header >> 22 & 0x1F, header >> 27, info + 4
        if not epilogues and not words:
            epilogues, words = self._unpack("<HB", codes)
            codes += 4
        if not header >> 21 & 1:
            codes += 4 * epilogues
        extent.split_off = _is_chained(self._memory.view(self._base + codes, 4 * words))
        if header >> 20 & 1:
            self._add_handler(extent, codes + 4 * words)
        return extent

    def _add_handler(self, extent: Extent, offset: int) -> None:
        handler, first_byte = self._unpack("<IB", offset)
        self.handlers.add(self._base + handler)
        extent.resumes = True
        # MinGW puts a call-site table here, which starts by leaving out the base of its pads.
        if first_byte == 0xFF and extent.parent is None:
            extent.landing_pads = self._pads.read(self._base + offset + 4, extent.start, extent.end)
        elif 0 < first_byte <= _MOST_SCOPES:
            extent.landing_pads = self._except_blocks(extent, offset + 4)

    def _except_blocks(self, extent: Extent, offset: int) -> Pads:
        """From a table of `__try` scopes. Other handlers keep other data there, which does not pass for one."""
        table = self._memory.view(self._base + offset, 4 + _MOST_SCOPES * _SCOPE.size)
        size, pads = int.from_bytes(table[:4], "little") * _SCOPE.size, Pads()
        for row in _SCOPE.iter_unpack(table[4 : 4 + size]) if 4 + size <= len(table) else ():
            start, end, _, target = (self._base + field for field in row)
            if not extent.start <= start < end <= extent.end:
                return {}
            if extent.start < target < extent.end:
                pads.setdefault(target, []).append((start, end))
        return pads
