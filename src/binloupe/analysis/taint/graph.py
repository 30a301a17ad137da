"""Asks backwards, from sinks, where data comes from, and keeps the answers as a graph.

Each question is asked once. What a callee takes from its arguments for one of its outputs is worked out once too, and
applied at each call, so that data leaves a function the way that it came in.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple, Protocol

from binloupe.analysis.dataflow.places import (
    ANYWHERE,
    DEEPEST,
    GLOBALS,
    RETURNED,
    VALUE,
    Place,
    Pointer,
    argument_of,
    passed,
)
from binloupe.analysis.taint.summary import NONE, Argument, Call, Grade, Summary
from binloupe.model.flow import UNNAMED

ANY_TIME = -1
_MOST_ALIASES, _MOST_PLACES = 24, 200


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


class Node(NamedTuple):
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


class Edge(NamedTuple):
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

    def summary(self, addr: int) -> Summary | None: ...

    def callees(self, summary: Summary, call: int) -> list[int]: ...

    def callers(self, addr: int) -> list[tuple[Summary, int]]: ...

    def indirect_callers(self, addr: int) -> list[tuple[Summary, int]]: ...

    def users(self, place: Place) -> list[Summary]: ...

    def initial_pointers(self, place: Place) -> list[Pointer]: ...

    def is_function(self, addr: int) -> bool: ...

    def is_main(self, addr: int) -> bool: ...

    def source_at(self, addr: int, place: Place) -> str: ...


class Pending(Exception):
    pass


class _Return(NamedTuple):
    user: int
    summary: Summary
    call: int


class Graph:
    def __init__(self, whole: Whole, depth: int | None, check: Callable[[], object]) -> None:
        self._whole, self._depth, self._check = whole, depth, check
        self.nodes: list[Node] = []
        self.users: list[list[Edge]] = []
        self.origins: list[list[Edge]] = []
        self.was_cut = False
        """Whether something lay past the depth."""
        self.crowded: set[int] = set()
        """The functions that were asked about too many places."""
        self.inside: dict[int, dict[int, Edge | None]] = {}
        """For each output, the nodes of its function that it comes from, each with its edge towards the output."""
        self._numbers: dict[Node, int] = {}
        self._hops: list[int] = []
        self._work: deque[Callable[[], object]] = deque()
        self._parked: list[Callable[[], object]] = []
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
        self._work += self._parked
        self._parked = []
        while self._work:
            self._check()
            try:
                (job := self._work.popleft())()
            except Pending:
                self._parked.append(job)
        return bool(self._parked)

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
                self._work.append(partial(self._expand, number))
        return number

    def _link(self, origin: Node, user: int, way: Way = Way.WITHIN, step: int = NONE, *detail: int) -> int:
        hops = self._hops[user] + (way not in (Way.WITHIN, Way.THROUGH_CALLEE))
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
                    self._work += [partial(self._ascend, number, is_direct) for is_direct in (True, False)]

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
                self._work += [
                    partial(self._pass_through, output, edge.origin, r) for r in self._returns[output]
                ]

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
            self._work.append(partial(self._descend, number, summary, call, Place(RETURNED, (VALUE,))))
        for needed, source in value.sources:
            if needed <= grade:
                self._link(Node(Kind.SOURCE, 0, source), number)
        for function in value.functions if grade == Grade.CODE else ():
            self._link(Node(Kind.FUNCTION, 0, function), number)

    @staticmethod
    def _in(summary: Summary, when: int, place: Place, grade: int) -> Node:
        if (
            place.path == (VALUE,)
            and place.root not in summary.held
            and all(s.place.root != place.root for s in summary.stores)
        ):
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
        bits = -1 if when == ANY_TIME else int.from_bytes(summary.masks[when], "little")
        for place in _aliases(summary, node.subject):
            is_own = place is node.subject and (node.kind == Kind.OUTPUT or when == ANY_TIME)
            replaced = (
                is_clean
                for n, (other, is_clean) in enumerate(summary.replaced, len(summary.stores))
                if not bits >> n & 1 and other.covers(place)
            )
            gone = list(replaced)
            if place.root == GLOBALS and not is_own and not any(gone):
                self._link_global(place, number, Way.THROUGH_GLOBAL)
                continue
            for n, store in enumerate(summary.stores):
                if store.place.root == place.root and bits >> n & 1 and store.place.leads_to(place):
                    self._stored(number, summary, n, place)
            if is_own or gone:
                continue
            if place.root == UNNAMED or argument_of(place.root) is not None:
                path = (VALUE, ANYWHERE) if place.root == UNNAMED else (VALUE, *place.path[1:])
                if self._has_room(
                    entry := Node(Kind.ENTRY, node.function, Place(place.root, path), node.grade)
                ):
                    self._link(entry, number)
            elif place.root in summary.results:
                returned = Place(RETURNED, place.path)
                self._work.append(
                    partial(self._descend, number, summary, summary.results[place.root], returned)
                )

    def _stored(self, number: int, summary: Summary, n: int, place: Place) -> None:
        store, grade = summary.stores[n], self.nodes[number].grade
        if store.value != NONE and len(store.place.path) == len(place.path):
            self._link(Node(Kind.VALUE, summary.addr, store.value, grade), number)
        if store.pointer and (store.copied or store.call != NONE):
            spans = store.pointer.within(place)
            for source in store.copied:
                there = source.at(*spans)
                if len(there.path) <= DEEPEST and self._has_room(
                    origin := self._in(summary, store.when, there, grade)
                ):
                    self._link(origin, number, Way.WITHIN, store.step)
            if store.call != NONE and len(store.way) + len(spans) < DEEPEST:
                inner = passed(store.argument, *store.way, *spans)
                self._work.append(partial(self._descend, number, summary, store.call, inner))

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
                self._work += [
                    partial(self._pass_through, output, entry, back) for entry in self._entries[output]
                ]

    def _pass_through(self, output: int, entry: int, back: _Return) -> None:
        call, user = back.summary.calls[back.call], self.nodes[back.user]
        # A pointer that was only handed on or kept leads to what is there now, not to what was there at the call.
        edge = self.inside[output][entry]
        is_alias = edge is not None and edge.user == output and user.kind == Kind.CONTENTS
        for origin in self._arguments(back.summary, call, self.nodes[entry]):
            there = origin._replace(when=user.when) if is_alias and origin.kind == Kind.CONTENTS else origin
            if there.kind != Kind.CONTENTS or self._has_room(there):
                self._link(there, back.user, Way.THROUGH_CALLEE, call.step, entry, output)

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


def _aliases(summary: Summary, place: Place) -> Iterable[Place]:
    """It, and where it is by each pointer that the function stores on the way to it."""
    found = [place]
    for each in found:
        for holder, pointers in summary.held.get(each.root, ()):
            if (depth := len(holder.path)) < len(each.path) and holder.leads_to(each):
                for there in (pointer.at(*each.path[depth:]) for pointer in pointers):
                    if len(found) < _MOST_ALIASES and len(there.path) <= DEEPEST and there not in found:
                        found.append(there)
    return found
