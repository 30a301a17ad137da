"""Makes a switch of each jump through a table."""

from binloupe.engines.angr.c.blocks import Block, graph_of, tidy
from binloupe.engines.angr.c.flow import negate
from binloupe.engines.angr.c.tree import (
    Expression,
    Statement,
    constant,
    only_sets_variable,
    resize,
    split_offset,
    to_signed,
)
from binloupe.engines.angr.c.values import unscaled
from binloupe.engines.angr.lifting import Piece
from binloupe.model.index import JumpTable


def restore_switches(blocks: list[Block], pieces: dict[int, Piece], *, thumb: bool) -> set[int]:
    """Returns the jumps of which a target is missing."""
    jumps = {piece.last: piece for piece in pieces.values() if piece.table}
    lost = set()
    for block in blocks:
        end = block.end
        if end.kind != "goto" or end.expression is None:
            continue
        kept = {successor.addr: successor for successor in block.successors}
        if not kept:
            lost.add(end.addr or block.addr)
            continue
        # With no index to show, the switch is on the address itself.
        targets = {addr: addr for addr in sorted(kept)}
        if (piece := jumps.get(end.addr or 0)) and piece.table:
            addrs = [target | thumb for target in piece.table.targets]
            targets = {addr: addr for addr in addrs}
            if found := _index(block, piece.table):
                end.expression, targets = found[0], dict(enumerate(addrs, found[1]))
        cases = {value: kept.get(_first_kept(addr, pieces, kept)) for value, addr in targets.items()}
        if set(cases.values()) != set(block.successors):
            lost.add(end.addr or block.addr)
            cases |= {addr: target for addr, target in kept.items() if target not in cases.values()}
        end.kind, end.cases = "switch", [(value,) for value, target in cases.items() if target]
        block.successors = [target for target in cases.values() if target]
    return lost


def _first_kept(addr: int, pieces: dict[int, Piece], kept: dict[int, Block]) -> int:
    """angr removes a block that only jumps."""
    seen = {addr}
    while addr not in kept and addr in pieces and len(following := pieces[addr].successors) == 1:
        if following[0] in seen:
            break
        seen.add(addr := following[0])
    return addr


def _index(block: Block, table: JumpTable) -> tuple[Expression, int] | None:
    """What picks the entry, and its value for the first one."""
    for statement in reversed(block.body):
        node = statement.expression
        if node is None or not (statement is block.end or only_sets_variable(statement)):
            break
        for load in node.walk():
            if load.op == "Load" and load.bits == 8 * table.entry_size and (found := _entry(load, table)):
                return found
    return None


def _entry(load: Expression, table: JumpTable) -> tuple[Expression, int] | None:
    pointer = load.operands[0]
    parts = _summands(pointer)
    varying = [part for part in parts if part.integer is None]
    start = sum(part.integer or 0 for part in parts)
    first, rest = divmod(
        to_signed((table.table - start) % (1 << pointer.bits), pointer.bits), table.entry_size
    )
    if len(varying) == 2 and not start and table.entry_size > 1:
        # The table's address is in a variable.
        varying, first, rest = [part for part in varying if part.op in ("Mul", "Shl")], 0, 0
    if len(varying) != 1 or rest or abs(first) > 0xFF:
        return None
    index = unscaled(varying[0], table.entry_size)
    return (index.copy(), first) if index else None


def _summands(node: Expression) -> list[Expression]:
    if node.op == "Sub" and (parts := split_offset(node))[1]:
        return [*_summands(parts[0]), constant(parts[1], node.bits)]
    return [part for operand in node.operands for part in _summands(operand)] if node.op == "Add" else [node]


def add_defaults(blocks: list[Block]) -> list[Block]:
    """The test that keeps an index inside its table becomes the switch's `default`."""
    graph = graph_of(blocks)
    for block in blocks:
        switch = block.end
        if switch.kind != "switch" or len(block.body) > 1 or graph.in_degree[block] != 1:
            continue
        (guard,) = graph.pred[block]
        if guard.end.kind != "if" or not (test := guard.end.expression) or not switch.expression:
            continue
        side = guard.successors.index(block)
        inside = negate(test) if side else test
        if inside.op not in ("CmpLE", "CmpLT") or inside.signed or inside.floating:
            continue
        tested, limit = _unextended(inside.operands[0]), inside.operands[1].integer
        values = sorted(value for case in switch.cases for value in case or ())
        if limit != len(values) - (inside.op == "CmpLE") or values != list(range(len(values))):
            continue
        if _is_same(tested, _unextended(switch.expression)):
            switch.expression, switch.cases = resize(tested, max(tested.bits, 32)), [*switch.cases, None]
            guard.body[-1], guard.successors = switch, [*block.successors, guard.successors[1 - side]]
            block.body = [Statement("stop")]
            block.successors = []
    return tidy(blocks)


def _unextended(node: Expression) -> Expression:
    while node.op == "Convert" and not node.signed and node.operands[0].bits < node.bits:
        node = node.operands[0]
    return node


def _is_same(tested: Expression, index: Expression) -> bool:
    """A compiler tests only the low bits of an index whose high ones it knows to be zero."""
    return tested.shape() == index.shape() or (
        tested.variable is not None and tested.variable is index.variable
    )


def restore_values(blocks: list[Block]) -> None:
    """`switch (c - 'a')` with cases from 0 becomes `switch (c)`."""
    for switch in [block.end for block in blocks if block.end.kind == "switch"]:
        assert switch.expression is not None
        index = _unextended(switch.expression)
        base, offset = split_offset(index)
        if offset:
            switch.expression = resize(base, max(index.bits, 32))
            switch.cases = [
                case and tuple((v - offset) % (1 << index.bits) for v in case) for case in switch.cases
            ]
