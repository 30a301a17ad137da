"""The global pointers that only ever hold one API. A false name costs more than a missing one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from binloupe.analysis.resolved_calls.fillers import LARGEST_TABLE, Fillers
from binloupe.analysis.resolved_calls.stores import Store, Stores
from binloupe.index.disassembler import decode
from binloupe.model.index import Reference, RefKind
from binloupe.model.resolved import Resolved
from binloupe.store.program import Program

_WIDEST_STORE = 64
_DISPLACEMENT = re.compile(r"[+#] ?(0x[0-9a-f]+|[1-9]\d*)\]")
_OFFSET_TABLES = (".got", "__got")


def resolved_pointers(program: Program) -> list[Resolved]:
    fillers, word = Fillers(program), program.memory.pointer_size
    stores, read = Stores(program, fillers), set[int]()
    by_slot: defaultdict[int, list[Store]] = defaultdict(list)
    uses: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)

    def take_in(part: int | None) -> bool:
        if part is None or (effects := stores.of(function := fillers.owner(part))) is None:
            return False
        if function not in read:
            read.add(function)
            for instruction, place in effects.loads:
                uses[place].add((instruction, RefKind.READ))
            for store in effects.stores:
                if isinstance(store.place, int):
                    uses[store.place].add((store.instruction, RefKind.WRITE))
                    for slot in range(store.place - store.place % word, store.place + store.size, word):
                        by_slot[slot] += [store] * bool(store.sources)
        return True

    for function in fillers.all():
        take_in(function)
    slots = [
        slot
        for slot, own in sorted(by_slot.items())
        if _only_api(slot, own) and fillers.is_variable(slot) and not program.memory.pointer(slot)
    ]
    # Whatever else may write one has a say too.
    through_tables = _table_users(program, fillers.tables, slots)
    slots = [slot for slot in slots if all(map(take_in, [*_writers(program, slot), *through_tables[slot]]))]
    return [
        replace(found, unindexed=tuple(_unindexed(program, slot, uses[slot])))
        for slot in slots
        if (found := _only_api(slot, by_slot[slot]))
    ]


def _unindexed(program: Program, slot: int, uses: set[tuple[int, int]]) -> Iterator[Reference]:
    indexed = {reference[0] for reference in program.references_to(slot)}
    for instruction, kind in sorted(uses):
        if instruction not in indexed and (function := program.function_at(instruction)):
            yield instruction, slot, int(kind), function.addr


def _table_users(program: Program, tables: list[int], slots: list[int]) -> defaultdict[int, list[int]]:
    """For each slot, the functions that take the address of a table before it, and hold the distance between them."""
    found: defaultdict[int, list[int]] = defaultdict(list)

    @cache
    def distances(part: int) -> set[int]:
        thumb = bool((function := program.function(part)) and function.thumb)
        return {
            int(number, 0)
            for block in program.blocks(part)
            for instruction in decode(
                program.memory, program.header.arch, block.start, block.end, thumb=thumb
            )
            for number in _DISPLACEMENT.findall(instruction.operands)
        }

    for table in tables:
        inside = [slot for slot in slots if 0 < slot - table < LARGEST_TABLE]
        for part in sorted(filter(None, _takers(program, table))) if inside else ():
            for slot in inside:
                found[slot] += [part] * (slot - table in distances(part))
    return found


def _only_api(slot: int, stores: list[Store]) -> Resolved | None:
    apis = {source and source.api for store in stores for source in store.sources}
    api = apis.pop() if len(apis) == 1 else None
    if not api or not isinstance(api, str) or any(s.place != slot for s in stores):
        return None
    first = min(stores, key=lambda store: store.instruction)
    means = min(source.means for source in first.sources if source)
    return Resolved(slot, api, f"filled from {means} at {first.instruction:#x}")


def _writers(program: Program, slot: int) -> list[int | None]:
    near = program.references_to(slot - _WIDEST_STORE + 1, slot + program.memory.pointer_size)
    found = _takers(program, slot) | {owner for _, _, kind, owner in near if kind == RefKind.WRITE}
    return sorted(found, key=lambda part: part or 0)


def _takers(program: Program, addr: int) -> set[int | None]:
    """The functions that take an address. None for data that holds it, which anyone may use."""
    found: set[int | None] = set()
    for source, _, kind, owner in program.references_to(addr):
        region = program.section_at(source)
        if owner is None and region and region.name in _OFFSET_TABLES:
            found.update(reference[3] for reference in program.references_to(source))
        elif kind == RefKind.ADDRESS:
            found.add(owner)
    return found
