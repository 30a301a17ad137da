"""Changes to angr's analyses that its options cannot make."""

from typing import Any

from angr import ailment
from angr.analyses.decompiler.region_simplifiers.region_simplifier import RegionSimplifier
from angr.utils.ail import is_phi_assignment

from binloupe.engines.angr import compat

_propagate = compat.PROPAGATOR._analyze


class CarefulRegionSimplifier(RegionSimplifier):  # type: ignore[misc]
    def _fold_oneuse_expressions(self, region: Any) -> Any:
        """angr moves a read past a write to the same variable here, which breaks loops. See `tidying`."""
        return region


def _propagate_without_repeating(self: Any) -> None:
    """A value that feeds a phi keeps its variable, so a copy of its expression would compute it twice."""
    _propagate(self)
    if self.mode != "function":
        return
    kept = {
        source.varid
        for block in self.func_graph
        for statement in block.statements
        if is_phi_assignment(statement)
        for _, source in statement.src.src_and_vvars
        if source is not None
    } - self.model.dead_vvar_ids
    simple = (ailment.Expr.Const, ailment.Expr.VirtualVariable, ailment.Expr.StackBaseOffset)
    for replacements in self.model.replacements.values():
        for old, new in list(replacements.items()):
            if isinstance(old, ailment.Expr.VirtualVariable) and old.varid in kept and not isinstance(new, simple):
                del replacements[old]


compat.PROPAGATOR._analyze = _propagate_without_repeating
