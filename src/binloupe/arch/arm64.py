"""64-bit Arm."""

import struct

from msgspec.structs import replace

from binloupe.arch.arm import ALWAYS, TRAPS
from binloupe.arch.facts import CodeView, DataModel, Emulation, Encodings, Engines, Files, Relocations, runs
from binloupe.arch.record import Convention, Processor, VaList, numbered
from binloupe.model.image import Arch

_GENERAL, _VECTORS = (*numbered("x", 0, 31), "sp"), numbered("q", 0, 32)
_AAPCS64 = Convention(
    name="AAPCS64", word=8, integers=numbered("x", 0, 8), floats=numbered("q", 0, 8), results=("x0", "x1"),
    float_results=numbered("q", 0, 4), preserved=(*numbered("x", 18, 30), *numbered("d", 8, 16)), even_pairs=True,
    records="homogeneous", largest_result=16, result_pointer="x8",
    va_list=VaList(32, 0, 8, 16, 24, 28, counts_up=False),
)  # fmt: skip
_GO = Convention(
    name="Go", word=8, integers=numbered("x", 0, 16), floats=numbered("q", 0, 8), results=numbered("x", 0, 16),
    float_results=numbered("q", 0, 4), preserved=("x29",), first_stack=8, private=("x26",), records="words",
    largest_result=128, threads={"x28": "goroutine"}, has_tuples=True,
)  # fmt: skip


def _condition_bit(word: int, _size: int, _mode: bool) -> int | None:
    if word >> 24 == 0x54 and word & 15 < ALWAYS:
        return 0
    return 24 if word >> 26 & 0x1F == 0b01101 else None  # cbz, cbnz, tbz, tbnz


def _stub(slot: int, stub: int) -> bytes:
    pages = (slot >> 12) - (stub >> 12)
    adrp = 0x9000_0010 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    return struct.pack("<4I", adrp, 0xF940_0211 | (slot & 0xFFF) >> 3 << 10, 0xD61F_0220, 0xD503_201F)


ARM64 = Processor(
    name=Arch.ARM64,
    spellings={"aarch64": Arch.ARM64},
    family="arm64",
    word=8,
    language="AARCH64:LE:64:v8A",
    semantics="arm64",
    general=_GENERAL,
    clears_high_half=True,
    vectors=_VECTORS,
    low_parts={
        **{f"w{n}": (f"x{n}", 4) for n in range(31)},
        **{f"{letter}{n}": (f"q{n}", size) for n in range(32) for letter, size in (("s", 4), ("d", 8))},
    },
    flags=("ng", "zr", "cy", "ov"),
    flag_bits={"ng": 31, "zr": 30, "cy": 29, "ov": 28},
    aliases={"fp": "x29", "lr": "x30"},
    threads={"tpidr_el0": "thread", "tpidrro_el0": "thread_ro"},
    thread_register="tpidr_el0",
    teb="x18",
    scratch=("pc", "tmp", "shift_carry", "glob_mask", "vec", "xzr", "z"),
    stack_pointer="sp",
    link="x30",
    probe_size="x15",
    conventions={
        "go": _GO,
        "": replace(_AAPCS64, preserved=_AAPCS64.preserved[1:]),
        "windows": replace(_AAPCS64, variadic="integers", va_list=None, threads={"x18": "teb"}),
        "macos": replace(_AAPCS64, variadic="stack", va_list=None),
    },
    system_calls={"": ("x8", *numbered("x", 0, 6)), "macos": ("x16", *numbered("x", 0, 6))},
    encodings=Encodings(
        alignments=(4,), no_ops=(b"\x1f\x20\x03\xd5",), condition_bit=_condition_bit, has_pages=True, slowness=3
    ),
    files=Files(
        elf=183, relocations=Relocations((1027,), (1032,), (1025, 1026), (257,), 1024),
        dwarf=runs({0: _GENERAL, 64: _VECTORS}),
        codeview=CodeView(runs({10: _GENERAL[:31], 50: _GENERAL, 100: _VECTORS, 140: _VECTORS, 180: _VECTORS}), "x29",
            "x19"),
        wraps_main=True, pe=(0xAA64,), pe_unwinding="packed", macho=0x100000C,
        macho_variants={2: "arm64e"}, stub=_stub,
        macho_relocations="pointer subtractor branch page offset slot-page slot-offset slot-distance slot-page "
        "slot-offset addend signed",
    ),
    data_model=DataModel(
        long_double={"": 16, "windows": 8, "macos": 8}, widest_vector={"": 16}, wide_alignment={"": 0},
        padding_aligns={"": True, "macos": False},
    ),
    engines=Engines(
        capstone=("ARM64", "ARM"), keystone=("ARM64", "LITTLE_ENDIAN"), unicorn=("ARM64", "ARM"), lief="AARCH64",
        capa="aarch64",
        unicorn_model="ARM64_MAX",  # Apple's and recent Linux code use atomics and pointer authentication.
    ),
    emulation=Emulation(
        registers=(*numbered("x", 0, 29), "fp", "lr", "sp"),
        spellings={"x29": "fp", "x30": "lr", **{f"w{n}": f"x{n}" for n in range(29)}},
        counter="pc", frame_pointers=("fp",), float_prefix="d", start_values={"cpacr_el1": 3 << 20},
        thread_registers=("tpidr_el0", "tpidrro_el0", "x18"), system_interrupt=2, traps=TRAPS,
    ),
)  # fmt: skip
