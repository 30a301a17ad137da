"""Pointers to functions that a program looks up while it runs."""

from msgspec import Struct

from binloupe.model.index import Reference


class Resolved(Struct, frozen=True):
    addr: int
    """Of the global pointer."""
    api: str
    evidence: str
    """How that is known, in words that can follow the API's name."""
    unindexed: tuple[Reference, ...] = ()
    """Readings and writings of it as an element of a table, which the index takes for uses of the table's start."""
