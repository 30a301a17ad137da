"""Finding, checking and reading debug files, against the source and against LLVM's readers."""

import random
import re
import shutil

import pytest

from binloupe.analysis.debug_hints import directory_of, hints_for
from binloupe.analysis.stack_slots import stack_uses
from binloupe.arch import PROCESSORS
from binloupe.formats.debug.definitions import identifier
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.types.printing import declaration
from binloupe.workers.control import Control
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.debug.builds import RECIPES, SOURCE, make, tool, true_addresses

NAMES = ("fill", "deposit", "audit", "accounts", "audited")


def opened(workspace, path):
    """The index, and the bytes of its debug file."""
    binary = workspace.open(path, LoadOptions(), Control())
    return binary.program, binary.source.debug_files[binary.program.summary.debug.file].read()


def names(ask, binary):
    return {row["name"] for row in ask("list_functions", binary)["functions"]}


@pytest.mark.parametrize("kind", RECIPES)
def test_names_types_and_locals(workspace, ask, tmp_path, kind):
    path, debug = make(kind, tmp_path)
    program, data = opened(workspace, path)
    truth = true_addresses(debug, path)
    assert {name: program.named(name)[0].addr for name in NAMES} == {name: truth[name] for name in NAMES}

    result = ask("decompile", path, target="deposit")
    assert "deposit(struct account *account, int amount)" in result["code"]
    assert "account->opened.year" in result["code"] and "FROZEN" in result["code"]
    assert result["functions"][0]["check"] == "agrees" and not result["warnings"]

    hints, _ = hints_for(program, data, directory_of(program, data), truth["audit"])
    assert declaration(hints.addresses[truth["accounts"]]).replace(" ", "") == "structaccount[4]"
    assert hints.addresses[truth["deposit"]].convention == ("stdcall" if kind in ("pdb-x86", "mingw") else "")
    # The instructions say where the locals are: no two of them have the same size.
    used = {(use.offset, use.size) for use in stack_uses(program, program.function(truth["audit"]))}
    offsets = {local.name: local.offset for local in hints.locals}
    assert {(offsets["narrow"], 2), (offsets["tiny"], 1), (offsets["label"] + 2, 1)} <= used
    if registers := PROCESSORS[program.header.arch].convention(program.header.os).integers:
        first = min((each for each in hints.locals if each.name == "rounds"), key=lambda each: each.start)
        assert (first.register, first.start) == (registers[0], truth["audit"])


@pytest.mark.parametrize("kind", ["pdb-x86-64", "build-id", "crc", "dsym"])
def test_that_of_another_build_is_a_warning(ask, tmp_path, kind):
    path, _ = make(kind, tmp_path / "one")
    _, other = make(kind, tmp_path / "other", "-O0")
    result = ask("open_binary", path=str(path), debug_file=str(other))
    assert re.fullmatch(r"The debug file .* belongs to another build\.", *result["warnings"])
    assert "debug_file" not in result and "deposit" not in names(ask, result["binary"])


def test_the_index_follows_the_debug_file_and_annotations_stay(ask, tmp_path):
    path, debug = make("pdb-x86-64", tmp_path)
    whole, entry = debug.read_bytes(), hex(true_addresses(debug, path)["main"])
    debug.unlink()
    before = ask("open_binary", path=str(path))
    ask("annotate", path, edits=[{"action": "rename", "target": entry, "value": "mine"}])
    assert not before["warnings"] and "deposit" not in names(ask, path)
    debug.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in ask("open_binary", path=str(path))["warnings"][0]
    debug.write_bytes(whole)
    after = ask("open_binary", path=str(path))
    assert (after["binary"], after["debug_file"], after["warnings"]) == (before["binary"], str(debug), [])
    assert {"deposit", "mine"} <= names(ask, path)
    debug.unlink()
    result = ask("decompile", path, target="deposit")
    assert "changed or gone" in result["warnings"][0] and "deposit(" in result["code"]


def test_a_folder_of_build_ids_on_the_command_line(ask, tmp_path):
    path, debug = make("build-id", tmp_path / "program")
    first, rest = re.search(r"Build ID: (\w\w)(\w+)", tool("readelf", "-n", path)).groups()
    (folder := tmp_path / "store" / ".build-id" / first).mkdir(parents=True)
    debug.rename(folder / f"{rest}.debug")
    assert "deposit" in support.run("functions", path, "--debug-file", tmp_path / "store").stdout
    with pytest.raises(BinloupeError, match=r"none\.debug: No such file"):
        ask("open_binary", path=str(path), debug_file=str(tmp_path / "none.debug"))


