"""The relocations of a COFF object file. Each finds its addend in the place that it changes."""

from functools import partial
from typing import NamedTuple

from binloupe.arch import PROCESSORS, starts_in_mode
from binloupe.formats.demangling import coff_name
from binloupe.formats.image import Image
from binloupe.formats.objects import fields
from binloupe.formats.objects.fields import QUAD, WORD
from binloupe.formats.objects.stubs import Outside
from binloupe.model.image import Region

_ROLES = {
    0x14C: {6: "word", 7: "offset", 0x14: "distance 4"},
    0x8664: {1: "quad", 2: "word", 3: "offset", **{4 + n: f"distance {4 + n}" for n in range(6)}},
    0x1C4: {1: "word", 2: "offset", 0xA: "distance 4", 0x11: "halves", 0x12: "thumb 0", 0x14: "thumb 1",
        0x15: "thumb 1"},
    0xAA64: {
        1: "word", 2: "offset", 3: "branch 0", 4: "page", 5: "near", 6: "low", 7: "low access", 0xE: "quad",
        0xF: "branch 1", 0x10: "branch 2", 0x11: "distance 4",
    },
}  # fmt: skip
"""By the machine's number and the relocation's."""
_IMPORTED = "__imp_"
_X86_CALL = (b"\xe8", b"\xe9", *(bytes([0x0F, 0x80 + condition]) for condition in range(16)))
_ABSOLUTE = -1


class Entry(NamedTuple):
    """Of the symbol table."""

    name: str
    value: int
    section: int
    is_function: bool
    storage: int


class Relocation(NamedTuple):
    place: int
    symbol: int
    type: int


def link(
    image: Image,
    machine: int,
    sections: list[Region],
    symbols: dict[int, Entry],
    relocations: list[Relocation],
) -> None:
    outside = Outside(image, len(relocations), partial(coff_name, arch=image.header.arch))
    for place, symbol, number in relocations:
        role = _ROLES.get(machine, {}).get(number)
        target = _target(symbols[symbol], image, sections, outside) if symbol in symbols else None
        if number and (role is None or target is None or not _apply(image, outside, role, place, target)):
            outside.skipped[f"type {number}"] += 1
    outside.finish(".plt", ".got")


def _target(symbol: Entry, image: Image, sections: list[Region], outside: Outside) -> str | int | None:
    """An address, or the name of what is missing."""
    name, position = symbol.name, symbol.section
    if position == 0:
        if name.endswith("__ImageBase"):
            return 0
        return outside.slot(name.removeprefix(_IMPORTED)) if name.startswith(_IMPORTED) else name
    if position == _ABSOLUTE:
        return symbol.value
    if not 0 < position <= len(sections):
        return None
    section = sections[position - 1]
    return section.start + symbol.value | (section.executable and starts_in_mode(image.header.arch))


def _apply(image: Image, outside: Outside, role: str, place: int, target: str | int) -> bool:
    memory = image.memory
    kind, _, detail = role.partition(" ")
    is_call = PROCESSORS[image.header.arch].encodings.has_whole_addresses and kind == "distance"
    is_call &= memory.read(max(place - 2, 0), min(place, 2)).endswith(_X86_CALL)
    if kind == "thumb":
        field = (fields.THUMB_BRANCH, fields.THUMB_CALL)[int(detail)]
        is_jump = (memory.integer(place, 4) or 0) >> 30 != 3
        return fields.write_arm_branch(memory, field, place, outside.callee(target, thumb_jump=is_jump) - 4)
    addr = outside.callee(target) if is_call or kind == "branch" else outside.address(target)
    match kind:
        case "word" | "quad" | "offset":
            field = QUAD if kind == "quad" else WORD
            value = addr + field.read(memory, place)
            if kind != "offset" and field.size == memory.pointer_size:
                image.pointers[place] = value % (1 << 8 * field.size)
        case "distance":
            field, value = WORD, addr + WORD.read(memory, place) - place - int(detail)
        case "branch":
            field, value = (fields.BRANCH_26, fields.BRANCH_19, fields.BRANCH_14)[int(detail)], addr - place
        case "page":
            field, value = fields.ADRP, addr + fields.ADR.read(memory, place) - (place & ~0xFFF)
        case "near":
            field, value = fields.ADR, addr + fields.ADR.read(memory, place) - place
        case "low":
            word = memory.integer(place, 4) or 0
            field = fields.low_12((4 if word & 0x0480_0000 == 0x0480_0000 else word >> 30) if detail else 0)
            value = addr + field.read(memory, place)
        case _:
            field = fields.THUMB_MOVE
            value = addr + (field.read(memory, place) & 0xFFFF | field.read(memory, place + 4) << 16)
            image.built_addresses.add(value)
            field.write(memory, place + 4, value >> 16)
    return field.write(memory, place, value)
