import os
import shutil
from pathlib import Path

import pytest

from binloupe.workspace.workspace import Workspace
from tests.support import LAUNCHERS

SNAPSHOTS = Path(__file__).parent / "snapshots"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def workspace(home):
    with Workspace(author="terminal") as shared:
        yield shared


@pytest.fixture
def own_copy(tmp_path, request):
    """Annotations follow a file's content, so each test that edits gets content of its own."""

    def copy(path):
        target = Path(shutil.copy(path, tmp_path))
        with target.open("ab") as file:
            file.write(request.node.nodeid.encode())
        return target

    return copy


@pytest.fixture
def launcher(own_copy):
    return own_copy(LAUNCHERS / "t64.exe")


@pytest.fixture
def snapshot():
    """Compares a screen's text with a stored one. With RENEW_SNAPSHOTS=1, stores it."""

    def compare(name, text):
        path = SNAPSHOTS / f"{name}.txt"
        if os.environ.get("RENEW_SNAPSHOTS"):
            path.write_text(text + "\n", encoding="utf-8")
        assert text + "\n" == path.read_text(encoding="utf-8")

    return compare
