"""The real server under the SDK's client."""

import http.client
import json
from urllib.parse import urlsplit

import pytest
from mcp import MCPError
from mcp.client.sse import sse_client

from tests.support import LAUNCHERS, connect, http_server, pages, run, stdio_server

INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "0"},
    },
}


@pytest.fixture(scope="module")
def session(home):
    with stdio_server() as opened:
        yield opened


def test_schemas_suit_every_host(session):
    listing = [tool.model_dump(by_alias=True, exclude_none=True) for tool in session.tools.values()]
    assert len(listing) <= 25
    assert len(json.dumps(listing)) <= 32_000
    assert not any(word in json.dumps(listing) for word in ("anyOf", "oneOf", "allOf", "$ref"))
    for tool in listing:
        assert 0 < len(tool["description"]) < 2000
        assert {"readOnlyHint", "destructiveHint"} <= set(tool["annotations"])
        assert tool["annotations"]["readOnlyHint"] == (
            tool["name"]
            not in (
                "annotate",
                "decompile",
                "close_binary",
                "job",
                "transform",
                "extract",
                "emulate",
                "diff",
                "patch",
                "search_corpus",
            )
        )
        for schema in tool["inputSchema"]["properties"].values():
            assert schema["type"] in ("string", "integer", "number", "boolean") or schema["items"]["type"]
    assert "untrusted" in session.client.instructions


def test_every_tool_answers_within_its_schema_and_page(session, sample, tmp_path):
    binary = session.call("open_binary", path=str(sample.unstripped))["binary"]
    calls = {
        "open_binary": ({"path": str(sample.unstripped)}, binary),
        "list_binaries": ({}, str(sample.unstripped)),
        "job": ({}, "(none)"),
        "triage": ({"depth": "full"}, "main function"),
        "inspect": ({"part": "imports"}, "strcmp"),
        "list_functions": ({}, "fibonacci"),
        "list_strings": ({"filter": "sesame"}, '"open sesame"'),
        "decompile": ({"target": "check_password"}, '"open sesame"'),
        "disassemble": ({"target": "check_password"}, "call strcmp"),
        "xrefs": ({"target": "die"}, "check_password"),
        "graph": ({"target": "main", "kind": "calls"}, "deposit"),
        "search": ({"query": "no such text"}, "(none)"),
        "read_memory": ({"target": "greeting"}, "47 72 c3 bc"),
        "annotate": ({"edits": [{"action": "comment", "target": "add", "value": ""}]}, "removed the comment"),
        "capabilities": ({}, "Rules: starter"),
        "scan_yara": ({"source": 'rule word { strings: $a = "sesame" condition: $a }'}, "word"),
        "transform": ({"data": "aGk=", "steps": ["base64"]}, '"hi"'),
        "extract": ({}, "(none)"),
        "emulate": ({"target": "fibonacci", "args": ["1"]}, "0x1"),
        "solve": ({"target": "check_password", "args": ["str:?"], "find_result": "1"}, "str:open sesame"),
        "dataflow": ({"kind": "values", "target": "strcmp"}, '"open sesame"'),
        "diff": ({"new": binary}, "matched"),
        "patch": ({"action": "nop", "target": "add", "preview": True}, "nop"),
        "search_corpus": ({"kind": "string", "query": "sesame"}, "open sesame"),
        "close_binary": ({}, "Closed"),
    }
    assert set(calls) == set(session.tools)
    assert run("batch", sample.path, "--depth", "index", "--out", tmp_path / "rows").returncode == 0
    session.call("decompile", binary=binary, target="check_password")
    for tool, (arguments, expected) in calls.items():
        if "binary" in session.tools[tool].input_schema["properties"] and tool != "list_binaries":
            arguments["binary"] = binary
        reply = session.raw(tool, **arguments)
        assert reply.structured_content["status"] == "complete", reply.content[0].text
        assert expected in reply.content[0].text
        assert len(reply.content[0].text) < 8000


