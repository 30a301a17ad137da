"""The addresses that a program's data holds."""

import numpy as np

from binloupe.formats.image import Image
from binloupe.index.space import Space
from binloupe.model.image import Region

# The loader's and the unwinder's own tables are full of numbers that only look like addresses.
_TABLES = (
    ".dynsym",
    ".dynamic",
    ".rel",
    ".eh_frame",
    ".gnu.",
    ".hash",
    ".note",
    ".pdata",
    ".rsrc",
    ".ARM.ex",
    ".debug",
    ".zdebug",
)
_LOWEST_GUESS = 0x1000


def data_regions(image: Image) -> list[Region]:
    """The loaded sections, or the segments if there are none, cut so that none overlap."""
    loaded = [section for section in image.sections if section.perms != "---"] or image.memory.segments
    regions: list[Region] = []
    for region in sorted(loaded, key=lambda region: region.start):
        if not regions or region.start >= regions[-1].end:
            regions.append(region)
    return regions


def find_pointers(space: Space) -> dict[int, int]:
    """By their places: those that relocations name, and without relocations every word that could be one."""
    image = space.image
    low, high = space.low, space.high
    found = {place: value for place, value in image.pointers.items() if low <= value < high}
    if not image.relocatable:
        for region in data_regions(image):
            if not space.area_at(region.start) and not region.name.startswith(_TABLES):
                found |= guess_pointers(space, region.start, region.end)
    for slot in space.imports:
        found.pop(slot, None)
    return found


def guess_pointers(space: Space, start: int, end: int) -> dict[int, int]:
    size = space.arch.pointer_size
    start += -start % size
    data = space.memory.view(start, end - start)
    words = np.frombuffer(data, f"{space.memory.order_mark}u{size}", len(data) // size).astype(np.uint64)
    (positions,) = np.nonzero((words >= max(space.low, _LOWEST_GUESS)) & (words <= space.high - 1))
    return {
        start + size * position: value
        for position, value in zip(positions.tolist(), words[positions].tolist(), strict=True)
        if value in space.memory and (space.memory.byte_order == "big" or not _is_text(value))
    }


def _is_text(word: int) -> bool:
    """Three letters and a terminator, or two UTF-16 letters, make a number in the range of many programs."""
    if word >> 24:
        return False
    first, second, third = word.to_bytes(3, "little")
    return 0x20 <= first < 0x7F and 0x20 <= third < 0x7F and (second == 0 or 0x61 <= second <= 0x7A)
