"""32-bit Arm, with its Thumb instruction set."""

from msgspec.structs import replace

from binloupe.arch.record import Convention, Processor, numbered

_HARD_FLOAT = Convention(
    name="AAPCS", word=4, integers=numbered("r", 0, 4), floats=numbered("d", 0, 8), singles=numbered("s", 0, 16),
    results=("r0", "r1"), float_results=numbered("d", 0, 4), preserved=(*numbered("r", 4, 12), *numbered("d", 8, 16)),
    even_pairs=True, variadic="integers", records="words", largest_result=4,
)  # fmt: skip
_SOFT_FLOAT = replace(_HARD_FLOAT, floats=(), singles=(), float_results=())

ARM = Processor(
    word=4,
    language="ARM:LE:32:v8",
    mode_language="ARM:LE:32:v8T",
    semantics="arm",
    general=(*numbered("r", 0, 13), "sp", "lr"),
    vectors=numbered("q", 0, 16),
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
)
