"""Names in stripped programs, against the symbols of their twins and against their source."""

import re
from pathlib import Path

import pytest

from binloupe.formats.load import load
from binloupe.index.indexer import build_index
from binloupe.model.image import LoadOptions
from tests.debug.builds import tool

SHAPES = """
struct Shape { virtual int area() { return 10; } virtual int sides() { return 11; } };
struct Named { virtual int name() { return 12; } };
namespace geo { struct Square : Shape { int area() override { return 13; } }; }
struct Tile : geo::Square, Named { virtual int colour() { return 14; } };
struct Left { virtual int same() { return 15; } };
struct Right { virtual int same() { return 15; } };
void *volatile made; Shape a; geo::Square b; Tile c; Named d; Left e; Right f;
int main() { made = &a; made = &b; made = &c; made = &d; made = &e; made = &f; return ((Shape *)made)->area(); }
"""
OBJECTIVE_C = """
__attribute__((objc_root_class)) @interface Lamp { void *isa; int level; } @end
@implementation Lamp
- (int)dim:(int)step by:(int)more { return level -= step + more; }
+ (int)count { return 3; }
@end
@interface Lamp (Spare) @end
@implementation Lamp (Spare)
- (int)flicker { return [self dim:1 by:2] + [Lamp count]; }
@end
__asm__(".section __TEXT,__objc_stubs,regular,pure_instructions\\n.p2align 2\\n_stub:\\n"
    "adrp x1, Lref@PAGE\\nldr x1, [x1, Lref@PAGEOFF]\\n"
    "adrp x16, _objc_msgSend@GOTPAGE\\nldr x16, [x16, _objc_msgSend@GOTPAGEOFF]\\nbr x16\\n"
    ".section __TEXT,__objc_methname,cstring_literals\\nLname: .asciz \\"glow:\\"\\n"
    ".section __DATA,__objc_selrefs,literal_pointers,no_dead_strip\\n.p2align 3\\nLref: .quad Lname\\n.text");
int stub(void);
int main(void) { return stub() + 1; }
"""
GO = """package main

type Config struct{ Port int }
type Runner interface{ Run() int }

func (c *Config) Run() int { return c.Port }

var runner Runner

func main() { runner = &Config{80}; println(runner.Run()) }
"""


def stripped(path: Path):
    """The index of a program without its symbols, the names that it finds, and the symbols' addresses."""
    image = load(path.read_bytes(), LoadOptions())
    truth = {symbol.name: symbol.addr for symbol in image.symbols}
    image.symbols = []
    index = build_index(image)
    found = {each.name: each.addr for each in [*index.functions, *index.names] if each.name}
    return index, found, truth


def compiled(folder: Path, name: str, source: str, *commands: str) -> Path:
    (folder / name).write_text(source)
    for command in commands:
        tool(*command.split(), cwd=folder)
    return folder / "out.exe"


@pytest.mark.parametrize(
    ("word", "commands"),
    [
        (8, ["g++ -O1 a.cpp -o out.exe"]),
        (4, ["i686-w64-mingw32-g++ -O1 a.cpp -o out.exe"]),
        (
            8,
            [
                "clang --target=x86_64-windows-msvc -O1 -c a.cpp -o a.obj",
                "lld-link /entry:main /subsystem:console /nodefaultlib /debug:symtab /opt:icf /out:out.exe a.obj"
                " /alternatename:??_7type_info@@6B@=main",
            ],
        ),
    ],
    ids=["gcc", "mingw", "microsoft"],
)
def test_rtti_names_vtables_and_virtual_functions(tmp_path, word, commands):
    index, found, truth = stripped(compiled(tmp_path, "a.cpp", SHAPES, *commands))
    slots = {
        "Shape::virtual_0": "Shape::area",
        "Shape::virtual_1": "Shape::sides",
        "geo::Square::virtual_0": "geo::Square::area",
        "Tile::virtual_2": "Tile::colour",
        "Named::virtual_0": "Named::name",
    }
    is_folded = truth["Left::same"] == truth["Right::same"]
    assert is_folded == (len(commands) == 2)
    if not is_folded:
        slots |= {"Left::virtual_0": "Left::same", "Right::virtual_0": "Right::same"}
        assert found["Tile::typeinfo"] == truth["typeinfo for Tile"]
        assert found["Tile::vtable"] == truth["vtable for Tile"] + 2 * word
    assert {name: addr for name, addr in found.items() if "::virtual_" in name} == {
        name: truth[method] for name, method in slots.items()
    }
    first, second = sorted(next(c.vtables for c in index.classes if c.name == "Tile"), key=lambda t: t.offset)
    assert first.methods == [truth[name] for name in ("geo::Square::area", "Shape::sides", "Tile::colour")]
    assert (second.addr, second.methods) == (found[f"Tile::vtable_at_{word}"], [truth["Named::name"]])
    assert sorted(first.bases) == ["Named", "Shape", "geo::Square"]


