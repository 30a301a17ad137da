"""Each way of reading a program, against what its source says."""

import re
import shutil
import subprocess

import pytest

from binloupe.model.errors import BinloupeError, Code
from tests.fixtures import TARGETS, build, build_source


def names(rows, key="name"):
    return [row[key] for row in rows]


@pytest.mark.parametrize("target", TARGETS)
def test_from_a_string_to_its_code_on_every_target(ask, target):
    fixture = build("sample", target)
    check = f"sub_{fixture.symbols['check_password']:x}"
    (string,) = ask("list_strings", fixture.path, filter="SESAME")["strings"]
    assert (string["text"], string["kind"], string["used_by"]) == ("open sesame", "ascii", [check])
    assert set(names(ask("xrefs", fixture.path, target=string["addr"])["xrefs"], "function")) == {check}
    assert set(names(ask("xrefs", fixture.path, target="strcmp", kind="call")["xrefs"], "function")) == {
        check
    }
    assert ask("read_memory", fixture.path, target=string["addr"], view="string")["text"] == "open sesame"
    listing = ask("disassemble", fixture.path, target=check)["code"]
    assert '"open sesame"' in listing
    assert "strcmp" in listing
    (path,) = ask("graph", fixture.path, target="main", kind="paths", to="strcmp")["paths"]
    assert path["names"] == ["main", check, "strcmp"]


def test_functions_filter_and_sort(ask, sample):
    def listed(**arguments):
        return ask("list_functions", sample.unstripped, **arguments)["functions"]

    assert set(names(listed(filter="CHECK"))) == {"checksum", "check_password"}
    assert names(listed(filter="d*t")) == ["deposit"]
    assert "strcmp" in names(listed(kind="thunk"))
    assert listed(filter="no such name") == []
    assert names(listed(sort="complexity", filter="d")[:1]) == ["dispatch"]
    for measure in ("size", "complexity", "references"):
        values = names(listed(sort=measure), measure)
        assert values == sorted(values, reverse=True)
        assert len(set(values)) > 2
    (die,) = listed(filter="die")
    assert (die["addr"], die["noreturn"]) == (hex(sample.symbols["die"]), True)


def test_strings_by_regex_fuzzy_and_function(ask, sample):
    def texts(**arguments):
        return names(ask("list_strings", sample.unstripped, **arguments)["strings"], "text")

    assert sorted(texts(regex=r"^case \w+")) == ["case two: %d\n", "case zero"]
    assert texts(fuzzy="acess grantd")[0] == "Access granted"
    assert set(texts(function="greet")) == {"Grüße aus Köln", "Wide greeting"}
    assert "libc.so.6" in texts()
    assert "libc.so.6" not in texts(referenced=True)
    assert min(map(len, texts(min_length=20))) >= 20
    with pytest.raises(BinloupeError, match="Bad regular expression: missing \\)"):
        texts(regex="(oops")


def test_every_form_of_target_reads_the_same_bytes(ask, sample):
    addr = sample.symbols["dispatch"]
    first = ask("read_memory", sample.unstripped, target="dispatch", size=8)
    offset = int(first["file_offset"], 16)
    assert sample.unstripped.read_bytes()[offset : offset + 8].hex() == first["hex"]
    main = sample.symbols["main"]
    for target in (
        hex(addr),
        f"sub_{addr:X}",
        f" 0X{addr:x} ",
        f"{addr:x}h",
        f"file:{offset:#x}",
        f"main-{main - addr:#x}",
        addr,
    ):
        assert ask("read_memory", sample.unstripped, target=target, size=8) == first


