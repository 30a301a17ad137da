"""Finds programs, archives and compressed streams inside a file. Each is checked, since magic numbers are short."""

import io
import re
import struct
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

from binloupe.analysis.transforms import decompression, kernels
from binloupe.formats.containers.dotnet import BUNDLE_SIGNATURE
from binloupe.formats.containers.kinds import CONTAINERS
from binloupe.formats.containers.pyinstaller import COOKIE
from binloupe.formats.sniff import kind_of
from binloupe.model.containers import LARGEST
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.survey import Detail

_MOST_ITEMS = 1000
_MOST_INFLATED = 512 << 20
_SMALLEST_CONTENT = 32
_MALFORMED = (
    struct.error,
    ValueError,
    IndexError,
    tarfile.TarError,
    NotImplementedError,
    *decompression.STREAM_ERRORS,
)


def _pe_size(data: memoryview) -> int:
    (header,) = struct.unpack_from("<I", data, 0x3C)
    magic, count, optional = struct.unpack_from("<4s2xH12xH", data, header)
    if magic != b"PE\0\0" or not 0 < count <= 96:
        return 0
    extents = [struct.unpack_from("<II", data, header + 24 + optional + 40 * n + 16) for n in range(count)]
    is_wide = data[header + 25] == 2
    signature = struct.unpack_from("<II", data, header + 24 + (144 if is_wide else 128))
    return int(max(map(sum, [*extents, signature])))


def _elf_size(data: memoryview) -> int:
    is_wide, order = data[4] == 2, "<>"[data[5] == 2]
    kind, programs, sections, own, width, count, section_width, section_count = struct.unpack_from(
        order + ("16xH14xQQ4x5H" if is_wide else "16xH10xII4x5H"), data
    )
    if not 1 <= kind <= 3 or own != (64 if is_wide else 52) or not (count or section_count):
        return 0
    extents = [
        struct.unpack_from(order + ("8xQ16xQ" if is_wide else "4xI8xI"), data, programs + width * n)
        for n in range(count)
    ]
    return int(max([sections + section_width * section_count, *map(sum, extents)]))


def _macho_size(data: memoryview) -> int:
    kind, count = struct.unpack_from("<II", data, 12)
    at, end = 32, 0
    for _ in range(count if 1 <= kind <= 12 and count < 1000 else 0):
        command, size = struct.unpack_from("<II", data, at)
        if size < 8:
            return 0
        end = max(end, sum(struct.unpack_from("<QQ", data, at + 40))) if command == 0x19 else end
        at += size
    return end


def _seven_zip_size(data: memoryview) -> int:
    checksum, start, size = struct.unpack_from("<IQQ", data, 8)
    return 32 + start + size if checksum == zlib.crc32(data[12:32]) else 0


def _cabinet_size(data: memoryview) -> int:
    return int(struct.unpack_from("<I", data, 8)[0]) if bytes(data[24:26]) == b"\3\1" else 0


def _rar_size(data: memoryview) -> int:
    """It does not record its size, so it is taken to run to the end."""
    old = data[6] == 0 and data[9] == 0x73
    new = data[6] == 1 and struct.unpack_from("<I", data, 8)[0] == zlib.crc32(data[12 : 13 + data[12]])
    return len(data) if old or new else 0


_SIZED: dict[str, tuple[bytes, Callable[[memoryview], int]]] = {
    "pe": (rb"MZ(?=.{58}..\0\0)", _pe_size),
    "elf": (rb"\x7fELF[\x01\x02][\x01\x02]\x01", _elf_size),
    "macho": (rb"\xcf\xfa\xed\xfe", _macho_size),
    "7z": (rb"7z\xbc\xaf\x27\x1c", _seven_zip_size),
    "cab": (rb"MSCF\0{4}", _cabinet_size),
    "rar": (rb"Rar!\x1a\x07", _rar_size),
}
_STREAMS = {
    "gzip": rb"\x1f\x8b\x08",
    "zlib": rb"\x78[\x01\x5e\x9c\xda]",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
}


def embedded(data: bytes) -> list[Detail]:
    """`name` says how to get at each: a kind, or for a member its container's kind, a colon and its name."""
    view, found = memoryview(data), []
    for kind, (magic, measure) in _SIZED.items():
        for match in re.finditer(magic, data, re.DOTALL):
            with suppress(*_MALFORMED):
                if (
                    match.start()
                    and 0 < (size := measure(view[match.start() :])) <= len(data) - match.start()
                ):
                    found.append(Detail(kind, "", offset=match.start(), size=size))
    kernel = next(kernels.kernel_in(data), None)
    if kernel and kernel.offset and kernel.size:
        # What lies inside its stream is only found whole in the kernel itself.
        stream = range(kernel.offset, kernel.offset + kernel.size)
        found = [item for item in found if item.offset not in stream]
        data = data[: stream.start] + bytes(len(stream)) + data[stream.stop :]
    found += [
        m
        for item in found
        if item.name == "7z"
        for m in _members("7z", data, item.offset or 0, item.size or 0)
    ]
    bundled, extent = _bundled(data)
    found += [
        *_zips(data),
        *_tars(data),
        *_resource_sets(data),
        *_streams(data, extent),
        *filter(None, [kernel]),
    ]
    found = sorted((item for item in found if item.offset not in extent), key=lambda item: item.offset or 0)
    return sorted(found[:_MOST_ITEMS] + bundled, key=lambda item: item.offset or 0)


