"""Runs one instruction lifted, and in Unicorn, from the same state."""

import random
import re
import struct
from functools import lru_cache

import unicorn
from unicorn import arm64_const, arm_const, x86_const

from binloupe.arch import PROCESSORS
from binloupe.code.listing import decode
from binloupe.ir import floats
from binloupe.ir.evaluate import ones
from binloupe.ir.lifting import lifter_of
from binloupe.ir.machine import Machine
from binloupe.model.image import Arch

CODE = 0x400000
ENGINES = {
    Arch.X86: (unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86_const, "UC_X86_REG_"),
    Arch.X86_64: (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86_const, "UC_X86_REG_"),
    Arch.ARM: (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM, arm_const, "UC_ARM_REG_"),
    Arch.THUMB: (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, arm_const, "UC_ARM_REG_"),
    Arch.ARM64: (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64_const, "UC_ARM64_REG_"),
}
X86_FLAGS = {"cf": 0, "pf": 2, "zf": 6, "sf": 7, "of": 11}
ARM_FLAGS = {"ng": 31, "zr": 30, "cy": 29, "ov": 28}
UNDEFINED_FLAGS = {
    "i?mul": "pf zf sf", "i?div|bs[fr]": "cf pf sf of", "i?div": "zf", "fu?comip?": "sf of",
    "s[ah][lr]d?|r[oc][lr]": "of", "bt[src]?|[lt]zcnt|andn|bextr|bls.*|bzhi": "pf sf of",
}  # fmt: skip
EDGES = (
    0,
    1,
    2,
    7,
    31,
    32,
    0x7F,
    0x80,
    0xFF,
    0x7FFF,
    0x8000,
    0x7FFFFFFF,
    0x80000000,
    0xFFFFFFFF,
    1 << 63,
    -1,
)


class NotComparable(Exception):
    """The instruction traps, or one side does not know it."""


class Memory:
    def __init__(self, code, reals):
        self.code, self.reals, self.written = code, reals, {}

    def page(self, start):
        return _page(start, self.reals)

    def first(self, addr):
        return (
            self.code[addr - CODE]
            if 0 <= addr - CODE < len(self.code)
            else self.page(addr & -4096)[addr & 4095]
        )

    def load(self, addr, size):
        data = bytes(self.written.get(at, self.first(at)) for at in range(addr, addr + size))
        return int.from_bytes(data, "little"), None

    def store(self, addr, size, value, source):
        self.written |= dict(enumerate(int(value).to_bytes(size, "little"), addr))

    def intrinsic(self, step, arguments):
        raise NotComparable


