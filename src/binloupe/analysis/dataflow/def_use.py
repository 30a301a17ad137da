"""What each statement of one function reads and writes, and which writes reach it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from heapq import heappop, heappush
from typing import NamedTuple

from msgspec import msgpack

from binloupe.analysis.dataflow.callees import Callee
from binloupe.analysis.dataflow.objects import Globals
from binloupe.analysis.dataflow.places import (
    ANYWHERE,
    FRAME,
    GLOBALS,
    VALUE,
    Place,
    Pointer,
    Span,
    argument_of,
)
from binloupe.analysis.dataflow.pointers import PointsTo
from binloupe.ir.graph import Dominators, in_order, predecessors_of
from binloupe.library.effects import RESULT, Known, plain_name
from binloupe.model.flow import ENTRY, EXIT, Flow, Term
from binloupe.model.pseudocode import Variable
from binloupe.store.program import Program

Thing = str | int
"""As a reader names it: a variable by its key, a global by its address, and `*` before either for what it points to."""


class Source(NamedTuple):
    """All that is needed to analyse one function, besides the index."""

    addr: int
    flow: bytes
    variables: list[Variable]
    callees: dict[int, Callee]


class Write(NamedTuple):
    step: int
    place: Place
    term: Term | None
    """An `Assign` or a `Call`. None for what was there at the entry."""
    argument: int = 0
    """The one that a call writes through."""
    pointer: Pointer | None = None
    """Where a call or a store starts to write."""
    way: tuple[Span, ...] = ()
    """From a callee's argument to that pointer."""
    cleans: bool = False
    """It is a sanitiser's, which leaves nothing of what was there."""


