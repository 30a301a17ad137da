"""The order of the passes that turn a function's instructions into values with a signature."""

from collections.abc import Callable

from binloupe.decompiler.alloca import shift_allocations
from binloupe.decompiler.calls.arguments import find_arguments
from binloupe.decompiler.calls.results import find_result
from binloupe.decompiler.construction import construct
from binloupe.decompiler.exception_frames import drop_exception_frame
from binloupe.decompiler.float_tests import join_float_tests
from binloupe.decompiler.frame import promote_slots
from binloupe.decompiler.inline_copies import join_stores
from binloupe.decompiler.jump_threading import decide_early, join_blocks, return_known_values, test_new_values
from binloupe.decompiler.parameters import (
    bind_declared,
    drop_unset_inputs,
    settle_arguments,
    settle_parameters,
    settle_results,
)
from binloupe.decompiler.register_pairs import join_pairs, spell_carries
from binloupe.decompiler.selects import decide_choices
from binloupe.decompiler.stack_guard import drop_stack_guard
from binloupe.decompiler.switches import add_defaults, restore_switches
from binloupe.decompiler.variadics import find_variadic
from binloupe.decompiler.widths import narrow
from binloupe.decompiler.work import Work
from binloupe.ir.values import dump


def simplify(work: Work) -> None:
    work.function.rewrite()


_PASSES: tuple[Callable[[Work], object], ...] = (
    construct,
    find_arguments,
    find_result,
    simplify,
    shift_allocations,
    restore_switches,
    drop_stack_guard,
    drop_exception_frame,
    find_variadic,
    promote_slots,
    decide_choices,
    bind_declared,
    drop_unset_inputs,
    join_float_tests,
    narrow,
    settle_results,
    narrow,
    join_pairs,
    spell_carries,
    settle_arguments,
    settle_parameters,
    join_blocks,
    join_stores,
    add_defaults,
    decide_early,
    return_known_values,
    test_new_values,
)


def run_passes(work: Work, show: Callable[[str], object] | None = None) -> None:
    for step in _PASSES:
        step(work)
        if show:
            show(f"== after {step.__name__}\n{dump(work.function.blocks)}")