def test_a_copy_from_before_stripping_is_known_by_its_code(ask, tmp_path):
    tool("gcc", "-O1", "-Wl,--build-id=none", SOURCE, "-o", tmp_path / "whole")
    tool("strip", tmp_path / "whole", "-o", tmp_path / "bare")
    result = ask("open_binary", path=str(tmp_path / "bare"), debug_file=str(tmp_path / "whole"))
    assert "deposit" in names(ask, result["binary"])


def test_what_dwz_has_moved_to_a_shared_file(ask, tmp_path):
    for name, level in (("one", "-O1"), ("other", "-O2")):
        tool("gcc", "-g", level, SOURCE, "-o", name, cwd=tmp_path)
    tool("dwz", "-m", "common", "-M", "/usr/lib/debug/.dwz/ledger/common", "one", "other", cwd=tmp_path)
    result = ask("decompile", tmp_path / "one", target="deposit")
    assert "balance" in result["code"] and not result["warnings"]
    (tmp_path / "common").unlink()
    result = ask("decompile", tmp_path / "one", target="deposit")
    assert "balance" not in result["code"] and "dwz" in result["warnings"][0]


def test_the_path_policy_holds(tmp_path):
    path, debug = make("pdb-x86-64", tmp_path / "inside")
    outside = shutil.move(debug, tmp_path)
    debug.symlink_to(outside)
    with Workspace(policy=PathPolicy.for_server([path.parent])) as workspace:
        # The program names the place where the linker wrote it, which is now a link that leads out.
        assert "debug_file" not in support.ask(workspace, "open_binary", path=str(path))
        for named in (outside, tmp_path / "absent.pdb", tmp_path):
            with pytest.raises(BinloupeError) as refusal:
                support.ask(workspace, "open_binary", path=str(path), debug_file=str(named))
            assert refusal.value.code == Code.PATH_DENIED


@pytest.mark.parametrize("kind", ["pdb-x86", "dsym"])
def test_damage_is_reported_and_never_raised(workspace, tmp_path, kind):
    program, data = opened(workspace, make(kind, tmp_path)[0])
    addr, chance = program.named("audit")[0].addr, random.Random(1)
    filled = [position for position, byte in enumerate(data) if 0 < byte < 255]
    reported = 0
    for _ in range(100):
        damaged = bytearray(data)
        for position in chance.sample(filled, 8):
            damaged[position] = chance.randrange(256)
        reported += bool(hints_for(program, bytes(damaged), directory_of(program, bytes(damaged)), addr)[1])
    assert 0 < reported < 100


def test_cxx_classes_that_travel_by_address(ask, tmp_path):
    (tmp_path / "a.cpp").write_text("""
        struct Owner { int *held; ~Owner() { *held = 0; } };
        struct Plain { int *held; };
        int by_address(Owner owner) { return *owner.held; }
        int by_value(Plain plain) { return *plain.held; }
        int main(int count, char **) { return by_address({&count}) + by_value({&count}); }""")
    tool("g++", "-g", "-O0", "a.cpp", "-o", "a", cwd=tmp_path)
    code = ask("decompile", tmp_path / "a", targets=["by_address", "by_value"])["code"]
    assert "by_address(struct Owner *owner)" in code and "by_value(struct Plain plain)" in code


def test_a_name_cannot_carry_anything_into_c():
    assert identifier("x; } /* \x1b[31m\n") == "x_31m"
    assert [identifier(name) for name in ("int", "1st", "std::pair<int, char>")] == [
        "int_",
        "_1st",
        "std_pair_int_char",
    ]


@pytest.mark.parametrize("kind", ["pdb-x86", "build-id"])
def test_retype_and_declare_know_the_types(ask, tmp_path, kind):
    path, _ = make(kind, tmp_path, "-O1 -fno-builtin")

    def edit(**fields):
        return ask("annotate", path, edits=[fields])["results"][0]

    def sizes():
        return {row["name"]: row["size"] for row in ask("inspect", path, part="types")["types"]}

    assert edit(action="type", target="fill", variable="text", value="struct account *")["ok"]
    assert sizes()["account"] == (20 if kind == "pdb-x86" else 24)
    assert edit(action="undo")["ok"] and not sizes()
    assert edit(action="declare", value="struct span { date first, last; enum state state; };")["ok"]
    assert sizes() == {"span": 12, "date": 4, "state": 4}
    assert edit(action="undo")["ok"]
    assert (
        "ledger is not a known type"
        in edit(action="type", target="audited", value="ledger")["error"]["message"]
    )
