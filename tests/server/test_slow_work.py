"""Slow, cancelled and killed work, against the real server."""

import json
import subprocess
from functools import partial

import psutil
import pytest

from tests.fixtures import build_source
from tests.server.test_protocol import INITIALIZE
from tests.support import COMMAND, alive, slow_program, stdio_server, task_workers, until


@pytest.fixture(scope="module")
def session(home):
    with stdio_server(env={"BINLOUPE_REPLY_SECONDS": "1"}, mode="legacy") as opened:
        yield opened


@pytest.fixture(scope="module")
def slow():
    return str(slow_program().unstripped)


def wordy(seed):
    """200,000 string literals, which take seconds to index."""
    source = f"""__asm__(".section .rodata\\n.globl words\\nwords:\\n"
        ".macro word\\n.asciz \\"word {seed} \\\\@\\"\\n"
        ".endm\\n.rept 200000\\nword\\n.endr\\n.text");
        extern char words[]; int main(int n, char **v) {{ return words[n]; }}"""
    return str(build_source(source, "elf-x86-64", name="wordy").path)


def decompiler_of(session):
    return until(lambda: task_workers(session.process, "decompiler"), 60)[0]


def test_a_slow_function_is_a_job_and_holds_up_nothing(session, slow):
    session.call("open_binary", path=slow)
    pending = session.once("decompile", binary=slow, target="tangle", time_limit=3000)
    assert pending["status"] == "pending"
    worker = decompiler_of(session)
    assert "41" in session.call("decompile", binary=slow, target="small")["code"]
    assert session.once("job", job=pending["job"], wait=0)["jobs"][0]["state"] == "running"
    assert session.once("job", job=pending["job"], cancel=True)["jobs"][0]["state"] == "cancelled"
    until(lambda: not alive(worker))
    assert session.once("job", job=pending["job"])["error"]["code"] == "cancelled"


def test_a_time_limit_points_to_the_disassembly(session, slow):
    error = session.call("decompile", binary=slow, target="tangle", time_limit=0.3)["error"]
    assert error["code"] == "timeout"
    assert "time_limit" in error["hint"]
    assert "disassemble 0x" in error["hint"]


def test_cancelling_the_request_kills_the_worker_and_progress_flows(slow):
    with stdio_server(slow) as session:
        reports = []

        async def note(progress, total, message):
            reports.append(message)

        call = partial(session.client.call_tool, "decompile", {"target": "tangle"}, progress_callback=note)
        request = session.portal.start_task_soon(call)
        worker = decompiler_of(session)
        until(lambda: "Decompiling" in reports)
        request.cancel()
        until(lambda: not alive(worker))
        assert session.call("job")["jobs"] == []


@pytest.mark.parametrize("ending", ["worker_crashed", "cancelled"])
def test_an_index_that_is_stopped_leaves_nothing_behind(session, home, ending):
    path = wordy(ending)
    request = session.start("open_binary", path=path)
    (worker,) = until(lambda: task_workers(session.process, "index"))
    worker.suspend()
    job = request.result(30).structured_content["job"]
    if ending == "cancelled":
        session.once("job", job=job, cancel=True)
    else:
        worker.kill()
    assert session.call("job", job=job)["error"]["code"] == ending
    until(lambda: not alive(worker) and not list(home.glob("cache/programs/.building-*")))
    assert session.call("list_binaries", binary=path)["binaries"] == []
    assert session.call("list_strings", binary=path, filter="word ")["total"] == 200_000


def test_other_calls_answer_during_a_long_one(session, sample):
    path = wordy("cancelled")
    for binary in (path, str(sample.path)):
        session.call("open_binary", path=binary)
    long_call = session.start(
        "list_strings", binary=path, fuzzy="word 1234 and then a good deal more", referenced=True
    )
    session.portal.call(session.client.session.send_ping)
    assert session.call("read_memory", binary=str(sample.path), target="file:0", size=4)["hex"] == "7f454c46"
    assert not long_call.done()


def test_an_idle_server_decompiles_main_unasked(fresh_home, sample):
    with stdio_server(env={"BINLOUPE_PREFETCH": "true"}) as session:
        main = session.call("open_binary", path=str(sample.path))["main"]
        assert main == hex(sample.symbols["main"])
        until(lambda: list(fresh_home.glob(f"cache/programs/*/c-{main[2:]}*")), 60)


@pytest.mark.parametrize(
    "end",
    [lambda p: p.stdin.close(), subprocess.Popen.terminate, subprocess.Popen.kill],
    ids=["eof", "term", "kill"],
)
def test_no_child_outlives_the_server(slow, end):
    call = {"name": "decompile", "arguments": {"binary": slow, "target": "tangle"}}
    messages = [
        INITIALIZE,
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call},
    ]
    with subprocess.Popen(
        [*COMMAND, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            process = psutil.Process(server.pid)
            until(lambda: task_workers(process, "decompiler"), 60)
            family = [process, *process.children(recursive=True)]
            end(server)
            until(lambda: not any(map(alive, family)), 10)
        finally:
            server.kill()


def test_headers_imports_and_strings_answer_while_a_large_file_is_indexed(session, sample, tmp_path):
    (path := tmp_path / "large").write_bytes(sample.path.read_bytes() + bytes(9 << 20))
    opening = session.start("open_binary", path=str(path))
    (indexer, *_) = until(lambda: task_workers(session.process, "index"))
    indexer.suspend()
    try:
        imports = session.call("inspect", binary=str(path), part="imports", filter="strcmp")
        strings = session.call("list_strings", binary=imports["binary"], filter="sesame")
        assert session.call("inspect", binary=str(path), part="headers")["headers"]["format"] == "elf"
    finally:
        indexer.resume()
    assert (imports["total"], strings["total"], strings["status"]) == (1, 1, "partial")
    assert "still being indexed" in strings["warnings"][0]
    opening.result()
    assert session.call("list_functions", binary=imports["binary"])["total"] > 15
    assert session.call("list_strings", binary=str(path), filter="sesame")["strings"][0]["used_by"]
