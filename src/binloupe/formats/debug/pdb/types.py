"""CodeView's types as C's."""

import struct
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from binloupe.formats.debug.definitions import Definitions, enumerator, identifier
from binloupe.formats.debug.pdb.streams import name_at, records
from binloupe.formats.debug.records import NoCType, Unreadable
from binloupe.model.debug import Directory
from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature

_MODIFIER, _POINTER, _PROCEDURE, _MFUNCTION = 0x1001, 0x1002, 0x1008, 0x1009
_ARRAY, _CLASS, _STRUCTURE, _UNION, _ENUM, _INTERFACE = 0x1503, 0x1504, 0x1505, 0x1506, 0x1507, 0x1519
_BCLASS, _VBCLASS, _IVBCLASS, _INDEX, _VFUNCTAB = 0x1400, 0x1401, 0x1402, 0x1404, 0x1409
_ENUMERATE, _MEMBER, _STMEMBER, _METHOD, _NESTTYPE, _ONEMETHOD = (
    0x1502,
    0x150D,
    0x150E,
    0x150F,
    0x1510,
    0x1511,
)
_KEYWORDS = {_CLASS: "struct", _STRUCTURE: "struct", _INTERFACE: "struct", _UNION: "union", _ENUM: "enum"}
_FIRST = 0x1000
"""A lower index is a scalar in its low byte, or with any higher bit a pointer to that."""
_FORWARD, _HAS_UNIQUE_NAME = 0x80, 0x200
_RETURNS_CLASS, _CONSTRUCTOR = 1, 6
_MEMBER_POINTERS, _INTRODUCING = (2, 3), (4, 6)
_CONVENTIONS = {0: "", 4: "fastcall", 7: "stdcall", 11: "thiscall"}
_NUMBERS = {0x8000: "<b", 0x8001: "<h", 0x8002: "<H", 0x8003: "<i", 0x8004: "<I", 0x8009: "<q", 0x800A: "<Q"}
_SCALARS = {
    code: (name, size)
    for name, size, codes in (
        ("void", 0, (0x03,)), ("HRESULT", 4, (0x08,)), ("_Bool", 1, (0x30,)), ("char", 1, (0x70,)),
        ("signed char", 1, (0x10, 0x68)), ("unsigned char", 1, (0x20, 0x69, 0x7C)), ("wchar_t", 2, (0x71,)),
        ("char16_t", 2, (0x7A,)), ("char32_t", 4, (0x7B,)), ("short", 2, (0x11, 0x72)),
        ("unsigned short", 2, (0x21, 0x73)), ("int", 4, (0x74,)), ("unsigned int", 4, (0x75,)), ("long", 4, (0x12,)),
        ("unsigned long", 4, (0x22,)), ("long long", 8, (0x13, 0x76)), ("unsigned long long", 8, (0x23, 0x77)),
        ("float", 4, (0x40,)), ("double", 8, (0x41,)),
    )
    for code in codes
}  # fmt: skip
_LARGEST = 1 << 40
_VOID = Named("void")


class _Tagged(NamedTuple):
    is_forward: bool
    fields: int
    size: int
    """For an enum, its underlying type."""
    name: str
    unique_name: str


def _number(data: bytes, at: int) -> tuple[int, int]:
    (value,) = struct.unpack_from("<H", data, at)
    if value < 0x8000:
        return value, at + 2
    return struct.unpack_from(_NUMBERS[value], data, at + 2)[0], at + 2 + struct.calcsize(_NUMBERS[value])


def _tagged(kind: int, data: bytes) -> _Tagged:
    _, flags, fields = struct.unpack_from("<HHI", data)
    if kind == _ENUM:
        (size, fields), at = struct.unpack_from("<II", data, 4), 12
    else:
        size, at = _number(data, 8 if kind == _UNION else 16)
    name = name_at(data, at)
    unique_name = name_at(data, data.index(0, at) + 1) if flags & _HAS_UNIQUE_NAME else name
    return _Tagged(bool(flags & _FORWARD), fields, size, name, unique_name)


def list_types(stream: bytes, directory: Directory) -> None:
    offsets, forward = array("I"), {}
    defined: dict[str, dict[int, int]] = {}
    for index, (kind, start, end) in enumerate(
        records(stream, int.from_bytes(stream[4:8], "little")), _FIRST
    ):
        offsets.append(start - 4)
        if kind in _KEYWORDS:
            found = _tagged(kind, stream[start:end])
            if found.is_forward:
                forward[index] = found.unique_name
            else:
                defined.setdefault(found.unique_name, {})[found.size] = index
                directory.types.setdefault(identifier(found.name), index)
    directory.type_offsets = offsets.tobytes()
    for index, name in forward.items():
        # Two files of C may each have a struct of their own under one name.
        if len(sizes := defined.get(name, {})) == 1:
            (directory.completions[index],) = sizes.values()


