"""Transports, sessions and errors, as existing clients rely on them."""

import gzip
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import psutil
import pytest
from mcp.client.sse import sse_client

from binloupe.client import IdaClient, Stdio
from tests.ida.wire import Wire, keys
from tests.support import COMMAND, connect, http_server, slow_program, stdio_server, task_workers, until

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def test_every_tool_has_a_schema_a_test_and_a_row_in_the_manual(wire):
    here = Path(__file__).parent
    tests = "".join(path.read_text(encoding="utf-8") for path in here.glob("test_*.py"))
    manual = (here.parents[1] / "docs" / "ida.md").read_text(encoding="utf-8")
    tools = keys(wire.rpc("tools/list")["result"], "tools")["tools"]
    assert len(tools) == 75
    for tool in tools:
        name, schema = tool["name"], tool["inputSchema"]
        assert re.search(rf'(?:db|own)\.{name}\(|(?:one|call)\(\s*"{name}"', tests), f"{name} has no test"
        assert re.search(rf"^\|[^|]*`{name}`", manual, re.M), f"{name} is not in the manual"
        jsonschema.Draft202012Validator.check_schema(schema)
        assert tool["description"] and not {"timeout", "tool"} & set(schema["properties"])
        assert ("database" in schema.get("required", ())) == (
            name not in ("idb_open", "idb_list", "int_convert")
        )
    hints = {tool["name"]: tool["annotations"] for tool in tools}
    assert hints["heads"]["readOnlyHint"] and not hints["patch"]["readOnlyHint"]
    assert not hints["append_comments"]["idempotentHint"]


