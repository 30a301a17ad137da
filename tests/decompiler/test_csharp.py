"""C# from IL. The compiler and the runtime judge whether it does the same."""

import subprocess
from pathlib import Path

import pytest

from benchmarks.csharp import decompiled, twins
from binloupe.model.errors import BinloupeError
from tests.decompiler.support import stored_assembly
from tests.support import needs

CASES = Path(__file__).parent / "cases"
pytestmark = needs("mcs")


def compiled(name, out, *flags):
    subprocess.run(["mcs", "-unsafe", "-warn:0", f"-out:{out}", *flags, CASES / name], check=True)
    return out


@pytest.mark.parametrize("flag", ["-optimize+", "-debug"])
def test_methods_that_are_compiled_again_do_the_same(tmp_path, flag):
    path = compiled("methods.cs", tmp_path / "methods.dll", "-t:library", flag)
    program = stored_assembly(path.read_bytes())
    verdicts = twins(path, program, decompiled(program))
    assert {program.name_at(addr).name: each for addr, each in verdicts.items() if each != "same"} == {}
    assert len(verdicts) >= 17


def test_members_are_read_found_and_renamed(ask, tmp_path):
    path = compiled("settings.cs", tmp_path / "settings.exe", "-optimize")
    assert "{ 191, 235, 30, 86," in ask("decompile", path, target="Settings::.cctor")["code"]
    for target in ("IsDebuggerPresent", "Settings::Port", "System.Console::WriteLine"):
        assert "Program::Main" in [row["function"] for row in ask("xrefs", path, target=target)["xrefs"]]
    assert len(ask("xrefs", path, target="System.String::Concat(object, object)")["xrefs"]) == 1
    with pytest.raises(BinloupeError, match="2 things are named"):
        ask("xrefs", path, target="System.String::Concat")
    edits = [("Program::a", "IsWatched"), ("Settings::Port", "Channel"), ("Settings", "Config")]
    ask("annotate", path, edits=[{"action": "rename", "target": old, "value": new} for old, new in edits])
    code = ask("decompile", path, target="main")["code"]
    assert all(
        text in code for text in ("if (Program.IsWatched())", "Config.Channel", "catch (IOException e")
    )
    assert ask("search", path, kind="pseudocode", query=".Append((char)")["matches"]
    (site,) = ask("emulate", path, target="Settings::Reveal", mode="sites")["sites"]
    assert site["text"] == "http://example.org"


def test_what_has_no_form_in_c_sharp_stays_as_il(ask, tmp_path):
    path = compiled("settings.cs", tmp_path / "settings.exe", "-optimize")
    # The constructor's `ldarg.0` becomes a `pop` of nothing.
    data = path.read_bytes()
    at = data.index(b"\x1e\x02\x28") + 1
    path.write_bytes(data[:at] + b"\x26" + data[at + 1 :])
    found = ask("decompile", path, target="Program::.ctor")
    assert "the stack is empty" in found["warnings"][0] and "call System.Object::.ctor" in found["code"]
