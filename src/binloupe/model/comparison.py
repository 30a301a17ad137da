"""Functions, reduced to what stays the same when they move."""

from msgspec import Struct


class Print(Struct, array_like=True, gc=False):
    """One function with its fragments."""

    addr: int
    size: int
    instructions: int
    name: str
    """As the file spells it, or empty."""
    code: int
    """A hash of its instructions, less every address."""
    shape: list[int]
    """Hashes of its pairs of instructions, less their registers and numbers. Each repeat has its own."""
    numbers: list[int]
    uses: list[int | str]
    """In order of use: the address of a function, a string in quotes, or the name of an import."""
    calls: list[int | str]
    """Those of them that it calls or jumps to."""
    slots: list[str]
    """Where data points to it, each as a distance from a pointer to a string."""
    data: list[str] = []
    """What its instructions leave to memory: switch tables, constants, and which globals. Empty where unknown."""


class Pair(Struct, array_like=True, gc=False):
    old: int
    new: int
    evidence: str
    similarity: float
    """Of the two functions' instructions, from 0 to 1."""
    differs: list[str]
    """Any of `code`, `data`, `strings` and `calls`."""


class DataChange(Struct, array_like=True, gc=False):
    """Bytes that differ. Data that only one build has lacks the other address."""

    old: int | None
    new: int | None
    old_size: int
    new_size: int
    users: list[int]
    """The functions that refer to it, in the old build if that has it."""


class Comparison(Struct):
    pairs: list[Pair]
    removed: list[int]
    added: list[int]
    data: list[DataChange] = []
