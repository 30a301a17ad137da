"""DWARF call-frame information, as ELF, Mach-O and MinGW keep it in `.eh_frame`."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from binloupe.formats.image import Image
from binloupe.formats.unwind.cursor import OMITTED, Cursor
from binloupe.formats.unwind.extent import DamagedTable, Extent
from binloupe.formats.unwind.lsda import LandingPads

# PE cuts section names to eight characters.
_SECTIONS = (".eh_frame", "__eh_frame", ".eh_fram")
# DW_CFA_def_cfa and its kin, and DW_CFA_offset: ahead of any advance, they describe a frame already built.
_DESCRIBES_FRAME = frozenset([0x05, 0x0C, 0x0D, 0x0E, 0x0F, 0x10, 0x11, *range(0x80, 0xC0)])


class _Common(NamedTuple):
    """What a CIE says about the entries that share it."""

    augmented: bool
    address_encoding: int
    lsda_encoding: int
    signal_frame: bool
    """Such entries begin before their code, for unwinders that step back from a return address."""


def read(image: Image) -> Iterator[Extent]:
    cursor = _locate(image)
    if cursor is None:
        return
    pads = LandingPads(image.memory)
    commons: dict[int, _Common] = {}
    record = damaged = 0
    head = struct.Struct(f"{image.memory.order_mark}II")
    while record + head.size <= len(cursor.data):
        length, back = head.unpack_from(cursor.data, record)
        if length == 0:
            break
        end = record + 4 + length
        if end > len(cursor.data):
            raise DamagedTable(f"the record at {cursor.base + record:#x} runs past the end")
        cursor.position = record + head.size
        try:
            if back == 0:
                commons[record] = _read_common(cursor)
            elif not (common := commons[record + 4 - back]).signal_frame:
                yield _read_entry(cursor, end, common, pads)
        except (LookupError, ValueError, struct.error):
            damaged += 1
        record = end
    if damaged:
        raise DamagedTable(f"{damaged} records make no sense")


def _locate(image: Image) -> Cursor | None:
    for section in image.sections:
        if section.name.rpartition(",")[2] in _SECTIONS and section.perms != "---":
            return Cursor(image.memory, section.start, section.size)
    if "eh_frame_hdr" not in image.tables:
        return None
    header = Cursor(image.memory, *image.tables["eh_frame_hdr"])
    header.position = 4
    return Cursor(image.memory, header.encoded(header.data[1]))


def _read_common(cursor: Cursor) -> _Common:
    version = cursor.byte()
    text = bytes(cursor.data[cursor.position : cursor.position + 16])
    augmentation = text[: text.index(0)].decode("ascii")
    cursor.position += len(augmentation) + 1
    cursor.leb()
    cursor.leb()
    _return_register = cursor.byte() if version == 1 else cursor.leb()
    address_encoding, lsda_encoding = 0, OMITTED
    if augmented := augmentation.startswith("z"):
        cursor.leb()
        for letter in augmentation:
            if letter == "R":
                address_encoding = cursor.byte()
            elif letter == "L":
                lsda_encoding = cursor.byte()
            elif letter == "P":
                cursor.encoded(cursor.byte())
    return _Common(augmented, address_encoding, lsda_encoding, "S" in augmentation)


def _read_entry(cursor: Cursor, end: int, common: _Common, pads: LandingPads) -> Extent:
    start = cursor.encoded(common.address_encoding)
    extent = Extent(start, start + cursor.encoded(common.address_encoding & 0x0F))
    if common.augmented and (size := cursor.leb()):
        instructions = cursor.position + size
        if common.lsda_encoding != OMITTED and (table := cursor.encoded(common.lsda_encoding)):
            extent.landing_pads = pads.read(table, start, extent.end)
        cursor.position = instructions
    extent.split_off = cursor.position < end and cursor.data[cursor.position] in _DESCRIBES_FRAME
    return extent
