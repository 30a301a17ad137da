"""Turns a solved graph into paths from input to sinks, each with its evidence, the most telling first."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from binloupe.analysis.dataflow.places import GLOBALS, Place
from binloupe.analysis.taint.evidence import NumberingAt, Obligation, Verdict, judge, obligation_of
from binloupe.analysis.taint.graph import Edge, Kind, Way
from binloupe.analysis.taint.linking import ARGV, ENVIRONMENT, Linker
from binloupe.analysis.taint.ranges import CHOICE, Ranges
from binloupe.analysis.taint.summary import LOAD, LOOP, MARKED, NONE, Grade, Sink
from binloupe.analysis.taint.text_checks import is_check
from binloupe.analysis.taint.trails import Trails, sources_in
from binloupe.library import effects
from binloupe.library.effects import plain_name
from binloupe.model.flow import ENTRY

Stop = tuple[int, int]
"""A function and a step in it."""
_MOST_CALLERS = 3
_OWN_USER = (
    ARGV,
    ENVIRONMENT,
    "getenv",
    "secure_getenv",
    "wgetenv",
    "GetCommandLine",
    "GetEnvironmentVariable",
)
_STREAMS = (
    "fgets",
    "fgets_chk",
    "getline",
    "getdelim",
    "getc",
    "fgetc",
    "getc_unlocked",
    "uflow",
    "fscanf",
    "fread",
)
_GRAVE = (MARKED, effects.COMMAND, effects.FORMAT, effects.SQL, effects.LIBRARY_PATH, effects.UNBOUNDED)


class Path(NamedTuple):
    source: str
    others: list[str]
    """Further inputs that reach the same place."""
    sink: Sink
    stops: list[Stop]
    through: dict[Stop, int]
    """For a stop that takes the data from a global, its address."""
    verdict: Verdict
    is_open: bool
    """It starts at something unknown, and `source` says what."""
    is_measure: bool
    """What arrives is the length of some input, not a number that the input gives."""
    is_repeat: bool = False
    """A more telling path ends at the same sink."""

    @property
    def rank(self) -> tuple[int, ...]:
        risk, verdict = self.sink.risk, self.verdict
        is_grave = risk in _GRAVE or (verdict.size is not None and self.sink.name != LOAD)
        gravity = (
            0 if is_grave else 3 if self.is_measure or risk == LOOP else 2 if risk == effects.FILE_PATH else 1
        )
        # A program does what its own user tells it to, so that is seldom a fault.
        is_own = _distance(self.source) == 2
        return (
            self.is_open,
            bool(verdict.safe),
            bool(verdict.guards or verdict.note),
            gravity + 2 * is_own + self.is_repeat,
            len(self.stops),
        )


def _distance(source: str) -> int:
    """From the network: 0 for what may come from there, 1 for a file, and 2 for what the program's user gives."""
    name = plain_name(source)
    return 2 if name in _OWN_USER else 1 if name in _STREAMS else 0


