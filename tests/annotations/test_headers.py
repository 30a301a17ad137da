"""Headers as people have them. The compiler is the judge of every size and offset."""

import json
import sys
from pathlib import Path

import pytest

from binloupe.types.c_types import Named, Record
from binloupe.workspace.paths import PathPolicy
from tests.fixtures import build, build_source
from tests.support import run

HEADERS = sorted((Path(__file__).parent / "headers").glob("*.h"))
PLATFORMS = ["elf-x86-64", "elf-x86", "elf-arm", "elf-arm64", "pe-x86", "pe-x86-64", "macho-arm64"]
# What the compiler needs to be told, and binloupe does not. The second gives MinGW Microsoft's `time_t`.
PRELUDE = "#define __packed __attribute__((packed))\n#define __MINGW_USE_VC2005_COMPAT\n"
PACKING = {"pshpack1.h": "#pragma pack(push, 1)\n", "poppack.h": "#pragma pack(pop)\n"}


def members(editor, name):
    layout = editor.types().layout(Named(name))
    return {member.name: member.offset for member in layout.members} | {"size": layout.size}


@pytest.mark.parametrize("target", PLATFORMS)
def test_layouts_are_the_compilers(editing, target, tmp_path):
    editor, source = editing(build("sample", target)), PRELUDE
    for name, text in PACKING.items():
        (tmp_path / name).write_text(text)
    for path in HEADERS:
        text = path.read_text()
        editor.edit("declare", value=text)
        laid = editor.types().layout(Named("s"))
        assert isinstance(editor.types().definitions["s"], Record)
        claims = [f"sizeof(struct s) == {laid.size}", f"_Alignof(struct s) == {laid.alignment}"]
        claims += [
            f"__builtin_offsetof(struct s, {m.name}) == {m.offset}"
            for m in laid.members
            if m.name and not m.bits
        ]
        checks = "".join(f'_Static_assert({claim}, "{path.name}");\n' for claim in claims)
        source += f"#define s s_{path.stem}\n{text}\n{checks}#undef s\n"
        editor.edit("undo")
    build_source(f"{source}int main(void) {{ return 0; }}", target, flags=["-w", "-idirafter", str(tmp_path)])


def test_includes_are_found_beside_the_header_and_in_given_folders(fresh_home, sample, tmp_path):
    for name, text in {
        "project/main.h": '#include "near.h"\n#include <far.h>\nstruct s { near a[FAR_COUNT]; char b[GIVEN]; };',
        "project/near.h": "#pragma once\n#include <stdint.h>\ntypedef uint16_t near;",
        "elsewhere/deep/far.h": "#define FAR_COUNT 3",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = ["declare", sample.path, tmp_path / "project/main.h", "-D", "GIVEN=10"]
    refused = run(*command)
    assert refused.returncode == 1 and "Line 3" in refused.stderr and '"far.h"' in refused.stderr
    assert run(*command, "-I", tmp_path / "elsewhere/deep").returncode == 0
    rows = json.loads(run("inspect", sample.path, "types", "--json").stdout)["types"]
    assert {row["name"]: row["size"] for row in rows} == {"near": 2, "s": 16}


def test_a_missing_include_is_named_even_if_nothing_needs_it(editor):
    result = editor.batch(
        {"action": "declare", "value": '#include "packing.h"\nstruct s { char a; int b; };'}
    )
    assert (result["applied"], result["status"]) == (1, "partial")
    assert '"packing.h"' in result["warnings"][0]


@pytest.mark.parametrize(
    "line",
    [
        '#include "{outside}/{name}"',
        '#include "../outside/{name}"',
        '#include "link/{name}"',
        '#pragma include_path "{outside}"\n#include <{name}>',
        '#line 1 "{outside}/main.h"\n#include "{name}"',
        '#if __has_include("{outside}/{name}")\n#endif',
    ],
)
def test_an_include_obeys_the_path_policy(editor, workspace, line, tmp_path, monkeypatch):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    for folder in (inside, outside):
        folder.mkdir()
        (folder / "there.h").write_text("typedef int there;")
    (inside / "link").symlink_to(outside)
    monkeypatch.chdir(inside)
    monkeypatch.setattr(workspace, "policy", PathPolicy((inside.resolve(),)))
    editor.edit("declare", value='#include "there.h"')
    refusals = {
        editor.refused("declare", value=line.format(outside=outside, name=name) + "\ntypedef int t;")
        for name in ("there.h", "absent.h")
    }
    # The same words, so that a client cannot learn which files exist.
    assert [refusal.partition(":")[0] for refusal in refusals] == ["path_denied"]


@pytest.mark.parametrize(
    "text",
    [
        "#define a0 x x\n" + "".join(f"#define a{n + 1} a{n} a{n}\n" for n in range(40)) + "a40",
        '#include "{own}"',
    ],
    ids=["macros", "includes"],
)
def test_text_that_grows_without_end_is_refused(editor, text, tmp_path, monkeypatch):
    monkeypatch.setattr("binloupe.types.preprocessing._MOST_TOKENS", 50_000)
    own = tmp_path / "own.h"
    own.write_text(text.replace("{own}", str(own)))
    assert editor.refused("declare", value=own.read_text()).startswith("bad_declaration")


def test_a_users_type_does_not_change_the_systems(editing):
    editor = editing(build("sample", "pe-x86"))
    editor.edit("declare", value="struct POINT { char wide[100]; }; struct s { MSG message; POINT own; };")
    assert members(editor, "s") == {"message": 0, "own": 28, "size": 128}


@pytest.mark.parametrize("together", [True, False])
def test_ten_times_the_declarations_take_ten_times_the_work(editor, together):
    def cost(count):
        text = "enum e{0} {{ N{0} = 2 }}; struct s{0} {{ struct s{1} *p; int a[N{1}]; }};"
        edits = [{"action": "declare", "value": text.format(n, n // 2)} for n in range(count)]
        calls = iter(range(1 << 62))
        sys.setprofile(lambda *_: next(calls))
        try:
            batches = [edits] if together else [[edit] for edit in edits]
            assert sum(editor.batch(*batch)["applied"] for batch in batches) == count
            for _ in batches:
                editor.edit("undo")
        finally:
            sys.setprofile(None)
        return next(calls)

    cost(1)
    assert cost(200) < 11 * cost(20)


def test_a_part_of_windows_h_can_be_declared_alone(editing):
    editor = editing(build("sample", "pe-x86-64"))
    text = """#ifndef _WINGDI_\n#define _WINGDI_\n#pragma pack(push, _CRT_PACKING)
    struct s { __LONG32 a; struct _CRT_ALIGN(16) { char b; } c; };\n#endif"""
    editor.edit("declare", value=text)
    assert members(editor, "s") == {"a": 0, "c": 16, "size": 32}


def test_a_change_that_takes_the_size_from_what_rests_on_it_is_refused(editor):
    editor.edit("declare", value="struct inner { int a; };")
    editor.edit("declare", value="typedef struct inner alias; typedef int number;")
    editor.edit("declare", value="struct outer { alias held; number few : 20; };")
    assert "size of inner" in editor.refused("undo", value="1")
    assert "wider than its type" in editor.refused("declare", value="typedef char number;")
    assert "contains itself" in editor.refused("declare", value="struct inner { struct outer back; };")
