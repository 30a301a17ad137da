"""Lifted code against real processors, on what compilers emit."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from binloupe.arch import NAMES
from binloupe.model.image import Arch
from tests.fixtures.builder import SOURCES
from tests.fixtures.objects import cached_object
from tests.ir import comparing
from tests.ir.beside_the_host import can_run
from tests.ir.comparing import differences, pieces_of, unmodelled
from tests.ir.forms import Sample, forms_in
from tests.ir.wellformed import check_steps

BUILDS = [
    "x86-linux-gnu", "x86_64-linux-gnu", "x86_64-linux-gnu -mcpu=x86_64_v2", "x86_64-linux-gnu -mcpu=x86_64_v3",
    "arm-linux-gnueabihf -mcpu=cortex_a7", "arm-linux-gnueabihf -mcpu=cortex_a53+thumb_mode",
    "aarch64-linux-gnu -mcpu=apple_m1",
]  # fmt: skip
CRASHES = [(Arch.ARM, "7bdac8ec"), (Arch.THUMB, "2ded001b"), (Arch.ARM64, "1f2003d5f9f9730ff6f99c4f")]
ESTIMATES = {"vrecpe", "vrecps"}
"""They have no exact meaning to model."""


def faults(samples, seeds=range(1)):
    """Also how many of them could be compared."""
    found, compared = {}, 0
    for sample in samples:
        check_steps(pieces_of(sample))
        results = [] if unmodelled(sample) else [differences(sample, seed) for seed in seeds]
        compared += {} in results
        if any(results):
            found[sample.text] = next(filter(None, results))
    return found, compared


def without_a_model(samples):
    return {sample.mnemonic.split(".")[0] for sample in samples if unmodelled(sample)} - ESTIMATES


@pytest.mark.parametrize("build", BUILDS)
def test_what_clang_emits(build):
    samples = forms_in(cached_object("kernels", f"-target {build} -O3 -fno-math-errno"))
    found, compared = faults(samples)
    assert (found, without_a_model(samples)) == ({}, set())
    assert compared > (0.95 if can_run() or "v3" not in build else 0.3) * len(samples) > 150


@pytest.mark.parametrize(
    "prefix", ["x86_64-linux-gnu", "i686-linux-gnu", "arm-linux-gnueabihf", "aarch64-linux-gnu"]
)
def test_what_gcc_emits(prefix, tmp_path):
    if not (compiler := shutil.which(f"{prefix}-gcc")):
        pytest.skip(f"{prefix}-gcc is not installed")
    subprocess.run(
        [compiler, "-c", "-w", "-O2", SOURCES / "kernels.c", "-o", tmp_path / "unit.o"], check=True
    )
    samples = forms_in(tmp_path / "unit.o")
    found, compared = faults(samples)
    assert (found, without_a_model(samples)) == ({}, set())
    assert compared > 0.95 * len(samples) > 300


@pytest.mark.parametrize(
    ("arch", "code", "text"),
    [
        (Arch.X86_64, "f30fbdc9", "lzcnt ecx, ecx"),
        (Arch.X86_64, "660f5bd5", "cvtps2dq xmm2, xmm5"),
        (Arch.X86, "d9eb", "fldpi "),
        (Arch.X86, "d9e5dfe0", "fxam; fnstsw ax"),
        (Arch.X86, "d9e4dfe0", "ftst; fnstsw ax"),
        (Arch.X86, "dde1dfe09e", "fucom st1; fnstsw ax; sahf"),
        (Arch.THUMB, "11f00045", "ands r5, r1, #0x80000000"),
        (Arch.THUMB, "7fea645c", "mvns.w ip, r4, asr #21"),
        (Arch.THUMB, "9847", "blx r3"),
        (Arch.THUMB, "9f46", "mov pc, r3"),
        (Arch.THUMB, "00f004e8", "blx #0x40000c"),
        (Arch.ARM, "000000fb", "blx #0x40000a"),
        (Arch.ARM, "1080bde8", "pop {r4, pc}"),
        (Arch.ARM, "410af4ee", "vcmp.f32 s1, s2"),
        (Arch.ARM, "048bbd0c", "vpopeq {d8, d9}"),
        (Arch.ARM64, "29c1bff8", "ldapr x9, [x9]"),
        (Arch.ARM64, "49fd9f08", "stlrb w9, [x10]"),
        (Arch.ARM64, "d072a038", "lduminab w0, w16, [x22]"),
    ],
)
def test_what_sleigh_has_wrong_or_leaves_out(arch, code, text):
    assert faults([Sample(arch, bytes.fromhex(code), text)], range(12)) == ({}, 1)


@pytest.mark.parametrize(
    ("arch", "code", "other", "text"),
    [
        (Arch.X86, "01d8", "11d8", "add eax, ebx"),
        (Arch.X86_64, "8818", "668918", "mov [rax], bl"),
        (Arch.THUMB, "9847", "9f46", "blx r3"),
        (Arch.ARM64, "2064a24e", "2064a26e", "smax v0.4s, v1.4s, v2.4s"),
    ],
)
def test_the_comparison_tells_an_instruction_from_its_neighbour(monkeypatch, arch, code, other, text):
    lifted = pieces_of(Sample(arch, bytes.fromhex(other), text))
    monkeypatch.setattr(comparing, "pieces_of", lambda _: lifted)
    assert faults([Sample(arch, bytes.fromhex(code), text)], range(6))[0]


def lift_noise():
    rng = random.Random(1)
    starts = [b"", b"\x0f", b"\x66\x0f", b"\x66\x0f\x3a", b"\xc5", b"\xc4\xe2", b"\x62\xf1"]
    for arch, code in CRASHES:
        assert unmodelled(Sample(arch, bytes.fromhex(code), ""))
    for arch in NAMES:
        for _ in range(1500):
            start = rng.choice(starts) if arch in (Arch.X86, Arch.X86_64) else b""
            check_steps(pieces_of(Sample(arch, start + rng.randbytes(12), "")))


def test_any_bytes_can_be_lifted():
    """In a process of its own, since SLEIGH crashes on some."""
    command = [sys.executable, "-c", f"from {__name__} import lift_noise; lift_noise()"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
