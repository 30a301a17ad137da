"""The tools that read, against the source of the sample."""

import re
from itertools import pairwise

import pytest

from tests.fixtures import build, build_source
from tests.ida.wire import Database, keys
from tests.support import LAUNCHERS


def names(rows):
    return [row["name"] for row in rows]


def test_functions_in_every_short_form(db):
    whole = keys(db.one("list_funcs", queries={"count": 0}), "data next_offset")["data"]
    assert keys(whole[0], "addr name size")["size"].startswith("0x")
    assert db.one("list_funcs", queries='[{"offset": 2, "count": 3, "x": 1}]') == {
        "data": whole[2:5],
        "next_offset": 5,
    }
    assert db.one("list_funcs", queries=[])["data"] == whole
    for pattern in ("FIBO", "fib*i", "/^FIB/", "/^fib/m"):
        assert names(db.one("list_funcs", queries={"filter": pattern})["data"]) == ["fibonacci"]
    found = db.lookup_funcs(queries=f"main, {db.at('add', 1)}, nothing, counter")
    assert [row["fn"] and row["fn"]["name"] for row in found] == ["main", "add", None, None]
    assert [row["error"] for row in found] == [None, None, "Not found", "Not a function"]
    query = {"name_regex": "^(main|add)$", "sort_by": "size", "descending": True}
    assert names(db.one("func_query", queries=query)["data"]) == ["main", "add"]
    assert [row["ea"] for row in db.resolve_names(queries=["counter", "rax"])] == [db.at("counter"), None]


def test_names_imports_and_strings(db):
    assert db.one("list_globals", queries={"filter": "counter"})["data"] == [
        {"addr": db.at("counter"), "name": "counter"}
    ]
    assert "strcmp" in [
        keys(i, "addr imported_name module")["imported_name"] for i in db.imports(offset=0, count=0)["data"]
    ]
    assert len(db.one("imports_query", queries={"filter": "strncpy"})["data"]) == 1
    strings = db.one("entity_query", queries={"kind": "strings", "filter": "sesame", "fields": "text,length"})
    assert keys(strings, "kind data next_offset total error")["data"] == [
        {"kind": "string", "text": "open sesame", "length": 11}
    ]
    for kind, name, fields in (
        ("functions", "main", "size segment has_type"),
        ("globals", "counter", "size segment"),
        ("imports", "puts", "module"),
        ("names", "counter", "segment is_function is_import"),
    ):
        (row,) = db.one("entity_query", queries={"kind": kind, "regex": f"^{name}$"})["data"]
        keys(row, f"kind addr name {fields}")
    assert db.find_regex(pattern="^OPEN s")["matches"][0]["string"] == "open sesame"
    survey = db.survey_binary()
    assert survey["metadata"]["arch"] == "64" and "bump" in names(survey["interesting_functions"])
    assert {".text": "rx", ".rodata": "r"}.items() <= {
        s["name"]: s["permissions"] for s in survey["segments"]
    }.items()
    keys(db.survey_binary(detail_level="minimal"), "metadata segments entrypoints statistics")


def test_numbers_and_memory(db, wire):
    rows = wire.call(
        "int_convert", inputs=[{"text": "0x4241"}, {"text": "0xff"}, {"text": "-1", "size": 2}, "7"]
    )
    assert [row["result"]["bytes"] for row in rows] == ["41 42", "ff", "ff ff", "07" + " 00" * 7]
    assert db.one("int_convert", inputs={"text": "0x4241"})["result"]["ascii"] == "AB"
    assert db.one("get_bytes", regions={"addr": db.symbols["greeting"], "size": 2})["data"] == "0x47 0x72"
    assert db.read_raw(addr="greeting", size=2) == {"addr": "greeting", "hex": "4772", "n": 2}
    assert db.read_raw(addr="0x7000000000", size=2)["hex"] == "0000"
    assert db.one("get_int", queries={"addr": "greeting", "ty": "u16be"})["value"] == 0x4772
    found = db.get_string(addrs="greeting,wide_greeting,counter")
    assert [row["value"] for row in found] == ["Grüße aus Köln", "Wide greeting", None]
    assert [row["value"] for row in db.get_global_value(queries="counter,greeting")] == [
        "0x0",
        '"Grüße aus Köln"',
    ]
    regions = {row["name"]: row["file_off"] for row in db.file_regions()["regions"]}
    assert regions[".bss"] == -1 and regions[".text"] > 0