class Paths:
    def __init__(self, linker: Linker, numbering_at: NumberingAt, check: Callable[[], object]) -> None:
        self._linker, self._graph, self._summaries = linker, linker.graph, linker.summaries
        self._numbering_at, self._check = numbering_at, check
        sources = sources_in(self._graph, Kind.SOURCE)
        self._trails = {
            name: Trails(self._graph, [sources[name]], check)
            for name in sorted(sources, key=lambda n: (_distance(n), n))
        }
        self._unknown = Trails(self._graph, sources_in(self._graph, Kind.UNKNOWN).values(), check)

    def is_open(self, node: int) -> bool:
        """Whether no input is found for it, but something unknown is."""
        return self._unknown.reaches(node) and not any(
            trails.reaches(node) for trails in self._trails.values()
        )

    def is_tainted(self, node: int) -> bool:
        return any(trails.reaches(node) for trails in self._trails.values())

    def to(self, function: int, sink: Sink, node: int, *, each_source: bool) -> Iterator[Path]:
        numbering = self._numbering_at(function)
        if numbering and (obligation := obligation_of(numbering, sink)) is not None:
            found = self._from(sink, function, node, [], obligation, each_source, _MOST_CALLERS)
            # Of the calls of a wrapper that copies, those that show nothing of the destination are all alike.
            alike: set[tuple[str, str]] = set()
            for number, each in enumerate(sorted(found, key=lambda path: path.rank)):
                path = each._replace(is_repeat=number > 0)
                key = path.source * each_source, path.verdict.safe
                if obligation.destination is None or path.verdict.size is not None:
                    yield path
                elif key not in alike:
                    alike.add(key)
                    yield path

    def _measures(self, edge: Edge) -> bool:
        origin, user = self._graph.nodes[edge.origin], self._graph.nodes[edge.user]
        summary = self._summaries.get(user.function) if user.kind == Kind.VALUE else None
        reads = summary.values[user.subject].reads if summary and isinstance(user.subject, int) else []
        return (Grade.MEASURED, origin.subject) in reads

    def _from(
        self,
        sink: Sink,
        function: int,
        node: int,
        rest: list[Edge],
        obligation: Obligation,
        each_source: bool,
        depth: int,
    ) -> Iterator[Path]:
        """A wrapper's sink is judged at each of its calls, where the destination and the tests are."""
        self._check()
        reaching = [(name, trails) for name, trails in self._trails.items() if trails.reaches(node)]
        found = [
            (name, trails.to(node))
            for name, trails in reaching or [("", self._unknown)]
            if trails.reaches(node)
        ]
        found.sort(key=lambda each: (_distance(each[0]), len(each[1])))
        if not found:
            return
        verdict = judge(obligation, self._numbering_at)
        is_settled = verdict.safe and sink.risk != effects.ALLOCATION
        if depth and obligation.is_the_callers and not is_settled:
            entered = {name: _entered_at(edges) for name, edges in found}
            found = [(name, edges) for name, edges in found if entered[name] is None]
            legs = {
                edges[0].origin: edges
                for edges in reversed([*entered.values()])
                if edges is not None and edges
            }
            legs |= {node: []} if [] in entered.values() else {}
            sites: set[tuple[int, int]] = set()
            for entry, leg in legs.items():
                for edge in self._graph.origins[entry]:
                    site = self._graph.nodes[edge.origin].function, edge.step
                    is_wanted = (
                        self.is_tainted(edge.origin) if reaching else self._unknown.reaches(edge.origin)
                    )
                    if edge.way == Way.INTO_CALLEE and is_wanted and site not in sites:
                        sites.add(site)
                        if there := self._at_call(obligation, site[0], edge.detail[0]):
                            onward = [edge, *leg, *rest]
                            yield from self._from(
                                sink, site[0], edge.origin, onward, there, each_source, depth - 1
                            )
            verdict = self._for_any_caller(obligation, function, verdict) if found else verdict
        for name, edges in found if each_source else found[:1]:
            whole = list(self._unknown.opened([*edges, *rest]))
            guards = () if verdict.safe else (*self._guards_along([*edges, *rest], sink), *verdict.guards)
            yield Path(
                str(self._graph.nodes[edges[0].origin].subject),
                [] if each_source else [other for other, _ in found[1:]],
                sink,
                *self._stops(whole),
                verdict if verdict.safe else verdict._replace(guards=tuple(dict.fromkeys(guards))),
                not name,
                any(map(self._measures, whole)),
            )

    def _for_any_caller(self, obligation: Obligation, function: int, own: Verdict) -> Verdict:
        """The function gets the input itself, and only its destination from its callers."""
        if obligation.destination is None:
            return own
        there = (self._at_call(obligation, *site) for site in self._linker.all_calls(function))
        verdicts = [judge(each, self._numbering_at) if each else own for each in there]
        return min(verdicts, key=lambda each: (bool(each.safe), each.size is None), default=own)

    def _at_call(self, obligation: Obligation, addr: int, index: int) -> Obligation | None:
        numbering, summary = self._numbering_at(addr), self._summaries[addr]
        if numbering is None or summary is None:
            return None
        call = summary.calls[index]
        term = numbering.function.terms[call.step][call.term]
        # A thread's argument is not at its own position.
        return (
            obligation._replace(amounts=(), destination=None)
            if numbering.function.known(term)
            else obligation.at(numbering, call.step, term)
        )

    def _step_of(self, number: int) -> Stop | None:
        node = self._graph.nodes[number]
        if (
            node.kind == Kind.VALUE
            and isinstance(node.subject, int)
            and (summary := self._summaries[node.function])
        ):
            return node.function, summary.values[node.subject].step
        return (node.function, ENTRY) if node.kind == Kind.ENTRY else None

    def _stops(self, edges: list[Edge]) -> tuple[list[Stop], dict[Stop, int]]:
        nodes, stops, through, held_in = self._graph.nodes, list[Stop](), dict[Stop, int](), 0
        for edge in edges:
            held_in = nodes[edge.origin].function if nodes[edge.origin].kind == Kind.GLOBAL else held_in
            caller = nodes[edge.origin if edge.way == Way.INTO_CALLEE else edge.user].function
            for stop in filter(
                None, [(caller, edge.step) if edge.step != NONE else None, self._step_of(edge.user)]
            ):
                stops.append(stop)
                through |= {stop: held_in} if held_in > 0 else {}
                held_in = 0
        return stops, through

    def _guards_along(self, edges: list[Edge], sink: Sink) -> Iterator[Stop]:
        """The tests that the data has passed: of its size while it is a number, and of its characters as a text."""
        nodes, carried = self._graph.nodes, list[Place]()
        minds_text = sink.grade == Grade.RAW or sink.risk == MARKED
        for edge in edges:
            origin, user = nodes[edge.origin], nodes[edge.user]
            if edge.way not in (Way.WITHIN, Way.THROUGH_CALLEE) and edge.way != Way.INTO_CALLEE:
                carried = [place for place in carried if place.root == GLOBALS]
            carried += [origin.subject] if isinstance(origin.subject, Place) else []
            stop = (origin.function, edge.step) if edge.way == Way.INTO_CALLEE else self._step_of(edge.user)
            if stop and stop[1] != ENTRY and (numbering := self._numbering_at(stop[0])):
                tests = numbering.tests_at(stop[1])
                if minds_text:
                    yield from (test[2:] for test in tests if is_check(test, carried))
                summary = self._summaries[stop[0]]
                if (
                    user.kind == Kind.VALUE
                    and user.grade >= Grade.PARSED
                    and summary
                    and isinstance(user.subject, int)
                ):
                    ranges, term = (
                        Ranges(tests),
                        numbering.function.terms[stop[1]][summary.values[user.subject].term],
                    )
                    ranges.of(numbering.of(stop[1], term))
                    yield from (place for place in ranges.used if place != CHOICE)
            if edge.way == Way.INTO_CALLEE:
                carried = [place for place in carried if place.root == GLOBALS]


def _entered_at(edges: list[Edge]) -> list[Edge] | None:
    """The end of a trail from where it last came in through an argument, unless it came another way."""
    for position in reversed(range(len(edges))):
        if edges[position].way == Way.INTO_CALLEE:
            return edges[position + 1 :]
        if edges[position].way not in (Way.WITHIN, Way.THROUGH_CALLEE):
            break
    return None
