"""Pairs the functions of two builds, from the surest evidence to the weakest.

Each pair that is made is evidence for the functions around it: its callers, its callees and its neighbours
in the file. So the pairs spread outwards in rounds, and the bar is lowered only when a round finds little.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain

from binloupe.model.comparison import Comparison, Pair, Print

_RARE = 12
"""A trait that more unpaired functions than this have is no reason to compare two of them."""
_BARS = (3.2, 2.6, 2.1, 1.7, 1.45)
_MARGIN = 0.2
_FEWEST_TO_TRUST = 8
"""Instructions. Shorter functions are often the same by chance."""
_WIDEST_GAP = 24
_MOST_ROUNDS = 12


class _Side:
    """One build. Its functions go by their position in address order."""

    def __init__(self, prints: list[Print]) -> None:
        self.prints = prints
        self.position = {function.addr: n for n, function in enumerate(prints)}
        self.callees = [{self.position[u] for u in f.uses if u in self.position} for f in prints]
        self.callers: list[set[int]] = [set() for _ in prints]
        for caller, callees in enumerate(self.callees):
            for callee in callees:
                self.callers[callee].add(caller)
        self.shape = [frozenset(function.shape) for function in prints]
        self.numbers = [frozenset(function.numbers) for function in prints]
        self.texts = [frozenset(use for use in f.uses if isinstance(use, str)) for f in prints]
        self.slots = [frozenset(function.slots) for function in prints]
        self.partner: dict[int, int] = {}

    def unpaired(self) -> list[int]:
        return [n for n in range(len(self.prints)) if n not in self.partner]


def _overlap(a: frozenset[int], b: frozenset[int]) -> float:
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared) if shared else 0.0


class _Matcher:
    def __init__(self, old: list[Print], new: list[Print]) -> None:
        self.old, self.new = self.sides = _Side(old), _Side(new)
        self.evidence: dict[int, str] = {}
        self._content: dict[tuple[int, int], float] = {}
        counts = Counter[Hashable]()
        for side in self.sides:
            counts.update(chain.from_iterable(chain(side.texts, side.numbers, side.slots)))
        self._rarity = {trait: self._weight(count / 2) for trait, count in counts.items()}

    @staticmethod
    def _weight(holders: float) -> float:
        return 1 / (1 + math.log2(max(holders, 1)))

    def pair(self, a: int, b: int, evidence: str) -> None:
        self.old.partner[a], self.new.partner[b], self.evidence[a] = b, a, evidence

    def pair_unique(self, evidence: str, key: Callable[[_Side, int], Hashable]) -> None:
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for which, side in enumerate(self.sides):
            for n in side.unpaired():
                if value := key(side, n):
                    groups[value][which].append(n)
        for olds, news in groups.values():
            if len(olds) == len(news) == 1 and not self._names_disagree(olds[0], news[0]):
                self.pair(olds[0], news[0], evidence)

    def _names_disagree(self, a: int, b: int) -> bool:
        """A compiler's copies of a function have a suffix that changes from build to build."""
        first, second = self.old.prints[a].name, self.new.prints[b].name
        return bool(first and second) and first.partition(".")[0] != second.partition(".")[0]

    # Scoring

    def _agreement(self, shared: float, either: float) -> float:
        """Nears 1 as two functions share more traits. One that only either has counts a little against them."""
        return (shared - (either - shared) / 6) / (either + 0.6)

    def _traits(self, a: frozenset[Hashable], b: frozenset[Hashable]) -> float:
        weight = self._rarity.__getitem__
        return self._agreement(sum(map(weight, a & b)), sum(map(weight, a | b)))

    def _alike(self, a: int, b: int) -> float:
        if (a, b) not in self._content:
            old, new = self.sides
            first, second = old.prints[a], new.prints[b]
            sizes = sorted((first.instructions + 2, second.instructions + 2))
            score = 1.3 * _overlap(old.shape[a], new.shape[b]) + 0.4 * (sizes[0] / sizes[1] - 0.7)
            score += 0.8 * self._traits(old.numbers[a], new.numbers[b])
            score += 2.0 * self._traits(old.texts[a], new.texts[b])
            score += 2.0 * self._traits(old.slots[a], new.slots[b])
            score += 0.2 * (first.code == second.code)
            self._content[a, b] = -9.0 if self._names_disagree(a, b) else score
        return self._content[a, b]

    def _relations(self, which: int, n: int) -> dict[Hashable, float]:
        """Its paired callees and callers, by their place in the old build, each with its weight."""
        side, found = self.sides[which], dict[Hashable, float]()
        for sign, near, far in ((1, side.callees, side.callers), (-1, side.callers, side.callees)):
            for other in near[n]:
                if other in side.partner:
                    old = side.partner[other] if which else other
                    holders = len((self.old.callers if sign > 0 else self.old.callees)[old])
                    found[sign * (old + 1)] = self._weight(min(holders, len(far[other])))
        return found

    def _gaps(self) -> Iterator[tuple[int, int, float]]:
        """Linkers keep the order of the source, so what lies between the same two pairs is likely the same."""
        old, new = self.sides
        paired = [sorted(side.partner) for side in self.sides]

        def around(which: int, n: int) -> tuple[int, int]:
            at = bisect_left(paired[which], n)
            after = paired[which][at] if at < len(paired[which]) else len(self.sides[which].prints)
            return paired[which][at - 1] if at else -1, after

        partners = {-1: -1, len(old.prints): len(new.prints)} | old.partner
        for a in old.unpaired():
            found: dict[int, float] = defaultdict(float)
            for edge, step in zip(around(0, a), (1, -1), strict=True):
                distance = abs(a - edge)
                for steps in range(1, _WIDEST_GAP + 1):
                    b = partners[edge] + step * steps
                    if b in new.partner or not 0 <= b < len(new.prints):
                        break
                    found[b] += (0.2 + 0.25 * (steps == distance)) / (1 + 0.05 * distance)
            yield from ((a, b, bonus) for b, bonus in found.items())

    def spread(self, bar: float) -> int:
        """Pair the functions that are each other's best choice by a clear margin. Returns how many."""
        relations = [{n: self._relations(w, n) for n in side.unpaired()} for w, side in enumerate(self.sides)]
        holders: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for which, side in enumerate(self.sides):
            for n, related in relations[which].items():
                own = (("number", number) for number in side.numbers[n])
                for trait in chain(
                    related, side.texts[n], side.slots[n], own, [("code", side.prints[n].code)]
                ):
                    holders[trait][which].append(n)
        candidates = {
            (a, b): 0.0
            for olds, news in holders.values()
            if len(olds) * len(news) <= _RARE * _RARE // 2
            for a in olds
            for b in news
        } | {(a, b): bonus for a, b, bonus in self._gaps()}
        totals = [{n: sum(related.values()) for n, related in side.items()} for side in relations]
        best: tuple[dict[int, list[float]], ...] = tuple(defaultdict(lambda: [0.0, 0.0]) for _ in self.sides)
        scored = []
        for (a, b), bonus in candidates.items():
            first, second = relations[0][a], relations[1][b]
            shared = sum(map(first.__getitem__, first.keys() & second.keys()))
            context = bonus + 2.0 * self._agreement(shared, totals[0][a] + totals[1][b] - shared)
            if (score := self._alike(a, b) + context) > bar - _MARGIN:
                scored.append((score, a, b, context))
                for top in (best[0][a], best[1][b]):
                    top[:] = sorted((*top, score))[1:]
        count = len(self.evidence)
        for score, a, b, context in scored:
            if score >= bar and all(top[0] <= score - _MARGIN for top in (best[0][a], best[1][b])):
                self.pair(a, b, "neighbours" if context > score / 2 else "content")
        return len(self.evidence) - count

    def pair_twins(self) -> None:
        """Functions that nothing tells apart are paired in the order in which they lie."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for which, side in enumerate(self.sides):
            for n in side.unpaired():
                groups[side.prints[n].code, side.texts[n], frozenset(self._relations(which, n))][
                    which
                ].append(n)
        for olds, news in groups.values():
            for a, b in zip(olds, news, strict=True) if len(olds) == len(news) else ():
                if not self._names_disagree(a, b):
                    self.pair(a, b, "code")

    def differences(self, a: int, b: int) -> Iterator[str]:
        first, second = self.old.prints[a], self.new.prints[b]

        def calls(uses: Iterable[int | str], name: Callable[[int], object]) -> list[object]:
            return [name(u) if isinstance(u, int) else u for u in uses if str(u)[0] != '"']

        def strings(uses: Iterable[int | str]) -> list[str]:
            return [use for use in uses if isinstance(use, str) and use[0] == '"']

        if first.code != second.code:
            yield "code"
        elif len(first.data) == len(second.data) and any(
            one and other and one != other for one, other in zip(first.data, second.data, strict=True)
        ):
            yield "data"
        if strings(first.uses) != strings(second.uses):
            yield "strings"
        before = calls(first.uses, lambda addr: self.old.partner.get(self.old.position.get(addr, -1)))
        after = calls(
            second.uses, lambda addr: n if (n := self.new.position.get(addr)) in self.new.partner else None
        )
        if before != after:
            yield "calls"


def compare(old: list[Print], new: list[Print]) -> Comparison:
    matcher = _Matcher(old, new)
    matcher.pair_unique("symbol", lambda side, n: side.prints[n].name)
    matcher.pair_unique(
        "code",
        lambda side, n: (
            side.prints[n].instructions >= _FEWEST_TO_TRUST
            and (side.prints[n].code, side.texts[n], side.slots[n])
        ),
    )
    for bar in _BARS:
        for _ in range(_MOST_ROUNDS):
            if matcher.spread(bar) <= len(matcher.old.unpaired()) // 50:
                break
    matcher.pair_twins()
    pairs = [
        Pair(
            old[a].addr,
            new[b].addr,
            matcher.evidence[a],
            round(_overlap(matcher.old.shape[a], matcher.new.shape[b]), 2),
            list(matcher.differences(a, b)),
        )
        for a, b in sorted(matcher.old.partner.items())
    ]
    return Comparison(
        pairs, [old[n].addr for n in matcher.old.unpaired()], [new[n].addr for n in matcher.new.unpaired()]
    )
