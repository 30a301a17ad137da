"""Every edit shows everywhere at once, and a refused one changes nothing."""

import re
import sqlite3
from itertools import pairwise

import pytest

from tests.fixtures import build, build_source

ACCOUNT = "struct account { int id; int balance; const char *owner; };"


def pseudocode_files(home):
    return set(home.glob("cache/programs/*/c-*"))


def test_names_show_everywhere_with_no_new_decompilation(editing, home):
    editor = editing(build("sample", "pe-x86-64"))
    for function in ("bump", "forward"):
        editor.code(editor.at(function))
    decompiled = pseudocode_files(home)
    editor.batch(
        {"action": "rename", "target": editor.at("bump"), "value": "increase"},
        {"action": "rename", "target": editor.at("counter"), "value": "hits"},
        {"action": "rename", "target": "increase", "variable": "a1", "value": "step"},
        {"action": "comment", "target": "increase", "value": "Adds to the tally.\nNever fails."},
    )
    own = editor.code("increase")
    assert own.startswith("// Adds to the tally.\n// Never fails.\n")
    assert re.search(r"increase\(.* step\)", own)
    assert "hits" in own
    assert not re.search(r"\b(a1|g_\w+|sub_\w+)\b", own)
    assert "increase(" in editor.code(editor.at("forward"))
    assert pseudocode_files(home) == decompiled
    assert "jmp increase" in editor.listing(editor.at("forward"))
    assert "[hits]" in editor.listing("increase")
    assert "increase" in {row["function"] for row in editor.ask("xrefs", target="hits")["xrefs"]}
    assert editor.ask("list_functions", filter="increase")["total"] == 1
    assert editor.ask("search", query="jmp increase", kind="instruction")["total"] == 1
    assert editor.ask("search", query="tally")["matches"][0]["where"] == "increase"
    assert editor.ask("search", query="hits", kind="pseudocode", function="increase")["total"]
    editor.edit("rename", "increase", "")
    assert f"jmp sub_{editor.symbols['bump']:x}" in editor.listing(editor.at("forward"))


def test_comments_and_labels_stay_with_their_instruction(editor):
    (call,) = editor.ask("xrefs", target="strcmp", kind="call")["xrefs"]
    editor.edit("comment", call["addr"], "the real test")
    editor.edit("rename", call["addr"], "compare")
    (line,) = (line for line in editor.code("compare").splitlines() if "the real test" in line)
    assert "strcmp(" in line
    assert re.search(r"compare:\n.*call strcmp +; the real test", editor.listing(call["function"]))
    assert "middle of an instruction" in editor.refused("rename", hex(int(call["addr"], 16) + 1), "inside")


def test_an_import_is_renamed_with_its_stub(editor):
    editor.edit("rename", "strcmp", "differs")
    assert "differs(" in editor.code(editor.at("check_password"))
    assert "call differs" in editor.listing(editor.at("check_password"))


def test_bookmarks_notes_and_operand_formats(editor):
    editor.edit("bookmark", "main", "start here")
    editor.edit("note", "", "first")
    editor.edit("note", "", "second")
    (constant, *_) = editor.ask("search", query="5381", kind="constant")["matches"]
    editor.edit("format", constant["addr"], "dec", operand=1)
    assert ", 5381" in editor.listing(constant["addr"], count=1)
    rows = editor.ask("inspect", part="annotations")["annotations"]
    assert [(row["kind"], row["value"]) for row in rows] == [
        ("note", "first"),
        ("note", "second"),
        ("bookmark", "start here"),
        ("operand", "dec"),
    ]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("rename", "add", "bump"), "duplicate_name: bump already names"),
        (("rename", "add", "strcmp"), "duplicate_name"),
        (("rename", "add", "two words"), "bad_name"),
        (("rename", "add", "while"), "bad_name"),
        (("rename", "add", "sub_1f00"), "stands for another address"),
        (("rename", "add", None), "needs a value"),
        (("rename", "nobody", "x"), "unknown_target"),
        (("comment", "0xdead0000", "x"), "unmapped"),
        (("declare", "", "struct good { int a; }; struct bad { widget b; };"), "widget is not a known type"),
        (("declare", "", "struct good { int a; }; struct loop { struct loop b; };"), "contains itself"),
        (("type", "add", "int (struct absent a)"), "The size of absent is not known"),
        (("type", "add", "int"), "add is code"),
        (("type", "counter", "int f(void)"), "No function starts"),
        (("patch", "add", "9"), "is not a patch"),
        (("patch", "counter", "90"), "does not have 1 bytes"),
        (("define", "add", "poem"), "Cannot define"),
        (("undo", "", None), "nothing to undo"),
    ],
)
def test_refusals_change_nothing(editing, sample, edit, words):
    editor = editing(sample, stripped=False)
    assert words in editor.refused(*edit)
    assert editor.ask("inspect", part="types")["types"] == []


