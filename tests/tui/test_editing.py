"""Edits from the keyboard, edits by others, and text that must stay text."""

import pytest

from tests.fixtures import build, build_source
from tests.support import ask, run
from tests.tui.driver import local

pytestmark = pytest.mark.anyio


async def test_names_comments_and_types_reach_the_store_and_every_view(workspace, sample, own_copy):
    path = own_copy(sample.path)
    async with local(workspace, path) as t:
        await t.answer("g", hex(sample.symbols["deposit"]))
        await t.answer("n", "pay_in")
        await t.answer("semicolon", "adds to the balance")
        await t.until(lambda: "pay_in:" in t.text and "; adds to the balance" in t.text)
        await t.until(lambda: "pay_in" in t.text_of(t.bench.functions))
        await t.press("ctrl+t")
        t.app.screen.query_one("TextArea").text = "struct account { int id; int balance; char *owner; };"
        await t.press("ctrl+s", "escape")
        await t.answer("y", "int pay_in(struct account *who, int amount)")
        await t.press("tab")
        await t.answer("slash", "amount")
        await t.answer("n", "cents")
        code = t.text_of(t.view)
        assert "who->balance" in code and "cents" in code and "amount" not in code
    assert "int cents" in run("decompile", path, "pay_in").stdout


async def test_a_struct_is_made_and_its_uses_are_listed(workspace, own_copy):
    fixture = build("connections", "elf-x86-64")
    async with local(workspace, own_copy(fixture.path)) as t:
        await t.answer("g", hex(fixture.symbols["connect_to"]))
        await t.press("tab")
        await t.answer("slash", "a1")
        await t.answer("Y", "conn")
        await t.until(lambda: "struct conn *a1" in t.text_of(t.view))
        await t.answer("slash", "a2")
        await t.press("x")
        await t.shows("References to a2 (1)")
        await t.press("escape")
        await t.answer("slash", "field_18")
        await t.press("x")
        await t.shows("References to .field_18 (3)")


async def test_taint_paths_are_listed_and_walked(workspace, own_copy):
    async with local(workspace, own_copy(build("flows", "elf-x86-64").unstripped)) as t:
        await t.press("P")
        await t.shows("argv -> system")
        await t.type("-> system")
        await t.press("enter")
        await t.shows(": return system(")
        await t.press("left_square_bracket")
        await t.shows(": int launch(")


async def test_a_refused_edit_is_a_message_and_keeps_what_was_typed(workspace, sample, own_copy):
    async with local(workspace, own_copy(sample.unstripped)) as t:
        await t.answer("n", "fibonacci")
        await t.until(lambda: "already" in t.text and t.bench.prompt.input.value == "fibonacci")
        await t.type("_2")
        await t.press("enter")
        await t.until(lambda: "fibonacci_2:" in t.text and not t.bench.prompt.display)
        await t.press("ctrl+t")
        t.app.screen.query_one("TextArea").text = "struct broken { mystery x; };"
        await t.press("ctrl+s")
        await t.until(lambda: "mystery" in t.text_of(t.app.screen.query_one("#verdict")))
        await t.press("escape", "ctrl+t")
        await t.shows("struct broken")


async def test_defining_and_undefining(workspace, sample, own_copy):
    path = own_copy(sample.path)
    async with local(workspace, path) as t:
        await t.answer("g", hex(sample.symbols["checksum"]))
        code = t.view.line.text
        await t.press("u")
        assert t.view.line.text.split()[0] == "db"
        await t.press("p")
        assert t.view.line.text == code
        await t.answer("g", hex(sample.symbols["greeting"]))
        await t.press("u", "d", "d", "d")
        assert t.view.line.text.split()[:2] == ["dd", hex(int.from_bytes("Grü".encode(), "little"))]
        await t.press("a")
        assert "Grüße aus Köln" in t.view.line.text
        await t.press("ctrl+z")
        assert t.view.line.text.split()[0] == "dd"


async def test_another_process_is_watched_and_corrected(workspace, sample, own_copy):
    path = own_copy(sample.unstripped)
    async with local(workspace, path) as t:
        await t.answer("g", "forward")
        assert run("rename", path, "bump", "wrong_guess").returncode == 0
        await t.until(lambda: "wrong_guess" in t.text_of(t.view))
        assert run("comment", path, "main", "the start").returncode == 0
        await t.press("A")
        await t.shows("the start")
        await t.press("j", "enter")
        assert t.view.addr == sample.symbols["bump"]
        await t.press("A", "U")
        await t.until(lambda: "bump:" in t.text and "(undone)" in t.text)
    assert "the start" in ask(workspace, "disassemble", path, target="main")["code"]


async def test_markup_escape_codes_and_direction_marks_stay_text(workspace, own_copy):
    planted = "[red]x[/] \x1b[2J \u202egnp.exe [@click=app.quit]y"
    literal = "".join(f"\\{byte:03o}" for byte in planted.encode())
    source = f"""#include <stdio.h>
        __attribute__((noinline)) int odd(void) __asm__("[b]\u202eodd[/b]");
        int odd(void) {{ return puts("{literal}") + 1; }}
        int main(void) {{ return odd() + 1; }}"""
    async with local(workspace, own_copy(build_source(source, "elf-x86-64").unstripped)) as t:
        screens = []
        await t.answer("slash", "odd")
        for keys in (["enter"], ["tab"], ["space"], ["x"], ["escape", "n"], ["escape", "quotation_mark"]):
            await t.press(*keys)
            screens.append(t.text)
        assert all("[b]" in screen for screen in screens)
        assert "[@click=app.quit]y" in screens[1] and "[@click=app.quit]y" in screens[-1]
        assert not [c for screen in screens for c in screen if c in "\x1b\u202e"]
