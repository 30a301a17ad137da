"""Made-up structs with everything that bears on a layout. Each must be the compiler's, and survive an export."""

import json
from itertools import count

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from binloupe.operations.annotate.exporting import export
from binloupe.types.c_types import Named
from binloupe.types.printing import keyword_of
from tests.fixtures import build, build_source

WIDTHS = {"char": 8, "unsigned short": 16, "int": 32, "unsigned long long": 64}
PRELUDE = """enum __attribute__((packed)) tiny { TINY = 200 }; enum wide { WIDE = 0x100000000 };
typedef int lanes __attribute__((vector_size(16))); typedef short raised __attribute__((aligned(8)));
"""
MARKS = st.sampled_from(["", "", "", "packed", "aligned(2)", "aligned(16)", "packed, aligned(4)"]).map(
    lambda marks: marks and f" __attribute__(({marks}))"
)
PLAIN = st.builds(
    "{} @{}{};".format,
    st.sampled_from([*WIDTHS, "double", "long", "void *", "enum tiny", "enum wide", "lanes"]),
    st.sampled_from(["", "", "[3]"]),
    MARKS,
) | st.builds("raised @{};".format, MARKS)
BITS = st.sampled_from(sorted(WIDTHS)).flatmap(
    lambda kind: (
        st.builds(f"{kind} @ : {{}};".format, st.integers(1, WIDTHS[kind]))
        | st.builds(f"{kind} : {{}};".format, st.integers(0, WIDTHS[kind]))
    )
)


def records(members, tag=""):
    bodies = st.builds(lambda first, rest: " ".join([first, *rest]), PLAIN, st.lists(members, max_size=4))
    keywords = st.sampled_from(["struct", "struct", "union"])
    return st.builds(
        lambda keyword, marks, body: f"{keyword}{marks} {tag} {{ {body} }}", keywords, MARKS, bodies
    )


def packed(texts):
    def wrap(text, pack):
        return f"\n#pragma pack(push, {pack})\n{text}\n#pragma pack(pop)\n" if pack else text

    return st.builds(wrap, texts, st.sampled_from([0, 0, 0, 1, 2, 4]))


def members(plain):
    return st.recursive(
        plain,
        lambda inner: packed(st.builds("{} {};".format, records(inner), st.sampled_from(["", "@", "@[2]"]))),
        max_leaves=6,
    )


def numbered(text):
    names = count()
    return "".join(f"m{next(names)}" if letter == "@" else letter for letter in text)


STRUCTS = packed(records(members(PLAIN | BITS), "s").map("{};".format)).map(numbered)
REPEATABLE = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def shape(editor):
    types = editor.types()
    return types.layout(Named("s"))[:2], [leaf._replace(type=None) for leaf in types.leaves(Named("s"))]


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-arm", "pe-x86"])
def test_an_export_brings_back_the_same_layout(editing, target):
    editor = editing(build("sample", target))

    @settings(REPEATABLE, max_examples=30)
    @given(STRUCTS, st.sampled_from(["json", "header"]))
    @example("struct s { char a; struct __attribute__((packed)) { char b; int c; } in; char d; };", "json")
    @example("struct s { char a; int b __attribute__((packed)); short c; };", "json")
    def check(text, form):
        editor.edit("declare", value=PRELUDE + text)
        before, exported = shape(editor), export(editor.program(), form)
        editor.edit("undo")
        assert not list(editor.types().definitions)
        edits = (
            json.loads(exported)["edits"] if form == "json" else [{"action": "declare", "value": exported}]
        )
        assert not editor.batch(*edits)["failed"]
        after = shape(editor)
        editor.edit("undo")
        assert after == before

    check()


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-x86", "elf-arm", "elf-arm64", "macho-arm64"])
def test_the_layout_is_the_compilers(editing, target):
    editor, checked = editing(build("sample", target)), []

    @settings(REPEATABLE, max_examples=40)
    @given(STRUCTS)
    @example("#pragma pack(4)\nstruct __attribute__((packed)) s { char a; int b : 9; };\n#pragma pack()")
    def collect(text):
        editor.edit("declare", value=PRELUDE + text)
        (size, alignment), leaves = shape(editor)
        name = f"{keyword_of(editor.types().definitions['s'])} s"
        editor.edit("undo")
        claims = [f"sizeof({name}) == {size}", f"_Alignof({name}) == {alignment}"]
        claims += [
            f"__builtin_offsetof({name}, {leaf.name[1:]}) == {leaf.offset}"
            for leaf in leaves
            if not leaf.bits and not leaf.name.endswith("]")
        ]
        checked.append(f'#define s s{len(checked)}\n{text}\n_Static_assert({" && ".join(claims)}, "");\n')

    collect()
    build_source(f"{PRELUDE}{''.join(checked)}int main(void) {{ return 0; }}", target, flags=["-w"])
