"""The memory that a run has written, and the region that the user asked for."""

import re
from itertools import groupby

from binloupe.emulation.memory import EXECUTE, MOST_MEMORY, PAGE
from binloupe.emulation.session import Session
from binloupe.model.emulation import Memories, Setup, Stretch

LARGEST_DUMP = MOST_MEMORY // 4
_SIGNATURES = re.compile(rb"MZ.{58}..\0\0|\x7fELF|\xcf\xfa\xed\xfe", re.DOTALL)


def remember(session: Session, setup: Setup, result: int | None, memories: Memories) -> None:
    """Adds to what is kept. The first region that is there, and is no longer blank, stays the dump."""
    memory = session.memory
    for _, group in groupby(enumerate(sorted(memory.originals)), lambda pair: pair[1] - pair[0] * PAGE):
        pages = [page for _, page in group]
        if pages[0] in session.machine.own or sum(len(each.data) for each in memories.written) > LARGEST_DUMP:
            continue
        data, before = b"".join(map(memory.page, pages)), b"".join(memory.originals[page] for page in pages)
        starts = (found.start() for found in _SIGNATURES.finditer(data))
        if (
            first := next((at for at in starts if data[at : at + 64] != before[at : at + 64]), None)
        ) is not None:
            # Pages of it that hold only zeros need never have been written.
            end = max(pages[-1] + PAGE, _allocation(session, pages[0] + first).stop)
            memories.written.append(
                Stretch(pages[0] + first, memory.peek(pages[0] + first, end - pages[0] - first))
            )
    if setup.dump and not (memories.dump and memories.dump.data.strip(b"\0")):
        addr = result if setup.dump[0] is None else setup.dump[0]
        if addr is not None and memory.rights(addr):
            size = min(setup.dump[1] or _allocation(session, addr).stop - addr, LARGEST_DUMP)
            is_code = bool(memory.rights(addr) & EXECUTE) or addr & -PAGE in session.pages_run
            memories.dump = Stretch(addr, memory.peek(addr, size), is_code)


def _allocation(session: Session, addr: int) -> range:
    """Or else the section, or the rest of the stack or of the page."""
    holding = [
        range(start, start + size)
        for start, size in session.process.sizes.items()
        if 0 <= addr - start < size
    ]
    if holding:
        return min(holding, key=len)
    if region := session.program.section_at(addr):
        return range(region.start, region.end)
    return session.machine.stack if addr in session.machine.stack else range(addr, (addr | PAGE - 1) + 1)
