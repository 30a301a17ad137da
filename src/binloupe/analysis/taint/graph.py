"""Asks backwards, from sinks, where data comes from, and keeps the answers as a graph.

Each question is asked once. What a callee takes from its arguments for one of its outputs is worked out once too, and
applied at each call, so that data leaves a function the way that it came in.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple, Protocol

from msgspec import Struct, structs

from binloupe.analysis.dataflow.places import (
    ANYWHERE,
    DEEPEST,
    GLOBALS,
    RETURNED,
    VALUE,
    Place,
    Pointer,
    argument_of,
)
from binloupe.analysis.taint.origins import Origin, Origins, origins_of
from binloupe.analysis.taint.summary import NONE, Argument, Call, Grade, Summary
from binloupe.model.flow import UNNAMED

ANY_TIME = -1
_MOST_PLACES = 200


class Kind(IntEnum):
    VALUE = 0
    CONTENTS = 1
    """Of a place, with the stores that reach some step."""
    OUTPUT = 2
    """Of a place, when the function returns."""
    ENTRY = 3
    GLOBAL = 4
    SOURCE = 5
    UNKNOWN = 6
    FUNCTION = 7
    """The address of one."""


_INSIDE = (Kind.CONTENTS, Kind.OUTPUT)


class Node(Struct, frozen=True, gc=False, cache_hash=True):
    kind: Kind
    function: int
    subject: Place | int | str
    grade: int = 0
    when: int = 0
    """For contents, the number of the mask."""


class Way(IntEnum):
    """How data moves along an edge."""

    WITHIN = 0
    INTO_CALLEE = 1
    OUT_OF_CALLEE = 2
    THROUGH_GLOBAL = 3
    THROUGH_CALLEE = 4


class Edge(Struct, frozen=True, gc=False):
    origin: int
    user: int
    way: Way = Way.WITHIN
    step: int = NONE
    """Of a copy or a call. It is the caller's."""
    detail: tuple[int, ...] = ()
    """Into a callee, the number of the call. Through one, the nodes at which data enters and leaves."""


class Whole(Protocol):
    """The program. Where it has yet to load or work out an answer, it raises `Pending`."""

    label: Callable[[int], str]
    is_constant: Callable[[int], bool]
    may_change: Callable[[int, Place], bool]

    def summary(self, addr: int) -> Summary | None: ...

    def callees(self, summary: Summary, call: int) -> list[int]: ...

    def callers(self, addr: int) -> list[tuple[Summary, int]]: ...

    def indirect_callers(self, addr: int) -> list[tuple[Summary, int]]: ...

    def users(self, place: Place) -> list[Summary]: ...

    def initial_pointers(self, place: Place) -> list[Pointer]: ...

    def is_function(self, addr: int) -> bool: ...

    def is_main(self, addr: int) -> bool: ...

    def source_at(self, addr: int, place: Place) -> str: ...


class Budget(NamedTuple):
    """In questions and edges."""

    in_all: int
    each: int
    """For the memory that one function touches."""


class Pending(Exception):
    pass


_Job = tuple[Callable[..., object], int, tuple[object, ...]]


class _Return(NamedTuple):
    user: int
    summary: Summary
    call: int


