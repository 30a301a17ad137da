"""The IDA-style layer, against a stand-in that answers as ida-pro-mcp's headless server does."""

import json

import pytest

from binloupe.client import DatabaseError, IdaClient, ProtocolError
from tests.client.fakes import serving, standard_result
from tests.support import until


class Ida:
    def __init__(self):
        self.open = {"a1": "/samples/a"}
        self.on_disk = {"/samples/a"}
        self.work = []
        self.ttls = []

    def row(self, key):
        return {
            "session_id": key,
            "input_path": self.open[key],
            "filename": self.open[key].rpartition("/")[2],
        }

    def __call__(self, message):
        if message["method"] != "tools/call":
            return standard_result(message)
        tool, arguments = message["params"]["name"], message["params"]["arguments"]
        if tool == "idb_list":
            return {"structuredContent": {"sessions": [*map(self.row, self.open), {"session_id": ""}]}}
        if tool == "idb_open":
            if (path := arguments["input_path"]) not in self.on_disk:
                return {"structuredContent": {"error": f"Input file not found: {path}"}}
            key = next((key for key in self.open if self.open[key] == path), "fresh")
            self.open[key] = path
            self.ttls.append(arguments.get("idle_ttl_sec"))
            return {"structuredContent": {"success": True, "session": self.row(key)}}
        if arguments["database"] not in self.open:
            return failure(f"Session not found: {arguments['database']}")
        self.work.append((tool, self.open[arguments["database"]]))
        return {"structuredContent": {"result": [{"error": "Not found"}]}}


def failure(text):
    return {"isError": True, "content": [{"type": "text", "text": json.dumps({"error": text})}]}


@pytest.fixture
def fake():
    with serving() as server:
        server.answer = Ida()
        yield server


def test_it_picks_the_only_database_and_never_guesses(fake):
    assert IdaClient(fake.url).call("lookup_funcs", queries=["x"]) == {"result": [{"error": "Not found"}]}
    fake.answer.open["b1"] = "/samples/b"
    with pytest.raises(DatabaseError, match=r"Several.*a1.*b1"):
        IdaClient(fake.url).call("rename")
    with pytest.raises(DatabaseError, match="'c' is not open"):
        IdaClient(fake.url, "c").call("rename")
    assert [IdaClient(fake.url, name).session.id for name in ("b1", "b", "/samples/a")] == ["b1", "b1", "a1"]


def test_a_stale_id_recovers_only_to_the_same_file(fake):
    server = fake.answer
    with IdaClient(fake.url) as ida:
        ida.call("rename")
        server.open = {"b1": "/samples/b", "a2": "/samples/a"}
        ida.call("rename")
        server.open = {"b1": "/samples/b"}
        ida.call("rename")
        server.open, server.on_disk = {"b1": "/samples/b"}, set()
        with pytest.raises(DatabaseError, match="Input file not found"):
            ida.call("rename")
    assert server.work == [("rename", "/samples/a")] * 3


def test_an_edit_to_a_worker_that_died_is_not_sent_again(fake):
    with IdaClient(fake.url) as ida:
        assert ida.session
        for tool in ("decompile", "rename"):
            fake.script = [lambda h, m: h.result(m, failure("Worker for session 'a1' is not reachable"))]
            if tool == "decompile":
                ida.call(tool)
            else:
                with pytest.raises(DatabaseError, match="not reachable"):
                    ida.call(tool)
    assert fake.answer.work == [("decompile", "/samples/a")]


def test_ttl_and_heartbeat(fake):
    with IdaClient(fake.url, ttl=900, keep_alive=0.02) as ida:
        ida.set_ttl(10**9)
        until(lambda: fake.answer.work.count(("server_health", "/samples/a")) > 2)
    assert fake.answer.ttls == [900, 10**9]


def test_a_cut_result_is_fetched_whole_but_only_from_the_servers_host(fake):
    def cut(url):
        meta = {"ida_mcp": {"output_truncated": True, "download_url": url}}
        return lambda h, m: h.result(m, {"structuredContent": {"result": [0] * 10}, "_meta": meta})

    with IdaClient(fake.url) as ida:
        assert ida.session
        fake.script = [cut(fake.url), lambda h, _: h.reply(json.dumps({"result": [0] * 700}))]
        assert len(ida.call("list_funcs")["result"]) == 700
        fake.script = [cut("file:///output.json")]
        with pytest.raises(ProtocolError, match="cut the result"):
            ida.call("list_funcs")
