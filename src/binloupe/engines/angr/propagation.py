"""Limits where angr may put a variable's value in place of the variable."""

import math
from collections.abc import Callable
from typing import Any

from angr.ailment import AILBlockViewer, Expr, Stmt
from angr.utils.ail import is_phi_assignment

from binloupe.engines.angr import compat

_propagate = compat.PROPAGATOR._analyze
_SIMPLE = (Expr.Const, Expr.VirtualVariable, Expr.StackBaseOffset)


def propagate(self: Any) -> None:
    """angr's propagation, less each replacement that would repeat work or read memory too late."""
    _propagate(self)
    if self.mode != "function":
        return
    memory = _Memory(min(self.project.binloupe_facts.trace.stack_addresses, default=math.inf))
    blocks = {(block.addr, block.idx): block for block in self.func_graph}
    definitions, merged = {}, set()
    for block in self.func_graph:
        for position, statement in enumerate(block.statements):
            if is_phi_assignment(statement):
                merged |= {source.varid for _, source in statement.src.src_and_vvars if source is not None}
            elif isinstance(statement, Stmt.Assignment) and isinstance(statement.dst, Expr.VirtualVariable):
                definitions[statement.dst.varid] = block, position
    merged -= self.model.dead_vvar_ids
    for place, replacements in self.model.replacements.items():
        for old, new in list(replacements.items()):
            if not isinstance(old, Expr.VirtualVariable) or old.varid not in definitions:
                continue
            use = blocks[place.block_addr, place.block_idx], place.stmt_idx
            # A value that feeds a phi keeps its variable, so a copy of its expression would compute it twice.
            if (old.varid in merged and not isinstance(new, _SIMPLE)) or (
                memory.is_read_by(new)
                and _any_between(self.func_graph, definitions[old.varid], use, memory.is_written_by)
            ):
                del replacements[old]


def may_write(statement: Any) -> bool:
    """Whether it is a store or a call."""
    if isinstance(statement, Stmt.Assignment):
        value = statement.src
        while isinstance(value, Expr.Convert):
            value = value.operand
        return isinstance(value, Expr.Call)
    return isinstance(statement, Stmt.Store | Stmt.SideEffectStatement | Stmt.CAS | Stmt.DirtyStatement)


class _Memory(AILBlockViewer):  # type: ignore[misc]
    """All that a pointer can reach. angr treats stack slots as registers, even once their address is taken."""

    def __init__(self, lowest_exposed: float) -> None:
        super().__init__()
        self._lowest_exposed = lowest_exposed
        self._is_read = False

    def is_read_by(self, value: Any) -> bool:
        self._is_read = False
        self.walk_expression(value)
        return self._is_read

    def is_written_by(self, statement: Any) -> bool:
        is_assignment = isinstance(statement, Stmt.Assignment) and not is_phi_assignment(statement)
        return may_write(statement) or (is_assignment and self._is_exposed(statement.dst))

    def _is_exposed(self, node: Any) -> bool:
        return (
            isinstance(node, Expr.VirtualVariable)
            and node.was_stack
            and node.stack_offset >= self._lowest_exposed
        )

    def _handle_Load(self, *arguments: Any) -> None:
        self._is_read = True

    def _handle_VirtualVariable(self, index: int, node: Any, *place: Any) -> None:
        self._is_read |= self._is_exposed(node)

    def _handle_UnaryOp(self, index: int, node: Any, *place: Any) -> None:
        if node.op != "Reference":
            super()._handle_UnaryOp(index, node, *place)


def _any_between(
    graph: Any, start: tuple[Any, int], end: tuple[Any, int], test: Callable[[Any], bool]
) -> bool:
    """Whether a statement on some path from one place to the other passes the test."""
    first, position = start
    pending: list[tuple[Any, int | None]] = [end]
    seen = set()
    while pending:
        block, stop = pending.pop()
        if any(map(test, block.statements[position + 1 if block is first else 0 : stop])):
            return True
        if block is not first:
            earlier = [source for source in graph.pred[block] if source not in seen]
            seen.update(earlier)
            pending += [(source, None) for source in earlier]
    return False
