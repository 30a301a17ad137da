"""Runs tasks in workers, within the limits on their number, time and memory."""

import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct, json

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.settings import Settings
from binloupe.workspace.control import Control
from binloupe.workspace.jobs import POLL_SECONDS
from binloupe.workspace.workers.launch import CAN_FORK, Launcher, Worker
from binloupe.workspace.workers.protocol import Done, Failed, Order, Report

T = TypeVar("T")
_LONGEST_REPLY = 256 << 20
_PRELOAD_SECONDS = 120
_REPLY: json.Decoder[Report | Done | Failed] = json.Decoder(Report | Done | Failed)


class Pool:
    def __init__(self, settings: Settings, *, fork: bool = CAN_FORK) -> None:
        if settings.require_sandbox:
            from binloupe.workspace.workers.confinement import require_all

            require_all()
        self._settings = settings
        self._fork = fork
        self._slots = threading.Semaphore(settings.workers)
        self._lock = threading.RLock()
        self._launchers: dict[str, Launcher] = {}
        self._active: Counter[str] = Counter()
        self._closed = False

    @property
    def busy(self) -> bool:
        with self._lock:
            return self._active.total() > 0

    def _launcher(self, module: str) -> Launcher:
        with self._lock:
            if self._closed:
                raise BinloupeError(Code.CANCELLED, "The workspace is closed.")
            if module not in self._launchers:
                self._launchers[module] = Launcher.obtain(module, fork=self._fork)
            return self._launchers[module]

    def warm(self, module: str) -> None:
        with self._lock:
            self._launcher(module).warm()

    def run(self, module: str, task: Struct, result: type[T], seconds: float, control: Control) -> T:
        """Raises `TimeoutError` after `seconds` of work. Waiting for a worker does not count."""
        order = Order(
            Raw(json.encode(task)), self._settings.worker_memory_mb, seconds, self._settings.require_sandbox
        )
        with self._slot(module, control):
            with self._lock:
                worker = self._launcher(module).launch()
            with closing(worker), control.stopping_with(worker.kill):
                conversation = _Conversation(worker, control)
                try:
                    return json.decode(conversation.hold(order), type=result)
                except msgspec.DecodeError as error:
                    raise BinloupeError(Code.WORKER_CRASHED, f"A worker sent a bad reply: {error}.") from None
                finally:
                    with self._lock:
                        # Nobody wants what the parent is still preloading, so cancelling frees the CPU.
                        if not conversation.started and self._active[module] == 1:
                            self._launchers[module].stop()

    @contextmanager
    def _slot(self, module: str, control: Control) -> Iterator[None]:
        while not self._slots.acquire(timeout=POLL_SECONDS):
            control.report("Waiting for a free worker")
            control.check()
        with self._lock:
            self._active[module] += 1
        try:
            yield
        finally:
            with self._lock:
                self._active[module] -= 1
            self._slots.release()

    def rest(self) -> None:
        """Give back the memory of the preloaded parents that have no task."""
        with self._lock:
            for module, launcher in self._launchers.items():
                if self._closed or not self._active[module]:
                    launcher.stop()

    def close(self) -> None:
        self._closed = True
        self.rest()


class _Conversation:
    """One order and its replies."""

    def __init__(self, worker: Worker, control: Control) -> None:
        self._worker = worker
        self._control = control
        self._expired = False
        self.started = False

    def _expire(self) -> None:
        self._expired = True
        self._worker.kill()

    def _alarm(self, seconds: float) -> threading.Timer:
        timer = threading.Timer(seconds, self._expire)
        timer.daemon = True
        timer.start()
        return timer

    def hold(self, order: Order) -> Raw:
        self._control.report("Starting")
        alarm = self._alarm(_PRELOAD_SECONDS)
        try:
            with suppress(OSError):
                self._worker.orders.write(json.encode(order) + b"\n")
                self._worker.orders.flush()
                while (line := self._worker.replies.readline(_LONGEST_REPLY)).endswith(b"\n"):
                    reply = _REPLY.decode(line)
                    if isinstance(reply, Failed):
                        raise BinloupeError(reply.code, reply.message, reply.hint)
                    if not self.started:
                        self.started = True
                        alarm.cancel()
                        alarm = self._alarm(order.seconds)
                    if isinstance(reply, Done):
                        return reply.result
                    self._control.report(reply.stage, reply.fraction)
        finally:
            alarm.cancel()
        self._control.check()
        if self._expired:
            raise TimeoutError
        status = self._worker.exit_status()
        cause = f" ({signal.strsignal(-status)})" if status and status < 0 else ""
        raise BinloupeError(
            Code.WORKER_CRASHED, f"The worker process died{cause}.", "Nothing else was affected."
        )