@pytest.mark.parametrize(
    ("tool", "target", "code", "words"),
    [
        ("decompile", "check_pasword", Code.UNKNOWN_TARGET, "Did you mean check_password"),
        ("disassemble", "mian", Code.UNKNOWN_TARGET, "Did you mean main"),
        ("read_memory", "0xdead0000", Code.UNMAPPED, "0xdead0000 is not mapped"),
        ("xrefs", "0xffffffffffffffff", Code.UNMAPPED, "is not mapped"),
        ("xrefs", "file:0x7fffffff", Code.UNMAPPED, "is not loaded"),
        ("decompile", "greeting", Code.NOT_A_FUNCTION, "not inside a function"),
    ],
)
def test_bad_targets(ask, sample, tool, target, code, words):
    with pytest.raises(BinloupeError, match=f"^sample: .*{words}") as caught:
        ask(tool, sample.unstripped, target=target)
    assert caught.value.code == code


def test_overloads_are_ambiguous_until_spelled_out(ask):
    overloads = (
        f"__attribute__((overloadable)) {t} twice({t} x) {{ return 2 * x; }}" for t in ("int", "long")
    )
    fixture = build_source(" ".join([*overloads, "int main() {}"]), "elf-x86-64", opt="-O0")
    with pytest.raises(BinloupeError, match=r"2 things are named.*_Z5twice") as caught:
        ask("disassemble", fixture.unstripped, target="twice")
    assert caught.value.code == Code.AMBIGUOUS
    result = ask("disassemble", fixture.unstripped, target="_Z5twicel")
    assert (result["addr"], result["name"]) == (hex(fixture.symbols["_Z5twicel"]), "twice")


def test_reads_writes_and_pointers(ask, sample):
    pe = build("sample", "pe-x86-64")
    uses = {(x["function"], x["kind"]) for x in ask("xrefs", pe.path, target=pe.symbols["counter"])["xrefs"]}
    assert {(f"sub_{pe.symbols['bump']:x}", "write"), ("main", "read")} <= uses
    from_data = [x for x in ask("xrefs", sample.unstripped, target="subtract")["xrefs"] if not x["function"]]
    assert names(from_data, "addr") == [hex(sample.symbols["operations"] + 8)]
    table = ask("read_memory", sample.unstripped, target="operations", view="pointers")["values"]
    assert names(table, "label") == ["add", "subtract", "multiply"]
    assert (
        ask("read_memory", sample.unstripped, target="wide_greeting", view="utf-16")["text"]
        == "Wide greeting"
    )
    assert ask("read_memory", sample.unstripped, target="counter", size=1 << 20)["status"] == "partial"


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_listing_addresses_are_objdumps(ask, sample):
    command = ["objdump", "--disassemble=dispatch", "--no-show-raw-insn", sample.unstripped]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    expected = [addr for addr, text in re.findall(r"^ +([0-9a-f]+):\t(.*)", dump, re.M) if "nop" not in text]
    code = ask("disassemble", sample.path, target=hex(sample.symbols["dispatch"] + 5))["code"]
    assert re.findall(r"^  0x([0-9a-f]+)  (?!nop)", code, re.M) == expected
    assert len(re.findall("table entry", code)) == 8


def test_search(ask, sample):
    def where(query, **arguments):
        found = ask("search", sample.unstripped, query=query, **arguments)
        assert found["status"] == "complete"
        return [place.partition("+")[0] for place in names(found["matches"], "where")]

    assert where("wide GREETING") == ["wide_greeting"]
    assert where("wide GREETING", case_sensitive=True) == []
    assert where("KÖLN") == ["greeting"]
    assert where(r"^Gr.+ln$", regex=True) == ["greeting"]
    assert (
        where("47 72 c3 b? ?? 9F", kind="bytes") == where(r"\x47\x72\xc3\xbc", kind="bytes") == ["greeting"]
    )
    assert set(where("5381", kind="constant")) == {"checksum"}
    assert "multiply" in where(r"^imul e.., e..$", kind="instruction", regex=True)
    assert where("strcmp(", kind="pseudocode", function="check_password") == ["check_password"]
    for query in ("4g", "?? ??", "123"):
        with pytest.raises(BinloupeError, match="no byte pattern"):
            where(query, kind="bytes")


