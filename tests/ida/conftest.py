import os

import pytest

from tests.ida.wire import Database, Wire
from tests.support import http_server


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("allowed")


@pytest.fixture(scope="session")
def wire(home, folder):
    with http_server("--tools", "ida", "--allow", folder) as server:
        opened = Wire(server.url)
        opened.pid = server.pid
        yield opened


@pytest.fixture(scope="session")
def copy(folder):
    """Annotations follow a file's content, so each copy gets an ending of its own."""

    def make(path):
        mark = os.urandom(4).hex()
        (folder / mark).write_bytes(path.read_bytes() + mark.encode())
        return folder / mark

    return make


@pytest.fixture(scope="session")
def db(wire, copy, sample):
    """For tests that only read."""
    return Database(wire, copy(sample.unstripped), sample.symbols)


@pytest.fixture
def own(wire, copy, sample):
    return Database(wire, copy(sample.unstripped), sample.symbols)
