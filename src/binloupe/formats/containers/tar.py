"""Tar archives, and the compressed streams that hold one or a single file."""

import bz2
import gzip
import io
import lzma
import tarfile
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

from binloupe.formats.containers.container import Container, too_large
from binloupe.formats.sniff import archive_kind
from binloupe.model.containers import LARGEST, Member

_HAS_EXTRA, _HAS_NAME = 4, 8


class Tar(Container):
    kind = "tar"

    def entries(self) -> list[Member]:
        self._archive = tarfile.TarFile(fileobj=io.BytesIO(self.data), errors="replace")
        self._files = [info for info in self._archive if info.isfile()]
        # The library takes a header that is cut short for the end.
        if any(self.data[self._archive.offset :][: tarfile.BLOCKSIZE]):
            raise EOFError("a member's header is incomplete")
        return [Member(info.name, info.size, info.offset_data) for info in self._files]

    def unpack(self, position: int) -> bytes:
        file = self._archive.extractfile(self._files[position])
        assert file
        return file.read()


class _Stream(Container):
    opener: ClassVar[Callable[..., Any]]

    @cached_property
    def _content(self) -> bytes:
        content: bytes = type(self).opener(io.BytesIO(self.data)).read(LARGEST + 1)
        if len(content) > LARGEST:
            raise too_large()
        return content

    @cached_property
    def _tar(self) -> Tar | None:
        return Tar(self._content) if archive_kind(self._content) == "tar" else None

    def _name(self) -> str:
        return ""

    def entries(self) -> list[Member]:
        if self._tar:
            return [Member(member.name, member.size) for member in self._tar.members]
        return [Member(self._name() or "content", len(self._content))]

    def unpack(self, position: int) -> bytes:
        return self._tar.read(position) if self._tar else self._content


class Gzip(_Stream):
    kind, opener = "gzip", gzip.open

    def _name(self) -> str:
        flags = self.data[3]
        start = 12 + int.from_bytes(self.data[10:12], "little") if flags & _HAS_EXTRA else 10
        return self.data[start : start + 1024].partition(b"\0")[0].decode(errors="replace") * bool(
            flags & _HAS_NAME
        )


class Xz(_Stream):
    kind, opener = "xz", lzma.open


class Bzip2(_Stream):
    kind, opener = "bzip2", bz2.open
