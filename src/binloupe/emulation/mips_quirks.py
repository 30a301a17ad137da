"""Mends what Unicorn 2.1 has wrong on MIPS: delay slots, long blocks, linked loads, and the places of traps."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from unicorn import UC_HOOK_CODE, UcError
from unicorn.mips_const import UC_MIPS_REG_0, UC_MIPS_REG_PC

from binloupe.emulation.memory import AddressSpace, Fault
from binloupe.ir.evaluate import signed

_NEVER = (1 << 64) - 1
_MIPS16, _BRANCHING = 0x400, 0x87F800
"""QEMU's flags. The first is the one that a program counter with its low bit set switches on."""
_LONGEST_RUN = 128
_LINKED = {0x30: 4, 0x34: 8, 0x38: 4, 0x3C: 8}
"""The sizes of `ll`, `lld`, `sc` and `scd`."""
_HOOKED_TRAPS = (18, 22, 26, 27)
_FIRST_STORE, _BREAK, _TRAPS = 0x38, 13, range(0x30, 0x37)


class MipsQuirks:
    def __init__(self, uc: Any, memory: AddressSpace, has_slot: Callable[[int], int]) -> None:
        self._memory, self._has_slot = memory, has_slot
        self._order_mark = ">" if memory.byte_order == "big" else "<"
        self._hooked: set[int] = set()
        self._breaks: set[int] = set()
        """Where Unicorn stops in a long run of instructions, only to be started again."""
        self._pc, self._passed, self._trap = 0, -1, 0
        uc.ctl_exits_enabled(True)
        self._uc, self._context = uc, uc.context_save()
        self._words = (ctypes.c_uint32 * (self._context.size // 4)).from_address(self._context.context.value)
        states = []
        for pc in (1, 0):
            uc.reg_write(UC_MIPS_REG_PC, pc)
            uc.context_update(self._context)
            states.append(list(self._words))
        self._flags = next(
            at for at, (odd, even) in enumerate(zip(*states, strict=True)) if odd ^ even == _MIPS16
        )

    def note_code(self, page: int, code: bytes) -> None:
        """Unicorn spends a temporary on each instruction of a block, and crashes after some hundreds."""
        run, known = 0, len(self._breaks)
        for position, (word,) in enumerate(struct.iter_unpack(f"{self._order_mark}I", code)):
            if run == _LONGEST_RUN and (addr := page + 4 * position) not in self._breaks:
                self._breaks.add(addr)
                self._uc.hook_add(UC_HOOK_CODE, self._passing, begin=addr - 4, end=addr - 4)
            if word >> 26 in _LINKED:
                self._hook(page + 4 * position, self._linked)
            elif not word >> 26 and (word & 63 == _BREAK or word & 63 in _TRAPS):
                self._hook(page + 4 * position, self._trapping)
            run = 0 if self._has_slot(word) else run % _LONGEST_RUN + 1
        if len(self._breaks) > known:
            self._set_exits()

    def _hook(self, addr: int, callback: Callable[[Any, int, int, object], None]) -> None:
        if addr not in self._hooked:
            self._hooked.add(addr)
            self._uc.hook_add(UC_HOOK_CODE, callback, begin=addr, end=addr)

    def _linked(self, uc: Any, addr: int, _size: int, _data: object) -> None:
        """Unicorn asks the processor's own page table for these. With one thread, a reservation always holds."""
        word = self._memory.integer(addr, 4)
        if size := _LINKED.get(word >> 26):
            register = UC_MIPS_REG_0 + (word >> 16 & 31)
            place = uc.reg_read(UC_MIPS_REG_0 + (word >> 21 & 31)) + signed(word & 0xFFFF, 2)
            try:
                if is_store := word >> 26 >= _FIRST_STORE:
                    self._memory.write_integer(place, uc.reg_read(register), size)
                uc.reg_write(
                    register, 1 if is_store else signed(self._memory.integer(place, size), size) & _NEVER
                )
            except Fault:
                self._trap = addr
            else:
                uc.reg_write(UC_MIPS_REG_PC, addr + 4)

    def _trapping(self, _uc: object, addr: int, _size: int, _data: object) -> None:
        self._trap = addr

    def place_of_trap(self, number: int) -> int | None:
        """Unicorn overwrites the counter before it reports one."""
        return self._trap if number in _HOOKED_TRAPS else None

    @property
    def started_at(self) -> int:
        return self._pc

    def _passing(self, _uc: object, addr: int, _size: int, _data: object) -> None:
        """Unicorn does not say at which exit it stopped: the counter stays at the last instruction with a hook."""
        self._passed = addr

    def _set_exits(self) -> None:
        if self._breaks:
            self._uc.ctl_set_exits([*self._breaks - {self._pc}, _NEVER])

    def run(self, pc: int, most_instructions: int, is_stopped: Callable[[], bool]) -> None:
        for _ in range(most_instructions // _LONGEST_RUN + 1 if most_instructions else _NEVER):
            self._pc, self._passed = pc, -1
            self._set_exits()
            try:
                self._uc.emu_start(pc, _NEVER, count=most_instructions)
                return
            except UcError:
                # It fails on its way out of any exit, since it looks up the one that is nowhere.
                pc = self._uc.reg_read(UC_MIPS_REG_PC)
                pc += 4 * (pc == self._passed)
                if is_stopped() or pc not in self._breaks or pc == self._pc:
                    raise
        self._uc.reg_write(UC_MIPS_REG_PC, pc)

    def forget(self) -> None:
        """To call a memory hook from a slot, Unicorn stores that it is in one. It leaves that there, so the next block
        is taken for a slot too and the branch is made again. No register holds that state, but a context does."""
        self._uc.context_update(self._context)
        if self._words[self._flags] & _BRANCHING:
            self._words[self._flags] &= ~_BRANCHING
            self._uc.context_restore(self._context)
