"""What boot loaders take over USB: UF2, and DFU with ST's DfuSe."""

import struct
import zlib
from collections import Counter, defaultdict

from binloupe.formats.firmware.contents import MOST_RUNS, Contents, Run, joined, refuse
from binloupe.formats.sniff import DFU, UF2, UF2_MAGIC

_BLOCK = struct.Struct("<8s6I476sI")
_BLOCK_END = 0x0AB16F30
_NOT_FOR_FLASH, _IS_FILE, _HAS_FAMILY = 0x1, 0x1000, 0x2000
_SUFFIX = struct.Struct("<4H3sBI")
_TARGET = struct.Struct("<6sB259x2I")
_LPC_PREFIX = 16


def read_uf2(data: bytes) -> Contents:
    families = defaultdict[int, list[tuple[int, bytes, int]]](list)
    present, promised = Counter[int](), Counter[int]()
    for number, block in enumerate(_BLOCK.iter_unpack(data[: len(data) - len(data) % _BLOCK.size])):
        magic, flags, addr, size, _, count, family, content, end = block
        if magic != UF2_MAGIC:
            continue  # The format lets other blocks lie between its own.
        if end != _BLOCK_END or size > len(content):
            refuse(UF2, f"block {number} has a wrong {'size' if end == _BLOCK_END else 'final magic number'}")
        family = family if flags & _HAS_FAMILY else 0
        present[family] += 1
        promised[family] = count
        if not flags & (_NOT_FOR_FLASH | _IS_FILE):
            families[family].append((addr, content[:size], number))
    chosen = max(families, key=lambda family: len(families[family]), default=0)
    contents = Contents(joined(UF2, "block", families[chosen]))
    if chosen:
        contents.details["family"] = hex(chosen)
    if present.total() < promised[chosen]:
        contents.warnings.append(
            f"The file is cut short: it has {present[chosen]} of {promised[chosen]} blocks."
        )
    # Raspberry Pi's tools add one block of another family, to get round a fault of the chip.
    if others := [hex(family) for family, blocks in families.items() if family != chosen and len(blocks) > 1]:
        contents.warnings.append(
            f"Blocks for other families of chips ({', '.join(others[:8])}) were skipped."
        )
    return contents


def read_dfu(data: bytes) -> Contents:
    _, product, vendor, _, _, length, checksum = _SUFFIX.unpack(data[-_SUFFIX.size :])
    body = data[:-length]
    if body.startswith(b"DfuSe"):
        contents = _dfuse(body)
    else:
        # NXP's LPC boot loaders take a header of their own.
        is_lpc = body[:1] in (b"\x1a", b"\xda") and body[1:2] in (b"\x3f", b"\xff")
        skip = _LPC_PREFIX if is_lpc and body[12:16] in (b"\xff" * 4, bytes(4)) else 0
        if len(body) <= skip:
            refuse(DFU, "it holds no data")
        contents = Contents([Run(0, body[skip:], skip)], is_placed=False)
    contents.details["usb_id"] = f"{vendor:04x}:{product:04x}"
    # Builds often put NXP's header on last, outside the checksum.
    true, bare = (zlib.crc32(data[start:-4]) ^ 0xFFFF_FFFF for start in (0, max(contents.runs[0].offset, 0)))
    if checksum not in (true, bare):
        contents.warnings.append(f"The DFU checksum is {checksum:08x}, and the file's bytes give {true:08x}.")
    return contents


def _dfuse(body: bytes) -> Contents:
    elements: list[tuple[int, bytes, int]] = []
    at = 11
    try:
        for target in range(body[10]):
            magic, _, _, count = _TARGET.unpack_from(body, at)
            if magic != b"Target" or count > MOST_RUNS:
                refuse(DFU, f"target {target} has a wrong header")
            at += _TARGET.size
            for _ in range(count):
                addr, size = struct.unpack_from("<II", body, at)
                if at + 8 + size > len(body):
                    refuse(DFU, f"element {len(elements)} runs past the end")
                elements.append((addr, body[at + 8 : at + 8 + size], len(elements)))
                at += 8 + size
    except (struct.error, IndexError):
        refuse(DFU, "its headers are cut short")
    return Contents(joined(DFU, "element", elements))