def test_pseudocode_and_what_is_built_on_it(db):
    result = keys(db.decompile(addr="check_password"), "addr code refs")
    assert re.search(r"strcmp.* /\*0x[0-9a-f]+\*/$", result["code"], re.M)
    assert "open sesame" in [ref.get("string") for ref in result["refs"]]
    assert "/*0x" not in db.decompile(addr="check_password", include_addresses=False)["code"]
    assert db.decompile(addr="40a0")["error"].startswith("Failed to parse address (missing 0x prefix)")
    assert any(int(var["size"], 16) >= 63 for var in db.one("stack_frame", addrs="shout")["vars"])
    assert [v["is_arg"] for v in keys(db.func_types(addr="add"), "addr name prototype lvars")["lvars"]][
        :2
    ] == [True] * 2
    (exported,) = db.export_funcs(addrs="add")["functions"]
    assert keys(exported, "addr name prototype size comments asm code xrefs")["asm"].startswith(
        "add (.text @ 0x"
    )
    assert db.export_funcs(addrs="add", format="c_header")["content"] == exported["prototype"] + ";"
    inferred = db.infer_types(addrs="add,counter")
    assert [row["method"] for row in inferred] == ["hexrays", "size_based"]
    assert db.force_recompile(items=[{"addr": "add"}, {"addr": "nothing"}])["summary"]["total"] == 1


def test_summaries(db):
    (profile,) = db.one("func_profile", queries={"addr": "checksum", "include_lists": True})["data"]
    assert 5381 in [c["decimal"] for c in profile["constants"]] and names(profile["callers"]) == ["shout"]
    batch = db.one(
        "analyze_batch", queries={"addr": "check_password", "include_disasm": True, "max_strings": 1}
    )
    analysis = batch["analysis"]
    assert (
        analysis["strings_truncated"]
        and analysis["string_ref_count"] == 4
        and not analysis["disasm"]["truncated"]
    )
    summary = db.analyze_function(addr="check_password")
    assert summary["callers"] == ["main"] and set(summary["callees"]) == {"strcmp", "puts", "die"}
    component = db.analyze_component(addrs="forward,bump,set_up")
    assert component["internal_call_graph"]["edges"] == [
        {"from": db.at("forward"), "to": db.at("bump"), "name": "bump"}
    ]
    assert names(component["shared_globals"]) == ["counter"]
    keys(db.analyze_component(addrs="add,nothing"), "error")
    blocks = db.one("basic_blocks", addrs="dispatch")["blocks"]
    assert max(len(keys(b, "start end size type successors predecessors")["successors"]) for b in blocks) == 8


def test_references(db):
    callers = db.one("xref_query", queries={"addr": "die", "direction": "to"})
    (row,) = keys(callers, "target resolved_addr direction xref_type data next_offset total error")["data"]
    assert keys(row, "direction addr from to type fn")["fn"]["name"] == "check_password"
    assert db.one("xref_query", queries={"addr": row["from"], "direction": "from"})["data"][0]["to"] == db.at(
        "die"
    )
    assert db.one("find", type="code_ref", targets="die")["matches"] == [row["from"]]
    users = db.one("xrefs_to", addrs="counter")["xrefs"]
    assert {x["fn"]["name"] for x in users} == {"set_up", "bump", "dispatch", "main"}
    assert db.one("xrefs_to", addrs="0x7000000000")["error"] == "Address not mapped: 0x7000000000"
    assert {(c["name"], c["type"]) for c in db.one("callees", addrs="greet")["callees"]} == {
        ("puts", "external"),
        ("wide_length", "internal"),
    }
    graph = db.one("callgraph", roots="main")
    assert {n["name"]: n["depth"] for n in graph["nodes"]}["checksum"] == 2
    assert db.one("callgraph", roots="main", max_nodes=3)["limit_reason"] == "nodes"
    traced = db.trace_data_flow(addr="greeting", direction="backward", max_depth=2)
    assert [node["func"] for node in traced["nodes"]][:2] == [None, "greet"]


def test_searches(db):
    assert db.one("find_bytes", patterns="47 72 ?? BC")["matches"] == [db.at("greeting")]
    every = db.one("find_bytes", patterns="C3")["matches"]
    second = db.one("find_bytes", patterns="C3", limit=2, offset=2)
    assert (second["matches"], second["cursor"]) == (every[2:4], {"next": 4})
    assert db.one("find", type="string", targets="%d, counter")["count"] == 1
    seeds = db.one("find", type="immediate", targets=5381)["matches"]
    found = db.one("insn_query", queries={"func": "checksum", "mnem": "mov", "op1": "0x1505"})
    assert seeds and [match["addr"] for match in found["matches"]] == seeds
    assert "Scope" in db.one("insn_query", queries={"mnem": "mov"})["error"]
    first = db.search_text(pattern="CALL puts", limit=1)
    rest = db.search_text(pattern="call puts", start=first["cursor"]["next"])
    assert first["hits"] + rest["hits"] == db.search_text(pattern=r"call\s+puts", regex=True)["hits"]