@pytest.mark.parametrize(("processor", "prefix"), [("i686", ""), ("x86_64", "w")])
def test_winmain_and_guids(tmp_path, processor, prefix):
    source = f"""#include <guiddef.h>
        extern const GUID CLSID_ShellLink, IID_IPersistFile;
        const void *volatile seen;
        int __stdcall {prefix}WinMain(void *a, void *b, void *line, int show) {{
            seen = &CLSID_ShellLink; seen = &IID_IPersistFile; return show; }}"""
    command = f"{processor}-w64-mingw32-gcc -O1 {'-municode' * bool(prefix)} a.c -o out.exe -luuid"
    _, found, truth = stripped(compiled(tmp_path, "a.c", source, command))
    for name in (f"{prefix}WinMain", f"{prefix}main", "CLSID_ShellLink", "IID_IPersistFile"):
        assert found[name] == truth[name]


def test_objective_c(tmp_path):
    path = compiled(
        tmp_path,
        "a.m",
        OBJECTIVE_C,
        "clang --target=arm64-apple-macos11 -w -c a.m -o a.o",
        "ld64.lld-14 -arch arm64 -platform_version macos 11 11 -undefined dynamic_lookup -o out.exe a.o",
    )
    index, found, truth = stripped(path)
    for name in (
        "-[Lamp dim:by:]",
        "+[Lamp count]",
        "-[Lamp(Spare) flicker]",
        "OBJC_CLASS_$_Lamp",
        "OBJC_IVAR_$_Lamp.level",
    ):
        assert found[name] == truth[name]
    assert found["objc_msgSend$glow:"] == truth["stub"] and index.selectors[truth["stub"]] == "glow:"
    users = {owner for _, target, _, owner in index.references if target == found["selRef_dim:by:"]}
    assert (
        users == {truth["-[Lamp(Spare) flicker]"]} and index.selectors[found["selRef_dim:by:"]] == "dim:by:"
    )


def test_go_types(tmp_path, monkeypatch):
    monkeypatch.setenv("CGO_ENABLED", "0")
    monkeypatch.setenv("GOOS", "linux")
    path = compiled(tmp_path, "a.go", GO, "go build -o out.exe a.go")
    _, found, truth = stripped(path)
    itab = next(addr for name, addr in truth.items() if name.endswith("itab.*main.Config,main.Runner"))
    assert found["go:itab.*main.Config,main.Runner"] == itab
    # The linker also writes each descriptor's place into the DWARF.
    described = tool("llvm-dwarfdump", "--name=main.Config", path)
    place = int(re.search(r"(?:0x|_)2904\s*\((\w+)|runtime_type\s*\((\w+)", described).expand(r"\1\2"), 16)
    assert found["type:main.Config"] in (place, place + truth["runtime.types"])


def test_rust_panic_locations(tmp_path):
    source = 'fn main() {\n    if std::env::args().count() > 3 {\n        panic!("too many");\n    }\n}\n'
    index, found, truth = stripped(compiled(tmp_path, "a.rs", source, "rustc -O a.rs -o out.exe"))
    users = {owner for _, target, _, owner in index.references if target == found["location:a.rs:3:9"]}
    assert users == {truth["a::main"]}
