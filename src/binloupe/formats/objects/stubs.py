"""The slots and stubs that a linker would add."""

from collections import Counter
from collections.abc import Callable

from binloupe.arch import PROCESSORS
from binloupe.arch.facts import STUB_SIZE
from binloupe.formats.image import Image
from binloupe.formats.memory import Memory
from binloupe.model.image import Import, Region

PAGE = 0x1000


def align(value: int, alignment: int) -> int:
    return value + -value % max(1, min(alignment, PAGE))


class Outside:
    def __init__(self, image: Image, most: int, shown: Callable[[str], str]) -> None:
        """`most` bounds the number of stubs, and `shown` makes a symbol's name readable."""
        self._image, self._shown = image, shown
        self._files = PROCESSORS[image.header.arch].files
        self._stubs_start = align(image.memory.segments[-1].end, PAGE)
        self.got = align(self._stubs_start + most * STUB_SIZE, PAGE)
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
        stub = self._stubs.setdefault(self.slot(target), self._stubs_start + len(self._stubs) * STUB_SIZE)
        return stub + (1 if thumb_jump else self._files.stub_entry)

    def finish(self, stubs_name: str, slots_name: str) -> None:
        image, size = self._image, self._image.memory.pointer_size
        slots = bytearray(size if self._slots else 0)
        for key, slot in self._slots.items():
            if isinstance(key, str):
                image.imports.append(Import(slot, self._shown(key), key))
            else:
                image.pointers[slot] = key
            slots += (0 if isinstance(key, str) else key % (1 << 8 * size)).to_bytes(
                size, image.memory.byte_order
            )
        if (offset := self._files.stub_pointer) is not None:
            image.pointers |= {start + offset: slot for slot, start in self._stubs.items()}
        stub = self._files.stub
        stubs = bytearray().join(stub(*pair) for pair in self._stubs.items() if stub)
        if image.memory.byte_order == "big":
            stubs = bytearray().join(stubs[at : at + 4][::-1] for at in range(0, len(stubs), 4))
        segments, contents = image.memory.segments, image.memory.contents
        for name, start, content, perms in (
            (stubs_name, self._stubs_start, stubs, "r-x"),
            (slots_name, self.got, slots, "r--"),
        ):
            if content:
                region = Region(name, start, len(content), Region.NOT_IN_FILE, len(content), perms)
                image.sections.append(region)
                segments, contents = [*segments, region], [*contents, memoryview(content)]
        image.memory = Memory(segments, contents, size, image.memory.byte_order)
        if self.skipped:
            kinds = ", ".join(kind for kind, _ in self.skipped.most_common(3))
            image.warnings.append(
                f"{self.skipped.total()} relocations were not applied ({kinds}): some targets are wrong."
            )
