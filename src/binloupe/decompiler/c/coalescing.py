"""Makes one variable of those that are copied to each other and never needed with different values."""

from collections import defaultdict

from binloupe.decompiler.c.blocks import Block
from binloupe.decompiler.c.tree import Local, Statement, has_effects, written
from binloupe.ir.evaluate import DIVISIONS


class _Liveness:
    """Sets of variables are the bits of a number."""

    def __init__(self, blocks: list[Block]) -> None:
        self.bits: dict[Local, int] = {}
        self.effect = {statement: self._effect(statement) for block in blocks for statement in block.body}
        summary = {}
        for block in blocks:
            reads = sets = 0
            for statement in reversed(block.body):
                target, sources = self.effect[statement]
                reads, sets = reads & ~target | sources, sets | target
            summary[block] = reads, ~sets
        self.before = dict.fromkeys(blocks, 0)
        changed = True
        while changed:
            changed = False
            for block in reversed(blocks):
                live = self.after(block) & summary[block][1] | summary[block][0]
                if live != self.before[block]:
                    self.before[block], changed = live, True

    def bit(self, local: Local) -> int:
        return self.bits.get(local) or self.bits.setdefault(local, 1 << len(self.bits))

    def _effect(self, statement: Statement) -> tuple[int, int]:
        node, target, sources = statement.expression, written(statement), 0
        for inner in (node.operands[1] if target else node).walk() if node else ():
            if inner.op == "Local" and inner.local:
                sources |= self.bit(inner.local)
        return self.bit(target) if target else 0, sources

    def after(self, block: Block) -> int:
        live = 0
        for successor in block.successors:
            live |= self.before[successor]
        return live


def _copied(statement: Statement) -> Local | None:
    return statement.expression.operands[1].variable if statement.expression and written(statement) else None


def coalesce(blocks: list[Block]) -> dict[Local, Local]:
    """Returns what has taken the place of each variable that is gone."""
    liveness = _Liveness(blocks)
    members = dict(liveness.bits)
    conflicts: defaultdict[Local, int] = defaultdict(int)
    copies = []
    for block in reversed(blocks):
        live = liveness.after(block)
        for statement in reversed(block.body):
            bit, sources = liveness.effect[statement]
            if target := written(statement):
                source = _copied(statement)
                conflicts[target] |= live & ~bit & ~(sources if source else 0)
                copies += [(target, source)] if source else []
            live = live & ~bit | sources
    leader: dict[Local, Local] = {}

    def find(local: Local) -> Local:
        while local in leader:
            local = leader[local]
        return local

    for target, source in copies:
        kept, other = sorted((find(target), find(source)), key=_comes_from_caller, reverse=True)
        is_apart = not (members[kept] & conflicts[other] or members[other] & conflicts[kept])
        if kept is not other and is_apart and not _comes_from_caller(other):
            leader[other] = kept
            members[kept] |= members[other]
            conflicts[kept] |= conflicts[other]
            kept.may_be_unset |= other.may_be_unset
    replaced = {local: find(local) for local in leader}
    for block in blocks:
        for statement in block.body:
            for node in statement.expression.walk() if statement.expression else ():
                if node.local in replaced:
                    node.local = replaced[node.local]
        block.body = [s for s in block.body if not _copied(s) or _copied(s) is not written(s)]
    return replaced


def _comes_from_caller(local: Local) -> bool:
    return local.position is not None or local.source is not None


def hoist_steps(blocks: list[Block]) -> None:
    """What is set on the way back to the head of a loop goes before the test, if nothing else sees that."""
    rank = {block: position for position, block in enumerate(blocks)}
    entrances: defaultdict[Block, int] = defaultdict(int)
    for block in blocks:
        for successor in block.successors:
            entrances[successor] += 1
    edges = [
        (block, edge, other)
        for block in blocks
        if block.end.kind == "if"
        for edge, other in (block.successors, block.successors[::-1])
        if entrances[edge] == 1 and len(edge.successors) == 1 and len(edge.body) > 1
        if rank[edge.successors[0]] <= rank[block] and all(map(_is_harmless, edge.body[:-1]))
    ]
    liveness = _Liveness(blocks) if edges else None
    moved = set()
    for block, edge, other in edges:
        assert liveness is not None
        needed = liveness.before[other] | liveness.effect[block.end][1]
        if block not in moved and not any(liveness.effect[statement][0] & needed for statement in edge.body):
            block.body[-1:-1], edge.body = edge.body[:-1], edge.body[-1:]
            moved.add(block)


def _is_harmless(statement: Statement) -> bool:
    value = statement.expression.operands[1] if statement.expression and written(statement) else None
    return (
        value is not None
        and not has_effects(value)
        and not any(n.op == "Load" or n.op in DIVISIONS for n in value.walk())
    )
