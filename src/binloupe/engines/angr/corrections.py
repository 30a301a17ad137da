"""Changes to angr's analyses that its options cannot make."""

from collections.abc import Callable
from typing import Any

from angr import ailment
from angr.analyses.decompiler.decompiler import Decompiler
from angr.analyses.decompiler.region_simplifiers.region_simplifier import RegionSimplifier
from angr.utils.ail import is_phi_assignment
from angr.utils.ssa import VVarUsesCollector

from binloupe.engines.angr import compat

_propagate = compat.PROPAGATOR._analyze


class _Structured(Exception):
    pass


class Structurer(Decompiler):  # type: ignore[misc]
    """angr's decompiler, up to the point where it would leave SSA form and write C."""

    def structure(self) -> Any:
        try:
            self._decompile()
        except _Structured as done:
            return done.args[0]
        raise ValueError("no code was structured")

    def transform_seqnode_from_ssa(self, root: Any) -> Any:
        raise _Structured(root)


def protect_loop_conditions(
    graph: Any, new_variable: Callable[[Any], Any], new_index: Callable[[], int]
) -> None:
    """Copy each phi's value that a branch back to the phi tests.

    angr 9 would give the phi its next value before the branch, which would then test that instead.
    """
    for block in graph:
        phis = [
            (i, statement) for i, statement in enumerate(block.statements) if is_phi_assignment(statement)
        ]
        if not phis:
            continue
        uses = VVarUsesCollector()
        for predecessor in graph.predecessors(block):
            if predecessor.statements and isinstance(
                predecessor.statements[-1], ailment.Stmt.ConditionalJump
            ):
                uses.walk_statement(predecessor.statements[-1])
        statements = list(block.statements)
        for position, phi in phis:
            if phi.dst.varid in uses.vvars:
                fresh = new_variable(phi.dst)
                statements[position] = ailment.Stmt.Assignment(phi.idx, fresh, phi.src, **phi.tags)
                copy = ailment.Stmt.Assignment(new_index(), phi.dst, fresh, ins_addr=block.addr)
                statements.insert(phis[-1][0] + 1, copy)
        block.statements = statements


class CarefulRegionSimplifier(RegionSimplifier):  # type: ignore[misc]
    def _fold_oneuse_expressions(self, region: Any) -> Any:
        """angr moves a read past a write to the same variable here, which breaks loops. See `c.merging`."""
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
            if (
                isinstance(old, ailment.Expr.VirtualVariable)
                and old.varid in kept
                and not isinstance(new, simple)
            ):
                del replacements[old]


compat.PROPAGATOR._analyze = _propagate_without_repeating
