"""The tables in which a program describes its own functions, for exceptions and stack traces."""

import struct
from collections.abc import Iterator

from binloupe.formats.image import Image
from binloupe.formats.unwind import compact, eh_frame, exidx, pclntab, pdata
from binloupe.formats.unwind.extent import DamagedTable, Extent

__all__ = ["Extent", "read_extents"]

_READERS = {
    "Go's function table": pclntab.read,
    ".eh_frame": eh_frame.read,
    "The exception directory": pdata.read,
    ".ARM.exidx": exidx.read,
    "__unwind_info": compact.read,
}


def read_extents(image: Image, warnings: list[str]) -> Iterator[Extent]:
    """What every table says, unchecked. A damaged table gives what can be read, and a warning."""
    for table, read in _READERS.items():
        try:
            yield from read(image)
        except (DamagedTable, IndexError, struct.error) as error:
            cause = error if isinstance(error, DamagedTable) else "it ends too soon"
            warnings.append(f"{table} is damaged ({cause}), so some functions may be missing.")
