"""Two builds, judged by the symbols that they had before stripping."""

import shutil
import subprocess

import pytest

from binloupe.model.errors import BinloupeError
from tests.fixtures import TARGETS, build, build_source
from tests.fixtures.builder import SOURCES
from tests.support import LAUNCHERS, run

SAMPLE = (SOURCES / "sample.c").read_text(encoding="utf-8")
PADDING = """
    const char filler[5000] = "x";
    int early[700] = {1};
    KEEP int newcomer(int n) { return printf("a new string %d %s", early[n], filler + n) * 77; }
    int (*keeper)(int) = newcomer;
    __attribute__((constructor)) KEEP void keep_it(void) { if (early[3]) keeper(1); }
"""
MOVED = SAMPLE.replace("int counter;", PADDING + "int counter;")
UPDATED = (
    MOVED.replace("sum * 33", "sum * 37")
    .replace('"open sesame"', '"open barley"')
    .replace("return bump(value * 3)", "return fibonacci(value * 3)")
)


def names(rows, key, fixture):
    by_addr = {hex(addr): name for name, addr in fixture.symbols.items()}
    return [by_addr.get(row[key]) for row in rows]


@pytest.fixture(scope="module")
def builds():
    return build("sample", "elf-x86-64"), build_source(UPDATED, "elf-x86-64", name="sample")


@pytest.mark.parametrize("target", [*TARGETS, "elf-mips", "elf-riscv64", "elf-ppc"])
def test_what_only_moved_has_not_changed(ask, target):
    old, new = build("sample", target), build_source(MOVED, target, name="sample")
    assert old.symbols["main"] != new.symbols["main"] and old.symbols["counter"] != new.symbols["counter"]
    found = ask("diff", old.path, new=str(new.path))
    assert (names(found["changed"], "old_addr", old), found["removed"]) == ([], [])
    assert sorted(names(found["added"], "addr", new)) == ["keep_it", "newcomer"]
    assert {row["change"] for row in found["data"]} <= {"added"}
    same = ask("diff", old.path, new=str(new.path), part="unchanged")["unchanged"]
    assert names(same, "old_addr", old) == names(same, "new_addr", new) and len(same) > 15


def test_a_changed_number_string_and_callee_are_each_found(ask, builds):
    old, new = builds
    found = ask("diff", old.path, new=str(new.path))
    changed = dict(zip(names(found["changed"], "new_addr", new), found["changed"], strict=True))
    assert {name: row["differs"] for name, row in changed.items()} == {
        "checksum": "code",
        "check_password": "strings",
        "forward": "calls",
    }
    assert {"change": "removed", "text": "open sesame"} in found["strings"]
    assert any(row["text"].startswith(".data: ") for row in found["sections"])


def test_the_pseudocode_diff_has_only_the_lines_that_changed(builds):
    old, new = builds
    lines = run("diff", old.path, new.path, hex(old.symbols["check_password"])).stdout.splitlines()
    (removed,), (added,) = ([line for line in lines if line.startswith(sign)] for sign in "-+")
    assert "open sesame" in removed and "open barley" in added
    assert "is the same" in run("diff", old.path, new.path, "main").stdout


def test_annotations_are_carried_and_the_new_builds_own_are_kept(ask, builds, tmp_path):
    old, new = (shutil.copy(b.path, tmp_path / name) for b, name in zip(builds, ("old", "new"), strict=True))
    for path in (old, new):
        path.write_bytes(path.read_bytes() + b"own annotations")
    was, now = ({name: hex(addr) for name, addr in b.symbols.items()} for b in builds)
    call = ask("xrefs", old, target=was["die"])["xrefs"][0]["addr"]
    inside = ask("disassemble", old, target=was["checksum"])["code"].splitlines()[3].split()[0]
    edits = [
        {"action": "declare", "value": "struct account { int id; int balance; };"},
        {"action": "type", "target": was["deposit"], "value": "int f(struct account *who, int amount)"},
        {"action": "rename", "target": was["checksum"], "value": "hash_text"},
        {"action": "rename", "target": was["counter"], "value": "tally"},
        {"action": "rename", "target": was["bump"], "value": "old_idea"},
        {"action": "rename", "target": was["shout"], "variable": "a1", "value": "words"},
        {"action": "comment", "target": call, "value": "gives up"},
        {"action": "comment", "target": inside, "value": "in changed code"},
    ]
    assert ask("annotate", old, edits=edits)["failed"] == 0
    ask("annotate", new, edits=[{"action": "rename", "target": now["bump"], "value": "new_idea"}])
    found = ask("diff", old, new=str(new), carry=True)
    assert ["in changed code" in row["change"] for row in found["not_carried"]] == [True]
    assert ask("list_functions", new, filter="hash_text")["functions"][0]["addr"] == now["checksum"]
    assert "tally" in ask("decompile", new, target="new_idea")["code"]
    assert "who->balance" in ask("decompile", new, target=now["deposit"])["code"]
    assert "words" in ask("decompile", new, target=now["shout"])["code"]
    listing = ask("disassemble", new, target=now["check_password"])["code"]
    assert any("gives up" in line and "call" in line for line in listing.splitlines())


