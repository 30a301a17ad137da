"""The common decompressors, each with a cap on what it may produce."""

import bz2
import lzma
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from binloupe.model.containers import LARGEST
from binloupe.model.errors import BinloupeError, Code

STREAMS: dict[str, Callable[[], Any]] = {
    "zlib": zlib.decompressobj,
    "gzip": partial(zlib.decompressobj, 31),
    "deflate": partial(zlib.decompressobj, -15),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "lzma": lzma.LZMADecompressor,
}
STREAM_ERRORS = (zlib.error, lzma.LZMAError, OSError, EOFError)
_PIECE = 1 << 16


def too_large(largest: int = LARGEST) -> BinloupeError:
    return BinloupeError(Code.TOO_LARGE, f"The result is larger than {largest >> 20} MB.")


def read_stream(kind: str, data: bytes | memoryview, largest: int = LARGEST) -> tuple[bytes, int | None]:
    """The content, and how many bytes the stream took: None if it is cut short."""
    decoder, output = STREAMS[kind](), bytearray()
    # In pieces, so that a false start costs little however much data follows it.
    for start in range(0, len(data), _PIECE):
        piece = data[start : start + _PIECE]
        output += decoder.decompress(piece, largest + 1 - len(output))
        if len(output) > largest:
            raise too_large(largest)
        if decoder.eof:
            return bytes(output), start + len(piece) - len(decoder.unused_data)
    return bytes(output), None


def into_buffer(kind: str, data: bytes, largest: int = LARGEST) -> bytes:
    import cramjam

    buffer = bytearray(largest + 1)
    try:
        size: int = getattr(cramjam, kind).decompress_into(data, buffer)
    except cramjam.DecompressionError as error:
        raise too_large(largest) if "whole buffer" in str(error) else ValueError(str(error)) from None
    return bytes(buffer[:size])


def windows(kind: str, data: bytes) -> bytes:
    """The formats of `RtlDecompressBuffer`. The worker's limits bound them."""
    from dissect.util.compression import lznt1, lzxpress, lzxpress_huffman

    output: bytes = {"lznt1": lznt1, "xpress": lzxpress, "xpress-huffman": lzxpress_huffman}[kind].decompress(
        data
    )
    return output
