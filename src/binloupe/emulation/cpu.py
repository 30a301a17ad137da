"""Each processor's registers and calling conventions, behind one interface."""

import math
import struct
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import unicorn
from unicorn import unicorn_const as const

from binloupe.arch import PROCESSORS
from binloupe.emulation.memory import AddressSpace
from binloupe.model.image import Arch, Header

Place = str | int
"""A register, or the address of a word."""
_CODE_CACHE = 128 << 20
_CONDITION_STATE = 0x0600FC00


def _constants(kind: str) -> dict[str, int]:
    return vars(import_module(f"unicorn.{kind.lower()}_const"))


def new_engine(arch: Arch) -> Any:
    engines = PROCESSORS[arch].engines
    kind, mode = engines.unicorn
    # Unicorn starts every PowerPC big-endian, and a bit of its status makes it little-endian.
    order = const.UC_MODE_BIG_ENDIAN * (arch.byte_order == "big" or kind == "PPC")
    uc: Any = unicorn.Uc(getattr(const, f"UC_ARCH_{kind}"), getattr(const, f"UC_MODE_{mode}") | order)
    if engines.unicorn_model:
        uc.ctl_set_cpu_model(_constants(kind)[f"UC_CPU_{engines.unicorn_model}"])
    uc.ctl_set_tcg_buffer_size(_CODE_CACHE)
    uc.ctl_set_tlb_mode(const.UC_TLB_VIRTUAL)
    return uc


class Cpu:
    """An address of code has its low bit set if the code is Thumb."""

    def __init__(self, uc: Any, memory: AddressSpace, header: Header) -> None:
        self._uc, self._memory = uc, memory
        self.processor = processor = PROCESSORS[header.arch]
        self.convention = convention = processor.convention(header.convention)
        self.emulation = processor.emulation
        self.arch, self.os, self.word = processor.name, header.os, processor.word
        self.mask = (1 << 8 * self.word) - 1
        self.general = list(self.emulation.registers)
        kind = processor.engines.unicorn[0]
        prefix = f"UC_{kind}_REG_"
        self._ids = {k.removeprefix(prefix).lower(): v for k, v in _constants(kind).items() if prefix in k}
        self._ids |= {f"r{name}": number for name, number in self._ids.items() if name.isdigit()}
        self.order = header.arch.byte_order
        self.stack_register, self.result = processor.stack_pointer, convention.results[0]
        self.argument_registers = list(convention.integers)
        self.private_registers = [
            name for name in processor.convention("windows").private if name in self.general
        ]
        """Those in which a program's own functions may take arguments, against the convention."""
        self.has_x87_result = "st0" in convention.float_results
        self.first_stacked = convention.first_stack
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
        if not self.emulation.thread_registers:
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
        for name in self.emulation.thread_registers:
            self[name] = block
        for name, value in self.emulation.start_values.items():
            self[name] = value

    @property
    def thread_pointer(self) -> int:
        return self[self.processor.thread_register]

    def forget_condition(self) -> None:
        """To call a memory hook inside a Thumb `it` block, Unicorn stores that block's state, and leaves it
        there to make the next block's instructions conditional."""
        if (status := self["cpsr"]) & _CONDITION_STATE:
            self["cpsr"] = status & ~_CONDITION_STATE

    def with_mode(self, addr: int) -> int:
        flag = self.emulation.mode_flag
        return addr | self.processor.mode_bit if flag and self[flag[0]] & flag[1] else addr

    def without_mode(self, addr: int) -> int:
        return addr & ~self.processor.mode_bit

    @property
    def pc(self) -> int:
        return self.with_mode(self[self.emulation.counter])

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
        """That of an argument."""
        return f"{self.emulation.float_prefix}{self.emulation.first_float + self.emulation.float_step * position}"

    @property
    def float_result(self) -> str:
        return self.float_register(0) if self.emulation.float_result is None else self.emulation.float_result

    def get_bits(self, name: str) -> int:
        """Of a floating-point register, which may be a pair."""
        if self.emulation.float_step == 1:
            return self[name] % (1 << 64)
        return self[name] & self.mask | (self[f"{name[0]}{int(name[1:]) + 1}"] & self.mask) << 32

    def held_float(self, data: bytes) -> int:
        """The bits that a register has for a little-endian number."""
        if len(data) == 4 and self.convention.widens_floats:
            data = struct.pack("<d", *struct.unpack("<f", data))
        # RISC-V takes a single with anything but ones above it for a NaN.
        return int.from_bytes(
            data.ljust(8, b"\xff" if self.convention.records == "flattened" else b"\0"), "little"
        )

    def words_of(self, data: bytes) -> list[int]:
        """Those that pass a little-endian number, in the order of their places."""
        words = [int.from_bytes(data[at : at + self.word], "little") for at in range(0, len(data), self.word)]
        return words[::-1] if self.order == "big" else words

    def set_bits(self, name: str, value: int) -> None:
        """For a register that is wider than a word."""
        if self.emulation.float_step == 2:
            self[name], self[f"{name[0]}{int(name[1:]) + 1}"] = value, value >> 32
        else:
            self._uc.reg_write(self._ids[name], value)

    def give_double(self, value: float) -> None:
        """As a function's result."""
        if not self.has_x87_result:
            self.set_bits(self.float_result, int.from_bytes(struct.pack("<d", value), "little"))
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
        link = self.processor.link
        return self[link] if link else self._memory.integer(self.sp, self.word)

    def enter(self, arguments: Sequence[int], return_address: int) -> None:
        """Do what a caller does, short of the jump."""
        registers = self.argument_registers
        for name, value in zip(registers, arguments, strict=False):
            self[name] = value
        stacked = b"".join(
            (v & self.mask).to_bytes(self.word, self.order) for v in arguments[len(registers) :]
        )
        self.sp = top = ((self.sp - len(stacked) - self.first_stacked) & -16) - self.processor.return_address
        self._memory.write(top + self.first_stacked, stacked)
        if self.processor.link:
            self[self.processor.link] = return_address
        else:
            self._memory.write_integer(top, return_address, self.word)

    def leave(self, result: int | None, popped: int = 0) -> int:
        """Do what a callee's return does, and give the address that it leads to."""
        back = self.return_address
        if result is not None:
            self[self.result] = result
        if not self.processor.link:
            self.sp += self.word + popped
        return back
