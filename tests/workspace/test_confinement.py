"""Each rule of the sandbox, on files and listeners of the test's own. Unconfined, every attempt succeeds."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from binloupe.store.settings import Settings
from binloupe.workers.confinement import landlock_version, protections
from binloupe.workers.control import Control
from binloupe.workers.pool import Pool
from tests.workspace import misbehaving

pytestmark = pytest.mark.skipif(not all(protections().values()), reason="this system has no Landlock")


@pytest.fixture(scope="module", params=[True, False], ids=["forked", "spawned"])
def pool(request):
    with pytest.MonkeyPatch.context() as patch, closing(Pool(Settings(), fork=request.param)) as made:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
        yield made


@pytest.fixture
def attempt(pool, tmp_path):
    (tmp_path / "scratch").mkdir()
    for name in ("given", "other"):
        (tmp_path / name).write_text(name)

    def run(act, subject):
        task = misbehaving.Misbehave(
            act, str(subject), *(os.fsencode(tmp_path / name) for name in ("given", "scratch"))
        )
        return bool(pool.run(task, Control(), 60))

    return run


def test_a_worker_reads_its_input_and_writes_its_scratch_space(attempt, tmp_path):
    assert attempt("read", tmp_path / "given") and attempt("read", os.__file__)
    assert attempt("write", tmp_path / "scratch" / "new") and (tmp_path / "scratch" / "new").exists()


def test_and_no_other_file(attempt, tmp_path):
    refused = [("read", "other"), ("list", "."), ("write", "new"), ("link", "scratch/link")]
    refused += [
        (act, name) for act in ("write", "truncate", "chmod", "remove") for name in ("given", "other")
    ]
    assert [(act, name) for act, name in refused if attempt(act, tmp_path / name)] == []
    assert [(tmp_path / name).read_text() for name in ("given", "other")] == ["given", "other"]
    for act, name in refused:
        misbehaving.ATTEMPTS[act](str(tmp_path / name))


def test_it_reaches_no_listener_and_starts_no_program(attempt, tmp_path):
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        (udp := stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))).bind(("127.0.0.1", 0))
        unix = stack.enter_context(
            socket.create_server(str(tmp_path / "scratch" / "s"), family=socket.AF_UNIX)
        )
        attempts = {
            "tcp": tcp.getsockname()[1],
            "udp": udp.getsockname()[1],
            "unix": unix.getsockname(),
            "start": "",
        }
        attempts |= {"signal": os.getpid()} if landlock_version() >= 6 else {}
        assert [act for act, subject in attempts.items() if attempt(act, subject)] == []
        for act, subject in attempts.items():
            misbehaving.ATTEMPTS[act](subject)


def test_without_landlock_doctor_says_so_and_a_required_sandbox_refuses(sample, fresh_home):
    """A filter makes the kernel answer as one with no Landlock does."""
    start = (
        "import errno; from binloupe.workers.confinement import refuse_calls; "
        "refuse_calls([444], errno.ENOSYS); from binloupe.cli import doctor, main; "
        "doctor._PARTS = doctor._EXTRAS = (); main()"
    )

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", start, *arguments], capture_output=True, text=True)

    assert "own files  NOT ENFORCED" in run("doctor").stdout
    for arguments in (("--require-sandbox", "functions", sample.path), ("serve", "--require-sandbox")):
        refusal = run(*arguments)
        assert refusal.returncode == 1 and "A sandbox is required" in refusal.stderr
    assert "main" in run("functions", sample.path).stdout
