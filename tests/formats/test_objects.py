"""Object files are linked enough to read, judged by what their source refers to."""

import shutil
import subprocess
import sys

import pytest

from binloupe.model.errors import BinloupeError
from tests.fixtures.builder import SOURCES, compile_object

CREL = "-Wa,--crel,--allow-experimental-crel"
LINUX = (
    "x86_64-linux-gnu",
    "i386-linux-gnu",
    "aarch64-linux-gnu",
    "armv7a-linux-gnueabihf",
    "armv7a-linux-gnueabihf -mthumb",
)
BUILDS = [
    *(
        f"{triple} {flags}"
        for triple in LINUX
        for flags in ("-fno-pic", "-fPIC -ffunction-sections", f"-fPIC {CREL}")
    ),
    *(
        f"{triple} {flags}"
        for triple in (
            "mips-linux-gnu",
            "mips64el-linux-gnuabi64",
            "riscv64-linux-gnu",
            "powerpc64le-linux-gnu",
        )
        for flags in ("-fno-pic", "-fPIC -ffunction-sections")
    ),
    "mipsel-linux-gnu -fno-pic -mno-abicalls -mlong-calls",
    "riscv32-none-elf",
    "powerpc-linux-gnu -fno-pic",
    "armv5-none-eabi",
    "thumbv7m-none-eabi",
    "aarch64-linux-gnu -mcmodel=tiny",
    "i386-linux-gnu -fPIC -fno-plt",
    *(f"{cpu}-apple-macos11" for cpu in ("x86_64", "arm64", "arm64e")),
    "i386-apple-macos10.12",
    "armv7-apple-ios9",
    *(f"{cpu}-windows-msvc" for cpu in ("x86_64", "i686", "aarch64", "thumbv7")),
    "x86_64-windows-gnu -ffunction-sections",
    "armv7-apple-ios9 -marm -static",
]


@pytest.mark.parametrize("build", BUILDS)
def test_calls_strings_globals_and_pointers_lead_where_the_source_says(build, ask, tmp_path):
    triple, *flags = build.split()
    clang = [sys.executable, "-m", "ziglang", "clang", f"--target={triple}", "-O2", *flags]
    subprocess.run([*clang, "-c", SOURCES / "unit.c", "-o", path := tmp_path / "unit.o"], check=True)
    assert ask("open_binary", path=str(path))["warnings"] == []
    assert {row["name"] for row in ask("inspect", path, part="imports")["imports"]} == {
        "puts",
        "elsewhere",
        "outer_total",
    }
    listing = {name: ask("disassemble", path, target=name)["code"] for name in ("greet", "forward", "count")}
    for function, words in {
        "greet": ("puts", "before", '"good morning"'),
        "forward": ("elsewhere",),
        "count": (" total", "outer_total"),
    }.items():
        assert all(word in listing[function].replace("[", " ") for word in words), listing[function]
    assert [row["function"] for row in ask("xrefs", path, target="elsewhere")["xrefs"]].count("forward") >= 1
    pointers = ask("read_memory", path, target="table", view="pointers", size=8 + 8 * ("64" in triple))
    assert "greet" in str(pointers) and "count" in str(pointers)


@pytest.mark.parametrize(
    ("target", "form"), [("elf-arm64", "gnu"), ("macho-arm64", "darwin"), ("pe-x86-64", "coff")]
)
def test_a_member_of_a_static_library(target, form, ask, tmp_path):
    long = compile_object("unit", target, tmp_path).rename(tmp_path / "a_member_with_a_long_name.o")
    (tmp_path / "notes.txt").write_text("not code")
    librarian = [sys.executable, "-m", "ziglang", "ar", f"--format={form}", "q", "libunit.a"]
    subprocess.run([*librarian, "notes.txt", long.name, "notes.txt"], cwd=tmp_path, check=True)
    library = tmp_path / "libunit.a"
    assert (
        ask("list_functions", f"{library}({long.name})")["functions"]
        == ask("list_functions", long)["functions"]
    )
    for suffix, complaint in (
        ("", long.name),
        ("(notes.txt)", "#2"),
        ("(notes.txt#2)", "text"),
        ("(a.o)", "no member"),
    ):
        with pytest.raises(BinloupeError, match=complaint):
            ask("list_functions", f"{library}{suffix}")


@pytest.mark.parametrize("machine", ["x86_64", "i686"])
def test_delayed_imports_that_dlltool_made(machine, ask, tmp_path):
    if not shutil.which(gcc := f"{machine}-w64-mingw32-gcc"):
        pytest.skip("needs MinGW")
    (tmp_path / "a.def").write_text("LIBRARY helper.dll\nEXPORTS\nhelper_add\nhelper_seven @7 NONAME\n")
    (tmp_path / "a.c").write_text("""
        __declspec(dllimport) int helper_add(int, int), helper_seven(void);
        int main(int argc, char **argv) { return helper_add(argc, 4) + helper_seven(); }""")
    subprocess.run(
        [f"{machine}-w64-mingw32-dlltool", "-d", "a.def", "-y", "liba.a"], cwd=tmp_path, check=True
    )
    subprocess.run([gcc, "-O2", "-s", "a.c", "liba.a", "-o", "a.exe"], cwd=tmp_path, check=True)
    rows = [
        row for row in ask("inspect", tmp_path / "a.exe", part="imports")["imports"] if row.get("delayed")
    ]
    assert {(row["library"], row["name"]) for row in rows} == {
        ("helper.dll", "helper_add"),
        ("helper.dll", "helper_7"),
    }
    assert "helper_add(" in ask("decompile", tmp_path / "a.exe", target="main")["code"]


def test_a_string_in_the_first_page_of_a_mips_object(ask, tmp_path):
    clang = [sys.executable, "-m", "ziglang", "clang", "--target=mips-linux-gnu", "-O2", "-fPIC"]
    subprocess.run([*clang, "-c", SOURCES / "unit.c", "-o", path := tmp_path / "unit.o"], check=True)
    assert 'puts("good morning")' in ask("decompile", path, target="greet")["code"]
