"""64-bit Arm."""

from msgspec.structs import replace

from binloupe.arch.record import Convention, Processor, VaList, numbered

_AAPCS64 = Convention(
    name="AAPCS64", word=8, integers=numbered("x", 0, 8), floats=numbered("q", 0, 8), results=("x0", "x1"),
    float_results=numbered("q", 0, 4), preserved=(*numbered("x", 18, 30), *numbered("d", 8, 16)), even_pairs=True,
    records="homogeneous", largest_result=16, result_pointer="x8",
    va_list=VaList(32, 0, 8, 16, 24, 28, counts_up=False),
)  # fmt: skip

ARM64 = Processor(
    word=8,
    language="AARCH64:LE:64:v8A",
    semantics="arm64",
    general=(*numbered("x", 0, 31), "sp"),
    clears_high_half=True,
    vectors=numbered("q", 0, 32),
    flags=("ng", "zr", "cy", "ov"),
    flag_bits={"ng": 31, "zr": 30, "cy": 29, "ov": 28},
    aliases={"fp": "x29", "lr": "x30"},
    threads={"tpidr_el0": "thread", "tpidrro_el0": "thread_ro"},
    thread_register="tpidr_el0",
    scratch=("pc", "tmp", "shift_carry", "glob_mask", "vec", "xzr", "z"),
    stack_pointer="sp",
    link="x30",
    probe_size="x15",
    conventions={
        "": replace(_AAPCS64, preserved=_AAPCS64.preserved[1:]),
        "windows": replace(_AAPCS64, variadic="integers", va_list=None),
        "macos": replace(_AAPCS64, variadic="stack", va_list=None),
    },
    system_calls={"": ("x8", *numbered("x", 0, 6)), "macos": ("x16", *numbered("x", 0, 6))},
)
