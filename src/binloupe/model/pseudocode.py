"""A function as C, with enough structure to rename things in it without decompiling again."""

from typing import Literal

from msgspec import Struct


class Span(Struct, array_like=True, gc=False):
    """The characters `start` to `end` of a line, and what they stand for."""

    start: int
    end: int
    kind: Literal["function", "global", "label", "string", "variable"]
    ref: int | str
    """A variable's key; otherwise the address of the thing."""


class Line(Struct, array_like=True):
    text: str
    addrs: list[int] = []
    """The instructions behind the line, the most telling one first."""
    spans: list[Span] = []


class Variable(Struct):
    key: str
    """Stays the same when the function is decompiled again, even after a change of type."""
    name: str
    type: str
    argument: bool
    stack_offset: int | None = None
    """From the stack pointer at the function's entry."""
    size: int = 0


class Pseudocode(Struct):
    addr: int
    prototype: str
    lines: list[Line]
    variables: list[Variable]
    warnings: list[str] = []
    flow: bytes = b""
    """A `Flow` as MessagePack, which most readers have no need to decode."""
