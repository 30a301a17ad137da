"""What each statement of one function reads and writes, and which writes reach it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from binloupe.dataflow.library import Known, known
from binloupe.model.flow import ENTRY, EXIT, Flow, Term
from binloupe.store.program import Program

Thing = str | int
"""A variable by its key, a global by its address, `*key` for what a variable points to at the entry, or
`@address` for what a call returns a pointer to."""
_DEEPEST_POINTER = 3


class Place(NamedTuple):
    thing: Thing
    offset: int | None = None
    """None for anywhere in it."""
    size: int = 1

    def overlaps(self, other: "Place") -> bool:
        if self.offset is None or other.offset is None:
            return self.thing == other.thing
        return self.thing == other.thing and -other.size < other.offset - self.offset < self.size


class Write(NamedTuple):
    step: int
    place: Place
    term: Term | None
    """An `Assign` or a `Call`. None for what was there at the entry."""
    argument: int = 0
    """The one that a call writes through."""


class Callee(NamedTuple):
    name: str
    addr: int | None
    """Only if its code is in the program."""
    known: Known | None


def callee_at(program: Program, addr: int) -> Callee:
    for _ in range(4):
        if imported := program.import_slots.get(addr):
            return Callee(imported.name, None, known(imported.raw))
        if not (function := program.function(addr)) or function.target is None:
            break
        addr = function.target
    name = function and function.name
    return Callee(name or f"sub_{addr:x}", addr if function else None, known(name) if name else None)


class Function:
    def __init__(self, program: Program, addr: int, flow: Flow, check: Callable[[], object]) -> None:
        self.program, self.addr, self.flow, self.steps = program, addr, flow, flow.steps
        self._check = check
        self._terms = [list(step.term.walk()) if step.term else [] for step in self.steps]
        self.calls = [(n, term) for n, terms in enumerate(self._terms) for term in terms if term.op == "Call"]
        self._callees = {id(call): self._find_callee(call) for _, call in self.calls}
        self._targets: dict[Thing, dict[Thing, int | None]] = defaultdict(dict)
        self._follow_pointers()
        self.writes = [write for n in range(len(self.steps)) for write in self._writes_of(n)]
        self._by_thing: dict[Thing, list[int]] = defaultdict(list)
        for number, write in enumerate(self.writes):
            self._by_thing[write.place.thing].append(number)

    def _find_callee(self, call: Term) -> Callee:
        references = self.program.references_from(call.value) if isinstance(call.value, int) else []
        direct = [call.operands[0].value] * (call.operands[0].op == "Const")
        target = next((t for t in (*(t for _, t, kind, _ in references if kind < 2), *direct)), None)
        return (
            callee_at(self.program, target)
            if isinstance(target, int)
            else Callee("an indirect call", None, None)
        )

    def callee(self, call: Term) -> Callee:
        return self._callees[id(call)]

    # Pointers, with no regard to the order of statements

    def targets(self, term: Term) -> dict[Thing, int | None]:
        """What a pointer may point into, each with the offset if that is known."""
        match term.op:
            case "Address" if isinstance(term.value, str):
                return {term.value: int(term.operands[0].value or 0)}
            case "Const" if (
                isinstance(term.value, int) and term.value > 0xFFF and term.value in self.program.memory
            ):
                return {term.value: 0}
            case "Local" | "Load" if term.bits == 8 * self.program.memory.pointer_size:
                return _merged(self._held_in(place.thing) for place in self.places(term))
            case "Call":
                library = self.callee(term).known
                if library and library.aliases and len(term.operands) > 1:
                    return dict.fromkeys(self.targets(term.operands[1]))
                return {f"@{term.value}": 0}
            case "Add" | "Sub" | "And" | "Or":
                return self._displaced(term)
            case "Choose" | "Comma" | "Assign":
                return _merged(map(self.targets, term.operands[1:]))
        return {}

    def _held_in(self, thing: Thing) -> dict[Thing, int | None]:
        is_from_outside = not isinstance(thing, str) or thing.startswith(("arg", "*", "@", "stack", "in_"))
        if is_from_outside and str(thing).count("*") < _DEEPEST_POINTER:
            return _merged([{f"*{thing}": 0}, self._targets[thing]])
        return self._targets[thing]

    def _displaced(self, term: Term) -> dict[Thing, int | None]:
        left, right = term.operands
        if right.op == "Const" and isinstance(step := right.value, int) and not self.targets(right):
            step = (step - (step >> right.bits - 1 << right.bits)) * (1 if term.op == "Add" else -1)
            is_exact = term.op in ("Add", "Sub")
            return {
                t: at + step if at is not None and is_exact else None for t, at in self.targets(left).items()
            }
        found = self.targets(left) | (self.targets(right) if term.op == "Add" else {})
        # An index that came from outside looks like a pointer too, but a sum holds only one.
        return dict.fromkeys([thing for thing in found if not str(thing).startswith(("*", "@"))] or found)

    def _follow_pointers(self) -> None:
        assignments = [term for terms in self._terms for term in terms if term.op == "Assign"]
        changed = True
        while changed:
            changed = False
            self._check()
            for assignment in reversed(assignments):
                found = self.targets(assignment.operands[1])
                for place in self.places(assignment.operands[0]) if found else ():
                    merged = _merged([self._targets[place.thing], found])
                    changed |= merged != self._targets[place.thing]
                    self._targets[place.thing] = merged

    def places(self, term: Term) -> list[Place]:
        """Where a `Local` or a `Load` may be."""
        size = max(term.bits // 8, 1)
        if term.op == "Local":
            return [Place(str(term.value), 0, size)]
        return [Place(thing, offset, size) for thing, offset in self.targets(term.operands[0]).items()]

    def contents(self, pointer: Term) -> list[Place]:
        return [Place(thing) for thing in self.targets(pointer) if not self.is_constant(thing)]

    def is_constant(self, thing: Thing) -> bool:
        region = self.program.section_at(thing) if isinstance(thing, int) else None
        return bool(region and not region.writable)

    # Reads and writes

    def _writes_of(self, step: int) -> Iterator[Write]:
        for term in self._terms[step]:
            if term.op == "Assign":
                yield from (Write(step, place, term) for place in self.places(term.operands[0]))
            elif term.op == "Call":
                library = self.callee(term).known
                for position, argument in enumerate(term.operands[1:]):
                    if library is None or position in library.writes:
                        yield from (Write(step, place, term, position) for place in self.contents(argument))

    def reads(self, step: int) -> Iterator[Place]:
        written = {id(term.operands[0]) for term in self._terms[step] if term.op == "Assign"}
        for term in self._terms[step]:
            if term.op in ("Local", "Load") and id(term) not in written:
                yield from (place for place in self.places(term) if not self.is_constant(place.thing))
            elif term.op == "Call":
                library = self.callee(term).known
                for position, argument in enumerate(term.operands[1:]):
                    if not (library and position in library.inputs):
                        yield from self.contents(argument)

    def _replaces(self, write: Write) -> bool:
        """Whether it is sure to leave nothing of what a variable or a global held."""
        if write.term is None or write.term.op != "Assign" or write.term is not self.steps[write.step].term:
            return False
        target = write.term.operands[0]
        return target.op == "Local" or target.operands[0].op in ("Const", "Address")

    @cached_property
    def _reaching(self) -> list[int]:
        """For each step, as bits: the writes that reach it, and above those the things that are as at the entry."""
        self._entry_bit = {thing: 1 << len(self.writes) + n for n, thing in enumerate(self._by_thing)}
        made, lost = [0] * len(self.steps), [0] * len(self.steps)
        for number, write in enumerate(self.writes):
            made[write.step] |= 1 << number
            if self._replaces(write):
                thing, offset, size = write.place
                is_whole = write.term is not None and write.term.operands[0].op == "Local"
                lost[write.step] |= self._entry_bit[thing] * (is_whole or isinstance(thing, int))
                for other in self._by_thing[thing]:
                    is_covered = self.writes[other].place[1:] == (offset, size)
                    lost[write.step] |= (is_covered or (is_whole and self._is_named(other))) << other
        reaching, waiting = [0] * len(self.steps), {ENTRY}
        reaching[ENTRY], seen = sum(self._entry_bit.values()), {ENTRY}
        while waiting:
            self._check()
            step = waiting.pop()
            out = reaching[step] & ~lost[step] | made[step]
            for successor in self.steps[step].successors:
                if out & ~reaching[successor] or successor not in seen:
                    reaching[successor] |= out
                    seen.add(successor)
                    waiting.add(successor)
        return reaching

    def _is_named(self, number: int) -> bool:
        term = self.writes[number].term
        return bool(term and (term.op == "Call" or term.operands[0].op == "Local"))

    def reaching(self, step: int, place: Place) -> list[Write]:
        """The writes whose value a place may hold just before a step."""
        bits = self._reaching[step]
        found = [self.writes[n] for n in self._by_thing.get(place.thing, ()) if bits >> n & 1]
        # A condition can set a variable and then test it.
        own = self.steps[step].term
        if own and own.op not in ("Assign", "Call"):
            inner = (self.writes[n] for n in self._by_thing.get(place.thing, ()) if not bits >> n & 1)
            found += [write for write in inner if write.step == step]
        is_as_at_entry = bits & self._entry_bit.get(place.thing, 0) or place.thing not in self._entry_bit
        return [w for w in found if w.place.overlaps(place)] + [Write(ENTRY, place, None)] * bool(
            is_as_at_entry
        )

    def sources(self, step: int) -> dict[int, set[Thing]]:
        """The steps whose data it uses, each with what carries that data."""
        found: dict[int, set[Thing]] = defaultdict(set)
        for place in self.reads(step):
            for write in self.reaching(step, place):
                if write.term or argument_of(place.thing) is not None:
                    found[write.step].add(place.thing)
        return found

    @cached_property
    def deciders(self) -> dict[int, set[int]]:
        """For each step, the tests that decide whether it runs."""
        import networkx

        edges = (
            (to, n) for n, step in enumerate(self.steps) for to in step.successors or [EXIT] if n != EXIT
        )
        backwards = networkx.DiGraph(edges)
        for step in range(len(self.steps)):
            if not networkx.has_path(backwards, EXIT, step):  # An endless loop.
                backwards.add_edge(EXIT, step)
        frontiers = networkx.dominance_frontiers(backwards, EXIT)
        return {
            step: {t for t in tests if len(set(self.steps[t].successors)) > 1}
            for step, tests in frontiers.items()
        }


def argument_of(thing: Thing) -> int | None:
    """The argument that a thing is, or that points to it."""
    name = str(thing).lstrip("*")
    return int(name[3:]) if name.startswith("arg") and name[3:].isdecimal() else None


def _merged(all_targets: Iterable[dict[Thing, int | None]]) -> dict[Thing, int | None]:
    merged: dict[Thing, int | None] = {}
    for targets in all_targets:
        for thing, offset in targets.items():
            merged[thing] = offset if merged.get(thing, offset) == offset else None
    return merged
