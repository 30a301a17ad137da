"""Moves work from where paths meet into the paths, and replaces each remaining phi by copies."""

from dataclasses import replace

from binloupe.engines.angr.c.blocks import Block, Phi, code_of, graph_of, in_order
from binloupe.engines.angr.c.tree import Expression, Local, Statement, constant, expressions, has_effects

_FLAG_TESTS = ("__condition", "__rflags_c", "__eflags_c")


def return_early(blocks: list[Block]) -> list[Block]:
    """Where paths meet only to return what each has computed, let each return by itself."""
    constants = _constants(blocks)
    added = []
    for block in reversed(blocks):
        result = block.end.expression
        if len(block.body) > 1 or len(block.phis) != 1 or block.end.kind != "return" or not result:
            continue
        (phi,) = block.phis
        if (
            has_effects(result)
            or not block.is_ending()
            or any(node.op == "Address" for node in result.walk())
        ):
            continue
        returns: dict[int | Local | None, list[Block]] = {}
        for source, given in phi.sources.items():
            known = constants.get(given.local)
            returns.setdefault(given.local if known is None else known, []).append(source)
        for value, sources in returns.items():
            end = block.end.copy()
            for node in [node for node in expressions([end]) if node.local is phi.target.local]:
                node.become(
                    constant(value, node.bits) if isinstance(value, int) else replace(node, local=value)
                )
            if len(sources) == 1 and sources[0].end.kind == "goto":
                sources[0].body[-1], sources[0].successors = end, []
                continue
            added.append(Block(block.addr, [end]))
            for source in sources:
                source.redirect(block, added[-1])
        phi.sources.clear()
    return in_order(blocks + added)


def _constants(blocks: list[Block]) -> dict[Local | None, int | None]:
    return {
        local: node.operands[1].integer
        for node in expressions(code_of(blocks))
        if node.op == "Assign" and (local := node.operands[0].variable) and local.offset is None
    }


def decide_early(blocks: list[Block]) -> None:
    """Where paths that set the flags in different ways meet, test the flags on each path and pass on the answer."""
    constants = _constants(blocks)
    owners = {phi.target.local: (block, phi) for block in blocks for phi in block.phis}
    answers: dict[object, Expression] = {}
    pending = [
        node for node in expressions(code_of(blocks)) if node.value in _FLAG_TESTS and node.operands[3:]
    ]
    while pending:
        test = pending.pop()
        # The last four operands are what set the flags, its two values, and a carry that rarely matters.
        inputs = [node for operand in test.operands[-4:-1] for node in operand.walk()]
        places = {
            owners[n.local][0] if n.local in owners else None for n in inputs if n.local or n.op == "Load"
        }
        if test.operands[-4].integer is not None or len(places) != 1 or not (block := places.pop()):
            continue
        if (key := tuple(test.shape())) not in answers:
            answers[key] = Expression("Local", test.bits, local=Local(test.bits, "flag"))
            block.phis.append(phi := Phi(answers[key], {}))
            for source in owners[next(node.local for node in inputs if node.local)][1].sources:
                pending.append(early := _on_path(test, block, source, constants))
                phi.sources[source] = Expression("Local", test.bits, local=Local(test.bits, "flag"))
                addr = source.end.addr or source.addr
                step = Expression("Assign", test.bits, [phi.sources[source].copy(), early], addr=addr)
                source.body.insert(-1, Statement("do", step, addr=addr))
        test.become(answers[key].copy())
    if answers:
        _drop_unused(blocks)


def _drop_unused(blocks: list[Block]) -> None:
    phis = {phi.target.local: phi for block in blocks for phi in block.phis}
    pending = [node.local for node in expressions(code_of(blocks))]
    pending += [local for local in phis if local and local.offset is not None]
    while pending:
        if used := phis.pop(pending.pop(), None):
            pending += [value.local for value in used.sources.values()]
    for block in blocks:
        block.phis = [phi for phi in block.phis if phi.target.local not in phis]


def _on_path(
    test: Expression, block: Block, source: Block, constants: dict[Local | None, int | None]
) -> Expression:
    values = {phi.target.local: phi.sources.get(source) for phi in block.phis}
    result = test.copy()
    for node in list(result.walk()):
        if node.variable and (value := values.get(node.local)):
            known = constants.get(value.local)
            node.become(replace(node, local=value.local) if known is None else constant(known, node.bits))
    return result


def to_copies(blocks: list[Block]) -> list[tuple[Local, Local]]:
    """Returns the two sides of each copy.

    A value travels in a variable of its own, so that phis cannot overwrite each other's sources, and a copy does no
    harm on the other paths out of its block.
    """
    graph = graph_of(blocks)
    pairs = []
    for block in blocks:
        arrivals = []
        for phi in block.phis:
            assert phi.target.local is not None
            carrier = replace(phi.target.local)
            arrivals.append(_copy(phi.target.local, carrier, phi.target.bits, block.addr))
            pairs.append((phi.target.local, carrier))
            for source in graph.pred[block]:
                # A copy of itself tells liveness that no value comes this way.
                value = phi.sources.get(source) or replace(phi.target, local=carrier)
                assert value.local is not None
                bits = min(value.bits, phi.target.bits)
                source.body.insert(-1, _copy(carrier, value.local, bits, source.end.addr or source.addr))
                pairs.append((carrier, value.local))
        block.body[:0], block.phis = arrivals, []
    return pairs


def _copy(target: Local, source: Local, bits: int, addr: int) -> Statement:
    sides = [Expression("Local", bits, local=local) for local in (target, source)]
    return Statement("do", Expression("Assign", bits, sides, addr=addr), addr=addr)