def test_the_text_alone_is_enough_to_page(session):
    arguments = {"binary": str(LAUNCHERS / "t64.exe")}
    found = pages(session.tool("list_functions"), **arguments)
    assert sum(len(page["functions"]) for page in found) == found[0]["total"] > 200
    text = session.raw("list_functions", **arguments).content[0].text
    assert f'cursor="{found[0]["next_cursor"]}"' in text
    assert all(row["addr"] in text for row in found[0]["functions"])


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "words"),
    [
        ("open_binary", {}, "bad_argument", "`path`"),
        ("open_binary", {"path": "a\0b"}, "bad_argument", "not a valid path"),
        ("open_binary", {"path": "x", "arch": "sparc"}, "unsupported", "sparc"),
        ("list_functions", {"sort": "colour"}, "bad_argument", "sort"),
        ("list_functions", {"name": "main"}, "bad_argument", "filter"),
        ("list_functions", {"max_chars": 40_001}, "bad_argument", "40000"),
        ("job", {"job": "job-0"}, "unknown_job", "job-0"),
    ],
)
def test_errors_have_a_code_and_a_cause(session, tool, arguments, code, words):
    reply = session.raw(tool, **arguments)
    assert reply.is_error
    assert reply.structured_content["error"]["code"] == code
    assert words in reply.content[0].text


def test_an_unknown_tool_is_a_protocol_error(session):
    with pytest.raises(MCPError, match="Unknown tool"):
        session.raw("run_command")


def status_of(url, method="POST", path="/mcp", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    sent = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream", **headers}
    try:
        connection.request(method, path, json.dumps(INITIALIZE) if method == "POST" else None, sent)
        return connection.getresponse().status
    finally:
        connection.close()


def test_http_and_legacy_sse(sample):
    with http_server(sample.path) as server:
        for transport, mode in [
            (f"{server.url}/mcp", "auto"),
            (f"{server.url}/mcp", "legacy"),
            (sse_client(f"{server.url}/sse"), "legacy"),
        ]:
            with connect(transport, mode=mode) as client:
                assert client.call("list_functions", filter="main")["functions"][-1]["addr"]
        for request in ({}, {"method": "GET", "path": "/sse"}):
            assert status_of(server.url, **request) == 200
            assert status_of(server.url, **request, Host="attacker.example") == 421
            assert status_of(server.url, **request, Origin="http://attacker.example") == 403
        taken = run("serve", "--http", "--port", urlsplit(server.url).port)
        assert (taken.returncode, "Cannot listen" in taken.stderr) == (1, True)


def test_a_token_guards_every_route():
    with http_server(env={"BINLOUPE_TOKEN": "letmein"}) as server:
        assert status_of(server.url, Authorization="Bearer letmein") == 200
        for request in ({}, {"method": "GET", "path": "/sse"}, {"path": "/messages/"}):
            assert status_of(server.url, **request) == 401
            assert status_of(server.url, **request, Authorization="Bearer letmeïn") == 401


def test_a_public_host_needs_folders_and_a_token(tmp_path):
    for arguments, env in [([], {"BINLOUPE_TOKEN": "t"}), (["--allow", tmp_path], {})]:
        refused = run("serve", "--http", "--host", "0.0.0.0", *arguments, env=env)
        assert (refused.returncode, "--allow and a bearer token" in refused.stderr) == (2, True)


@pytest.mark.parametrize("tools", ["native", "ida"])
def test_no_schema_has_an_empty_choice(tools):
    """Gemini's API refuses every request of a host that lists such a tool."""
    choices = []
    with stdio_server("--tools", tools, env={"VT_API_KEY": "listed"}) as server:
        listing = json.dumps([tool.model_dump(by_alias=True) for tool in server.tools.values()])
    json.loads(listing, object_hook=lambda schema: choices.append(schema.get("enum", ["none"])))
    assert len(choices) > 100 and all(values and all(values) for values in choices)
