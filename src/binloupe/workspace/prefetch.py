"""Decompiles what is likely to be asked for next, while nothing else needs the machine."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from binloupe.model.errors import BinloupeError
from binloupe.model.index import RefKind
from binloupe.store.program import Program
from binloupe.workers.control import Control
from binloupe.workspace.binary import Binary

_MOST_WAITING = 8
_LARGEST = 400
"""Instructions. A guess should cost seconds at most."""
_QUIET_SECONDS = 0.3


def callees(program: Program, function: int) -> list[int]:
    return [target for _, target, kind, _ in program.references_of(function) if kind <= RefKind.JUMP]


class Prefetcher:
    def __init__(self, decompile: Callable[[Binary, int, Control], object], busy: Callable[[], bool]) -> None:
        self._decompile = decompile
        self._busy = busy
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Binary, int]] = deque(maxlen=_MOST_WAITING)
        self._current: tuple[Binary, Control] | None = None
        self._running = False

    def suggest(self, binary: Binary, addrs: Iterable[int]) -> None:
        """The likeliest first. They go ahead of older suggestions."""
        functions = filter(None, map(binary.program.function, list(dict.fromkeys(addrs))[:64]))
        chosen = [f.addr for f in functions if f.kind == "function" and f.instructions <= _LARGEST]
        with self._lock:
            self._waiting.extendleft((binary, addr) for addr in reversed(chosen[:_MOST_WAITING]))
            if self._waiting and not self._running:
                self._running = True
                threading.Thread(target=self._work, name="prefetch", daemon=True).start()

    def drop(self, binary: Binary | None = None) -> None:
        """Forget the suggestions for one binary, or for all."""
        with self._lock:
            kept = [item for item in self._waiting if binary not in (None, item[0])]
            self._waiting = deque(kept, maxlen=_MOST_WAITING)
            if self._current and binary in (None, self._current[0]):
                self._current[1].cancel()

    def _work(self) -> None:
        while True:
            time.sleep(_QUIET_SECONDS)
            with self._lock:
                self._current = None
                if not self._waiting:
                    self._running = False
                    return
                if self._busy():
                    continue
                (binary, addr), control = self._waiting.popleft(), Control()
                self._current = binary, control
            # Whoever asks for this function later gets the error.
            with suppress(BinloupeError):
                self._decompile(binary, addr, control)
