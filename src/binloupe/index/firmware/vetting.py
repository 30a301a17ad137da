"""Judges guesses at code in a raw image, where most wrong ones decode cleanly and then call further into data."""

from binloupe.index.discovery import Discovery
from binloupe.index.firmware.plain_data import PlainData, reads_as_text
from binloupe.index.trace import CALL
from binloupe.index.tracer import Tracer
from binloupe.model.index import Exit

_DEPTH = 6
_LONGEST_LOOP = 8
"""The instructions of an endless loop that calls nothing."""


class Vetting:
    def __init__(self, discovery: Discovery) -> None:
        self._context = context = discovery.context
        self._bodies = discovery.bodies
        self.data = PlainData(context.space.areas)
        self._verdicts: dict[int, bool] = {}
        """On callees."""

    def passes(self, tracer: Tracer, depth: int = _DEPTH) -> bool:
        """Whether a probe stays clear of data, and leads only to what is code too."""
        trace = tracer.trace
        if trace.oddities or any(self.data.touches(*run) for run in trace.runs):
            return False
        code = b"".join(self._context.space.memory.view(start, end - start) for start, end in trace.runs)
        if reads_as_text(code) or any(addr in trace.came_from for addr in trace.literals):
            return False
        calls = {target for _, target, kind, _ in trace.references if kind == CALL}
        # Thumb-1 has no long jump, so a large function calls its own far parts.
        targets = {t for t in calls if not any(start <= t < end for start, end in trace.runs)}
        targets |= {
            target
            for source, target in tracer.departures
            if source != tracer.fell_out or target not in trace.call_ends
        }
        return all(
            self._leads_to_code(target, target in calls, trace.thumb, depth) for target in sorted(targets)
        )

    def is_whole_function(self, tracer: Tracer) -> bool:
        """Only a call, or code that opens as functions do, may end otherwise than by a return or a jump."""
        trace, processor = tracer.trace, self._context.processor
        ends = [
            end
            for last, (end, kind, _) in trace.exits.items()
            if kind == Exit.STOP or last == tracer.fell_out
        ]
        if not processor.has_prologue(tracer.area, trace.start, trace.thumb):
            if ends and not trace.call_ends:
                return False
            leaves = tracer.departures or any(
                kind != Exit.BRANCH and not onward for _, kind, onward in trace.exits.values()
            )
            if not (leaves or trace.returns or trace.call_ends) and len(trace.came_from) > _LONGEST_LOOP:
                return False
        elif ends and not trace.call_ends and not trace.returns:
            return False
        return processor.keeps_its_frame(trace)

    def _leads_to_code(self, target: int, is_call: bool, thumb: bool, depth: int) -> bool:
        space = self._context.space
        if target in self._context.starts:
            return True
        if (area := space.area_at(target)) is None:
            return False
        if area.is_claimed(target):
            # A function's literals and tables are claimed too.
            body = self._bodies.get(area.owner(target) or 0)
            if body is None or any(start <= target < end for start, end in body.data):
                return False
            return (
                not is_call
                or self._context.processor.has_prologue(area, target, thumb)
                or self._is_leaf(target, thumb)
            )
        if target not in self._verdicts and depth and (space.only_thumb or not space.has_thumb):
            self._verdicts[target] = True
            callee = Tracer.probe(self._context, area, target, thumb)
            # A probe does not know which calls never return, so it may run on after one.
            is_sound = not callee.failed and self.passes(callee, depth - 1)
            self._verdicts[target] = is_sound or self._context.processor.has_prologue(area, target, thumb)
        return self._verdicts.get(target, True) and not self.data.touches(target, target + 1)

    def _is_leaf(self, target: int, thumb: bool) -> bool:
        """A function that has only been jumped to so far is still part of the one that jumped."""
        area = self._context.space.area_at(target)
        return area is not None and not self._context.processor.needs_frame(area, target, thumb)
