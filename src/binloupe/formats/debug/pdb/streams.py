"""The container of a PDB file, and the streams that say what else is in it."""

import struct
from collections.abc import Iterator
from functools import cached_property
from uuid import UUID

from binloupe.formats.debug.records import Unreadable
from binloupe.formats.demangling import text

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
_IDENTITY, _TYPES, _DBI = 1, 2, 3
_NO_STREAM, _DELETED = 0xFFFF, 0xFFFF_FFFF
_DBI_HEADER = _MODULE_HEADER = 64
_TO_ORIGINAL_ADDRESSES = 3
_RECORD = struct.Struct("<HH")
_LONGEST_NAME = 4096


def pdb_id(guid: bytes, age: int) -> str:
    """As symbol servers spell it."""
    return f"{UUID(bytes_le=guid).hex}{age:x}".upper()


def records(data: bytes, at: int = 0) -> Iterator[tuple[int, int, int]]:
    """The kind of each CodeView record, where its fields start, and where it ends."""
    while at + _RECORD.size <= len(data):
        length, kind = _RECORD.unpack_from(data, at)
        if length < 2:
            raise Unreadable("a record has no length")
        yield kind, at + _RECORD.size, (at := at + 2 + length)


def name_at(data: bytes, at: int) -> str:
    return text(data[at : data.index(0, at)][:_LONGEST_NAME])


class Database:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(MAGIC):
            raise Unreadable("it is not a PDB file of a kind that is read")
        self._data = data
        self._block, _, _, size, _ = struct.unpack_from("<5I", data, len(MAGIC))
        if self._block < 512 or size > len(data):
            raise Unreadable("its header makes no sense")
        # The header lists the blocks that list the directory's blocks.
        listing = self._gather(data, len(MAGIC) + 20, 4 * self._count(size))
        self._directory = self._gather(listing, 0, size)
        (count,) = struct.unpack_from("<I", self._directory)
        self._streams = []
        at = 4 + 4 * count
        for length in struct.unpack_from(f"<{count}I", self._directory, 4):
            self._streams.append((at, 0 if length == _DELETED else length))
            at += 4 * self._count(self._streams[-1][1])

    def _count(self, size: int) -> int:
        return len(range(0, size, self._block))

    def _gather(self, listing: bytes, at: int, size: int) -> bytes:
        if size > len(self._data):
            raise Unreadable("it is cut short")
        numbers = struct.unpack_from(f"<{self._count(size)}I", listing, at)
        found = b"".join(self._data[n * self._block : (n + 1) * self._block] for n in numbers)
        if len(found) < size:
            raise Unreadable("it is cut short")
        return found[:size]

    def stream(self, number: int) -> bytes:
        return b"" if number == _NO_STREAM else self._gather(self._directory, *self._streams[number])

    @cached_property
    def _dbi(self) -> bytes:
        return self.stream(_DBI)

    @property
    def id(self) -> str:
        """Tools that add to a PDB raise the age in its first stream, but not the one that the program has."""
        return pdb_id(self.stream(_IDENTITY)[12:28], *struct.unpack_from("<I", self._dbi, 8))

    @property
    def is_rearranged(self) -> bool:
        """Whether a tool moved the code after linking, so that the records' addresses are no longer true."""
        *sizes, _, optional, editing = struct.unpack_from("<8I", self._dbi, 24)
        streams = self._dbi[_DBI_HEADER + sum(sizes) + editing :][:optional]
        return streams[2 * _TO_ORIGINAL_ADDRESSES :][:2] not in (b"", b"\xff\xff")

    @cached_property
    def types(self) -> bytes:
        return self.stream(_TYPES)

    def global_symbols(self) -> bytes:
        return self.stream(*struct.unpack_from("<H", self._dbi, 20))

    @cached_property
    def modules(self) -> list[tuple[int, int]]:
        """For each object file, its stream and how much of that is symbols."""
        found, at = [], _DBI_HEADER
        end = at + struct.unpack_from("<I", self._dbi, 24)[0]
        while at < end:
            found.append(struct.unpack_from("<HI", self._dbi, at + 34))
            # The names of the module and of its file follow.
            at = self._dbi.index(0, self._dbi.index(0, at + _MODULE_HEADER) + 1) + 1
            at += -at % 4
        return found

    def module_symbols(self, position: int) -> bytes:
        """Its records start after a signature of four bytes."""
        number, size = self.modules[position]
        return self.stream(number)[:size]
