"""An instruction that is written from a template must have the steps that lifting it in its place gives."""

import importlib.resources
import random

import pytest

from binloupe.arch import PROCESSORS
from binloupe.ir.lifting import Lifter
from binloupe.model.image import Arch
from tests.decompiler.support import stored
from tests.fixtures import build


def spelled(pieces):
    """With no names for temporaries: a variable is its cell, its number, or the step that made it."""
    made, lines = {}, []

    def value(variable):
        if variable.name:
            return made.get(variable, variable.name)
        return made.get(variable, (variable.size, variable.constant, variable.is_relative))

    for piece in pieces:
        for step in piece.steps:
            args = tuple(map(value, step.args))
            # A part of a register may be read afresh, or be known from the instruction that wrote it.
            if step.op == "Slice" and (known := made.get((args[0], step.args[1].constant, step.out.size))):
                made[step.out] = known
                continue
            made[step.out] = found = hash((step.op, step.out.size, args, step.name))
            if step.op in ("ZExt", "Insert") and step.out.name:
                offset = step.args[2].constant if step.op == "Insert" else 0
                made[found, offset, step.args[step.op == "Insert"].size] = args[step.op == "Insert"]
            if step.out.name or step.op in ("Load", "Store", "Intrinsic"):
                lines.append((step.addr, step.op, step.out.name, found))
        targets = [target if isinstance(target, int) else pieces.index(target) for target in piece.targets]
        lines.append((piece.addr, piece.last, piece.ending, value(piece.operand), targets))
    return lines


def lifters(arch):
    quick, plain = Lifter(PROCESSORS[arch]), Lifter(PROCESSORS[arch])
    plain._semantics.units = lambda *_: []
    return quick, plain


def check(pair, data, addr):
    quick, plain = (spelled(lifter.lift(data, addr, lambda _: 4)) for lifter in pair)
    assert quick == plain, (hex(addr), bytes(data).hex())


@pytest.mark.parametrize("name", ["t32.exe", "t64.exe", "t64-arm.exe", "elf-x86-64", "elf-arm64"])
def test_real_code(name):
    path = importlib.resources.files("distlib") / name if name.endswith("exe") else build("flows", name).path
    program = stored(path.read_bytes())
    pair = lifters(program.header.arch)
    blocks = [block for function in program.functions() for block in program.blocks(function.addr)]
    for block in blocks[:2500]:
        check(pair, program.memory.read(block.start, block.end - block.start), block.start)
    assert sum(template is not None for template, _ in pair[0]._semantics._templates.values()) > 100


@pytest.mark.parametrize("arch", [Arch.X86, Arch.X86_64, Arch.ARM64])
def test_any_instruction_at_any_address(arch, count=3000):
    rng, pair = random.Random(1), lifters(arch)
    for _ in range(count):
        start = rng.choice([b"", b"", b"\x0f", b"\x48\x8d\x05", b"\x67\x8b\x05", b"\x66", b"\xc7\x05"])
        data = (start if arch is not Arch.ARM64 else b"") + bytes(
            rng.choices([0, 255, *rng.randbytes(6)], k=15)
        )
        addr = rng.choice([0, 0x10000000, rng.getrandbits(8 * arch.pointer_size - 1)]) & -4
        for end, _ in pair[0].instruction_ends(data, addr):
            check(pair, data[: end - addr], addr)
            break