def test_a_batch_has_a_result_for_each_item(editor):
    edits = [{"action": "rename", "target": editor.at(name), "value": "same"} for name in ("add", "subtract")]
    edits.append({"action": "rename", "target": "main", "variable": "argc", "value": "argv"})
    edits.append({"action": "comment", "target": "same", "value": "kept"})
    for options in ({"atomic": True}, {"dry_run": True}):
        assert editor.batch(*edits, **options)["applied"] == 0
        assert editor.ask("inspect", part="history")["history"] == []
    result = editor.batch(*edits)
    assert [outcome.get("entry") for outcome in result["results"]] == [1, None, None, 2]
    assert (result["status"], result["applied"], result["failed"]) == ("partial", 2, 2)


def test_undo_and_history(editor):
    def name():
        return editor.ask("disassemble", target=editor.at("add"))["name"]

    editor.edit("rename", editor.at("add"), "first")
    editor.batch(
        {"action": "rename", "target": "first", "value": "second"},
        {"action": "comment", "target": "second", "value": "c"},
    )
    assert "has been changed since" in editor.refused("undo", value="1")
    assert editor.edit("undo")["summary"] == "undid 2 edits"
    assert (name(), "; c" in editor.listing("first")) == ("first", False)
    undone = editor.edit("undo")["entry"]
    assert name().startswith("sub_")
    editor.edit("rename", editor.at("subtract"), "first")
    assert "duplicate_name" in editor.refused("undo", value=undone)
    editor.edit("undo")
    editor.edit("undo", value=undone)
    assert name() == "first"
    history = editor.ask("inspect", part="history")["history"]
    assert (history[-1]["summary"], history[-1].get("undone")) == (
        f"renamed sub_{editor.symbols['add']:x} to first",
        None,
    )


@pytest.mark.parametrize("target", ["elf-x86-64", "pe-x86", "macho-arm64"])
def test_a_prototype_shapes_the_function_and_its_callers(editing, target):
    editor = editing(build("sample", target))
    deposit = editor.at("deposit")
    editor.edit("rename", deposit, "money", variable="a2")
    editor.edit("declare", value=ACCOUNT)
    editor.edit("type", deposit, "DWORD deposit(struct account *who, int)")
    code = editor.code(deposit)
    assert re.match(r"DWORD (__cdecl )?sub_\w+\((struct )?account \*who, int money\)", code)
    assert all(f"who->{member}" in code for member in ("id", "balance", "owner"))
    editor.edit("declare", value=ACCOUNT.replace("balance", "funds"))
    assert "who->funds" in editor.code(deposit)
    assert "is used by" in editor.refused("declare", "account", "")
    editor.edit("type", editor.at("bump"), "int f(int, int)")
    assert re.search(rf"sub_{editor.symbols['bump']:x}\(.+, .+\)", editor.code(editor.at("forward")))


