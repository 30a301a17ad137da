"""PowerPC: 32 bits, and 64 with both versions of its ELF convention."""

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
from binloupe.arch.record import Convention, Processor, big_endian, numbered
from binloupe.model.image import Arch

CONDITION_BITS = tuple(f"cr{field}_{bit}" for field in range(8) for bit in ("lt", "gt", "eq", "so"))
"""In the order of their numbers. SLEIGH keeps four in a register, which hides what a branch tests."""
_KEPT_BITS = CONDITION_BITS[8:20]
_SAVED = (*numbered("r", 14, 32), *numbered("f", 14, 32), *_KEPT_BITS)
_RUNNING = 1 << 63 | 0x280_2000
"""The status with 64 bits, vectors and floating point. Its lowest bit is for little-endian."""
_NUMBERED = runs({0: numbered("r", 0, 32), 32: numbered("f", 0, 32)})

_SYSTEM_V = Convention(
    name="System V PowerPC", word=4, integers=numbered("r", 3, 11), floats=numbered("f", 1, 9), results=("r3", "r4"),
    float_results=("f1", "f2"), preserved=("r13", *_SAVED), first_stack=8, even_pairs=True, records="pointer",
    float_flag="cr1_eq",
    wide_floats="halves", widens_floats=True,
)  # fmt: skip
_VERSION_2 = Convention(
    name="ELFv2", word=8, integers=numbered("r", 3, 11), floats=numbered("f", 1, 14), results=("r3", "r4"),
    float_results=numbered("f", 1, 5), preserved=("r2", *_SAVED, *numbered("vs", 52, 64)), first_stack=96,
    shadows="all", variadic="integers", records="words", largest_result=16, wide_floats="halves", widens_floats=True,
    extends_to_word="by type", own_address="r12", reloads_global_pointer=True,
)  # fmt: skip
_VERSION_1 = replace(_VERSION_2, name="ELFv1", first_stack=112, records="split", largest_result=0, own_address="",
    has_descriptors=True)  # fmt: skip

_MISREAD = {b"\x42\x9f\0\5": "bcl 20, 31, ", b"\x44\0\0\1": "scv 0"}
_WITH_OFFSET = {12, 13, 14, *range(32, 46), *range(48, 56)}
_ADDIS, _BRANCH, _JUMP, _STANDARD = 15, 16, 18, 0x40


def _form(word: int) -> tuple[int, int]:
    opcode, number = word >> 26, (word & 0xFFFF ^ 0x8000) - 0x8000
    if opcode == _JUMP and word & 0x3FF_FFFF != 5:
        return word & ~0x3FF_FFFC | _STANDARD, (word & 0x3FF_FFFC ^ 0x200_0000) - 0x200_0000 - _STANDARD
    if (opcode == _BRANCH and not word & 1) or opcode in (58, 62):
        return word & ~0xFFFC | _STANDARD, (number & ~3) - _STANDARD
    if opcode in _WITH_OFFSET or opcode == _ADDIS:
        standard = 4 if opcode == _ADDIS else _STANDARD
        return word & ~0xFFFF | standard, number - standard << 16 * (opcode == _ADDIS)
    return word, 0


def _condition_bit(word: int, _size: int, _mode: bool) -> int | None:
    is_branch = word >> 26 == _BRANCH or word & 0xFC00_03FE == 0x4C00_0020
    return {0b00100: 24, 0b10000: 22}.get(word >> 21 & 0b10100) if is_branch else None


_HALVES = (
    Halves((0xFC1F_0000, 0x3C00_0000, 21), (0xFC00_0000, 0x6000_0000, 21), False),
    # A constant that is added takes `addis` and `addi`.
    Halves((0xFC00_0000, 0x3C00_0000, 21), (0xFC00_0000, 0x3800_0000, 16), True),
)
_LOW, _LOW_ALIGNED, _HIGH = (Fixup(2, (bits,)) for bits in ((0, 0, 16), (2, 2, 14), (16, 0, 16)))
_ROUNDED, _CALL = _HIGH._replace(carry=0x8000), Fixup(4, ((2, 2, 24),), "callee", "place")
_FIXUPS = {
    1: whole(4), 4: _LOW, 5: _HIGH, 6: _ROUNDED, 10: _CALL, 11: _CALL._replace(runs=((2, 2, 14),)),
    26: whole(4)._replace(origin="place"),
    **{249 + n: each._replace(origin="place") for n, each in enumerate((_LOW, _LOW, _HIGH, _ROUNDED))},
}  # fmt: skip
_FIXUPS_32 = _FIXUPS | {14: _LOW._replace(target="slot", origin="gp"), 18: _CALL, 23: _CALL}
_FIXUPS_64 = _FIXUPS | {
    38: whole(8), 44: whole(8)._replace(origin="place"), 51: whole(8)._replace(target="gp"), 116: _CALL,
    **{n: each._replace(origin="gp") for n, each in enumerate((_LOW, _LOW, _HIGH, _ROUNDED), 47)},
    **dict.fromkeys((63, 64), _LOW_ALIGNED._replace(origin="gp")),
}  # fmt: skip


def _stub(slot: int, load: int, register: int) -> bytes:
    high, low = 0x3C00_0000 | slot + 0x8000 >> 16, load << 26 | register << 16 | slot & 0xFFFF
    return little_words(*(word | register << 21 for word in (high, low, 0x7C09_03A6)), 0x4E80_0420)


