"""Turns the segments that a file claims into memory that is safe to rely on."""

from collections.abc import Iterable

from msgspec.structs import replace

from binloupe.formats.memory import Memory
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, Region

# Segments may share bytes of the file, but a file that maps itself many times over is a memory bomb.
_MOST_COPIES = 4


def permissions(read: object, write: object, execute: object) -> str:
    return ("r" if read else "-") + ("w" if write else "-") + ("x" if execute else "-")


def clip(region: Region, file_size: int, arch: Arch) -> Region:
    """Keep a region inside the file and inside the processor's address space."""
    limit = (1 << 8 * arch.pointer_size) - 1
    start = min(region.start, limit)
    size = min(region.size, limit - start)
    offset = min(region.offset, file_size)
    held = min(region.file_size, size, file_size - offset)
    return replace(region, start=start, size=size, offset=offset, file_size=held)


def map_segments(data: bytes, claimed: Iterable[Region], arch: Arch, warnings: list[str]) -> Memory:
    segments: list[Region] = []
    missing = overlaps = 0
    for region in sorted(claimed, key=lambda region: region.start):
        segment = clip(region, len(data), arch)
        missing += min(region.file_size, segment.size) - segment.file_size
        if not segment.size:
            continue
        if segments and segments[-1].end > segment.start:
            earlier = segments.pop()
            kept = segment.start - earlier.start
            overlaps += kept < earlier.file_size
            if kept:
                segments.append(replace(earlier, size=kept, file_size=min(earlier.file_size, kept)))
        segments.append(segment)
    if missing:
        warnings.append(
            f"The file is cut short: {missing} bytes of its segments are missing and read as zero."
        )
    if overlaps:
        warnings.append("Segments overlap in memory; the later one is used.")
    loaded = sum(segment.file_size for segment in segments)
    if not loaded:
        raise BinloupeError(Code.DAMAGED, "The file is damaged: none of it is loaded into memory.")
    if loaded > _MOST_COPIES * len(data):
        raise BinloupeError(Code.DAMAGED, "The file is damaged: its segments load the same bytes many times.")
    view = memoryview(data)
    contents = [memoryview(bytearray(view[s.offset : s.offset + s.file_size])) for s in segments]
    return Memory(segments, contents, arch.pointer_size, arch.byte_order)
