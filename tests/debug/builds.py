"""`ledger.c` with each kind of debug file, from the tools that make them."""

import re
import shutil
import subprocess

import pytest

from tests.fixtures import SOURCES

SOURCE = SOURCES / "ledger.c"
MINGW = "i686-w64-mingw32-"


def _pdb(processor):
    return [
        f"clang --target={processor}-windows-msvc -g -gcodeview FLAGS -c SOURCE -o ledger.obj",
        "lld-link /debug /entry:main /subsystem:console /nodefaultlib /out:ledger.exe ledger.obj",
    ]


def _linked(compiler, tools, name):
    return [
        f"{compiler} -g FLAGS SOURCE -o {name}",
        f"{tools}objcopy --only-keep-debug {'' if tools else '--compress-debug-sections'} {name} ledger.dbg",
        f"{tools}objcopy --strip-all --add-gnu-debuglink=ledger.dbg {name}",
    ]


RECIPES = {
    "pdb-x86": _pdb("i686"),
    "pdb-x86-64": _pdb("x86_64"),
    "pdb-arm64": _pdb("aarch64"),
    "build-id": _linked("gcc -Wl,--build-id", "", "ledger"),
    "crc": _linked("clang -gdwarf-4 -Wl,--build-id=none", "", "ledger"),
    "mingw": _linked(f"{MINGW}gcc", MINGW, "ledger.exe"),
    "dsym": [
        "clang --target=arm64-apple-macos11 -g -fno-stack-protector -fvisibility=hidden FLAGS -c SOURCE -o ledger.o",
        "ld64.lld-14 -arch arm64 -platform_version macos 11 11 -o ledger ledger.o",
        "dsymutil ledger",
        "llvm-strip ledger",
    ],
}


def tool(*command, cwd=None):
    # Debian gives some of LLVM's tools only with their version.
    found = shutil.which(command[0]) or shutil.which(command[0].removesuffix("-14"))
    if not found:
        pytest.skip(f"needs {command[0]}")
    return subprocess.run([found, *command[1:]], cwd=cwd, check=True, capture_output=True, text=True).stdout


def make(kind, folder, flags="-O1"):
    """The program, and its debug file beside it."""
    folder.mkdir(exist_ok=True)
    for line in RECIPES[kind]:
        tool(
            *(str(SOURCE) if word == "SOURCE" else word for word in line.replace("FLAGS", flags).split()),
            cwd=folder,
        )
    debug = next(path for path in folder.iterdir() if path.suffix in (".pdb", ".dbg", ".dSYM"))
    return next(path for path in folder.iterdir() if path.name in ("ledger", "ledger.exe")), debug


def true_addresses(debug, program):
    """Of each function and global, as LLVM's tools read them."""
    if debug.suffix != ".pdb":
        listed = tool("llvm-nm", next(debug.rglob("DWARF/*"), debug) if debug.is_dir() else debug)
        return {name: int(addr, 16) for addr, name in re.findall(r"(?m)^(\w+) [TtBbSs] _?(\w+)", listed)}
    sections = re.findall(r"(?m)^ +\d+ \S+ +\w+ (\w+)", tool("llvm-objdump", "-h", program))
    listed = re.findall(r"`_?(\w+).*\n.*addr = (\d+):(\d+)", tool("llvm-pdbutil", "dump", "--publics", debug))
    return {name: int(sections[int(section) - 1], 16) + int(offset) for name, section, offset in listed}