class Function(PointsTo):
    def __init__(
        self, program: Program, objects: Globals, source: Source, check: Callable[[], object]
    ) -> None:
        flow = msgpack.decode(source.flow, type=Flow)
        super().__init__(program, objects, flow, source.variables, source.callees, check)
        self.addr, self.own = source.addr, source.callees[source.addr]
        self._later: dict[int, set[int]] = {}
        writes = [write for n in range(len(self.steps)) for write in self._writes_of(n)]
        # Memory comes first, so that a summary can keep just the low bits of what reaches a step.
        self.writes = sorted(writes, key=lambda write: not self.is_in_memory(write.place))
        self._by_root: dict[str, list[int]] = defaultdict(list)
        for number, write in enumerate(self.writes):
            self._by_root[write.place.root].append(number)
        self._overlapping: dict[Place, list[int]] = {}
        replaced = dict.fromkeys(write.place for write in self.writes if self._replaces(write))
        self.entry_bits = {place: len(self.writes) + n for n, place in enumerate(replaced)}
        """For each place that is sure to be replaced somewhere, the bit that says that it is still as at the entry."""

    def is_in_memory(self, place: Place) -> bool:
        return place.path != (VALUE,) or place.root in self.pointed_at

    def thing_of(self, place: Place) -> Thing:
        start = place.path[0].start
        root = (
            self.frame.key_at(start)
            if place.root == FRAME
            else start
            if place.root == GLOBALS
            else place.root
        )
        return root if len(place.path) == 1 else "*" * (len(place.path) - 1) + str(root)

    def place_of(self, thing: Thing) -> Place:
        return (
            Place(GLOBALS, (Span(thing, thing + 1),)) if isinstance(thing, int) else self.variable(thing, 1)
        )

    # Reads and writes

    def _writes_of(self, step: int) -> Iterator[Write]:
        for term in self.terms[step]:
            if term.op == "Assign" and (target := term.operands[0]).op == "Local":
                yield Write(step, self.places(target)[0], term)
            elif term.op == "Assign":
                span = Span(0, max(target.bits // 8, 1))
                yield from (
                    Write(step, p.at(span), term, pointer=p) for p in self.targets(target.operands[0])
                )
            elif term.op == "Call":
                yield from self._call_writes(step, term)

    def _call_writes(self, step: int, call: Term) -> Iterator[Write]:
        library, callee, arguments = self.known(call), self.callee(call), call.operands[1:]
        cleaned, filled = callee.marked("sanitiser"), callee.marked("source")
        for position, argument in enumerate(arguments):
            if position in cleaned:
                while argument.op == "Convert":
                    argument = argument.operands[0]
                own = self.places(argument) if argument.op in ("Local", "Load") else []
                for place in (*own, *(pointer.whole() for pointer in self.targets(argument))):
                    yield Write(step, place, call, position, cleans=True)
            elif library is None or position in filled:
                for way, pointer in self.views(argument):
                    yield Write(step, pointer.whole(), call, position, pointer, way)
            elif position in library.writes:
                span = self._written_span(call, library, position)
                for pointer in self.written_by(call, library, position):
                    if not self.is_constant(place := pointer.at(span)):
                        yield Write(step, place, call, position, pointer)
        if RESULT in filled or (library and (RESULT in library.inputs or library.gives == "text")):
            for pointer in self.written_by(call, library or Known(), RESULT) if RESULT not in cleaned else ():
                yield Write(step, pointer.at(ANYWHERE), call, RESULT, pointer)

    def _written_span(self, call: Term, library: Known, position: int) -> Span:
        length = self.length_of(call, library)
        if library.scans and (
            conversion := dict(library.converted(self.format_of(call, library))).get(position)
        ):
            is_number = conversion.kind in "diouxXn"
            length = conversion.size(self.word, self.word) if is_number else None
        return Span(0, length) if length and length < 1 << 24 else ANYWHERE

    def text_of(self, term: Term) -> str | None:
        """A constant text, given directly or by the only assignment of a variable."""
        pointers = self.targets(term)
        if len(pointers) != 1 or pointers[0].stride or not self.is_constant(pointers[0].whole()):
            return None
        return self.program.memory.read(pointers[0].offset, 1024).partition(b"\0")[0].decode("latin-1")

    def format_of(self, call: Term, library: Known) -> str:
        given = [] if library.form is None else call.operands[1 + library.form :][:1]
        return "".join(self.text_of(term) or "" for term in given)

    def reads(self, step: int) -> Iterator[Place]:
        written = {id(term.operands[0]) for term in self.terms[step] if term.op == "Assign"}
        for term in self.terms[step]:
            if term.op in ("Local", "Load") and id(term) not in written:
                yield from (place for place in self.places(term) if not self.is_constant(place))
            elif term.op == "Call":
                library = self.known(term)
                for position, argument in enumerate(term.operands[1:]):
                    if not (library and position in library.inputs):
                        yield from self.contents(argument)

    def _replaces(self, write: Write) -> bool:
        """Whether it is sure to leave nothing of what a place held."""
        if write.cleans:
            return True
        if write.term is None or write.term.op != "Assign" or write.term is not self.steps[write.step].term:
            return False
        target = write.term.operands[0]
        return target.op == "Local" or (write.place.is_exact and len(self.targets(target.operands[0])) == 1)

    def _starts_text_afresh(self, write: Write) -> bool:
        """A buffer in the frame that is printed or copied into no longer holds its earlier text."""
        call, pointer = write.term, write.pointer
        if (
            call is None
            or call.op != "Call"
            or pointer is None
            or pointer.stride
            or pointer.base != Place(FRAME, ())
        ):
            return False
        library, ops = self.known(call), {term.op for term in self.terms[write.step]}
        is_sure = len(self.targets(call.operands[1])) == 1 and ops.isdisjoint(
            ("Choose", "LogicalAnd", "LogicalOr")
        )
        is_text = library and library.writes == {0} and not library.copies and not library.through
        return bool(is_text) and is_sure and not plain_name(self.callee(call).name).endswith("cat")

    @staticmethod
    def _is_text_at(other: Write, write: Write) -> bool:
        span = other.place.path[0]
        is_text = span.stride == 1 or (other.term is not None and other.term.op == "Call")
        return is_text and span.start == write.place.path[0].start

    def overlapping(self, place: Place) -> list[int]:
        if place not in self._overlapping:
            numbers = self._by_root.get(place.root, [])
            self._overlapping[place] = [n for n in numbers if self.writes[n].place.overlaps(place)]
        return self._overlapping[place]

    @cached_property
    def order(self) -> list[int]:
        """The steps that can run, each before its successors except round a loop."""
        return in_order(ENTRY, lambda step: self.steps[step].successors)

    @cached_property
    def reached_by(self) -> list[int]:
        """For each step, as bits: the writes that reach it, and `entry_bits`."""
        made, lost, losses = [0] * len(self.steps), [0] * len(self.steps), dict[tuple[Place, bool], int]()
        for number, write in enumerate(self.writes):
            made[write.step] |= 1 << number
            if self._replaces(write):
                if (key := (write.place, write.cleans)) not in losses:
                    others = self.overlapping(write.place)
                    losses[key] = 1 << self.entry_bits[write.place] | sum(
                        1 << n for n in others if write.cleans or write.place.covers(self.writes[n].place)
                    )
                lost[write.step] |= losses[key]
            elif self._starts_text_afresh(write):
                others = [n for n in self.overlapping(write.place) if self._is_text_at(self.writes[n], write)]
                lost[write.step] |= sum(1 << n for n in others)
        rank = {step: position for position, step in enumerate(self.order)}
        reaching, waiting, queued = [0] * len(self.steps), list(range(len(rank))), set(rank.values())
        reaching[ENTRY] = sum(1 << bit for bit in self.entry_bits.values())
        while waiting:
            self.check()
            queued.remove(position := heappop(waiting))
            step = self.order[position]
            out = reaching[step] & ~lost[step] | made[step]
            for successor in self.steps[step].successors:
                if out & ~reaching[successor]:
                    reaching[successor] |= out
                    if rank[successor] not in queued:
                        queued.add(rank[successor])
                        heappush(waiting, rank[successor])
        return reaching

    def reaching(self, step: int, place: Place) -> list[Write]:
        """The writes whose value a place may hold just before a step."""
        bits, own = self.reached_by[step], self.steps[step].term
        # A condition can set a variable and then test it.
        inner = step if own and own.op not in ("Assign", "Call") else None
        found = [
            self.writes[n] for n in self.overlapping(place) if bits >> n & 1 or self.writes[n].step == inner
        ]
        is_as_at_entry = place not in self.entry_bits or bits >> self.entry_bits[place] & 1
        return found + [Write(ENTRY, place, None)] * bool(is_as_at_entry)

    def _after(self, step: int) -> set[int]:
        if step not in self._later:
            self.check()
            found, waiting = set[int](), [step]
            while waiting:
                more = set(self.steps[waiting.pop()].successors) - found
                found |= more
                waiting += more
            self._later[step] = found
        return self._later[step]

    @cached_property
    def _escapes(self) -> list[tuple[Place, int]]:
        """What has its address handed to other code, which may keep it, and at which step."""
        found = []
        for write in self.writes:
            if write.term and write.term.op == "Call" and not self.known(write.term):
                found.append((write.place, write.step))
            elif (
                write.term
                and write.term.op == "Assign"
                and self.is_in_memory(write.place)
                and write.place.root != FRAME
            ):
                found += [(pointer.whole(), write.step) for pointer in self.targets(write.term.operands[1])]
        return found

    def meddlers(self, write: Write, step: int) -> Iterator[Term]:
        """The calls between a write and a step that may change the variable through a pointer kept earlier."""
        escapes = [at for place, at in self._escapes if place.overlaps(write.place)]
        for at, call in self.calls if escapes else ():
            is_between = at in self._after(write.step) and step in self._after(at)
            if is_between and not self.known(call) and any(at in self._after(e) for e in escapes):
                yield call

    def sources(self, step: int) -> dict[int, set[Thing]]:
        """The steps whose data it uses, each with what carries that data."""
        found: dict[int, set[Thing]] = defaultdict(set)
        for place in self.reads(step):
            for write in self.reaching(step, place):
                if write.term or argument_of(place.root) is not None:
                    found[write.step].add(self.thing_of(place))
        return found

    @cached_property
    def deciders(self) -> dict[int, set[int]]:
        """For each step, the tests that decide whether it runs."""
        steps = range(len(self.steps))
        backwards = predecessors_of(steps, lambda n: self.steps[n].successors or [EXIT] * (n != EXIT))
        ending = set(in_order(EXIT, backwards.__getitem__))
        for step in steps:
            if step not in ending:  # An endless loop.
                backwards[EXIT].append(step)
                ending.update(in_order(step, lambda n: (each for each in backwards[n] if each not in ending)))
        frontiers = Dominators.of(EXIT, backwards.__getitem__).frontiers()
        return {
            step: {t for t in tests if len(set(self.steps[t].successors)) > 1}
            for step, tests in frontiers.items()
        }