PPC64LE = Processor(
    name=Arch.PPC64LE,
    spellings=dict.fromkeys(("ppc64el", "powerpc64le"), Arch.PPC64LE),
    family="pcode",
    word=8,
    language="PowerPC:LE:64:A2ALT",
    semantics="powerpc",
    general=(*numbered("r", 0, 13), *numbered("r", 14, 32), "lr", "ctr"),
    vectors=numbered("vs", 0, 64),
    lane_names=numbered("f", 0, 32),
    invented=dict.fromkeys(CONDITION_BITS, 1),
    whole=_KEPT_BITS,
    flags=(*(bit for bit in CONDITION_BITS if bit not in _KEPT_BITS), "xer_ca"),
    threads={"r13": "thread"},
    thread_register="r13",
    stack_guards=(("r13", -0x7010), ("r2", -0x7008)),
    scratch=("pc", "cr", "fp_", "xer_", "tea", "r2save", "reserve"),
    stack_pointer="r1",
    link="lr",
    global_pointer="r2",
    conventions={"": _VERSION_2},
    system_calls={"": ("r0", *numbered("r", 3, 9))},
    encodings=Encodings(alignments=(4,), no_ops=(b"\0\0\0\x60",), condition_bit=_condition_bit,
        misread={code[::order]: text for code, text in _MISREAD.items() for order in (1, -1)},
        branches=r"(?!\w*(?:lr|ctr))b[\w+-]*", slowness=3),
    tracing=Tracing(
        form=_form,
        halves=_HALVES,
        # A traceback table of three words follows each function.
        padding=("60000000", "60420000", "00000000/fc000000 80000000/e0c0ffff", "00000000/fc000000"),
        prologues=("3c4c.... 3842....", "3c40.... 3842....", "7c0802a6", "f8218001/ffff8003"),
        preambles=("3c4c.... 3842....", "3c40.... 3842...."),
        stubs=("f8410018 3d82.... e98c....", "f8410018 e982.... 7d8903a6", "f8410028 3d62....",
            "f8410028 e982.... 7d8903a6"),
        stub_registers=("r2", "r11", "r12", "ctr"),
        main_table="r8",
        has_trailers=True,
    ),
    files=Files(
        elf=21, relocations=Relocations(relative=(22,), resolved=(247, 248), slots=(21, 20), absolute=(38,), copy=19),
        got_bias=0x8000, dwarf=_NUMBERED, fixups={number: (each,) for number, each in _FIXUPS_64.items()} | {0: ()},
        stub=lambda slot, _: _stub(slot, 58, 12),
    ),
    data_model=DataModel(
        long_double={"": 16}, widest_vector={"": 16}, wide_alignment={"": 0}, padding_aligns={"": False}
    ),
    engines=Engines(capstone=("PPC", "64"), keystone=("PPC", "PPC64"), unicorn=("PPC", "PPC64"),
        capa="ppc64"),
    emulation=Emulation(
        registers=(*numbered("r", 0, 13), *numbered("r", 14, 32), "lr", "ctr"), spellings={"sp": "r1"}, counter="pc",
        frame_pointers=("r31",), float_prefix="fpr", first_float=1, start_values={"msr": _RUNNING | 1},
        thread_registers=("r13",),
        thread_bias=0x7000, system_interrupt=8, system_error="cr0", trap_skip=4, traps={6: INVALID, 96: INVALID},
    ),
)  # fmt: skip

PPC64 = big_endian(
    replace(
        PPC64LE,
        emulation=replace(PPC64LE.emulation, start_values={"msr": _RUNNING}),
        conventions={"": _VERSION_1, "elfv2": _VERSION_2},
        files=replace(PPC64LE.files, variants=(Variant(3, 2, convention="elfv2"),)),
    ),
    Arch.PPC64,
    "powerpc64",
)

PPC = big_endian(
    replace(
        PPC64LE,
        word=4,
        language="PowerPC:LE:32:default",
        general=("r0", "r1", *numbered("r", 3, 32), "lr", "ctr"),
        threads={"r2": "thread"},
        thread_register="r2",
        global_pointer="",
        conventions={"": _SYSTEM_V, "soft": replace(_SYSTEM_V, floats=(), float_results=(), widens_floats=False)},
        tracing=Tracing(
            form=_form,
            halves=_HALVES,
            padding=("60000000", "00000000"),
            prologues=("94218000/ffff8000", "7c0802a6"),
            stubs=("817e.... 7d6903a6 4e800420", "3d7e.... 816b.... 7d6903a6", "3d60.... 816b.... 7d6903a6 4e800420"),
            stub_registers=("r11", "ctr"),
            stub_base="r30",
            main_table="r8",
        ),
        files=Files(
            elf=20, relocations=Relocations(relative=(22,), resolved=(248,), slots=(21, 20), absolute=(1,), copy=19),
            soft_float=2, dwarf=_NUMBERED, fixups={number: (each,) for number, each in _FIXUPS_32.items()} | {0: ()},
            stub=lambda slot, _: _stub(slot, 32, 11),
        ),
        engines=Engines(capstone=("PPC", "32"), keystone=("PPC", "PPC32"), unicorn=("PPC", "PPC32"), capa="ppc"),
        emulation=replace(
            PPC64LE.emulation, registers=("r0", "r1", *numbered("r", 3, 32), "lr", "ctr"), thread_registers=("r2",),
            start_values={"msr": 0x200_2000},
        ),
    ),
    Arch.PPC,
    "powerpc",
    "ppc32",
)  # fmt: skip
