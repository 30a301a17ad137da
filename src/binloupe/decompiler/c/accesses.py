"""Ties each member that a statement names to the instruction that reads or writes it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from binloupe.decompiler.c.places import summands
from binloupe.decompiler.c.syntax import Code
from binloupe.decompiler.c.tree import Expression
from binloupe.model.pseudocode import Access, Use


class _Chain(NamedTuple):
    """`a->b.c`: members of one object, each inside the one before."""

    members: list[Code]
    use: Use

    @property
    def names(self) -> tuple[tuple[str, str], ...]:
        return tuple((each.operands[0].type.plain.name, each.value.name) for each in self.members)

    def fits(self, load: Expression) -> bool:
        terms, offset = summands(load.operands[0])
        offset += sum(term.value for term, _ in terms if term.op == "Address")
        whole = self.members[0].operands[0]
        if whole.op == "index" and whole.type.size:
            offset %= whole.type.size
        base = whole.operands[0] if whole.op in ("deref", "index") else whole
        if base.op == "name" and all(term.local is not base.value for term, _ in terms):
            return False
        start, kind = sum(each.value.offset for each in self.members), self.members[-1].type
        return offset == start or (kind.kind == "array" and start < offset < start + kind.size)


def accesses_in(code: Code, expression: Expression, line: int) -> Iterator[Access]:
    """C's expressions do not know their instructions, so a load is matched by its base and its offset."""
    chains = list(_chains(code, "read"))
    loads = [node for node in expression.walk() if node.op == "Load"] if chains else []
    counts = Counter(chain.names for chain in chains if chain.use != "address")
    stores = {node.operands[0] for node in expression.walk() if node.op == "Assign"} if chains else set()
    for chain in chains:
        fitting = [load for load in loads if chain.use != "address" and chain.fits(load)]
        is_certain = len(fitting) <= counts[chain.names]
        addrs = [load.addr for load in fitting if is_certain and (load in stores) == (chain.use == "write")]
        for addr in dict.fromkeys(addrs or [None]):
            yield from (Access(owner, name, chain.use, line, addr) for owner, name in chain.names if owner)


def _chains(code: Code, use: Use) -> Iterator[_Chain]:
    if code.op == "member" and not code.operands[0].type.is_tuple:
        members = [code]
        while members[0].operands[0].op == "member":
            members.insert(0, members[0].operands[0])
        yield _Chain(members, use)
        code = members[0]
    for position, operand in enumerate(code.operands):
        inner: Use = "address" if operand.type.kind == "array" or code.op == "address" else "read"
        if not position and (code.op == "=" or (code.op == "index" and operand.type.kind == "array")):
            inner = "write" if code.op == "=" else use
        yield from _chains(operand, inner)
