"""A Mach-O file's load commands, entitlements and signature."""

import hashlib
import plistlib
import struct
from collections.abc import Iterator

from lief import MachO

from binloupe.formats import parts
from binloupe.formats.demangling import text
from binloupe.formats.details.pe import label, overlay_between
from binloupe.formats.fat import extent_of
from binloupe.model.image import Arch
from binloupe.model.survey import Detail

_CODE_DIRECTORY, _ENTITLEMENTS, _CMS = 0xFADE0C02, 0xFADE7171, 0xFADE0B01
_HASHES = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}
_FLAGS = {
    0x2: "ad hoc",
    0x2000: "library validation",
    0x10000: "hardened runtime",
    0x20000: "signed by the linker",
}
_WITH_TEAM = 0x20200
_MOST_BLOBS = 64


class Details:
    """Each public method is a part."""

    def __init__(self, data: bytes, arch: Arch, name: str) -> None:
        self._whole = data
        self._offset, size = extent_of(data, arch, name)
        self._data = data[self._offset : self._offset + size]
        parsed = MachO.parse(self._data, MachO.ParserConfig.quick)
        self._parsed = parsed
        self._binary = (parsed.at(0) if parsed else None) or parts.damaged("Mach-O")

    def load_commands(self) -> Iterator[Detail]:
        for command in self._binary.commands:
            value = text(getattr(command, "name", "") or getattr(command, "path", ""))
            yield Detail(
                label(command.command), value, offset=self._offset + command.command_offset, size=command.size
            )

    def debug(self) -> Iterator[Detail]:
        if self._binary.uuid:
            yield Detail("uuid", bytes(self._binary.uuid.uuid).hex())

    def overlay(self) -> Iterator[Detail]:
        end = max((segment.file_offset + segment.file_size for segment in self._binary.segments), default=0)
        return overlay_between(self._whole, self._offset + end, self._offset + len(self._data))

    def _blobs(self, magic: int) -> Iterator[bytes]:
        if (command := self._binary.code_signature) is None:
            return
        whole = self._data[command.data_offset : command.data_offset + command.data_size]
        for number in range(min(struct.unpack_from(">I", whole, 8)[0], _MOST_BLOBS)):
            (start,) = struct.unpack_from(">I", whole, 16 + 8 * number)
            found, size = struct.unpack_from(">II", whole, start)
            if found == magic:
                yield whole[start : start + size]

    def entitlements(self) -> Iterator[Detail]:
        for blob in self._blobs(_ENTITLEMENTS):
            yield from (Detail(str(key), str(value)) for key, value in plistlib.loads(blob[8:]).items())

    def signature(self) -> Iterator[Detail]:
        directories = list(self._blobs(_CODE_DIRECTORY))
        for directory in directories:
            yield from self._directory(directory)
        if any(len(blob) > 8 for blob in self._blobs(_CMS)):
            yield Detail(
                "trust", "not established: the signer's certificates and notarisation were not checked"
            )
        elif directories:
            yield Detail("trust", "none: an ad hoc signature names no signer, and anyone can make one")

    def _directory(self, blob: bytes) -> Iterator[Detail]:
        version, flags, hashes, identifier, _, count, limit, width, kind, _, shift = struct.unpack_from(
            ">7I4B", blob, 8
        )
        page = 1 << shift if shift else limit
        if (algorithm := _HASHES.get(kind)) is None or not width or hashes + count * width > len(blob):
            yield Detail("verdict", "unchecked: its code directory is damaged or uses an unknown hash")
            return
        changed = sum(
            hashlib.new(algorithm, self._data[n * page : min((n + 1) * page, limit)]).digest()[:width]
            != blob[hashes + n * width : hashes + (n + 1) * width]
            for n in range(count)
        )
        intact = f"intact: all {count} pages match their hashes"
        yield Detail(
            "verdict", f"broken: {changed} of {count} pages were changed after signing" if changed else intact
        )
        yield Detail("identifier", text(blob[identifier:].partition(b"\0")[0]))
        if version >= _WITH_TEAM and (team := struct.unpack_from(">I", blob, 48)[0]):
            yield Detail("team", text(blob[team:].partition(b"\0")[0]))
        yield Detail("flags", ", ".join(name for bit, name in _FLAGS.items() if flags & bit) or "none")
        yield Detail("cdhash", hashlib.new(algorithm, blob).hexdigest()[:40])
