"""Mends two faults of Unicorn 2.1 on MIPS: in delay slots, and in long blocks."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from unicorn import UC_HOOK_CODE, UcError
from unicorn.mips_const import UC_MIPS_REG_PC

_NEVER = (1 << 64) - 1
_MIPS16, _BRANCHING = 0x400, 0x87F800
"""QEMU's flags. The first is the one that a program counter with its low bit set switches on."""
_LONGEST_RUN = 128


class DelaySlots:
    def __init__(self, uc: Any, has_slot: Callable[[int], int], order_mark: str) -> None:
        self._has_slot, self._order_mark = has_slot, order_mark
        self._breaks: set[int] = set()
        """Where Unicorn stops in a long run of instructions, only to be started again."""
        self._pc, self._passed = 0, -1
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
            run = 0 if self._has_slot(word) else run % _LONGEST_RUN + 1
        if len(self._breaks) > known:
            self._set_exits()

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
