"""Lifted instructions against Unicorn, on what compilers emit."""

import pytest

from binloupe.emulation.running import emulate
from binloupe.model.emulation import Setup, Value
from binloupe.model.image import Arch, LoadOptions
from tests.decompiler.support import stored
from tests.fixtures.objects import cached_object
from tests.processors.beside_unicorn import faults, forms_in

BUILDS = [
    "mips-linux-gnueabihf", "mipsel-linux-gnueabihf", "mips64-linux-gnuabi64", "riscv32-linux-gnu", "riscv64-linux-gnu",
    "powerpc-linux-musleabihf", "powerpc64le-linux-gnu",
]  # fmt: skip


@pytest.mark.parametrize("build", BUILDS)
def test_what_clang_emits(build):
    header, samples = forms_in(cached_object("kernels", f"-target {build} -O2 -fno-math-errno"))
    found, compared = faults(header, samples, range(2))
    assert (found, compared > 0.8 * len(samples) > 60) == ({}, True)


def test_a_long_block_of_mips_runs_in_a_loop():
    # 700 times addiu $v0, $v0, 1; addiu $a0, $a0, -1; bnez $a0, start; lw $v1, 0($sp); jr $ra; nop
    code = bytes.fromhex("24420001" * 700 + "2484ffff 1480fd42 8fa30000 03e00008 00000000")
    program = stored(code, LoadOptions(Arch.MIPS, 0x400000))
    assert emulate(program, Setup(start=0x400000, arguments=[Value("number", 3)])).result == 2100


def run(arch, code):
    return emulate(stored(bytes.fromhex(code), LoadOptions(arch, 0x400000)), Setup(start=0x400000))


def test_a_linked_load_and_store_of_mips():
    # li $t0, -5; sw $t0, 0($sp); ll $t1, 0($sp); addiu $t1, $t1, 12; sc $t1, 0($sp); lw $v0,
    # 0($sp); jr $ra; addu $v0, $v0, $t1
    assert (
        run(Arch.MIPS, "2408fffb afa80000 c3a90000 2529000c e3a90000 8fa20000 03e00008 00491021").result == 8
    )


@pytest.mark.parametrize(
    ("arch", "code"),
    [
        (Arch.MIPS, "00000000 00000000 0000000d 00000000"),
        (Arch.RISCV64, "13000000 13000000 0000 8280"),
        (Arch.PPC, "60000000 60000000 7fe00008 4e800020"),
    ],
)
def test_a_trap_is_reported_where_it_is(arch, code):
    assert run(arch, code).pc == 0x400008
