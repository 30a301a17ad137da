"""Every starter rule finds the function that was written to show it, on every system and processor."""

import shutil
import subprocess
from bisect import bisect_right

import pytest
import yaml

from binloupe.store.rules import starter_rules
from tests.fixtures import TARGETS, build
from tests.fixtures.behaviours import BEHAVIOURS, behaviours, build_behaviours, function_of

pytest.importorskip("capa")
METAS = [yaml.safe_load(content)["rule"]["meta"] for _, content in starter_rules().files]


def test_every_rule_has_a_fixture_a_severity_and_a_tag():
    assert {meta["name"] for meta in METAS} == set(BEHAVIOURS)
    assert all(any(systems) for systems in BEHAVIOURS.values())
    for meta in METAS:
        assert meta["binloupe/severity"]
        assert meta.get("att&ck") or meta.get("mbc")


@pytest.mark.parametrize("target", [*TARGETS, "elf-mips", "elf-riscv64"])
def test_each_rule_finds_its_function(ask, target):
    fixture = build_behaviours(target)
    names = {addr: name for name, addr in fixture.symbols.items()}
    starts = sorted(names)
    rows = ask("capabilities", fixture.path)["capabilities"]
    found = {
        row["name"]: {names[starts[bisect_right(starts, int(addr, 16)) - 1]] for addr in row["addrs"]}
        for row in rows
    }
    assert [rule for rule in behaviours(target) if function_of(rule) not in found.get(rule, ())] == []
    for row in rows:
        assert row["evidence"]
        if row["severity"] in ("medium", "high"):
            assert found[row["name"]] == {function_of(row["name"])}


def test_a_program_that_does_none_of_it_has_no_capabilities(ask):
    result = ask("capabilities", build("arithmetic", "elf-x86-64").path)
    assert [row["name"] for row in result["capabilities"] if row["namespace"] != "cryptography"] == []
    assert result["rule_set"].startswith("starter")


def test_triage_puts_the_worst_first_and_leads_to_it(ask):
    fixture = build_behaviours("pe-x86-64")
    result = ask("triage", fixture.path)
    first = result["findings"][0]
    assert first["severity"] == "high"
    assert int(first["addr"], 16) == fixture.symbols[function_of(first["id"])]
    assert first["addr"] in [lead["addr"] for lead in result["start_at"]]
    assert {row["name"] for row in result["capabilities"]} >= set(behaviours("pe-x86-64"))
    quick = ask("triage", fixture.path, depth="quick")
    assert "Capabilities: left out of a quick triage." in quick["not_examined"]


@pytest.mark.skipif(not shutil.which("mcs"), reason="needs mcs")
def test_dotnet_matches_are_at_methods(ask, tmp_path):
    (tmp_path / "a.cs").write_text("""class P {
        static void Main() {}
        static void Keep() {
            Microsoft.Win32.Registry.SetValue(@"HKEY_NONE\\CurrentVersion\\Run", null, null); } }""")
    subprocess.run(["mcs", "a.cs"], cwd=tmp_path, check=True, capture_output=True)
    (method,) = ask("list_functions", tmp_path / "a.exe", filter="P::Keep")["functions"]
    first = ask("capabilities", tmp_path / "a.exe")["capabilities"][0]
    assert (first["name"], first["addrs"]) == ("start at logon through a Run key", [method["addr"]])
    call = next(line for line in first["evidence"] if line.startswith("api")).split()[-1].removeprefix("0x")
    code = ask("disassemble", tmp_path / "a.exe", target=method["addr"])["code"]
    assert "SetValue" in next(line for line in code.splitlines() if call in line)
