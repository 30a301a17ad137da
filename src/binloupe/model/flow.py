"""A function's pseudocode as a graph of statements, for analyses that need no engine."""

from collections.abc import Iterator

from msgspec import Struct

ENTRY, EXIT = 0, 1
UNNAMED = "va_args"
"""The key that stands for the unnamed arguments of a variadic function."""


class Term(Struct, array_like=True, omit_defaults=True, gc=False):
    """`op` is an operator (`Add`, `CmpLT`, ...) or one of these:

    Const    `value` is a number or a text
    Local    `value` is a variable's key
    Address  of the variable whose key is `value`, plus its one operand
    Load     what its operand points to
    Call     a target and arguments. `value` is the address of the instruction
    Assign   a `Local` or a `Load`, and a value
    Convert, Choose, Comma
    """

    op: str
    bits: int
    operands: list["Term"] = []
    value: int | str | None = None
    signed: bool = False
    is_address: bool = False
    """For a constant: that of a global, a function or an import."""

    def walk(self) -> Iterator["Term"]:
        """Itself and all below it, each before its operands."""
        pending = [self]
        while pending:
            yield (current := pending.pop())
            pending += reversed(current.operands)


class Step(Struct, array_like=True, gc=False):
    line: int | None
    """Counted from 0."""
    term: Term | None
    successors: list[int]
    returns: bool = False
    is_test: bool = False
    """Then its first successor is for true, and its second for false."""


class Flow(Struct, array_like=True):
    steps: list[Step]
    """The first is the entry and the second the exit."""
    convention: str
    places: list[str]
    """Where each argument is passed."""
    frame: dict[str, int]
    """The offset of each variable that is in memory on the stack."""
