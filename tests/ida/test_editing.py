"""The tools that edit. Each edit has to show in the tools that read."""

import json

import pytest

from binloupe.model.errors import BinloupeError
from binloupe.queries import assembling
from tests.fixtures import build
from tests.ida.wire import Database, keys

ACCOUNT = "struct account { int id, balance; const char *owner; };"


def test_renames(own):
    argument = own.func_types(addr="bump")["lvars"][0]["name"]
    batch = {
        "func": {"addr": own.at("bump"), "name": "advance"},
        "global": [{"old": "counter", "new": "total"}, {"addr": own.at("greeting"), "name": "advance"}],
        "local": {"func_addr": "advance", "old": argument, "new": "stride"},
    }
    result = keys(own.rename(batch=batch), "func data global local summary")
    assert result["func"] == [{"addr": own.at("bump"), "old": "bump", "name": "advance"}]
    assert result["summary"] == {"total": 4, "ok": 3, "failed": 1, "stopped": False}
    assert "already names" in result["data"][1]["error"]
    assert all(word in own.code("advance") for word in ("advance", "total", "stride"))
    assert own.rename(batch={"func": {"addr": "add", "name": "plus"}, "dry_run": True})["func"][0]["dry_run"]
    assert own.one("lookup_funcs", queries="plus")["fn"] is None
    own.rename(batch={"func": {"addr": "add", "name": "advance"}, "allow_overwrite": True})
    assert own.one("lookup_funcs", queries="advance")["fn"]["addr"] == own.at("add")
    stopped = own.rename(batch={"func": [{"addr": "nothing", "name": "a"}] * 2, "stop_on_error": True})[
        "summary"
    ]
    assert (stopped["total"], stopped["stopped_at"]) == (1, "func")


def test_comments_bookmarks_and_saving(own, folder, tmp_path):
    rows = own.set_comments(items=[{"addr": "add", "comment": "sums"}, {"addr": "nothing", "comment": "x"}])
    assert rows == [{"addr": "add"}, {"addr": "nothing", "error": "Not found: 'nothing'"}]
    added = own.append_comments(items=[{"addr": "add", "comment": "twice"}] * 2)
    assert [row.get("appended") for row in added] == [True, None] and added[1]["skipped"]
    assert own.disasm(addr="add")["asm"]["lines"][0]["comments"] == ["sums\ntwice"]
    assert own.search_text(pattern="twice", include="comments")["hits"][0]["function"] == "add"
    changed = own.diff_before_after(addr="add", action="rename_func", action_args={"name": "plus"})
    assert changed["changes_detected"] and "// sums" in changed["before"] and "plus(" in changed["after"]
    assert keys(own.add_bookmark(addr="main", name="here"), "addr ea slot title prefix ok")["ok"]
    assert own.idb_save()["ok"]
    for _ in range(2):
        assert own.idb_save(path=str(folder / "saved.json"))["ok"]
    assert "idaMCP: here" in [
        edit["value"] for edit in json.loads((folder / "saved.json").read_text())["edits"]
    ]
    assert "Outside" in own.idb_save(path=str(tmp_path / "saved.json"))["error"]
    assert "not an export" in own.idb_save(path=own.server_health()["input_path"])["error"]
    assert not (tmp_path / "saved.json").exists()


def test_types(own):
    assert own.declare_type(decls=ACCOUNT) == [{"decl": ACCOUNT}]
    assert "error" in own.one("declare_type", decls="struct broken { mystery x; };")
    assert own.search_structs(filter="") == [
        {"name": "account", "size": 16, "cardinality": 3, "is_union": False, "ordinal": 1}
    ]
    inspected = own.one("type_inspect", queries={"name": "account", "include_members": True})
    assert inspected["members"][2] == {"name": "owner", "offset": "0x8", "size": 8, "type": "const char *"}
    assert own.one("set_type", edits={"addr": "deposit", "signature": "int f(account *it, int amount)"})["ok"]
    assert "it->balance" in own.code("deposit")
    uses = own.one("xrefs_to_field", queries={"struct": "account", "field": "balance"})["xrefs"]
    assert {use["fn"]["name"] for use in uses} == {"deposit", "main"}
    assert own.set_lvar_type(addr="deposit", variable="amount", type="unsigned __int32")["ok"]
    assert "unsigned" in own.func_types(addr="deposit")["prototype"] or "uint" in own.code("deposit")
    assert own.type_apply_batch(batch={"edits": ["counter:DWORD", "counter:mystery"]})["applied"] == 1
    made = own.one("make_data", items={"addr": "operations", "type": "account", "name": "first"})
    assert made == {"addr": "operations", "name": "first", "type": "account", "size": 16, "ok": True}
    assert [row["kind"] for row in own.heads(addr="first", count=5)["heads"]] == [
        "data",
        *["member"] * 3,
        "data",
    ]
    assert (
        own.one("read_struct", queries={"addr": "first"})["members"][2]["value"]
        == f"0x{own.symbols['subtract']:016X}"
    )
    assert "used by" in own.del_type(name="account")["error"]
    own.enum_upsert(queries={"name": "mode", "members": {"name": "FAST", "value": "0x10"}})
    members = [{"name": "FAST", "value": 1}, {"name": "SLOW", "value": 2}]
    assert own.one("enum_upsert", queries={"name": "mode", "members": members})["summary"] == {
        "created": 1,
        "skipped": 0,
        "conflicts": 1,
    }
    assert "FAST = 0x10" in own.one("type_query", queries={"kind": "enum"})["data"][0]["declaration"]
    struct = own.wire.rpc("resources/read", {"uri": f"ida://struct/account?database={own.id}"})
    assert json.loads(struct["result"]["contents"][0]["text"])["size"] == "0x10"
    assert own.del_type(name="mode") == {"name": "mode", "deleted": True}


