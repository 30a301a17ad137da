"""Adds memory that a file does not describe: RAM, peripherals, and what start-up code copies."""

from binloupe.formats.image import Image
from binloupe.formats.memory import Memory
from binloupe.model.annotations import MappedRegion
from binloupe.model.image import Region


def add_region(image: Image, start: int, wanted: MappedRegion) -> None:
    """Whatever is mapped already stays, and the region fills the rest of its range."""
    memory, added = image.memory, []
    addr, end = start, start + wanted.size
    for first, last in [*((s.start, s.end) for s in memory.segments), (end, end)]:
        if addr < (stop := min(first, end)):
            source = None if wanted.source is None else wanted.source + addr - start
            content = bytearray(b"" if source is None else memory.view(source, stop - addr))
            offset = None if source is None else memory.file_offset(source)
            offset = Region.NOT_IN_FILE if offset is None else offset
            perms = "rwx" if content else "rw-"
            region = Region(wanted.name, addr, stop - addr, offset, len(content), perms, wanted.kind)
            added.append((region, memoryview(content)))
            if source is not None and content:
                image.copied.append((source, source + len(content)))
        addr = max(addr, last)
    if image.sections:
        image.sections += [region for region, _ in added]
    segments, contents = zip(*sorted([*memory, *added], key=lambda pair: pair[0].start), strict=True)
    image.memory = Memory(segments, contents, memory.pointer_size, memory.byte_order)
