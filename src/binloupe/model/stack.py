"""What a function's instructions do with the stack."""

from msgspec import Struct


class StackUse(Struct, order=True, frozen=True):
    offset: int
    """From the stack pointer at the function's entry."""
    size: int
    """0 where only the address is taken."""
    saved: str = ""
    """The register whose value from the entry is kept here."""