@lru_cache(16)
def _page(start, reals):
    generator = random.Random(start)
    return (
        b"".join(real(generator, reals) for _ in range(64 // reals)) * 64
        if reals
        else generator.randbytes(4096)
    )


def real(generator, size):
    number = generator.choice([0.0, 1.5, 2.5, generator.uniform(0, 1000), generator.uniform(0, 4)])
    return struct.pack("<f" if size == 4 else "<d", number)


def instructions(program, *, by_form=True):
    """The processor, bytes and text of a program's instructions: one for each form, whatever its registers."""
    seen = set()
    for function in program.functions():
        arch = program.header.arch
        arch = (Arch.THUMB if function.thumb else Arch.ARM) if PROCESSORS[arch].mode_bit else arch
        for block in program.blocks(function.addr):
            listed = list(decode(program.memory, arch, block.start, block.end, thumb=function.thumb))
            while listed:
                count = len(listed[0].mnemonic) if re.fullmatch("it[te]*", listed[0].mnemonic) else 1
                group, listed = listed[:count], listed[count:]
                text = "; ".join(f"{one.mnemonic} {one.operands}" for one in group)
                form = re.sub(
                    r"(?<![.\w])-?(0x)?[0-9a-f]*\d[0-9a-f]*|(?<=\b[rxwsdqv])\d+|(?<=mm)\d+", "", text
                )
                form = re.sub(r"\b([re])([a-d]x|[sd]i|bp)\b", r"\1", form)
                if form not in seen:
                    seen.add(form)
                    yield arch, program.memory.read(group[0].addr, sum(one.size for one in group)), text


def _state(arch, text, generator, reals):
    processor = PROCESSORS[arch]
    near = "[" in text or re.search(
        r"\b(v?(ldm|stm|push|pop)|leave|call|ret|rep|movs[bwdq] *$|stos|lods)", text
    )
    state = {}
    for name in processor.general:
        kinds = [generator.choice(EDGES), generator.getrandbits(64), generator.getrandbits(6), 5]
        pointer = generator.randrange(0x1000000, 0x2000000, 64)
        state[name] = (
            pointer if near or name == processor.stack_pointer else generator.choice(kinds)
        ) & ones(processor.word)
    if "rep" in text:
        state[processor.general[1]] = generator.randrange(4)
    for name in processor.vectors[:16] if arch is Arch.X86_64 else processor.vectors:
        lanes = (
            b"".join(real(generator, reals) for _ in range(16 // reals)) if reals else generator.randbytes(16)
        )
        state[name] = int.from_bytes(lanes, "little")
    flags = X86_FLAGS if "cf" in processor.flags else ARM_FLAGS
    return state | {name: generator.getrandbits(1) for name in flags}


def _real_size(text):
    mnemonic, _, operands = text.split("; ")[-1].partition(" ")
    if re.search(r"(?<!mov)[sp]s$|[sp]s2|\.f32$", mnemonic) or (mnemonic[0] == "f" and "dword" in operands):
        return 4
    if re.search(r"(?<!mov)(?<!^p...)[sp]d$|[sp]d2|\.f64$", mnemonic):
        return 8
    if mnemonic[0] == "f":
        return 4 if re.search(r"\bs\d+(, #.*)?$|\.[24]s$|\.s\[", operands) else 8
    return 0


def _lifted(arch, code, state, memory, stack):
    lifter, machine = lifter_of(PROCESSORS[arch]), Machine()
    registers = lifter.registers
    values = {**registers.resting, **dict.fromkeys(registers.threads, 0)}
    for name, value in (state | {f"st{n}": value for n, value in enumerate(stack)}).items():
        for position, cell in enumerate(registers.cells([name])):
            values[cell] = value >> 64 * position & ones(cell.size)
    machine.values |= values
    machine.sources |= dict.fromkeys(values)
    target = lifter.lift(code, CODE + (arch is Arch.THUMB), lambda _: len(code))[0]
    for _ in range(1000):
        if isinstance(target, int):
            break
        if any(step.op == "Opaque" for step in target.steps):
            raise NotComparable
        value = machine.run(target, memory)
        target = (
            target.targets[target.ending == "branch" and not value]
            if target.ending in ("jump", "branch")
            else value
        )
    found = {
        name: sum(machine.values[cell] << 64 * n for n, cell in enumerate(registers.cells([name])))
        for name in state
    }
    stacked = {f"st{n}": machine.values[registers.cell(f"st{n}")] for n in range(2) if stack}
    return found | stacked | {"pc": target & ~PROCESSORS[arch].mode_bit}


def _emulated(arch, code, state, memory, stack, count):
    family, mode, constants, prefix = ENGINES[arch]
    engine = unicorn.Uc(family, mode)
    is_x86 = family == unicorn.UC_ARCH_X86
    flags, holder = (
        (X86_FLAGS, "eflags") if is_x86 else (ARM_FLAGS, "nzcv" if arch is Arch.ARM64 else "apsr_nzcv")
    )
    written, left = {}, []

    def number(name):
        return getattr(constants, prefix + name.upper())

    def fill(engine, access, addr, size, value, _):
        if access == unicorn.UC_MEM_FETCH_UNMAPPED:
            left.append(addr)
            return False
        for start in {addr & -4096, addr + size - 1 & -4096} - {first for first, *_ in engine.mem_regions()}:
            engine.mem_map(start, 4096)
            engine.mem_write(start, memory.page(start))
        return True

    fill(engine, 0, CODE, 1, 0, None)
    engine.mem_write(CODE, code)
    # Unicorn counts instructions wrongly in an `it` block.
    engine.hook_add(
        unicorn.UC_HOOK_BLOCK, lambda *_: engine.emu_stop(), begin=CODE + len(code), end=CODE + 4095
    )
    engine.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, fill)
    engine.hook_add(unicorn.UC_HOOK_MEM_WRITE, lambda _, __, addr, size, *rest: written.update({addr: size}))
    if family == unicorn.UC_ARCH_ARM:
        engine.reg_write(number("fpexc"), 1 << 30)
    for name, value in state.items():
        if name not in flags:
            engine.reg_write(number(name), value)
    engine.reg_write(number(holder), sum(state[name] << bit for name, bit in flags.items()))
    if stack:
        engine.reg_write(number("fpcw"), 0x37F)
        engine.reg_write(number("fptag"), 0xFF00)
        for position, value in enumerate(stack):
            engine.reg_write(number(f"fp{position}"), (value & ones(8), value >> 64))
    try:
        engine.emu_start(CODE + (arch is Arch.THUMB), CODE + len(code), count=count)
    except unicorn.UcError:
        if not left:
            raise NotComparable from None
    word = engine.reg_read(number(holder))
    found = {
        name: word >> flags[name] & 1 if name in flags else engine.reg_read(number(name)) for name in state
    }
    for position in range(2 if stack else 0):
        low, high = engine.reg_read(number(f"fp{((engine.reg_read(number('fpsw')) >> 11) + position) % 8}"))
        found[f"st{position}"] = high << 64 | low
    found["pc"] = engine.reg_read(number({Arch.X86: "eip", Arch.X86_64: "rip"}.get(arch, "pc")))
    stored = {
        at: byte
        for addr, size in written.items()
        for at, byte in enumerate(engine.mem_read(addr, size), addr)
    }
    return found, stored


def differences(arch, code, text, seed):
    """Each register that ends otherwise, with Unicorn's value and ours."""
    generator, reals = random.Random(seed), _real_size(text)
    state, memory = _state(arch, text, generator, reals), Memory(code, reals)
    is_x87 = text[0] == "f" and "cf" in state
    stack = [floats.convert(int.from_bytes(real(generator, 8), "little"), 8, 10) for _ in range(8 * is_x87)]
    try:
        ours = _lifted(arch, code, state, memory, stack)
    except ZeroDivisionError:
        raise NotComparable from None
    theirs, stored = _emulated(
        arch, code, state, memory, stack, 20 if "rep" in text else text.count(";") or 1
    )
    mnemonic = text.removeprefix("lock ").split()[0]
    undefined = " ".join(
        names for pattern, names in UNDEFINED_FLAGS.items() if re.fullmatch(pattern, mnemonic)
    )
    found = {
        name: (hex(value), hex(ours[name]))
        for name, value in theirs.items()
        if value != ours[name] and name not in undefined.split()
    }
    if all(
        floats.is_nan(int(side, 16) & ones(size), size)
        for size in [10 if is_x87 else reals or 8]
        for pair in found.values()
        for side in pair
    ):
        found = {}  # The bits of a NaN differ among processors.
    changed = [
        {at: byte for at, byte in side.items() if byte != memory.first(at)}
        for side in (stored, memory.written)
    ]
    return found | ({} if changed[0] == changed[1] else {"memory": changed})
