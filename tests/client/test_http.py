"""The client over HTTP: against a scripted server, and against the real one."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from binloupe.client import Client, ConnectionFailed, ProtocolError, RpcError, TimedOut, ToolError
from binloupe.client.sse import EventStream
from tests.client.fakes import Handler, response, serving
from tests.support import http_server, until


@pytest.fixture
def fake():
    with serving() as server:
        yield server


@pytest.fixture
def client(fake):
    with Client(fake.url, timeout=30) as opened:
        yield opened


def test_only_the_standard_library_is_imported():
    script = (
        "import sys; before = set(sys.modules); import binloupe.client; print(*set(sys.modules) - before)"
    )
    added = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    outside = {name for name in added if name.split(".")[0] not in sys.stdlib_module_names}
    assert {name for name in outside if not name.startswith("binloupe.client")} == {"binloupe"}


def test_one_handshake_one_connection_and_any_argument_name(fake, client):
    arguments = {"timeout": 0, "tool": "x", "self": None, "text": "\u2028"}
    assert [client.call("look", **arguments) for _ in range(5)] == [arguments] * 5
    assert {name: tool.repeatable for name, tool in client.tools().items()} == {"look": True, "write": False}
    assert (fake.count("initialize"), fake.connections, client.stats.calls) == (1, 1, 5)


def test_payloads_and_errors(fake, client):
    def text(value, **more):
        return lambda h, m: h.result(m, {"content": [{"type": "text", "text": value}], **more})

    fake.script = [
        text('{"a": 1}', structuredContent={"b": 2}),
        text('[{"error": "one row"}]'),
        text("words"),
    ]
    assert [client.call("look") for _ in range(3)] == [{"b": 2}, [{"error": "one row"}], "words"]
    rpc = {"jsonrpc": "2.0", "id": None, "error": {"code": -32602, "message": "bad"}}
    for act, kind, words in [
        (text("it broke", isError=True), ToolError, "look: it broke"),
        (lambda h, m: h.reply(json.dumps(rpc), 400), RpcError, "-32602"),
        (lambda h, m: h.reply("<html>", kind="text/html"), ProtocolError, "<html>"),
        (lambda h, m: h.result({"id": 999}, {}), ProtocolError, "no response"),
        (lambda h, m: h.reply("no", 401), ConnectionFailed, "401"),
    ]:
        fake.script = [act]
        with pytest.raises(kind, match=words):
            client.call("look")
    assert client.stats.errors == 5


def test_a_call_is_sent_again_only_if_that_is_safe(fake, client):
    fake.script = [Handler.drop]
    assert client.call("look", n=1) == {"n": 1}
    fake.script = [Handler.drop]
    with pytest.raises(ConnectionFailed) as caught:
        client.call("write", n=2)
    assert caught.value.maybe_executed
    assert [m["params"]["arguments"]["n"] for m in fake.seen if m["method"] == "tools/call"] == [1, 1, 2]


def test_a_connection_that_the_server_closed_while_idle_is_not_used(fake, client):
    fake.script = [
        lambda h, m: (h.result(m, {"content": []}), h.connection.shutdown(2), fake.seen.append({}))
    ]
    client.call("look")
    until(lambda: {} in fake.seen)
    assert client.call("write", n=1) == {"n": 1}


def test_many_threads_make_one_new_handshake(fake, client):
    client.connect()
    fake.session = "two"
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(lambda n: client.call("write", n=n)["n"], range(64))) == list(range(64))
    assert (fake.count("initialize"), fake.count("tools/call")) == (2, 64)


def test_a_timeout_sends_a_cancellation(fake, client):
    client.connect()
    fake.script = [lambda h, m: time.sleep(5)]
    with pytest.raises(TimedOut):
        client.call_tool("write", timeout=0.5)
    until(lambda: fake.count("notifications/cancelled"))
    assert fake.seen[-1]["params"]["requestId"] == fake.seen[-2]["id"]


def test_a_stream_is_resumed_and_the_call_is_not_repeated(fake, client):
    progress = {
        "jsonrpc": "2.0",
        "method": "notifications/progress",
        "params": {"progress": 1, "message": "half"},
    }
    ping = {"jsonrpc": "2.0", "id": "theirs", "method": "ping"}
    events = f"retry: 10\nid: 1\ndata:\n\ndata: {json.dumps(ping)}\n\n"
    events += f"id: 2\ndata: {json.dumps(progress)}\n\nid: 3\ndata: cut"

    def rest(handler, _):
        (call,) = (message for message in fake.seen if message.get("method") == "tools/call")
        text = response(call, {"structuredContent": {"after": handler.headers["Last-Event-ID"]}})
        handler.reply("data: " + text.replace(", ", ",\r\ndata: ") + "\r\n\r\n", kind="text/event-stream")

    fake.script = [lambda h, m: h.reply(events, kind="text/event-stream; charset=utf-8"), rest]
    notes = []
    assert client.call_tool("write", progress=lambda *note: notes.append(note)).payload == {"after": "2"}
    assert notes == [(1, None, "half")]
    assert {"jsonrpc": "2.0", "id": "theirs", "result": {}} in fake.seen


@settings(max_examples=200, derandomize=True, database=None)
@given(st.lists(st.integers(1, 90), unique=True))
def test_events_are_the_same_however_the_bytes_arrive(cuts):
    data = "\ufeffdata: é\u2028\r\ndata\rdata:  b\n\r\n: note\nevent: other\ndata: x\n\nid: 7\ndata:c\r\r".encode()
    bounds = [0, *sorted(cut for cut in cuts if cut < len(data)), len(data)]
    stream = EventStream()
    assert list(stream.messages(data[a:b] for a, b in pairwise(bounds))) == [
        "é\u2028\n\n b",
        "c",
    ]
    assert stream.last_id == "7"


def test_sixteen_threads_through_a_restart_of_the_real_server(sample):
    env = {"BINLOUPE_TOKEN": "letmein"}
    answers, stop = [], False

    def work(_):
        while not stop:
            answers.append(client.call("read_memory", target="file:0", size=4)["hex"])

    with ThreadPoolExecutor(16) as threads:
        try:
            with http_server(sample.path, env=env) as first:
                with pytest.raises(ConnectionFailed, match="401"):
                    Client(first.url).connect()
                client = Client(first.url, token="letmein", reconnect_timeout=60)
                running = [threads.submit(work, n) for n in range(16)]
                until(lambda: len(answers) > 50)
                first.kill()
            with http_server(sample.path, env=env, port=urlsplit(first.url).port):
                enough = len(answers) + 100
                until(lambda: len(answers) > enough)
                stop = True
                assert [future.exception(60) for future in running] == [None] * 16
        finally:
            stop = True
    assert (set(answers), client.stats.handshakes) == ({"7f454c46"}, 2)


def test_a_server_with_no_handshake(monkeypatch, sample):
    """The real server, which speaks the stateless revision too, made to look as if it spoke nothing else."""
    exchange = Client._exchange

    def without_initialize(self, channel, method, *rest):
        if method == "initialize":
            raise RpcError(-32601, "Method not found")
        return exchange(self, channel, method, *rest)

    monkeypatch.setattr(Client, "_exchange", without_initialize)
    with http_server(sample.path) as server, Client(server.url) as client:
        client.ping()
        assert client.call("triage")["format"] == "elf"
