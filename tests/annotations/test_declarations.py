"""C text to types and layouts. The compiler is the judge of every size and offset."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from binloupe.formats.load import load
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.types import parsing
from binloupe.types.c_types import Named, Record
from binloupe.types.layout import Types
from binloupe.types.printing import declaration, header
from binloupe.types.scope import Scope
from tests.fixtures import build, build_source

STANDARD = """
#define COUNT (2 + 1)
enum colour { RED, GREEN = 5, BLUE, BIG = 1 << 20 | 'a' };
typedef struct node { struct node *next; char tag; long weight; double value; enum colour colour; } node;
typedef union { char bytes[COUNT * 3]; short word; } cell, *cell_ptr;
struct mixed { char a; long long b; char c; long double d; cell e[2][COUNT]; int (*call)(int, ...); };
struct nested { char a; struct { short b; union { char c; int d; }; } inner; char tail[]; };
struct bits { char a; unsigned b : 3, c : 30; unsigned char d : 2; short e : 9; int : 0; char f; };
#pragma pack(push, 2)
struct tight { char a; int b; void *c; };
#pragma pack(pop)
struct __attribute__((packed)) tighter { char a; int b; };
typedef struct { char a; long b; } __attribute__((packed)) tightest;
"""


@cache
def platform(target):
    return load(build("sample", target).path.read_bytes(), LoadOptions()).header


def parse_definitions(text, known, target="elf-x86-64"):
    return parsing.parse_definitions(text, Scope(platform(target), known)).definitions


def parse_type(text, known):
    return parsing.parse_type(text, Scope(platform("elf-x86-64"), known))


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-x86", "elf-arm", "pe-x86", "pe-x86-64", "macho-arm64"])
def test_layouts_are_the_compilers_and_the_header_compiles(target):
    definitions = parse_definitions(STANDARD, {}, target)
    types = Types(platform(target), definitions)
    assert definitions["colour"].members == (("RED", 0), ("GREEN", 5), ("BLUE", 6), ("BIG", 0x100061))

    def claims(spell):
        for name, kind in definitions.items():
            if isinstance(kind, Record):
                yield f"sizeof({spell(name)}) == {types.size(kind)}"
                members = (member for member in types.layout(kind).members if member.bits is None)
                yield from (f"__builtin_offsetof({spell(name)}, {m.name}) == {m.offset}" for m in members)

    def as_written(name):
        return name if name in ("cell", "tightest") else f"struct {name}"

    # Microsoft's long double is a double; MinGW's is not unless it is told.
    flags = ["-mlong-double-64"] if target.startswith("pe") else []
    for text, spell in ((STANDARD, as_written), (header(definitions), str)):
        checks = "".join(f'_Static_assert({claim}, "");\n' for claim in claims(spell))
        assert checks.count("\n") > 25
        build_source(f"{text}\n{checks}int main(void) {{ return 0; }}", target, flags=flags)
    assert parse_definitions(header(definitions), {}, target) == definitions


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("char*", "char *x"),
        ("long unsigned int counter;", "unsigned long x"),
        ("unsigned __int64[4]", "unsigned long long x[4]"),
        ("_BYTE *(*table)[0x10]", "_BYTE *(*x)[16]"),
        ("WCHAR path[MAX_PATH]", "WCHAR x[260]"),
        ("int main(int argc, const char *argv[])", "int x(int argc, const char **argv)"),
        ("__int64 __fastcall(__int64 a1, ...)", "long long __fastcall x(long long a1, ...)"),
        ("void __cdecl __noreturn die()", "void __noreturn __cdecl x(void)"),
        ("int (__stdcall *callback)(HWND, UINT)", "int (__stdcall *x)(HWND, UINT)"),
        ("BOOL WINAPI Read(_In_ HANDLE h, _Out_writes_(n) LPVOID p)", "BOOL __stdcall x(HANDLE h, LPVOID p)"),
        ("BOOL Close(\r\n  [in, out]\xa0HANDLE h /* it */\r\n);", "BOOL x(HANDLE h)"),
        ("struct unheard_of *", "struct unheard_of *x"),
    ],
)
def test_types_as_people_write_them(typed, read):
    assert declaration(parse_type(typed, {}), "x") == read
    assert parse_type(read, {}) == parse_type(typed, {})


def test_a_header_saved_on_windows_in_idas_style():
    text = '\ufeff#pragma once\r\n#include "x.h"\r\nstruct __cppobj A\r\n{\r\n  _DWORD id; // n\r\n  A *next;\r\n}'
    members = parse_definitions(text, {})["A"].members
    assert [declaration(member.type, member.name) for member in members] == ["_DWORD id", "A *next"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("struct a {\n int x;\n widget y;\n};", "Line 3: widget is not a known type"),
        ("struct a {\n int x\n int y;\n};", "Line 3 is not valid C"),
        ("struct a { int x; char x; };", "x is declared twice"),
        ("struct a { int x[n]; };", "n is not a known integer constant"),
        ("struct a { int x[-1]; };", "out of range"),
        ("enum a { X = 1 / 0 };", "cannot be worked out"),
        ("int x;", "defines no type"),
        ("int f(void) { return 0; }", "defines no type"),
        ("#ifndef A\n#error choose A\n#endif", "Line 2: #error"),
        ("#if 1\ntypedef int t;", "(?i)unterminated #if"),
        ("struct a { char x; int y; } PACKED;", "The macro PACKED is not defined"),
        ("#if VERSION(2)\ntypedef int t;\n#endif", "The macro VERSION is not defined"),
        ("typedef int " + "(" * 5000 + "t" + ")" * 5000 + ";", "nested too deeply"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(BinloupeError, match=words) as caught:
        parse_definitions(text, {})
    assert caught.value.code == Code.BAD_DECLARATION


PIECES = (
    "struct union enum typedef int unsigned char a b { } ( ) [ ] * ; , = : 1 ... __stdcall DWORD \n #define"
    " \n#if \n#else \n#endif \n#include \n#pragma pack defined ## # sizeof __attribute__ _Alignas \" ' /*"
)


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split(" ")), max_size=12).map(" ".join))
def test_any_text_gives_a_type_or_a_refusal(text):
    for parse in (parse_definitions, parse_type):
        try:
            assert parse(text, {"b": Named("int")})
        except BinloupeError as error:
            assert error.code == Code.BAD_DECLARATION
