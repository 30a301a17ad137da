"""All of a program as one C file."""

import shutil

import pytest

from binloupe.model.errors import BinloupeError
from binloupe.workers.pool import Pool
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.support import run, slow_program


@pytest.fixture
def copy(sample, tmp_path):
    path = shutil.copy(sample.unstripped, tmp_path / "program")
    path.write_bytes(path.read_bytes() + tmp_path.name.encode())
    return path


def test_the_file_has_each_function_as_it_is_alone_with_the_users_work(ask, copy, sample, tmp_path):
    edits = [
        {"action": "rename", "target": "counter", "value": "tally"},
        {"action": "declare", "value": "struct pair { int left, right; };"},
    ]
    ask("annotate", copy, edits=edits)
    done = ask("decompile", copy, all=True, out=str(out := tmp_path / "all.c"))
    text = out.read_text()
    assert "struct pair" in text and "tally" in text.partition("// Prototypes")[0]
    assert sum(done["verdicts"].values()) == text.count("  check: ") > 8
    # Another copy has a cache of its own, so these are made one at a time.
    for name in ("add", "check_password", "fibonacci"):
        assert ask("decompile", sample.unstripped, target=name)["code"] in text
    assert run("decompile", copy, "--all").stdout.strip() == text.strip()


def test_it_replaces_only_an_earlier_file_of_the_same_program(ask, copy, sample, tmp_path):
    out = tmp_path / "all.c"
    for _ in range(2):
        assert "agrees" in run("decompile", copy, "--all", "--out", out).stdout
    mine = out.read_text()
    assert "exists" in run("decompile", sample.unstripped, "--all", "--out", out).stderr
    assert "the program itself" in run("decompile", copy, "--all", "--out", copy, "--force").stderr
    assert out.read_text() == mine
    assert run("decompile", sample.unstripped, "--all", "--out", out, "--force").returncode == 0
    assert out.read_text() != mine
    with pytest.raises(BinloupeError, match="Add all"):
        ask("decompile", copy, target="main", out=str(out))


def test_a_function_that_runs_out_of_time_is_a_comment_and_a_second_run_needs_no_worker(
    fresh_home, tmp_path, monkeypatch
):
    path, out = slow_program().unstripped, tmp_path / "all.c"
    with Workspace() as own:
        first = support.ask(own, "decompile", path, all=True, out=str(out), time_limit=2)
        assert (
            first["status"] == "partial"
            and "tangle" in first["warnings"][0]
            and first["verdicts"]["failed"] >= 1
        )
        assert "tangle is missing. Decompiling took more than 2 s" in out.read_text()
        monkeypatch.setattr(Pool, "run", None)
        assert support.ask(own, "decompile", path, all=True, out=str(out), time_limit=2) == first


def test_a_search_uses_what_the_whole_program_left(ask, copy, monkeypatch):
    ask("decompile", copy, all=True)
    monkeypatch.setattr(Pool, "run", None)
    assert ask("search", copy, kind="pseudocode", query="strcmp(")["matches"]
