"""Files that were taken out of others. They can be taken out again, so they are part of the cache."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from binloupe.store.cache import cannot_write
from binloupe.store.files import write_atomically


class Lineage(msgspec.Struct):
    parent: str
    """Its path, or empty if the bytes were given in a request."""
    parent_sha256: str
    how: str
    depth: int


class Children:
    def __init__(self, root: Path, limit: int) -> None:
        self.root = root / "children"
        self._limit = limit
        self.made: set[Path] = set()

    def lineage(self, sha256: str) -> Lineage | None:
        try:
            return msgspec.json.decode((self.root / f"{sha256}.json").read_bytes(), type=Lineage)
        except (OSError, msgspec.DecodeError):
            return None

    def add(self, data: bytes, lineage: Lineage) -> Path:
        """The file is private and not executable."""
        sha256 = hashlib.sha256(data).hexdigest()
        path = self.root.resolve() / f"{sha256}.bin"
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
            write_atomically(path.with_suffix(".json"), msgspec.json.encode(lineage))
        except OSError as error:
            raise cannot_write(self.root, error) from None
        with suppress(OSError):
            self._trim(path)
        self.made.add(path)
        return path

    def _trim(self, keep: Path) -> None:
        total = 0
        for path in sorted(keep.parent.glob("*.bin"), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > self._limit and path != keep:
                self.made.discard(path)
                path.unlink()
                path.with_suffix(".json").unlink(missing_ok=True)
