"""The open binaries, and the rules for naming one."""

import itertools
import threading
import time
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.binary import Binary
from binloupe.workspace.lru import Recent
from binloupe.workspace.paths import resolve

_MOST_PATHS = 64


class Registry:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.RLock()
        self._open: dict[str, Binary] = {}
        self._openings = itertools.count()
        self._closed: Recent[str] = Recent(256)

    def all(self) -> list[Binary]:
        with self._lock:
            return list(self._open.values())

    def add(self, binary: Binary) -> Binary:
        """Returns the one that is already open, if its content is the same."""
        with self._lock:
            kept = self._open.setdefault(binary.id, binary)
            if kept.identity != binary.identity:
                # Hashes can be made to agree in their first digits.
                binary.id = binary.identity
                kept = self._open.setdefault(binary.id, binary)
            if len(kept.paths) >= _MOST_PATHS:
                kept.paths, kept.names = {}, set()
            kept.paths = {**kept.paths, binary.source.path: binary.source.stamp}
            kept.names = {*kept.names, binary.name}
            source = binary.source
            if source.path != kept.source.path and not source.debug_files:
                # A copy that lies elsewhere does not take the debug file away.
                source = source._replace(debug_files=kept.source.debug_files)
            elif source.debug_files != kept.source.debug_files:
                kept.program, kept.latest, kept.options = binary.program, None, binary.options
            kept.source, kept.name, kept.last_used = source, binary.name, time.monotonic()
            kept.opened = next(self._openings)
            if len(self._open) > self._capacity:
                self.remove(min(self.all(), key=lambda other: other.last_used), "to make room for another")
            return kept

    def remove(self, binary: Binary, reason: str) -> None:
        with self._lock:
            if self._open.pop(binary.id, None):
                self._closed.put(binary.id, f"{binary.source.path} was closed {reason}.")

    def expire(self) -> None:
        for binary in self.all():
            if time.monotonic() - binary.last_used > binary.idle_seconds:
                self.remove(binary, f"after {binary.idle_seconds:g} s without use")

    def find(self, reference: str | None) -> Binary | None:
        """By id, file name or path. None if it can only be a file that is not open, or has changed."""
        if not reference:
            only = self.only()
            found = None if only.is_stale_at(only.source.path) else only
        elif (found := self._open.get(reference)) is None:
            if story := self._closed.get(reference):
                raise BinloupeError(Code.UNKNOWN_BINARY, story, "Open it again.")
            found = self._by_place(reference)
        if found:
            found.last_used = time.monotonic()
        return found

    def places(self, reference: str) -> list[tuple[Binary, Path]]:
        """The open binaries that a file name or a path stands for, and the path of each."""
        binaries = self.all()
        if named := [binary for binary in binaries if reference in binary.names]:
            return [
                (binary, next((path for path in binary.paths if path.name == reference), binary.source.path))
                for binary in named
            ]
        path = resolve(reference)
        return [(binary, path) for binary in binaries if path in binary.paths]

    def _by_place(self, reference: str) -> Binary | None:
        places = self.places(reference)
        current = [binary for binary, path in places if not binary.is_stale_at(path)]
        if len(current) > 1 or len({path for _, path in places}) > 1:
            raise BinloupeError(
                Code.AMBIGUOUS,
                f"Several open binaries match {reference!r}: {_choices([binary for binary, _ in places])}.",
                "Name one by its id.",
            )
        return current[0] if current else None

    def only(self) -> Binary:
        """What a call that names none means. The builds of one file count as one, and the last opened stands for it."""
        binaries = self.all()
        if len({(binary.source.path, binary.options) for binary in binaries}) == 1:
            return max(binaries, key=lambda binary: binary.opened)
        if not binaries:
            raise BinloupeError(Code.UNKNOWN_BINARY, "No binary is open.", "Give a file's path as binary.")
        raise BinloupeError(
            Code.AMBIGUOUS, f"Several binaries are open: {_choices(binaries)}.", "Name one as binary."
        )


def _choices(binaries: list[Binary]) -> str:
    listed = [f"{binary.id} ({binary.source.path}, {binary.program.header.arch})" for binary in binaries[:10]]
    return ", ".join(listed + ["…"] * (len(binaries) > 10))