def test_two_real_builds_of_one_source_share_their_runtime(ask):
    found = ask("diff", LAUNCHERS / "t64.exe", new=str(LAUNCHERS / "w64.exe"))
    assert found["summary"]["matched"] > 200 > 8 * found["summary"]["changed"] > 0
    assert {"change": "added", "text": "WaitForInputIdle"} in found["imports"]


def test_builds_for_different_processors_are_refused(ask):
    with pytest.raises(BinloupeError, match=r"x86-64 code, and t32\.exe is x86"):
        ask("diff", LAUNCHERS / "t64.exe", new=str(LAUNCHERS / "t32.exe"))


def test_the_same_code_with_other_data_has_changed(ask):
    source = """static volatile int one = 1, two = 2;
    #define KEPT __attribute__((noinline, used))
    KEPT double scaled(double x) { return x * %s; }
    KEPT int added(int x) { return x + %s; }
    int main(int n, char **argv) { one += two++; return scaled(n) + added(n); }"""
    old, new = (
        str(build_source(source % parts, "elf-x86-64", flags=["-w"]).unstripped)
        for parts in (("1.5", "one"), ("2.5", "two"))
    )
    changed = ask("diff", old, new=new)["changed"]
    assert {row["name"]: row["differs"] for row in changed} == {"scaled": "data", "added": "data"}
    with pytest.raises(BinloupeError, match="whole file"):
        ask("diff", old, new=new, target="added", carry=True)


def test_a_pointer_that_reads_as_text_is_no_string(ask, tmp_path):
    source = """char room[1 << 16], *volatile pointer = room + %d;
    char *volatile *place(void) { return &pointer; }
    void _start(void) { for (;;) **place() = 1; }"""
    command = ["gcc", "-nostdlib", "-static", "-fno-pie", "-Wl,-Tbss=0x410000", "-xc", "-", "-o"]
    for offset in (0x4141, 0x4242):
        text, path = (source % offset).encode(), tmp_path / hex(offset)
        if not shutil.which("gcc") or subprocess.run([*command, path], input=text).returncode:
            pytest.skip("gcc cannot link statically here")
    found = ask("diff", tmp_path / "0x4141", new=str(path))
    assert (found["changed"], found["strings"]) == ([], [])


def test_an_address_whose_page_was_kept_on_the_stack_is_left_out():
    from binloupe.analysis.compare.fingerprints import _uses_of_saved_pages
    from binloupe.model.index import Instruction

    code = """adrp x0, 0x9000; stp x1, x0, [sp, #0x10]; bl 0x100; add x2, x0, #8; ldr x3, [sp, #0x18]
    ldr x4, [x3, #0x20]; ldr x3, [sp, #0x10]; ldr x4, [x3, #0x20]"""
    lines = code.replace("\n", ";").split(";")
    instructions = [Instruction(n, 4, *line.split(None, 1)) for n, line in enumerate(lines)]
    assert list(_uses_of_saved_pages(instructions)) == [5]


def test_symbols_are_carried_to_a_stripped_build(ask, builds, tmp_path):
    (new := tmp_path / "new").write_bytes(builds[1].path.read_bytes() + b"own symbols")
    assert ask("diff", builds[0].unstripped, new=str(new), carry=True)["not_carried"] == []
    rows = ask("inspect", new, part="annotations")["annotations"]
    carried = {row["value"]: int(row["addr"], 16) for row in rows}
    assert {"deposit", "counter"} <= carried.keys()
    assert "checksum" not in carried, "it has changed, and is too short to be told from others"
    assert carried == {name: builds[1].symbols.get(name) for name in carried}
