"""Switches, landing pads and cold parts."""

import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from binloupe.model.image import Arch
from binloupe.model.index import Exit, RefKind
from tests.fixtures import TARGETS, build_source
from tests.fixtures.symbols import read_symbols
from tests.index.helpers import BASE, of_code, of_file

CASES = 20
SWITCHES = "\n".join([
    "#define KEEP __attribute__((noinline, used))",
    "volatile int seen;",
    *(f"KEEP int case{n}(int v) {{ return seen += v ^ {n + 1}; }}" for n in range(CASES)),
    "#define CASES " + " ".join(f"case {n + 3}: v = case{n}(v) * {n + 2}; break;" for n in range(CASES)),
    "KEEP int checked(int k, int v) { switch (k) { CASES } return v + 1; }",
    "KEEP int unchecked(int k, int v) {",
    "    switch (k) { CASES default: __builtin_unreachable(); } return v + 1; }",
    "KEEP int looping(char *text, int v) { while (*text) switch (*text++) { CASES } return v; }",
    "int main(int c, char **a) { return checked(c, 1) + unchecked(c + 3, 2) + looping(*a, 3); }",
])  # fmt: skip

CLEANUP = """
#define KEEP __attribute__((noinline, used))
volatile int seen;
void (*volatile risky)(void);
KEEP int __gcc_personality_v0(void) { return 0; }
KEEP void _Unwind_Resume(void *exception) { for (;;) seen++; }
KEEP void tidy(int *value) { seen = *value; }
KEEP int guarded(void) { __attribute__((cleanup(tidy))) int value = 1; risky(); return value; }
int main(void) { return guarded() + 1; }
"""

COLD = """
#include <stdio.h>
__attribute__((cold, noinline)) void complain(int v) { printf("odd: %d\\n", v); }
__attribute__((noinline)) int work(int v) {
    if (v == 77) { complain(v); v = getchar(); }
    return printf("%d\\n", v) + v;
}
int main(int count, char **arguments) { return work(count) + 1; }
"""


@pytest.mark.parametrize("optimise", ["on", "off"])
@pytest.mark.parametrize("target", TARGETS)
def test_each_entry_of_a_table_leads_to_its_case(target: str, optimise: str) -> None:
    fixture = build_source(f"#pragma clang optimize {optimise}\n{SWITCHES}", target, name="switches")
    program, at = of_file(fixture.path), fixture.symbols
    calls = {source: target for source, target, kind, _ in program.index.references if kind == RefKind.CALL}
    cases = [at[f"case{n}"] for n in range(CASES)]
    for name in ("checked", "unchecked", "looping"):
        (table,) = (table for table in program.index.jump_tables if table.function == at[name])
        blocks = {block.start: block for block in program.index.blocks[at[name]]}
        reached = []
        for entry in table.targets:
            block = blocks[entry]
            # A Thumb table may be a row of branches.
            block = (
                blocks[block.successors[0]] if (block.instructions, block.exit) == (1, Exit.JUMP) else block
            )
            reached += [calls[addr] for addr in range(block.start, block.end) if calls.get(addr) in cases]
        assert reached == cases, name
        assert Exit.UNKNOWN not in program.exits(at[name])


def test_two_level_table() -> None:
    """MSVC picks a byte from one table, and with it an address from another. Both follow the code."""
    cases = [BASE + 0x18, BASE + 0x1B, BASE + 0x1D]
    code = bytes.fromhex("83f905 7718 0fb681") + struct.pack("<I", BASE + 0x2C)  # cmp, ja, movzx
    code += bytes.fromhex("ff2485") + struct.pack("<I", BASE + 0x20) + b"\xcc" * 5  # jmp
    code += bytes.fromhex("31c0c3 40c3 48c3 cc") + struct.pack("<3I", *cases) + bytes([0, 2, 2, 1, 2, 0])
    program = of_code(code, Arch.X86)
    assert [table.targets for table in program.index.jump_tables] == [cases]
    assert list(program.functions) == [BASE]


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-x86", "elf-arm64", "macho-arm64"])
def test_landing_pads_belong_to_their_function(target: str) -> None:
    fixture = build_source(CLEANUP, target, name="cleanup", flags=["-fexceptions"])
    program, at = of_file(fixture.path), fixture.symbols
    assert program.targets(at["guarded"], RefKind.CALL) == {at["tidy"], at["_Unwind_Resume"]}
    assert not [addr for addr in program.functions if at["guarded"] < addr < at["main"]]


@pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("strip")), reason="needs gcc and strip")
def test_cold_part_is_a_fragment_of_its_function(tmp_path: Path) -> None:
    (tmp_path / "cold.c").write_text(COLD)
    subprocess.run(
        ["gcc", "-O2", "-freorder-blocks-and-partition", "cold.c", "-o", "cold"], cwd=tmp_path, check=True
    )
    subprocess.run(["strip", "cold", "-o", "stripped"], cwd=tmp_path, check=True)
    at = read_symbols(tmp_path / "cold")
    if "work.cold" not in at:
        pytest.skip("this compiler does not split functions")
    program = of_file(tmp_path / "stripped")
    fragment = program.functions[at["work.cold"]]
    assert (fragment.kind, fragment.parent) == ("fragment", at["work"])
    assert at["complain"] in program.targets(fragment.addr, RefKind.CALL)
    assert any(fragment.addr in block.successors for block in program.index.blocks[at["work"]])


def test_never_returning_spreads_through_recursion() -> None:
    # a: call b; ud2.  b: test edi, edi; je +1; ret -> call a; inc eax; ret.
    program = of_code("e80b000000 0f0b" + "cc" * 9 + "85ff 7501 c3 e8e6ffffff ffc0 c3")
    assert program.functions[BASE].noreturn
    assert not program.functions[BASE + 16].noreturn
    assert program.exits(BASE + 16) == [Exit.BRANCH, Exit.RETURN, Exit.STOP]
