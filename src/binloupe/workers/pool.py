"""Runs tasks in workers, within the limits on their number, time and memory."""

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

import msgspec
from msgspec import Raw, json

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.settings import Settings
from binloupe.workers.control import POLL_SECONDS, Control
from binloupe.workers.launch import CAN_FORK, Launcher, Preloads, Worker, tell
from binloupe.workers.protocol import Done, Failed, Order, Report
from binloupe.workers.task import Task

T = TypeVar("T")
_LONGEST_REPLY = 256 << 20
_PRELOAD_SECONDS = 120
_REPLY: json.Decoder[Report | Done | Failed] = json.Decoder(Report | Done | Failed)


class Pool:
    def __init__(self, settings: Settings, *, fork: bool = CAN_FORK) -> None:
        if settings.require_sandbox:
            from binloupe.workers.confinement import require_all

            require_all()
        self._settings = settings
        self._fork = fork
        self.cores = min(settings.workers, os.cpu_count() or 1)
        """How many tasks run in the background at once."""
        self._slots = {False: threading.Semaphore(settings.workers), True: threading.Semaphore(self.cores)}
        self._lock = threading.RLock()
        self._launchers: dict[Preloads, Launcher] = {}
        self._active: Counter[Preloads] = Counter()
        self._closed = False

    @property
    def busy(self) -> bool:
        with self._lock:
            return self._active.total() > 0

    def _launcher(self, preloads: Preloads) -> Launcher:
        with self._lock:
            if self._closed:
                raise BinloupeError(Code.CANCELLED, "The workspace is closed.")
            if preloads not in self._launchers:
                self._launchers[preloads] = Launcher.obtain(
                    preloads, fork=self._fork, verbose=self._settings.verbose > 0
                )
            return self._launchers[preloads]

    def warm(self, preloads: Preloads) -> None:
        with self._lock:
            self._launcher(preloads).warm()

    def run(self, task: Task[T], control: Control, seconds: float = 0, hint: str = "") -> T:
        """`seconds` bounds the work, and not the wait for a worker. `hint` says how to allow more."""
        if not seconds:
            seconds, hint = (
                self._settings.analysis_seconds,
                "Raise it with `binloupe config set analysis_seconds`.",
            )
        started = time.monotonic()
        try:
            return self._run(task, control, seconds)
        except TimeoutError:
            raise BinloupeError(
                Code.TIMEOUT, f"{task.activity} took more than {seconds:g} s.", hint
            ) from None
        finally:
            if self._settings.verbose:
                tell(f"{task.activity}: {time.monotonic() - started:.2f} s")

    def _run(self, task: Task[T], control: Control, seconds: float) -> T:
        settings, preloads = self._settings, task.preloads
        kind, message = f"{task.__module__}:{type(task).__name__}", Raw(json.encode(task))
        order = Order(
            kind, message, settings.worker_memory_mb, seconds, settings.require_sandbox, settings.verbose
        )
        with self._slot(task, control):
            with self._lock:
                worker = self._launcher(preloads).launch()
            with closing(worker), control.stopping_with(worker.kill):
                conversation = _Conversation(worker, control)
                try:
                    return json.decode(conversation.hold(order), type=task.result_type())
                except msgspec.DecodeError as error:
                    raise BinloupeError(Code.WORKER_CRASHED, f"A worker sent a bad reply: {error}.") from None
                finally:
                    with self._lock:
                        # Nobody wants what the parent is still preloading, so cancelling frees the CPU.
                        if not conversation.started and self._active[preloads] == 1:
                            self._launchers[preloads].stop()

    @contextmanager
    def _slot(self, task: Task[T], control: Control) -> Iterator[None]:
        preloads, slots = task.preloads, self._slots[task.in_background]
        while not slots.acquire(timeout=POLL_SECONDS):
            control.report("Waiting for a free worker")
            control.check()
        with self._lock:
            self._active[preloads] += 1
        try:
            yield
        finally:
            with self._lock:
                self._active[preloads] -= 1
            slots.release()

    def rest(self) -> None:
        """Give back the memory of the preloaded parents that have no task."""
        with self._lock:
            for preloads, launcher in self._launchers.items():
                if self._closed or not self._active[preloads]:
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
