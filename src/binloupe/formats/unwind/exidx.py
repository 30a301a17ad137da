"""The exception index of 32-bit ARM. Linkers merge equal neighbours, so it gives some starts and no ends."""

import struct
from collections.abc import Iterator
from itertools import pairwise

from binloupe.formats.image import Image
from binloupe.formats.unwind.extent import Extent
from binloupe.formats.unwind.lsda import LandingPads

_ENTRY = struct.Struct("<II")
_CANNOT_UNWIND = 1
_COMPACT = 1 << 31


def read(image: Image) -> Iterator[Extent]:
    if "arm_exidx" not in image.tables:
        return
    addr, size = image.tables["arm_exidx"]
    table = image.memory.view(addr, size)
    entries = [
        (_relative(addr + 8 * n, function) & ~1, addr + 8 * n + 4, action)
        for n, (function, action) in enumerate(_ENTRY.iter_unpack(table[: len(table) & ~7]))
    ]
    pads = LandingPads(image.memory)
    for (start, place, action), (limit, _, _) in pairwise([*entries, (1 << 32, 0, 0)]):
        # Linkers also put such an entry just past a function, to end the reach of the one before.
        if action == _CANNOT_UNWIND:
            continue
        extent = Extent(start)
        record = _relative(place, action)
        if not action & _COMPACT and not (image.memory.integer(record, 4) or _COMPACT) & _COMPACT:
            extra_words = image.memory.integer(record + 7, 1) or 0
            extent.landing_pads = pads.read(record + 8 + 4 * extra_words, start, limit)
        yield extent


def _relative(place: int, word: int) -> int:
    """The address that a signed 31-bit offset leads to."""
    return place + (word & 0x3FFF_FFFF) - (word & 0x4000_0000)
