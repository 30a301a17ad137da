"""Mends what Unicorn does to MIPS when it calls a memory hook from a delay slot.

It stores the state of being in that slot, and leaves it there, so that the next block is taken for a slot too and
the branch is made again. No register gives access to that state, but a saved context holds it.
"""

import ctypes
from typing import Any

from unicorn.mips_const import UC_MIPS_REG_PC

_MIPS16, _BRANCHING = 0x400, 0x87F800
"""QEMU's flags. The first is the one that a program counter with its low bit set switches on."""


class DelaySlots:
    def __init__(self, uc: Any) -> None:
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

    def forget(self) -> None:
        self._uc.context_update(self._context)
        if self._words[self._flags] & _BRANCHING:
            self._words[self._flags] &= ~_BRANCHING
            self._uc.context_restore(self._context)
