"""Files that were taken out of others. They are part of the cache until they are annotated, and then the user's."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.cache import cannot_write
from binloupe.store.files import write_atomically
from binloupe.store.folders import Folders
from binloupe.store.privacy import private_folder

DEEPEST = 8


class Lineage(msgspec.Struct):
    parent: str
    """Its path, or empty if the bytes were given in a request."""
    parent_sha256: str
    how: str
    depth: int


class Children:
    def __init__(self, folders: Folders, limit: int) -> None:
        self._cached = (folders.cache / "children").resolve()
        self._kept = (folders.data / "children").resolve()
        self._annotations = folders.data / "annotations"
        self._limit = limit
        self.made: set[str] = set()
        """The hashes of those that this workspace took out."""

    def lineage(self, sha256: str) -> Lineage | None:
        for folder in (self._cached, self._kept):
            with suppress(OSError, msgspec.DecodeError):
                return msgspec.json.decode((folder / f"{sha256}.json").read_bytes(), type=Lineage)
        return None

    def hash_at(self, path: Path) -> str | None:
        """The hash of the child whose place this is."""
        return path.stem if path.parent in (self._cached, self._kept) and path.suffix == ".bin" else None

    def locate(self, path: Path) -> Path:
        """The path that a child was first given still leads to it once it is kept. Any other stays as it is."""
        kept = self._kept / path.name
        return kept if path.parent == self._cached and kept.exists() else path

    def kept(self) -> list[Path]:
        return sorted(self._kept.glob("*.bin"))

    def add(self, data: bytes, lineage: Lineage) -> tuple[Path, bool]:
        """Its path, and whether it is new. The file is private and not executable."""
        sha256 = hashlib.sha256(data).hexdigest()
        folder = self._kept if self._is_annotated(sha256) else self._cached
        path = folder / f"{sha256}.bin"
        is_new = not path.exists()
        try:
            _write(path, data, msgspec.json.encode(lineage))
        except OSError as error:
            raise cannot_write(folder, error) from None
        self.made.add(sha256)
        return path, is_new

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        path.with_suffix(".json").unlink(missing_ok=True)

    def keep(self, sha256: str) -> None:
        """If this is a child in the cache, put a copy with the user's data."""
        cached, kept = self._cached / f"{sha256}.bin", self._kept / f"{sha256}.bin"
        if kept.exists() or not cached.exists():
            return
        try:
            _write(kept, cached.read_bytes(), msgspec.json.encode(self.lineage(sha256)))
        except OSError as error:
            message = f"Cannot keep the child binary in {self._kept}: {error.strerror}."
            raise BinloupeError(Code.STORAGE, message, "Nothing was changed.") from None

    def trim(self, in_use: Collection[str]) -> None:
        """Oldest first, and never one whose hash is `in_use`."""
        total = 0
        with suppress(OSError, BinloupeError):
            for path in sorted(self._cached.glob("*.bin"), key=lambda path: -path.stat().st_mtime):
                total += path.stat().st_size
                if total > self._limit and path.stem not in in_use:
                    self._evict(path)

    def clear(self) -> None:
        for path in self._cached.glob("*.bin"):
            self._evict(path)

    def _evict(self, path: Path) -> None:
        if self._is_annotated(path.stem):
            self.keep(path.stem)
        else:
            self.made.discard(path.stem)
        self.remove(path)

    def _is_annotated(self, sha256: str) -> bool:
        return any(self._annotations.glob(f"{sha256}*.sqlite"))


def _write(path: Path, data: bytes, lineage: bytes) -> None:
    private_folder(path.parent)
    write_atomically(path, data)
    write_atomically(path.with_suffix(".json"), lineage)
