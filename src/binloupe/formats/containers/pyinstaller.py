"""The table that PyInstaller appends to its loader, and the PYZ archive of modules that is in it."""

import marshal
import struct
import zlib

from binloupe.formats.containers.container import Container, too_large
from binloupe.model.containers import LARGEST, Member

COOKIE = b"MEI\x0c\x0b\x0a\x0b\x0e"
_COOKIE = struct.Struct(">8xIIII64x")
_ENTRY = struct.Struct(">IIIIBc")
_KINDS = {
    b"s": "a script that runs at the start, as marshalled code of Python {}",
    b"m": "a module, as marshalled code of Python {}",
    b"M": "a package, as marshalled code of Python {}",
    b"z": "the archive of modules",
    b"Z": "a zip archive",
    b"b": "a library or data",
    b"x": "data",
    b"l": "the splash screen",
}
"""The other kinds are options and links, with no content."""


def _inflated(stored: bytes) -> bytes:
    decoder = zlib.decompressobj()
    if len(content := decoder.decompress(stored, LARGEST + 1)) > LARGEST:
        raise too_large()
    if not decoder.eof:
        raise EOFError("a compressed member is incomplete")
    return content


class PyInstaller(Container):
    kind = "pyinstaller"

    def entries(self) -> list[Member]:
        cookie = self.data.rindex(COOKIE)
        length, at, size, version = _COOKIE.unpack_from(self.data, cookie)
        start = cookie + _COOKIE.size - length
        python = "{}.{}".format(*divmod(version, 100 if version >= 100 else 10))
        table, at, members = self.slice(start + at, size), 0, []
        self._stored: list[tuple[int, bool]] = []
        while at < len(table):
            width, offset, stored, unpacked, is_compressed, kind = _ENTRY.unpack_from(table, at)
            if width <= _ENTRY.size or offset + stored > length:
                raise ValueError("an entry of its table makes no sense")
            if kind in _KINDS:
                name = table[at + _ENTRY.size : at + width].partition(b"\0")[0].decode(errors="replace")
                members.append(Member(name, unpacked, start + offset, _KINDS[kind].format(python)))
                self._stored.append((stored, bool(is_compressed)))
            at += width
        return members

    def unpack(self, position: int) -> bytes:
        size, is_compressed = self._stored[position]
        stored = self.slice(self.members[position].offset, size)
        return _inflated(stored) if is_compressed else stored


class Pyz(Container):
    kind = "pyz"

    def entries(self) -> list[Member]:
        (table,) = struct.unpack_from(">I", self.data, 8)
        self._stored = [
            (str(name), int(offset), int(size))
            for name, (_, offset, size) in dict(marshal.loads(self.data[table:])).items()
            if size
        ]
        # The table has only the compressed sizes.
        return [
            Member(name, len(self.unpack(position)), offset, "a module, as marshalled code")
            for position, (name, offset, _) in enumerate(self._stored)
        ]

    def unpack(self, position: int) -> bytes:
        return _inflated(self.slice(*self._stored[position][1:]))
