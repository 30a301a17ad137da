"""Lifted code: straight runs of steps, each of which sets one variable from others."""

from typing import Literal

from msgspec import Struct


class Variable(Struct, frozen=True, eq=False, gc=False):
    """A constant, a temporary, or a cell: a register, or eight bytes of a vector register."""

    size: int
    constant: int | None = None
    name: str = ""
    """Only a cell has one."""
    is_relative: bool = False
    """A constant that the instruction works out from its own address."""


class Step(Struct, gc=False):
    """`op` is one of `evaluate`'s, or one of these:

    Load       from an address
    Store      an address and a value
    Opaque     a pure operation that has only a `name`
    Intrinsic  the same for one with effects
    """

    op: str
    out: Variable
    args: tuple[Variable, ...]
    addr: int
    name: str = ""


NOWHERE = Variable(0)
"""The `out` of a step that gives nothing."""

Ending = Literal["jump", "branch", "call", "system", "indirect", "switch", "return", "stop"]


class Piece(Struct, eq=False):
    """Steps that always run together, and what follows them."""

    addr: int
    steps: list[Step]
    last: int
    """The instruction that ends it."""
    ending: Ending = "jump"
    operand: Variable = NOWHERE
    """The condition of a branch, or the target of a call, a return or an indirect jump."""
    targets: "list[Piece | int]" = []
    """A branch has its taken side first. A call has what it returns to. A number is code that is not lifted yet."""
    is_tail: bool = False
    """A call that was a jump."""
    mode: Variable | None = None
    """The mode bit of the code that `operand` leads to, unless it stays as it is."""
