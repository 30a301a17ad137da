"""How data moves through one function, in a form that is cached and needs nothing of any other function."""

from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from binloupe.analysis.dataflow.places import Place, Pointer, Span

NONE = -1
INDEX, LOOP, MARKED = "index", "copy loop", "marked sink"
"""Risks that no library function has."""
LOAD, STORE = "a load", "a store"


class Grade(IntEnum):
    """How far data is from the input's own bytes. A search follows what is no further than its sink minds."""

    CODE = -1
    """Not input: a search for the functions that a pointer may hold."""
    RAW = 0
    CHECKED = 1
    """Text that is known to hold only harmless characters."""
    PARSED = 2
    """A number that the input spells."""
    MEASURED = 3
    """A length or a position in the input."""


class Value(Struct, array_like=True, gc=False, omit_defaults=True):
    """What an expression is made from. Each origin has its `Grade`."""

    step: int
    term: int
    """Its number among the step's terms."""
    when: int
    """The number of its mask."""
    uses: list[tuple[int, int]] = []
    """Other values, through variables."""
    reads: list[tuple[int, Place]] = []
    results: list[int] = []
    """Of `calls`."""
    sources: list[tuple[int, str]] = []
    functions: list[int] = []
    """Whose address it is."""


class Store(NamedTuple):
    step: int
    place: Place
    when: int = 0
    value: int = NONE
    pointer: Pointer | None = None
    copied: tuple[Pointer, ...] = ()
    """Where the bytes at `pointer` come from, each at its own offset."""
    call: int = NONE
    """One that may write here, through its `argument` and then along `way`."""
    argument: int = 0
    way: tuple[Span, ...] = ()


class Argument(NamedTuple):
    value: int
    pointers: tuple[Pointer, ...]
    grade: int
    """Of what it points to."""
    when: int


class Call(NamedTuple):
    """Of anything but a known library function."""

    step: int
    term: int
    name: str
    callee: int | None
    target: int | None
    """For an indirect call, the value of the pointer."""
    slot: int | None
    """Its index in a vtable, if it has the shape of a virtual call."""
    arguments: tuple[Argument, ...]


class Sink(NamedTuple):
    step: int
    term: int
    """A call, or the access to memory."""
    name: str
    argument: int
    risk: str
    value: int
    grade: int


class Summary(Struct, array_like=True, gc=False):
    addr: int
    values: list[Value]
    stores: list[Store]
    calls: list[Call]
    results: dict[str, int]
    """The call behind each root that is a result."""
    returns: list[tuple[int, Argument]]
    sinks: list[Sink]
    held: dict[str, list[tuple[Place, tuple[Pointer, ...]]]]
    """By root, the pointers that it puts in memory."""
    replaced: list[tuple[Place, bool]]
    """What a store or, if true, a sanitiser is sure to replace somewhere."""
    masks: list[bytes]
    """As bits: the `stores` that reach some point, and above those the `replaced` that are as at the entry."""
    at_exit: int
    spilled: frozenset[str]
    """The variables whose address is taken."""
    named: int
    """The number of its named arguments."""
