"""Writes the smallest PE or ELF file that loads some memory and names its imports. It is for reading, not running."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from binloupe.arch import PROCESSORS
from binloupe.formats.segments import permissions
from binloupe.model.image import Arch, Region

_ORDERS = {"little": "<", "big": ">"}
_PAGE = 0x1000
_EXPORTS, _IMPORTS, _RESOURCES, _EXCEPTIONS = range(4)
_MOST_SECTIONS = 90


class Piece(NamedTuple):
    """Whole pages."""

    name: str
    start: int
    data: bytes
    writable: bool
    executable: bool


class Slot(NamedTuple):
    addr: int
    library: str
    name: str
    """`#12` for an ordinal."""


def _padded(data: bytes, alignment: int = _PAGE) -> bytes:
    return data + bytes(-len(data) % alignment)


def declared_regions(page: bytes, base: int, word: int) -> list[Region]:
    """What the PE or ELF headers at the start of some memory say of it, if there are any."""
    found = []
    with suppress(struct.error):
        if _old_headers(page, word):
            at = int.from_bytes(page[0x3C:0x40], "little")
            count, skipped = struct.unpack_from("<6xH12xH", page, at)
            for row in range(at + 24 + skipped, _PAGE, 40)[:count]:
                name, size, rva, flags = struct.unpack_from("<8sII20xI", page, row)
                perms = permissions(True, flags >> 31, flags >> 29 & 1)
                found.append(
                    Region(name.rstrip(b"\0").decode(errors="replace"), base + rva, size, 0, 0, perms)
                )
        elif page.startswith(b"\x7fELF"):
            order = ">" if page[5:6] == b"\2" else "<"
            table, step, count = struct.unpack_from(order + ("32xQ14xHH" if word == 8 else "28xI10xHH"), page)
            for row in range(table, _PAGE, step or _PAGE)[:count]:
                if word == 8:
                    kind, flags, addr, size = struct.unpack_from(f"{order}II8xQ16xQ", page, row)
                else:
                    kind, addr, size, flags = struct.unpack_from(f"{order}I4xI8xII", page, row)
                if kind == 1:
                    addr += base * (addr < base)
                    found.append(Region("", addr, size, 0, 0, permissions(True, flags & 2, flags & 1)))
    return found


def _tables(slots: list[Slot], word: int) -> Iterator[list[Slot]]:
    """Each run of neighbouring slots from one library."""
    run: list[Slot] = []
    for slot in sorted(slots):
        if run and (slot.addr != run[-1].addr + word or slot.library != run[-1].library):
            yield run
            run = []
        run.append(slot)
    if run:
        yield run


def _import_directory(slots: list[Slot], word: int, base: int, rva: int) -> bytes:
    tables = list(_tables(slots, word))
    descriptors, rest = bytearray(), bytearray()

    def add(data: bytes) -> int:
        rest.extend(data := _padded(data, 8))
        return rva + room + len(rest) - len(data)

    room = len(_padded(bytes(20 * (len(tables) + 1)), 8))
    for table in tables:
        entries = [
            1 << 8 * word - 1 | int(slot.name[1:]) & 0xFFFF
            if slot.name[:1] == "#" and slot.name[1:].isdecimal()
            else add(b"\0\0" + slot.name.encode() + b"\0")
            for slot in table
        ]
        lookup = add(b"".join(entry.to_bytes(word, "little") for entry in [*entries, 0]))
        name = add((table[0].library or "unknown.dll").encode() + b"\0")
        descriptors += struct.pack("<5I", lookup, 0, 0, name, table[0].addr - base)
    return bytes(descriptors.ljust(room, b"\0") + rest)


def _old_headers(page: bytes, word: int) -> tuple[int, int, list[tuple[int, int]]] | None:
    """The characteristics, the subsystem and the directories."""
    at = int.from_bytes(page[0x3C:0x40], "little")
    if page[:2] != b"MZ" or page[at : at + 4] != b"PE\0\0" or at > _PAGE - 0x200:
        return None
    directories = page[at + 104 + 4 * word :][:128]
    characteristics, subsystem = struct.unpack_from("<22xH68xH", page, at)
    return characteristics, subsystem, list(struct.iter_unpack("<II", directories))


def pe_from(arch: Arch, pieces: list[Piece], entry: int, slots: list[Slot]) -> bytes:
    word, first = arch.pointer_size, pieces[0]
    old = _old_headers(first.data[:_PAGE], word)
    characteristics, subsystem, kept = old or (0x22, 3, [(0, 0)] * 16)
    base = first.start if old else first.start - _PAGE
    if old:
        pieces = [first._replace(start=base + _PAGE, data=first.data[_PAGE:]), *pieces[1:]]
    pieces = [piece for piece in pieces if piece.data][:_MOST_SECTIONS]
    end = pieces[-1].start + len(pieces[-1].data)
    imports = _import_directory(
        [slot for slot in slots if base + _PAGE <= slot.addr < end], word, base, end - base
    )
    pieces.append(Piece(".imports", end, _padded(imports), False, False))
    directories = [kept[n] if n in (_EXPORTS, _RESOURCES, _EXCEPTIONS) else (0, 0) for n in range(16)]
    directories[_IMPORTS] = (end - base, len(imports)) if slots else (0, 0)
    optional = struct.pack("<H14xII", 0x20B if word == 8 else 0x10B, entry - base, _PAGE)
    optional += struct.pack("<Q" if word == 8 else "<4xI", base)
    size = end - base + len(pieces[-1].data)
    optional += struct.pack("<II6H4xII4xHH", _PAGE, _PAGE, 6, 0, 0, 0, 6, 0, size, _PAGE, subsystem, 0)
    optional += (
        bytes(4 * word) + struct.pack("<4xI", 16) + b"".join(struct.pack("<II", *d) for d in directories)
    )
    head = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4s", 0x40, b"PE")
    head += (
        struct.pack("<HH12xHH", PROCESSORS[arch].files.pe[0], len(pieces), len(optional), characteristics)
        + optional
    )
    offset = _PAGE
    for piece in pieces:
        flags = 0x40000000 | 0x80000000 * piece.writable | (0x20000020 if piece.executable else 0x40)
        length = len(piece.data)
        head += struct.pack(
            "<8s4I12xI", piece.name.encode(), length, piece.start - base, length, offset, flags
        )
        offset += length
    return _padded(head) + b"".join(piece.data for piece in pieces)


def _dynamic_tables(arch: Arch, slots: list[Slot], start: int) -> tuple[bytes, int]:
    """They begin with the dynamic section, whose size is given too."""
    wide = arch.pointer_size == 8
    order = _ORDERS[arch.byte_order]
    entry, symbol = (order + form for form in (("QQ", "IB3x16x") if wide else ("II", "I8xB3x")))
    strings = bytearray(b"\0")

    def string(text: str) -> int:
        strings.extend(data := text.encode() + b"\0")
        return len(strings) - len(data)

    names = {name: number for number, name in enumerate(dict.fromkeys(slot.name for slot in slots), 1)}
    symbols = struct.pack(symbol, 0, 0) + b"".join(struct.pack(symbol, string(name), 0x12) for name in names)
    kind = PROCESSORS[arch].files.relocations.slots[0]
    # MIPS has a symbol's number and then four bytes of types, whatever its byte order.
    relocations = b"".join(
        struct.pack(f"{order}QI3xB8x", slot.addr, names[slot.name], kind)
        if wide and PROCESSORS[arch].files.lists_got
        else struct.pack(entry + "8x" * wide, slot.addr, names[slot.name] << (32 if wide else 8) | kind)
        for slot in slots
    )
    hashes = _padded(struct.pack(f"{order}II", 1, len(names) + 1) + bytes(4 * (len(names) + 2)), 8)
    tags = [(1, string(library)) for library in sorted({slot.library for slot in slots} - {""})]
    size = struct.calcsize(entry) * (len(tags) + 9)
    at = start + size
    tags += [(4, at), (6, at := at + len(hashes)), (11, struct.calcsize(symbol))]
    table, table_size, entry_size = (7, 8, 9) if wide else (17, 18, 19)
    tags += [
        (table, at := at + len(symbols)),
        (table_size, len(relocations)),
        (entry_size, 24 if wide else 8),
    ]
    tags += [(5, at + len(relocations)), (10, len(strings)), (0, 0)]
    return b"".join(struct.pack(entry, *tag) for tag in tags) + hashes + symbols + relocations + strings, size


def elf_from(arch: Arch, pieces: list[Piece], entry: int, slots: list[Slot]) -> bytes:
    wide, end = arch.pointer_size == 8, pieces[-1].start + len(pieces[-1].data)
    tables, dynamic_size = _dynamic_tables(arch, slots, end)
    pieces = [*pieces, *[Piece("", end, _padded(tables), False, False)] * bool(slots)]
    order = _ORDERS[arch.byte_order]
    head_size, row_size = (64, 56) if wide else (52, 32)

    def row(kind: int, flags: int, offset: int, addr: int, size: int) -> bytes:
        if wide:
            return struct.pack(f"{order}II6Q", kind, flags, offset, addr, addr, size, size, _PAGE)
        return struct.pack(f"{order}8I", kind, offset, addr, addr, size, size, flags, _PAGE)

    count = len(pieces) + bool(slots)
    rows, offset = b"", len(_padded(bytes(head_size + count * row_size)))
    for piece in pieces:
        rows += row(1, 4 | 2 * piece.writable | piece.executable, offset, piece.start, len(piece.data))
        offset += len(piece.data)
    if slots:
        rows += row(2, 4, offset - len(pieces[-1].data), end, dynamic_size)
    head = (
        b"\x7fELF"
        + bytes([1 + wide, 1 + (order == ">"), 1])
        + bytes(9)
        + struct.pack(f"{order}HHI", 2, PROCESSORS[arch].files.elf, 1)
    )
    head += struct.pack(
        order + ("QQ8x4xHHH6x" if wide else "II4x4xHHH6x"), entry, head_size, head_size, row_size, count
    )
    return _padded(head + rows) + b"".join(piece.data for piece in pieces)
