import os
from functools import partial

import pytest

from binloupe.store import keys
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.fixtures import build


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """No test touches the user's own cache or settings."""
    for name in [
        name
        for name in os.environ
        if name.startswith(("BINLOUPE_", *keys.VARIABLES)) and "FIXTURE" not in name
    ]:
        del os.environ[name]
    folder = tmp_path_factory.mktemp("home")
    os.environ["BINLOUPE_HOME"] = str(folder)
    os.environ["BINLOUPE_PREFETCH"] = "false"
    return folder


@pytest.fixture
def fresh_home(tmp_path, monkeypatch):
    monkeypatch.setenv("BINLOUPE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def workspace(home):
    with Workspace() as shared:
        yield shared


@pytest.fixture(scope="session")
def ask(workspace):
    return partial(support.ask, workspace)


@pytest.fixture(scope="session")
def sample():
    return build("sample", "elf-x86-64")
