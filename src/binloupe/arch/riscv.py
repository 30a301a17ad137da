"""RISC-V: the general extensions, and compressed instructions."""

from msgspec.structs import replace

from binloupe.arch.facts import (
    INVALID,
    DataModel,
    Emulation,
    Encodings,
    Engines,
    Files,
    Fixup,
    Halves,
    Relocations,
    Tracing,
    Variant,
    little_words,
    runs,
    whole,
)  # fmt: skip
from binloupe.arch.record import Convention, Processor, numbered
from binloupe.model.image import Arch

INTEGERS = (
    "zero", "ra", "sp", "gp", "tp", *numbered("t", 0, 3), "s0", "s1", *numbered("a", 0, 8), *numbered("s", 2, 12),
    *numbered("t", 3, 7),
)  # fmt: skip
FLOATS = (*numbered("ft", 0, 8), "fs0", "fs1", *numbered("fa", 0, 8), *numbered("fs", 2, 12),
    *numbered("ft", 8, 12))  # fmt: skip
"""Both are in the order of their numbers."""
_GENERAL = tuple(name for name in INTEGERS if name not in ("zero", "tp"))

_SOFT = Convention(
    name="RISC-V", word=4, integers=numbered("a", 0, 8), results=("a0", "a1"), preserved=(*numbered("s", 0, 12), "gp"),
    variadic="integers", records="flattened", largest_result=8, wide_floats="words",
)  # fmt: skip
_HARD = replace(
    _SOFT,
    floats=numbered("fa", 0, 8),
    float_results=("fa0", "fa1"),
    preserved=(*_SOFT.preserved, *numbered("fs", 0, 12)),
)

_BRANCH, _JAL, _JALR, _LUI, _AUIPC = 0x63, 0x6F, 0x67, 0x37, 0x17


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _form(word: int) -> tuple[int, int]:
    """Each standard number is 64, in its place."""
    opcode = word & 0x7F
    if opcode in (0x03, 0x07) or (opcode in (0x13, 0x1B) and not word & 0x7000):
        return word & 0xF_FFFF | 64 << 20, _signed(word >> 20, 12) - 64
    if opcode == _JALR and word >> 20:
        return word & 0xF_FFFF | 64 << 20, _signed(word >> 20, 12) - 64
    if opcode in (0x23, 0x27):
        return word & 0x1FF_F07F | 2 << 25, _signed(word >> 25 << 5 | word >> 7 & 31, 12) - 64
    if opcode in (_LUI, _AUIPC):
        return word & 0xFFF | 64 << 12, _signed(word >> 12, 20) - 64 << 12
    if opcode == _BRANCH:
        distance = word >> 31 << 12 | (word & 0x80) << 4 | word >> 20 & 0x7E0 | word >> 7 & 0x1E
        return word & 0x1FF_F07F | 2 << 25, _signed(distance, 13) - 64
    if opcode == _JAL:
        distance = word >> 31 << 20 | word & 0xF_F000 | word >> 9 & 0x800 | word >> 20 & 0x7FE
        return word & 0xFFF | 64 << 20, _signed(distance, 21) - 64
    return word, 0


def _condition_bit(word: int, size: int, _mode: bool) -> int | None:
    if size == 2:
        return 13 if word & 0xC003 == 0xC001 else None
    return 12 if word & 0x7F == _BRANCH else None


_UPPER, _LOAD, _STORE = (
    Fixup(4, ((12, 12, 20),), carry=0x800),
    Fixup(4, ((0, 20, 12),)),
    Fixup(4, ((0, 7, 5), (5, 25, 7))),
)
_SIX_BITS = Fixup(1, ((0, 0, 6),))
_BRANCHES = {
    16: (4, ((1, 8, 4), (5, 25, 6), (11, 7, 1), (12, 31, 1))),
    17: (4, ((1, 21, 10), (11, 20, 1), (12, 12, 8), (20, 31, 1))),
    44: (2, ((1, 3, 2), (3, 10, 2), (5, 2, 1), (6, 5, 2), (8, 12, 1))),
    45: (2, ((1, 3, 3), (4, 11, 1), (5, 2, 1), (6, 7, 1), (7, 6, 1), (8, 9, 2), (10, 8, 1), (11, 12, 1))),
}
_FIXUPS = {
    1: whole(4), 2: whole(8), 57: whole(4)._replace(origin="place"), 26: _UPPER, 27: _LOAD, 28: _STORE,
    20: _UPPER._replace(target="slot", origin="place"), 23: _UPPER._replace(origin="place"),
    24: _LOAD._replace(target="partner"), 25: _STORE._replace(target="partner"),
    52: _SIX_BITS._replace(sign=-1, accumulates=True), 53: _SIX_BITS, 54: whole(1), 55: whole(2), 56: whole(4),
    **{33 + n: whole(1 << n % 4)._replace(sign=1 if n < 4 else -1, accumulates=True) for n in range(8)},
    **{number: Fixup(size, bits, "callee", "place") for number, (size, bits) in _BRANCHES.items()},
}  # fmt: skip
_CALL = tuple(part._replace(target="callee", origin="place") for part in (_UPPER, _LOAD._replace(offset=4)))


