"""Tells what a file is from its first bytes. It is no parser, so the front process may use it."""

import io
from typing import BinaryIO

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Format, LoadOptions

_THIN_MACHO = {b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf"}
FAT_MACHO = {b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"}
# Java's class files share the fat magic. Their version, never below this, stands where the slice count does.
_FIRST_JAVA_VERSION = 45
_CORE_DUMP = 4
_TEXT_BYTES = bytes([7, 8, 9, 10, 12, 13, 27, *range(32, 256)])
_OTHER_KINDS = {
    b"#!": "a script",
    b"MZ": "an MS-DOS program, or a PE file that is cut short or damaged",
    b"PK\x03\x04": "a zip archive",
    b"\x1f\x8b": "gzip data",
    b"\xfd7zXZ\x00": "xz data",
    b"7z\xbc\xaf\x27\x1c": "a 7-Zip archive",
    b"Rar!\x1a\x07": "a RAR archive",
    b"!<arch>\n": "an ar archive, such as a static library",
    b"\x89PNG": "a PNG picture",
    b"\xff\xd8\xff": "a JPEG picture",
    b"MSCF": "a cabinet archive",
    b"%PDF-": "a PDF document",
    b"\xd0\xcf\x11\xe0": "an OLE document or installer",
    b"\x00asm": "a WebAssembly module",
    b"dex\n": "Android bytecode",
    b"\xca\xfe\xba\xbe": "a Java class file",
    b"Microsoft C/C++ MSF": "a PDB file, which holds only debug information",
    b"MDMP": "a Windows memory dump",
    b"\xff\xfe": "a text file",
}


def executable_format(file: BinaryIO) -> Format | None:
    """The format of a PE, ELF or Mach-O program. None for anything else, core dumps included."""
    file.seek(0)
    head = file.read(64)
    if _is_core_dump(head):
        return None
    if head.startswith(b"\x7fELF"):
        return "elf"
    if head[:4] in _THIN_MACHO or (
        head[:4] in FAT_MACHO and int.from_bytes(head[4:8], "big") < _FIRST_JAVA_VERSION
    ):
        return "macho"
    if head.startswith(b"MZ") and len(head) == 64:
        file.seek(int.from_bytes(head[60:], "little"))
        if file.read(4) == b"PE\0\0":
            return "pe"
    return None


def choose_format(file: BinaryIO, options: LoadOptions) -> Format:
    """The format to load a file as, or an error that says what the file is instead."""
    found = executable_format(file)
    if options.base is not None and options.arch is None:
        raise BinloupeError(Code.BAD_ARGUMENT, "A base address is only for raw code.", "Give arch as well.")
    if options.arch is not None and (found is None or options.base is not None):
        return "raw"
    if found is None:
        file.seek(0)
        raise BinloupeError(
            Code.UNKNOWN_FORMAT,
            f"Not a PE, ELF or Mach-O program: it is {kind_of(file.read(4096)) or 'data of an unknown kind'}.",
            "To read it as raw code, give arch and base.",
        )
    return found


def _is_core_dump(head: bytes) -> bool:
    if head.startswith(b"\x7fELF"):
        return int.from_bytes(head[16:18], "big" if head[5:6] == b"\2" else "little") == _CORE_DUMP
    if head[:4] in _THIN_MACHO:
        return int.from_bytes(head[12:16], "big" if head[0] == 0xFE else "little") == _CORE_DUMP
    return False


def kind_of(head: bytes) -> str:
    """What some bytes are the start of, or nothing if that is not known."""
    if found := executable_format(io.BytesIO(head)):
        return {"pe": "a PE program", "elf": "an ELF program", "macho": "a Mach-O program"}[found]
    if _is_core_dump(head):
        return "a core dump"
    for magic, kind in _OTHER_KINDS.items():
        if head.startswith(magic):
            return kind
    printable = head.translate(None, bytes(range(128, 256)))
    return "" if head.translate(None, _TEXT_BYTES) or len(printable) * 3 < len(head) * 2 else "a text file"
