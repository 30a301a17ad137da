"""Names for unnamed functions, from named ones in the corpus.

Instructions alone do not tell a function from its twins, so each candidate is also judged by its strings, by
the names that its callees get, by what its callers call in that place, and by where its neighbours came from.
Each round of that starts from the names that the last was sure of.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec import structs

from binloupe.model.corpus import Sketched
from binloupe.store.annotations.database import AnnotationDatabase
from binloupe.store.corpus.queries import File, Found, Queries
from binloupe.store.folders import folders

_ROUNDS = 5
_LEAST_LIKENESS = 0.4
_MOST_BODIES, _MOST_TWINS = 6, 60
_SURE = 0.6
_NEIGHBOURS, _PADDING = 4, 32


class Offer(NamedTuple):
    name: str
    confidence: float
    evidence: str
    source: Found


class _Candidate(NamedTuple):
    found: Found
    own_score: float
    is_exact: bool


def learnt_names(queries: Queries) -> dict[int, dict[int, str]]:
    """The names that the user has given in files of the corpus, by file and address."""
    files = (
        (path, queries.with_hash(path.stem)) for path in (folders().data / "annotations").glob("*.sqlite")
    )
    return {
        file.id: {addr: name for addr, _, name in AnnotationDatabase(path).current().all("name")}
        for path, file in files
        if file
    }


def with_learnt_names(found: Found, learnt: Mapping[int, Mapping[int, str]]) -> Found:
    if not (given := learnt.get(found.file.id)):
        return found
    context = found.context
    calls, others = (
        [(a, given.get(a or -1, name)) for a, name in uses] for uses in (context.calls, context.others)
    )
    names = [given[found.addr]] if found.addr in given else context.names
    return found._replace(context=structs.replace(context, names=names, calls=calls, others=others))


class Namer:
    def __init__(self, queries: Queries, own: File | None, check: Callable[[], object]) -> None:
        self._queries, self._own, self._check = queries, own, check
        self._learnt = learnt_names(queries)
        self._twins: dict[int, list[Found]] = {}

    def _named(self, body: int) -> list[Found]:
        if body not in self._twins:
            stored = self._queries.functions_with(body, _MOST_TWINS, self._learnt)
            found = (with_learnt_names(each, self._learnt) for each in stored if each.file != self._own)
            self._twins[body] = [each for each in found if each.context.names]
        return self._twins[body]

    def _candidates(self, function: Sketched) -> Iterator[_Candidate]:
        self._check()
        length = function.instructions / (function.instructions + 8)
        strings = set(function.context.strings)
        for share, is_exact, body in self._queries.bodies_like(function, _LEAST_LIKENESS, _MOST_BODIES):
            for found in self._named(body):
                score = length * (1.2 if is_exact else 1.4 * (share - 0.3))
                if either := strings.union(found.context.strings):
                    shared = len(strings.intersection(found.context.strings))
                    score += 0.5 * (2 * shared - len(either)) / (len(either) + 0.5)
                yield _Candidate(found, score, is_exact)

    def offers(self, functions: list[Sketched], known: Mapping[int, list[str]]) -> dict[int, Offer]:
        """`known` has the names of the functions that need none."""
        candidates = {function.addr: list(self._candidates(function)) for function in functions}
        offers: dict[int, Offer] = {}
        votes: dict[int, dict[str, list[Found]]] = {}
        for _ in range(_ROUNDS):
            self._check()
            names = {a: [o.name, *o.source.context.names] for a, o in offers.items() if o.confidence >= _SURE}
            names |= known
            sure = {
                a: o.source for a, o in offers.items() if o.confidence >= _SURE and o.evidence != "callers"
            }
            offers, new_votes = {}, defaultdict[int, dict[str, list[Found]]](lambda: defaultdict(list))
            for position, function in enumerate(functions):
                near = functions[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS + 1]
                beside = [
                    (function.addr - f.addr, sure[f.addr])
                    for f in near
                    if f is not function and f.addr in sure
                ]
                offer, chosen = _choose(
                    function, candidates[function.addr], names, votes.get(function.addr, {}), beside
                )
                if offer:
                    offers[function.addr] = offer
                if offer and chosen and offer.confidence >= _SURE:
                    ours, theirs = function.context.calls, chosen.found.context.calls
                    if len(ours) == len(theirs):
                        for addr, name in {(a, name) for (a, _), (_, name) in zip(ours, theirs, strict=True)}:
                            if addr is not None and name:
                                new_votes[addr][name].append(chosen.found)
            votes = new_votes
        return _one_to_a_name({addr: offer for addr, offer in offers.items() if addr not in known})


def _choose(
    function: Sketched,
    candidates: list[_Candidate],
    names: Mapping[int, list[str]],
    votes: Mapping[str, list[Found]],
    beside: list[tuple[int, Found]],
) -> tuple[Offer | None, _Candidate | None]:
    uses = dict.fromkeys([*function.context.calls, *function.context.others])
    callees = [found for addr, name in uses if (found := [name] if addr is None else names.get(addr))]
    all_votes = sum(map(len, votes.values()))
    scored: dict[str, tuple[float, Offer, _Candidate | None]] = {}
    unclaimed = dict(votes)
    for candidate in candidates:
        context, score = candidate.found.context, candidate.own_score
        evidence = ["same code" if candidate.is_exact else "like code"]
        theirs = {name for _, name in (*context.calls, *context.others)}
        if callees and "" not in theirs:
            agreeing = sum(not theirs.isdisjoint(aliases) for aliases in callees)
            score += 0.6 * (2 * agreeing - len(callees)) / (len(callees) + 1)
            evidence += ["callees"] * (2 * agreeing > len(callees))
        mine = sum(len(votes.get(name, ())) for name in set(context.names))
        score += 0.7 * (2 * mine - all_votes) / (all_votes + 0.5)
        evidence += ["callers"] * bool(mine)
        if in_place := sum(_lies_beside(candidate.found, distance, other) for distance, other in beside):
            score += 0.5 * in_place / (in_place + 1)
            evidence.append("neighbours")
        for name in context.names:
            unclaimed.pop(name, None)
        # The same function in two libraries may be listed under either of its names.
        name = next((name for name in context.names if name in scored), context.names[0])
        if name not in scored or score > scored[name][0]:
            scored[name] = (score, Offer(name, 0, ", ".join(evidence), candidate.found), candidate)
    for name, callers in unclaimed.items():
        score = 0.35 + 0.7 * (2 * len(callers) - all_votes) / (all_votes + 0.5)
        source = callers[0]._replace(context=structs.replace(callers[0].context, names=[name]))
        scored[name] = (score, Offer(name, 0, "callers", source), None)
    if not scored:
        return None, None
    (best, offer, chosen), *rest = sorted(scored.values(), key=lambda entry: -entry[0])
    margin = best - max(rest[0][0], 0) if rest else best
    confidence = (1 - math.exp(-1.6 * max(best, 0))) * (1 - math.exp(-12 * max(margin, 0)))
    return offer._replace(confidence=confidence), chosen


def _lies_beside(found: Found, distance: int, other: Found) -> bool:
    """A linker keeps an object file's functions together, but for their padding."""
    is_together = (found.file.id, found.member) == (other.file.id, other.member)
    return is_together and abs(found.addr - other.addr - distance) < min(abs(distance), _PADDING)


def _one_to_a_name(offers: dict[int, Offer]) -> dict[int, Offer]:
    """A function that is only like the one that has its name is some other function."""
    best: dict[str, float] = defaultdict(float)
    for offer in offers.values():
        best[offer.name] = max(best[offer.name], offer.confidence)
    return {
        addr: offer
        for addr, offer in offers.items()
        if offer.confidence == best[offer.name] or offer.evidence.startswith("same code")
    }
