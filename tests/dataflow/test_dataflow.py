"""What `flows.c` says in its source is the truth that each answer is held to."""

import re
import shutil

import pytest

from binloupe.model.errors import BinloupeError
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.fixtures import build, build_source
from tests.support import LAUNCHERS, run, slow_program


@pytest.fixture(scope="module")
def flows():
    return build("flows", "elf-x86-64").unstripped


def call_of(ask, path, callee, caller):
    return next(x["addr"] for x in ask("xrefs", path, target=callee)["xrefs"] if x.get("function") == caller)


def words(result):
    """The one telling word of each line."""
    pattern = r"mixed|rand|unrelated|other|if|putc|printf"
    return [found[0] for row in result["lines"] if (found := re.search(pattern, row["text"]))]


@pytest.mark.parametrize(
    ("target", "opt"),
    [
        ("elf-x86-64", "-O2"),
        ("elf-arm64", "-O2"),
        ("pe-x86", "-O0"),
        ("elf-mips", "-O2"),
        ("elf-ppc64le", "-O2"),
    ],
)
def test_paths_cross_callers_callees_and_globals_and_there_are_no_others(ask, target, opt):
    found = ask("dataflow", build("flows", target, opt=opt).unstripped, kind="paths")
    routes = {
        (
            path["source"].rpartition("_")[2],
            *dict.fromkeys(x["function"] for x in path["lines"]),
            path["sink"],
        )
        for path in found["paths"]
    }
    assert routes == {
        ("argv", "main", "greet", "launch", "system"),
        ("scanf", "ask", "echo", "printf"),
        ("getenv", "remember", "recall", "strcpy"),
    }
    assert found["status"] == "complete"


def test_a_path_that_is_too_deep_is_owned_up_to(ask, flows):
    found = ask("dataflow", flows, kind="paths", target="system", depth=1)
    assert (found["paths"], found["status"]) == ([], "partial") and "Raise depth" in found["warnings"][0]


def test_values_at_each_call_site(ask, flows):
    rows = ask("dataflow", flows, kind="values", target="set_level", argument=1)["values"]
    assert sorted((row.get("values", []), row.get("others", [])) for row in rows) == [
        ([], ["set by rand"]),
        (["30", "70"], []),
        (["5", "9"], []),
    ]
    (row,) = ask("dataflow", flows, kind="values", target="getenv")["values"]
    assert (row["values"], row["addr"]) == (['"FLOWS"'], call_of(ask, flows, "getenv", "remember"))


def test_slices_hold_what_matters_and_nothing_else(ask, flows):
    printing = call_of(ask, flows, "printf", "mixed")
    back = ask("dataflow", flows, kind="backward", target=printing)
    assert words(back) == ["mixed", "rand", "if", "putc", "printf"]
    assert [row.get("note") for row in back["lines"] if row["text"].startswith("if")] == ["control"]
    assert words(ask("dataflow", flows, kind="forward", target="mixed", variable="a2")) == ["mixed", "other"]
    onward = ask("dataflow", flows, kind="forward", target=call_of(ask, flows, "rand", "mixed"))
    assert words(onward) == ["rand", "printf"]
    assert words(ask("dataflow", flows, kind="definitions", target=printing)) == ["rand", "putc"]
    guarded = ask("dataflow", flows, kind="control", target="mixed")
    assert words(guarded) == ["if", "putc"]
    assert guarded["lines"][1]["depends_on"] == [guarded["lines"][0]["line"]]


def test_a_value_that_goes_round_a_loop_depends_on_itself(ask, sample):
    rows = ask("dataflow", sample.unstripped, kind="data", target="checksum")["lines"]
    (step,) = (row for row in rows if "33" in row["text"] or "32" in row["text"] or "<< 5" in row["text"])
    (start,) = (row for row in rows if "5381" in row["text"] and row["line"] in step["depends_on"])
    assert step["line"] in step["depends_on"] and start["line"] < step["line"]


