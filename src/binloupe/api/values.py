"""The plain values that the API returns. Addresses are integers, and text is exactly the file's."""

from dataclasses import dataclass

from binloupe.model.index import Block, Instruction, String
from binloupe.model.pseudocode import Variable

__all__ = ["Block", "Instruction", "Match", "Reference", "String", "Variable"]


@dataclass(frozen=True, slots=True)
class Reference:
    source: int
    target: int
    kind: str
    """`call`, `jump`, `read`, `write` or `address`."""
    function: int | None
    """The start of the function that holds the source. None for a reference from data."""


@dataclass(frozen=True, slots=True)
class Match:
    addr: int
    where: str | None
    text: str
