"""Names for the GUIDs that a Windows program refers to."""

from collections.abc import Iterator

from binloupe.index.metadata.data import Data, datum
from binloupe.model.image import Symbol

_SIZE = 16
_OLE = bytes.fromhex("c000000000000046")
"""How COM's first GUIDs end."""


def known_guids(data: Data) -> Iterator[Symbol]:
    if data.image.header.os != "windows":
        return
    code = data.space.code
    for addr in sorted(addr for addr in data.targets if not addr % 4 and addr not in code):
        value = bytes(data.memory.view(addr, _SIZE))
        if len(value) == _SIZE and _is_likely(value) and (name := _name(data, value)):
            yield datum(addr, name, _SIZE)


def _name(data: Data, value: bytes) -> str | None:
    from binloupe.library.type_library import type_library

    return type_library(data.image.header).guid(value)


def _is_likely(value: bytes) -> bool:
    """By its variant and version. Each look-up unpacks a part of the library."""
    return value.endswith(_OLE) or (value[8] >> 6 == 2 and value[7] >> 4 in (1, 3, 4, 5))
