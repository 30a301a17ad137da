"""Changes to angr's analyses that its options cannot make."""

from collections.abc import Callable
from typing import Any

import networkx
from angr import ailment
from angr.analyses.decompiler.decompiler import Decompiler
from angr.analyses.decompiler.expression_narrower import EffectiveSizeExtractor
from angr.analyses.decompiler.peephole_optimizations import RemoveRedundantConversions, RemoveRedundantShifts
from angr.analyses.decompiler.region_simplifiers.region_simplifier import RegionSimplifier
from angr.utils.ail import is_phi_assignment
from angr.utils.ssa import VVarUsesCollector

from binloupe.engines.angr import compat

_propagate = compat.PROPAGATOR._analyze
_hoist_conversions = RemoveRedundantConversions.optimize
_remove_shifts = RemoveRedundantShifts.optimize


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


def protect_loop_values(graph: Any, new_variable: Callable[[Any], Any], new_index: Callable[[], int]) -> None:
    """Copy the value of each phi in a loop, so that it is still there after the next one is computed.

    angr 9 misses some of the cases that need it. The copies that are not needed are merged away later.
    """
    in_loops = {
        block
        for part in networkx.strongly_connected_components(graph)
        for block in part
        if len(part) > 1 or graph.has_edge(block, block)
    }
    for block in graph:
        phis = [
            (i, statement) for i, statement in enumerate(block.statements) if is_phi_assignment(statement)
        ]
        if not phis or block not in in_loops:
            continue
        uses = VVarUsesCollector()
        for predecessor in graph.predecessors(block):
            if predecessor.statements and isinstance(
                predecessor.statements[-1], ailment.Stmt.ConditionalJump
            ):
                uses.walk_statement(predecessor.statements[-1])
        statements = list(block.statements)
        only_tests = sum(not isinstance(s, ailment.Stmt.Label) for s in statements) <= len(phis) + 1
        for position, phi in phis:
            # A copy in a block that only tests would keep its loop from becoming a `while`.
            if not only_tests or phi.dst.varid in uses.vvars:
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


def _hoist_conversions_soundly(self: Any, node: Any, **options: Any) -> Any:
    """`(int)c + 1` is not `(int)(c + 1)`, and a byte extended with zeros does not compare as a signed byte."""
    if isinstance(node, ailment.Expr.BinaryOp) and isinstance(left := node.operands[0], ailment.Expr.Convert):
        is_ordering = node.op.startswith(("CmpL", "CmpG"))
        if node.op in ("Add", "Sub") and left.from_bits < 32:
            return None
        if is_ordering and node.signed and not left.is_signed:
            return None
    return _hoist_conversions(self, node, **options)


def _remove_shifts_soundly(self: Any, node: Any, **options: Any) -> Any:
    """Shifting left and back with the sign extends it, which angr 9 takes for a mask."""
    return None if node.op == "Sar" else _remove_shifts(self, node, **options)


# angr looks these classes up by name from deep inside, so a subclass would not be used.
compat.PROPAGATOR._analyze = _propagate_without_repeating
RemoveRedundantConversions.optimize = _hoist_conversions_soundly
RemoveRedundantShifts.optimize = _remove_shifts_soundly
compat.measure_every_use(EffectiveSizeExtractor)