def _streams(data: bytes, listed: range) -> Iterator[Detail]:
    view, budget = memoryview(data), _MOST_INFLATED
    for kind, magic in _STREAMS.items():
        done = 0
        for match in re.finditer(magic, data):
            # A PNG's pixels are a zlib stream, and of no interest.
            if (
                (start := match.start()) < done
                or data[start - 4 : start] == b"IDAT"
                or budget <= 0
                or start in listed
            ):
                continue
            try:
                content, size = decompression.read_stream(kind, view[start:])
            except BinloupeError:
                budget -= LARGEST
                yield Detail(kind, f"unpacks to more than {LARGEST >> 20} MB", offset=start, size=0)
                continue
            except _MALFORMED:
                continue
            budget -= len(content)
            if size and len(content) >= _SMALLEST_CONTENT:
                done = start + size
                what = kind_of(content[:4096]) or "data"
                yield Detail(kind, f"unpacks to {len(content):,} bytes of {what}", offset=start, size=size)


def _members(kind: str, data: bytes, start: int, size: int) -> list[Detail]:
    """Each has the place of its container. One that is damaged or locked lists none."""
    try:
        members = CONTAINERS[kind](data[start : start + size]).members
    except BinloupeError:
        return []
    return [
        Detail(
            f"{kind}:{m.name}",
            ", ".join(filter(None, (f"{m.size:,} bytes", m.note))),
            offset=start,
            size=size,
        )
        for m in members
    ]


def _zips(data: bytes) -> Iterator[Detail]:
    for match in re.finditer(rb"PK\x05\x06\0{4}.{14}", data, re.DOTALL):
        size, offset, comment = struct.unpack_from("<IIH", data, match.start() + 12)
        start, end = max(match.start() - size - offset, 0), match.end() + comment
        if members := size and _members("zip", data, start, end - start):
            yield Detail("zip", f"{len(members)} members", offset=start, size=end - start)
            yield from members


def _resource_sets(data: bytes) -> Iterator[Detail]:
    """An assembly has each resource's length before it."""
    for match in re.finditer(rb"\xce\xca\xef\xbe\x01\0\0\0", data):
        if (start := match.start()) >= 4:
            yield from _members("resources", data, start, struct.unpack_from("<I", data, start - 4)[0])


def _bundled(data: bytes) -> tuple[list[Detail], range]:
    """The members of a program that carries its own files, and where they lie."""
    for kind, mark in (("pyinstaller", COOKIE), ("bundle", BUNDLE_SIGNATURE)):
        with suppress(BinloupeError):
            if members := mark in data and CONTAINERS[kind](data).members:
                rows = [Detail(f"{kind}:{m.name}", m.note, offset=m.offset, size=m.size) for m in members]
                # A compressed member ends sooner than its size says, and before PyInstaller's cookie.
                last = max(members, key=lambda member: member.offset)
                end = data.rindex(mark) if mark == COOKIE else last.offset + last.size
                return rows, range(min(member.offset for member in members), end)
    return [], range(0)


def _tars(data: bytes) -> Iterator[Detail]:
    done = 0
    for match in re.finditer(rb"ustar[\0 ]", data):
        if (start := match.start() - 257) < done:
            continue
        source = io.BytesIO(data)
        source.seek(start)
        with suppress(*_MALFORMED), tarfile.open(fileobj=source, mode="r:") as archive:
            for member in archive:
                done = member.offset_data + max(member.size, 0)
                if member.isfile():
                    yield Detail(f"tar:{member.name}", "", offset=member.offset_data, size=member.size)


def content_of(data: bytes, item: Detail, password: str = "") -> bytes:
    start = item.offset or 0
    kind, _, member = item.name.partition(":")
    held = data[start:] if kind in _STREAMS else data[start : start + (item.size or 0)]
    try:
        if kind == "kernel":
            return kernels.unpack(data, start)[1]
        if member and kind in CONTAINERS and kind != "tar":
            container = CONTAINERS[kind](data if kind in ("pyinstaller", "bundle") else held, password)
            return container.read(container.find(member))
        if kind in _STREAMS:
            held = decompression.read_stream(kind, held)[0]
    except (*_MALFORMED, RuntimeError, KeyError) as error:
        raise BinloupeError(Code.BAD_DATA, f"It cannot be unpacked: {error}.") from None
    if len(held) > LARGEST:
        raise decompression.too_large()
    return held