def test_signatures_find_their_place(db):
    made = [
        db.one("make_signature", addrs="bump"),
        db.one("make_signature_for_function", addrs=db.at("bump", 1), format="x64dbg"),
        db.make_signature_for_range(start="bump", end=db.at("bump", 16)),
    ]
    assert "? ? ? ?" in made[2]["signature"] and made[2]["unique"]
    for row in made:
        assert db.one("find_bytes", patterns=row["signature"])["matches"] == [db.at("bump")]
    (site,) = db.one("find_xref_signatures", addrs="die")["signatures"]
    assert db.one("find_bytes", patterns=site["signature"])["matches"] == [site["xref_addr"]]
    assert db.wire.hard_error("make_signature", database=db.id, addrs="bump", format="x").startswith(
        "Invalid params"
    )


@pytest.mark.parametrize("target", ["elf-x86-64", "t32.exe", "t64-arm.exe"])
def test_the_listing_covers_every_byte_once(wire, copy, target):
    db = Database(wire, copy(LAUNCHERS / target if "." in target else build("sample", target).path))
    for segment in db.survey_binary(detail_level="minimal")["segments"]:
        rows, cursor = [], {"next": segment["start"]}
        while "next" in cursor:
            page = db.heads(addr=cursor["next"], count=2000)
            rows, cursor = rows + page["heads"], page["cursor"]
        edges = [*(int(row["ea"], 16) for row in rows), int(segment["end"], 16)]
        assert [b - a for a, b in pairwise(edges)] == [row["size"] for row in rows]
        assert rows[0]["ea"] == segment["start"]
        middle = len(rows) // 2
        assert db.heads(addr=segment["start"], offset=middle, count=9)["heads"] == rows[middle : middle + 9]
        assert db.heads(addr=rows[middle]["ea"], back=True, count=40)["heads"] == rows[:middle][-40:]


def test_a_function_reads_the_same_in_heads_and_disasm(db):
    function = db.one("lookup_funcs", queries=["dispatch"])["fn"]
    end = hex(int(function["addr"], 16) + int(function["size"], 16))
    rows = db.heads(addr="dispatch", end=end)["heads"]
    first = db.disasm(addr="dispatch", max_instructions=1, include_total=True)
    assert (first["total_instructions"], first["cursor"]) == (len(rows), {"next": 1})
    assert [f"0x{line['addr']}" for line in db.disasm(addr="dispatch")["asm"]["lines"]] == [
        r["ea"] for r in rows
    ]
    marked = db.heads(addr="dispatch", end=end, annotate=True)["heads"]
    assert [row["kind"] for row in marked[:4] + marked[-2:]] == [
        "sep",
        "sep",
        "funchdr",
        "code",
        "funchdr",
        "sep",
    ]
    assert marked[2]["text"] == "dispatch proc" and marked[3]["name"] is None
    label = next(row["text"] for row in marked if row["kind"] == "label")[:-1]
    assert db.one("resolve_names", queries=[label])["ea"] == label.replace("loc_", "0x")
    assert [r["text"] for r in db.heads(addr="operations", count=3)["heads"]] == [
        "dq add",
        "dq subtract",
        "dq multiply",
    ]
    assert db.disasm(addr="0x7000000000")["error"] == "No segment found"


def test_large_results_are_whole_and_text_is_harmless(wire, copy):
    source = r"""int puts(const char *);
        int main(void) { __asm__ volatile(".rept 6000\nincl %%eax\n.endr" ::: "eax"); return puts("hello there"); }"""
    db = Database(wire, copy(build_source(source, "elf-x86-64", name="long").unstripped))
    lines = db.disasm(addr="main", max_instructions=0)["asm"]["lines"]
    assert sum(line["instruction"] == "inc eax" for line in lines) == 6000
    assert db.disasm(addr="main", offset=5000, max_instructions=7)["asm"]["lines"] == lines[5000:5007]
    addr = db.find_regex(pattern="hello there")["matches"][0]["addr"]
    db.patch(patches={"addr": addr, "data": "\x1b[\u2028\x85".encode().hex()})
    assert db.make_string(addr=addr)["text"] == r"\x1b[\u2028\u0085here"


def test_a_jump_refers_to_its_label(db):
    lines = db.disasm(addr="checksum")["asm"]["lines"]
    labels = {line["label"]: f"0x{line['addr']}" for line in lines if "label" in line}
    jumps = [line for line in lines if line["instruction"].startswith("j")]
    assert jumps
    for line in jumps:
        name = line["instruction"].split()[-1]
        assert line["refs"] == [{"addr": labels[name], "name": name}]


def test_main_is_an_entry_point_of_a_stripped_program(wire, copy, sample):
    points = Database(wire, copy(sample.path)).survey_binary()["entrypoints"]
    assert {point["name"]: point["addr"] for point in points}["main"] == hex(sample.symbols["main"])


def test_what_cannot_be_answered_is_an_error(db):
    assert "out of range" in db.one("find", type="immediate", targets=hex(1 << 64))["error"]
    assert "Empty" in db.analyze_component(addrs=[])["error"]
