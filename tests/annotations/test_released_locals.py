"""Names that the release 414203e stored for variables, each `was_` and what that release called it."""

import re

import pytest

import binloupe
from tests.annotations.test_lasting import FORMATS, T64, restore

ROLES = {
    0x1400010E8: ["was_v5 = memchr(was_v4, was_v1, was_v3)", "was_v2 = NULL;", "was_v3 = was_a2 - 4;"],
    0x140001394: [
        'was_v2 = _wdupenv_s(&was_arg_10, &was_arg_20, L"PATHEXT");',
        'was_v4 = wcstok_s(was_v3, L";", &was_arg_18);',
        "was_v1 = 1;",
    ],
    0x140004C70: ["was_v1 = *was_a5;", "*was_a4 += was_a2;", "write_char(*was_a1, was_a3, was_a4);"],
}


@pytest.fixture
def program(fresh_home):
    with binloupe.open(T64) as opened:
        restore(FORMATS / "locals-1.sql", fresh_home / "data/annotations" / f"{opened.sha256}.sqlite")
        yield opened


def test_each_name_is_on_the_variable_that_it_was_given_to(program):
    for addr, lines in ROLES.items():
        found = program.run("decompile", target=hex(addr))
        assert [line for line in lines if line not in found.code] == [], found.code
        assert (found.warnings, found.functions[0].check) == ([], "agrees")


def rename(program, variable, name):
    edit = {"action": "rename", "target": "0x1400010e8", "variable": variable, "value": name}
    assert program.run("annotate", edits=[edit]).applied == 1
    return program.run("decompile", target="0x1400010e8")


def test_a_new_name_replaces_the_old_one(program):
    found = rename(program, "was_v5", "match")
    assert "match = memchr(" in found.code
    assert "was_v5" not in program.export_annotations()


def test_a_name_that_fits_no_variable_is_kept_reported_and_free(program):
    found = rename(program, "key:r15@0x1400010f0", "stray")
    assert re.search(r"fits no variable.*r15@0x1400010f0 \(stray\)", found.warnings[0])
    assert "stray = memchr(" in rename(program, "was_v5", "stray").code
    assert "r15@0x1400010f0" in program.export_annotations()
    assert rename(program, "key:r15@0x1400010f0", "").warnings == []
