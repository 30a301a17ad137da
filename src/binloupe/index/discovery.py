"""Traces every known function, callees first, and again whenever something it assumed proves wrong."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter

from binloupe.index import function_splits
from binloupe.index.blocks import Body, make_body
from binloupe.index.trace import JUMP
from binloupe.index.tracer import Context, Steps, Tracer
from binloupe.library.noreturn import returns_by_name
from binloupe.model.index import Exit, Reference

_MOST_ROUNDS = 12
_INFERRED = ("call", "jump")


class Discovery:
    def __init__(self, context: Context, progress: Callable[[int], None]) -> None:
        """`progress` gets the size of each function as it is traced."""
        self.context = context
        self.bodies: dict[int, Body] = {}
        self._starts = context.starts
        self._space = context.space
        self.progress = progress
        self._stale: set[int] = set()
        self.overturned: set[int] = set()
        """Functions whose callers were told the wrong thing about whether they return."""
        self._unreviewed: list[Body] = []
        self._elsewhere: set[int] = set()
        self._never_cold = {entry.addr for entry in context.space.image.entry_points}
        self._verdicts = self._verdicts_by_name()
        for slot in context.space.imports:
            self._judge(slot, True)

    def _verdicts_by_name(self) -> dict[int, bool]:
        image = self._space.image
        names = [(slot, entry.name) for slot, entry in self._space.imports.items()]
        # A program's own `err` or `terminate` may well return, so its code is asked instead.
        names += [(s.addr, s.name) for s in image.symbols if s.kind == "function" and not s.name.isalpha()]
        names += self._starts.names.items()
        return {addr: verdict for addr, name in names if (verdict := returns_by_name(name)) is not None}

    def references(self) -> Iterator[Reference]:
        return chain.from_iterable([body.references for body in self.bodies.values()])

    def trace_new(self) -> None:
        """Trace the starts that were added, and all that they lead to."""
        starts = self._starts
        while starts.fresh:
            batch, starts.fresh = starts.fresh, []
            for addr in batch:
                self._note_overlap(addr)
            for addr in sorted(batch):
                if addr in starts and addr not in self.bodies and not self._is_fragment(addr):
                    self.trace(addr)

    def trace_only(self, own: list[int], elsewhere: set[int]) -> None:
        """Trace some functions. Of those that are traced `elsewhere`, only find out whether they return."""
        self._elsewhere = elsewhere
        for addr in own:
            self.trace(addr)
        self._elsewhere = set()

    def _is_fragment(self, addr: int) -> bool:
        return addr in self._starts.cold and self._starts.extent_around(addr) is not None

    def settle(self) -> None:
        """Trace and retrace until the functions agree with each other."""
        for _ in range(_MOST_ROUNDS):
            self.trace_new()
            self._review()
            if not self._stale and not self._starts.fresh:
                return
            stale, self._stale = sorted(self._stale), set()
            for addr in stale:
                self.forget(addr)
            for addr in stale:
                if addr in self._starts and addr not in self.bodies and not self._is_fragment(addr):
                    self.trace(addr)
        self.trace_new()

    def trace_orphans(self) -> None:
        """What looked like a cold part is a function after all if nothing has jumped to it."""
        orphans = [a for a in self._starts.cold if a in self._starts and a not in self.context.parents]
        self._starts.cold.difference_update(orphans)
        self._starts.fresh += [addr for addr in orphans if addr not in self.bodies]

    def trace(self, addr: int) -> None:
        """Trace one function. Calls nest far deeper than Python's stack, so this keeps its own."""
        stack: list[tuple[Tracer, Steps]] = []
        active: set[int] = set()
        assumed: set[int] = set()
        wanted: int | None = addr
        while wanted is not None or stack:
            if wanted in active:
                assumed.add(wanted)
            elif wanted is not None and wanted not in self.bodies:
                self.claim_as_function(wanted)
                self._note_overlap(wanted)
                area = self._space.area_at(wanted)
                assert area is not None
                tracer = Tracer(self.context, area, wanted, wanted in self._starts.thumb)
                tracer.until_return = wanted in self._elsewhere
                stack.append((tracer, tracer.run()))
                active.add(wanted)
            if not stack:
                return
            tracer, steps = stack[-1]
            if (wanted := next(steps, None)) is None:
                stack.pop()
                start = tracer.trace.start
                active.remove(start)
                if tracer.until_return:
                    self._judge(start, tracer.trace.returns)
                else:
                    self._record(tracer)
                if start in assumed and start in self.context.noreturn:
                    self.overturned.add(start)

    def claim_as_function(self, addr: int) -> None:
        if addr in self._starts.cold:
            self._starts.cold.remove(addr)
            self._never_cold.add(addr)
            if (parent := self.context.parents.get(addr)) is not None:
                self._stale.add(parent)

    def keep(self, start: int, body: Body, returns: bool) -> None:
        self.bodies[start] = body
        for first, end in body.claims:
            if area := self._space.area_at(first):
                area.claim(first, end, start)
                self.progress(end - first)
        self._unreviewed.append(body)
        self._judge(start, returns)

    def _record(self, tracer: Tracer) -> None:
        start = tracer.trace.start
        body = make_body(tracer, self.context.processor)
        self.keep(start, body, tracer.trace.returns)
        if not tracer.extent.end:
            if following := function_splits.jumped_into(tracer, body, self.context.processor):
                self._starts.add(following, "jump", tracer.trace.thumb)
            for following in function_splits.run_into(tracer, self.context.processor):
                self._starts.add(following, "prologue", tracer.trace.thumb)
        # A callee that was found on the way may start in what had been traced by then.
        if not tracer.extent.end and tracer.reach > tracer.limit:
            self._stale.add(start)

    def _judge(self, addr: int, returns: bool) -> None:
        right, wrong = self.context.processor.returning, self.context.noreturn
        if not self._verdicts.get(addr, returns):
            right, wrong = wrong, right
        if addr in wrong:
            wrong.remove(addr)
            self.overturned.add(addr)
        right.add(addr)

    def attach(self, owner: int, addr: int, spans: list[tuple[int, int]]) -> None:
        """Make code part of a function. Its bytes are held until the function is traced again."""
        self._starts.pieces.setdefault(owner, []).append(addr)
        self._stale.add(owner)
        for start, end in spans:
            if (area := self._space.area_at(start)) and not area.is_claimed(start):
                area.claim(start, min(end, area.next_claim(start)), owner)
                self.bodies[owner].claims.append((start, end))

    def forget(self, addr: int) -> None:
        """Drop a function's body, so that it can be traced again or removed."""
        if body := self.bodies.pop(addr, None):
            for first, end in body.claims:
                if area := self._space.area_at(first):
                    area.release(first, end, addr)
            for fragment in body.fragments:
                self.context.parents.pop(fragment, None)

    def remove(self, addr: int) -> None:
        self.forget(addr)
        self._starts.remove(addr)
        self.context.processor.returning.discard(addr)
        self.context.noreturn.discard(addr)

    def _note_overlap(self, addr: int) -> None:
        """A new start cuts short any function that was traced over or past it."""
        area = self._space.area_at(addr)
        if area is None or not self.bodies:
            return
        before = area.previous_start(addr)
        if before in self.bodies and self.bodies[before].reach > addr:
            self._stale.add(before)
        owner = area.owner(addr)
        if owner != addr and owner in self.bodies and not self._starts.extent_around(addr):
            self._stale.add(owner)

    def _review(self) -> None:
        """Find the functions that what is now known would have traced differently."""
        overturned, self.overturned = self.overturned, set()
        for addr, body in self.bodies.items() if overturned else ():
            if not overturned.isdisjoint(map(itemgetter(1), body.references)):
                self._stale.add(addr)
        if self._unreviewed:
            for body in self._unreviewed:
                self.context.boundaries.update(map(itemgetter(1), body.references))
            self._unreviewed = []
            self._review_tables()
            self._review_cold_parts()

    def _review_tables(self) -> None:
        guessed = [(span, addr) for addr, body in self.bodies.items() for span in set(body.unchecked)]
        if not guessed:
            return
        boundaries = sorted(self.context.boundaries)
        for (start, end), addr in guessed:
            inside = boundaries[bisect_right(boundaries, start) : bisect_right(boundaries, end - 1)]
            strides = {table.entry_size for table in self.bodies[addr].tables if table.table == start}
            if any((boundary - start) % stride == 0 for boundary in inside for stride in strides):
                self._stale.add(addr)

    def _review_cold_parts(self) -> None:
        """Code that only one function jumps to is that function's, if the jumps are not like tail calls."""
        starts = self._starts
        visitors: defaultdict[int, set[int]] = defaultdict(set)
        telling = set()
        for addr, body in self.bodies.items():
            for source, target in body.departures:
                host = target if target in starts else self._owner(target)
                if host is None or host == addr:
                    continue
                visitors[host].add(addr)
                if target != host:
                    telling |= {(addr, host), (host, addr)}
                elif host < addr and starts.sources[host] == "unwind" and _is_branch(body, source):
                    telling.add((addr, host))
        suspects = {
            host: parent
            for host, (parent, *others) in visitors.items()
            if not others and (parent, host) in telling and starts.sources.get(host) in ("unwind", "jump")
            if host not in self._never_cold and host in self.bodies
        }
        if not suspects:
            return
        used = suspects.keys() & self._space.image.pointers.values()
        # The pointers in a function's own table of cases are no sign of another function.
        used -= {
            host for host in used for table in self.bodies[suspects[host]].tables if host in table.targets
        }
        used |= {target for _, target, kind, _ in self.references() if target in suspects and kind != JUMP}
        for host, parent in sorted(suspects.items()):
            if host in used or parent in starts.cold:
                continue
            starts.cold.add(host)
            self._never_cold.add(host)
            self._stale.add(parent)
            self.remove(host)
            if host in starts.extents:
                starts.add(host, "unwind", parent in starts.thumb)

    def _owner(self, addr: int) -> int | None:
        area = self._space.area_at(addr)
        return area.owner(addr) if area else None

    def drop_unreferenced(self) -> None:
        """Remove starts that only code since retraced had called or jumped to."""
        inferred = {addr for addr, source in self._starts.sources.items() if source in _INFERRED}
        for addr in inferred.difference(map(itemgetter(1), self.references())):
            self.remove(addr)


def _is_branch(body: Body, jump: int) -> bool:
    position = bisect_right(body.blocks, jump, key=lambda block: block.start) - 1
    return body.blocks[position].exit in (Exit.BRANCH, Exit.SWITCH)
