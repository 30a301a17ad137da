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
