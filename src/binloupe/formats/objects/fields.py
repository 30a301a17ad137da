"""Where the bits of a relocated value lie in a word of data or in an instruction."""

from typing import NamedTuple

from binloupe.formats.memory import Memory


class Field(NamedTuple):
    size: int
    runs: tuple[tuple[int, int, int], ...]
    """Each run's lowest bit in the value, its lowest bit in the little-endian word, and its length."""
    is_thumb_call: bool = False
    """Two of its bits are stored as whether they equal the sign."""

    def read(self, memory: Memory, place: int) -> int:
        """The signed value that is there, which is the addend if the relocation has none."""
        word = self._plain(memory.integer(place, self.size) or 0)
        value = sum((word >> at & (1 << length) - 1) << low for low, at, length in self.runs)
        bits = max(low + length for low, _, length in self.runs)
        return value - (value >> bits - 1 << bits)

    def write(self, memory: Memory, place: int, value: int) -> bool:
        word = self._plain(memory.integer(place, self.size) or 0)
        for low, at, length in self.runs:
            mask = (1 << length) - 1
            word = word & ~(mask << at) | (value >> low & mask) << at
        return memory.write_integer(place, self._plain(word), self.size)

    def _plain(self, word: int) -> int:
        return word ^ 0x2800_0000 if self.is_thumb_call and not word & 0x400 else word


def whole(size: int) -> Field:
    return Field(size, ((0, 0, 8 * size),))


def low_12(scale: int) -> Field:
    """The offset in a page, in an ARM64 `add`, or in a load or a store of `1 << scale` bytes."""
    return Field(4, ((scale, 10, 12 - scale),))


def move_wide(part: int) -> Field:
    return Field(4, ((16 * part, 5, 16),))


WORD, QUAD = whole(4), whole(8)
BRANCH_26, BRANCH_19, BRANCH_14 = (Field(4, ((2, at, bits),)) for at, bits in ((0, 26), (5, 19), (5, 14)))
ADR = Field(4, ((0, 29, 2), (2, 5, 19)))
ADRP = Field(4, ((12, 29, 2), (14, 5, 19)))
PREL_31 = Field(4, ((0, 0, 31),))
ARM_BRANCH = Field(4, ((2, 0, 24),))
ARM_MOVE = Field(4, ((0, 0, 12), (12, 16, 4)))
THUMB_MOVE = Field(4, ((0, 16, 8), (8, 28, 3), (11, 10, 1), (12, 0, 4)))
THUMB_CALL = Field(4, ((1, 16, 11), (12, 0, 10), (22, 27, 1), (23, 29, 1), (24, 10, 1)), is_thumb_call=True)
THUMB_BRANCH = Field(4, ((1, 16, 11), (12, 0, 6), (18, 29, 1), (19, 27, 1), (20, 10, 1)))
THUMB_JUMP = Field(2, ((1, 0, 11),))
THUMB_BRANCHES = (THUMB_CALL, THUMB_BRANCH, THUMB_JUMP)


def write_arm_branch(memory: Memory, field: Field, place: int, target: int) -> bool:
    """`target` has the addend and the Thumb bit. A call becomes `bl` or `blx` by its target; a jump cannot switch."""
    word, to_thumb = memory.integer(place, field.size) or 0, bool(target & 1)
    if field is ARM_BRANCH:
        if word >> 25 == 0x7D or word >> 24 == 0xEB:
            top = 0xFA | target >> 1 & 1 if to_thumb else 0xEB
            memory.write_integer(place + 3, top, 1)
        elif to_thumb:
            return False
    elif field is THUMB_CALL and word >> 30 == 3:
        memory.write_integer(place, word & ~(1 << 28) | to_thumb << 28, 4)
        return field.write(memory, place, target - (place if to_thumb else place & ~3))
    elif not to_thumb:
        return False
    return field.write(memory, place, target - place)