def test_loops_and_dominators(ask):
    source = """volatile int sink;
        void nested(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) sink = j; }
        int main() { nested(3); }"""
    path = build_source(source, "elf-x86-64", opt="-O0").unstripped
    blocks = ask("graph", path, target="nested")
    assert sorted(names(blocks["edges"], "kind")).count("true") == 2
    loops = ask("graph", path, target="nested", kind="loops")
    headers = {node["loop"]: node["depth"] for node in loops["nodes"]}
    assert sorted(headers.values()) == [1, 2]
    assert set(names(loops["edges"], "target")) == set(headers)
    parents = {
        e["target"]: e["source"] for e in ask("graph", path, target="nested", kind="dominators")["edges"]
    }
    assert len(parents) == len(blocks["nodes"]) - 1
    outer, inner = sorted(headers, key=headers.get)
    assert parents[parents[inner]] == outer
    (end,) = (node["addr"] for node in blocks["nodes"] if node["exit"] == "return")
    assert parents[end] == outer


def test_call_graphs(ask, sample):
    def graph(**arguments):
        return ask("graph", sample.unstripped, **arguments)

    assert set(names(graph(target="check_password", kind="calls", depth=1)["nodes"])) == {
        "check_password",
        "die",
        "strcmp",
        "puts",
    }
    assert set(names(graph(target="bump", kind="callers")["nodes"])) == {
        "bump",
        "dispatch",
        "forward",
        "main",
    }
    assert graph(target="add", kind="paths", to="main")["paths"] == []
    assert {"main", "getenv", "fibonacci"} <= set(names(graph(kind="calls")["nodes"]))
    forward, bump = (hex(sample.symbols[name]) for name in ("forward", "bump"))
    assert f"n{forward} --> n{bump}" in graph(target="forward", kind="calls", format="mermaid")["code"]
    assert f'"{forward}" -> "{bump}";' in graph(target="forward", kind="calls", format="dot")["code"]


def test_several_targets_with_one_missing(ask, sample):
    result = ask("decompile", sample.unstripped, targets=["die", "nonesuch", "bump"], addresses=True)
    assert result["status"] == "partial"
    assert [f.get("error", {}).get("code") for f in result["functions"]] == [None, "unknown_target", None]
    assert "exit(3)" in result["code"]
    text = result["code"].split("\n")
    (row,) = (row for row in result["lines"] if "exit(3)" in text[row["line"] - 1])
    (call,) = (x for x in ask("xrefs", sample.unstripped, target="exit")["xrefs"] if x["function"] == "die")
    assert call["addr"] in row["addrs"]


def test_pseudocode_addresses_are_everyones(ask, sample):
    code = ask("decompile", sample.path, target=hex(sample.symbols["bump"]))["code"]
    (name,) = set(re.findall(r"g_[0-9a-f]+", code))
    assert ask("read_memory", sample.path, target=name, size=4)["addr"] == hex(sample.symbols["counter"])


def test_addresses_in_the_top_half(ask, tmp_path):
    (tmp_path / "kernel").write_bytes(
        bytes.fromhex("488d3d09000000 e801000000 c3 31c0c3") + b"high and dry\0"
    )
    binary = ask("open_binary", path=str(tmp_path / "kernel"), arch="x86_64", base="0xffffffff81000000")[
        "binary"
    ]
    assert names(ask("list_functions", binary)["functions"], "addr") == [
        "0xffffffff81000000",
        "0xffffffff8100000d",
    ]
    assert ask("list_strings", binary)["strings"][0]["used_by"] == ["sub_ffffffff81000000"]
    assert "high and dry" in ask("disassemble", binary, target="entry")["code"]


def test_arguments_as_agents_guess_them(ask, sample):
    path, wanted = str(sample.unstripped), ask("xrefs", sample.unstripped, target="counter")
    assert ask("xrefs", path=path, address="&counter") == wanted
    assert ask("transform", data="aGk=", steps="base64")["text"] == "hi"
    with pytest.raises(BinloupeError, match="unknown field `function`"):
        ask("xrefs", path, target="add", function="bump")
    with pytest.raises(BinloupeError, match="text of the string at 0x"):
        ask("xrefs", path, target="open sesame")
