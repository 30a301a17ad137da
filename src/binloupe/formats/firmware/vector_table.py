"""Finds the vector table that a Cortex-M image opens with, and from it the image's base."""

import re
import struct

from binloupe.arch import cortex_m
from binloupe.formats.firmware import bases
from binloupe.formats.image import Image
from binloupe.formats.sniff import TABLE_OFFSETS, is_vector_table

# A push of the link register, or the endless loop that unused vectors lead to.
_FUNCTION = re.compile(rb"(?=.\xb5|\x2d\xe9.[\x40-\x5f]|\xfe\xe7)", re.DOTALL)
_ROUND = 0x4000
_SAMPLED = 4 << 20
_HEAD = 4 * cortex_m.FIRST_INTERRUPT


def base_of(data: bytes | bytearray) -> tuple[int, str] | None:
    """With the evidence, which is empty if another base is about as likely."""
    offset = next((at for at in TABLE_OFFSETS if is_vector_table(data[at : at + _HEAD])), None)
    if offset is None:
        return None
    (reset,) = struct.unpack_from("<I", data, offset + 4)
    allowed = range(max(reset - len(data), 0), reset - offset - _HEAD)
    functions = [
        match.start() + 1 for match in _FUNCTION.finditer(data, 0, _SAMPLED) if not match.start() % 2
    ]
    words = bases.words_in(data, "<u4", 4)
    words = words[(words >= allowed.start) & (words < reset + len(data))]
    found = bases.likely_bases(
        words, bases.string_starts(data) + functions, cortex_m.TABLE_ALIGNMENT, allowed
    )
    # Flash starts at a round address, and an application behind a boot loader at a fairly round one.
    rounded = [base for bits in range(28, 7, -1) if (base := allowed.stop - 1 >> bits << bits) in allowed]
    hits = dict.fromkeys(rounded[:1], 0) | dict(found)
    scores = {base: count + min((base & -base).bit_length() or 17, 17) / 3 for base, count in hits.items()}
    if not scores:
        return None
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    if others and scores[best] < scores[others[0]] + 1.5:
        return best, ""
    if hits[best] > 1:
        return best, f"{hits[best]} words then point at strings and functions"
    is_round = best % _ROUND == 0 and len(allowed) <= _ROUND
    return best, "no other round address puts the reset handler inside the image" * is_round


def note_table(image: Image) -> bool:
    """Whether there is one whose reset handler lies in the image. The first one's is what runs."""
    for segment, content in image.memory:
        for offset in TABLE_OFFSETS:
            head, addr = bytes(content[offset : offset + _HEAD]), segment.start + offset
            reset = int.from_bytes(head[4:8], "little")
            # A small program has its code straight after the few vectors that it needs.
            size = (reset - addr) // 4 * 4 if addr + 8 < reset < addr + _HEAD else _HEAD
            if is_vector_table(head[:size].ljust(_HEAD, b"\0")) and image.memory.view(reset, 1):
                image.tables["vectors"] = (addr, size)
                image.header.details |= {"core": cortex_m.CORE, "vector_table": hex(addr)}
                return True
    return False
