"""What the readers of DWARF and of PDB files have in common."""

import struct
import zlib
from typing import NamedTuple, Protocol

from binloupe.formats.debug.definitions import Definitions
from binloupe.types.c_types import CType, Signature

DAMAGE = (ValueError, LookupError, TypeError, OverflowError, RecursionError, struct.error, zlib.error)
"""What reading damaged debug information raises."""


class Unreadable(ValueError):
    """Damage that can be put in words."""


class NoCType(Exception):
    """A type that C cannot say, or that is described in some other file."""


def cause(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else "it is damaged or cut short"


class Location(NamedTuple):
    """One place where a local variable is kept."""

    name: str
    type: CType | None
    register: str
    """With a `displacement`, empty means the stack pointer at the function's entry."""
    displacement: int | None
    """None if the register holds the variable itself."""
    start: int
    end: int
    is_exact: bool = False
    """It is true at `start`. Otherwise it may be true only once the frame is built."""
    parameter: int | None = None


class Described(NamedTuple):
    prototype: Signature | None
    locations: list[Location]


class Reader(Protocol):
    definitions: Definitions

    def function(self, key: int) -> Described: ...

    def variable(self, key: int) -> CType | None: ...

    def type(self, key: int) -> CType | None: ...
