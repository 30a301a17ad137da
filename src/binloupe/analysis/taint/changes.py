"""What each function may change behind its arguments, so that a search enters only the callees that can matter."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from binloupe.analysis.dataflow.places import DEEPEST, Place, argument_of
from binloupe.analysis.taint.summary import NONE, Store, Summary

_MOST_CHANGES, _LONGEST_CHAIN = 64, 100


class Change(NamedTuple):
    place: Place
    is_deep: bool
    """It may put a pointer there, and so change what lies behind it too."""

    def affects(self, place: Place) -> bool:
        return self.place.leads_to(place) if self.is_deep else self.place.overlaps(place)


class Changes:
    def __init__(self, summaries: Callable[[Iterable[int]], list[Summary]]) -> None:
        self._summaries = summaries
        self._found: dict[int, dict[str, list[Change]]] = {}
        self._open: set[int] = set()

    def may_change(self, function: int, place: Place) -> bool:
        """A function that could not be read may change anything."""
        if function not in self._found:
            summaries = self._summaries([function])
            if not summaries:
                return True
            self._of(summaries[0])
        return any(change.affects(place) for change in self._found[function].get(place.root, ()))

    def _of(self, summary: Summary) -> dict[str, list[Change]]:
        """A recursive call is taken to change nothing more."""
        if summary.addr in self._open or len(self._open) > _LONGEST_CHAIN:
            return {}
        if summary.addr not in self._found:
            self._open.add(summary.addr)
            try:
                changes = dict.fromkeys(self._changes(summary))
            finally:
                self._open.remove(summary.addr)
            found: dict[str, list[Change]] = {}
            for change in sorted(changes, key=lambda change: len(change.place.path)):
                if len(own := found.setdefault(change.place.root, [])) < _MOST_CHANGES:
                    own.append(change)
                else:
                    own[-1] = Change(Place(change.place.root, change.place.path[:1]), True)
            self._found[summary.addr] = found
        return self._found[summary.addr]

    def _changes(self, summary: Summary) -> Iterator[Change]:
        stores = [
            s for s in summary.stores if argument_of(s.place.root) is not None and len(s.place.path) > 1
        ]
        called = {store.call: summary.calls[store.call].callee for store in stores if store.call != NONE}
        callees = {each.addr: each for each in self._summaries({a for a in called.values() if a is not None})}
        for root, held in summary.held.items():
            yield from (
                Change(place, True) for place, _ in held if argument_of(root) is not None and place.path[1:]
            )
        for store in stores:
            callee = callees.get(called.get(store.call) or NONE)
            if callee:
                yield from self._through(store, self._of(callee).get(f"arg{store.argument}", []))
            if store.value != NONE or store.copied or (store.call != NONE and not callee):
                yield Change(store.place, bool(store.copied))

    @staticmethod
    def _through(store: Store, changes: list[Change]) -> Iterator[Change]:
        depth = 1 + len(store.way)
        for place, is_deep in changes:
            if len(place.path) <= depth:
                yield from [Change(store.place, True)] * (is_deep and len(place.path) == 1)
            elif store.pointer and all(
                a.overlaps(b) for a, b in zip(store.way, place.path[1:], strict=False)
            ):
                there = store.pointer.at(*place.path[depth:])
                yield from [Change(there, is_deep)] * (len(there.path) <= DEEPEST)
