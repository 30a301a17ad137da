"""The relocations of a Mach-O object file.

The assembler has already applied those that name a section, so only those that name a symbol are left.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lief import MachO

from binloupe.arch import PROCESSORS
from binloupe.formats.demangling import text
from binloupe.formats.image import Image
from binloupe.formats.objects import fields
from binloupe.formats.objects.stubs import Outside
from binloupe.model.image import Import

_KIND, _IN_SECTION, _ABSOLUTE, _THUMB = 0x0E, 0x0E, 0x02, 0x08
_LOCAL_POINTER = 0xC000_0000


class _Entry(NamedTuple):
    place: int
    role: str
    number: int
    """Of its symbol or section, or the operand of an `addend`."""
    is_relative: bool
    size: int
    has_symbol: bool
    following: int
    """The first word of the next entry, which holds the other half of a `half`."""


def _entries(section: MachO.Section, data: bytes, roles: list[str]) -> Iterator[_Entry]:
    table = data[section.relocation_offset :][: 8 * section.numberof_relocations]
    words = list(struct.iter_unpack("<II", table[: len(table) & ~7]))
    for (first, second), (following, _) in zip(words, [*words[1:], (0, 0)], strict=False):
        if first >> 31:  # Scattered: it gives an address, not a symbol.
            offset, number, kind, length, relative, named = (
                first & 0xFFFFFF,
                0,
                first >> 24 & 15,
                first >> 28 & 3,
                first >> 30 & 1,
                0,
            )
        else:
            offset, number, kind = first, second & 0xFFFFFF, second >> 28
            length, relative, named = second >> 25 & 3, second >> 24 & 1, second >> 27 & 1
        role = roles[kind] if kind < len(roles) else f"type {kind}"
        yield _Entry(
            section.virtual_address + offset,
            role,
            number,
            bool(relative),
            1 << length,
            bool(named),
            following,
        )


class _Linker:
    def __init__(self, binary: MachO.Binary, image: Image, outside: Outside) -> None:
        self._image, self._memory, self._outside = image, image.memory, outside
        self.targets = [_target(symbol) for symbol in binary.symbols]
        self._addend = 0
        self._subtracted = False

    def apply(self, entry: _Entry) -> bool:
        memory, place = self._memory, entry.place
        addend, self._addend = self._addend, 0
        subtracted, self._subtracted = self._subtracted, entry.role == "subtractor"
        if entry.role == "addend":
            self._addend = entry.number - (entry.number >> 23 << 24)
            return True
        if entry.has_symbol and (entry.number >= len(self.targets) or not self._write(entry, addend)):
            return False
        if entry.role == "half" and entry.size in (1, 4):
            low = (fields.THUMB_MOVE if entry.size == 4 else fields.ARM_MOVE).read(memory, place) & 0xFFFF
            if not entry.has_symbol or not entry.following & 0xFFFF:
                self._image.built_addresses.add((entry.following & 0xFFFF) << 16 | low)
        is_pointer = entry.role in ("pointer", "signed") and not entry.is_relative and not subtracted
        if is_pointer and entry.size == memory.pointer_size and (value := memory.pointer(place)) is not None:
            self._image.pointers[place] = value
        return True

    def _write(self, entry: _Entry, addend: int) -> bool:
        memory, outside, place, role = self._memory, self._outside, entry.place, entry.role
        target, field = self.targets[entry.number], fields.whole(entry.size)
        if role.endswith("branch") and role != "branch":
            return self._write_arm_branch(entry, target)
        is_call = role in ("call", "branch") or (role == "pointer" and entry.is_relative)
        addr = addend + (
            outside.slot if role.startswith("slot") else outside.callee if is_call else outside.address
        )(target)
        match role.removeprefix("slot-"):
            case "pointer":
                value = field.read(memory, place) + addr
            case "signed":  # The upper half says how the pointer is signed.
                value = fields.WORD.read(memory, place) + addr
            case "subtractor":
                value = field.read(memory, place) - addr
            case "distance" if role == "slot-distance":
                value = addr - place * entry.is_relative
            case "distance" | "call" | "slot":
                value = field.read(memory, place) + addr - place - 4
            case "branch":
                field, value = fields.BRANCH_26, addr - place
            case "page":
                field, value = fields.ADRP, addr - (place & ~0xFFF)
            case "offset":
                word = memory.integer(place, 4) or 0
                is_access, is_wide = word & 0x3B00_0000 == 0x3900_0000, word & 0xC480_0000 == 0x0480_0000
                field, value = fields.low_12((4 if is_wide else word >> 30) if is_access else 0), addr
            case "half":  # Its length says which half, and whether the code is Thumb.
                field, other = (
                    fields.THUMB_MOVE if entry.size >= 4 else fields.ARM_MOVE,
                    entry.following & 0xFFFF,
                )
                half = field.read(memory, place) & 0xFFFF
                value = (half << 16 | other) + addr >> 16 if entry.size in (2, 8) else half + addr
            case _:
                return False
        return field.write(memory, place, value)

    def _write_arm_branch(self, entry: _Entry, target: str | int) -> bool:
        """The instruction leads to where its target would be if the symbol were at 0."""
        memory, place = self._memory, entry.place
        field = fields.THUMB_CALL if entry.role == "thumb-branch" else fields.ARM_BRANCH
        top = (memory.integer(place, 4) or 0) >> 28
        is_thumb = field is fields.THUMB_CALL
        addend = field.read(memory, place) + (place & ~3 if is_thumb and top & 13 == 12 else place)
        addr = self._outside.callee(target, thumb_jump=is_thumb and top < 12)
        return fields.write_arm_branch(memory, field, place, addr + addend)


def _target(symbol: MachO.Symbol) -> str | int:
    """An address, or the name of what is missing."""
    if symbol.raw_type & _KIND not in (_IN_SECTION, _ABSOLUTE):
        return text(symbol.name)
    return symbol.value | bool(symbol.description & _THUMB)


def link(binary: MachO.Binary, data: bytes, image: Image, shown: Callable[[str], str]) -> None:
    roles = PROCESSORS[image.header.arch].files.macho_relocations.split()
    entries = [entry for section in binary.sections for entry in _entries(section, data, roles)]
    outside = Outside(image, len(entries), shown)
    linker = _Linker(binary, image, outside)
    outside.skipped.update(entry.role for entry in entries if not linker.apply(entry))
    _bind_pointers(binary, data, image, linker.targets, shown)
    outside.finish("__stubs", "__got")


def _bind_pointers(
    binary: MachO.Binary, data: bytes, image: Image, targets: list[str | int], shown: Callable[[str], str]
) -> None:
    """32-bit code brings its own slots, which a table of symbols' numbers describes."""
    if not (command := binary.dynamic_symbol_command):
        return
    table = data[command.indirect_symbol_offset :][: 4 * command.nb_indirect_symbols]
    numbers = [number for (number,) in struct.iter_unpack("<I", table[: len(table) & ~3])]
    word = image.memory.pointer_size
    for section in binary.sections:
        if section.type == MachO.Section.TYPE.NON_LAZY_SYMBOL_POINTERS:
            places = range(section.virtual_address, section.virtual_address + section.size, word)
            for place, number in zip(places, numbers[section.reserved1 :], strict=False):
                is_local = number & _LOCAL_POINTER or number >= len(targets)
                target = image.memory.pointer(place) or 0 if is_local else targets[number]
                if isinstance(target, str):
                    image.imports.append(Import(place, shown(target), target))
                elif image.memory.write_integer(place, target, word):
                    image.pointers[place] = target
