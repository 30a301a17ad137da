"""A result that is built on a partial one is partial."""

import pytest
from msgspec import structs

from binloupe.queries import pseudocode
from tests.support import LAUNCHERS, pages

WARNING = "Some of its code is missing."


@pytest.fixture
def short_of_code(monkeypatch, workspace):
    """The decompiler warns of every function."""
    whole = pseudocode.pseudocode

    def partial(*arguments, **options):
        return structs.replace(whole(*arguments, **options), warnings=[WARNING])

    monkeypatch.setattr(pseudocode, "pseudocode", partial)
    workspace.results.clear()
    yield
    workspace.results.clear()


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("decompile", {"target": "check_password"}),
        ("dataflow", {"kind": "paths", "target": "strcmp"}),
        ("dataflow", {"kind": "values", "target": "strcmp"}),
        ("dataflow", {"kind": "backward", "target": "check_password"}),
        ("search", {"kind": "pseudocode", "query": "system(", "function": "check_password"}),
        ("diff", {"target": "check_password"}),
    ],
)
def test_the_decompilers_warnings_reach_whatever_reads_pseudocode(
    ask, sample, short_of_code, tool, arguments
):
    other = {"new": str(sample.unstripped)} if tool == "diff" else {}
    found = ask(tool, sample.unstripped, **arguments, **other)
    assert (found["status"], found["warnings"].count(f"check_password: {WARNING}")) == ("partial", 1)


def test_they_are_on_every_page_and_leave_it_room(ask, sample, short_of_code):
    def search(**more):
        return ask(
            "search", sample.unstripped, paged=True, kind="pseudocode", query=";", max_chars=2000, **more
        )

    found = pages(search)
    assert len(found) > 2 and all(any(WARNING in text for text in page["warnings"]) for page in found)
    assert "more warnings are about" in found[-1]["warnings"][-1]
    assert all(len(str(page)) < 2200 for page in found)


def test_what_the_index_lacks_shows_in_every_answer_but_an_edits(ask, tmp_path):
    whole = LAUNCHERS / "t64.exe"
    (cut := tmp_path / "cut.exe").write_bytes(whole.read_bytes()[:0x13000])
    for tool, arguments in [("xrefs", {"target": "entry"}), ("search", {"query": "no such text"})]:
        assert "cut short" in " ".join(ask(tool, cut, **arguments)["warnings"])
    assert any(text.startswith("cut.exe: ") for text in ask("diff", whole, new=str(cut))["warnings"])
    assert ask("annotate", cut, edits=[{"action": "note", "value": "cut"}])["status"] == "complete"
