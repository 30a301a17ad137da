"""Where the contents of a place may come from inside one function, whatever the time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from binloupe.analysis.dataflow.places import DEEPEST, Place, passed
from binloupe.analysis.taint.summary import NONE, Store, Summary

_MOST_ALIASES = 16
MayChange = Callable[[int, Place], bool]


class Origin(NamedTuple):
    bit: int
    """Of the store, in a mask."""
    store: Store
    value: int = NONE
    copied: Place | None = None
    inner: Place | None = None
    """The place as the store's callee sees it."""


class Alias(NamedTuple):
    place: Place
    origins: list[Origin]
    replaced: int
    """The bits of which all are set while the place is as at the entry."""
    cleaned: int
    """Those of them that a sanitiser clears."""


class Origins(NamedTuple):
    aliases: list[Alias]
    """The place itself first."""
    bits: int
    """All that matter."""


def origins_of(summary: Summary, place: Place, may_change: MayChange) -> Origins:
    aliases, bits = [], 0
    for each in _aliases(summary, place):
        origins = list(_stored(summary, each, may_change))
        marks = [
            (1 << n, clean)
            for n, (p, clean) in enumerate(summary.replaced, len(summary.stores))
            if p.covers(each)
        ]
        aliases.append(
            Alias(each, origins, sum(bit for bit, _ in marks), sum(bit for bit, clean in marks if clean))
        )
        bits |= aliases[-1].replaced | sum({origin.bit for origin in origins})
    return Origins(aliases, bits)


def _aliases(summary: Summary, place: Place) -> list[Place]:
    """It, and where it is by each pointer that the function stores on the way to it."""
    found = [place]
    for each in found:
        for holder, pointers in summary.held.get(each.root, ()):
            if (depth := len(holder.path)) < len(each.path) and holder.leads_to(each):
                for there in (pointer.at(*each.path[depth:]) for pointer in pointers):
                    if len(found) == _MOST_ALIASES:
                        return found
                    if len(there.path) <= DEEPEST and there not in found:
                        found.append(there)
    return found


def _stored(summary: Summary, place: Place, may_change: MayChange) -> Iterator[Origin]:
    root = place.root
    for n, store in enumerate(summary.stores):
        if store.place.root != root or not store.place.leads_to(place):
            continue
        is_here = len(store.place.path) == len(place.path)
        if store.value != NONE and is_here:
            yield Origin(1 << n, store, store.value)
        if store.pointer and (store.copied or store.call != NONE):
            spans = store.pointer.within(place)
            copies = (source.at(*spans) for source in store.copied)
            yield from (Origin(1 << n, store, copied=there) for there in copies if len(there.path) <= DEEPEST)
            if store.call != NONE and len(store.way) + len(spans) < DEEPEST:
                call, inner = summary.calls[store.call], passed(store.argument, *store.way, *spans)
                if (
                    (is_here or call.target is not None)
                    if call.callee is None
                    else may_change(call.callee, inner)
                ):
                    yield Origin(1 << n, store, inner=inner)
