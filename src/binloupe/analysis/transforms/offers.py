"""Finds the programs in memory that an emulated one has written."""

from binloupe.analysis.transforms.carving import embedded
from binloupe.model.emulation import Memories, Offer, Setup

_MOST_OFFERS = 16


def look_through(memories: Memories, setup: Setup) -> None:
    """Leaves only what the front process needs. A dump with no size ends where the program at its start does."""
    offers: dict[Offer, bytes] = {}
    for stretch in memories.written:
        # Nothing at the very start of a file counts as embedded in it.
        for item in embedded(b"\0" + stretch.data):
            if item.name in ("pe", "elf", "macho") and item.offset and item.size:
                start = item.offset - 1
                offers.setdefault(
                    Offer(item.name, stretch.addr + start, item.size), stretch.data[start : start + item.size]
                )
    memories.written, memories.offers = [], list(offers)[:_MOST_OFFERS]
    for offer, data in reversed(offers.items()):
        if (
            memories.dump
            and setup.dump
            and offer.addr == memories.dump.addr
            and setup.dump[1] in (0, offer.size)
        ):
            memories.dump.data, memories.dump.is_code = data, False
