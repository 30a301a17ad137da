"""C++ classes, from the run-time type information of the Itanium and Microsoft ABIs."""

import re
import struct
from collections.abc import Iterator

from binloupe.analysis.triage.scans.constants import find_constants
from binloupe.formats.demangling import full_name
from binloupe.model.survey import Detail
from binloupe.store.program import Program

_ITANIUM_NAME = re.compile(rb"(?<![\w*$.])\*?((?:N|S[tdios]|Z|\d{1,3}[A-Za-z_])[\w$.]*+)\0")
_MOST_SLOTS, _MOST_BASES = 2000, 64


def classes(program: Program) -> list[Detail]:
    """One row for each class, at its first table of virtual functions if it has one."""
    return sorted([*_itanium(program), *_microsoft(program)], key=lambda row: row.name)


def _row(program: Program, name: str, descriptor: int, bases: list[str], tables: list[int]) -> Detail:
    words = [f"derives from {', '.join(bases)}"] if bases else []
    counts = [(table, _slots(program, table)) for table in tables]
    words += [f"{count} virtual functions at {table:#x}" for table, count in counts if count]
    return Detail(name, "; ".join(words), next((table for table, count in counts if count), descriptor))


def _slots(program: Program, table: int) -> int:
    size = program.memory.pointer_size
    for count in range(_MOST_SLOTS):
        place = table + count * size
        value = program.memory.pointer(place) or 0
        imported = program.import_slots.get(place)
        is_code = (
            not imported.is_data if imported else program.function(value) or program.function(value & ~1)
        )
        if not is_code or (count and any(owner for *_, owner in program.references_to(place))):
            return count
    return _MOST_SLOTS


def _holders(program: Program, addr: int) -> list[int]:
    """The places in data that point at an address."""
    return [source for source, _, _, owner in program.references_to(addr) if owner is None]


def _itanium(program: Program) -> Iterator[Detail]:
    memory, size = program.memory, program.memory.pointer_size
    names = {}
    found = (
        (segment.start + m.start(), m[1])
        for segment, content in memory
        for m in _ITANIUM_NAME.finditer(content)
    )
    for addr, mangled in found:
        for descriptor in (place - size for place in _holders(program, addr)):
            name, kind = full_name(f"_ZTS{mangled.decode()}"), program.import_slots.get(descriptor)
            is_class = (
                "class_type_info" in kind.raw if kind else _slots(program, memory.pointer(descriptor) or 0)
            )
            if is_class and name.startswith("typeinfo name for "):
                names[descriptor] = name.removeprefix("typeinfo name for ")

    def base_at(place: int) -> str | None:
        if (imported := program.import_slots.get(place)) and imported.name.startswith("typeinfo for "):
            return imported.name.removeprefix("typeinfo for ")
        return names.get(memory.pointer(place) or 0)

    for descriptor, name in names.items():
        after = descriptor + 2 * size
        count = memory.integer(after + 4, 4) or 0
        several = [base_at(after + 8 + 2 * size * n) for n in range(count if count <= _MOST_BASES else 0)]
        bases = [single] if (single := base_at(after)) else several if all(several) else []
        # A table has the offset to the top of the object, then the descriptor, then its functions.
        tops = (
            (place, memory.integer(place - size, size, signed=True))
            for place in _holders(program, descriptor)
        )
        tables = [place + size for place, top in tops if top is not None and -0x10000 < top <= 0]
        yield _row(program, name, descriptor, [base for base in bases if base], tables)


def _microsoft(program: Program) -> Iterator[Detail]:
    memory, size = program.memory, program.memory.pointer_size
    # 64-bit records hold offsets from the image's base, and 32-bit ones addresses.
    base = program.header.base if size == 8 else 0
    names = {
        string.addr + at - 2 * size: full_name(f"??_R0{string.text[at + 1 :]}@8")
        .partition(" `RTTI")[0]
        .partition(" ")[2]
        for string in program.strings()
        if string.text.endswith("@@") and (at := max(string.text.find(".?AV"), string.text.find(".?AU"))) >= 0
    }
    tables: dict[int, list[int]] = {descriptor: [] for descriptor in names}
    bases: dict[int, list[str]] = {}
    for place, value in find_constants(program, {addr - base for addr in names}) if names else ():
        locator = place - 12
        if memory.integer(locator, 4) != (size == 8) or not (holders := _holders(program, locator)):
            continue
        tables[base + value] += [holder + size for holder in holders]
        hierarchy = memory.read(base + (memory.integer(place + 4, 4) or 0), 16).ljust(16, b"\0")
        count, array = struct.unpack_from("<II", hierarchy, 8)
        records = (
            base + (memory.integer(base + array + 4 * n, 4) or 0) for n in range(1, min(count, _MOST_BASES))
        )
        bases[base + value] = list(
            filter(None, (names.get(base + (memory.integer(r, 4) or 0)) for r in records))
        )
    for descriptor, name in names.items():
        yield _row(
            program, name or hex(descriptor), descriptor, bases.get(descriptor, []), tables[descriptor]
        )
