"""Moving about, through the keyboard and the mouse."""

from itertools import pairwise

import psutil
import pytest

from binloupe.workspace.workspace import Workspace
from tests.fixtures import build_source
from tests.support import LAUNCHERS, ask, slow_program, task_workers, until
from tests.tui.driver import local

pytestmark = pytest.mark.anyio
T64 = LAUNCHERS / "t64.exe"


async def test_each_view_of_a_real_program_at_80_by_24(workspace, snapshot):
    async with local(workspace, T64, size=(80, 24)) as t:
        await t.answer("g", "0x140001480")
        snapshot("listing", t.text)
        for name, key in (("graph", "space"), ("hex", "backslash"), ("imports", "i"), ("help", "f1")):
            await t.press(key)
            snapshot(name, t.text)
        await t.press("escape", "quotation_mark")
        await t.answer("slash", "shebang")
        snapshot("strings", t.text)


async def test_back_returns_to_the_exact_place(workspace, sample):
    async with local(workspace, sample.unstripped) as t:
        assert t.view.addr == sample.symbols["main"]
        await t.answer("slash", "check_password")
        await t.press("l", "l")
        before = t.text, t.view.place()
        await t.press("enter")
        assert t.view.addr == sample.symbols["check_password"]
        await t.answer("g", "fibonacci")
        await t.press("space", "J", "escape", "escape")
        assert (t.text, t.view.place()) == before
        await t.press("ctrl+f")
        assert t.view.addr == sample.symbols["check_password"]


async def test_pseudocode_follows_calls_and_shares_its_cursor_with_the_listing(workspace, sample):
    async with local(workspace, sample.unstripped) as t:
        await t.answer("g", "check_password")
        await t.press("f5")
        await t.shows('"open sesame"')
        await t.answer("slash", "strcmp")
        await t.press("s")
        listing = t.bench.navigator.listing
        assert "call" in listing.line.text and "strcmp" in listing.line.text
        await t.press("tab")
        await t.answer("slash", "die")
        assert "die(" in t.bench.navigator.pseudocode.line.text
        await t.press("tab", "s")
        await t.answer("slash", "die")
        await t.press("enter")
        assert (t.view.view, t.view.function) == ("pseudocode", sample.symbols["die"])


async def test_references_symbols_and_the_function_list_lead_to_code(workspace, sample):
    async with local(workspace, sample.unstripped) as t:
        await t.press("ctrl+n")
        await t.type("chkpas")
        await t.press("enter")
        assert t.view.addr == sample.symbols["check_password"]
        await t.press("x", "enter")
        (call,) = ask(workspace, "xrefs", sample.unstripped, target="check_password")["xrefs"]
        assert hex(t.view.addr) == call["addr"]
        await t.press("ctrl+b")
        await t.answer("slash", "fibo")
        assert [row.cells[1] for row in t.bench.functions.shown] == ["fibonacci"]
        await t.press("enter")
        assert t.view.addr == sample.symbols["fibonacci"]


async def test_the_graph_has_every_block_and_colours_its_edges(workspace, sample):
    async with local(workspace, sample.unstripped) as t:
        await t.answer("g", "dispatch")
        await t.press("space")
        blocks = len(ask(workspace, "graph", sample.unstripped, target="dispatch")["nodes"])
        assert sum(line.text.count("┌ ") for line in t.view.lines) == blocks > 8
        assert {"taken", "not-taken", "case"} <= {p.kind for line in t.view.lines for p in line.pieces}
        seen = set()
        for _ in range(blocks):
            await t.press("w")
            seen.add(t.view.addr)
        assert len(seen) == blocks
        await t.press("z", "z", "m", "pagedown", "G", "z", "0")
        assert t.view.addr == sample.symbols["dispatch"]


async def test_the_listing_scrolls_without_a_gap_and_holds_only_a_window(workspace):
    source = "volatile int v; int main(void) { " + "".join(f"v = {n};" for n in range(2000)) + " }"
    async with local(workspace, build_source(source, "elf-x86-64").path, size=(80, 150)) as t:
        start = t.view.addr
        for _ in range(12):
            await t.press("pagedown")
            addrs = [(line.addr, line.end) for line in t.view.lines if line.data is not None]
            assert all(a[1] == b[0] for a, b in pairwise(addrs[300:-200]))
        assert len(t.view.lines) < 1500 and t.view.lines[0].addr > start
        await t.press(*["pageup"] * 12)
        assert t.view.addr == start
        await t.answer("slash", "0x7cf")
        assert "0x7cf" in t.view.line.text


