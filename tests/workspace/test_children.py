"""Child binaries are part of the cache until they hold the user's work."""

import json
import shutil

from tests.support import LAUNCHERS, run, stdio_server

T32 = LAUNCHERS / "t32.exe"


def take_out(parent, *options):
    return json.loads(run("transform", parent, "--target", "file:0", "--open", "--json", *options).stdout)


def comments(path):
    found = json.loads(run("inspect", path, "annotations", "--json").stdout)
    return [row["value"] for row in found["annotations"]]


def parent_of(program, folder):
    """A program with another as its overlay, and the options that take that out."""
    (parent := folder / "parent").write_bytes(T32.read_bytes() + program.read_bytes())
    return parent, ["slice:" + str(T32.stat().st_size)]


def test_an_annotated_child_outlives_the_cache(fresh_home, sample, tmp_path):
    parent, steps = parent_of(sample.path, tmp_path)
    path = take_out(parent, *steps)["path"]
    assert run("comment", path, "entry", "mine").returncode == 0
    shutil.rmtree(fresh_home / "cache")
    assert comments(path) == ["mine"]
    assert json.loads(run("triage", path, "--depth", "quick", "--json").stdout)["origin"]["parent"] == str(
        parent
    )
    with stdio_server("--allow", tmp_path) as server:
        listed = [row["path"] for row in server.call("list_binaries", binary="children")["available"]]
        assert str(next(fresh_home.glob("data/children/*.bin"))) in listed
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with stdio_server("--allow", elsewhere) as server:
        assert server.call("list_binaries")["available"] == []
        assert server.call("open_binary", path=path)["error"]["code"] == "path_denied"


def test_one_that_was_annotated_in_the_cache_is_kept_when_that_is_cleared(fresh_home, sample, tmp_path):
    parent, steps = parent_of(sample.path, tmp_path)
    path, plain = take_out(parent, *steps)["path"], take_out(T32)["path"]
    run("comment", path, "entry", "mine")
    shutil.rmtree(fresh_home / "data/children")
    run("cache", "clear")
    assert not list(fresh_home.glob("cache/children/*"))
    assert (comments(path), run("functions", plain).returncode) == (["mine"], 1)


def test_a_child_that_does_not_open_leaves_nothing(fresh_home, tmp_path):
    assert take_out(T32, "slice:0:9999", "--child-arch", "arm")["error"]["code"] == "bad_argument"
    assert take_out(T32, "--out", tmp_path)["status"] == "failed"
    assert not list(fresh_home.glob("*/children/*"))
