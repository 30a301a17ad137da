"""Mach-O's `__unwind_info`. Linkers merge equal neighbours, so it gives some starts and no ends."""

import struct
from collections.abc import Iterator
from itertools import pairwise

from binloupe.formats.image import Image
from binloupe.formats.unwind.extent import DamagedTable, Extent
from binloupe.formats.unwind.lsda import LandingPads

_REGULAR_PAGE, _COMPRESSED_PAGE = 2, 3


def read(image: Image) -> Iterator[Extent]:
    section = next((s for s in image.sections if s.name.endswith("__unwind_info")), None)
    if section is None:
        return
    table = image.memory.view(section.start, section.size)
    base = image.header.base
    offset, count = struct.unpack_from("<II", table, 20)
    pages = list(struct.iter_unpack("<III", table[offset : offset + 12 * count]))
    # The last entry has no page: it marks the end of the code and of the list of call-site tables.
    lsdas = dict(struct.iter_unpack("<II", table[pages[0][2] : pages[-1][2]]))
    starts: list[int] = []
    for first, page, _ in pages[:-1]:
        starts += _page_starts(table, first, page)
        if len(starts) > len(table) // 4:
            raise DamagedTable("its pages overlap")
    pads = LandingPads(image.memory)
    for start, limit in pairwise([*starts, pages[-1][0]]):
        if start in lsdas:
            yield Extent(
                base + start, landing_pads=pads.read(base + lsdas[start], base + start, base + limit)
            )
        elif not image.declared_starts:
            # Some entries only cover padding, so the list of function starts is the better witness.
            yield Extent(base + start)


def _page_starts(table: memoryview, first: int, page: int) -> list[int]:
    kind, offset, count = struct.unpack_from("<IHH", table, page)
    if kind == _REGULAR_PAGE:
        return list(struct.unpack_from(f"<{2 * count}I", table, page + offset)[::2])
    if kind == _COMPRESSED_PAGE:
        return [
            first + (entry & 0xFF_FFFF) for entry in struct.unpack_from(f"<{count}I", table, page + offset)
        ]
    raise DamagedTable(f"unknown kind of page {kind}")
