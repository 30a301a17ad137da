"""Starts worker processes: forked from a preloaded parent where the platform can, else one by one."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, ClassVar, Protocol

Preloads = tuple[str, ...]
PARSERS = (
    "binloupe.formats.quick_lief", "binloupe.formats.elf", "binloupe.formats.macho", "binloupe.formats.pe",
    "binloupe.formats.load", "binloupe.index.pipeline", "binloupe.adapters.flirt", "binloupe.store.writer",
    "binloupe.workers.tasks.index",
)  # fmt: skip
"""For every task that parses a user's file, so that LIEF loads only once."""
CAN_FORK = hasattr(os, "fork")
_KEPT_VARIABLES = {
    "PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "TMP", "TEMP", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE",
    "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONUTF8",
    "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX",
}  # fmt: skip


class Worker(Protocol):
    orders: IO[bytes]
    replies: IO[bytes]

    def kill(self) -> None:
        """End the process and wake its reader. Any thread may call this."""

    def exit_status(self) -> int | None:
        """Why the replies ended: negative for a signal."""

    def close(self) -> None: ...


def _start(preloads: Preloads, verbose: bool, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    # Keys and tokens in the environment are of no use to a worker, and it reads hostile files.
    environment = {key: value for key, value in os.environ.items() if key.upper() in _KEPT_VARIABLES}
    # A fixed hash seed keeps engines repeatable; one thread keeps numpy safe to fork.
    environment |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(
        # -P: the working directory may hold samples, and must not be searched for modules.
        [sys.executable, "-P", "-m", "binloupe.workers", ",".join(preloads), *arguments],
        env=environment,
        stderr=subprocess.PIPE if verbose else subprocess.DEVNULL,
        # Ctrl-C reaches only the front process, which then stops its workers in good order.
        start_new_session=True,
        **options,
    )
    if process.stderr:
        threading.Thread(target=_relay, args=[process.stderr], name="worker's errors", daemon=True).start()
    return process


def _relay(errors: IO[bytes]) -> None:
    """An error can quote the file, so it does not go straight to the terminal."""
    with suppress(OSError, ValueError):
        for line in errors:
            tell(line.decode(errors="replace").rstrip("\n"))


def tell(text: str) -> None:
    """One line for `--verbose`."""
    from binloupe.model.text import one_line

    print(f"binloupe: worker: {one_line(text)}", file=sys.stderr, flush=True)


class _Spawned:
    def __init__(self, preloads: Preloads, verbose: bool) -> None:
        self._process = _start(preloads, verbose, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self.orders, self.replies = self._process.stdin, self._process.stdout

    def kill(self) -> None:
        self._process.kill()

    def exit_status(self) -> int | None:
        return self._process.wait()

    def close(self) -> None:
        with suppress(OSError), self._process:
            self.kill()


class _Forked:
    def __init__(self, requests: socket.socket) -> None:
        (self._channel, their_channel), (self._leash, their_leash) = socket.socketpair(), socket.socketpair()
        self.orders: IO[bytes] = self._channel.makefile("wb")
        self.replies: IO[bytes] = self._channel.makefile("rb")
        # If the parent has just died, the closed channel reports it like any other crash.
        with their_channel, their_leash, suppress(OSError):
            socket.send_fds(requests, [b"!"], [their_channel.fileno(), their_leash.fileno()])

    def kill(self) -> None:
        for end in (self._leash, self._channel):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def exit_status(self) -> int | None:
        try:
            self._leash.shutdown(socket.SHUT_WR)
            return int(self._leash.recv(16))
        except (OSError, ValueError):
            return None

    def close(self) -> None:
        for resource in (self.orders, self.replies, self._channel, self._leash):
            with suppress(OSError):
                resource.close()


class Launcher:
    """Makes workers of one kind."""

    _early: ClassVar[dict[Preloads, "Launcher"]] = {}

    def __init__(self, preloads: Preloads, *, fork: bool, verbose: bool = False) -> None:
        self._preloads = preloads
        self._verbose = verbose
        self._fork = fork
        self._lock = threading.RLock()
        self._parent: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    @classmethod
    def start_early(cls, preloads: Preloads) -> None:
        """Start preloading before there is a pool. The first to `obtain` this kind takes it over."""
        launcher = cls._early[preloads] = cls(preloads, fork=CAN_FORK)
        launcher.warm()
        atexit.register(launcher.stop)

    @classmethod
    def obtain(cls, preloads: Preloads, *, fork: bool, verbose: bool) -> "Launcher":
        early = None if verbose else cls._early.pop(preloads, None)
        return early or cls(preloads, fork=fork, verbose=verbose)

    def warm(self) -> None:
        """Start preloading now, so that the first task waits less."""
        with self._lock:
            if not self._fork or (self._parent and self._parent[0].poll() is None):
                return
            self.stop()
            ours, theirs = socket.socketpair()
            with theirs:
                streams = {
                    "stdin": subprocess.DEVNULL,
                    "stdout": subprocess.DEVNULL,
                    "pass_fds": [theirs.fileno()],
                }
                self._parent = _start(self._preloads, self._verbose, str(theirs.fileno()), **streams), ours

    def launch(self) -> Worker:
        with self._lock:
            self.warm()
            return _Forked(self._parent[1]) if self._parent else _Spawned(self._preloads, self._verbose)

    def stop(self) -> None:
        """End the preloaded parent and its children. The next task starts another."""
        with self._lock:
            if self._parent:
                (process, requests), self._parent = self._parent, None
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                requests.close()
