"""What a benchmark returns."""

from typing import NamedTuple


class Row(NamedTuple):
    measure: str
    target: str
    measured: str
    met: bool | None
    """None for a figure that has no target, or that could not be measured here."""
