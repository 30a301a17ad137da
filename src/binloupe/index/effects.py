"""What one instruction does, as far as that matters for finding the targets of indirect jumps.

Widening and narrowing count as copies: a switch's index means the same in any width.
"""

from typing import Final, TypeAlias

from msgspec import Struct

Place: TypeAlias = int | tuple[int, int]
"""A register, or a stack slot as a register and an offset."""

FLAGS: Final = -1


class Var(Struct, frozen=True):
    place: Place


class Load(Struct, frozen=True):
    address: "Value"
    size: int
    signed: bool = False


class Sum(Struct, frozen=True):
    left: "Value"
    right: "Value"


class Scale(Struct, frozen=True):
    value: "Value"
    factor: int
    signed: bool = False
    """The value is sign-extended first."""


class Shrink(Struct, frozen=True):
    """A shift down, which undoes some of a `Scale`."""

    value: "Value"
    count: int


class Mask(Struct, frozen=True):
    value: "Value"
    bits: int


class Compare(Struct, frozen=True):
    value: "Value"
    limit: "Value"


Value: TypeAlias = int | Var | Load | Sum | Scale | Shrink | Mask | Compare


class Guard(Struct, frozen=True):
    """A condition that holds a compared value at or below its limit on one side of a branch."""

    inclusive: bool
    when_taken: bool


ABOVE, NOT_BELOW = Guard(inclusive=True, when_taken=False), Guard(inclusive=False, when_taken=False)
NOT_ABOVE, BELOW = Guard(inclusive=True, when_taken=True), Guard(inclusive=False, when_taken=True)


class Effect(Struct):
    writes: dict[Place, Value | None] = {}
    """In terms of what places held before the instruction. None is a value that is not modelled."""
    guard: Guard | None = None
    target: Value | None = None
    """Of an indirect jump or call."""
    test: tuple[Value, bool] | None = None
    """Where there are no flags: what a branch tests, and whether it is taken if that holds.

    A `Compare` holds if its value is below its limit.
    """


def scaled(value: Value, factor: int) -> Value:
    return value if factor == 1 else Scale(value, factor)
