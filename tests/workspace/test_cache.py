"""The cache can be deleted, damaged or full without a wrong answer."""

import shutil
from functools import partial

import pytest

from binloupe.model.errors import BinloupeError
from binloupe.store.cache import Cache
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.support import LAUNCHERS


@pytest.fixture
def private(fresh_home):
    with Workspace() as workspace:
        yield partial(support.ask, workspace)


def test_a_damaged_entry_is_rebuilt(fresh_home, private):
    path = LAUNCHERS / "t64.exe"
    expected = private("list_strings", path)
    for name, damage in [
        ("index.sqlite", lambda data: b"junk"),
        ("index.sqlite", lambda data: data[: len(data) // 2] + b"\xff" * (len(data) // 2)),
        ("memory.bin", lambda data: data[:100]),
    ]:
        private("close_binary", path)
        (file,) = fresh_home.glob(f"cache/programs/*/{name}")
        data = file.read_bytes()
        file.unlink()
        file.write_bytes(damage(data))
        assert private("list_strings", path) == expected


def test_deleting_the_cache_under_an_open_binary(fresh_home, private, sample):
    binary = private("open_binary", path=str(sample.unstripped))["binary"]
    shutil.rmtree(fresh_home / "cache")
    assert private("list_functions", binary, filter="fibonacci")["total"] == 1
    assert "exit(3)" in private("decompile", binary, target="die")["code"]


def test_an_unwritable_cache_is_named(fresh_home, private, sample):
    fresh_home.mkdir()
    (fresh_home / "cache").touch()
    with pytest.raises(BinloupeError, match=r"Cannot write the cache in .*BINLOUPE_HOME"):
        private("triage", sample.path)


def test_trimming_drops_the_least_recently_used(fresh_home, private):
    for name in ("t32.exe", "t64.exe", "t64-arm.exe", "t32.exe"):
        private("open_binary", path=str(LAUNCHERS / name))
    cache = Cache(fresh_home / "cache", 0)
    cache.limit = sum(entry.size for entry in cache.entries()) - 1
    cache.trim(keep=())
    assert [entry.source.rpartition("/")[2] for entry in cache.entries()] == ["t32.exe", "t64-arm.exe"]
