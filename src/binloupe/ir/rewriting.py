"""Carries replacements through a function, and removes what they leave dead or unreachable."""

from collections.abc import Callable

from binloupe.ir.builder import Builder
from binloupe.ir.graph import in_order
from binloupe.ir.values import PINNED, Block, Value, reached

Hook = Callable[[Value], Value | None]
Change = Callable[[Value, Value], Value | None]


class Function:
    def __init__(self, blocks: list[Block], builder: Builder) -> None:
        self.blocks, self.builder = blocks, builder
        """In order, the entry first."""
        self.homes: list[tuple[Value, str, int]] = []
        """Each value that an instruction put in a register or a slot, with the name of that and the address."""
        self.fold: Hook = lambda _: None
        """Gives the value of a load that is always the same."""
        self.uses: dict[Value, int] = {}
        """As of the last rewriting."""

    def rewrite(self, change: Change | None = None) -> None:
        """Put each value's `forward` in its place. `change` is given each pure value as it was, and as it is now."""
        while self._round(change):
            change = None
        self.uses = uses = reached(self.blocks)
        for block in self.blocks:
            if block.phis:
                block.phis = [phi for phi in block.phis if phi in uses]
            block.effects = [effect for effect in block.effects if effect in uses]

    def _round(self, change: Change | None) -> bool:
        builder, done = self.builder, dict[Value, Value]()

        def remade(value: Value) -> Value:
            found = done.get(value)
            if found is None:
                found = value
                if value.forward is not None:
                    found = remade(value.forward)
                elif value.op not in PINNED and value.args:
                    # Through `map`, a long chain would use up the C stack before the limit on recursion.
                    args = tuple([remade(arg) for arg in value.args])
                    if args != value.args:
                        builder.addr = value.addr
                        if value.op == "Opaque":
                            found = builder.opaque(value.about, value.size, args)
                        else:
                            found = builder.make(value.op, value.size, *args)
                    if change:
                        builder.addr = value.addr
                        found = change(value, found) or found
                done[value] = found
            return found

        again, passed = False, set[Block]()
        for block in self.blocks:
            # A loop that has just lost its way in has one predecessor too, and its phis depend on themselves.
            for phi in block.phis if len(block.predecessors) == 1 and block.predecessors[0] in passed else ():
                phi.forward = phi.forward or phi.args[0]
            passed.add(block)
            kept = []
            for effect in block.effects:
                if effect.forward is None:
                    effect.args = tuple(map(remade, effect.args))
                    if effect.op == "Load" and (known := self.fold(effect)):
                        effect.forward = known
                    else:
                        kept.append(effect)
            block.effects, block.args = kept, tuple(map(remade, block.args))
            if block.ending in ("branch", "switch") and block.args[0].op == "Const":
                again |= _decide(block)
        for block in self.blocks:
            if block.phis:
                block.phis = [phi for phi in block.phis if phi.forward is None]
                for phi in block.phis:
                    phi.args = tuple(map(remade, phi.args))
        self.homes = [(done.get(value, value), name, addr) for value, name, addr in self.homes]
        if again:
            self.reorder()
        return _drop_needless_phis(self.blocks) | again

    def reorder(self) -> None:
        """After a change of edges."""
        before, self.blocks = self.blocks, ordered(self.blocks[0])
        kept = set(self.blocks)
        for block in before:
            for successor in block.successors if block not in kept else ():
                if successor in kept and block in successor.predecessors:
                    successor.forget(block)


def ordered(first: Block) -> list[Block]:
    """As far as the edges allow, by address."""
    return in_order(first, lambda block: sorted(block.successors, key=lambda successor: -successor.addr))


def _decide(block: Block) -> bool:
    number = block.args[0].number
    if block.ending == "branch":
        taken: Block | None = block.successors[not number]
    else:
        rows = list(zip(block.cases, block.successors, strict=True))
        taken = next((s for c, s in rows if c and number in c), None) or next(
            (s for c, s in rows if c is None), None
        )
    if taken is None:
        return False
    for successor in [successor for successor in block.successors if successor is not taken]:
        block.unlink(successor)
    block.ending, block.args, block.cases = "jump", (), []
    return True


def _drop_needless_phis(blocks: list[Block]) -> bool:
    """A phi is needless if only one value can reach it, through however many other phis."""
    phis = [phi for block in blocks for phi in block.phis]
    only: dict[Value, Value] = {}
    changed = True
    for _ in range(len(phis) + 2):
        if not changed:
            break
        changed = False
        for phi in phis:
            found = None
            for arg in phi.args:
                source = only.get(arg) if arg.op == "Phi" else arg
                if source is not None and source is not found:
                    if found is not None:
                        found = phi
                        break
                    found = source
            if found is not None and only.get(phi) is not found:
                only[phi], changed = found, True
    needless = [phi for phi, value in only.items() if value is not phi and not changed]
    for phi in needless:
        phi.forward = only[phi]
    return bool(needless)
