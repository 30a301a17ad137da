"""Structs from accesses, members in the listing and in cross-references, enums, and arguments in registers."""

import json

import pytest

from binloupe.operations.annotate.exporting import export
from tests.fixtures import build, build_source

CONN = "struct conn { int id; struct conn *next; char *host; unsigned short port; int retries; long long sent; };"
IN_REGISTERS = r"""
__asm__(".intel_syntax noprefix; .text; .type odd, @function;"
        "odd: movsx ebx, byte ptr [esi]; add ebx, ecx; add ebx, [esp+4]; mov edx, ebx; ret; .att_syntax");
int odd(void);
int main(void) { return odd(); }
"""


@pytest.fixture
def editor(editing):
    return editing(build("connections", "elf-x86-64"))


def uses(editor, target, **options):
    rows = editor.ask("xrefs", target=target, **options)["xrefs"]
    names = {f"sub_{addr:x}": name for name, addr in editor.symbols.items()}
    return {(names[row["function"]], row["kind"]) for row in rows}


def instruction(editor, function, holding):
    return next(line for line in editor.listing(editor.at(function)).splitlines() if holding in line)


@pytest.mark.parametrize(
    ("target", "opt"), [("elf-x86-64", "-O2"), ("elf-x86-64", "-O0"), ("elf-arm64", "-O2")]
)
def test_a_struct_is_made_from_a_variable_and_the_functions_that_get_it(editing, target, opt):
    editor = editing(build("connections", target, opt=opt))
    before = editor.code(editor.at("connect_to"))
    editor.edit("struct", editor.at("connect_to"), "conn", variable="a1")
    types = editor.types()
    members = types.layout(types.definitions["conn"]).members
    found = {m.offset: m.size for m in members if not m.name.startswith("gap")}
    assert found == {0: 4, 16: 8, 24: 2, 28: 4, 32: 8}
    assert "struct conn *a1" in editor.code(editor.at("connect_to"))
    assert "conn.field_1c" in editor.listing(editor.at("count"))
    editor.edit("undo")
    assert editor.code(editor.at("connect_to")) == before
    assert not editor.program().annotations.has("declaration")


def test_a_struct_is_refused_with_the_cause(editor):
    at = editor.at("connect_to")
    assert "needs a variable" in editor.refused("struct", at, "conn")
    assert "fixed offset" in editor.refused("struct", at, "conn", variable="a2")
    assert "already a type" in editor.refused("struct", at, "FILE", variable="a1")
    assert "cannot be a name" in editor.refused("struct", at, "a b", variable="a1")


def test_members_show_in_the_listing_and_have_cross_references(editor):
    editor.edit("declare", value=CONN)
    editor.edit("type", editor.at("connect_to"), "int f(struct conn *conn, int port)")
    editor.edit("type", editor.at("count"), "struct conn *", variable="a2")
    editor.edit("type", editor.at("last"), "struct conn")
    editor.edit("comment", editor.at("count"), "A comment moves the lines.")
    assert instruction(editor, "connect_to", "+0x18]").endswith("; conn.port")
    assert instruction(editor, "connect_to", "+0x10]").endswith("; conn.host")
    assert "conn.id" in editor.listing(editor.at("remember"))
    wanted = {("connect_to", "write"), ("connect_to", "read"), ("count", "read"), ("remember", "write")}
    assert uses(editor, "conn.port") == uses(editor, editor.at("count"), variable=".port") == wanted
    assert uses(editor, "conn->sent", kind="write") == {("count", "write")}
    (row,) = editor.ask("xrefs", target="conn.retries")["xrefs"]
    assert "->retries =" in row["text"] and row["addr"] in instruction(editor, "count", "+0x1c]")
    with pytest.raises(Exception, match="conn has no member"):
        editor.ask("xrefs", target="conn.prot")


def test_a_local_has_cross_references(editor):
    (row,) = editor.ask("xrefs", target=editor.at("connect_to"), variable="a2")["xrefs"]
    assert row["kind"] == "read" and "field_18 = " in row["text"]
    with pytest.raises(Exception, match="has no variable"):
        editor.ask("xrefs", target=editor.at("connect_to"), variable="missing")


def test_an_enum_names_an_operand(editor):
    editor.edit("declare", value="enum access { READ = 1, WRITE = 2, APPEND = 4 }; enum few { ONE = 1 };")
    addr = instruction(editor, "remember", ", 6").split()[0]
    assert "no name for 0x6" in editor.refused("format", addr, "few", operand=1)
    for enum, names in (("access", "WRITE | APPEND"), ("signal_constants", "SIGABRT")):
        editor.edit("format", addr, enum, operand=1)
        assert names in editor.listing(editor.at("remember"))
        assert all(name in editor.code(editor.at("remember")) for name in names.split())


def test_an_enum_of_the_library_names_a_variables_values(editing):
    source = "volatile int n; __attribute__((noinline)) void f(int p) { if (p == 0x40) n++; } int main(int c) { f(c); }"
    editor = editing(build_source(source, "pe-x86-64", flags=["-w"]))
    editor.edit("type", editor.at("f"), "PAGE_PROTECTION_FLAGS", variable="a1")
    assert "PAGE_EXECUTE_READWRITE" in editor.code(editor.at("f"))


def test_arguments_and_the_result_may_be_in_named_registers(editing):
    editor = editing(build_source(IN_REGISTERS, "elf-x86"))
    at, prototype = editor.at("odd"), "int __usercall f@<edx>(int a@<ecx>, char *b@<esi>, int c)"
    editor.edit("type", at, prototype.replace("ecx", "ECX"))
    result = editor.ask("decompile", target=at)
    assert "*b" in result["code"].split("return")[1] and "in_" not in result["code"]
    assert result["functions"][0]["check"] == "agrees"
    assert [edit["value"] for edit in json.loads(export(editor.program(), "json"))["edits"]] == [prototype]
    for wrong, cause in {
        "int f(int a@<rdi>)": "x86 has no register rdi",
        "int f(int a@<esp>)": "has no register esp",
        "int f(int a@<cl>)": "cl can pass 1 bytes, and a has 4",
        "int f(int a@<ecx>, short b@<cx>)": "a and b are both in ecx",
        "void f@<eax>(void)": "no result",
        "int f(long long a@<edx:eax>)": "is not one register",
        "int count@<eax>": "can follow only",
    }.items():
        assert cause in editor.refused("type", at, wrong)
