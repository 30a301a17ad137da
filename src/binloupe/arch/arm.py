"""32-bit Arm, with its Thumb instruction set."""

import struct

from msgspec.structs import replace

from binloupe.arch.facts import (
    INVALID,
    CodeView,
    DataModel,
    Emulation,
    Encodings,
    Engines,
    Files,
    Relocations,
    runs,
)
from binloupe.arch.record import Convention, Processor, numbered
from binloupe.model.image import Arch

_HARD_FLOAT = Convention(
    name="AAPCS", word=4, integers=numbered("r", 0, 4), floats=numbered("d", 0, 8), singles=numbered("s", 0, 16),
    results=("r0", "r1"), float_results=numbered("d", 0, 4), preserved=(*numbered("r", 4, 12), *numbered("d", 8, 16)),
    even_pairs=True, variadic="integers", records="words", largest_result=4,
)  # fmt: skip
_SOFT_FLOAT = replace(_HARD_FLOAT, floats=(), singles=(), float_results=())

_GENERAL = (*numbered("r", 0, 13), "sp", "lr")
ALWAYS = 14
"""The condition."""
TRAPS = {1: INVALID, 4: "A misaligned access", 7: "A breakpoint"}


def _condition_bit(word: int, size: int, is_thumb: bool) -> int | None:
    if not is_thumb:
        is_branch = word >> 25 & 7 == 0b101 or word & 0x0FFFFFD0 == 0x012FFF10
        return 28 if is_branch and word >> 28 < ALWAYS else None
    if size == 4:
        return 6 if word & 0xD000F800 == 0x8000F000 and word >> 6 & 15 < ALWAYS else None
    if word >> 12 == 0xD and word >> 8 & 15 < ALWAYS:
        return 8
    return 11 if word & 0xF500 == 0xB100 else None  # cbz, cbnz


def _stub(slot: int, stub: int) -> bytes:
    """As in GNU's PLT: `bx pc` for Thumb code that jumps here, two `add`s to ip, and `ldr pc`."""
    distance = slot - stub - 12
    adds = 0xE28F_C600 | distance >> 20 & 0xFF, 0xE28C_CA00 | distance >> 12 & 0xFF
    return struct.pack("<4I", 0x46C0_4778, *adds, 0xE5BC_F000 | distance & 0xFFF)


ARM = Processor(
    name=Arch.ARM,
    mode_name=Arch.THUMB,
    spellings={"arm32": Arch.ARM, "thumb2": Arch.THUMB, "cortex-m": Arch.THUMB},
    family="arm",
    word=4,
    language="ARM:LE:32:v8",
    mode_language="ARM:LE:32:v8T",
    semantics="arm",
    general=_GENERAL,
    vectors=numbered("q", 0, 16),
    low_parts={**{f"s{2 * n}": (f"d{n}", 4) for n in range(16)}, **{f"d{n}": (f"d{n}", 8) for n in range(16)}},
    whole=("q", *numbered("ge", 1, 5)),
    flags=("ng", "zr", "cy", "ov"),
    flag_bits={"ng": 31, "zr": 30, "cy": 29, "ov": 28},
    resting={"fpscr": 0},
    threads={"cr13": "thread"},
    thread_register="c13_c0_3",
    scratch=("pc", "tmp", "tb", "isamodeswitch", "mult_", "shift_carry"),
    stack_pointer="sp",
    link="lr",
    mode_bit=1,
    literal_pools=True,
    conventions={
        "": _HARD_FLOAT,
        "aapcs": _SOFT_FLOAT,
        "value_in_regs": replace(_SOFT_FLOAT, results=numbered("r", 0, 4), largest_result=16),
    },
    system_calls={"": ("r7", *numbered("r", 0, 6))},
    encodings=Encodings(
        alignments=(4, 2), no_ops=(b"\x00\xf0\x20\xe3", b"\x00\xbf"), condition_bit=_condition_bit, slowness=3
    ),
    files=Files(
        elf=40, relocations=Relocations((23,), (160,), (21, 22), (2,), 20), dwarf=runs({0: _GENERAL}),
        codeview=CodeView(runs({10: _GENERAL})), elf_hard_float=0x400, pe=(0x1C4, 0x1C2, 0x1C0),
        pe_in_mode=(0x1C4, 0x1C2), macho=12,
        macho_variants={6: "armv6", 9: "armv7", 11: "armv7s", 12: "armv7k"},
        macho_relocations="pointer pair other other other arm-branch thumb-branch other half", stub=_stub, stub_entry=4,
    ),
    data_model=DataModel(
        long_double={"": 8}, widest_vector={"": 8}, wide_alignment={"": 0}, padding_aligns={"": True, "macos": False}
    ),
    engines=Engines(
        capstone=("ARM", "ARM", "THUMB"), keystone=("ARM", "ARM", "THUMB"), unicorn=("ARM", "ARM"), lief="ARM",
        capa="arm",
    ),
    emulation=Emulation(
        registers=(*numbered("r", 0, 13), "lr", "sp"), spellings={"r13": "sp", "r14": "lr", "ip": "r12"}, counter="pc",
        frame_pointers=("r7", "r11"), float_prefix="d", mode_flag=("cpsr", 0x20), start_values={"fpexc": 1 << 30},
        thread_registers=("c13_c0_3",), system_interrupt=2, traps=TRAPS,
        features=0xBB0D6,  # A Cortex-A7's.
    ),
)  # fmt: skip
