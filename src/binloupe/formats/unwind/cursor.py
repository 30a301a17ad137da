"""Reads the variable-length values of DWARF exception tables."""

from struct import Struct

from binloupe.formats.memory import Memory
from binloupe.formats.unwind.extent import DamagedTable

OMITTED = 0xFF
_ULEB, _SLEB, _PC_RELATIVE = 0x01, 0x09, 0x10
_FIXED = {
    mark: {code: Struct(mark + letter) for code, letter in zip((2, 3, 4, 10, 11, 12), "HIQhiq", strict=True)}
    for mark in "<>"
}


class Cursor:
    """A place in a table. Reading past its end raises `IndexError` or `struct.error`."""

    def __init__(self, memory: Memory, addr: int, size: int = 1 << 62) -> None:
        self.data = memory.view(addr, size)
        self.base = addr
        self.position = 0
        fixed = _FIXED[memory.order_mark]
        self._formats = {**fixed, 0: fixed[4 if memory.pointer_size == 8 else 3]}
        self._mask = (1 << 8 * memory.pointer_size) - 1

    def byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def leb(self, *, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.data[self.position]
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift) if signed and byte & 0x40 else value
        raise DamagedTable(f"a number at {self.base + self.position:#x} has no end")

    def encoded(self, encoding: int) -> int:
        """A value in one of the `DW_EH_PE` encodings. Zero stays zero, as it stands for no address."""
        place = self.position
        if layout := self._formats.get(encoding & 0x0F):
            value: int = layout.unpack_from(self.data, place)[0]
            self.position += layout.size
        elif encoding & 0x0F in (_ULEB, _SLEB):
            value = self.leb(signed=encoding & 0x0F == _SLEB)
        else:
            raise DamagedTable(f"unknown pointer encoding {encoding:#x}")
        if value and encoding & 0x70 == _PC_RELATIVE:
            return (value + self.base + place) & self._mask
        return value