def test_lines_are_those_of_decompile_with_the_users_names_and_comments(ask, flows, tmp_path):
    path = shutil.copy(flows, tmp_path / "own")
    path.write_bytes(path.read_bytes() + b"own annotations")
    edits = [
        {"action": "comment", "target": "mixed", "value": "two\nlines"},
        {"action": "rename", "target": "mixed", "variable": "a1", "value": "wanted"},
    ]
    ask("annotate", path, edits=edits)
    code = ask("decompile", path, target="mixed")["code"].splitlines()
    rows = ask("dataflow", path, kind="forward", target="mixed", variable="wanted")["lines"]
    assert [row["text"] for row in rows] == [code[row["line"] - 1].strip() for row in rows] and len(rows) > 2
    with pytest.raises(BinloupeError, match="It has: wanted, a2"):
        ask("dataflow", path, kind="forward", target="mixed", variable="a1")


def test_facts(ask, flows):
    found = ask("dataflow", flows, kind="facts", target="greet")
    assert (found["convention"], found["variables"][0]["place"]) == ("System V AMD64", "rdi")
    assert "0x80" in [row["value"] for row in found["constants"]]
    found = ask("dataflow", build("flows", "pe-x86", opt="-O0").unstripped, kind="facts", target="set_level")
    assert [found["convention"], *(v["place"] for v in found["variables"][:2])] == [
        "cdecl",
        "stack+0x4",
        "stack+0x8",
    ]


def test_a_real_programs_arguments(ask):
    rows = ask("dataflow", LAUNCHERS / "t64.exe", kind="values", target="SetInformationJobObject")["values"]
    # JobObjectExtendedLimitInformation, and the size of its structure.
    assert [row.get("values") for row in rows[1::2]] == [["9"], ["144"]] * 2


def test_the_time_limit_ends_it_with_what_there_is(fresh_home):
    # The work goes on after the answer. In the shared cache it would make `tangle` quick for other tests.
    with Workspace() as own:
        found = support.ask(
            own, "dataflow", slow_program().unstripped, kind="backward", target="tangle", time_limit=1
        )
    assert (found["status"], found["lines"]) == ("partial", []) and "Time ran out" in found["warnings"][0]


HIDDEN = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
struct three { int a, b, c; };
int *kept, asprintf(char **, const char *, ...);
void sink(int n) { putchar(n); }
void keep(int *p) { kept = p; }
void poke(void) { *kept = 42; }
void fill(struct three *p) { p->b = rand(); }
void escaped(void) { int x; keep(&x); x = 1; poke(); sink(x); }
void indexed(int n) { int a[3]; a[0] = 1; a[1] = 2; a[2] = 3; a[n] = 9; sink(a[1]); }
void member(void) { struct three t; t.a = 1; t.b = 2; t.c = 3; fill(&t); sink(t.b); }
void listed(void) { char b[32]; scanf("%31s", b); char *all[] = {"echo", b, 0}; execv("echo", all); }
void spread(char *s) { execl("echo", "echo", s, NULL); }
void made(char *s) { char *command; asprintf(&command, "echo %s", s); system(command); }
void copied(char *s) { char b[16]; sprintf(b, "%.3s %d %s", s, *s, s); puts(b); }
void option(void) { system(optarg); }
void unbounded(void) { char b[8]; scanf("%s", b); }
int main(int n, char **v) {
    escaped(); indexed(n); member(); listed(); spread(v[1]); made(v[1]); copied(v[1]); option(); unbounded();
}"""


def test_what_goes_through_a_pointer_or_a_format_is_not_missed(ask):
    path = build_source(HIDDEN, "elf-x86-64", opt="-O0", flags=["-w"]).unstripped
    rows = ask("dataflow", path, kind="values", target="sink")["values"]
    assert {row["function"]: row.get("others") for row in rows} == {
        "escaped": ["set by poke"],
        "indexed": ["read from memory"],
        "member": ["set by fill"],
    }
    found = ask("dataflow", path, kind="paths")["paths"]
    assert {(path["lines"][-1]["function"], path["argument"], path["risk"]) for path in found} == {
        ("listed", 2, "command"),
        ("spread", 3, "command"),
        ("made", 1, "command"),
        ("copied", 5, "unbounded copy"),
        ("option", 1, "command"),
        ("unbounded", 2, "unbounded copy"),
    }


def test_a_long_line_leaves_the_columns_of_values_in_line():
    done = run("dataflow", LAUNCHERS / "t64.exe", "values", "SetInformationJobObject", "--depth", "0")
    heading, *rows = done.stdout.splitlines()
    assert max(len(row[heading.index("text") :]) for row in rows) > 48
    assert {row.index("argument") for row in rows} == {heading.index("of")}
