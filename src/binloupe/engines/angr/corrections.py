"""Changes to angr's analyses that its options cannot make."""

from typing import Any

from angr import ailment
from angr.analyses.decompiler.ail_simplifier import AILSimplifier
from angr.analyses.decompiler.ccall_rewriters import CCALL_REWRITERS
from angr.analyses.decompiler.expression_narrower import EffectiveSizeExtractor
from angr.analyses.decompiler.peephole_optimizations import (
    RemoveRedundantConversions,
    RemoveRedundantITEComparisons,
    RemoveRedundantShifts,
)

from binloupe.engines.angr import compat, propagation

_hoist_conversions = RemoveRedundantConversions.optimize
_remove_shifts = RemoveRedundantShifts.optimize
_compare_choices = RemoveRedundantITEComparisons.optimize
_size_of_use = AILSimplifier._extract_expression_effective_size
_copies = AILSimplifier._compute_equivalence
_users = AILSimplifier._get_vvar_used_by


def _hoist_conversions_soundly(self: Any, node: Any, **options: Any) -> Any:
    """`(int)c + 1` is not `(int)(c + 1)`, and a byte extended with zeros does not compare as a signed byte."""
    if isinstance(node, ailment.Expr.BinaryOp) and isinstance(left := node.operands[0], ailment.Expr.Convert):
        is_ordering = node.op.startswith(("CmpL", "CmpG"))
        if node.op in ("Add", "Sub"):
            return None
        if is_ordering and node.signed and not left.is_signed:
            return None
    return _hoist_conversions(self, node, **options)


def _remove_shifts_soundly(self: Any, node: Any, **options: Any) -> Any:
    """Shifting left and back with the sign extends it, which angr 9 takes for a mask."""
    return None if node.op == "Sar" else _remove_shifts(self, node, **options)


def _compare_choices_soundly(self: Any, node: Any, **options: Any) -> Any:
    """`(c ? 0 : x) == 0` is `c` only if `x` cannot be 0."""
    choice = node.operands[0]
    if not isinstance(choice, ailment.Expr.ITE):
        return None
    values = {arm.value for arm in (choice.iftrue, choice.iffalse) if isinstance(arm, ailment.Expr.Const)}
    return _compare_choices(self, node, **options) if len(values) == 2 else None


def _size_of_any_use(self: Any, *arguments: Any) -> Any:
    """angr narrows a variable to what a call takes of it, even if other code needs all of it."""
    size, kind = _size_of_use(self, *arguments)
    return size, "expr" if kind == "call-arg" else kind


def _copies_of_arguments(self: Any) -> set[Any]:
    """angr puts any other copy in place of its source, even where the copy has not been made or has changed."""
    return {copy for copy in _copies(self) if getattr(copy.atom1, "was_parameter", False)}


def _users_with_calls(variable: int, definitions: Any, blocks: Any) -> set[int | None]:
    """None is a use that matters. angr takes `x = f(x)` in a loop for dead if nothing else reads `x`."""
    places = [place for _, place in definitions.all_vvar_uses[variable] if place.block_addr is not None]
    is_passed = any(
        propagation.may_write(blocks[p.block_addr, p.block_idx].statements[p.stmt_idx]) for p in places
    )
    return {*_users(variable, definitions, blocks), *[None] * is_passed}


def _leaving_additions(rewrite: Any, sizes: int) -> Any:
    """angr reads x86's flags after an addition as if they came from its result alone."""

    def rewrite_others(self: Any, call: Any) -> Any:
        setter = call.operands[1] if len(call.operands) == 5 else None
        return (
            None
            if isinstance(setter, ailment.Expr.Const) and 0 < setter.value <= sizes
            else rewrite(self, call)
        )

    return rewrite_others


def _never(*arguments: Any) -> bool:
    return False


def apply() -> None:
    """angr looks these classes up by name from deep inside, so a subclass would not be used."""
    compat.PROPAGATOR._analyze = propagation.propagate
    # `propagate` asks this of every value that it moves, so angr's own, weaker checks would only cost time.
    compat.PROPAGATOR.is_global_variable_updated = staticmethod(_never)
    # These two can repeat a call, or move it past another. `c.folding` does their work.
    compat.PROPAGATOR.is_vvar_used_for_addr_loading_switch_case = staticmethod(_never)
    AILSimplifier._fold_call_exprs = _never
    AILSimplifier._compute_equivalence = _copies_of_arguments
    AILSimplifier._get_vvar_used_by = staticmethod(_users_with_calls)
    for processor, sizes in (("X86", 3), ("AMD64", 4)):
        CCALL_REWRITERS[processor]._rewrite = _leaving_additions(CCALL_REWRITERS[processor]._rewrite, sizes)
    AILSimplifier._extract_expression_effective_size = _size_of_any_use
    RemoveRedundantConversions.optimize = _hoist_conversions_soundly
    RemoveRedundantShifts.optimize = _remove_shifts_soundly
    RemoveRedundantITEComparisons.optimize = _compare_choices_soundly
    compat.measure_every_use(EffectiveSizeExtractor)