class Graph:
    def __init__(self, whole: Whole, depth: int | None, budget: Budget, check: Callable[[], object]) -> None:
        self._whole, self._depth, self._budget, self._check = whole, depth, budget, check
        self.nodes: list[Node] = []
        self.users: list[list[Edge]] = []
        self.origins: list[list[Edge]] = []
        self.was_cut = False
        """Whether something lay past the depth."""
        self.gave_up_at: int | None = None
        """The number of calls from a sink at which the budget ran out."""
        self.crowded: set[int] = set()
        """The functions that were asked about too many places."""
        self.inside: dict[int, dict[int, Edge | None]] = {}
        """For each output, the nodes of its function that it comes from, each with its edge towards the output."""
        self._numbers: dict[Node, int] = {}
        self._hops: list[int] = []
        self._work: dict[int, deque[_Job]] = defaultdict(deque)
        """By the number of calls from a sink, so that a search that is cut short has done the nearest."""
        self._parked: list[tuple[int, _Job]] = []
        self._origins: dict[tuple[int, Place], Origins] = {}
        self._alike: dict[tuple[int, Place, int, int], Node] = {}
        self._effort = 0
        self._spent: Counter[int] = Counter()
        self._outputs: dict[int, list[int]] = defaultdict(list)
        self._entries: dict[int, list[int]] = defaultdict(list)
        self._returns: dict[int, list[_Return]] = defaultdict(list)
        self._free: set[int] = set()
        self._asked: dict[tuple[int, Kind], int] = defaultdict(int)

    def ask(self, function: int, value: int, grade: int) -> int:
        node = self._node(Node(Kind.VALUE, function, value, grade), 0)
        self._set_free(node)
        return node

    def run(self) -> bool:
        """Does all that it can. True if some work waits for the program to load more."""
        for hops, job in self._parked:
            self._work[hops].append(job)
        self._parked = []
        while self._work:
            jobs = self._work[hops := min(self._work)]
            while jobs:
                self._check()
                if self._effort > self._budget.in_all:
                    self.gave_up_at = hops if self.gave_up_at is None else self.gave_up_at
                    return False
                method, number, arguments = job = jobs.popleft()
                function, before = self.nodes[number].function, self._effort
                # A walk of a tree can ask about its members without end, and must not starve the rest.
                if self._spent[function] > self._budget.each and self.nodes[number].kind in _INSIDE:
                    self.crowded.add(function)
                    continue
                try:
                    method(number, *arguments)
                except Pending:
                    self._parked.append((hops, job))
                self._spent[function] += (self._effort - before) * (self.nodes[number].kind in _INSIDE)
            del self._work[hops]
        return bool(self._parked)

    def _later(self, number: int, method: Callable[..., object], *arguments: object) -> None:
        self._effort += 1
        self._work[self._hops[number]].append((method, number, arguments))

    # Nodes and edges

    def _node(self, node: Node, hops: int) -> int:
        if (number := self._numbers.get(node)) is None:
            number = self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
            self.users.append([])
            self.origins.append([])
            self._hops.append(hops)
            if node.kind == Kind.OUTPUT:
                self.inside[number] = {number: None}
                self._outputs[number].append(number)
            if node.kind < Kind.SOURCE:
                self._later(number, self._expand)
        return number

    def _link(self, origin: Node, user: int, way: Way = Way.WITHIN, step: int = NONE, *detail: int) -> int:
        hops = self._hops[user] + (way not in (Way.WITHIN, Way.THROUGH_CALLEE))
        self._effort += 1
        edge = Edge(self._node(origin, hops), user, way, step, detail)
        self.users[edge.origin].append(edge)
        self.origins[user].append(edge)
        if way == Way.THROUGH_GLOBAL or (user in self._free and way != Way.OUT_OF_CALLEE):
            self._set_free(edge.origin)
        if way in (Way.WITHIN, Way.THROUGH_CALLEE):
            for output in self._outputs.get(user, ())[:]:
                self._reach(output, edge)
        return edge.origin

    def _set_free(self, first: int) -> None:
        """A free node is not under any call, so its function's arguments may come from every caller."""
        waiting = [first]
        while waiting:
            if (number := waiting.pop()) not in self._free:
                self._free.add(number)
                waiting += [edge.origin for edge in self.origins[number] if edge.way != Way.OUT_OF_CALLEE]
                if self.nodes[number].kind == Kind.ENTRY:
                    self._later(number, self._ascend, True)
                    self._later(number, self._ascend, False)

    def _reach(self, output: int, first: Edge) -> None:
        inside, waiting = self.inside[output], deque([first])
        while waiting:
            edge = waiting.popleft()
            if edge.origin in inside or self.nodes[edge.origin].kind > Kind.ENTRY:
                continue
            inside[edge.origin] = edge
            self._outputs[edge.origin].append(output)
            waiting += [
                each for each in self.origins[edge.origin] if each.way in (Way.WITHIN, Way.THROUGH_CALLEE)
            ]
            if self.nodes[edge.origin].kind == Kind.ENTRY:
                self._entries[output].append(edge.origin)
                for back in self._returns[output]:
                    self._later(back.user, self._pass_through, output, edge.origin, back)

    def _may_hop(self, number: int) -> bool:
        is_within = self._depth is None or self._hops[number] < self._depth
        self.was_cut |= not is_within
        return is_within

    def _has_room(self, node: Node) -> bool:
        """Recursion can shift an offset without end."""
        if node not in self._numbers:
            self._asked[node.function, node.kind] += 1
            if self._asked[node.function, node.kind] > _MOST_PLACES:
                self.crowded.add(node.function)
                return False
        return True

    # Questions

    def _expand(self, number: int) -> None:
        node = self.nodes[number]
        if node.kind == Kind.GLOBAL:
            self._global(number, node)
        elif node.kind == Kind.ENTRY:
            assert isinstance(node.subject, Place)
            if node.grade != Grade.CODE and (source := self._whole.source_at(node.function, node.subject)):
                self._link(Node(Kind.SOURCE, 0, source), number)
        elif (summary := self._whole.summary(node.function)) is None:
            self._unknown(number, f"{self._whole.label(node.function)} could not be decompiled")
        elif node.kind == Kind.VALUE:
            self._value(number, node, summary)
        elif isinstance(node.subject, Place) and node.subject.root == RETURNED:
            for step, returned in summary.returns:
                for origin in self._given(summary, returned, node.subject, node.grade):
                    self._link(origin, number, Way.WITHIN, step)
        else:
            self._contents(number, node, summary)

    def _unknown(self, number: int, reason: str, step: int = NONE) -> None:
        if self.nodes[number].grade != Grade.CODE:
            self._link(Node(Kind.UNKNOWN, 0, reason), number, Way.WITHIN, step)

    def _value(self, number: int, node: Node, summary: Summary) -> None:
        assert isinstance(node.subject, int)
        value, grade = summary.values[node.subject], node.grade
        most = max(grade, Grade.RAW)
        for needed, used in value.uses:
            if needed <= most:
                self._link(Node(Kind.VALUE, node.function, used, grade), number)
        for needed, place in value.reads:
            if needed <= most:
                is_text = needed >= Grade.PARSED and place.path[-1].stride == 1
                self._link(self._in(summary, value.when, place, Grade.CHECKED if is_text else grade), number)
        for call in value.results:
            self._later(number, self._descend, summary, call, Place(RETURNED, (VALUE,)))
        for needed, source in value.sources:
            if needed <= grade:
                self._link(Node(Kind.SOURCE, 0, source), number)
        for function in value.functions if grade == Grade.CODE else ():
            self._link(Node(Kind.FUNCTION, 0, function), number)

    @staticmethod
    def _in(summary: Summary, when: int, place: Place, grade: int) -> Node:
        if place.path == (VALUE,) and place.root not in summary.spilled:
            return Node(Kind.ENTRY, summary.addr, place, grade)
        return Node(Kind.CONTENTS, summary.addr, place, grade, when)

    def _given(self, summary: Summary, given: Argument, place: Place, grade: int) -> Iterator[Node]:
        """What an argument or a result holds at a place that is told from the other side of the call."""
        if len(place.path) == 1:
            if given.value != NONE:
                yield Node(Kind.VALUE, summary.addr, given.value, grade)
        elif given.grade <= max(grade, Grade.RAW):
            for pointer in given.pointers:
                if len((there := pointer.at(*place.path[1:])).path) <= DEEPEST:
                    yield self._in(summary, given.when, there, grade)

    def _contents(self, number: int, node: Node, summary: Summary) -> None:
        assert isinstance(node.subject, Place)
        when = summary.at_exit if node.kind == Kind.OUTPUT else node.when
        if (key := (node.function, node.subject)) not in self._origins:
            self._origins[key] = origins_of(summary, node.subject, self._whole.may_change)
        aliases, relevant = self._origins[key]
        bits = relevant if when == ANY_TIME else relevant & int.from_bytes(summary.masks[when], "little")
        is_partial = node.kind == Kind.OUTPUT or when == ANY_TIME
        # At most points of a function, the same stores reach a place.
        if not is_partial and (same := self._alike.setdefault((*key, node.grade, bits), node)) is not node:
            self._link(same, number)
            return
        for place, origins, replaced, cleaned in aliases:
            # The asker goes on by itself to what the place held before this function ran.
            is_own = is_partial and place is aliases[0].place
            if place.root == GLOBALS and not is_own and bits & cleaned == cleaned:
                self._link_global(place, number, Way.THROUGH_GLOBAL)
                continue
            for origin in origins:
                if bits & origin.bit:
                    self._stored(number, summary, origin)
            if is_own or bits & replaced != replaced:
                continue
            if place.root == UNNAMED or argument_of(place.root) is not None:
                path = (VALUE, ANYWHERE) if place.root == UNNAMED else (VALUE, *place.path[1:])
                if self._has_room(
                    entry := Node(Kind.ENTRY, node.function, Place(place.root, path), node.grade)
                ):
                    self._link(entry, number)
            elif place.root in summary.results:
                returned = Place(RETURNED, place.path)
                self._later(number, self._descend, summary, summary.results[place.root], returned)

    def _stored(self, number: int, summary: Summary, origin: Origin) -> None:
        store, grade = origin.store, self.nodes[number].grade
        if origin.inner:
            self._later(number, self._descend, summary, store.call, origin.inner)
        elif origin.copied is None:
            self._link(Node(Kind.VALUE, summary.addr, origin.value, grade), number)
        elif self._has_room(copied := self._in(summary, store.when, origin.copied, grade)):
            self._link(copied, number, Way.WITHIN, store.step)

    def _descend(self, number: int, summary: Summary, index: int, place: Place) -> None:
        call, grade = summary.calls[index], self.nodes[number].grade
        if call.target is not None and grade == Grade.CODE:
            return
        if not (callees := self._whole.callees(summary, index)):
            reason = (
                "a call whose target is not known" if call.target is not None else f"{call.name} has no model"
            )
            self._unknown(number, reason, call.step)
        for callee in callees if self._may_hop(number) else ():
            if self._has_room(node := Node(Kind.OUTPUT, callee, place, grade)):
                output = self._link(node, number, Way.OUT_OF_CALLEE, call.step)
                self._returns[output].append(back := _Return(number, summary, index))
                for entry in self._entries[output]:
                    self._later(number, self._pass_through, output, entry, back)

    def _pass_through(self, number: int, output: int, entry: int, back: _Return) -> None:
        call, user = back.summary.calls[back.call], self.nodes[number]
        # A pointer that was only handed on or kept leads to what is there now, not to what was there at the call.
        edge = self.inside[output][entry]
        is_alias = edge is not None and edge.user == output and user.kind == Kind.CONTENTS
        for origin in self._arguments(back.summary, call, self.nodes[entry]):
            there = (
                structs.replace(origin, when=user.when)
                if is_alias and origin.kind == Kind.CONTENTS
                else origin
            )
            if there.kind != Kind.CONTENTS or self._has_room(there):
                self._link(there, number, Way.THROUGH_CALLEE, call.step, entry, output)

    def _arguments(self, caller: Summary, call: Call, entry: Node) -> Iterator[Node]:
        place = entry.subject
        assert isinstance(place, Place)
        if (position := argument_of(place.root)) is not None:
            for given in call.arguments[position : position + 1]:
                yield from self._given(caller, given, place, entry.grade)
        elif callee := self._whole.summary(entry.function):
            for given in call.arguments[callee.named :]:
                yield from self._given(caller, given, place, min(entry.grade, Grade.CHECKED))
                if entry.grade >= Grade.PARSED:
                    yield from self._given(caller, given, Place(place.root, (VALUE,)), entry.grade)

    def _ascend(self, number: int, is_direct: bool) -> None:
        node, whole = self.nodes[number], self._whole
        assert isinstance(node.subject, Place)
        if whole.is_main(node.function) or (node.grade == Grade.CODE and not is_direct):
            return
        sites = whole.callers(node.function) if is_direct else whole.indirect_callers(node.function)
        if not is_direct and not sites and not whole.callers(node.function):
            self._unknown(number, f"no caller of {whole.label(node.function)} is known")
        for caller, index in sites if sites and self._may_hop(number) else ():
            for origin in self._arguments(caller, caller.calls[index], node):
                self._link(origin, number, Way.INTO_CALLEE, caller.calls[index].step, index)

    def _link_global(self, place: Place, user: int, way: Way) -> None:
        start, grade = place.path[0].start, self.nodes[user].grade
        is_fixed = len(place.path) == 1 and grade != Grade.CODE and self._whole.is_constant(start)
        if not is_fixed and self._has_room(node := Node(Kind.GLOBAL, start, place, grade)):
            self._link(node, user, way)

    def _global(self, number: int, node: Node) -> None:
        place, whole = node.subject, self._whole
        assert isinstance(place, Place)
        if node.grade != Grade.CODE and (source := whole.source_at(0, place)):
            self._link(Node(Kind.SOURCE, 0, source), number)
            return
        users = whole.users(place)
        for user in users if users and self._may_hop(number) else ():
            self._link(self._in(user, ANY_TIME, place, node.grade), number, Way.THROUGH_GLOBAL)
        for pointer in (
            whole.initial_pointers(place) if len(place.path) > 1 or node.grade == Grade.CODE else ()
        ):
            if len(place.path) > 1:
                self._link_global(pointer.at(*place.path[1:]), number, Way.WITHIN)
            elif whole.is_function(pointer.offset):
                self._link(Node(Kind.FUNCTION, 0, pointer.offset), number)
