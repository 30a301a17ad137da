"""Keeps angr's rules for expressions from the cases in which they would change the value."""

from collections.abc import Callable
from typing import Any

from angr.ailment.expression import ITE, BinaryOp, Const, Convert
from angr.analyses.decompiler import peephole_optimizations as rules
from angr.analyses.decompiler.ccall_rewriters import CCALL_REWRITERS

from binloupe.engines.angr.sampling import differ

_X86_SETTERS = 7
"""Of the operations that set flags, the first few are those that `c.conditions_x86` knows in every size."""


def restrict() -> None:
    for rule in rules.EXPR_OPTS:
        rule.optimize = _checked(rule.optimize)
    # These go wrong for too few values for samples to show it.
    _only(rules.RemoveRedundantITEComparisons, "optimize", _chooses_between_constants)
    _only(rules.RemoveRedundantShiftsAroundComparators, "optimize", lambda node: False)
    _only(rules.RemoveRedundantShifts, "optimize", lambda node: node.op != "Sar")
    _only(rules.RemoveRedundantConversions, "optimize", lambda node: not _resizes_division(node))
    rules.OptimizedDivisionSimplifier._check_divisor = staticmethod(_exact_divisor)
    _only(CCALL_REWRITERS["X86"], "_rewrite", lambda call: _reads_flags_rightly(call, 3))
    _only(CCALL_REWRITERS["AMD64"], "_rewrite", lambda call: _reads_flags_rightly(call, 4))


def _checked(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Many rules overlook a sign or an overflow."""

    def optimize(self: Any, node: Any, **options: Any) -> Any:
        result = rule(self, node, **options)
        return None if result is None or (result is not node and differ(node, result)) else result

    return optimize


def _only(owner: Any, name: str, is_sound: Callable[[Any], bool]) -> None:
    rule = getattr(owner, name)
    setattr(
        owner, name, lambda self, node, **options: rule(self, node, **options) if is_sound(node) else None
    )


def _chooses_between_constants(node: Any) -> bool:
    """`(c ? 0 : x) == 0` is `c` only if `x` cannot be 0."""
    choice = node.operands[0]
    arms = (choice.iftrue, choice.iffalse) if isinstance(choice, ITE) else ()
    return len({arm.value for arm in arms if isinstance(arm, Const)}) == 2


def _resizes_division(node: Any) -> bool:
    """angr gives a narrowed division the sign of the cast around it. `c.simplifying` narrows these instead."""
    inner = node.operand if isinstance(node, Convert) else None
    return isinstance(inner, BinaryOp) and inner.op in ("Div", "Mod")


def _reads_flags_rightly(call: Any, sizes: int) -> bool:
    """angr mistakes the flags after an addition, and after arithmetic on part of a register."""
    if len(call.operands) < 4 or not isinstance(call.operands[-4], Const):
        return True
    setter, size = divmod(call.operands[-4].value - 1, sizes)
    return setter != 0 and not (size < 2 and 0 < setter < _X86_SETTERS)


def _exact_divisor(power: int, factor: int, *_: Any) -> int | None:
    """`x * factor / power` stands for a division only if it is close enough for every `x`."""
    divisor = -(-power // factor) if factor else 0
    largest = 1 << (31 if power < 1 << 64 else 63)
    return divisor if divisor and 0 < (divisor * factor - power) * largest <= power else None
