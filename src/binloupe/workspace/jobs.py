"""Work that runs in a thread of its own, and the registries that let others find it."""

import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

from binloupe.model.errors import BinloupeError, Code
from binloupe.workers.control import POLL_SECONDS, SESSIONLESS, Control

T = TypeVar("T")
MOST_RUNNING = 64
MOST_FOR_ONE_CLIENT = 24
MOST_KEPT = 128
KEPT_SECONDS = 1800


class Job(Generic[T]):
    def __init__(self, name: str, work: Callable[[Control], T], client: str = "") -> None:
        # For a client with no session, knowing this is what proves on a new connection that a job is its own.
        self.id = f"job-{os.urandom(12).hex()}"
        self.name = name
        self.control = Control(client)
        self.future: Future[T] = Future()
        # A running future ignores `cancel()`: only the control can stop the work.
        self.future.set_running_or_notify_cancel()
        self.started = time.monotonic()
        self.finished: float | None = None
        threading.Thread(target=self._run, args=(work,), name=name, daemon=True).start()

    def _run(self, work: Callable[[Control], T]) -> None:
        try:
            self.future.set_result(work(self.control))
        except Exception as error:
            self.future.set_exception(error)
        self.finished = time.monotonic()

    def wait(self, control: Control, seconds: float | None = None) -> bool:
        """Pass this job's progress on to `control` until it ends (True) or the time is up (False)."""
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while not self.future.done() and (left := deadline - time.monotonic()) > 0:
            control.check()
            if self.control.progress.stage:
                control.progress = self.control.progress
            wait([self.future], min(left, POLL_SECONDS))
        return self.future.done()


class Jobs:
    """Every call in progress, and those whose caller was told to come back for the result."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: list[Job[Any]] = []
        self._kept: dict[str, Job[Any]] = {}

    def start(self, name: str, work: Callable[[Control], T], client: str = "") -> Job[T]:
        with self._lock:
            self._running = [job for job in self._running if not job.future.done()]
            # Looking at jobs is how a caller gets out of this state, so it has room of its own.
            if len(self._running) >= MOST_RUNNING * (2 if name == "job" else 1):
                raise BinloupeError(
                    Code.BUSY, f"{MOST_RUNNING} calls are running.", "Wait for a job, or cancel one."
                )
            own = sum(job.control.client == client for job in self._running)
            if client and own >= MOST_FOR_ONE_CLIENT * (2 if name == "job" else 1):
                message = f"{MOST_FOR_ONE_CLIENT} of this client's calls are running."
                raise BinloupeError(Code.BUSY, message, "Wait for a job, or cancel one.")
            job = Job(name, work, client)
            self._running.append(job)
            return job

    def keep(self, job: Job[Any]) -> None:
        with self._lock:
            self._kept[job.id] = job
        self.expire()

    def expire(self) -> None:
        with self._lock:
            for job in list(self._kept.values()):
                if job.finished and (
                    len(self._kept) > MOST_KEPT or time.monotonic() - job.finished > KEPT_SECONDS
                ):
                    del self._kept[job.id]

    def kept(self, client: str = "") -> list[Job[Any]]:
        with self._lock:
            return [job for job in self._kept.values() if job.control.client == client]

    def find(self, job_id: str, client: str = "") -> Job[Any]:
        job = self._kept.get(job_id)
        if job and (job.control.client == client or job.control.client.startswith(SESSIONLESS)):
            return job
        raise BinloupeError(
            Code.UNKNOWN_JOB, f"There is no job {job_id!r}.", "It may have expired: call the tool again."
        )

    def cancel_all(self) -> None:
        with self._lock:
            running = list(self._running)
        for job in running:
            job.control.cancel()


class SharedWork:
    """Runs each piece of work once, however many callers want it, and stops it when the last one cancels."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._jobs: dict[Hashable, Job[Any]] = {}
        self._waiters: dict[Job[Any], int] = {}

    def run(
        self, key: Hashable, work: Callable[[Control], T], control: Control, seconds: float | None = None
    ) -> T:
        """After `seconds`, raise `TimeoutError` and leave the work running for a later caller."""
        with self._lock:
            job: Job[T] | None = self._jobs.get(key)
            if job is None or job.control.cancelled or job.future.done():
                started = job = self._jobs[key] = Job(str(key), work)
                job.future.add_done_callback(lambda _: self._forget(key, started))
            self._waiters[job] = self._waiters.get(job, 0) + 1
        abandoned = True
        try:
            job.wait(control, seconds)
            abandoned = False
        finally:
            with self._lock:
                self._waiters[job] -= 1
                if not self._waiters[job]:
                    del self._waiters[job]
                    if abandoned:
                        job.control.cancel()
        return job.future.result(0)

    def _forget(self, key: Hashable, job: Job[Any]) -> None:
        with self._lock:
            if self._jobs.get(key) is job:
                del self._jobs[key]

    def cancel_all(self) -> None:
        """Stop everything, and give it a moment to clear up after itself."""
        with self._lock:
            jobs = list(self._jobs.values())
        for job in jobs:
            job.control.cancel()
        wait([job.future for job in jobs], 2)
