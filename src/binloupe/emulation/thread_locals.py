"""The first values of thread-local variables, which a loader copies beside the thread's block."""

from binloupe.arch import PROCESSORS
from binloupe.store.program import Program

_LARGEST = 1 << 19
_PT_TLS, _TLS_DIRECTORY = 7, 9


def _number(program: Program, addr: int, size: int = 0) -> int:
    return program.memory.integer(addr, size or program.memory.pointer_size) or 0


def elf_locals(program: Program) -> tuple[int, bytes]:
    """With their distance from the thread's pointer."""
    base, word = program.header.base, program.memory.pointer_size
    table = base + _number(program, base + 24 + word)
    step, count = (_number(program, base + 3 * word + field, 2) for field in (30, 32))
    for entry in (table + n * step for n in range(min(count, 64))):
        if _number(program, entry, 4) == _PT_TLS:
            start, stored, size = (_number(program, entry + n * word) for n in (2, 4, 5))
            alignment = _number(program, entry + (48 if word == 8 else 28)) or 1
            if stored <= size and size + alignment < _LARGEST:
                emulation = PROCESSORS[program.header.arch].emulation
                at = (
                    -size
                    if emulation.locals_lie_below
                    else 2 * word * (emulation.thread_bias is None) + alignment - 1
                )
                return at - at % alignment, program.memory.read(start, stored).ljust(size, b"\0")
    return 0, b""


def pe_locals(program: Program) -> bytes:
    base, word = program.header.base, program.memory.pointer_size
    directories = base + _number(program, base + 0x3C, 4) + 104 + 4 * word
    if not (place := _number(program, directories + 8 * _TLS_DIRECTORY, 4)):
        return b""
    start, end = (_number(program, base + place + n * word) for n in (0, 1))
    return program.memory.read(start, end - start) if 0 < end - start < _LARGEST else b""
