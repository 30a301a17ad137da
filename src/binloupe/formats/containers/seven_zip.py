"""7z archives, whose data and names may be encrypted."""

import io
import struct
from typing import Any

from binloupe.formats.containers.container import Container, WrongPassword, too_large
from binloupe.model import extras
from binloupe.model.containers import LARGEST, Member

_MOST_SKIPPED = 8 * LARGEST
"""A solid archive unpacks all that comes before the member that is wanted."""


class SevenZip(Container):
    kind = "7z"

    def _open(self, password: str | None) -> Any:
        import py7zr

        return py7zr.SevenZipFile(io.BytesIO(self.data), password=password)

    def entries(self) -> list[Member]:
        extras.require("archives")
        import py7zr

        if 32 + sum(struct.unpack_from("<QQ", self.data, 12)) > len(self.data):
            raise EOFError("the directory at its end is missing")

        def attempt(password: str) -> Any:
            try:
                return self._open(password)
            except Exception:  # What a wrong key gives is parsed as a directory, and fails in any way.
                raise WrongPassword from None

        try:
            archive = self._open(None)
        except py7zr.PasswordRequired:
            archive = self.unlocked(attempt)
        self._is_encrypted = archive.needs_password()
        self._files = [file for file in archive.files if not file.is_directory]
        note = "encrypted with AES" * self._is_encrypted
        return [Member(file.filename, file.uncompressed, note=note) for file in self._files]

    def unpack(self, position: int) -> bytes:
        import py7zr

        wanted = self._files[position]
        if wanted.emptystream:
            return b""
        before = sum(file.uncompressed for file in self._files[:position] if file.folder is wanted.folder)
        if before > _MOST_SKIPPED:
            raise too_large(f"The {before >> 20:,} MB that must be unpacked to reach it are far")

        def attempt(password: str | None) -> bytes:
            factory = py7zr.io.BytesIOFactory(LARGEST)
            try:
                archive = self._open(password)
                # The library would make a path of a name, and cannot tell two of one name apart.
                for number, file in enumerate(archive.header.files_info.files):
                    file["filename"] = str(number)
                archive.extract(targets=[str(wanted.id)], factory=factory)
            except py7zr.UnsupportedCompressionMethodError as error:
                raise NotImplementedError(error.message) from None
            except Exception as error:
                raise WrongPassword if password and not isinstance(error, MemoryError) else error from None
            (content,) = factory.products.values()
            content.seek(0)
            return bytes(content.read())

        return self.unlocked(attempt) if self._is_encrypted else attempt(None)
