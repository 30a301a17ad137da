"""Landing pads, from the call-site tables that C++ and Rust give to their personality routines."""

import struct
from contextlib import suppress

from binloupe.formats.memory import Memory
from binloupe.formats.unwind.cursor import OMITTED, Cursor
from binloupe.formats.unwind.extent import DamagedTable
from binloupe.model.index import Pads


class LandingPads:
    """Reads no more call sites than the image has room for, however its tables overlap."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._sites_left = sum(map(len, memory.contents)) // 4

    def read(self, table: int, start: int, end: int) -> Pads:
        """The pads of one function, as far as its table makes sense: other languages use other layouts."""
        pads: Pads = {}
        cursor = Cursor(self._memory, table)
        with suppress(IndexError, struct.error, DamagedTable):
            encoding = cursor.byte()
            base = start if encoding == OMITTED else cursor.encoded(encoding)
            if cursor.byte() != OMITTED:
                cursor.leb()
            encoding = cursor.byte()
            stop = cursor.leb() + cursor.position
            covered = 0
            while cursor.position < stop and self._sites_left > 0:
                self._sites_left -= 1
                site, length, pad = (
                    cursor.encoded(encoding),
                    cursor.encoded(encoding),
                    cursor.encoded(encoding),
                )
                action = cursor.leb()
                if site < covered or start + site + length > end:
                    break
                covered = site + length
                if pad:
                    pads.setdefault(base + pad, []).extend([(start + site, start + covered)] * bool(action))
        return dict(sorted(pads.items()))
