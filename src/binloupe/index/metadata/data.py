"""A program's data, for readers that follow pointers through it."""

import re
from collections.abc import Collection, Container, Iterator
from functools import cached_property

import numpy as np

from binloupe.index.data_pointers import data_regions
from binloupe.index.space import Space
from binloupe.model.image import Symbol

_TEXT = re.compile(rb"[^\0-\x1f]{1,4000}(?=\0)")
_MOST_METHODS = 2000
_NO_RECORDS = (".debug", ".zdebug", "__debug", "__zdebug", ".rsrc", ".reloc", ".rela", ".dyn", ".eh_frame")


class Data:
    def __init__(self, space: Space, targets: set[int], functions: Container[int]) -> None:
        self.space, self.image, self.memory = space, space.image, space.memory
        self.word = space.memory.pointer_size
        self.targets = targets
        """Every address that something refers to."""
        self._functions = functions
        # Without sections, or with merged ones, constants lie among the code.
        self._is_mixed = not any(section.perms == "r--" for section in space.image.sections)

    @cached_property
    def _regions(self) -> list[tuple[int, memoryview]]:
        regions = [region for region in data_regions(self.image) if not region.name.startswith(_NO_RECORDS)]
        kept = (region for region in regions if self._is_mixed or not region.executable)
        return [(region.start, self.memory.view(region.start, region.size)) for region in kept]

    def pointer(self, addr: int, position: int = 0) -> int:
        """0 where there is none."""
        return self.memory.pointer(addr + position * self.word) or 0

    def number(self, addr: int, *, signed: bool = False) -> int:
        """Of 32 bits."""
        return self.memory.integer(addr, 4, signed=signed) or 0

    def text(self, addr: int) -> str:
        found = _TEXT.match(self.memory.view(addr, 4096)) if addr else None
        return found[0].decode(errors="replace") if found else ""

    def search(self, pattern: re.Pattern[bytes]) -> Iterator[int]:
        return (
            start + found.start() for start, content in self._regions for found in pattern.finditer(content)
        )

    def holders(self, values: Collection[int], size: int = 0) -> Iterator[tuple[int, int]]:
        """Each aligned place that holds one of some values, with the value. Without `size`, they are pointers."""
        size = size or self.word
        wanted = np.array(
            [value for value in values if 0 <= value < 1 << 8 * size], f"{self.memory.order_mark}u{size}"
        )
        for start, content in self._regions if len(wanted) else ():
            content = content[(skip := -start % size) :]
            words = np.frombuffer(content, wanted.dtype, len(content) // size)
            near = np.flatnonzero((words >= wanted.min()) & (words <= wanted.max()))
            for position in near[np.isin(words[near], wanted)].tolist():
                yield start + skip + size * position, int(words[position])

    def _is_code(self, pointer: int) -> bool:
        addr = self.space.split_mode(pointer)[0]
        return addr in self._functions or (not self._is_mixed and self.space.area_at(addr) is not None)

    def methods(self, table: int, *, may_be_empty: bool = False) -> list[int]:
        """The entries of a vtable, which ends where something else is referred to."""
        found: list[int] = []
        while not found or (
            len(found) < _MOST_METHODS and table + len(found) * self.word not in self.targets
        ):
            place = table + len(found) * self.word
            value = self.memory.pointer(place)
            if imported := self.space.imports.get(place):
                if imported.is_data or imported.raw.lstrip("_").startswith(("ZTI", "ZTV")):
                    break
                found.append(place)
            elif value and self._is_code(value):
                found.append(self.space.split_mode(value)[0])
            # gcc leaves out the two destructors of an abstract class.
            elif value == 0 and may_be_empty and found.count(0) < 2:
                found.append(0)
            else:
                break
        while found and not found[-1]:
            found.pop()
        return found[: found.index(0)] if found.count(0) == 1 else found


def datum(addr: int, name: str, size: int) -> Symbol:
    return Symbol(addr, name, name, "data", size)


def function(addr: int, name: str) -> Symbol:
    return Symbol(addr, name, name, "function")
