"""Changes to angr's analyses that its options cannot make."""

from typing import Any

from angr.analyses.decompiler.ail_simplifier import AILSimplifier

from binloupe.engines.angr import compat, peepholes, propagation

_copies = AILSimplifier._compute_equivalence
_users = AILSimplifier._get_vvar_used_by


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
    peepholes.restrict()
