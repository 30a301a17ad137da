"""Traces the functions whose extents the file gives in two halves, one on each of two cores.

Such a function depends on others only through whether they return, and for that a callee in the other half is
followed only as far as its first return. Whatever the halves disagree on is traced again afterwards.
"""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from msgspec import Struct

from binloupe.index.blocks import Body
from binloupe.index.discovery import Discovery
from binloupe.index.forking import beside

_WORTH_A_FORK = 400_000
"""Bytes of code."""


class _Half(Struct):
    bodies: dict[int, Body]
    starts: list[tuple[int, str, bool]]
    cold: set[int]
    returning: set[int]
    noreturn: set[int]
    overturned: set[int]


def trace_in_halves(discovery: Discovery) -> None:
    context = discovery.context
    starts = context.starts
    sized = sorted(
        a for a, extent in starts.extents.items() if extent.end and a in starts and a not in starts.cold
    )
    sizes = list(accumulate(starts.extents[addr].end - addr for addr in sized))
    if not sizes or sizes[-1] < _WORTH_A_FORK:
        return
    middle = bisect_left(sizes, sizes[-1] // 2)
    lower, upper = sized[:middle], sized[middle:]
    cold = set(starts.cold)

    def upper_half(check_parent: Callable[[], None]) -> _Half:
        discovery.progress = lambda _: check_parent()
        discovery.trace_only(upper, set(lower))
        bodies = {addr: discovery.bodies[addr] for addr in upper}
        found = [(addr, source, addr in starts.thumb) for addr, source in starts.sources.items()]
        return _Half(
            bodies, found, starts.cold, context.processor.returning, context.noreturn, discovery.overturned
        )

    with beside(upper_half, _Half) as result:
        discovery.trace_only(lower, set(upper))
        half = result()
    if half is None:
        return
    for addr, source, thumb in half.starts:
        starts.add(addr, source, thumb)
    for addr in sorted(cold - half.cold):
        discovery.claim_as_function(addr)
    for addr, body in half.bodies.items():
        if all(part in starts.cold and context.parents.get(part, addr) == addr for part in body.fragments):
            context.parents |= dict.fromkeys(body.fragments, addr)
            discovery.keep(addr, body, addr in half.returning)
    discovery.overturned |= half.overturned | (half.returning & context.noreturn)
    discovery.overturned |= half.noreturn & context.processor.returning
