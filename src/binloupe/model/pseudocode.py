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
    aliases: list[str] = []
    """The keys of the other registers and instructions that hold its values."""
    plain_name: str = ""
    """What it answers to besides a name that was suggested for it: `a1`, `v2` or `var_18`."""


class Member(Struct, array_like=True):
    """Of a structure that is inferred from how a pointer is used."""

    offset: int
    name: str
    declaration: str
    size: int
    unit: int
    """The size of one element of an array. Otherwise the same as `size`."""
    points_to: str = ""
    """Another of the function's structures."""


class Global(Struct, array_like=True, frozen=True, gc=False):
    """With the type that one function gives it."""

    addr: int
    before: str
    after: str
    """What goes on each side of its name in a declaration."""
    size: int
    """0 unless it is an integer or a pointer."""


class Structure(Struct):
    members: list[Member]
    size: int = 0
    """Known only from an array of them."""


Use = Literal["read", "write", "address"]


class Access(Struct, array_like=True, frozen=True, gc=False):
    """A member of a struct, where the code names it."""

    owner: str
    """The struct's spelling."""
    member: str
    use: Use
    line: int
    """Counted from 0."""
    addr: int | None
    """The instruction, where that is certain."""


Verdict = Literal["agrees", "differs", "untested"]


class Check(Struct):
    """What came of running the pseudocode and the instructions from the same made-up states."""

    verdict: Verdict
    reached: float = 0.0
    """The share of the function's blocks that were compared."""
    line: int | None = None
    """Where they first differ, counted from 0."""

    def __str__(self) -> str:
        return f"check: {self.verdict}" + (
            f" in {self.reached:.0%} of the blocks" if self.verdict == "agrees" else ""
        )


class Pseudocode(Struct):
    addr: int
    prototype: str
    lines: list[Line]
    variables: list[Variable]
    warnings: list[str] = []
    check: Check | None = None
    flow: bytes = b""
    """A `Flow` as MessagePack, which most readers have no need to decode."""
    structures: dict[str, Structure] = {}
    """Those that are inferred, by their spelling: `struct s1`. They have only the members that this function uses."""
    accesses: list[Access] = []
    """Of members that lie inside one another, the outer comes first."""
    globals: list[Global] = []

    def structure_of(self, variable: Variable) -> list[Member]:
        found = self.structures.get(variable.type.removesuffix(" *"))
        return found.members if found else []
