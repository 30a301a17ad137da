""".NET's single-file bundles, and the `.resources` sets that assemblies carry."""

import io
import struct
import zlib
from typing import Any

from binloupe.formats.containers.container import Container
from binloupe.model.containers import Member

BUNDLE_SIGNATURE = bytes.fromhex("8b1202b96a612038727b930214d7a03213f5b9e6efae3318ee3b2dce24b36aae")
"""Every application host has it, after the offset of the bundle's manifest, which is 0 if there is none."""
_FILE_TYPES = {
    1: "an assembly",
    2: "a native library",
    3: "dependencies",
    4: "runtime settings",
    5: "symbols",
}
_STRING, _BYTES, _STREAM, _FIRST_USER_TYPE = 1, 0x20, 0x21, 0x40


class _BinaryReader(io.BytesIO):
    """As .NET's class of that name reads."""

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.read(struct.calcsize(f"<{layout}")))

    def count(self) -> int:
        value = 0
        for shift in range(0, 35, 7):
            (byte,) = self.numbers("B")
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    def text(self, encoding: str = "utf-8") -> str:
        return self.read(self.count()).decode(encoding, "replace")


class Bundle(Container):
    kind = "bundle"

    def entries(self) -> list[Member]:
        reader = _BinaryReader(self.data)
        reader.seek(self.data.index(BUNDLE_SIGNATURE) - 8)
        if not (manifest := reader.numbers("Q")[0]):
            return []
        reader.seek(manifest)
        version, _, count = reader.numbers("III")
        reader.text()
        # Where the two files of settings are, which have entries too, and flags.
        reader.read(40 if version >= 2 else 0)
        members = []
        self._compressed: list[int] = []
        for _ in range(count):
            offset, size = reader.numbers("QQ")
            self._compressed.append(reader.numbers("Q")[0] if version >= 6 else 0)
            note = _FILE_TYPES.get(reader.numbers("B")[0], "")
            if offset + (self._compressed[-1] or size) > len(self.data):
                raise EOFError("a member lies past the end")
            members.append(Member(reader.text(), size, offset, note))
        return members

    def unpack(self, position: int) -> bytes:
        member, compressed = self.members[position], self._compressed[position]
        if not compressed:
            return self.slice(member.offset, member.size)
        content = zlib.decompressobj(-15).decompress(self.slice(member.offset, compressed), member.size + 1)
        if len(content) != member.size:
            raise ValueError("a member is not of its declared size")
        return content


class ResourceSet(Container):
    """Strings, byte arrays and streams are given as their content, and other objects as they are serialised."""

    kind = "resources"

    def entries(self) -> list[Member]:
        reader = _BinaryReader(self.data)
        reader.seek(reader.numbers("III")[2], io.SEEK_CUR)
        version, count, type_count = reader.numbers("III")
        if version != 2:
            raise NotImplementedError(f"it is of version {version}")
        types = [reader.text().partition(",")[0] for _ in range(type_count)]
        # Padding, and the hashes of the names.
        reader.seek(-reader.tell() % 8 + 4 * count, io.SEEK_CUR)
        *name_offsets, values_at = reader.numbers(f"{count + 1}I")
        names_at, places = reader.tell(), []
        for offset in name_offsets:
            reader.seek(names_at + offset)
            name = reader.text("utf-16-le")
            places.append((values_at + reader.numbers("I")[0], name))
        places.sort()
        members = []
        for (start, name), (end, _) in zip(places, [*places[1:], (len(self.data), "")], strict=False):
            reader.seek(start)
            code = reader.count()
            if code == _STRING:
                size, note = reader.count(), "a string"
            elif code in (_BYTES, _STREAM):
                size, note = reader.numbers("I")[0], "bytes"
            else:
                note = (
                    f"a serialised {types[code - _FIRST_USER_TYPE]}"
                    if code >= _FIRST_USER_TYPE
                    else "a value"
                )
                size = max(end - reader.tell(), 0)
            members.append(Member(name, size, reader.tell(), note))
        return members

    def unpack(self, position: int) -> bytes:
        return self.slice(self.members[position].offset, self.members[position].size)
