"""The protocol's own conformance suite, against the server and the client.

The suite's other scenarios call tools of its own example server, or need OAuth, sampling or elicitation.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fixtures.builder import CACHE
from tests.support import http_server

SUITE = "@modelcontextprotocol/conformance@0.1.13"
SERVER_SCENARIOS = ("server-initialize", "ping", "tools-list", "prompts-list", "dns-rebinding-protection")


@pytest.fixture(scope="module")
def conformance(tmp_path_factory):
    if not (shutil.which("node") and (npm := shutil.which("npm"))):
        pytest.skip("needs Node and npm")
    folder = CACHE / SUITE.rpartition("/")[2]
    if not (program := folder / "node_modules" / ".bin" / "conformance").exists():
        options = ["--ignore-scripts", "--no-audit", "--fetch-retries=0", "--fetch-timeout=30000"]
        if subprocess.run(
            [npm, "install", "--prefix", folder, *options, SUITE], capture_output=True
        ).returncode:
            pytest.skip(f"{SUITE} cannot be installed")

    def run(*arguments):
        work = tmp_path_factory.mktemp("conformance")
        result = subprocess.run([program, *arguments], capture_output=True, text=True, cwd=work, timeout=120)
        printed = result.stdout + result.stderr
        assert result.returncode == 0 and ", 0 failed" in printed and "Passed: 0/" not in printed, printed

    return run


@pytest.mark.parametrize(
    ("tools", "extra"), [("native", "server-sse-multiple-streams"), ("ida", "resources-list")]
)
def test_the_server(conformance, tools, extra):
    with http_server("--tools", tools) as server:
        for scenario in (*SERVER_SCENARIOS, extra):
            conformance("server", "--url", f"{server.url}/mcp", "--scenario", scenario)


@pytest.mark.parametrize("scenario", ["initialize", "tools_call", "sse-retry"])
def test_the_client(conformance, scenario):
    command = shlex.join([sys.executable, str(Path(__file__).with_name("conformance_client.py"))])
    conformance("client", "--command", command, "--scenario", scenario)
