"""Intel HEX and Motorola S-records. bincopy reads each line, since its readers of whole files name no line."""

from collections import Counter
from collections.abc import Callable, Iterator

import bincopy

from binloupe.formats.firmware.contents import Contents, joined, refuse
from binloupe.formats.sniff import INTEL_HEX, S_RECORDS, record_lines

_DATA, _END, _SEGMENT, _SEGMENTED_START, _UPPER_HALF, _START = range(6)
_SIZES = {_SEGMENT: 2, _SEGMENTED_START: 4, _UPPER_HALF: 2, _START: 4}
_CUT_SHORT = "The file has no end record, so it may be cut short."


def _records(
    data: bytes, container: str, unpack: Callable[[str], tuple[int | str, int, int, bytearray]]
) -> Iterator[tuple[int, int, int, bytes]]:
    """The line, type, address and bytes of each."""
    for number, line in record_lines(data):
        try:
            kind, addr, _, content = unpack(line.upper())
        except (bincopy.Error, ValueError, IndexError) as error:
            if str(error).startswith("expected crc"):
                problem = f"has the checksum {line[-2:].upper()}, and its bytes give {str(error)[14:16]}"
            elif str(error).endswith(("wrong size", "too short")):
                problem = "is not as long as it says"
            else:
                problem = "is not a record"
            refuse(container, f"line {number} {problem}")
        yield number, int(kind), addr, bytes(content)


def read_intel_hex(data: bytes) -> Contents:
    records, unknown = [], Counter[int]()
    origin, entry, has_end = 0, None, False
    for number, kind, addr, content in _records(data, INTEL_HEX, bincopy.unpack_ihex):
        if len(content) != _SIZES.get(kind, len(content)):
            refuse(INTEL_HEX, f"line {number} has {len(content)} bytes where its type takes {_SIZES[kind]}")
        if kind == _DATA:
            records.append((origin + addr, content, number))
            has_end = False
        elif kind == _END:
            # Files are often joined end to end.
            origin, has_end = 0, True
        elif kind in (_SEGMENT, _UPPER_HALF):
            origin = int.from_bytes(content, "big") << (4 if kind == _SEGMENT else 16)
        elif kind == _START:
            entry = int.from_bytes(content, "big")
        elif kind == _SEGMENTED_START:
            entry = int.from_bytes(content[:2], "big") * 16 + int.from_bytes(content[2:], "big")
        else:
            unknown[kind] += 1
    warnings = [_CUT_SHORT] * (not has_end)
    if unknown:
        kinds = ", ".join(f"{kind:02X}" for kind in sorted(unknown)[:8])
        warnings.append(f"{unknown.total()} records of a vendor's own types ({kinds}) were skipped.")
    return Contents(joined(INTEL_HEX, "line", records), entry=entry, warnings=warnings)


def read_s_records(data: bytes) -> Contents:
    records, entry, since_count, has_end = [], None, 0, False
    for number, kind, addr, content in _records(data, S_RECORDS, bincopy.unpack_srec):
        if kind in (1, 2, 3):
            records.append((addr, content, number))
            since_count, has_end = since_count + 1, False
        elif kind in (5, 6) and since_count % (1 << (16 if kind == 5 else 24)) != addr:
            refuse(S_RECORDS, f"line {number} counts {addr} records, and there are {since_count}")
        elif kind:
            # Tools that know no entry point end with the count alone.
            entry, has_end = addr if kind > 6 else entry, True
        else:
            since_count = 0
    return Contents(joined(S_RECORDS, "line", records), entry=entry, warnings=[_CUT_SHORT] * (not has_end))
