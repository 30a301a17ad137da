"""The same keys against an IDA-style server."""

import pytest

from binloupe.tui.backends.remote import Remote
from tests.support import ask, http_server
from tests.tui.driver import running

pytestmark = pytest.mark.anyio


def remote(server, path):
    backend = Remote(f"{server.url}/mcp", None, str(path), None)
    backend.poll_seconds = 0.2
    return backend


async def test_reading_and_editing_over_the_wire(workspace, sample, own_copy):
    path = own_copy(sample.unstripped)
    with http_server("--tools", "ida") as server:
        async with running([remote(server, path)]) as t:
            await t.answer("g", "check_password")
            await t.answer("n", "verify")
            await t.answer("semicolon", "compares")
            await t.until(lambda: "verify:" in t.text and "compares" in t.text)
            await t.answer("n", "main")
            assert t.bench.prompt.input.value == "main" and t.bench.query_one("#message").display
            await t.press("escape", "tab")
            await t.shows('"open sesame"')
            for key, expected in (("space", "┌ verify"), ("backslash", "48 8d"), ("i", "strcmp")):
                await t.press(key)
                await t.shows(expected)
            await t.press("quotation_mark")
            await t.answer("slash", "granted")
            await t.press("x", "enter")
            assert t.bench.function_at(t.view.addr).cells[1] == "verify"
            await t.press("T")
            await t.until(lambda: "not available here" in t.status)
            struck = [s.text.strip() for s in t.strips()[0] if s.style.strike]
            assert struck == ["Triage", "Activity"]
    assert ask(workspace, "list_functions", path, filter="verify")["total"] == 1


async def test_a_server_without_the_extra_tools_still_lists_code(sample):
    with http_server("--tools", "ida") as server:
        backend = remote(server, sample.unstripped)
        offered = backend._ida.client.tools
        extra = (
            "heads",
            "read_raw",
            "file_regions",
            "resolve_names",
            "func_types",
            "make_string",
            "del_type",
        )
        backend._ida.client.tools = lambda: {k: v for k, v in offered().items() if k not in extra}
        async with running([backend]) as t:
            await t.answer("g", "fibonacci")
            await t.until(lambda: t.view.addr == sample.symbols["fibonacci"] and "fibonacci:" in t.text)
            await t.press("a")
            await t.until(lambda: "not available here" in t.status)
            await t.press("backslash")
            await t.until(lambda: t.view.view == "hex" and t.view.line.data)


async def test_a_lost_server_is_a_message_and_work_goes_on_when_it_is_back(sample, own_copy):
    path = own_copy(sample.unstripped)
    with http_server("--tools", "ida") as server:
        async with running([remote(server, path)]) as t:
            await t.press("n")
            server.kill()
            await t.shows("no connection")
            await t.pilot.press(*"kept", "enter")
            await t.until(lambda: "edit" not in t.bench.tasks.running)
            assert t.bench.prompt.input.value == "kept"
            with http_server("--tools", "ida", port=server.url.rpartition(":")[2]):
                await t.until(lambda: "no connection" not in t.text)
                await t.press("enter")
                await t.shows("kept:")
