"""What each pointer of one function may point to, with no regard to the order of statements."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from math import gcd

from binloupe.analysis.dataflow.callees import INDIRECT, Callee
from binloupe.analysis.dataflow.objects import Frame, Globals
from binloupe.analysis.dataflow.places import (
    ANYWHERE,
    DEEPEST,
    FRAME,
    GLOBALS,
    VALUE,
    Place,
    Pointer,
    Span,
    argument_of,
    elements,
)
from binloupe.library.effects import EACH, HIDDEN, RESULT, Known
from binloupe.model.flow import UNNAMED, Flow, Term
from binloupe.model.pseudocode import Variable
from binloupe.store.program import Program

TOKEN_STATE = -16
"""The address that stands for where `strtok` keeps its place."""
_MOST_TARGETS, _MOST_ROUNDS, _MOST_VIEWS = 16, 8, 12


def number_of(term: Term) -> int | None:
    """A constant, as a signed number."""
    if term.op != "Const" or term.is_address or not isinstance(term.value, int):
        return None
    return term.value - (term.value >> term.bits - 1 << term.bits)


class PointsTo:
    def __init__(
        self,
        program: Program,
        objects: Globals,
        flow: Flow,
        variables: list[Variable],
        callees: dict[int, Callee],
        check: Callable[[], object],
    ) -> None:
        self.program, self.globals, self.flow, self.steps = program, objects, flow, flow.steps
        self.word, self.check = program.memory.pointer_size, check
        self.terms = [list(step.term.walk()) if step.term else [] for step in self.steps]
        every = [term for terms in self.terms for term in terms]
        self.calls = [(n, term) for n, terms in enumerate(self.terms) for term in terms if term.op == "Call"]
        self._assignments = [term for term in every if term.op == "Assign"]
        self._given: dict[object, list[Term]] = defaultdict(list)
        for target, value in (term.operands for term in self._assignments):
            self._given[target.value if target.op == "Local" else None].append(value)
        self._strides: dict[object, int] = {}
        self.pointed_at = {str(term.value) for term in every if term.op == "Address"}
        self._pointers = {variable.key for variable in variables if "*" in variable.type}
        self._callees = {id(call): self._find_callee(call, callees) for _, call in self.calls}
        self._known = {key: callee.known for key, callee in self._callees.items()}
        self.frame = self._frame(every, variables)
        self.stored: dict[str, dict[Place, list[Pointer]]] = defaultdict(dict)
        """By root, the pointers that the function puts in each place."""
        self._targets: dict[int, list[Pointer]] = {}
        self._follow()

    def _find_callee(self, call: Term, callees: dict[int, Callee]) -> Callee:
        target = call.operands[0]
        if (
            target.op == "Local"
            and argument_of(str(target.value)) is None
            and target.value not in self.pointed_at
        ):
            given = self._given[target.value]
            target = given[0] if len(given) == 1 else target
        addr = (target.operands[0] if target.op == "Load" else target).value
        is_named = (
            isinstance(addr, int) and addr in callees and (target.op != "Load" or not callees[addr].addr)
        )
        direct = callees[addr] if is_named and isinstance(addr, int) else INDIRECT
        return callees.get(-call.value, direct) if isinstance(call.value, int) else direct

    def callee(self, call: Term) -> Callee:
        return self._callees[id(call)]

    def known(self, call: Term) -> Known | None:
        return self._known[id(call)]

    def _frame(self, every: list[Term], variables: list[Variable]) -> Frame:
        written = {id(term.operands[0]): term.operands[0] for term in self._assignments}
        scalars = {term.value for term in written.values() if term.op == "Local"}
        scalars &= {term.value for term in every if term.op == "Local" and id(term) not in written}
        filled = []
        for _, call in self.calls:
            if (library := self.known(call)) and (length := self.length_of(call, library)):
                for argument in (call.operands[1 + n] for n in library.writes if 1 + n < len(call.operands)):
                    if (
                        argument.op == "Address"
                        and (start := self.flow.frame.get(str(argument.value))) is not None
                    ):
                        start += number_of(argument.operands[0]) or 0
                        filled.append(range(start, start + length))
        # An address that is only compared with is the end of something, not the start.
        compared = {id(operand) for term in every if term.op.startswith("Cmp") for operand in term.operands}
        starts = {str(term.value) for term in every if term.op == "Address" and id(term) not in compared}
        return Frame(self.flow.frame, variables, starts, set(map(str, scalars)), filled)

    @staticmethod
    def length_of(call: Term, library: Known) -> int | None:
        """What a call writes at most, if that is a constant."""
        length = library.unit
        for position in library.length:
            length *= max(
                (number_of(call.operands[1 + position]) or 0) if 1 + position < len(call.operands) else 0, 0
            )
        return length if library.length and length and not library.through else None

    # Places

    def variable(self, key: str, size: int) -> Place:
        start = self.flow.frame.get(key)
        return Place(key, (VALUE,)) if start is None else Place(FRAME, (Span(start, start + size),))

    def places(self, term: Term) -> list[Place]:
        """Where a `Local` or a `Load` may be."""
        size = max(term.bits // 8, 1)
        if term.op == "Local":
            return [self.variable(str(term.value), size)]
        return [pointer.at(Span(0, size)) for pointer in self.targets(term.operands[0])]

    def is_constant(self, place: Place) -> bool:
        return (
            place.root == GLOBALS and len(place.path) == 1 and self.globals.is_constant(place.path[0].start)
        )

    def contents(self, pointer: Term, span: Span = ANYWHERE) -> list[Place]:
        return [place for each in self.targets(pointer) if not self.is_constant(place := each.at(span))]

    def behind(self, pointers: list[Pointer], through: Iterable[int]) -> list[Pointer]:
        """Where a chain of pointers leads, given the index of each."""
        for index in through:
            span = elements(self.word) if index == EACH else Span(index * self.word, (index + 1) * self.word)
            pointers = _merged(self.held_in(pointer.at(span)) for pointer in pointers)
        return pointers

    def written_by(self, call: Term, library: Known, position: int) -> list[Pointer]:
        pointers = self.targets(call if position == RESULT else call.operands[1 + position])
        return self.behind(pointers, library.through)

    def views(self, argument: Term) -> list[tuple[tuple[Span, ...], Pointer]]:
        """All that a callee can reach from it by pointers that this function stored, each with the way there."""
        found: list[tuple[tuple[Span, ...], Pointer]] = [((), pointer) for pointer in self.targets(argument)]
        for way, pointer in found:
            whole = pointer.whole()
            for place, held in self.stored.get(whole.root, {}).items() if len(way) < DEEPEST - 2 else ():
                if len(found) < _MOST_VIEWS and whole.overlaps(place):
                    found += [((*way, *pointer.within(place)), each) for each in held]
        return [(way, pointer) for way, pointer in found if not self.is_constant(pointer.whole())]

    # Pointers

    def targets(self, term: Term) -> list[Pointer]:
        if (key := id(term)) not in self._targets:
            self._targets[key] = (
                self._find_targets(term) if term.bits == 8 * self.word or not term.bits else []
            )
        return self._targets[key]

    def _find_targets(self, term: Term) -> list[Pointer]:
        match term.op:
            case "Address" if isinstance(key := term.value, str):
                offset, start = number_of(term.operands[0]) or 0, self.flow.frame.get(key)
                if start is None or key == UNNAMED:
                    return [Pointer(Place(key, ()), offset, 0, None)]
                return [self.placed(FRAME, start + offset)]
            case "Const" if isinstance(term.value, int) and term.is_address:
                return [self.placed(GLOBALS, term.value)]
            case "Local" | "Load":
                return _merged(map(self.held_in, self.places(term)))
            case "Call":
                return self._returned(term)
            case "Alloca":
                return [Place(f"@alloca{self._allocas().index(id(term))}", (VALUE,)).pointee()]
            case "Add" | "Sub" | "And" | "Or":
                return self._displaced(term)
            case "Choose" | "Comma" | "Assign":
                return _merged(
                    map(self.targets, term.operands[1:] if term.op != "Comma" else term.operands[-1:])
                )
        return []

    def _allocas(self) -> list[int]:
        return [id(term) for terms in self.terms for term in terms if term.op == "Alloca"]

    def placed(self, root: str, offset: int) -> Pointer:
        return Pointer(
            Place(root, ()), offset, 0, (self.frame if root == FRAME else self.globals).end_of(offset)
        )

    def held_in(self, place: Place) -> list[Pointer]:
        """What was stored there and, in memory or an argument, what was there before."""
        stored = self.stored.get(place.root, {})
        found = [held for other, held in stored.items() if other.overlaps(place)]
        is_own = self._is_private(place) and argument_of(place.root) is None
        is_token = place.root == GLOBALS and place.path[0].start == TOKEN_STATE and found
        return _merged(
            [[place.pointee()] * (not is_own and not is_token and len(place.path) < DEEPEST), *found]
        )

    def _returned(self, call: Term) -> list[Pointer]:
        library, fresh = self.known(call), [Place(f"@{call.value}", (VALUE,)).pointee()]
        if library is None or len(call.operands) < 2 or RESULT in self.callee(call).marked("sanitiser"):
            return fresh
        if library.gives in ("parsed", "value") or (library.gives == "measure" and not library.aliases):
            return []
        kept = _merged(map(self.held_in, self._kept_in(call, library)))
        given = self.targets(call.operands[1]) if library.aliases else []
        if library.aliases and library.keeps is not None and number_of(call.operands[1]) is None:
            kept = []
        if library.writes or library.allocates:
            return _merged([given, fresh * (library.allocates or not library.aliases)])
        return [each.indexed(1) for each in _merged([given, kept])] if library.aliases or kept else fresh

    def _kept_in(self, call: Term, library: Known) -> list[Place]:
        word = Span(0, self.word)
        if library.keeps == HIDDEN:
            return [Pointer(Place(GLOBALS, ()), TOKEN_STATE, 0, 0).at(word)]
        is_given = library.keeps is not None and 1 + library.keeps < len(call.operands)
        return self.contents(call.operands[1 + (library.keeps or 0)], word) if is_given else []

    def _displaced(self, term: Term) -> list[Pointer]:
        left, right = term.operands
        if (step := number_of(right)) is not None:
            if term.op in ("And", "Or"):
                return self.targets(left) if -4096 <= step < (0 if term.op == "And" else 16) else []
            return [self._moved(each, step if term.op == "Add" else -step) for each in self.targets(left)]
        if term.op != "Add":
            # The difference of two pointers is a number.
            is_number = term.op != "Sub" or self._rank(right) > 1
            return [] if is_number else [self._indexed(each, 1) for each in self.targets(left)]
        # An index that came from outside looks like a pointer too, but a sum holds only one.
        ranks = self._rank(left), self._rank(right)
        pairs = [(left, right)] * (ranks[0] == max(ranks)) + [(right, left)] * (ranks[1] == max(ranks))
        return _merged(
            [
                self._indexed(self._moved(each, _added(index)), self._stride(index) or 1)
                for each in self.targets(base)
            ]
            for base, index in pairs
        )

    def _rank(self, term: Term) -> int:
        """How sure it is to be a pointer."""
        if not (found := self.targets(term)):
            return 0
        if all(not each.base.path for each in found):
            return 3
        while term.op in ("Add", "Sub") and term.operands[1].op == "Const":
            term = term.operands[0]
        return 2 if term.op == "Local" and term.value in self._pointers else 1

    def _moved(self, pointer: Pointer, step: int) -> Pointer:
        if pointer.limit is not None and not pointer.stride and step:
            return self.placed(pointer.base.root, pointer.offset + step)
        if pointer.stride == 1:
            return pointer
        return pointer._replace(offset=pointer.offset + step)

    def _indexed(self, pointer: Pointer, stride: int) -> Pointer:
        # A loop that counts from 1 starts just ahead of its array, and a table's second column is no table of its own.
        if pointer.limit is not None and not pointer.stride and pointer.limit - pointer.offset <= stride:
            pointer = pointer._replace(limit=self.placed(pointer.base.root, pointer.limit).limit)
        return pointer.indexed(stride)

    def _stride(self, index: Term) -> int:
        """What every value of an index is a multiple of, apart from a constant that is added last."""
        is_moved = index.op in ("Add", "Sub") and number_of(index.operands[1]) is not None
        return self._factor(index.operands[0] if is_moved else index)

    def _factor(self, term: Term) -> int:
        factor = number_of(term.operands[1]) if len(term.operands) == 2 else None
        if term.op == "Local" and argument_of(key := str(term.value)) is None and key not in self.pointed_at:
            if key not in self._strides:
                self._strides[key] = 0
                self._strides[key] = (
                    gcd(*map(self._factor, self._given[key])) if len(self._strides) < 200 else 1
                )
            return self._strides[key]
        if term.op in ("Mul", "Shl") and factor:
            return (self._factor(term.operands[0]) or 1) * (
                abs(factor) if term.op == "Mul" else 1 << factor % 16
            )
        if term.op in ("Add", "Sub", "Convert"):
            return gcd(*map(self._factor, term.operands))
        return 1 if (number := number_of(term)) is None else abs(number)

    def _follow(self) -> None:
        keeping = [(call, library) for _, call in self.calls if (library := self.known(call))]
        keeping = [
            (call, library) for call, library in keeping if library.keeps is not None and call.operands[1:]
        ]
        moves = [
            term.operands for term in reversed(self._assignments) if term.operands[0].bits == 8 * self.word
        ]
        for _ in range(_MOST_ROUNDS):
            self.check()
            changed = False
            for call, library in keeping:
                if library.aliases or library.gives:
                    kept = [each.indexed(1) for each in self.targets(call.operands[1])]
                    changed |= self._store(self._kept_in(call, library), kept)
            for target, value in moves:
                changed |= self._store(self.places(target), self.targets(value))
            self._targets.clear()
            if not changed:
                return

    def _is_private(self, place: Place) -> bool:
        """Whether it is a variable that no other code can reach."""
        is_in_frame = place.root == FRAME and len(place.path) == 1
        return self.frame.is_private(place.path[0].start) if is_in_frame else place.path == (VALUE,)

    def _is_placeholder(self, pointer: Pointer) -> bool:
        return pointer.base == Place(GLOBALS, ()) and self.globals.is_placeholder(pointer.offset)

    def _store(self, places: list[Place], pointers: list[Pointer]) -> bool:
        changed = False
        for place in places if pointers else ():
            before = self.stored[place.root].get(place, [])
            merged = _merged([before, pointers])
            if not self._is_private(place) or any(each.limit is None for each in merged):
                merged = [each for each in merged if not self._is_placeholder(each)]
            if merged != before:
                self.stored[place.root][place], changed = merged, True
        return changed


def _added(index: Term) -> int:
    step = number_of(index.operands[1]) if index.op in ("Add", "Sub") else None
    return 0 if step is None else step if index.op == "Add" else -step


def _merged(groups: Iterable[list[Pointer]]) -> list[Pointer]:
    """One pointer for each object. Past a limit, the later ones are dropped, which are the deeper ones."""
    merged: dict[tuple[Place, int | None], Pointer] = {}
    for group in groups:
        for pointer in group:
            if (other := merged.get(key := (pointer.base, pointer.limit))) is None:
                if len(merged) < _MOST_TARGETS:
                    merged[key] = pointer
            elif other != pointer:
                stride = gcd(other.stride, pointer.stride, other.offset - pointer.offset)
                offset = other.offset if stride == other.stride else min(other.offset, pointer.offset)
                merged[key] = Pointer(other.base, offset, stride, other.limit)
    return list(merged.values())
