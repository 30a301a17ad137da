"""Makes values of the stack slots that no pointer can reach. The others stay memory."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import NamedTuple

from binloupe.arch.record import Place
from binloupe.decompiler.work import PUSHED, Work
from binloupe.ir.ssa import Definitions
from binloupe.ir.values import Block, Value

RETURN_ADDRESS = "return address"
ENDLESS = 1 << 40
_MOST_ROUNDS = 3
_WIDEST_SLOT = 8
_MOST_PARTS = 256


class Access(NamedTuple):
    start: int
    end: int
    effect: Value


def slot_key(offset: int) -> str:
    return f"stack{offset:+#x}"


def direct_accesses(blocks: list[Block]) -> list[Access]:
    return [
        Access(effect.args[0].number, effect.args[0].number + (effect.size or effect.args[1].size), effect)
        for block in blocks
        for effect in block.effects
        if effect.op in ("Load", "Store") and effect.args[0].op == "Address"
    ]


def escapes(work: Work, ignored: Iterable[Value] = ()) -> set[int]:
    """The offsets whose address is used for anything but a load or a store there."""
    skipped = set(ignored)
    found = {arg.number for block in work.function.blocks for arg in block.args if arg.op == "Address"}
    for value in work.function.uses:
        for arg in value.args[1:] if value.op == "Load" or value.op == "Store" else value.args:
            if arg.op == "Address" and value not in skipped:
                found.add(arg.number)
    return found


def promote_slots(work: Work) -> None:
    """A pointer that was kept in a slot may turn out to be a plain address, so this goes on while it finds more."""
    if work.context.processor.return_address and sum(
        _drop_own_address(work, block) for block in work.function.blocks
    ):
        work.function.rewrite()
    if work.context.link and _drop_back_chain(work):
        work.function.rewrite()
    for _ in range(_MOST_ROUNDS):
        accesses = direct_accesses(work.function.blocks)
        _find_saves(work, accesses)
        _find_homes(work)
        work.memory = _reachable(work, accesses)
        work.memory += [(place.offset, place.offset + place.size) for place in work.saved]
        private = _private(work, accesses)
        if not private:
            break
        work.private += {access[:2] for access in private}
        _promote(work, private)
        if not work.memory:
            break
    for block in work.function.blocks:
        block.effects = [effect for effect in block.effects if not _is_idle(work, effect, block)]
    work.function.rewrite()


def _drop_back_chain(work: Work) -> bool:
    """PowerPC makes a frame by storing the stack pointer at the bottom of it."""
    accesses, entry = direct_accesses(work.function.blocks), work.builder.leaf("Address", 0)
    links = {a[:2]: a.effect for a in accesses if a.effect.about is PUSHED and a.effect.args[1:] == (entry,)}
    for start, end, effect in accesses:
        if effect.op == "Load" and (start, end) in links:
            effect.forward = entry
    for block in work.function.blocks if links else ():
        block.effects = [effect for effect in block.effects if effect not in links.values()]
    work.unset += [(store.addr, start, end - start) for (start, end), store in links.items()]
    return bool(links)


def _drop_own_address(work: Work, block: Block) -> bool:
    """Code learns where it is from a call that pushes its address, which then lies where variables will be."""
    changed = False
    for store, load in pairwise(list(block.effects)):
        if (
            store.op == "Store"
            and store.about is PUSHED
            and load.op == "Load"
            and load.args[0] is store.args[0]
        ):
            place, value = store.args
            if place.op == "Address" and value.op in ("Global", "Const") and load.size == value.size:
                block.effects.remove(store)
                work.unset.append((store.addr, place.number, value.size))
                load.forward, changed = value, True
    return changed


def _find_saves(work: Work, accesses: list[Access]) -> None:
    context, saved = work.context, set()
    for start, _, effect in accesses:
        value = effect.args[-1]
        if effect.op == "Store" and value.op == "Input" and value not in saved:
            cell = context.registers.cell_named(value.about.register)
            if (
                cell in context.preserved or (cell and cell is context.link)
            ) and cell not in context.registers.threads:
                saved.add(value)
                work.barriers.add(start)
        elif effect.op == "Store" and _packs_kept_flags(work, value):
            work.barriers.add(start)
    if context.processor.return_address:
        work.barriers.add(0)


def _packs_kept_flags(work: Work, value: Value) -> bool:
    """PowerPC saves the flags that a callee must keep as the bits of one word."""
    context = work.context
    waiting = [value] if value.op in ("Or", "Slice") and context.processor.whole else []
    for part in islice(waiting, _MOST_PARTS):
        if part.op == "Input" and part.size == 1:
            if context.registers.cell_named(part.about.register) in context.preserved:
                return True
        elif part.op not in ("Load", "Phi", "Result"):
            waiting += part.args
    return False


def _find_homes(work: Work) -> None:
    """Unoptimised code stores each argument and at once loads it again. No other object takes in such a slot."""
    stores: dict[Value, Value] = {}
    is_reloaded = False
    for effect in work.function.blocks[1].effects if work.function.blocks[1:] else ():
        if effect.op == "Store" and effect.args[0].op == "Address":
            source = effect.args[1].args[0] if effect.args[1].op == "Slice" else effect.args[1]
            if (
                source.op == "Input"
                and work.context.registers.cell_named(source.about.register) not in work.context.preserved
            ):
                stores[effect.args[0]] = source
        is_reloaded |= effect.op == "Load" and effect.args[0] in stores and effect.about is None
    homes, taken = {place.number for place in stores}, sorted(escapes(work)) if is_reloaded else []
    for offset in homes if taken else ():
        below = bisect_right(taken, offset) - 1
        if below >= 0 and taken[below] not in homes:
            work.barriers.add(offset)


def _reachable(work: Work, accesses: list[Access]) -> list[tuple[int, int]]:
    """An object runs upwards from its address, as far as the next saved register."""
    stored = [
        access for access in accesses if access.effect.op == "Store" and access.effect.args[1].op == "Address"
    ]
    loads = [access for access in accesses if access.effect.op == "Load"]
    unread = [access for access in stored if not _overlaps(access, loads)]
    starts = escapes(work, (access.effect for access in unread))
    ranges = _upwards(work, starts, accesses)
    if more := {access.effect.args[1].number for access in unread if _overlaps(access, ranges)}:
        ranges = _upwards(work, starts | more, accesses)
    if not starts:
        return ranges
    # What is only read, or only written, is reached from above: through the end of an array, or an index below zero.
    kinds = _Coverage(access for access in accesses if access.effect.op == "Store"), _Coverage(loads)
    barriers, inside = sorted([*work.barriers, 0]), _Coverage(ranges)
    for access in accesses:
        start, end, effect = access
        if (
            start < 0
            and not inside.meets(start, end)
            and effect.about is not PUSHED
            and start not in work.barriers
        ):
            limit = barriers[bisect_right(barriers, start)]
            is_alone = not kinds[effect.op == "Store"].meets(start, end) and effect.args[-1].op not in (
                "Input",
                "Address",
            )
            is_alone |= effect.op == "Load" and not kinds[0].meets(start, end)
            if (
                (is_alone or work.is_plain)
                and any(start < offset <= limit for offset in starts)
                and not _is_outgoing(work, start)
            ):
                ranges.append((start, end))
    return sorted(ranges)


def _is_outgoing(work: Work, offset: int) -> bool:
    """Near enough to the stack pointer at some call to be an argument that the callee ignores."""
    room = work.context.convention.first_stack + (8 if not work.context.integers else 2) * work.context.word
    return any(site.sp.op == "Address" and 0 <= offset - site.sp.number < room for site in work.sites)


def _upwards(work: Work, starts: set[int], accesses: list[Access]) -> list[tuple[int, int]]:
    context = work.context
    last = context.convention.integers[-1:]
    # Registers that are pushed first of all continue the arguments on the stack.
    runs_on = any(place.offset + place.size == 0 for place in work.saved) or any(
        a.end == 0 and a.effect.args[-1].op == "Input" and (a.effect.args[-1].about.register,) == last
        for a in accesses
    )
    barriers = sorted({*work.barriers, *([] if runs_on else [0]), ENDLESS})
    ranges: list[tuple[int, int]] = []
    for start in sorted(starts):
        if start not in work.barriers and not (ranges and start < ranges[-1][1]):
            ranges.append((start, barriers[bisect_right(barriers, start)]))
    return ranges


def _overlaps(access: Access, others: Iterable[tuple[int, int] | Access]) -> bool:
    return any(other[0] < access.end and access.start < other[1] for other in others)


class _Coverage:
    def __init__(self, ranges: Iterable[tuple[int, int] | Access]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for start, end in sorted({(found[0], found[1]) for found in ranges}):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(end, self._ends[-1])
            else:
                self._starts.append(start)
                self._ends.append(end)

    def meets(self, start: int, end: int) -> bool:
        position = bisect_right(self._starts, end - 1) - 1
        return position >= 0 and start < self._ends[position]


def _clusters(accesses: list[Access]) -> list[list[Access]]:
    """Those that overlap, however indirectly."""
    clusters: list[list[Access]] = []
    end = -ENDLESS
    for access in sorted(accesses, key=lambda access: access.start):
        if access.start >= end:
            clusters.append([])
        clusters[-1].append(access)
        end = max(end, access.end)
    return clusters


def _private(work: Work, accesses: list[Access]) -> list[Access]:
    memory, private = _Coverage(work.memory), []
    for cluster in _clusters(accesses):
        start, end = cluster[0].start, max(access.end for access in cluster)
        if not memory.meets(start, end) or _holds_table_base(work, cluster):
            private += cluster
        else:
            work.memory.append((start, end))
    return private


def _holds_table_base(work: Work, cluster: list[Access]) -> bool:
    """Position-independent code keeps the address of its offset table in a slot that is no variable of the source."""
    values = {access.effect.args[1] for access in cluster if access.effect.op == "Store"}
    if len(values) != 1 or (value := values.pop()).op != "Global":
        return False
    region = work.context.region(value.number)
    is_pointer = value.number == work.context.header.global_pointer
    return is_pointer or (region is not None and region.name.startswith(".got"))


def _slots(work: Work, private: list[Access]) -> list[tuple[int, int]]:
    """One for a cluster, unless that is wider than any value."""
    slots: list[tuple[int, int]] = []
    for cluster in _clusters(private):
        start, end = cluster[0].start, max(access.end for access in cluster)
        edges = {start, end}
        is_whole = any(access[:2] == (start, end) for access in cluster)
        if not is_whole or (end - start > _WIDEST_SLOT and any(access.start != start for access in cluster)):
            edges.update(edge for access in cluster for edge in access[:2])
        ordered = sorted(edges)
        slots += pairwise(ordered)
    return slots


def _promote(work: Work, private: list[Access]) -> None:
    b, blocks = work.builder, work.function.blocks
    slots = _slots(work, private)
    starts = [start for start, _ in slots]
    chosen = {access.effect: access for access in private}
    entry = {slot: _at_entry(work, *slot) for slot in slots}

    def covered(access: Access) -> list[tuple[int, int]]:
        return slots[bisect_right(starts, access.start) - 1 : bisect_right(starts, access.end - 1)]

    written: defaultdict[Block, set[tuple[int, int]]] = defaultdict(set)
    for block in blocks:
        written[block].update(
            slot for e in block.effects if e.op == "Store" and e in chosen for slot in covered(chosen[e])
        )
    known = Definitions[tuple[int, int]](
        blocks,
        b,
        lambda block, slot: slot in written[block],
        lambda block, slot: entry[slot] if block is blocks[0] else None,
    )
    variables = {
        access.start for access in private if access.effect.op == "Load" and access.effect.about is None
    }
    for block in blocks:
        for effect in block.effects:
            if not (access := chosen.get(effect)):
                continue
            b.addr, parts = effect.addr, []
            for slot in covered(access):
                start, end = max(slot[0], access.start), min(slot[1], access.end)
                within = b.turned(start - slot[0], end - start, slot[1] - slot[0])
                if effect.op == "Load":
                    parts.append(b.slice(known.inside(block, slot), within, end - start))
                    continue
                skip = b.turned(start - access.start, end - start, access.end - access.start)
                part = b.slice(effect.args[1], skip, end - start)
                is_whole = (start, end) == slot
                known.held[block][slot] = (
                    part if is_whole else b.insert(known.inside(block, slot), part, within)
                )
            if effect.op == "Store" and access.start in variables:
                work.function.homes.append((effect.args[1], slot_key(access.start), effect.addr))
            effect.forward = b.join(b.low_first(parts)) if parts else effect.args[1]
        known.finish(block)
    for block in blocks:
        for phi in block.phis:
            if isinstance(phi.about, tuple):
                work.function.homes.append((phi, slot_key(phi.about[0]), block.addr))
                phi.about = None
    work.function.rewrite()


def _at_entry(work: Work, start: int, end: int) -> Value:
    if start >= work.context.convention.first_stack:
        return work.input(Place("", end - start, start))
    if (start, end) == (0, work.context.processor.return_address):
        return work.input(Place(RETURN_ADDRESS, end))
    return work.builder.pinned("Undefined", end - start, (), slot_key(start))


def _is_idle(work: Work, effect: Value, block: Block) -> bool:
    """A store that only makes room on the stack, or that only touches a page of it."""
    if effect.op != "Store":
        return False
    place, value = effect.args
    if value.op == "Load":
        is_stack = any(
            part.op in ("Address", "Alloca")
            for part in (place, *place.args, *(place.args[0].args if place.args else ()))
        )
        return is_stack and value.args[0] is place and value.addr == effect.addr
    if place.op != "Address" or effect.about is not PUSHED:
        return False
    is_junk = value.op == "Undefined" or (value.op == "Input" and bool(value.about.register))
    is_junk &= not work.context.link or any(offset > place.number for offset in work.barriers)
    if is_junk:
        work.unset.append((effect.addr, place.number, value.size))
    return is_junk
