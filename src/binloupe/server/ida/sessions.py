"""Databases as IDA's clients know them: an id for each opened path, which lapses when it goes unused."""

import os
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.binary import Binary
from binloupe.workspace.workspace import Workspace

DEFAULT_TTL, SHORTEST_TTL = 600, 10


@dataclass(eq=False)
class Session:
    id: str
    binary: Binary
    path: Path
    ttl: float = DEFAULT_TTL
    created: datetime = field(default_factory=datetime.now)
    accessed: datetime = field(default_factory=datetime.now)
    last_used: float = field(default_factory=time.monotonic)
    merging: threading.Lock = field(default_factory=threading.Lock)
    """Held by an edit that builds on the value that it replaces."""

    def touch(self) -> None:
        self.accessed = datetime.now()
        self.last_used = self.binary.last_used = time.monotonic()


class Sessions:
    """Copies of one file have a session each, and share a binary."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.RLock()
        self._open: dict[str, Session] = {}
        for binary in workspace.binaries.all():
            for path in binary.paths:
                self.add(binary, path, binary.idle_seconds)

    def all(self) -> list[Session]:
        with self._lock:
            binaries, now = self._workspace.binaries.all(), time.monotonic()
            self._open = {
                key: session
                for key, session in self._open.items()
                if session.binary in binaries and now - session.last_used <= session.ttl
            }
            return list(self._open.values())

    def find(self, session_id: str) -> Session | None:
        return next((session for session in self.all() if session.id == session_id), None)

    def add(self, binary: Binary, path: Path, ttl: float | None, wanted_id: str = "") -> Session:
        """A file that is already open keeps its session, which takes the new time if there is one."""
        with self._lock:
            session = next((s for s in self.all() if s.binary is binary and s.path == path), None)
            if session is None:
                self.check_free(wanted_id, None)
                session = Session(wanted_id or os.urandom(4).hex(), binary, path)
                self._open[session.id] = session
            if ttl is not None:
                session.ttl = max(ttl, SHORTEST_TTL)
            session.touch()
            self._settle(binary)
            return session

    def check_free(self, wanted_id: str, path: Path | None) -> None:
        if self.find(wanted_id) and not any(session.path == path for session in self.all()):
            raise BinloupeError(Code.CONFLICT, f"Session already exists: {wanted_id}")

    def close(self, session: Session) -> None:
        with self._lock:
            self._open.pop(session.id, None)
            self._settle(session.binary)

    def _settle(self, binary: Binary) -> None:
        if times := [session.ttl for session in self._open.values() if session.binary is binary]:
            binary.idle_seconds = max(times)
        else:
            self._workspace.close_binary(binary)