def _stub(distance: int, load: int) -> bytes:
    return little_words(0xE17 | distance + 0x800 & ~0xFFF, load | distance << 20, 0xE_0367, 0x13)


RISCV32 = Processor(
    name=Arch.RISCV32,
    spellings=dict.fromkeys(("rv32", "risc-v32"), Arch.RISCV32),
    family="pcode",
    word=4,
    language="RISCV:LE:32:RV32GC",
    semantics="riscv",
    general=_GENERAL,
    vectors=FLOATS,
    vector_size=8,
    threads={"tp": "thread"},
    thread_register="tp",
    scratch=("pc", "zero", "reserve"),
    stack_pointer="sp",
    link="ra",
    global_pointer="gp",
    conventions={"": _HARD, "soft": _SOFT},
    system_calls={"": ("a7", *numbered("a", 0, 6))},
    encodings=Encodings(alignments=(2,), no_ops=(b"\x01\x00",), condition_bit=_condition_bit, long_bits=3,
        branches=r"(?:c\.)?(?:b(?:eq|ne|[lg][te])[uz]?|j|jal)", lists_distances=True, slowness=3),
    tracing=Tracing(
        form=_form,
        halves=(Halves((0x7F, 0x37, 7), (0x7077, 0x13, 15), True, 12),),
        padding=("0000", "0001", "00000013"),
        # The three ways to lower the stack pointer, and a call of the routine that saves registers.
        prologues=("1101/ff83", "7101/ff83", "80010113/800fffff", "000002ef/00000fff"),
        stub_registers=("t1", "t3"),
    ),
    files=Files(
        elf=243, relocations=Relocations(relative=(3,), resolved=(58,), slots=(5,), absolute=(1,), copy=4),
        variants=(Variant(6, 0, convention="soft"),), dwarf=runs({1: INTEGERS[1:], 32: FLOATS}),
        fixups={number: (each,) for number, each in _FIXUPS.items()} | {18: _CALL, 19: _CALL, 0: (), 43: (), 51: ()},
        stub=lambda slot, stub: _stub(slot - stub, 0xE_2E03),
    ),
    data_model=DataModel(
        long_double={"": 16}, widest_vector={"": 16}, wide_alignment={"": 0}, padding_aligns={"": False}
    ),
    engines=Engines(capstone=("RISCV", "RISCV32 RISCVC"), unicorn=("RISCV", "RISCV32"), capa="riscv32"),
    emulation=Emulation(
        registers=_GENERAL, spellings={"fp": "s0", **{f"x{INTEGERS.index(name)}": name for name in _GENERAL}},
        counter="pc", frame_pointers=("s0",), float_prefix="fa", start_values={"mstatus": 0x6000},
        thread_registers=("tp",), thread_bias=0, system_interrupt=8, trap_skip=4, traps={2: INVALID, 3: "A breakpoint"},
    ),
)  # fmt: skip

RISCV64 = replace(
    RISCV32,
    name=Arch.RISCV64,
    spellings=dict.fromkeys(("rv64", "risc-v64"), Arch.RISCV64),
    word=8,
    language="RISCV:LE:64:RV64GC",
    conventions={
        name: replace(convention, word=8, largest_result=16, extends_to_word="signed")
        for name, convention in RISCV32.conventions.items()
    },
    files=replace(
        RISCV32.files,
        relocations=RISCV32.files.relocations._replace(absolute=(2,)),
        stub=lambda slot, stub: _stub(slot - stub, 0xE_3E03),
    ),
    engines=Engines(capstone=("RISCV", "RISCV64 RISCVC"), unicorn=("RISCV", "RISCV64"), capa="riscv64"),
)
