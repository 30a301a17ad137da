"""The numbers that DWARF and CodeView give to registers. A part of a register stands for the whole."""

from collections.abc import Iterable

from binloupe.arch.record import Processor, numbered


def _runs(runs: dict[int, Iterable[str]]) -> dict[int, str]:
    return {number: name for first, names in runs.items() for number, name in enumerate(names, first)}


_X86 = ("eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi")
_WIDE = tuple(f"r{name[1:]}" for name in _X86)
_HIGH = numbered("r", 8, 16)
_ARM = (*numbered("r", 0, 13), "sp", "lr")
_ARM64 = (*numbered("x", 0, 31), "sp")
_VECTORS = numbered("q", 0, 32)

# By ELF's number for the processor, since it is each one's ELF supplement that gives them.
_DWARF = {
    3: _runs({0: _X86, 21: numbered("xmm", 0, 8)}),
    40: _runs({0: _ARM}),
    62: _runs(
        {0: ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *_HIGH), 17: numbered("xmm", 0, 16)}
    ),
    183: _runs({0: _ARM64, 64: _VECTORS}),
}
# By PE's. With each go the frame pointer and the base pointer that a procedure's record can name.
_CODEVIEW = {
    0x14C: (_runs({1: _X86[:4], 9: _X86, 17: _X86, 154: numbered("xmm", 0, 8)}), "ebp", "ebx"),
    0x1C4: (_runs({10: _ARM}), "", ""),
    0x8664: (
        _runs({
            1: _WIDE[:4], 9: _WIDE, 17: _WIDE, 154: numbered("xmm", 0, 8), 252: numbered("xmm", 8, 16),
            324: ("rsi", "rdi", "rbp", "rsp", "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp"),
            336: _HIGH * 4,
        }),
        "rbp", "r13",
    ),
    0xAA64: (_runs({10: _ARM64[:31], 50: _ARM64, 100: _VECTORS, 140: _VECTORS, 180: _VECTORS}), "x29", "x19"),
}  # fmt: skip


def dwarf_registers(processor: Processor) -> dict[int, str]:
    return _DWARF.get(processor.files.elf, {})


def codeview_registers(processor: Processor) -> tuple[dict[int, str], str, str]:
    return next((_CODEVIEW[number] for number in processor.files.pe if number in _CODEVIEW), ({}, "", ""))
