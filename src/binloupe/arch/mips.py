"""MIPS up to release 5, with the o32 and the n64 conventions, in both byte orders."""

from msgspec.structs import replace

from binloupe.arch.facts import (
    ALWAYS,
    IF_TAKEN,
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
from binloupe.arch.record import Convention, Processor, big_endian, numbered
from binloupe.model.image import Arch

GENERAL = (
    "at", "v0", "v1", *numbered("a", 0, 4), *numbered("t", 0, 8), *numbered("s", 0, 8), "t8", "t9", "k0", "k1", "gp",
    "sp", "s8", "ra",
)  # fmt: skip
"""From number 1. SLEIGH keeps o32's names for the registers that n64 calls a4 to a7."""
_PAIRS = tuple(f"f{n}_{n + 1}" for n in range(0, 32, 2))
_SAVED = (*numbered("s", 0, 9), "gp")

_O32 = Convention(
    name="o32", word=4, integers=numbered("a", 0, 4), floats=_PAIRS[6:8], results=("v0", "v1"),
    float_results=_PAIRS[:2], preserved=(*_SAVED, *_PAIRS[10:]), first_stack=16, even_pairs=True, shadows="leading",
    variadic="integers", records="split", own_address="t9", exception=("a0", "a1"), reloads_global_pointer=True,
)  # fmt: skip
_N64 = Convention(
    name="n64", word=8, integers=(*numbered("a", 0, 4), *numbered("t", 0, 4)), floats=numbered("f", 12, 20),
    results=("v0", "v1"), float_results=("f0", "f2"), preserved=(*_SAVED, *numbered("f", 24, 32)), positional=True,
    even_pairs=True, variadic="integers", records="split", largest_result=16, wide_floats="halves",
    extends_to_word="signed", own_address="t9", exception=("a0", "a1"),
)  # fmt: skip

_BRANCHES = {1, 4, 5, 6, 7, 20, 21, 22, 23}
_WITH_OFFSET = {8, 9, 24, 25, 26, 27, *range(32, 47), 48, 49, 52, 53, 55, 56, 57, 60, 61, 63}
_LUI, _COPROCESSOR_BRANCH, _STANDARD = 15, 0x228, 0x10


def _delay_slot(word: int) -> int:
    opcode = word >> 26
    if opcode == 0:
        return ALWAYS * (word & 0x3E == 8)
    if word >> 21 == _COPROCESSOR_BRANCH or (opcode == 1 and not word >> 18 & 3):
        return IF_TAKEN if word >> 17 & 1 else ALWAYS
    return IF_TAKEN if 20 <= opcode <= 23 else ALWAYS * (2 <= opcode <= 7)


def _form(word: int) -> tuple[int, int]:
    opcode, number = word >> 26, (word & 0xFFFF ^ 0x8000) - 0x8000
    if opcode in (2, 3):
        return word & ~0x3FF_FFFF | _STANDARD, (word & 0x3FF_FFFF) - _STANDARD << 2
    if opcode in _BRANCHES and _delay_slot(word) and number != 1:
        return word & ~0xFFFF | _STANDARD, number - _STANDARD << 2
    if opcode in _WITH_OFFSET or opcode == _LUI:
        return word & ~0xFFFF | _STANDARD, number - _STANDARD << 16 * (opcode == _LUI)
    return word, 0


def _condition_bit(word: int, _size: int, _mode: bool) -> int | None:
    if word >> 26 == 1 or word >> 21 == _COPROCESSOR_BRANCH:
        return 16 if _delay_slot(word) else None
    is_plain_jump = word >> 16 == 0x1000
    return 26 if word >> 26 in _BRANCHES and not is_plain_jump else None


_TRACING = Tracing(
    form=_form,
    halves=tuple(
        Halves((0xFFE0_0000, 0x3C00_0000, 16), (0xFC00_0000, opcode << 26, 21), opcode == 9)
        for opcode in (9, 13)
    ),
    padding=("00000000",),
    prologues=("3c1c.... 279c.... 0399e021", "27bd8000/ffff8000", "3c02.... 2442.... 27bd8000/ffff8000"),
    stub_registers=("t7", "t8", "t9"),
)

_UNALIGNED = "An access that is not aligned"
_LOW, _HIGH = Fixup(4, ((0, 0, 16),)), Fixup(4, ((16, 0, 16),), carry=0x8000)
_SLOT = _LOW._replace(target="slot", origin="gp")
_FIXUPS = {
    2: whole(4), 18: whole(8), 248: whole(4)._replace(origin="place"), 4: Fixup(4, ((2, 0, 26),), "callee"),
    5: _HIGH, 6: _LOW, 21: _LOW, 7: _LOW._replace(origin="gp"), 10: Fixup(4, ((2, 0, 16),), "callee", "place"),
    9: _SLOT._replace(target="local page"), 11: _SLOT, 19: _SLOT, 20: _SLOT._replace(target="page"),
    12: whole(4)._replace(origin="gp"), 28: Fixup(4, ((32, 0, 16),), carry=0x8000_8000),
    29: Fixup(4, ((48, 0, 16),), carry=0x8000_8000_8000),
    # With 64 bits there are up to three types in one.
    0x120C: whole(8)._replace(origin="gp"), 0x5_1807: _HIGH._replace(origin="gp", sign=-1),
    0x6_1807: _LOW._replace(origin="gp", sign=-1),
}  # fmt: skip


def _stub(slot: int, load: int) -> bytes:
    return little_words(0x3C19_0000 | slot + 0x8000 >> 16, load | slot & 0xFFFF, 0x0320_0008, 0)


MIPSEL = Processor(
    name=Arch.MIPSEL,
    spellings=dict.fromkeys(("mips32el", "mipsle"), Arch.MIPSEL),
    family="pcode",
    word=4,
    language="MIPS:LE:32:default",
    semantics="mips",
    general=(*GENERAL, "hi", "lo"),
    vectors=_PAIRS,
    vector_size=8,
    low_parts={f"f{2 * n}": (pair, 4) for n, pair in enumerate(_PAIRS)},
    invented={**dict.fromkeys(numbered("fcc", 0, 8), 1), "ulr": 0},
    flags=numbered("fcc", 0, 8),
    threads={"ulr": "thread"},
    thread_register="cp0_userlocal",
    scratch=("pc", "isamodeswitch", "zero"),
    stack_pointer="sp",
    link="ra",
    global_pointer="gp",
    conventions={"": _O32, "soft": replace(_O32, floats=(), float_results=(), shadows="")},
    system_calls={"": ("v0", *numbered("a", 0, 4))},
    encodings=Encodings(
        alignments=(4,), no_ops=(bytes(4),), condition_bit=_condition_bit, delay_slot=_delay_slot,
        branches=r"(?!break|bitrev|balign)b\w*|j|jalx?", slowness=3
    ),
    tracing=_TRACING,
    files=Files(
        elf=8, relocations=Relocations(slots=(127,), absolute=(3,), copy=126), lists_got=True, got_bias=0x7FF0,
        soft_float=3, fixups={number: (each,) for number, each in _FIXUPS.items()} | {0: (), 37: ()},
        stub=lambda slot, _: _stub(slot, 0x8F39_0000),
        variants=(
            Variant(0x0200_0000, 0x0200_0000, "microMIPS"), Variant(0xF000_0000, 0x9000_0000, "MIPS release 6"),
            Variant(0xF000_0000, 0xA000_0000, "MIPS release 6"), Variant(0x20, 0x20, "MIPS n32"),
            Variant(0x0400_0000, 0x0400_0000, warning="Some of its functions are MIPS16 code, which is not read."),
        ),
        dwarf=runs({1: GENERAL}) | {32 + 2 * n: pair for n, pair in enumerate(_PAIRS)},
    ),
    data_model=DataModel(
        long_double={"": 8}, widest_vector={"": 8}, wide_alignment={"": 0}, padding_aligns={"": False}
    ),
    engines=Engines(capstone=("MIPS", "MIPS32"), keystone=("MIPS", "MIPS32"), unicorn=("MIPS", "MIPS32"),
                    unicorn_model="MIPS32_74KF", capa="mips"),
    emulation=Emulation(
        registers=(*GENERAL, "hi", "lo"), spellings={"fp": "s8"}, counter="pc", frame_pointers=("s8",),
        float_prefix="f", first_float=12, float_step=2, float_result="f0", start_values={"cp0_status": 0x2000_0000},
        thread_registers=("cp0_userlocal",), thread_bias=0x7000,
        system_interrupt=17, system_error="a3", traps={18: "A breakpoint", 20: INVALID, 21: "An overflow",
            22: "A trap", 12: _UNALIGNED, 13: _UNALIGNED, 26: "A bad address", 27: "A bad address"},
    ),
)  # fmt: skip

MIPS64EL = replace(
    MIPSEL,
    name=Arch.MIPS64EL,
    spellings={"mips64le": Arch.MIPS64EL},
    word=8,
    language="MIPS:LE:64:default",
    vectors=numbered("f", 0, 32),
    low_parts={},
    conventions={"": _N64, "soft": replace(_N64, floats=(), float_results=(), positional=False)},
    system_calls={"": ("v0", *_N64.integers[:6])},
    tracing=replace(_TRACING, prologues=("67bd8000/ffff8000",)),
    files=replace(
        MIPSEL.files, dwarf=runs({1: GENERAL, 32: numbered("f", 0, 32)}), stub=lambda slot, _: _stub(slot, 0xDF39_0000)
    ),
    data_model=replace(MIPSEL.data_model, long_double={"": 16}, widest_vector={"": 16}),
    engines=Engines(capstone=("MIPS", "MIPS64"), keystone=("MIPS", "MIPS64"), unicorn=("MIPS", "MIPS64"),
                    unicorn_model="MIPS64_MIPS64R2_GENERIC", capa="mips64"),
    emulation=replace(
        MIPSEL.emulation, float_step=1, start_values={"cp0_status": 0x2480_00E0},
        spellings={"fp": "s8", **{f"a{n + 4}": f"t{n}" for n in range(4)}},
    ),
)  # fmt: skip

MIPS = big_endian(MIPSEL, Arch.MIPS, "mips32", "mipseb", "mipsbe")
MIPS64 = big_endian(MIPS64EL, Arch.MIPS64, "mips64eb", "mips64be")