class TypeReader:
    def __init__(self, stream: bytes, directory: Directory, word: int) -> None:
        self.definitions = Definitions()
        self._stream, self._completions, self._word = stream, directory.completions, word
        self._offsets = memoryview(directory.type_offsets).cast("I")
        self._read: dict[int, CType] = {}

    def _record(self, index: int) -> tuple[int, bytes]:
        """What an index stands for, less `const` and `volatile`. A scalar's kind is its index."""
        if index < _FIRST:
            return index, b""
        if self._completions.get(index, index) - _FIRST >= len(self._offsets):
            raise NoCType
        offset = self._offsets[self._completions.get(index, index) - _FIRST]
        kind, start, end = next(records(self._stream, offset))
        data = self._stream[start:end]
        return self._record(*struct.unpack_from("<I", data)) if kind == _MODIFIER else (kind, data)

    def size(self, index: int) -> int:
        """0 if it is not known."""
        with suppress(NoCType):
            kind, data = self._record(index)
            if kind == _POINTER:
                return int.from_bytes(data[4:8], "little") >> 13 & 0x3F
            if kind < _FIRST:
                return self._word if kind >> 8 else _SCALARS.get(kind, ("", 0))[1]
            size = (
                _tagged(kind, data).size
                if kind in _KEYWORDS
                else _number(data, 8)[0]
                if kind == _ARRAY
                else 0
            )
            return self.size(size) if kind == _ENUM else size if 0 <= size < _LARGEST else 0
        return 0

    def of(self, index: int) -> CType:
        if index not in self._read:
            self._read[index] = self._convert(index)
        return self._read[index]

    def _convert(self, index: int) -> CType:
        kind, data = self._record(index)
        if kind < _FIRST and kind >> 8:
            return self._pointer(kind & 0xFF)
        if kind in _SCALARS:
            return Named(_SCALARS[kind][0])
        if kind == _POINTER:
            target, flags = struct.unpack_from("<II", data)
            if flags >> 5 & 7 not in _MEMBER_POINTERS and self.size(index) in (0, self._word):
                return self._pointer(target)
        elif kind == _ARRAY:
            (element,) = struct.unpack_from("<I", data)
            return Array(self.of(element), self.size(index) // step if (step := self.size(element)) else 0)
        elif kind in (_PROCEDURE, _MFUNCTION):
            return self.signature(index)[0]
        elif kind in _KEYWORDS:
            found = _tagged(kind, data)
            name = "" if found.name.rpartition("::")[2].startswith(("<", "__unnamed")) else found.name
            build = partial(self._defined, kind, found, self.size(index))
            key = (found.unique_name, found.fields)
            return self.definitions.add(key, name, _KEYWORDS[kind], None if found.is_forward else build)
        raise NoCType

    def _pointer(self, target: int) -> Pointer:
        with suppress(NoCType):
            return Pointer(self.of(target))
        return Pointer(_VOID)

    def signature(self, index: int) -> tuple[Signature, list[int]]:
        """With the positions of the parameters that the source has, `this` among them."""
        kind, data = self._record(index)
        if kind == _PROCEDURE:
            this, (result, convention, flags, _, listed) = 0, struct.unpack_from("<IBBHI", data)
        elif kind == _MFUNCTION:
            result, _, this, convention, flags, _, listed = struct.unpack_from("<IIIBBHI", data)
        else:
            raise NoCType
        if convention not in _CONVENTIONS:
            raise NoCType
        data = self._record(listed)[1]
        indexes = struct.unpack_from(f"<{int.from_bytes(data[:4], 'little')}I", data, 4)
        fields = [Field("", self.of(each)) for each in (this, *indexes) if each]
        positions, returns = list(range(len(fields))), self.of(result)
        if flags & _RETURNS_CLASS or (this and _KEYWORDS.get(self._record(result)[0]) in ("struct", "union")):
            # A method returns any struct through a pointer, which comes after `this`.
            returns = Pointer(returns)
            fields.insert(bool(this), Field("result", returns))
            positions = [position + (position >= bool(this)) for position in positions]
        elif this and flags & _CONSTRUCTOR:
            returns = self.of(this)
        name = _CONVENTIONS[convention] if self._word == 4 else ""
        return Signature(returns, tuple(fields), indexes[-1:] == (0,) and bool(fields), name), positions

    def _defined(self, kind: int, tagged: _Tagged, size: int) -> CType:
        fields = list(self._fields(tagged.fields))
        if kind == _ENUM:
            members = tuple(enumerator(name, value) for each, _, value, name in fields if each == _ENUMERATE)
            return Enumeration(members, size if size in (1, 2, 8) else 0)
        found = []
        for each, index, offset, name in fields:
            with suppress(NoCType):
                if each == _VFUNCTAB:
                    found.append(Field("vftable", Pointer(Pointer(_VOID)), offset=0))
                elif each in (_MEMBER, _BCLASS) and 0 <= offset <= size:
                    found.append(Field(identifier(name), self.of(index), offset=offset))
        return Record(tuple(found), kind == _UNION, size=size)

    def _fields(self, index: int) -> Iterator[tuple[int, int, int, str]]:
        """The kind, type, offset or value, and name of each item of a field list."""
        data, at = b"", 0
        with suppress(NoCType):
            data = self._record(index)[1]
        while at < len(data):
            if data[at] >= 0xF0:
                at += 1
                continue
            kind, flags = struct.unpack_from("<HH", data, at)
            inner, value, name = int.from_bytes(data[at + 4 : at + 8], "little"), 0, ""
            at += 4 if kind == _ENUMERATE else 8
            if kind in (_MEMBER, _BCLASS, _ENUMERATE):
                value, at = _number(data, at)
            elif kind in (_VBCLASS, _IVBCLASS):
                at = _number(data, _number(data, at + 4)[1])[1]
            elif kind == _ONEMETHOD:
                at += 4 * (flags >> 2 & 7 in _INTRODUCING)
            elif kind == _INDEX:
                yield from self._fields(inner)
            elif kind not in (_VFUNCTAB, _STMEMBER, _METHOD, _NESTTYPE):
                raise Unreadable(f"a type has a member of the unknown kind {kind:#x}")
            if kind >= _ENUMERATE:
                name, at = name_at(data, at), data.index(0, at) + 1
            yield kind, inner, value, name
