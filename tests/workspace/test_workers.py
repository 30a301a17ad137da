"""Limits, crashes and cancellation, with real processes, started both ways."""

import sys
from pathlib import Path

import psutil
import pytest

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.settings import Settings
from binloupe.workers.control import Control
from binloupe.workers.pool import Pool
from binloupe.workspace.jobs import MOST_KEPT, MOST_RUNNING, Job, Jobs, SharedWork
from tests.support import alive, until
from tests.workspace.misbehaving import Misbehave, Unloadable


@pytest.fixture(params=[True, False], ids=["forked", "spawned"])
def act(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    for name in ("SOME_SECRET", "HOMEBREW_SECRET", "LANGCHAIN_SECRET", "PYTHON_SECRET"):
        monkeypatch.setenv(name, "hunter2")
    pool = Pool(Settings(worker_memory_mb=200), fork=request.param)
    yield lambda what, control=None, seconds=60, task=Misbehave: pool.run(
        task(what), control or Control(), seconds
    )
    pool.close()


def worker_of(control):
    return psutil.Process(int(until(lambda: control.progress.stage.isdigit() and control.progress.stage)))


def test_each_task_starts_clean_and_sees_no_secret(act):
    assert [act("count"), act("count")] == [1, 1]


def test_a_crash_costs_one_task(act):
    with pytest.raises(BinloupeError, match="Segmentation fault") as caught:
        act("crash")
    assert caught.value.code == Code.WORKER_CRASHED
    assert act("count") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_memory_limit(act):
    with pytest.raises(BinloupeError, match="more than 200 MB"):
        act("hoard")


def test_time_limit(act):
    with pytest.raises(BinloupeError, match=r"Misbehaving took more than 0.2 s"):
        act("spin", seconds=0.2)
    assert act("count") == 1


def test_an_import_error_is_reported(act):
    with pytest.raises(BinloupeError, match=r"No module named 'absent'.*doctor"):
        act("count", task=Unloadable)


def test_cancelling_kills_only_that_worker(act):
    first, second = (Job("spin", lambda control: act("spin", control)) for _ in range(2))
    doomed, spared = worker_of(first.control), worker_of(second.control)
    first.control.cancel()
    assert first.future.exception(30).code == Code.CANCELLED
    until(lambda: not alive(doomed))
    assert alive(spared)
    second.control.cancel()


def test_shared_work_stops_with_its_last_caller(act):
    shared = SharedWork()
    first, second = (
        Job("wait", lambda c: shared.run("key", lambda inner: act("spin", inner), c)) for _ in range(2)
    )
    worker = worker_of(first.control)
    assert worker_of(second.control) == worker
    first.control.cancel()
    assert first.future.exception(30).code == Code.CANCELLED
    assert alive(worker)
    second.control.cancel()
    until(lambda: not alive(worker))


def test_the_job_registry_is_bounded():
    jobs = Jobs()
    for _ in range(MOST_KEPT + 20):
        job = jobs.start("quick", lambda control: None)
        until(lambda job=job: job.finished)
        jobs.keep(job)
    assert len(jobs.kept()) == MOST_KEPT
    for _ in range(MOST_RUNNING):
        jobs.start("slow", lambda control: until(lambda: control.cancelled))
    with pytest.raises(BinloupeError, match="calls are running"):
        jobs.start("slow", lambda control: None)
    jobs.cancel_all()
