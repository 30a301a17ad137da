"""Every reply fits its page, and the pages together are the whole."""

import json
from functools import partial

import pytest

from binloupe.model.errors import BinloupeError
from tests.fixtures import build_source
from tests.support import LAUNCHERS, pages

CALLERS = 10_000
LONG_TEXT = "".join(f'{n} "é" ' for n in range(4000))


@pytest.fixture(scope="module")
def crowd():
    """One function with 10,000 callers, one with 20,000 instructions, and one string longer than a page."""
    callers = "\n".join(f'".type c{n},@function\\nc{n}: call popular\\n ret\\n"' for n in range(CALLERS))
    source = f"""
        const char text[] = {json.dumps(LONG_TEXT, ensure_ascii=False)};
        int popular(void) {{ return text[0]; }}
        __asm__({callers} ".type lengthy,@function\\nlengthy:\\n.rept 20000\\n incl %eax\\n.endr\\n ret");
        int main(void) {{ return popular(); }}"""
    return build_source(source, "elf-x86-64", name="crowd", opt="-O0").unstripped


def joined(ask, tool, binary, field, **arguments):
    found = pages(partial(ask, tool, binary, paged=True), **arguments)
    limit = arguments.get("max_chars", 8000)
    assert (
        max(len(json.dumps(page, separators=(",", ":"), ensure_ascii=False).encode()) for page in found)
        < limit
    )
    assert len(found) > 1
    assert len({page["total"] for page in found}) == 1
    parts = [page[field] for page in found]
    return "".join(parts) if isinstance(parts[0], str) else [row for part in parts for row in part]


@pytest.mark.parametrize(
    ("tool", "field", "arguments", "least"),
    [
        ("xrefs", "xrefs", {"target": "popular"}, CALLERS),
        ("list_functions", "functions", {"sort": "name", "max_chars": 40_000}, CALLERS),
        ("disassemble", "code", {"target": "lengthy"}, 20_000 * 10),
        ("graph", "edges", {"target": "popular", "kind": "callers"}, CALLERS),
        ("graph", "code", {"target": "popular", "kind": "callers", "format": "dot"}, CALLERS),
        ("inspect", "symbols", {"part": "symbols"}, CALLERS),
        ("search", "matches", {"query": "call", "kind": "instruction"}, CALLERS),
        ("read_memory", "hex", {"target": "lengthy", "size": 40_000}, 80_000),
        ("read_memory", "values", {"target": "lengthy", "size": 4000, "view": "u16"}, 2000),
        ("read_memory", "text", {"target": "text", "view": "string"}, len(LONG_TEXT)),
    ],
)
def test_pages_join_to_the_whole(ask, crowd, tool, field, arguments, least):
    whole = ask(tool, crowd, **arguments)[field]
    assert len(whole) >= least
    assert joined(ask, tool, crowd, field, **arguments) == whole


def test_a_string_longer_than_a_page_comes_in_pieces(ask, crowd):
    rows = joined(ask, "list_strings", crowd, "strings", filter="3999 ")
    assert "".join(row["text"] for row in rows) == LONG_TEXT
    assert [row.get("continued", False) for row in rows] == [False] + [True] * (len(rows) - 1)
    assert ask("read_memory", crowd, target=rows[2]["addr"], view="string")["text"].startswith(
        rows[2]["text"]
    )


def test_pseudocode_pages(ask, sample):
    arguments = {"targets": ["main", "dispatch", "check_password"], "addresses": True}
    whole = ask("decompile", sample.unstripped, **arguments)
    for field in ("code", "lines"):
        assert joined(ask, "decompile", sample.unstripped, field, max_chars=2000, **arguments) == whole[field]


def test_a_search_out_of_time_gives_its_hits_and_a_cursor(ask, crowd):
    arguments = {"query": "ret", "kind": "instruction"}
    found = pages(partial(ask, "search", crowd, paged=True), time_limit=0.001, **arguments)
    assert found[0]["status"] == "partial"
    assert found[-1]["status"] == "complete"
    assert [match for page in found for match in page["matches"]] == ask("search", crowd, **arguments)[
        "matches"
    ]


def test_a_cursor_outlives_the_remembered_result(ask, workspace):
    first = ask("list_strings", LAUNCHERS / "t64.exe", paged=True)
    second = ask("list_strings", LAUNCHERS / "t64.exe", paged=True, cursor=first["next_cursor"])
    workspace.results.clear()
    assert ask("list_strings", LAUNCHERS / "t64.exe", paged=True, cursor=first["next_cursor"]) == second


def test_a_cursor_serves_only_its_own_request(ask):
    cursor = ask("list_strings", LAUNCHERS / "t64.exe", paged=True)["next_cursor"]
    for binary, arguments in [
        ("t32.exe", {"cursor": cursor}),
        ("t64.exe", {"cursor": cursor, "filter": "a"}),
        ("t64.exe", {"cursor": "x"}),
    ]:
        with pytest.raises(BinloupeError, match="cursor does not belong"):
            ask("list_strings", LAUNCHERS / binary, paged=True, **arguments)
