"""What each statement of one function reads and writes, and which writes reach it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from binloupe.ir.graph import Dominators, in_order, predecessors_of
from binloupe.library.effects import Known, known
from binloupe.model.flow import ENTRY, EXIT, Flow, Term
from binloupe.model.pseudocode import Variable
from binloupe.model.resolved import Resolved
from binloupe.store.program import Program

Thing = str | int
"""A variable by its key, a global by its address, `*key` for what a variable points to at the entry, or
`@address` for what a call returns a pointer to."""
_DEEPEST_POINTER, _MOST_PARTS = 3, 32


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


ApiAt = Callable[[int], Resolved | None]


def callee_at(program: Program, addr: int, api_at: ApiAt) -> Callee:
    if pointer := api_at(addr):
        return Callee(pointer.api, None, known(pointer.api))
    for _ in range(4):
        if imported := program.import_slots.get(addr):
            return Callee(imported.name, None, known(imported.raw))
        if not (function := program.function(addr)) or function.target is None:
            break
        addr = function.target
    name = function and function.name
    return Callee(name or f"sub_{addr:x}", addr if function else None, known(name) if name else None)


class Function:
    def __init__(
        self,
        program: Program,
        addr: int,
        flow: Flow,
        variables: list[Variable],
        check: Callable[[], object],
        api_at: ApiAt,
    ) -> None:
        self.program, self.addr, self.flow, self.steps = program, addr, flow, flow.steps
        self._check, self._api_at = check, api_at
        self._terms = [list(step.term.walk()) if step.term else [] for step in self.steps]
        self.calls = [(n, term) for n, terms in enumerate(self._terms) for term in terms if term.op == "Call"]
        self._following = _following(variables)
        self._arrays = {variable.key for variable in variables if "[" in variable.type}
        every = [term for terms in self._terms for term in terms]
        written = {id(term.operands[0]) for term in every if term.op == "Assign"}
        self._read = {term.value for term in every if term.op == "Local" and id(term) not in written}
        self._pointed_at = {term.value for term in every if term.op == "Address"}
        self._later: dict[int, set[int]] = {}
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
        if target is None and (pointer := self._pointer_in(call.operands[0])) and self._api_at(pointer):
            target = pointer
        return (
            callee_at(self.program, target, self._api_at)
            if isinstance(target, int)
            else Callee("an indirect call", None, None)
        )

    def _pointer_in(self, term: Term) -> int | None:
        """The global that a value is read from, directly or by the only assignment of a variable."""
        if (
            term.op == "Local"
            and argument_of(term.value or "") is None
            and term.value not in self._pointed_at
        ):
            given = [t for terms in self._terms for t in terms if t.op == "Assign" and t.operands[0] == term]
            term = given[0].operands[1] if len(given) == 1 else term
        place = term.operands[0] if term.op == "Load" else None
        return place.value if place and place.op == "Const" and isinstance(place.value, int) else None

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
        places = []
        for thing, offset in self.targets(term.operands[0]).items():
            places.append(Place(thing, offset, size))
            if offset is None and thing not in self._arrays:
                # A loop that counts from 1 starts just ahead of its array.
                arrays = (key for key in self._following.get(thing, [])[:1] if key in self._arrays)
                places += map(Place, self._parts(thing) or arrays)
        return places

    def _parts(self, thing: Thing) -> list[str]:
        """The variables that may be the rest of an array or a structure on the stack."""
        return list(takewhile(lambda key: key not in self._pointed_at, self._following.get(thing, ())))

    def contents(self, pointer: Term, *, to_write: bool = False) -> list[Place]:
        """With `to_write`, all that a function which is not known may change."""
        things = [thing for thing in self.targets(pointer) if not self.is_constant(thing)]
        parts = (
            part
            for thing in things
            for part in self._parts(thing)
            # What is never read by name is only there to be read through a pointer.
            if part not in self._read or (to_write and thing not in self._arrays)
        )
        return [*map(Place, dict.fromkeys([*things, *parts]))]

    def beyond(self, pointer: Term) -> list[Place]:
        """What the pointers in its contents lead to, as in a list of a command's arguments."""
        held = (thing for place in self.contents(pointer) for thing in self._targets[place.thing])
        return [Place(thing) for thing in held if not self.is_constant(thing)]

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
                        places = self.contents(argument, to_write=library is None)
                        yield from (Write(step, place, term, position) for place in places)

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

    def _after(self, step: int) -> set[int]:
        if step not in self._later:
            self._check()
            found, waiting = set[int](), [step]
            while waiting:
                more = set(self.steps[waiting.pop()].successors) - found
                found |= more
                waiting += more
            self._later[step] = found
        return self._later[step]

    @cached_property
    def _escapes(self) -> dict[Thing, set[int]]:
        """For each thing, the steps that hand its address to other code, which may keep it."""
        found = defaultdict(set)
        for step, place, term, _ in self.writes:
            if term and term.op == "Call" and not self.callee(term).known:
                found[place.thing].add(step)
            elif term and term.op == "Assign" and str(place.thing)[0] in "*@0123456789":
                for thing in self.targets(term.operands[1]):
                    found[thing].add(step)
        return found

    def meddlers(self, write: Write, step: int) -> Iterator[Term]:
        """The calls between a write and a step that may change the variable through a pointer kept earlier."""
        escapes = self._escapes.get(write.place.thing, ()) if write.place.thing in self._pointed_at else ()
        for at, call in self.calls if escapes else ():
            is_between = at in self._after(write.step) and step in self._after(at)
            if is_between and not self.callee(call).known and any(at in self._after(e) for e in escapes):
                yield call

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


def _following(variables: list[Variable]) -> dict[Thing, list[str]]:
    """For each variable on the stack, those that come after it with no gap."""
    following: dict[Thing, list[str]] = {}
    starts: dict[int, list[str]] = defaultdict(list)
    stacked = [(v.stack_offset, v) for v in variables if v.stack_offset is not None and not v.argument]
    for offset, variable in sorted(stacked, key=lambda pair: -pair[0]):
        following[variable.key] = starts[offset + variable.size][:_MOST_PARTS]
        starts[offset] = list(dict.fromkeys([variable.key, *starts[offset], *following[variable.key]]))
    return following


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
