"""The client as the supervisor of a child."""

import subprocess
import sys

import psutil
import pytest

from binloupe.client import Backoff, Client, ConnectionFailed, Stdio, TimedOut, ToolError
from tests.client import fakes
from tests.support import COMMAND, alive, until


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


def fake_child(**options):
    return Client(
        Stdio([sys.executable, fakes.__file__], backoff=Backoff(0.01, attempts=3), **options), timeout=30
    )


def test_the_real_server(sample):
    with Client(Stdio([*COMMAND, "serve"])) as client:
        assert client.call("triage", binary=str(sample.path))["arch"] == "x86-64"
        with pytest.raises(ToolError) as caught:
            client.call("decompile", target="mian")
        assert caught.value.payload["error"]["code"] == "unknown_target"
        server = psutil.Process(client.transport.pid)
    assert not alive(server)


def test_noise_is_ignored_and_a_crash_is_survived(state):
    with fake_child() as client:
        assert client.call("look", act="die once") == {"act": "die once"}
        with pytest.raises(ConnectionFailed, match=r"(?s)status 1.*out of cheese") as caught:
            client.call("write", act="die")
        assert caught.value.maybe_executed
        assert client.call("write", n=1) == {"n": 1}
        assert (client.stats.calls, client.stats.errors, state.read_text().count("start")) == (3, 1, 3)


def test_restarts_are_capped(state):
    with fake_child() as client:
        client.call("look")
        state.write_text("fail\n")
        with pytest.raises(ConnectionFailed):
            client.call("write", act="die")
        with pytest.raises(ConnectionFailed, match=r"(?s)Gave up after 3 restarts.*no licence\\x1b"):
            client.call("look")
        assert state.read_text().count("start") == 3
        state.write_text("")
        client.transport.reset()
        assert client.call("look", n=1) == {"n": 1}


def test_backoff_doubles_to_its_cap_with_jitter():
    for failures, longest in [(1, 0.5), (2, 1), (3, 2), (7, 30), (5000, 30)]:
        delays = [Backoff().delay(failures) for _ in range(200)]
        assert longest / 2 <= min(delays) < max(delays) <= longest


def test_bad_starts(state):
    with pytest.raises(ConnectionFailed, match="Cannot start"):
        Client(Stdio(["/no/such/program"])).connect()
    state.write_text("stall\n")
    with fake_child(startup_timeout=0.3) as client:
        with pytest.raises(TimedOut, match=r"0\.3 s"):
            client.connect()
        assert client.transport.pid is None


def test_a_hung_child_is_replaced_with_its_own_children(state):
    with fake_child(silent_timeouts=2) as client:
        client.connect()
        child = psutil.Process(client.transport.pid)
        with pytest.raises(TimedOut):
            client.call_tool("write", {"act": "hang"}, timeout=0.2)
        family = [child, *until(child.children)]
        with pytest.raises(TimedOut):
            client.call_tool("write", {"more than a pipe holds": "x" * 500_000}, timeout=0.2)
        until(lambda: not any(map(alive, family)))
        assert client.call("look", n=1) == {"n": 1}


def test_no_orphan_when_the_client_is_killed(state):
    script = f"""from binloupe.client import *; import sys
Client(Stdio([sys.executable, {fakes.__file__!r}])).call("write", act="hang")"""
    with subprocess.Popen([sys.executable, "-c", script]) as owner:
        family = until(
            lambda: len(found := psutil.Process(owner.pid).children(recursive=True)) == 3 and found
        )
        owner.kill()
    until(lambda: not any(map(alive, family)))
