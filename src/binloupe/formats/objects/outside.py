"""The slots and stubs that a linker would add."""

import struct
from collections import Counter
from collections.abc import Callable

from binloupe.formats.image import Image
from binloupe.formats.memory import Memory
from binloupe.model.image import Arch, Import, Region

PAGE = 0x1000
_STUB_SIZE = 16


def align(value: int, alignment: int) -> int:
    return value + -value % max(1, min(alignment, PAGE))


def _x86_stub(operand: int) -> bytes:
    return (b"\xff\x25" + struct.pack("<I", operand % (1 << 32))).ljust(_STUB_SIZE, b"\xcc")


def _arm64_stub(slot: int, stub: int) -> bytes:
    pages = (slot >> 12) - (stub >> 12)
    adrp = 0x9000_0010 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    return struct.pack("<4I", adrp, 0xF940_0211 | (slot & 0xFFF) >> 3 << 10, 0xD61F_0220, 0xD503_201F)


def _arm_stub(slot: int, stub: int) -> bytes:
    """As in GNU's PLT: `bx pc` for Thumb code that jumps here, two `add`s to ip, and `ldr pc`."""
    distance = slot - stub - 12
    adds = 0xE28F_C600 | distance >> 20 & 0xFF, 0xE28C_CA00 | distance >> 12 & 0xFF
    return struct.pack("<4I", 0x46C0_4778, *adds, 0xE5BC_F000 | distance & 0xFFF)


_STUBS: dict[Arch, tuple[Callable[[int, int], bytes], int]] = {
    Arch.X86: (lambda slot, _: _x86_stub(slot), 0),
    Arch.X86_64: (lambda slot, stub: _x86_stub(slot - stub - 6), 0),
    Arch.ARM64: (_arm64_stub, 0),
    Arch.ARM: (_arm_stub, 4),
    Arch.THUMB: (_arm_stub, 4),
}
"""The code from a slot's place and the stub's, and how far into it a call enters."""


class Outside:
    def __init__(self, image: Image, most: int, shown: Callable[[str], str]) -> None:
        """`most` bounds the number of stubs, and `shown` makes a symbol's name readable."""
        self._image, self._shown = image, shown
        self._stubs_start = align(image.memory.segments[-1].end, PAGE)
        self.got = align(self._stubs_start + most * _STUB_SIZE, PAGE)
        # As in a real GOT, the first word is no slot, so that the table's own address names no import.
        self._slots_start = self.got + image.memory.pointer_size
        self.skipped: Counter[str] = Counter()
        """The kinds of relocation that were not applied."""
        self._slots: dict[str | int, int] = {}
        self._stubs: dict[int, int] = {}

    def slot(self, target: str | int) -> int:
        """That of a symbol which is missing, or one that holds an address."""
        return self._slots.setdefault(
            target, self._slots_start + len(self._slots) * self._image.memory.pointer_size
        )

    def address(self, target: str | int) -> int:
        """A missing variable is taken to lie in its slot."""
        return target if isinstance(target, int) else self.slot(target)

    def callee(self, target: str | int, *, thumb_jump: bool = False) -> int:
        if isinstance(target, int):
            return target
        stub = self._stubs.setdefault(self.slot(target), self._stubs_start + len(self._stubs) * _STUB_SIZE)
        return stub + (1 if thumb_jump else _STUBS[self._image.header.arch][1])

    def finish(self, stubs_name: str, slots_name: str) -> None:
        image, size = self._image, self._image.memory.pointer_size
        slots = bytearray(size if self._slots else 0)
        for key, slot in self._slots.items():
            if isinstance(key, str):
                image.imports.append(Import(slot, self._shown(key), key))
            else:
                image.pointers[slot] = key
            slots += (0 if isinstance(key, str) else key % (1 << 8 * size)).to_bytes(size, "little")
        if image.header.arch == Arch.X86:
            image.pointers |= {stub + 2: slot for slot, stub in self._stubs.items()}
        stubs = bytearray().join(_STUBS[image.header.arch][0](*pair) for pair in self._stubs.items())
        segments, contents = image.memory.segments, image.memory.contents
        for name, start, content, perms in (
            (stubs_name, self._stubs_start, stubs, "r-x"),
            (slots_name, self.got, slots, "r--"),
        ):
            if content:
                region = Region(name, start, len(content), Region.NOT_IN_FILE, len(content), perms)
                image.sections.append(region)
                segments, contents = [*segments, region], [*contents, memoryview(content)]
        image.memory = Memory(segments, contents, size)
        if self.skipped:
            kinds = ", ".join(kind for kind, _ in self.skipped.most_common(3))
            image.warnings.append(
                f"{self.skipped.total()} relocations were not applied ({kinds}): some targets are wrong."
            )
