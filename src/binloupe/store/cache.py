"""The cache: one folder for each file and way of loading it. It is all derived, so it is safe to delete."""

import hashlib
import os
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.index import Overrides
from binloupe.store.files import write_atomically
from binloupe.store.privacy import private_folder
from binloupe.store.program import Program
from binloupe.store.signatures import signatures_stamp

T = TypeVar("T")
_PACKAGE = Path(__file__).parent.parent
_SCRATCH = ".building-"
_ABANDONED_AFTER = 24 * 3600
_SOURCE_NOTE = "source"
_SAMPLED = 1 << 16
_INDEXING = (
    "model",
    "arch",
    "types",
    "formats",
    "library",
    "index",
    "store",
    "adapters",
    "workers",
    "ir",
    "emulation",
)
_ANALYSING = ("decompiler", "analysis")
"""With those for indexing, all that a worker can import."""


@cache
def _version(packages: tuple[str, ...]) -> int:
    """The version of a cached thing is the code that makes it, so nobody can forget to raise a number."""
    checksum = 0
    for package in packages:
        for folder, inner, names in os.walk(_PACKAGE / package):
            inner[:] = sorted(set(inner) - {"__pycache__", "starter"})
            for name in sorted(names):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                    # A type library starts with a table that any change to it alters.
                    checksum = zlib.crc32(file.read(_SAMPLED), checksum)
    return checksum


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(value)).hexdigest()[:20]


def content_key(sha256: str, options: LoadOptions, overrides: Overrides | None = None) -> str:
    """What a program is: its bytes, and the options that change their meaning."""
    base = "" if options.base is None else f"@{options.base:x}"
    return (
        sha256
        + (f"+{options.slice or options.arch}{base}" if options.arch else "")
        + (f"~{digest(overrides)}" if overrides else "")
    )


class Entry(NamedTuple):
    folder: Path
    size: int
    used: float
    source: str
    """The path that the file had when it was indexed."""


class Cache:
    def __init__(self, root: Path, limit: int) -> None:
        self.root = root / "programs"
        self.limit = limit
        self._room = 0

    def folder(self, key: str) -> Path:
        return self.root / f"{key}.{zlib.crc32(signatures_stamp(), _version(_INDEXING)):08x}"

    def load(self, key: str) -> Program | None:
        """An entry, if there is a sound one. A broken one is removed."""
        folder = self.folder(key)
        if not folder.is_dir():
            return None
        try:
            program = Program(folder)
        except (sqlite3.Error, OSError, ValueError, LookupError, msgspec.DecodeError):
            self.remove(folder)
            return None
        with suppress(OSError):
            # The file system's own clock is too coarse to order two opens in a row.
            os.utime(folder, ns=(time.time_ns(), time.time_ns()))
        return program

    @contextmanager
    def building(self, key: str, source: Path) -> Iterator[Path]:
        """An empty folder that becomes the entry only if the block finishes."""
        scratch = None
        try:
            private_folder(self.root)
            scratch = Path(tempfile.mkdtemp(dir=self.root, prefix=_SCRATCH))
            yield scratch
            (scratch / _SOURCE_NOTE).write_bytes(os.fsencode(source))
            self._room -= sum(file.stat().st_size for file in scratch.iterdir())
            scratch.rename(self.folder(key))
        except OSError as error:
            # Losing the race to another process is fine: its entry is the same as ours.
            if not self.folder(key).is_dir():
                raise cannot_write(self.root, error) from None
        finally:
            if scratch:
                self.remove(scratch)

    def entries(self) -> list[Entry]:
        """The most recently used first."""
        found = []
        for folder in self.root.glob("[!.]*"):
            with suppress(OSError):
                size = sum(file.stat().st_size for file in os.scandir(folder))
                source = os.fsdecode((folder / _SOURCE_NOTE).read_bytes())
                found.append(Entry(folder, size, folder.stat().st_mtime, source))
        return sorted(found, key=lambda entry: -entry.used)

    def trim(self, keep: Collection[Path]) -> None:
        """It takes a look at every entry, so it then waits until some of the room that it found is used."""
        if 0 < self._room <= self.limit // 20:
            return
        total = 0
        for entry in self.entries():
            total += entry.size
            if total > self.limit and entry.folder not in keep:
                self.remove(entry.folder)
        self._room = min(self.limit - total, self.limit // 20)
        for scratch in self.root.glob(f"{_SCRATCH}*"):
            with suppress(OSError):
                if time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER:
                    self.remove(scratch)

    @staticmethod
    def remove(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)


def cannot_write(folder: Path, error: Exception) -> BinloupeError:
    cause = getattr(error, "strerror", None) or error
    hint = "Free some space, or set BINLOUPE_HOME to a folder that you can write to."
    return BinloupeError(Code.STORAGE, f"Cannot write the cache in {folder}: {cause}.", hint)


def derived_path(program: Program, name: str) -> Path:
    """Where a worker's result is kept."""
    return program.folder / f"{name}.{_version(_ANALYSING):08x}"


def load_derived(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def save_derived(path: Path, value: object) -> None:
    # The answer is still good when it cannot be kept.
    with suppress(OSError):
        write_atomically(path, msgspec.msgpack.encode(value))