async def test_triage_findings_jump_to_the_code(workspace):
    async with local(workspace, T64) as t:
        await t.press("T")
        await t.until(lambda: "Entropy" in t.text and "▆" in t.text)
        await t.answer("slash", "start a program (process creation)")
        await t.press("enter")
        assert (t.view.view, t.view.addr) == ("listing", 0x140001728)


async def test_the_mouse_and_the_palette(workspace, sample):
    async with local(workspace, sample.unstripped) as t:
        row = [row.cells[1] for row in t.bench.functions.shown].index("bump")
        await t.pilot.double_click("#functions", offset=(15, row + 1))
        await t.settle()
        assert t.view.addr == sample.symbols["bump"]
        await t.pilot.click("#top", offset=(t.text.index("Hex"), 0))
        await t.settle()
        assert t.view.view == "hex"
        await t.press("ctrl+p")
        await t.type("Imports and")
        await t.shows("Imports and exports")
        await t.press("enter")
        await t.until(lambda: t.view.view == "linkage")
        await t.answer("slash", "strcmp")
        await t.press("ctrl+y")
        assert t.app.clipboard.endswith("strcmp")


async def test_several_binaries_each_keep_their_place(workspace, sample):
    async with local(workspace, sample.unstripped) as t:
        await t.answer("g", "bump")
        await t.press("ctrl+o")
        t.app.screen.query_one("Input").value = str(T64)
        await t.press("enter")
        await t.shows("t64.exe PE x86-64")
        await t.press("ctrl+o", "enter")
        assert t.view.addr == sample.symbols["bump"]
        await t.answer("f2", "shebang")
        await t.until(lambda: "t64.exe" in t.text and "shebang" in t.view.line.text)


async def test_slow_work_shows_progress_leaves_the_keys_alive_and_is_cancelled(workspace):
    program = slow_program()
    async with local(workspace, program.unstripped) as t:
        await t.answer("g", "tangle")
        await t.pilot.press("tab")
        await t.shows("Decompiling")
        await t.until(lambda: task_workers(psutil.Process(), "decompiler"))
        await t.pilot.press("j")
        assert t.view.addr > program.symbols["tangle"]
        await t.press("escape")
        await t.until(lambda: "Cancelled" in t.status and t.view.view == "listing")
        until(lambda: not task_workers(psutil.Process(), "decompiler"))


async def test_a_failed_decompilation_falls_back_to_the_listing_and_says_why(fresh_home, monkeypatch):
    monkeypatch.setenv("BINLOUPE_DECOMPILE_SECONDS", "1")
    program = slow_program()
    with Workspace() as workspace:
        async with local(workspace, program.unstripped) as t:
            await t.answer("g", "tangle")
            await t.press("f5")
            await t.until(lambda: t.view.view == "listing" and "took more than 1 s" in t.text)


async def test_bad_targets_are_messages_and_keep_what_was_typed(workspace, sample):
    async with local(workspace, sample.unstripped) as t:
        await t.answer("g", "fibonaci")
        await t.until(
            lambda: "Did you mean fibonacci?" in t.text and t.bench.prompt.input.value == "fibonaci"
        )
        await t.press("escape")
        await t.answer("g", "0x99999999")
        await t.shows("not mapped")


@pytest.mark.parametrize("look", ["dark", "light", "no colour"])
async def test_the_cursor_and_the_text_stand_out_in_every_look(workspace, sample, look, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    if look == "no colour":
        monkeypatch.setenv("NO_COLOR", "1")
    async with local(workspace, sample.unstripped, theme="light" if look == "light" else "dark") as t:
        styles = [s.style for strip in t.strips() for s in strip if s.text.strip()]
        assert any(style.reverse for style in styles)
        if look == "no colour":
            assert all(not color or color.is_default for s in styles for color in (s.color, s.bgcolor))
        else:
            gaps = [sum(s.color.triplet) - sum(s.bgcolor.triplet) for s in styles if s.color and s.bgcolor]
            assert sum(gap > 0 for gap in gaps) / len(gaps) == pytest.approx(int(look == "dark"), abs=0.05)