def test_stack_slots_and_operands(own):
    def frame():
        return {var["offset"]: var["name"] for var in own.one("stack_frame", addrs="shout")["vars"]}

    before = frame()
    offset = min(before, key=lambda text: int(text, 16))
    assert own.one(
        "declare_stack", items={"addr": "shout", "offset": offset, "name": "line", "ty": "char[64]"}
    ) == {"addr": "shout", "name": "line"}
    assert own.rename(batch={"stack": {"func_addr": "shout", "old": "line", "new": "copy"}})["summary"]["ok"]
    assert frame()[offset] == "copy" and "copy[64]" in own.code("shout")
    own.delete_stack(items={"addr": "shout", "name": "copy"})
    assert frame() == before
    addr = own.one("find", type="immediate", targets=5381)["matches"][0]
    assert own.one("set_op_type", items={"addr": addr, "op_n": 1, "kind": "dec"})["ok"]
    assert own.heads(addr=addr)["heads"][0]["text"].endswith(", 5381")


def test_undefining_and_defining_again(own):
    function = own.one("lookup_funcs", queries="multiply")["fn"]
    addr, size = function["addr"], int(function["size"], 16)
    before = own.heads(addr=addr, count=3)["heads"]
    assert "already exists" in own.one("define_func", items={"addr": addr})["error"]
    assert own.one("undefine", items={"addr": addr, "size": size}) == {
        "addr": addr,
        "start": addr,
        "size": size,
    }
    assert (
        own.heads(addr=addr)["heads"][0].items() >= {"kind": "unknown", "text": f"db {size} dup(?)"}.items()
    )
    assert own.one("define_code", items={"addr": addr})["length"] == before[0]["size"]
    assert [row["kind"] for row in own.heads(addr=addr, count=2)["heads"]] == ["code", "unknown"]
    assert own.one("define_func", items={"addr": addr})["end"] == own.at("multiply", size)
    assert own.heads(addr=addr, count=3)["heads"] == before
    own.undefine(items={"addr": "wide_greeting"})
    assert own.heads(addr="wide_greeting")["heads"][0]["kind"] == "unknown"
    assert own.make_string(addr="wide_greeting", kind="c16") == {
        "addr": "wide_greeting",
        "ok": True,
        "size": 28,
        "text": "Wide greeting",
    }


@pytest.mark.parametrize("order", [[1], [1, 2, 3], [3, 2, 1]])
def test_code_that_is_defined_again_rejoins_its_function(own, order):
    def state():
        return own.one("lookup_funcs", queries="checksum"), own.disasm(addr="checksum"), own.code("checksum")

    before = state()
    addrs = ["0x" + before[1]["asm"]["lines"][n]["addr"] for n in order]
    for addr in sorted(addrs, reverse=True):
        assert "error" not in own.one("undefine", items={"addr": addr})
    assert own.one("lookup_funcs", queries="checksum") != before[0]
    for addr in addrs:
        assert "error" not in own.one("define_code", items={"addr": addr})
    assert state() == before


def test_patches(own):
    assert own.one("patch", patches={"addr": "greeting", "data": "41 42"}) == {"addr": "greeting", "size": 2}
    rows = own.put_int(items=[{"addr": "greeting", "ty": "u8", "value": value} for value in ("0x43", "256")])
    assert ["error" in row for row in rows] == [False, True]
    assert own.one("get_string", addrs="greeting")["value"].startswith("CB")
    before = own.read_raw(addr="main", size=16)
    for text in ("nop; bogus eax", 'nop; .ascii "x"', "nop; a: .byte 1"):
        assert "Failed to assemble" in own.one("patch_asm", items={"addr": "main", "asm": text})["error"]
    assert own.read_raw(addr="main", size=16) == before
    assert own.patch_asm(items={"addr": "main", "asm": "mov eax, 10; call bump; ret"}) == [{"addr": "main"}]
    lines = own.disasm(addr="main")["asm"]["lines"]
    assert [line["instruction"] for line in lines[:3]] == ["mov eax, 0xa", "call bump", "ret"]


def test_assembling_for_arm(wire, copy):
    db = Database(wire, copy(build("sample", "elf-arm64").unstripped))
    assert db.patch_asm(items={"addr": "add", "asm": "mov w0, #7; b bump"}) == [{"addr": "add"}]
    assert [row["text"] for row in db.heads(addr="add", count=2)["heads"]] == ["mov w0, #7", "b bump"]


def test_a_missing_assembler_names_its_extra(monkeypatch):
    monkeypatch.setattr("binloupe.model.extras.find_spec", lambda _: None)
    with pytest.raises(BinloupeError, match=r"`assembler`.*install.*keystone-engine"):
        assembling.assemble(None, 0, "nop")
