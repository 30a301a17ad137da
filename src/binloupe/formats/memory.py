"""The loaded bytes of a program, and every translation between addresses and file offsets."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from binloupe.model.image import ByteOrder, Region


class Memory:
    """Segments, in address order and not overlapping, each with the bytes that the file gives it."""

    def __init__(
        self,
        segments: Sequence[Region],
        contents: Sequence[memoryview],
        pointer_size: int,
        byte_order: ByteOrder = "little",
    ) -> None:
        self.segments = list(segments)
        self.contents = list(contents)
        self.pointer_size = pointer_size
        self.byte_order = byte_order
        self.order_mark = "<" if byte_order == "little" else ">"
        """For `struct` and NumPy."""
        self._starts = [segment.start for segment in segments]

    def __iter__(self) -> Iterator[tuple[Region, memoryview]]:
        return zip(self.segments, self.contents, strict=True)

    def __contains__(self, addr: int) -> bool:
        return self._position(addr) >= 0

    def _position(self, addr: int) -> int:
        position = bisect_right(self._starts, addr) - 1
        return position if position >= 0 and addr < self.segments[position].end else -1

    def segment_at(self, addr: int) -> Region | None:
        position = self._position(addr)
        return self.segments[position] if position >= 0 else None

    def view(self, addr: int, size: int) -> memoryview:
        """Up to `size` bytes without a copy. It stops where the segment's bytes from the file do."""
        position = self._position(addr)
        if position < 0:
            return memoryview(b"")
        skip = addr - self._starts[position]
        return self.contents[position][skip : skip + max(size, 0)]

    def read(self, addr: int, size: int) -> bytes:
        """Up to `size` bytes as the program sees them. It stops at the first unmapped address."""
        pieces = []
        end = addr + size
        while addr < end and (segment := self.segment_at(addr)):
            length = min(end, segment.end) - addr
            pieces.append(bytes(self.view(addr, length)).ljust(length, b"\0"))
            addr += length
        return b"".join(pieces)

    def integer(self, addr: int, size: int, *, signed: bool = False) -> int | None:
        data = self.view(addr, size)
        return int.from_bytes(data, self.byte_order, signed=signed) if len(data) == size else None

    def pointer(self, addr: int) -> int | None:
        return self.integer(addr, self.pointer_size)

    def write_integer(self, addr: int, value: int, size: int) -> bool:
        """Apply a relocation. False if the place has no bytes in the file."""
        place = self.view(addr, size)
        if len(place) != size:
            return False
        place[:] = (value & ((1 << 8 * size) - 1)).to_bytes(size, self.byte_order)
        return True

    def write_pointers(self, values: dict[int, int]) -> dict[int, int]:
        """Apply many relocations. Returns those whose places have bytes in the file."""
        size, written = self.pointer_size, {}
        mask, places = (1 << 8 * size) - 1, sorted(values)
        write = struct.Struct(self.order_mark + ("Q" if size == 8 else "I")).pack_into
        for segment, content in self:
            start = segment.start
            for place in places[
                bisect_left(places, start) : bisect_right(places, start + len(content) - size)
            ]:
                value = written[place] = values[place] & mask
                write(content, place - start, value)
        return written

    def file_offset(self, addr: int) -> int | None:
        segment = self.segment_at(addr)
        if (
            segment is None
            or segment.offset == Region.NOT_IN_FILE
            or addr - segment.start >= segment.file_size
        ):
            return None
        return segment.offset + addr - segment.start

    def address_of_offset(self, offset: int) -> int | None:
        for segment in self.segments:
            if Region.NOT_IN_FILE < segment.offset <= offset < segment.offset + segment.file_size:
                return segment.start + offset - segment.offset
        return None
