"""What the corpus keeps of a file. Hashes and sketches are part of the corpus format, and must not change."""

import zlib
from operator import eq

from msgspec import Struct

SKETCH_VALUES = 64
"""A sketch is a MinHash of that many 16-bit values. Two agree in about the share that their sets do."""
FUNCTION_BANDS, FILE_BANDS = (12, 3), (32, 2)
"""How many runs of a sketch's values are indexed, and how long each is."""
Use = tuple[int | None, str]
"""A function's address, if it is in the same program, and its name, if it has one."""


class Context(Struct, array_like=True, gc=False):
    """What tells apart two functions with the same instructions."""

    names: list[str]
    strings: list[int]
    calls: list[Use]
    """In the order of its instructions."""
    others: list[Use]
    """Those whose address it takes."""


class Sketched(Struct, array_like=True, gc=False):
    addr: int
    size: int
    instructions: int
    code: int
    sketch: bytes
    context: Context
    is_library: bool = False
    member: str = ""
    """In a static library, the object file that holds it."""


class Record(Struct, kw_only=True):
    sha256: str
    size: int
    format: str
    arch: str
    terms: list[tuple[str, str, int | None]]
    """Kind, text and address of each hash, import, export, string, indicator, capability and YARA match."""
    functions: list[Sketched]
    sketch: bytes


def bands(sketch: bytes, layout: tuple[int, int]) -> list[int]:
    """Sketches that are alike very likely share one of these, and others very likely do not."""
    count, size = layout[0], 2 * layout[1]
    return [zlib.crc32(sketch[n * size : (n + 1) * size], n) - (1 << 31) for n in range(count) if sketch]


def likeness(first: bytes, second: bytes) -> float:
    return sum(map(eq, memoryview(first).cast("H"), memoryview(second).cast("H"))) / SKETCH_VALUES