def test_a_local_keeps_its_name_when_it_is_decompiled_again(editor):
    shout = editor.at("shout")
    buffer = re.search(r"strncpy\(&?(\w+),", editor.code(shout))[1]
    editor.edit("rename", shout, "line", variable=buffer)
    editor.edit("type", shout, "BYTE[64]", variable="line")
    editor.edit("type", shout, "unsigned shout(LPCSTR text)")
    code = editor.code(shout)
    assert "BYTE line[64];" in code
    assert "strncpy(line, text, 63)" in code


def test_typed_data(editing):
    editor = editing(build("sample", "pe-x86-64"))
    editor.edit("declare", value="struct table { void *plus; void *others[2]; };")
    editor.edit("type", editor.at("operations"), "table")
    editor.edit("rename", editor.at("operations"), "ops")
    (row,) = (
        row for row in editor.ask("xrefs", target=editor.at("multiply"))["xrefs"] if not row["function"]
    )
    assert row["text"] == "data in ops.others[1]"
    values = editor.ask("read_memory", target="ops", view="typed")["values"]
    assert [(v["value"], v["label"].split()[0]) for v in values] == [
        (editor.at("add"), "ops.plus"),
        (editor.at("subtract"), "ops.others[0]"),
        (editor.at("multiply"), "ops.others[1]"),
    ]
    (row,) = editor.ask("inspect", part="types")["types"]
    assert (row["size"], "others[2]; /* 0x8 */" in row["definition"]) == (24, True)


RECORDS = """
    enum state { IDLE, BUSY = 7 };
    struct item { struct item *next; enum state state; short marks[6]; struct { int x, y; } at; char name[8]; };"""


@pytest.mark.parametrize("target", ["pe-x86", "pe-x86-64", "macho-arm64"])
def test_members_read_as_they_were_written(editing, target):
    source = f"""{RECORDS}
        int puts(const char *);
        struct item first;
        #define KEEP __attribute__((noinline))
        KEEP int mark(struct item *p, long long i) {{ p->state = BUSY; puts(p->name); return p->next->at.y; }}
        KEEP int peek(struct item *p, unsigned long i) {{ return p->marks[i]; }}
        KEEP int global(void) {{ return first.at.y + first.marks[2]; }}
        KEEP int local(int n) {{ struct item own; own.at.x = n; own.next = 0; return mark(&own, 0) + 1; }}
        int main(int n, char **v) {{ first.at.y = first.marks[2] = n;
            return local(n) + global() + peek(&first, n); }}"""
    editor = editing(build_source(source, target))
    editor.edit("declare", value=RECORDS)
    editor.edit("type", editor.at("mark"), "int f(item *p, long long i)")
    editor.edit("type", editor.at("peek"), "int f(item *p, size_t i)")
    editor.edit("type", editor.at("first"), "item")
    editor.edit("rename", editor.at("first"), "head")
    own = re.search(r"\(&?(var_\w+)", editor.code(editor.at("local")))[1]
    editor.edit("type", editor.at("local"), "item", variable=own)
    for function, texts in {
        "mark": ["p->state = BUSY", "puts(p->name)", "->at.y"],
        "peek": ["p->marks["],
        "global": ["head.at.y", "head.marks[2]"],
        "local": [f"item {own};", f"{own}.at.x = ", f"{own}.next = NULL", f"(&{own}"],
    }.items():
        code = editor.code(editor.at(function))
        assert [text for text in texts if text not in code] == [], code


def test_a_function_that_is_said_never_to_return_ends_its_caller(editor):
    assert "total %d" in editor.code("main")
    editor.edit("type", editor.at("check_password"), "void __noreturn f(char *)")
    assert "total %d" not in editor.code("main")


