"""Zip archives, plain or encrypted with ZipCrypto or AES."""

import io
import lzma
import zipfile
import zlib
from typing import Any

from binloupe.formats.containers.container import Container, WrongPassword
from binloupe.model import extras
from binloupe.model.containers import Member

_ENCRYPTED, _AES = 1, 99
_PIECE = 1 << 14


class Zip(Container):
    kind = "zip"

    def entries(self) -> list[Member]:
        if b"PK\x05\x06" not in self.data[-0x10020:]:
            raise EOFError("the directory at its end is missing")
        self._archive = zipfile.ZipFile(io.BytesIO(self.data))
        self._files = [(n, info) for n, info in enumerate(self._archive.infolist()) if not info.is_dir()]
        return [
            Member(info.filename, info.file_size, info.header_offset, _encryption(info))
            for _, info in self._files
        ]

    def unpack(self, position: int) -> bytes:
        number, info = self._files[position]
        archive: Any = self._archive
        if not info.flag_bits & _ENCRYPTED:
            return _read(archive, number, None)
        damaged: type[Exception] = zipfile.BadZipFile
        if info.compress_type == _AES:
            extras.require("archives")
            import pyzipper

            archive, damaged = pyzipper.AESZipFile(io.BytesIO(self.data)), pyzipper.BadZipFile

        def attempt(password: str) -> bytes:
            try:
                return _read(archive, number, password.encode())
            except NotImplementedError:
                raise
            # ZipCrypto checks one byte, so one wrong password in 256 gets as far as the data.
            except (RuntimeError, damaged, zlib.error, lzma.LZMAError, OSError):
                raise WrongPassword from None

        return self.unlocked(attempt)


def _encryption(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & _ENCRYPTED:
        return ""
    return f"encrypted with {'AES' if info.compress_type == _AES else 'ZipCrypto'}"


def _read(archive: Any, number: int, password: bytes | None) -> bytes:
    """In pieces, since reading stops at the declared size only between them."""
    with archive.open(archive.infolist()[number], pwd=password) as file:
        return b"".join(iter(lambda: file.read(_PIECE), b""))
