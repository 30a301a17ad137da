"""Runs one instruction in Unicorn."""

import unicorn
from unicorn import arm64_const, arm_const, x86_const

from binloupe.arch import PROCESSORS
from binloupe.ir.evaluate import ones
from binloupe.model.image import Arch
from tests.ir.states import CODE, PAGE

_ENGINES = {
    Arch.X86: (unicorn.UC_ARCH_X86, unicorn.UC_MODE_32, x86_const, "UC_X86_REG_", "eip", "eflags"),
    Arch.X86_64: (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86_const, "UC_X86_REG_", "rip", "eflags"),
    Arch.ARM: (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM, arm_const, "UC_ARM_REG_", "pc", "apsr_nzcv"),
    Arch.THUMB: (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, arm_const, "UC_ARM_REG_", "pc", "apsr_nzcv"),
    Arch.ARM64: (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64_const, "UC_ARM64_REG_", "pc", "nzcv"),
}
_BEST_MODELS = {
    unicorn.UC_ARCH_ARM: arm_const.UC_CPU_ARM_MAX,
    unicorn.UC_ARCH_ARM64: arm64_const.UC_CPU_ARM64_MAX,
}


def emulated(sample, state):
    """The registers and the changes to memory after it, or None if it traps."""
    family, mode, constants, prefix, counter, status = _ENGINES[sample.arch]
    engine, bits = unicorn.Uc(family, mode), PROCESSORS[sample.arch].flag_bits
    written, left, end = {}, [], CODE + len(sample.code)
    if family in _BEST_MODELS:
        engine.ctl_set_cpu_model(_BEST_MODELS[family])
    engine.ctl_set_tcg_buffer_size(1 << 20)

    def get(name):
        return engine.reg_read(getattr(constants, prefix + name.upper()))

    def put(name, value):
        engine.reg_write(getattr(constants, prefix + name.upper()), value)

    def fill(engine, access, addr, size, value, _):
        if access == unicorn.UC_MEM_FETCH_UNMAPPED:
            left.append(addr)
            return False
        for start in {addr & -PAGE, addr + size - 1 & -PAGE} - {first for first, *_ in engine.mem_regions()}:
            engine.mem_map(start, PAGE)
            engine.mem_write(start, state.page(start))
        return True

    fill(engine, 0, CODE, 1, 0, None)
    engine.mem_write(CODE, sample.code)
    # Unicorn counts instructions wrongly in an `it` block.
    engine.hook_add(unicorn.UC_HOOK_BLOCK, lambda *_: engine.emu_stop(), begin=end, end=CODE + PAGE - 1)
    engine.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, fill)
    engine.hook_add(unicorn.UC_HOOK_MEM_WRITE, lambda _, __, addr, size, *rest: written.update({addr: size}))
    if family == unicorn.UC_ARCH_ARM:
        put("fpexc", 1 << 30)
    elif family == unicorn.UC_ARCH_X86:
        put("fpcw", 0x37F), put("fptag", 0xFF00), put("mxcsr", 0x1F80)
    for name, value in (state.registers | state.vectors).items():
        put(name, value & ones(16))
    put(status, sum(value << bits[name] for name, value in state.flags.items()))
    for position, value in enumerate(state.stack):
        put(f"fp{position}", (value & ones(8), value >> 64))
    count = 20 if sample.text.startswith("rep") else sample.text.count(";") + (sample.text[:2] != "it")
    try:
        engine.emu_start(CODE + (sample.arch is Arch.THUMB), end, count=count)
    except unicorn.UcError:
        if not left:
            return None
    found = {name: get(name) for name in state.registers} | {"pc": get(counter)}
    found |= {name: get(name) | value >> 128 << 128 for name, value in state.vectors.items()}
    found |= {name: get(status) >> bits[name] & 1 for name in state.flags}
    if family == unicorn.UC_ARCH_ARM:
        found |= {"pc": found["pc"] | get("cpsr") >> 5 & 1, "fpscr": get("fpscr") & 15 << 28}
    for position in range(4 if state.stack else 0):
        low, high = get(f"fp{((get('fpsw') >> 11) + position) % 8}")
        found[f"st{position}"] = high << 64 | low
    stored = {
        at: byte
        for addr, size in written.items()
        for at, byte in enumerate(engine.mem_read(addr, size), addr)
    }
    return found, state.changes(stored)
