"""Cuts a finished trace into blocks, and keeps what the index needs of it."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter

from binloupe.index.processors import Processor
from binloupe.index.tracer import Tracer
from binloupe.model.index import Block, Exit, JumpTable, Reference

_FALL = int(Exit.FALL)
_BEYOND = 1 << 65


@dataclass(slots=True)
class Body:
    """A function's code, with that of its fragments."""

    blocks: list[Block]
    references: list[Reference]
    tables: list[JumpTable]
    unchecked: list[tuple[int, int]]
    """The ranges of tables whose length was guessed."""
    departures: list[tuple[int, int]]
    fragments: list[int]
    data: list[tuple[int, int]]
    claims: list[tuple[int, int]]
    reach: int
    """The end of the code that was traced because no other function was known to start before it."""
    forwards_to: int | None
    """Where it jumps, if that is all it does."""


def make_body(tracer: Tracer, processor: Processor) -> Body:
    trace = tracer.trace
    extents = [extent for extent in (tracer.extent, *tracer.fragments.values()) if extent.end]
    spans = [(extent.start, extent.end) for extent in extents]
    own_end = tracer.extent.end
    outside = [span for span in trace.runs + trace.data if not trace.start <= span[0] < own_end]
    target = forwards_to(tracer, processor)
    return Body(
        blocks=cut_blocks(tracer),
        # How a stub works out where to go is of no interest.
        references=trace.references if target is None else trace.references[-1:],
        tables=tracer.tables,
        unchecked=tracer.unchecked,
        departures=tracer.departures,
        fragments=sorted(tracer.fragments),
        data=trace.data,
        claims=spans + merge(outside),
        reach=0 if own_end else tracer.reach,
        forwards_to=target,
    )


def cut_blocks(tracer: Tracer) -> list[Block]:
    came_from, exits = tracer.trace.came_from, tracer.trace.exits
    order = sorted(came_from)
    leaders = sorted(tracer.leaders.union(filter(came_from.__contains__, map(itemgetter(0), exits.values()))))
    blocks = []
    first = 0
    for start, following in zip(leaders, [*leaders[1:], _BEYOND], strict=True):
        stop = bisect_left(order, following, first)
        if stop == first:
            continue
        last = order[stop - 1]
        if last in exits:
            end, kind, successors = exits[last]
            blocks.append(Block(start, end, last, stop - first, kind, successors))
        elif following != _BEYOND:
            blocks.append(Block(start, following, last, stop - first, _FALL, (following,)))
        first = stop
    if tracer.has_delay_slots:
        for block in blocks:
            block.instructions = (block.end - block.start) // 4
    # Filler that was dropped from the end of a function may have been the target of a jump.
    if lost := tracer.leaders.difference(came_from):
        for block in blocks:
            block.successors = tuple(successor for successor in block.successors if successor not in lost)
    return blocks


def forwards_to(tracer: Tracer, processor: Processor) -> int | None:
    trace = tracer.trace
    if len(trace.came_from) > processor.longest_stub or len(trace.exits) != 1 or len(tracer.departures) != 1:
        return None
    jump, target = tracer.departures[0]
    if jump == tracer.fell_out or not processor.only_jumps(jump):
        return None
    prepared = all(processor.prepares_jump(addr, trace.thumb) for addr in trace.came_from if addr != jump)
    return target if prepared and target in processor.space.memory else None


def merge(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sorted, with those that touch or overlap joined."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            if end > merged[-1][1]:
                merged[-1] = (merged[-1][0], end)
        elif start < end:
            merged.append((start, end))
    return merged
