"""A function in SSA form: values, each defined once, and the blocks that give effects their order."""

from collections.abc import Container, Iterator
from typing import Any, Literal

from msgspec import Struct

PLACED = ("Global", "Address")
PINNED = frozenset({"Load", "Store", "Call", "Intrinsic", "Alloca", "Phi", "Result", "Input", "Undefined"})
"""Those that are not numbered: each is a value of its own, and its `args` may be changed."""


class Value(Struct, eq=False, repr_omit_defaults=True):
    """`op` is one of `evaluate`'s, which belong to no block, or one of these:

    Const      `number`
    Global     the address `number` in the program, which moves if the program is loaded elsewhere
    Import     the address of the import whose slot is at `number`
    Address    the stack at offset `number` from where its pointer was at the entry
    Opaque     a pure operation whose name is `about`
    Input      what the `Place` in `about` held at the entry
    Undefined  what a register or slot holds that nothing has set; `about` names it
    Phi        one operand for each predecessor of its block
    Result     what its operand, a call, left in the cell in `about`
    Alloca     that many bytes of new stack
    Load, Store, Call, Intrinsic
    """

    op: str
    size: int
    args: tuple["Value", ...]
    mask: int
    """The bits that may be set."""
    addr: int = 0
    number: int = 0
    about: Any = None
    forward: "Value | None" = None
    """What takes its place at the next rewriting."""

    def __repr__(self) -> str:
        if self.op == "Const":
            return hex(self.number)
        inner = (
            f"@{self.addr:x}" if self.op in PINNED else f"({', '.join(map(repr, self.args)) or self.number})"
        )
        return f"{self.op}{self.size}{inner}"


class Block(Struct, eq=False):
    addr: int
    last: int
    ending: Literal["jump", "branch", "switch", "return", "stop"] = "jump"
    args: tuple[Value, ...] = ()
    """The condition, the value switched on, or what is returned."""
    phis: list[Value] = []
    effects: list[Value] = []
    successors: list["Block"] = []
    """After a branch, the true side first. No block is listed twice."""
    predecessors: list["Block"] = []
    cases: list[tuple[int, ...] | None] = []
    """For each successor of a switch, its values. None is the default."""

    def __repr__(self) -> str:
        return f"block_{self.addr:x}"

    def unlink(self, successor: "Block") -> None:
        position = self.successors.index(successor)
        del self.successors[position], self.cases[position : position + 1]
        successor.forget(self)

    def link(self, successor: "Block", like: "Block") -> None:
        """Become a predecessor that brings the successor's phis what `like` does."""
        position = successor.predecessors.index(like)
        successor.predecessors.append(self)
        for phi in successor.phis:
            phi.args += (phi.args[position],)

    def brings(self, successor: "Block") -> tuple[Value, ...]:
        position = successor.predecessors.index(self)
        return tuple(phi.args[position] for phi in successor.phis)

    def redirect(self, old: "Block", new: "Block") -> None:
        """The caller sees to the new successor's predecessors."""
        self.successors[self.successors.index(old)] = new
        old.forget(self)

    def forget(self, predecessor: "Block") -> None:
        position = self.predecessors.index(predecessor)
        del self.predecessors[position]
        for phi in self.phis:
            phi.args = phi.args[:position] + phi.args[position + 1 :]


def split(value: Value) -> tuple[Value, int]:
    """A base, and the constant that is added to it, which may be negative."""
    if value.op == "Add" and (right := value.args[1]).op == "Const":
        return value.args[0], right.number - (right.number >> 8 * right.size - 1 << 8 * right.size)
    return value, 0


def bottom_up(value: Value, known: Container[Value]) -> Iterator[Value]:
    """What a pure value is made of, operands first, less what is `known`. The caller makes each known as it comes."""
    waiting = [value]
    while waiting:
        if waiting[-1] in known:
            waiting.pop()
        elif missing := [arg for arg in waiting[-1].args if arg not in known]:
            waiting += missing
        else:
            yield waiting.pop()


def roots(blocks: list[Block]) -> Iterator[Value]:
    """What a function computes for its own sake."""
    for block in blocks:
        yield from block.args
        yield from (effect for effect in block.effects if effect.op != "Load")


def reached(blocks: list[Block]) -> dict[Value, int]:
    """Each value that something needs, with the number of its uses."""
    uses: dict[Value, int] = {}
    waiting = list(roots(blocks))
    while waiting:
        value = waiting.pop()
        if value in uses:
            uses[value] += 1
        else:
            uses[value] = 1
            waiting += value.args
    return uses


def dump(blocks: list[Block]) -> str:
    names: dict[Value, str] = {}
    lines = []

    def name(value: Value) -> str:
        if value.op in ("Input", "Undefined"):
            return f"{value.op.lower()}{value.size}.{value.about}"
        if value.op == "Result":
            return f"{name(value.args[0])}.{value.about.name}"
        if value.op in PINNED:
            return names.setdefault(value, f"v{len(names)}")
        return repr(value) if not value.args else spelled(value)

    def spelled(value: Value, depth: list[int] = [0]) -> str:  # noqa: B006 (counts across the recursion)
        depth[0] += 1
        operands = ", ".join(map(name, value.args)) if depth[0] < 12 else "…"
        depth[0] -= 1
        return f"{value.about if isinstance(value.about, str) else value.op}{value.size or ''}({operands})"

    for block in blocks:
        lines.append(f"{block!r}: from {block.predecessors}")
        lines += [
            f"    {value.addr:x}: {name(value)} = {spelled(value)}" for value in (*block.phis, *block.effects)
        ]
        lines.append(f"    {block.ending} {', '.join(map(name, block.args))} {block.successors}")
    return "\n".join(lines)
