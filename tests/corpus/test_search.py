"""Questions to a corpus of real launchers and of fixtures whose symbols are known."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from binloupe.model.errors import BinloupeError
from binloupe.queries.reader import Reader
from binloupe.store.corpus import schema
from binloupe.workers.control import Control
from binloupe.workers.tasks.sketch import SketchTask
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.compare.test_diff import UPDATED
from tests.fixtures import build_source
from tests.fixtures.builder import compile_object
from tests.support import LAUNCHERS, run

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, sample):
    (folder := tmp_path_factory.mktemp("corpus") / "files").mkdir()
    for name in ("t64.exe", "w64.exe", "t32.exe"):
        shutil.copy(LAUNCHERS / name, folder)
    shutil.copy(sample.unstripped, folder)
    source = "int puts(const char *text) { return text[0] + text[1]; }"
    shutil.copy(
        build_source(source, "elf-x86-64", name="libc.so.6", flags=["-shared", "-fPIC", "-fno-pie"]).path,
        folder,
    )
    options = ("--out", folder.parent / "rows.jsonl", "--corpus", folder.parent / "corpus.sqlite")
    assert run("batch", folder, "--depth", "capabilities", *options).returncode == 0
    return folder.parent / "corpus.sqlite"


@pytest.fixture
def search(ask, corpus):
    return partial(ask, "search_corpus", corpus=str(corpus))


@pytest.fixture(scope="module")
def updated():
    return build_source(UPDATED, "elf-x86-64", name="sample")


def files(result):
    return sorted({Path(hit["path"]).name for hit in result["matches"]})


@pytest.mark.parametrize(
    ("kind", "query", "expected"),
    [
        ("string", "OPEN ses", ["sample"]),
        ("string", '"denied"\tfor', ["sample"]),
        ("string", 'sesame" OR "job', []),
        ("string", "%s PASS", ["sample"]),
        ("string", "%_%_%", []),
        ("import", "WaitForInputIdle", ["w64.exe"]),
        ("capability", "start a program", ["t32.exe", "t64.exe", "w64.exe"]),
    ],
)
def test_which_files_have_it(search, kind, query, expected):
    assert files(search(kind=kind, query=query)) == expected


def test_a_hit_has_the_address_that_the_file_has(search, ask, sample):
    (hit,) = search(kind="string", query="open sesame", exact=True)["matches"]
    assert hit["addr"] == ask("list_strings", sample.path, filter="sesame")["strings"][0]["addr"]
    assert files(search(kind="hash", query=hit["sha256"].upper())) == ["sample"]
    assert files(search(kind="string", query="open", exact=True)) == []


def test_like_files_families_and_providers(search, corpus, sample, updated):
    assert files(search(kind="like", binary=updated.path)) == ["sample"]
    family = search(kind="families", query=str(corpus.parent / "files"))
    assert files(family) == ["t64.exe", "w64.exe"] and {hit["family"] for hit in family["matches"]} == {1}
    (hit,) = search(kind="providers", binary=sample.path)["matches"]
    assert (hit["name"], hit["evidence"]) == ("puts", "its library")


def test_a_changed_function_is_like_what_it_was(search, updated):
    for name, evidence in (("dispatch", "same code"), ("checksum", None)):
        best = search(kind="like", binary=updated.path, query=hex(updated.symbols[name]))["matches"][0]
        assert (best["name"], best.get("evidence")) == (name, evidence)


def test_names_are_right_and_can_be_kept(search, ask, updated, tmp_path):
    path = shutil.copy(updated.path, tmp_path / "own")
    path.write_bytes(path.read_bytes() + b"own names")
    hits = search(kind="names", binary=path, apply=True)["matches"]
    assert all(updated.symbols[hit["name"]] == int(hit["own_addr"], 16) for hit in hits)
    assert {"dispatch", "deposit", "add", "subtract", "die"} <= {hit["name"] for hit in hits}
    assert ask("list_functions", path, filter="deposit")["total"] == 1
    assert search(kind="names", binary=path)["matches"] == []


def test_a_name_that_the_user_gave_in_one_file_is_offered_for_another(corpus, fresh_home):
    assert run("rename", LAUNCHERS / "t64.exe", "0x140001150", "find_shebang").returncode == 0
    assert "find_shebang" in run("corpus", "names", LAUNCHERS / "w64.exe", "--corpus", corpus).stdout


@pytest.mark.skipif(not shutil.which("ar"), reason="needs ar")
def test_a_static_library_names_the_program_that_it_was_linked_into(ask, sample, tmp_path):
    unit = compile_object("sample", "elf-x86-64", tmp_path)
    subprocess.run(["ar", "rc", tmp_path / "libsample.a", unit], check=True)
    options = ("--out", tmp_path / "rows", "--corpus", tmp_path / "corpus")
    assert run("batch", tmp_path / "libsample.a", *options).returncode == 0
    hits = ask("search_corpus", sample.path, kind="names", corpus=str(tmp_path / "corpus"))["matches"]
    assert len(hits) > 10 and all(sample.symbols[hit["name"]] == int(hit["own_addr"], 16) for hit in hits)


def test_a_server_kept_to_some_folders_tells_nothing_of_others(corpus, tmp_path):
    inside = shutil.copy(corpus, tmp_path)
    with Workspace(policy=PathPolicy.for_server([tmp_path])) as workspace:
        search = partial(support.ask, workspace, "search_corpus", kind="string", query="sesame")
        assert search(corpus=inside)["matches"] == []
        with pytest.raises(BinloupeError, match="Outside the folders"):
            search(corpus=str(corpus))


@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS) + 1))
def test_a_corpus_of_every_format_still_answers(ask, workspace, tmp_path, version):
    """Each was made from t64.exe, cut down to a few functions."""
    path = shutil.copy(FORMATS / f"corpus-{version}.sqlite", tmp_path)
    search = partial(ask, "search_corpus", corpus=path)
    assert files(search(kind="import", query="createprocess")) == ["t64.exe"]
    assert files(search(kind="like", binary=LAUNCHERS / "w64.exe")) == ["t64.exe"]
    # Were hashes or sketches ever worked out differently, what users have stored would stop matching.
    reader = Reader(workspace, Control(), workspace.binary(str(LAUNCHERS / "t64.exe"), Control()))
    with closing(sqlite3.connect(path)) as db:
        stored = set(db.execute("SELECT code, sketch FROM bodies"))
    assert len(stored) == 6 and stored <= {
        (f.code, f.sketch) for f in reader.run(SketchTask(reader.folder)).functions
    }


def test_other_databases_and_newer_corpora_are_refused_untouched(ask, corpus, tmp_path):
    for name, statement, words in (
        ("other", "CREATE TABLE mine (x)", "not a binloupe corpus"),
        (shutil.copy(corpus, tmp_path), "PRAGMA user_version = 99", "newer binloupe"),
    ):
        with closing(sqlite3.connect(path := tmp_path / name)) as db:
            db.execute(statement)
        before = path.read_bytes()
        result = run("batch", corpus.parent / "files", "--out", tmp_path / "rows", "--corpus", path)
        assert words in result.stderr and path.read_bytes() == before
