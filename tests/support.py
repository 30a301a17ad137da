"""Drives binloupe as its users do: in process, as a command, and as a server under the SDK's client."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import distlib
import jsonschema
import psutil
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.operations.framework.views import to_json
from binloupe.workers.control import Control
from tests.fixtures import build_source

COMMAND = [sys.executable, "-P", "-m", "binloupe"]
LAUNCHERS = Path(distlib.__file__).parent
"""Real MSVC programs: t32.exe, t64.exe and t64-arm.exe."""


def ask(workspace, tool, binary=None, *, paged=False, **arguments):
    operation = CATALOGUE[tool]
    if binary is not None:
        arguments["binary"] = str(binary)
    return json.loads(
        to_json(execute(operation, operation.parse(arguments), workspace, Control(), paged=paged))
    )


def pages(call, **arguments):
    """Every page of an answer, from a function that takes a tool's arguments."""
    found = [call(**arguments)]
    while found[-1]["next_cursor"]:
        found.append(call(**arguments, cursor=found[-1]["next_cursor"]))
    return found


def run(*arguments, env=None, **options):
    command = [*COMMAND, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment, **options)


def needs(*tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"needs {' and '.join(tools)}")


def until(condition, seconds=30):
    """Wait for something that must happen. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def task_workers(process, kind):
    """The forked children that are running tasks of one kind, under a front process."""
    found = []
    for parent in process.children():
        try:
            if any(kind in word for word in parent.cmdline()):
                found += filter(alive, parent.children())
        except psutil.Error:
            continue
    return found


def slow_program():
    """`tangle` takes the decompiler minutes; `small` takes it a moment."""
    steps = "\n".join(
        f"if (cells[{n % 97}] > x) {{ x = x * {n + 3} + cells[{n % 89}]; goto l{n * 7 % 900}; }} l{n}:;"
        for n in range(900)
    )
    source = f"""volatile int cells[100];
        int tangle(int x) {{ {steps} return x; }}
        int small(int x) {{ return x + 41; }}
        int main(int argc, char **argv) {{ return tangle(argc) + small(argc); }}"""
    return build_source(source, "elf-x86-64", name="slow", opt="-O0")


class Session:
    """The SDK's client, for synchronous tests."""

    def __init__(self, portal, client):
        self.portal = portal
        self.client = client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def raw(self, tool, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def start(self, tool, **arguments):
        """A future. Cancelling it cancels the request."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def once(self, tool, **arguments):
        """The structured result of one call, which may be pending or failed."""
        reply = self.raw(tool, **arguments)
        jsonschema.validate(reply.structured_content, self.tools[tool].output_schema)
        assert reply.is_error == (reply.structured_content["status"] == "failed")
        return reply.structured_content

    def call(self, tool, **arguments):
        """The final result, after any job."""
        result = self.once(tool, **arguments)
        while result["status"] == "pending":
            result = self.once("job", job=result["job"])
            result = result.get("result", result)
        return result

    def tool(self, name):
        return partial(self.call, name)


@contextmanager
def connect(transport, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(transport, **options)) as client,
    ):
        yield Session(portal, client)


@contextmanager
def stdio_server(*arguments, env=None, cwd=None, **options):
    """The session's `process` is the server."""
    before = set(psutil.Process().children())
    parameters = StdioServerParameters(
        command=COMMAND[0],
        args=[*COMMAND[1:], "serve", *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    with connect(parameters, **options) as session:
        (session.process,) = (
            child for child in set(psutil.Process().children()) - before if "serve" in child.cmdline()
        )
        yield session


@contextmanager
def http_server(*arguments, env=None, port=0):
    """Yields the process, whose `url` has no path."""
    command = [*COMMAND, "serve", "--http", "--port", str(port), *map(str, arguments)]
    with ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**os.environ, **(env or {})})
        )
        stack.callback(process.terminate)
        line = process.stderr.readline()
        assert "serving" in line, line + process.stderr.read()
        process.url = re.search(r"http://[^/]+", line)[0]
        yield process
