"""Where files are analysed: in processes of this machine, or on a Dask cluster."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Protocol

from binloupe.corpus.one_file import analyse
from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code

_CONNECT_SECONDS = 15


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many files it can work on at once."""

    def submit(self, plan: bytes, data: bytes) -> "Future[bytes]": ...

    def is_lost_worker(self, error: BaseException) -> bool:
        """Whether a task failed because its process died, and not because the whole executor is gone."""

    def close(self) -> None: ...


def _start_analyst(scratch: str) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(1)

    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


class Local:
    """Each process is a pool of its own, so that its death costs only its own file."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._scratch = tempfile.mkdtemp(prefix="binloupe-")
        self._pools: dict[ProcessPoolExecutor, list[Future[bytes]]] = {}

    def submit(self, plan: bytes, data: bytes) -> "Future[bytes]":
        self._pools = {pool: [f for f in futures if not f.done()] for pool, futures in self._pools.items()}
        if len(self._pools) < self.slots and all(self._pools.values()):
            context = multiprocessing.get_context("spawn")
            self._pools[ProcessPoolExecutor(1, context, _start_analyst, (self._scratch,))] = []
        pool = min(self._pools, key=lambda pool: len(self._pools[pool]))
        try:
            self._pools[pool].append(future := pool.submit(analyse, plan, data))
        except BrokenProcessPool:
            del self._pools[pool]
            return self.submit(plan, data)
        return future

    def is_lost_worker(self, error: BaseException) -> bool:
        return isinstance(error, BrokenProcessPool)

    def close(self) -> None:
        for process in multiprocessing.active_children():
            process.kill()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)
        shutil.rmtree(self._scratch, ignore_errors=True)


class Cluster:
    def __init__(self, address: str) -> None:
        extras.require("cluster")
        import dask
        import distributed

        # Sending each file with its task lets the scheduler run it again elsewhere when a worker dies.
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BinloupeError(
                Code.NETWORK, f"Cannot reach a Dask scheduler at {address}: {error}."
            ) from None
        self._executor = self._client.get_executor(pure=False)

    @property
    def slots(self) -> int:
        """Twice the cluster's threads, so that the next file is on its way while one is analysed."""
        try:
            return max(2 * int(sum(self._client.nthreads().values())), 2)
        except Exception as error:  # distributed raises several kinds once it has lost its scheduler.
            raise scheduler_lost(error) from None

    def submit(self, plan: bytes, data: bytes) -> "Future[bytes]":
        try:
            future: Future[bytes] = self._executor.submit(analyse, plan, data)
        except Exception as error:
            raise scheduler_lost(error) from None
        return future

    def is_lost_worker(self, error: BaseException) -> bool:
        from distributed import KilledWorker

        return isinstance(error, KilledWorker)

    def close(self) -> None:
        self._client.close(timeout=5)


def scheduler_lost(error: BaseException) -> BinloupeError:
    hint = "Check that the scheduler runs and that its workers have this binloupe. The same command then resumes."
    return BinloupeError(Code.NETWORK, f"The workers cannot be used: {type(error).__name__}: {error}", hint)
