"""Each processor's registers and calling conventions, behind one interface."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import unicorn
from unicorn import arm64_const, arm_const, x86_const
from unicorn import unicorn_const as const

from binloupe.arch import PROCESSORS
from binloupe.engines.unicorn.memory import AddressSpace
from binloupe.model.emulation import REGISTERS
from binloupe.model.image import Arch, Header

Place = str | int
"""A register, or the address of a word."""
_CODE_CACHE = 128 << 20
_THUMB_FLAG, _CONDITION_STATE = 0x20, 0x0600FC00
_ENGINES = {
    Arch.X86: (const.UC_ARCH_X86, const.UC_MODE_32, x86_const, "UC_X86_REG_"),
    Arch.X86_64: (const.UC_ARCH_X86, const.UC_MODE_64, x86_const, "UC_X86_REG_"),
    Arch.ARM: (const.UC_ARCH_ARM, const.UC_MODE_ARM, arm_const, "UC_ARM_REG_"),
    Arch.THUMB: (const.UC_ARCH_ARM, const.UC_MODE_ARM, arm_const, "UC_ARM_REG_"),
    Arch.ARM64: (const.UC_ARCH_ARM64, const.UC_MODE_ARM, arm64_const, "UC_ARM64_REG_"),
}


def new_engine(arch: Arch) -> Any:
    uc: Any = unicorn.Uc(*_ENGINES[arch][:2])
    if arch is Arch.ARM64:
        # Apple's and recent Linux code use atomics and pointer authentication.
        uc.ctl_set_cpu_model(arm64_const.UC_CPU_ARM64_MAX)
    uc.ctl_set_tcg_buffer_size(_CODE_CACHE)
    uc.ctl_set_tlb_mode(const.UC_TLB_VIRTUAL)
    return uc


class Cpu:
    """An address of code has its low bit set if the code is Thumb."""

    def __init__(self, uc: Any, memory: AddressSpace, header: Header) -> None:
        self._uc, self._memory = uc, memory
        self.arch = arch = Arch.ARM if header.arch is Arch.THUMB else header.arch
        self.os = header.os
        self.word = arch.pointer_size
        self.mask = (1 << 8 * self.word) - 1
        self.x86 = arch in (Arch.X86, Arch.X86_64)
        self.general = REGISTERS[arch]
        constants, prefix = _ENGINES[arch][2:]
        self._ids = {k.removeprefix(prefix).lower(): v for k, v in vars(constants).items() if prefix in k}
        self._pc, self.stack_register, self.result, arguments = {
            Arch.X86: ("eip", "esp", "eax", ""),
            Arch.X86_64: ("rip", "rsp", "rax", "rdi rsi rdx rcx r8 r9"),
            Arch.ARM: ("pc", "sp", "r0", "r0 r1 r2 r3"),
            Arch.ARM64: ("pc", "sp", "x0", "x0 x1 x2 x3 x4 x5 x6 x7"),
        }[arch]
        win64 = arch is Arch.X86_64 and header.os == "windows"
        self.argument_registers = ["rcx", "rdx", "r8", "r9"] if win64 else arguments.split()
        self.first_stacked = self.word * (self.x86 + 4 * win64)
        """How far above the stack pointer a callee finds its first argument that is not in a register."""

    def __getitem__(self, name: str) -> int:
        value: int = self._uc.reg_read(self._ids[name])
        return value

    def __setitem__(self, name: str, value: int) -> None:
        self._uc.reg_write(self._ids[name], value & self.mask)

    def __contains__(self, name: str) -> bool:
        return name in self._ids

    def start_thread(self, block: int, tables: int) -> None:
        """Switch on floating point, and point the thread's registers at its block."""
        if self.arch is Arch.X86:
            # Flat data for the stack, then the thread's block: a 32-bit segment's base comes from a table.
            entries = [(0, 0), (0, 0x93), (block, 0xF3)]
            packed = (
                struct.pack("<HHBBBB", 0xFFFF, b & 0xFFFF, b >> 16 & 0xFF, k, 0xCF, b >> 24)
                for b, k in entries
            )
            self._memory.write(tables, b"".join(packed))
            self._uc.reg_write(self._ids["gdtr"], (0, tables, 8 * len(entries) - 1, 0))
            self["ss"] = self["ds"] = self["es"] = 1 << 3
            self["fs"] = self["gs"] = 2 << 3 | 3
        elif self.arch is Arch.X86_64:
            self["fs_base"] = self["gs_base"] = block
        elif self.arch is Arch.ARM:
            self["fpexc"], self["c13_c0_3"] = 1 << 30, block
        else:
            self["cpacr_el1"] = 3 << 20
            self["tpidr_el0"] = self["tpidrro_el0"] = self["x18"] = block
        if self.x86:
            self["fpcw"], self["fptag"], self["mxcsr"] = 0x37F, 0xFFFF, 0x1F80

    @property
    def thread_pointer(self) -> int:
        return self[PROCESSORS[self.arch].thread_register]

    def forget_condition(self) -> None:
        """To call a memory hook inside a Thumb `it` block, Unicorn stores that block's state, and leaves it
        there to make the next block's instructions conditional."""
        if (status := self["cpsr"]) & _CONDITION_STATE:
            self["cpsr"] = status & ~_CONDITION_STATE

    def with_mode(self, addr: int) -> int:
        return addr | (self.arch is Arch.ARM and bool(self["cpsr"] & _THUMB_FLAG))

    def without_mode(self, addr: int) -> int:
        return addr & ~1 if self.arch is Arch.ARM else addr

    @property
    def pc(self) -> int:
        return self.with_mode(self[self._pc])

    @property
    def sp(self) -> int:
        return self[self.stack_register]

    @sp.setter
    def sp(self, value: int) -> None:
        self[self.stack_register] = value

    def signed(self, value: int, size: int = 0) -> int:
        bits = 8 * (size or self.word)
        return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)

    def float_register(self, position: int) -> str:
        return f"xmm{position}" if self.x86 else f"d{position}"

    def set_bits(self, name: str, value: int) -> None:
        """For a register that is wider than a word."""
        self._uc.reg_write(self._ids[name], value)

    def give_double(self, value: float) -> None:
        """As a function's result."""
        if self.arch is not Arch.X86:
            self.set_bits(self.float_register(0), int.from_bytes(struct.pack("<d", value), "little"))
            return
        fraction, exponent = math.frexp(abs(value))
        if not math.isfinite(value):
            fraction, exponent = 0.75 if math.isnan(value) else 0.5, 0x7FFF - 16382
        sign, top = math.copysign(1, value) < 0, (self["fpsw"] >> 11) - 1 & 7
        stored = int(math.ldexp(fraction, 64)), sign << 15 | (exponent + 16382 if value else 0)
        self._uc.reg_write(self._ids[f"fp{top}"], stored)
        self["fpsw"], self["fptag"] = self["fpsw"] & ~0x3800 | top << 11, self["fptag"] & ~(3 << 2 * top)

    def x87_top(self) -> float | None:
        top = self["fpsw"] >> 11 & 7
        if self["fptag"] >> 2 * top & 3 == 3:
            return None
        mantissa, exponent = self._uc.reg_read(self._ids[f"fp{top}"])
        scale = max(-1200, min((exponent & 0x7FFF) - 16383 - 63, 960))
        return math.ldexp(-mantissa if exponent >> 15 else mantissa, scale)

    def fetch(self, place: Place) -> int:
        return self[place] if isinstance(place, str) else self._memory.integer(place, self.word)

    raw = fetch
    """Which the solver's processor gives as a term."""

    # As a function is entered

    def place_of(self, position: int) -> Place:
        stacked = position - len(self.argument_registers)
        if stacked < 0:
            return self.argument_registers[position]
        return self.sp + self.first_stacked + stacked * self.word

    def argument(self, position: int) -> int:
        return self.fetch(self.place_of(position))

    @property
    def return_address(self) -> int:
        return self._memory.integer(self.sp, self.word) if self.x86 else self["lr"]

    def enter(self, arguments: Sequence[int], return_address: int) -> None:
        """Do what a caller does, short of the jump."""
        registers = self.argument_registers
        for name, value in zip(registers, arguments, strict=False):
            self[name] = value
        stacked = b"".join((v & self.mask).to_bytes(self.word, "little") for v in arguments[len(registers) :])
        self.sp = top = ((self.sp - len(stacked) - self.first_stacked) & -16) - self.word * self.x86
        self._memory.write(top + self.first_stacked, stacked)
        if self.x86:
            self._memory.write_integer(top, return_address, self.word)
        else:
            self["lr"] = return_address

    def leave(self, result: int | None, popped: int = 0) -> int:
        """Do what a callee's return does, and give the address that it leads to."""
        back = self.return_address
        if result is not None:
            self[self.result] = result
        if self.x86:
            self.sp += self.word + popped
        return back