def test_patches_overlay_everything_but_the_file(editor):
    original = editor.path.read_bytes()
    (string,) = editor.ask("list_strings", filter="sesame")["strings"]
    editor.edit("patch", string["addr"], b"shut".hex(" "))
    editor.edit("patch", editor.at("add"), "b8 2a 00 00 00 c3")
    assert '"shut sesame"' in editor.code(editor.at("check_password"))
    assert "return 42" in editor.code(editor.at("add"))
    assert (
        editor.ask("search", query="shut")["total"] == editor.ask("list_strings", filter="shut")["total"] == 1
    )
    editor.edit("patch", string["addr"], "", size=2)
    assert editor.ask("read_memory", target=string["addr"], view="string")["text"] == "oput sesame"
    for _ in range(3):
        editor.edit("undo")
    assert '"open sesame"' in editor.code(editor.at("check_password"))
    assert editor.path.read_bytes() == original


def test_defining_and_undefining(editor):
    def functions():
        return {row["addr"]: row for row in editor.ask("list_functions")["functions"]}

    die, before = editor.at("die"), functions()
    editor.edit("undefine", die)
    assert set(before) - set(functions()) == {die}
    assert editor.ask("list_strings", filter="fatal")["strings"][0]["references"] == 0
    editor.edit("define", die, "code")
    editor.edit("define", die, "function")
    assert functions()[die] == before[die] | {"source": "user"}
    inner = re.findall(r"0x\w+", editor.listing(editor.at("checksum")))[-1]
    editor.edit("define", inner, "function")
    assert inner in functions()
    editor.edit("define", editor.at("greeting", 8), "string")
    assert [row["text"] for row in editor.ask("list_strings", filter="Köln")["strings"]] == ["aus Köln"]
    editor.edit("define", editor.at("greeting"), "data", size=18)
    assert editor.ask("list_strings", filter="Köln")["strings"] == []


def test_a_comment_inside_an_instruction_shows_on_its_line(editor):
    lines = editor.listing("main").splitlines()[1:]
    addrs = [int(line.split()[0], 16) for line in lines if line.startswith("  0x")]
    addr = next(a for a, following in pairwise(addrs[1:]) if following - a > 2)
    editor.edit("comment", hex(addr + 2), "in the operand")
    (line,) = (line for line in editor.listing("main").splitlines() if "in the operand" in line)
    assert line.split()[0] == hex(addr)


def test_a_local_cannot_hide_what_its_function_uses(editing, sample):
    editor = editing(sample, stripped=False)
    variable = editor.ask("dataflow", kind="facts", target="check_password")["variables"][0]["name"]
    for used in ("strcmp", "die"):
        assert "would hide" in editor.refused("rename", "check_password", used, variable=variable)
    editor.edit("rename", "check_password", "fibonacci", variable=variable)
    editor.edit("rename", "check_password", "guess", variable="fibonacci")
    assert "has a variable guess" in editor.refused("rename", "die", "guess")


def test_an_edit_says_what_it_replaced(editor):
    older = [
        {"action": "comment", "target": "main", "value": "a first guess"},
        {"action": "rename", "target": editor.at("add"), "value": "sum"},
        {"action": "type", "target": editor.at("counter"), "value": "int"},
        {"action": "patch", "target": editor.at("greeting"), "value": "01 02"},
        {"action": "note", "target": "plan", "value": "read main"},
    ]
    newer = ["what it really does", "plus", "short", "01 07", "read main"]
    assert not any("replaced" in row for row in editor.batch(*older)["results"])
    editor.batch(*(edit | {"value": value} for edit, value in zip(older, newer, strict=True)))
    assert [row.get("replaced") for row in editor.batch(*older)["results"]] == [
        'the comment "what it really does"',
        'the name "plus"',
        "the type short",
        f"the patch 07 at {editor.at('greeting', 1)}",
        None,
    ]


def test_undoing_ten_times_the_edits_takes_the_database_ten_times_the_steps(editor, monkeypatch):
    connect, steps = sqlite3.connect, []

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 100)
        return db

    def cost(count):
        editor.batch(*({"action": "note", "target": f"{count} {n}", "value": "x"} for n in range(count)))
        steps.clear()
        assert editor.edit("undo")["summary"] == f"undid {count} edits"
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    assert cost(100) * 13 > cost(1000)
