"""Tells a static program's own code from its library's by where the linker put them, and ranks the library's."""

from bisect import bisect_left
from collections import Counter
from itertools import accumulate

from binloupe.model.index import RefKind
from binloupe.store.program import Program, StoredFunction

_MOST_CALLED, _MOST_INNER, _MOST_EARLY, _MOST_COLD = 500, 40, 60, 10
_FEWEST_CALLS, _ONE_WAY = 500, 100
_EVERYWHERE = 1 << 64


def library_range(program: Program, starter: int, main: int) -> range:
    """As a rule the library comes last, from its start-up code on. A linker that sorts by alignment can put it first,
    which shows as a place that many calls cross backwards, and hardly any forwards."""
    starts = [f.addr for f in program.functions(starter)]
    backward, forward, from_before = [0] * (len(starts) + 1), [0] * (len(starts) + 1), 0
    for _, target, kind, owner in program.references_from(0, _EVERYWHERE - 1):
        if kind != RefKind.CALL or owner is None or target < starter:
            continue
        if owner < starter:
            from_before += 1
            continue
        low, high = sorted((bisect_left(starts, owner), bisect_left(starts, target)))
        crossing = backward if target < owner else forward
        crossing[min(low + 1, len(starts))] += 1
        crossing[min(high + 1, len(starts))] -= 1
    scores = (b - _ONE_WAY * f for b, f in zip(accumulate(backward), accumulate(forward), strict=True))
    score, cut = max(zip(scores, starts, strict=False))
    if main > starter:
        return range(min(cut, main) if score > 0 else main)
    return range(cut) if score > max(from_before, _FEWEST_CALLS) else range(starter, _EVERYWHERE)


class Candidates:
    """Each list has first the functions that the program's own code calls most."""

    def __init__(self, program: Program, starter: int, main: int) -> None:
        functions = {f.addr: f for f in program.functions() if f.kind != "fragment" and f.addr != main}
        self.library = library = library_range(program, starter, main)
        self.stubs = {a for a, f in functions.items() if f.kind == "thunk" and f.target in program.resolvers}
        self.own_calls = own_calls = Counter(
            target
            for source, target, kind, owner in program.references_from(0, _EVERYWHERE - 1)
            if kind != RefKind.READ and target in functions and source not in library
            if owner not in self.stubs and owner not in (None, target)
        )
        ranked = sorted(
            functions.values(), key=lambda f: (-own_calls[f.addr], f.addr not in self.stubs, -f.refs)
        )
        inside = [
            f
            for f in ranked
            if f.addr in self.stubs or (f.addr in library and f.addr not in program.resolvers)
        ]
        self.called = [f for f in inside if own_calls[f.addr]][:_MOST_CALLED]
        self.inner = [f for f in inside if not own_calls[f.addr]][: len(self.stubs) + _MOST_INNER]
        """Those that only the library calls."""
        before = [f for f in ranked if f.addr < library.start and f.addr not in self.stubs and f.refs]
        self.early: list[StoredFunction] = [f for f in before if f.refs > own_calls[f.addr]][:_MOST_COLD]
        """What the library may have ahead of its start-up code: just before that, or among the cold code."""
        self.early += sorted(before, key=lambda f: -f.addr)[:_MOST_EARLY]
