"""Links an ELF object file or kernel module just enough to read it.

Its sections are laid out from address 0. Each symbol that it lacks gets a slot and a stub after them, so that
the rest of binloupe sees the same shape as in a linked program.
"""

import struct
from collections import Counter
from collections.abc import Callable

from lief import ELF
from msgspec.structs import replace

from binloupe.formats.image import Image
from binloupe.formats.memory import Memory
from binloupe.formats.names import short_name, text
from binloupe.model.image import Arch, Import, Region

_PAGE = 0x1000
_STUB_SIZE = 16
_COMMON = 0xFFF2


def _page_distance(target: int, place: int) -> int:
    pages = (target >> 12) - (place >> 12)
    return (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5


def _low_bits(scale: int) -> Callable[[int, int], int]:
    return lambda target, _: (target & 0xFFF) >> scale << 10


# Size of the field, and its value from the target and the place. Size 0: bits to set in an ARM64 instruction.
_FIELDS: dict[str, tuple[int, Callable[[int, int], int]]] = {
    name: field
    for names, field in {
        "X86_64_64 AARCH64_ABS64": (8, lambda target, _: target),
        "X86_32 X86_64_32 X86_64_32S AARCH64_ABS32": (4, lambda target, _: target),
        "X86_64_PC64 AARCH64_PREL64": (8, int.__sub__),
        "X86_PC32 X86_PLT32 X86_64_PC32 X86_64_PLT32 AARCH64_PREL32": (4, int.__sub__),
        "X86_64_GOTPCREL X86_64_GOTPCRELX X86_64_REX_GOTPCRELX": (4, int.__sub__),
        "AARCH64_CALL26 AARCH64_JUMP26": (0, lambda target, place: (target - place) >> 2 & 0x3FFFFFF),
        "AARCH64_CONDBR19": (0, lambda target, place: ((target - place) >> 2 & 0x7FFFF) << 5),
        "AARCH64_ADR_PREL_PG_HI21 AARCH64_ADR_GOT_PAGE": (0, _page_distance),
        "AARCH64_ADD_ABS_LO12_NC AARCH64_LDST8_ABS_LO12_NC": (0, _low_bits(0)),
        "AARCH64_LDST16_ABS_LO12_NC": (0, _low_bits(1)),
        "AARCH64_LDST32_ABS_LO12_NC": (0, _low_bits(2)),
        "AARCH64_LDST64_ABS_LO12_NC AARCH64_LD64_GOT_LO12_NC": (0, _low_bits(3)),
        "AARCH64_LDST128_ABS_LO12_NC": (0, _low_bits(4)),
    }.items()
    for name in names.split()
}
_CALLS = ("PLT32", "CALL26", "JUMP26", "X86_PC32")
_POINTERS = ("X86_64_64", "AARCH64_ABS64", "X86_32", "X86_64_32", "X86_64_32S")


def _align(value: int, alignment: int) -> int:
    return value + -value % max(1, min(alignment, _PAGE))


def place_sections(sections: list[Region], alignments: list[int]) -> list[Region]:
    """Give the loaded sections addresses, code first, so that `.text` has those that objdump prints."""
    placed = list(sections)
    cursor = 0
    for position in sorted(range(len(sections)), key=lambda position: not sections[position].executable):
        if sections[position].perms != "---":
            placed[position] = replace(sections[position], start=_align(cursor, alignments[position]))
            cursor = placed[position].end
    return placed


def link(binary: ELF.Binary, image: Image, sections: list[Region]) -> None:
    by_offset = {
        section.offset: section for section in sections if section.perms != "---" and section.file_size
    }
    relocations = [
        (relocation, by_offset[relocation.section.offset].start + relocation.address)
        for relocation in binary.object_relocations
        if relocation.section and relocation.section.offset in by_offset
    ]
    outside = _Outside(image, len(relocations))
    skipped: Counter[str] = Counter()
    for relocation, place in relocations:
        kind, symbol = str(getattr(relocation.type, "name", relocation.type)), relocation.symbol
        if kind not in _FIELDS or symbol is None or len(sections) <= symbol.shndx != _COMMON:
            skipped[kind] += 1
            continue
        size, field = _FIELDS[kind]
        if symbol.shndx in (0, _COMMON):
            target = outside.imported(text(symbol.name), called=kind.endswith(_CALLS))
        else:
            target = sections[symbol.shndx].start + symbol.value
            target = outside.pointer_to(target) if "GOT" in kind else target
        present = image.memory.integer(place, size or 4, signed=True) or 0
        target += relocation.addend if relocation.is_rela else present
        written = image.memory.write_integer(
            place, field(target, place) | (0 if size else present), size or 4
        )
        if written and kind in _POINTERS:
            image.pointers[place] = target % (1 << 64)
    outside.finish()
    if skipped:
        kinds = ", ".join(kind for kind, _ in skipped.most_common(3))
        image.warnings.append(
            f"{skipped.total()} relocations were not applied ({kinds}): some targets are wrong."
        )


class _Outside:
    """The slots and stubs that a linker would add."""

    def __init__(self, image: Image, most: int) -> None:
        self._image = image
        self._stubs_start = _align(image.memory.segments[-1].end, _PAGE)
        self._slots_start = _align(self._stubs_start + most * _STUB_SIZE, _PAGE)
        self._slots: dict[str | int, int] = {}
        self._stubs: dict[int, int] = {}

    def _slot(self, key: str | int) -> int:
        return self._slots.setdefault(
            key, self._slots_start + len(self._slots) * self._image.memory.pointer_size
        )

    def pointer_to(self, addr: int) -> int:
        return self._slot(addr)

    def imported(self, name: str, *, called: bool) -> int:
        slot = self._slot(name)
        if not called:
            return slot
        return self._stubs.setdefault(slot, self._stubs_start + len(self._stubs) * _STUB_SIZE)

    def _stub(self, slot: int, stub: int) -> bytes:
        if self._image.header.arch == Arch.ARM64:
            adrp, load = 0x90000010 | _page_distance(slot, stub), 0xF9400211 | _low_bits(3)(slot, stub)
            return struct.pack("<4I", adrp, load, 0xD61F0220, 0xD503201F)
        operand = slot if self._image.header.arch == Arch.X86 else slot - stub - 6
        return (b"\xff\x25" + struct.pack("<I", operand % (1 << 32))).ljust(_STUB_SIZE, b"\xcc")

    def finish(self) -> None:
        image, size = self._image, self._image.memory.pointer_size
        slots = bytearray()
        for key, slot in self._slots.items():
            if isinstance(key, str):
                image.imports.append(Import(slot, short_name(key), key))
            else:
                image.pointers[slot] = key
            slots += (0 if isinstance(key, str) else key % (1 << 8 * size)).to_bytes(size, "little")
        if image.header.arch == Arch.X86:
            image.pointers |= {stub + 2: slot for slot, stub in self._stubs.items()}
        stubs = bytearray().join(self._stub(slot, stub) for slot, stub in self._stubs.items())
        segments, contents = image.memory.segments, image.memory.contents
        for name, start, content, perms in (
            (".plt", self._stubs_start, stubs, "r-x"),
            (".got", self._slots_start, slots, "r--"),
        ):
            if content:
                region = Region(name, start, len(content), Region.NOT_IN_FILE, len(content), perms)
                image.sections.append(region)
                segments, contents = [*segments, region], [*contents, memoryview(content)]
        image.memory = Memory(segments, contents, size)
