"""A rule's name is an id. The term that analysts use for it is shown beside it, and can be searched for."""

import shutil

import pytest
import yaml

from binloupe.model.capabilities import RuleFiles
from binloupe.model.errors import BinloupeError
from binloupe.store.rules import starter_rules
from tests.fixtures.behaviours import build_behaviours
from tests.support import run

parse = pytest.importorskip("binloupe.analysis.capabilities.parsing").parse
HOLLOWING = "replace the code of a new process"


@pytest.fixture(scope="module")
def program():
    return build_behaviours("pe-x86-64").path


def test_every_serious_starter_rule_has_a_term():
    metas = [yaml.safe_load(content)["rule"]["meta"] for _, content in starter_rules().files]
    serious = [meta for meta in metas if meta["binloupe/severity"] in ("medium", "high")]
    assert serious and [meta["name"] for meta in serious if not meta.get("binloupe/term")] == []


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("Process Hollowing", [HOLLOWING]),
        ("reverse shell", ["hand a Windows shell to a network peer"]),
        ("amsi", ["patch the scanning or tracing of Windows"]),
        ("anti-debugging", ["ask whether it is being debugged", "keep debuggers away"]),
        (HOLLOWING, [HOLLOWING]),
    ],
)
def test_the_filter_takes_a_term_or_a_name(ask, program, query, names):
    assert sorted(row["name"] for row in ask("capabilities", program, name=query)["capabilities"]) == names


def test_a_term_that_the_program_lacks_is_an_error(ask, program):
    with pytest.raises(BinloupeError, match="No capability"):
        ask("capabilities", program, name="ptrace injection")


def test_triage_keeps_the_id_and_adds_the_term(ask, program):
    report = ask("triage", program, depth="full")
    assert {row["id"]: row.get("term") for row in report["findings"]}[HOLLOWING] == "process hollowing"
    terms = {row["name"]: row.get("term") for row in report["capabilities"]}
    assert (terms[HOLLOWING], terms["write to a file"]) == ("process hollowing", None)


@pytest.mark.parametrize(
    ("command", "tables"),
    [("capabilities", 1), ("triage", 2), ("triage --format markdown", 2), ("triage --format html", 2)],
)
def test_every_report_shows_it(program, command, tables):
    shown = run(*command.split(), program).stdout
    assert shown.count("record keystrokes (keylogging)") >= tables


def test_the_corpus_is_searched_by_term(ask, program, tmp_path):
    (folder := tmp_path / "files").mkdir()
    shutil.copy(program, folder)
    options = ("--out", tmp_path / "rows.jsonl", "--corpus", tmp_path / "corpus", "--workers", "1")
    assert run("batch", folder, "--depth", "capabilities", *options).returncode == 0
    found = ask("search_corpus", corpus=str(tmp_path / "corpus"), kind="capability", query="hollowing")
    assert [hit["text"] for hit in found["matches"]] == ["process hollowing"]


def test_a_term_that_is_not_text_is_refused():
    name, content = next(file for file in starter_rules().files if b"term: keylogging" in file[1])
    with pytest.raises(BinloupeError, match="binloupe/term must be text"):
        parse(RuleFiles("", [(name, content.replace(b"term: keylogging", b"term: [a, b]"))]))
