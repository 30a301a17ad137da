"""Pointers that are filled by GetProcAddress, dlsym or a hash."""

import pytest

from binloupe.queries.reader import Reader
from binloupe.workers.control import Control
from tests.fixtures import build, build_source

THROUGH_A_REGISTER = r"""
__asm__(".intel_syntax noprefix; .lcomm table, 64; .section .rodata; one: .asciz \"puts\"; two: .asciz \"atoi\"; .text;"
    ".type fill, @function; fill: push rbx; lea rbx, [rip+table];"
    "xor edi, edi; lea rsi, [rip+one]; call dlsym@PLT; mov [rbx+16], rax;"
    "xor edi, edi; lea rsi, [rip+two]; call dlsym@PLT; mov [rbx+24], rax; pop rbx; ret;"
    ".type spoil, @function; spoil: lea rax, [rip+table]; mov [rax+24], rdi; ret;"
    ".type use, @function; use: push rbx; lea rbx, [rip+table]; call [rbx+16]; call [rbx+24]; pop rbx; ret;"
    ".att_syntax");
void fill(void), spoil(void *), use(void *);
int main(int count, char **words) { fill(); spoil(words); use(words); return 0; }
"""

BUILDS = [
    ("elf-x86-64", "-O2"),
    ("elf-x86-64", "-O0"),
    ("pe-x86", "-O2"),
    ("pe-x86-64", "-O2"),
    ("elf-arm64", "-O2"),
]


def inferred(workspace, path):
    reader = Reader(workspace, Control(), workspace.binary(str(path), Control()))
    return {each.addr: each.api for each in reader.names.pointers.all}


@pytest.fixture
def windows(editing):
    return editing(build("resolving", "pe-x86-64"))


@pytest.mark.parametrize(("target", "opt"), BUILDS)
def test_only_a_pointer_that_holds_one_api_is_named(workspace, editing, target, opt):
    fixture = build("resolving", target, opt=opt)
    at, word = fixture.symbols, 4 if target == "pe-x86" else 8
    wanted = {
        at["direct"]: "system",
        at["from_outside"]: "getenv",
        at["wrapped"]: "puts",
        at["passed"]: "atoi",
    }
    wanted |= {at["table"] + word: "remove", at["table"] + 2 * word: "printf"}
    if target.startswith("pe"):
        wanted |= {
            at["hashed_mutex"]: "CreateMutexW",
            at["hashed_sleep"]: "Sleep",
            at["hashed_ticks"]: "GetTickCount",
        }
    assert inferred(workspace, fixture.path) == wanted

    editor = editing(fixture)
    assert 'getenv("HARMLESS_COMMAND")' in editor.code(editor.at("run"))
    (call,) = editor.ask("xrefs", target="system", kind="call")["xrefs"]
    assert call["function"] == f"sub_{at['run']:x}"
    assert "filled from " in call["text"]
    (path,) = editor.ask("dataflow", kind="paths", target="system")["paths"]
    assert (path["source"], path["sink"]) == ("getenv", "system")


def test_a_hash_names_a_pointer_everywhere(windows, tmp_path):
    code = windows.code(windows.at("once"))
    assert 'CreateMutexW(NULL, 1, L"harmless")' in code.replace("TRUE", "1").replace("(0,", "(NULL,")
    assert "filled from the hash" in code
    assert "(crc32)" in windows.listing(windows.at("once"))
    (tmp_path / "mutex.yml").write_text(
        "rule:\n  meta:\n    name: make a mutex\n    namespace: host\n    scopes: {static: function, dynamic: call}\n"
        "  features:\n    - api: CreateMutex\n"
    )
    (found,) = windows.ask("capabilities", rules=str(tmp_path))["capabilities"]
    assert found["addrs"] == [windows.at("once")]
    assert "through a pointer filled from the hash" in found["evidence"][0]


@pytest.mark.parametrize("name", ["lstrlenA", "p_lstrlenA", "g_lstrlenA", "pDeleteFileA"])
def test_the_users_name_says_what_a_pointer_holds(windows, name):
    windows.edit("rename", windows.at("chosen"), name)
    api = name.removeprefix("g_").removeprefix("p_").removeprefix("p")
    (call,) = windows.ask("xrefs", target=api, kind="call")["xrefs"]
    assert "named by the user" in call["text"]
    assert f"{api} is the pointer at {windows.at('chosen')}" in windows.code(windows.at("others"))


def test_a_table_that_is_reached_through_a_register_is_followed(editing):
    editor = editing(build_source(THROUGH_A_REGISTER, "elf-x86-64"))
    (call,) = editor.ask("xrefs", target="puts", kind="call")["xrefs"]
    assert call["function"] == f"sub_{editor.symbols['use']:x}"
    assert "puts, filled from dlsym" in editor.listing(editor.at("use"))
    assert "atoi" not in editor.listing(editor.at("use"))


def test_a_number_that_is_named_like_an_api_stays_a_number(windows):
    windows.edit("rename", windows.at("misses"), "socket")
    assert "named by the user" not in windows.code(windows.at("own"))


def test_a_program_without_look_ups_starts_no_search(editor):
    editor.code("main")
    editor.ask("xrefs", target="main")
    assert not list(editor.program().folder.rglob("*resolved*"))
