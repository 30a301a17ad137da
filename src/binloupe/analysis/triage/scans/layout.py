"""Entropy along the file, and unused room in its code."""

import re
from collections.abc import Iterator

from binloupe.formats.entropy import entropy
from binloupe.model.survey import Detail
from binloupe.store.program import Program

_WINDOWS, _SMALLEST_WINDOW = 256, 1024
_CAVE = re.compile(rb"\x00{64,}|\xcc{64,}|\x90{64,}")
_MOST_CAVES = 2000


def entropy_by_offset(data: bytes) -> Iterator[Detail]:
    """Fewer bytes than a kilobyte cannot show that they are random."""
    size = max(-(-len(data) // _WINDOWS), _SMALLEST_WINDOW)
    view = memoryview(data)
    for start in range(0, len(data), size):
        window = view[start : start + size]
        yield Detail("entropy", f"{entropy(window):.2f}", offset=start, size=len(window))


def caves(program: Program) -> list[Detail]:
    """Runs of filler in executable memory that no function holds and nothing refers to, the largest first."""
    found = []
    for segment, content in program.memory:
        for run in _CAVE.finditer(content) if segment.executable else ():
            start, end = segment.start + run.start(), segment.start + run.end()
            section = program.section_at(start) or segment
            # The last instruction before it may end in the same byte.
            if holder := program.function_at(start):
                start = max(start, holder.addr + holder.size)
            if section.executable and end - start >= 64 and not program.references_to(start, end):
                found.append(Detail(section.name, f"filled with {run[0][-1]:#04x}", start, size=end - start))
    return sorted(found, key=lambda cave: -(cave.size or 0))[:_MOST_CAVES]
