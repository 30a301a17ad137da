"""Names for C++'s type information, vtables and virtual functions."""

from collections.abc import Iterator

from binloupe.index.metadata import itanium_rtti, microsoft_rtti
from binloupe.index.metadata.data import Data, datum, function
from binloupe.model.image import Symbol
from binloupe.model.index import CxxClass, Index, Vtable

_MOST_ANCESTORS = 256


def add_classes(data: Data, index: Index) -> Iterator[Symbol]:
    index.classes = itanium_rtti.classes(data)
    if index.classes:
        _drop_construction_tables(data, index)
    if data.image.header.os == "windows":
        index.classes += microsoft_rtti.classes(data)
    bases = {each.name: each.bases for each in index.classes}
    named = {symbol.addr for symbol in data.image.symbols} if bases else set()
    uses: dict[int, list[tuple[Vtable, int]]] = {}
    for each in index.classes:
        yield datum(each.addr, f"{each.name}::typeinfo", each.size)
        ancestors = _ancestors(each, bases) if each.vtables else []
        for table in each.vtables:
            table.bases = ancestors
            # A symbol for it would be at its header.
            if table.addr - 2 * data.word not in named:
                yield datum(table.addr, f"{each.name}::vtable{_part(table)}", data.word * len(table.methods))
            for slot, addr in enumerate(table.methods):
                uses.setdefault(addr, []).append((table, slot))
    for addr, found in uses.items():
        table, slot = min(found, key=lambda use: (len(use[0].bases), use[0].offset))
        # Anything else is code that the linker has folded, or the stub for pure virtual functions.
        if all(_inherits(other, at, table, slot) for other, at in found):
            yield function(addr, f"{table.class_name}::virtual_{slot}{_part(table)}")


def _part(table: Vtable) -> str:
    return f"_at_{table.offset}" if table.offset else ""


def _inherits(other: Vtable, other_slot: int, table: Vtable, slot: int) -> bool:
    return other_slot == slot and (other.class_name == table.class_name or table.class_name in other.bases)


def _ancestors(each: CxxClass, bases: dict[str, list[str]]) -> list[str]:
    found = list(dict.fromkeys(each.bases))
    for name in found:
        if len(found) < _MOST_ANCESTORS:
            found += [base for base in dict.fromkeys(bases.get(name, ())) if base not in found]
    return found


def _drop_construction_tables(data: Data, index: Index) -> None:
    """A base with virtual bases has more tables, for while a derived object is built. Only data refers to those."""
    doubtful = [each for each in index.classes if sum(not table.offset for table in each.vtables) > 1]
    from_code = (
        {target for _, target, _, owner in index.references if owner is not None} if doubtful else set()
    )
    for each in doubtful:
        groups: list[list[Vtable]] = []
        for table in each.vtables:
            if not table.offset:
                groups.append([])
            if groups:
                groups[-1].append(table)
        # Code may refer to the start of the header, which has a word for each virtual base.
        used = [g for g in groups if any(g[0].addr - n * data.word in from_code for n in range(6))]
        each.vtables = used[0] if len(used) == 1 else []
