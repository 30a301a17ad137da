"""Object files are linked enough to read, judged by what their source refers to."""

import subprocess
import sys

import pytest

from tests.fixtures.builder import SOURCES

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
    "armv5-none-eabi",
    "thumbv7m-none-eabi",
    "aarch64-linux-gnu -mcmodel=tiny",
    "i386-linux-gnu -fPIC -fno-plt",
    *(f"{cpu}-apple-macos11" for cpu in ("x86_64", "arm64", "arm64e")),
    "i386-apple-macos10.12",
    "armv7-apple-ios9",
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
