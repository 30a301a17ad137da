"""Unpacks a compressed Linux kernel. Only the boot image's headers say where some of its streams start and end."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from binloupe.analysis.transforms import decompression
from binloupe.formats.sniff import boot_image, kind_of
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.survey import Detail

LARGEST = 256 << 20
_MAGICS = {
    b"\x1f\x8b\x08": "gzip", b"BZh9": "bzip2", b"\xfd7zXZ\0": "xz", b"\x5d\0\0": "lzma", b"\x02\x21\x4c\x18": "lz4",
    b"\x28\xb5\x2f\xfd": "zstd", b"\x89LZO\0": "lzo",
}  # fmt: skip
_ANY_MAGIC = re.compile(b"|".join(map(re.escape, _MAGICS)))
_LZ4_BLOCK = 8 << 20
_UNPACKER, _MOST_TRIED, _SMALLEST = 1 << 18, 16, 1 << 16
_MALFORMED = (struct.error, ValueError, IndexError, *decompression.STREAM_ERRORS)


def _starts(data: bytes) -> list[int]:
    """An EFI application of the kind `zimg` and x86's bzImage give the place. In a zImage it follows the code."""
    if data[:2] == b"MZ" and data[4:8] == b"zimg":
        return [int.from_bytes(data[8:12], "little")]
    if (kind := boot_image(data)) is None:
        return []
    if kind.name == "bzImage":
        return [((data[0x1F1] or 4) + 1) * 512 + int.from_bytes(data[0x248:0x24C], "little")]
    return [match.start() for match in _ANY_MAGIC.finditer(data, 0, _UNPACKER)][:_MOST_TRIED]


def _lz4(data: memoryview) -> tuple[bytes, int]:
    """The legacy format has no end. The kernel's build puts the content's size there."""
    import cramjam

    output, buffer, at = bytearray(), bytearray(_LZ4_BLOCK), 4
    while (size := struct.unpack_from("<I", data, at)[0]) != len(output):
        try:
            output += buffer[
                : cramjam.lz4.decompress_block_into(bytes(data[at + 4 : at + 4 + size]), buffer, _LZ4_BLOCK)
            ]
        except cramjam.DecompressionError as error:
            raise ValueError(error) from None
        if len(output) > LARGEST:
            raise decompression.too_large(LARGEST)
        at += 4 + size
    return bytes(output), at


def _zstd(data: memoryview) -> tuple[bytes, int]:
    """The library takes nothing after a frame, so the blocks are walked to find its end."""
    flags = data[4]
    is_single = flags >> 5 & 1
    at = 5 + (not is_single) + (0, 1, 2, 4)[flags & 3] + (is_single, 2, 4, 8)[flags >> 6]
    header = 0
    while not header & 1:
        header = struct.unpack_from("<I", data, at)[0] & 0xFF_FFFF
        at += 3 + (1 if header >> 1 & 3 == 1 else header >> 3)
    at += flags & 4
    return decompression.into_buffer("zstd", bytes(data[:at]), LARGEST), at


def unpack(data: bytes, start: int) -> tuple[str, bytes, int]:
    """The method, the kernel, and the size of its stream."""
    if not (magic := _ANY_MAGIC.match(data, start)):
        raise ValueError("its compression is not known")
    method, view = _MAGICS[magic[0]], memoryview(data)[start:]
    if method == "lzo":
        raise BinloupeError(Code.UNSUPPORTED, "It is compressed with LZO.", "Unpack it with lzop.")
    if method in ("lz4", "zstd"):
        return method, *(_lz4 if method == "lz4" else _zstd)(view)
    content, size = decompression.read_stream(method, view, LARGEST)
    if size is None:
        raise ValueError("it is cut short")
    return method, content, size


def kernel_in(data: bytes) -> Iterator[Detail]:
    starts, problem = _starts(data), "it is damaged or cut short"
    for start in starts:
        try:
            with suppress(*_MALFORMED):
                method, content, size = unpack(data, start)
                if len(content) >= _SMALLEST:
                    what = kind_of(content[:4096]) or "raw code"
                    yield Detail(
                        "kernel", f"{method}, unpacks to {len(content):,} bytes of {what}", None, start, size
                    )
                    return
        except BinloupeError as error:
            problem = error.message
    if starts:
        yield Detail("kernel", f"cannot be unpacked: {problem}", offset=min(starts[0], len(data) - 1), size=0)
