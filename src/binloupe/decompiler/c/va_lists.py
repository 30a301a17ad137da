"""Writes `va_start` for the stores that fill in a `va_list` which is a structure."""

from binloupe.decompiler.c.blocks import Block
from binloupe.decompiler.c.tree import Expression, Local, Statement, has_effects
from binloupe.decompiler.work import Work


def start_lists(work: Work, blocks: list[Block]) -> None:
    layout = work.context.convention.va_list
    for block in blocks if layout and work.signature.variadic else ():
        assert layout is not None
        stores = {offset: s for s in block.body if (offset := _sets_field(s)) is not None}
        for offset, statement in list(stores.items()):
            start = offset - layout.stack
            fields = {
                layout.stack,
                layout.integers,
                layout.floats,
                layout.integer_position,
                layout.float_position,
            }
            found = [stores[start + field] for field in fields if start + field in stores]
            value = statement.expression.operands[1] if statement.expression else None
            is_rest = (
                value
                and value.local
                and (value.local.offset or 0) + value.value >= work.context.convention.first_stack
            )
            if (
                is_rest
                and start in stores
                and len(found) >= len(fields) - 1
                and all(s in block.body for s in found)
            ):
                _join(block, sorted(found, key=block.body.index), stores[start])


def _sets_field(statement: Statement) -> int | None:
    node = statement.expression
    if (
        not node
        or node.op != "Assign"
        or node.operands[0].op != "Load"
        or node.operands[1].op not in ("Const", "Address")
    ):
        return None
    place = node.operands[0].operands[0]
    return (
        place.local.offset + place.value
        if place.op == "Address" and place.local and place.local.offset is not None
        else None
    )


def _join(block: Block, stores: list[Statement], first: Statement) -> None:
    start, end = block.body.index(stores[0]), block.body.index(stores[-1])
    others = [statement for statement in block.body[start:end] if statement not in stores]
    values = [s.expression.operands[-1] for s in others if s.expression and s.expression.op == "Assign"]
    is_read = any(node.op == "Load" for value in values for node in value.walk())
    if first.expression and len(values) == len(others) and not is_read and not any(map(has_effects, values)):
        place = first.expression.operands[0].operands[0].copy()
        node = Expression("VaStart", 0, [place, *(store.expression for store in stores if store.expression)])
        block.body[start : end + 1] = [*others, Statement("do", node, addr=first.addr)]


def name_lists(work: Work, nodes: list[Expression], variables: list[Local]) -> None:
    """A list gets its type, and the unnamed arguments themselves are `va_args`."""
    types, saved = work.given.types, {place.offset for place in work.saved}
    for place in (node.operands[0] for node in nodes if node.op == "VaStart"):
        if place.local and not place.value:
            place.local.given = place.local.given or types.va_list(place.local.size)
    for local in variables if work.signature.variadic else ():
        if local.in_memory and (
            local.offset in saved or (local.offset or 0) >= work.context.convention.first_stack
        ):
            local.name, local.given = "va_args", local.given or types.array(types.char, 0)
