"""Finds where a function without a known end was traced on into the next one."""

from collections.abc import Iterator

from binloupe.index.blocks import Body
from binloupe.index.processors import Processor
from binloupe.index.tracer import Tracer
from binloupe.model.index import Exit


def jumped_into(tracer: Tracer, body: Body, processor: Processor) -> int | None:
    """A function that this one ends by jumping to.

    Only plain jumps lead to such a place, and nothing after it leads back. Within one function a compiler
    would have let one of those jumps fall through.
    """
    start, area, thumb = tracer.trace.start, tracer.area, tracer.trace.thumb
    blocks = [block for block in body.blocks if start <= block.start < tracer.limit]
    lowest, leads_back_to = tracer.limit, []
    for block in reversed(blocks):
        for successor in block.successors:
            if start < successor < lowest:
                lowest = successor
        leads_back_to.append(lowest)
    jumped = branched = start
    for previous, block, lowest in zip(blocks, blocks[1:], leads_back_to[-2::-1], strict=False):
        for successor in previous.successors:
            if successor < tracer.limit and previous.exit == Exit.JUMP:
                jumped = max(jumped, successor)
            elif successor < tracer.limit:
                branched = max(branched, successor)
        if branched < block.start == jumped <= lowest:
            apart = block.start > previous.end and block.start % 4 == 0
            likely = apart or processor.has_prologue(area, block.start, thumb)
            likely = likely and not processor.may_allocate(tracer.trace, block.start)
            if likely and not processor.needs_frame(area, block.start, thumb):
                return block.start
    return None


def run_into(tracer: Tracer, processor: Processor) -> Iterator[int]:
    """Functions that come straight after a call that was not known never to return."""
    trace, area = tracer.trace, tracer.area
    # x86 also pushes registers to pass them, so there it takes padding as well to tell.
    needs_padding = processor.space.instruction_alignment(trace.thumb) == 1
    for end in trace.call_ends:
        if end in trace.came_from and area.start <= end < area.end:
            addr = processor.skip_padding(area, end, area.end, trace.thumb)
            padded = addr > end and addr % 16 == 0
            likely = (padded or not needs_padding) and addr not in tracer.leaders
            if (
                likely
                and processor.has_prologue(area, addr, trace.thumb)
                and not processor.may_allocate(trace, addr)
            ):
                yield addr
