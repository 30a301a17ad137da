"""One HTTP server and several clients: what each may see, and the limits on all."""

import http.client
import json
from contextlib import closing

import pytest

from binloupe.client import Client, ToolError
from binloupe.workspace.jobs import MOST_FOR_ONE_CLIENT
from tests.support import connect, http_server, slow_program


@pytest.fixture(scope="module")
def server():
    with http_server(env={"BINLOUPE_REPLY_SECONDS": "0.2"}) as process:
        yield process


def finished(client, tool, **arguments):
    result = client.call(tool, **arguments)
    while result["status"] == "pending":
        result = client.call("job", job=result["job"])
        result = result.get("result", result)
    return result


def request(server, method, path, body=None, headers=()):
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request(method, path, body, dict(headers))
        reply = connection.getresponse()
        return reply.status, reply.read()


def test_a_job_is_its_own_clients_and_one_client_cannot_take_every_slot(server):
    with Client(f"{server.url}/mcp") as owner, Client(f"{server.url}/mcp") as other:
        binary = finished(owner, "open_binary", path=str(slow_program().unstripped))["binary"]
        jobs = [
            owner.call("decompile", binary=binary, target="tangle")["job"] for _ in range(MOST_FOR_ONE_CLIENT)
        ]
        with pytest.raises(ToolError, match="of this client's calls"):
            owner.call("decompile", binary=binary, target="tangle")
        assert finished(other, "list_functions", binary=binary, filter="small")["total"] == 1
        assert not {row["job"] for row in other.call("job")["jobs"]} & set(jobs)
        with pytest.raises(ToolError, match="no job"):
            other.call("job", job=jobs[0], cancel=True)
        with connect(f"{server.url}/mcp") as sessionless:
            assert sessionless.once("job")["jobs"] == []
            assert sessionless.once("job", job=jobs[0], cancel=True)["error"]["code"] == "unknown_job"
        assert [owner.call("job", job=job, cancel=True)["jobs"][0]["state"] for job in jobs] == [
            "cancelled"
        ] * len(jobs)


def test_a_binary_stays_open_until_its_last_user_closes_it(server, sample):
    with Client(f"{server.url}/mcp") as first, Client(f"{server.url}/mcp") as second:
        binary = finished(first, "open_binary", path=str(sample.path))["binary"]
        assert second.call("close_binary", binary=binary)["still_open"]
        assert finished(second, "list_functions", binary=binary)["total"]
        assert first.call("close_binary", binary=binary)["still_open"]
        assert not second.call("close_binary", binary=binary)["still_open"]
        with pytest.raises(ToolError, match="was closed"):
            first.call("list_functions", binary=binary)


def test_a_request_past_the_size_limit_is_refused(server):
    headers = {"Content-Length": str(5 << 20), "Content-Type": "application/json"}
    assert request(server, "POST", "/mcp", None, headers)[0] == 413


@pytest.mark.parametrize("tools", ["native", "ida"])
def test_health_needs_no_token_and_tells_nothing(tools):
    with http_server("--tools", tools, env={"BINLOUPE_TOKEN": "word"}) as guarded:
        status, body = request(guarded, "GET", "/health")
        assert (status, json.loads(body)) == (200, {"status": "ok"})
        assert request(guarded, "POST", "/health")[0] == 401


def test_a_pattern_that_would_stall_a_backtracking_engine_answers(server, tmp_path, sample):
    (path := tmp_path / "long").write_bytes(
        sample.path.read_bytes().replace(b'Access "denied"\tfor now', b"a" * 23)
    )
    with Client(f"{server.url}/mcp") as client:
        for pattern in ("(a*)*(a*)*(a*)*(a*)*b$$x", "(a|a|a|a)+$x"):
            assert finished(client, "search", binary=str(path), query=pattern, regex=True)["total"] == 0
        assert finished(client, "list_strings", binary=str(path), filter="*a" * 20 + "*b")["total"] == 0
        with pytest.raises(ToolError, match="bad_argument"):
            finished(client, "search", binary=str(path), query="((a{1000}){1000}){1000}", regex=True)


def test_prompts_quote_their_arguments(server):
    with connect(f"{server.url}/mcp") as session:
        prompts = session.portal.call(session.client.list_prompts).prompts
        assert [prompt.name for prompt in prompts] == ["triage_sample", "explain_function", "compare_builds"]
        for prompt in prompts:
            arguments = {argument.name: 'a"\n{b}' for argument in prompt.arguments}
            (message,) = session.portal.call(session.client.get_prompt, prompt.name, arguments).messages
            assert message.content.text.count('"a\\"\\n{b}"') == len(arguments)
            assert session.tools.keys() & set(message.content.text.replace(".", " ").split())