def test_the_smoke_test_of_ida_tui(wire, db):
    hello = wire.rpc("initialize", {"protocolVersion": "2025-06-18"})["result"]
    assert hello["protocolVersion"] == "2025-06-18"
    accepted = wire.post({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (accepted.status, accepted.data, accepted.will_close) == (202, b"Accepted", True)
    assert wire.rpc("ping", headers={"Mcp-Session-Id": "long gone"})["result"] == {}
    assert db.server_health()["module"] in [row["filename"] for row in wire.call("idb_list")["sessions"]]
    assert db.decompile(addr="no_such") == {"addr": "no_such", "code": None, "error": "Not found: 'no_such'"}
    assert db.disasm(addr="main")["asm"]["lines"][0]["addr"] == db.at("main")[2:]


def test_hard_errors(wire, db):
    def error(tool, **arguments):
        return wire.hard_error(tool, database=db.id, **arguments)

    assert json.loads(wire.hard_error("nothing"))["error"].startswith("database is required")
    assert json.loads(wire.hard_error("heads", database="x")) == {"error": "Session not found: x"}
    assert error("nothing") == "Method 'nothing' not found"
    assert error("xrefs_to") == "Invalid params: missing required parameters: ['addrs']"
    assert error("decompile", addr="main", x=1) == "Invalid params: unexpected parameters: ['x']"
    for tool, arguments in (
        ("decompile", {"addr": None}),
        ("list_funcs", {"queries": "main"}),
        ("idb_list", {}),
    ):
        assert error(tool, **arguments).startswith("Invalid params: ")
    assert "regular expression" in error("find_regex", pattern="(")
    assert "session not found" not in error("Session not found").lower()
    assert [json.loads(wire.post(body).data)["error"]["code"] for body in (b"{", b"[]")] == [-32700, -32600]


def test_guards(wire):
    assert wire.post(PING, {"Origin": "http://example.invalid"}).status == 403
    assert wire.post(PING, {"Host": "example.invalid"}).status == 403
    assert wire.post(None, method="GET").status == 405
    assert wire.post(gzip.compress(json.dumps(PING).encode()), {"Content-Encoding": "gzip"}).status == 200
    assert wire.post(gzip.compress(b" " * (11 << 20)), {"Content-Encoding": "gzip"}).status == 413
    assert wire.post(b" " * ((10 << 20) + 1)).status == 413
    with http_server("--tools", "ida", env={"BINLOUPE_TOKEN": "secret"}) as server:
        assert Wire(server.url).post(PING).status == 401
        assert Wire(server.url).post(PING, {"Authorization": "Bearer secret"}).status == 200


def test_opening_and_closing(wire, copy, sample, folder):
    path = copy(sample.path)
    assert wire.open(path, preferred_session_id="mine") == wire.open(f"{path}.i64") == "mine"
    for start, arguments in (
        ("Input file not found: ", {"input_path": str(folder / "absent")}),
        ("Unknown mode: ", {"input_path": str(path), "mode": "x"}),
        ("Session already exists: ", {"input_path": str(copy(path)), "preferred_session_id": "mine"}),
    ):
        assert keys(wire.call("idb_open", **arguments), "error")["error"].startswith(start)
    assert "Outside" in wire.call("idb_open", input_path=str(sample.path))["error"]
    assert wire.call("idb_close", database="mine")["success"]
    assert wire.call("idb_close", database="mine") == {"error": "Session not found: mine"}


def test_a_lapsed_database_is_never_swapped_for_another(wire, copy, sample, db):
    short, extended = copy(sample.path), copy(sample.path)
    kept = wire.open(extended, idle_ttl_sec=10)
    assert wire.open(extended, idle_ttl_sec=10**9) == kept
    with IdaClient(f"{wire.url}/mcp", ttl=10, keep_alive=None) as client:
        lapsed = client.open(str(short)).id
        # Any call that runs keeps it open, and one to an unknown tool does not run.
        probe = {"name": "no_such_tool", "arguments": {"database": lapsed}}
        until(lambda: "Session not found" in str(wire.rpc("tools/call", probe)))
        assert "Session not found" in wire.hard_error("server_health", database=lapsed)
        assert client.call("server_health")["module"] == short.name
    assert wire.call("server_health", database=kept)["module"] == extended.name


def test_a_slow_call_blocks_nothing_and_cancelling_kills_it(wire, copy, db):
    slow, server = wire.open(copy(slow_program().unstripped)), psutil.Process(wire.pid)
    request = {"name": "decompile", "arguments": {"database": slow, "addr": "tangle"}}
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(wire.rpc, "tools/call", request, {"Mcp-Session-Id": "a"}, 7)
        until(lambda: task_workers(server, "decompiler"))
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
        wire.post(cancel, {"Mcp-Session-Id": "someone else"})
        assert db.server_health()["status"] == "ok" and not reply.done()
        wire.post(cancel, {"Mcp-Session-Id": "a"})
        assert reply.result()["error"]["code"] == -32800
    until(lambda: not task_workers(server, "decompiler"))


def test_resources(wire, db):
    def read(uri):
        return json.loads(
            wire.rpc("resources/read", {"uri": f"{uri}?database={db.id}"})["result"]["contents"][0]["text"]
        )

    bodies = {row["uri"]: read(row["uri"]) for row in wire.rpc("resources/list")["result"]["resources"]}
    assert db.id in [row["session_id"] for row in bodies["ida://databases"]["databases"]]
    keys(bodies["ida://idb/metadata"], "path module base size md5 sha256 crc32 filesize")
    assert bodies["ida://cursor"]["addr"] == read("ida://export/_start")["addr"] == db.at("_start")
    keys(read("ida://import/puts"), "addr name module ordinal")
    keys(read("ida://struct/absent"), "error")
    assert read("ida://xrefs/from/operations") == [{"addr": db.at("add"), "type": "data"}]
    assert wire.rpc("resources/read", {"uri": "ida://absent"})["error"]["code"] == -32001


@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
def test_the_sdk_client(wire, db, transport):
    path = db.server_health()["input_path"]
    if transport == "stdio":
        opened = stdio_server("--tools", "ida", path)
    else:
        opened = connect(f"{wire.url}/mcp" if transport == "http" else sse_client(f"{wire.url}/sse"))
    with opened as session:
        rows = session.raw("idb_list").structured_content["sessions"]
        database = next(row["session_id"] for row in rows if row["input_path"] == path)
        reply = session.raw("lookup_funcs", database=database, queries="main")
        assert reply.structured_content["result"][0]["fn"]["addr"] == db.at("main")


def test_our_own_client(wire, db):
    command = [sys.executable, "-m", "binloupe.client", "--url", f"{wire.url}/mcp", "--db", db.id]
    assert re.search(r'tools: +75\n.*"status": "ok"', subprocess.check_output(command, text=True))
    with IdaClient(Stdio([*COMMAND, "serve", "--tools", "ida", db.server_health()["input_path"]])) as client:
        assert client.call("read_raw", addr="greeting", size=2)["hex"] == "4772"
