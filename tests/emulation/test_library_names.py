"""Names in a stripped static program, judged by the symbols that it had."""

import re
import shutil
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from binloupe.model.image import LoadOptions
from binloupe.workers.control import Control
from tests.fixtures.builder import SOURCES
from tests.support import LAUNCHERS

CALLED = """malloc free abort strlen close read open socket memcpy memmove printf strcmp snprintf strtol fopen getenv
    fprintf strerror strchr fgets fclose puts unlink exit warnx err __errno_location"""


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc", "arm-linux-gnueabihf-gcc"])
def test_the_library_is_named_and_the_programs_own_wrappers_are_not(compiler, ask, workspace, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    for output in (["-o", "named"], ["-s", "-o", "bare"]):
        flags = ["-O1", "-w", "-static", "-fno-builtin", "-U_FORTIFY_SOURCE"]
        subprocess.run([compiler, *flags, SOURCES / "wrappers.c", *output], cwd=tmp_path, check=True)
    true = {}
    with (tmp_path / "named").open("rb") as file:
        for symbol in ELFFile(file).get_section_by_name(".symtab").iter_symbols():
            true.setdefault(symbol["st_value"] & ~("arm" in compiler), set()).add(symbol.name)
    program = workspace.open(tmp_path / "bare", LoadOptions(), Control()).program
    named = {
        f.name: true.get(f.addr, set()) | true.get(f.target, set()) for f in program.functions() if f.name
    }
    assert set(CALLED.split()) - named.keys() == set()
    for name, symbols in named.items():
        assert any(re.fullmatch(rf"_*{name.strip('_')}(64)?(_time64)?", s, re.IGNORECASE) for s in symbols), (
            name
        )
    assert 'getenv("LOG")' in ask("decompile", tmp_path / "bare", target="main")["code"]


def test_microsofts_runtime_where_no_signature_knows_it(ask):
    """distlib's launcher for ARM64 has no symbols, so each function is read or run."""
    path = LAUNCHERS / "t64-arm.exe"
    assert "HeapFree(" in ask("decompile", path, target="free")["code"]
    assert ask("emulate", path, target="memset", args=["buf:8", "120", "3"])["result_text"] == "xxx"
    assert ask("emulate", path, target="memcpy", args=["buf:8", "str:abcdef", "4"])["result_text"] == "abcd"
