"""Patches, checked by running the exported program and by other tools' reading of it."""

import platform
import shutil
import subprocess
import sys

import lief
import pefile
import pytest

from binloupe.model.errors import BinloupeError
from tests.fixtures import build
from tests.support import LAUNCHERS, run

pytest.importorskip("keystone")
native = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="runs a fixture"
)


@pytest.fixture
def own(tmp_path, request):
    def copy(path):
        made = shutil.copy(path, tmp_path / "program")
        made.write_bytes(made.read_bytes() + request.node.nodeid.encode())
        return made

    return copy


def instructions(ask, path, target):
    lines = (line.split() for line in ask("disassemble", path, target=target)["code"].splitlines())
    return [(words[0], " ".join(words[1:])) for words in lines if words and words[0].startswith("0x")]


def output_of(path, *arguments):
    return subprocess.run([path, *arguments], capture_output=True, text=True).stdout


@native
def test_a_patched_program_runs_as_patched_and_the_original_is_untouched(ask, sample, own, tmp_path):
    path = own(sample.unstripped)
    content, code = path.read_bytes(), instructions(ask, path, "main")
    after = next(n for n, (_, text) in enumerate(code) if "check_password" in text)
    branch = next(addr for addr, text in code[after:] if text.startswith("j"))
    call = next(addr for addr, text in instructions(ask, path, "greet") if "puts" in text)
    for arguments in (
        ("invert", branch),
        ("nop", call),
        ("assemble", "checksum", "mov eax, 1000000; ret", "--size", "7"),
        ("bytes", ask("search", path, query="denied")["matches"][0]["addr"], "44"),
    ):
        result = run("patch", path, *arguments)
        assert result.returncode == 0, result.stderr
    assert run("patch", path, "--out", tmp_path / "new").returncode == 0
    printed = output_of(tmp_path / "new", "wrong")
    assert "Denied" in printed and "Köln" not in printed and "total 100" in printed
    assert path.read_bytes() == content and "denied" in output_of(path, "wrong")


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-arm64", "elf-arm", "elf-thumb"])
def test_every_branch_inverts_to_its_opposite(ask, own, target):
    opposites = "e ne, eq ne, a be, b ae, g le, l ge, hi ls, lo hs, gt le, lt ge, z nz, s ns, mi pl"
    pairs = {frozenset(pair.split()) for pair in opposites.split(", ")}
    path, seen = own(build("sample", target).unstripped), set()
    for function in ("main", "check_password", "dispatch", "checksum"):
        for addr, _ in instructions(ask, path, function):
            try:
                (row,) = ask("patch", path, action="invert", target=addr, preview=True)["patches"]
            except BinloupeError as error:
                assert "not a conditional branch" in error.message
                continue
            (old, _, operands), (new, _, same) = row["before"].partition(" "), row["after"].partition(" ")
            stem = next(s for s in ("j", "b.", "cb", "tb", "bx", "b") if old.startswith(s))
            seen.add(frozenset(word.removeprefix(stem).removesuffix(".w") for word in (old, new)))
            assert operands == same
    assert len(seen) > 1 and seen <= pairs
    assert ask("patch", path)["patches"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"action": "assemble", "value": "movabs rax, 0x1122334455667788"}, "takes 10 bytes.*give size"),
        ({"action": "assemble", "value": "frobnicate eax"}, "Failed to assemble"),
        ({"action": "assemble", "value": '.incbin "/etc/hostname"'}, "not an instruction"),
        ({"action": "nop", "size": 2, "target": "bump"}, "inside the instruction"),
        ({"action": "assemble", "value": "mov al, 300"}, "too large"),
        ({"action": "assemble", "value": "push 0x80000000"}, "too large"),
        ({"action": "bytes", "value": "90", "size": 4}, "takes no size"),
        ({"action": "bytes", "value": "9"}, "not a patch"),
        ({"action": "flags", "value": "all"}, "not flags"),
        ({"action": "restore"}, "no patch"),
        ({"action": "undo", "target": ""}, "no patch to undo"),
        ({"action": "undo"}, "takes no target"),
    ],
)
def test_a_bad_patch_says_why_and_changes_nothing(ask, sample, arguments, cause):
    with pytest.raises(BinloupeError, match=cause):
        ask("patch", sample.unstripped, **{"target": "main"} | arguments)
    assert ask("patch", sample.unstripped)["patches"] == []


def test_undo_takes_back_the_last_patch_and_no_other_edit(ask, sample, own):
    path = own(sample.unstripped)
    ask("patch", path, action="bytes", target="greeting", value="41 42")
    ask("patch", path, action="bytes", target="greeting+1", value="43 44")
    ask("annotate", path, edits=[{"action": "rename", "target": "bump", "value": "kept"}])
    assert [row["new"] for row in ask("patch", path, action="undo")["patches"]] == ["42c3"]
    assert [row["new"] for row in ask("patch", path)["patches"]] == ["4142"]
    ask("patch", path, action="restore", target="greeting")
    assert ask("patch", path)["patches"] == [] and ask("list_functions", path, filter="kept")["total"] == 1


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-x86", "pe-x86-64", "macho-arm64"])
def test_flags_change_in_the_analysis_and_in_the_exported_headers(ask, own, tmp_path, target):
    path, name = own(build("sample", target).path), "__text" if "macho" in target else ".text"
    done = ask("patch", path, action="flags", target=name, value="rwx", out=str(tmp_path / "new"))
    assert (done["patches"][-1]["before"], done["patches"][-1]["after"]) == ("r-x", "rwx")
    assert ("signature" in "".join(done["warnings"])) == ("macho" in target)
    sections = ask("inspect", path, part="sections")["sections"]
    assert next(row["perms"] for row in sections if row["name"] == name) == "rwx"
    parsed = lief.parse(str(tmp_path / "new"))
    section = parsed.get_section(name)
    if "pe" in target:
        assert section.characteristics >> 29 == 7
    elif "elf" in target:
        assert parsed.segment_from_virtual_address(section.virtual_address).raw_flags == 7
    else:
        assert section.segment.init_protection == section.segment.max_protection == 7


def test_export_mends_the_checksum_and_overwrites_nothing(ask, own, tmp_path):
    path = own(LAUNCHERS / "t64.exe")
    with pytest.raises(BinloupeError, match="File exists"):
        ask("patch", path, action="nop", target="main", out=str(path))
    assert ask("patch", path)["patches"] == []
    ask("patch", path, action="nop", target="main", out=str(tmp_path / "new.exe"))
    written = pefile.PE(data=(tmp_path / "new.exe").read_bytes())
    assert written.OPTIONAL_HEADER.CheckSum == written.generate_checksum() != 0
    assert sorted(file.name for file in tmp_path.iterdir()) == ["new.exe", "program"]


@pytest.mark.parametrize("addr", [0x1000, 0x140001000])
def test_an_address_in_brackets_is_relative_to_the_instruction_unless_it_is_in_a_segment(addr):
    from binloupe.adapters.keystone import assemble
    from binloupe.model.image import Arch

    for text, code in {
        f"mov eax, [{addr + 0x106:#x}]": "8b0500010000",
        f"mov rcx, [{addr:#x}+7]": "488b0d00000000",
        f"add dword ptr [{addr:#x}], 1": "8305f9ffffff01",
        "mov rcx, gs:[0x60]": "65488b0c2560000000",
    }.items():
        assert assemble(Arch.X86_64, addr, [text]).hex() == code
