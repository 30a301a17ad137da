"""What every kind of unwind table is read into."""

from msgspec import Struct

from binloupe.model.index import Pads


class Extent(Struct, gc=False):
    """A run of code that a table describes."""

    start: int
    end: int = 0
    """Zero if the table does not say."""
    name: str | None = None
    split_off: bool = False
    """It is entered with a stack frame already in place, as the cold part of a function is."""
    parent: int | None = None
    """The function that it continues, if the table says."""
    landing_pads: Pads = {}
    resumes: bool = False
    """An exception handler may resume it at places that `landing_pads` does not list."""


class DamagedTable(ValueError):
    """A table that cannot be read any further."""
