"""The machine's other users get nothing: not from the folders, and not from a server."""

import json
import os
import socket
import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from binloupe.server import peers
from binloupe.store.privacy import private_folder
from tests.support import http_server, run

pytestmark = pytest.mark.skipif(os.name != "posix", reason="checks modes and user ids")
linux = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux who a peer is")
NOBODY = 65534
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}


def exposed(*roots):
    paths = [path for root in roots for path in (root, *root.rglob("*"))]
    return [path.name for path in paths if path.stat().st_mode & 0o077]


def test_annotations_and_corpora_are_private_and_old_ones_become_so(fresh_home, sample, tmp_path):
    batch = ["batch", sample.path, "--depth", "index", "--out"]
    named, data = tmp_path / "named.sqlite", fresh_home / "data"
    run("comment", sample.path, "entry", "secret", umask=0o022)
    run(*batch, tmp_path / "rows", umask=0o022)
    run(*batch, tmp_path / "more", "--corpus", named, umask=0o022)
    assert len(list(data.rglob("*.sqlite"))) == 2 and not exposed(data, named)

    for path in (data, *data.rglob("*"), fresh_home / "cache", named):
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert run("functions", sample.unstripped).returncode == 0
    assert not exposed(data) and "cache" not in exposed(fresh_home / "cache")
    for mode, left in [(0o644, 0o600), (0o640, 0o640)]:
        named.chmod(mode)
        assert run("corpus", "totals", "--corpus", named).returncode == 0
        assert stat.S_IMODE(named.stat().st_mode) == left


@contextmanager
def as_user(uid):
    before = os.geteuid()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(before)


def status(url, uid=None, method="POST", path="/mcp", **headers):
    """The kernel takes a socket to be its maker's."""
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        with as_user(os.geteuid() if uid is None else uid):
            connection.sock = socket.socket(socket.AF_INET6 if ":" in connection.host else socket.AF_INET)
        connection.sock.connect((connection.host, connection.port))
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO})
        sent = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            **headers,
        }
        connection.request(method, path, body if method == "POST" else None, sent)
        return connection.getresponse().status


@linux
@pytest.mark.skipif(os.name == "posix" and os.geteuid() != 0, reason="only root can be another user")
@pytest.mark.parametrize("tools", ["native", "ida"])
def test_with_no_token_only_the_servers_own_user_is_served(tools):
    with http_server("--tools", tools) as server:
        assert status(server.url) == status(server.url, method="GET", path="/sse") == 200
        assert status(server.url, NOBODY) == status(server.url, NOBODY, "GET", "/sse") == 403
        assert status(server.url, NOBODY, "GET", "/health") == 200
        with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as ours:
            claim = {"X-Forwarded-For": f"127.0.0.1:{ours.getsockname()[1]}"}
            assert status(server.url, NOBODY, **claim) == 403
    with http_server("--tools", tools, env={"BINLOUPE_TOKEN": "word"}) as server:
        assert status(server.url, NOBODY, Authorization="Bearer word") == 200


@linux
@pytest.mark.parametrize("family, host", [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")])
def test_a_connection_has_an_owner_only_while_its_client_holds_it(family, host):
    try:
        listener = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"there is no {host}")
    with listener, socket.create_connection(server := listener.getsockname()[:2]) as client:
        ends = client.getsockname()[:2], server
        with listener.accept()[0]:
            assert peers.owner(*ends) == os.geteuid()
            assert peers.owner(server, (host, 1)) is None
            client.close()
            assert peers.owner(*ends) is None


@pytest.mark.parametrize("tools", ["native", "ida"])
def test_where_the_system_cannot_tell_a_token_is_made(tools):
    script = "from binloupe.server import peers; peers.owner = lambda *_: None; import binloupe.__main__"
    command = [sys.executable, "-P", "-c", script, "serve", "--http", "--port", "0", "--tools", tools]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url, token = (server.stderr.readline().split()[-1].removesuffix("/mcp") for _ in range(2))
            assert (status(url), status(url, Authorization=f"Bearer {token}")) == (401, 200)
        finally:
            server.terminate()


def test_a_parent_that_another_process_makes_meanwhile_is_no_error(tmp_path, monkeypatch):
    real = os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: path.mkdir(exist_ok=True) or real(path))
    assert private_folder(tmp_path / "data" / "annotations").is_dir()
