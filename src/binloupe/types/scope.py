"""What C text can refer to outside itself."""

from collections.abc import Mapping
from pathlib import Path

from binloupe.model.image import Header
from binloupe.types.c_types import CType

PREDEFINED = "<predefined>"
"""Stands for the compiler's own macros, where the name of a header is asked for."""
EVERY_HEADER = "<every header>"


class Scope:
    """This one has some types, and neither system headers nor files."""

    def __init__(self, header: Header, definitions: Mapping[str, CType]) -> None:
        self.header = header
        self.definitions = definitions

    def spelling(self, name: str) -> CType | None:
        """What to store for a name whose meaning on this system is not the one that `Types` gives it."""
        return None

    def enumerator(self, name: str) -> int | None:
        return None

    def system_enumerator(self, name: str) -> int | None:
        return None

    def system_macros(self, header: str) -> Mapping[str, str] | None:
        """What a header of the system defines: for each name, the rest of its `#define`. Its types are known."""
        return None

    def read(self, path: Path) -> str | None:
        """An included file, or None if it is not there."""
        return None

    def may_read(self, path: Path) -> bool:
        return False

    def check(self) -> None:
        """Raises if the work has been cancelled."""
