"""Tells what a file is from its first bytes. It is no parser, so the front process may use it."""

import codecs
import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from binloupe.arch import ALL, cortex_m
from binloupe.arch.boot_images import BOOT_IMAGES, BootImage
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Format, LoadOptions

INTEL_HEX, S_RECORDS, UF2, DFU = "Intel HEX", "S-record", "UF2", "DFU"
UF2_MAGIC = b"UF2\nWQ]\x9e"
ARCHIVE = b"!<arch>\n"
TABLE_OFFSETS = (0, 0x20, 0x100, 0x200, 0x400, 0x800, 0x1000, 0x2000)
"""Where a vector table can be, behind what boot loaders and boot ROMs put first."""
NOT_A_PROGRAM = "Not a PE, ELF or Mach-O program: it is"
GIVE_OPTIONS = "To read it as raw code, give arch and base."
_FIRST_RECORDS = {INTEL_HEX: r":[0-9a-f]{10,}", S_RECORDS: r"s[0-3][0-9a-f]{8,}"}
_THIN_MACHO = {b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf"}
FAT_MACHO = {b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"}
# Java's class files share the fat magic. Their version, never below this, stands where the slice count does.
_FIRST_JAVA_VERSION = 45
_CORE_DUMP = 4
_BIG_OBJECT = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
_TEXT_BYTES = bytes([7, 8, 9, 10, 12, 13, 27, *range(32, 256)])
_PROGRAMS = {
    "pe": "a PE program",
    "elf": "an ELF program",
    "macho": "a Mach-O program",
    "coff": "a COFF object",
}
_ARCHIVES = {
    "zip": (rb"PK\x03\x04|PK\x05\x06\0{8}", "a zip archive"),
    "7z": (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
    "gzip": (rb"\x1f\x8b", "gzip data"),
    "xz": (rb"\xfd7zXZ\0", "xz data"),
    "bzip2": (rb"BZh[1-9]1AY&SY", "bzip2 data"),
    "ar": (ARCHIVE, "an ar archive, such as a static library"),
    "pyz": (rb"PYZ\0", "PyInstaller's archive of modules"),
    "resources": (rb"\xce\xca\xef\xbe\x01\0\0\0", "a set of .NET resources"),
    "tar": (rb".{257}ustar[\0 ]", "a tar archive"),
}
_OTHER_KINDS = {
    b"#!": "a script",
    b"MZ": "an MS-DOS program, or a PE file that is cut short or damaged",
    b"Rar!\x1a\x07": "a RAR archive",
    b"\x89PNG": "a PNG picture",
    b"\xff\xd8\xff": "a JPEG picture",
    b"MSCF": "a cabinet archive",
    b"%PDF-": "a PDF document",
    b"\xd0\xcf\x11\xe0": "an OLE document or installer",
    b"\x00asm": "a WebAssembly module",
    b"dex\n": "Android bytecode",
    b"\xca\xfe\xba\xbe": "a Java class file",
    b"Microsoft C/C++ MSF": "a PDB file, which holds only debug information",
    b"\0\0\xff\xff\0\0": "a record of an import library, which has no code",
    b"\0\0\xff\xff\1\0": "an object that MSVC compiled with /GL, which has no machine code",
    b"BC\xc0\xde": "LLVM bitcode",
    b"!<thin>\n": "a thin archive, which only names its members' files",
    b"MDMP": "a Windows memory dump",
    b"\xff\xfe": "a text file",
}


def executable_format(file: BinaryIO) -> Format | None:
    """The format of a PE, ELF or Mach-O program, or of a COFF object. None for anything else, core dumps included."""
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
    return "coff" if _is_coff(head) else None


def _is_coff(head: bytes) -> bool:
    """An object file has no magic number, only a machine's, so the rest of its header must make sense."""
    if head.startswith(b"\0\0\xff\xff"):
        return head[12:28] == _BIG_OBJECT
    if len(head) < 60:
        return False
    machine, sections, symbols_at, optional, name = struct.unpack_from("<HH4xI4xH2x8s", head)
    is_named = re.fullmatch(rb"[!-~]+\0*", name) is not None
    is_known = any(machine in processor.files.pe for processor in ALL)
    return is_known and is_named and not optional and 0 < 40 * sections < symbols_at


def record_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """The lines of a file of records, with their numbers, less blank ones and comments."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if (record := line.strip().strip("\0\x1a\ufeff")) and not record.startswith((";", "#", "//")):
            yield number, record


def boot_image(head: bytes) -> BootImage | None:
    return next((kind for kind in BOOT_IMAGES if head.startswith(kind.magic, kind.offset)), None)


def container_of(file: BinaryIO) -> str:
    """The name of the wrapping that firmware is in, if it has one."""
    file.seek(0)
    head = file.read(4096)
    if head.startswith(UF2_MAGIC):
        return UF2
    if kernel := boot_image(head):
        return kernel.name
    _, first = next(record_lines(head), (0, ""))
    for name, pattern in _FIRST_RECORDS.items():
        if re.fullmatch(pattern, first, re.IGNORECASE):
            return name
    file.seek(max(file.seek(0, io.SEEK_END) - 16, 0))
    suffix = file.read()
    return DFU if len(suffix) == 16 and suffix[8:11] == b"UFD" and suffix[11] >= 16 else ""


def is_vector_table(head: bytes | bytearray) -> bool:
    """A Cortex-M's opens with the stack pointer, then has the odd addresses of its handlers."""
    if len(head) < 4 * cortex_m.FIRST_INTERRUPT:
        return False
    stack, reset, *rest = struct.unpack_from(f"<{cortex_m.FIRST_INTERRUPT}I", head)
    used = [
        word for n, word in enumerate(rest, 2) if n in cortex_m.EXCEPTIONS and word not in (0, 0xFFFF_FFFF)
    ]
    # A handler lies near the first, or in RAM.
    near = [word for word in used if abs(word - reset) < 1 << 22 or abs(word - stack) < 1 << 20]
    is_stack = stack % 4 == 0 and stack - 1 in cortex_m.RAM
    return is_stack and reset % 2 == 1 and len(near) == sum(word % 2 for word in used) == len(used) > 0


def choose_format(file: BinaryIO, options: LoadOptions) -> Format:
    """The format to load a file as, or an error that says what the file is instead.

    Data of no known kind counts as raw, since only a worker can tell whether it is code. So does a static
    library, whose members only a worker can list.
    """
    if found := executable_format(file):
        if options.base is not None and options.arch is None:
            raise BinloupeError(
                Code.BAD_ARGUMENT, "A base address is only for raw code.", "Give arch as well."
            )
        return found if options.base is None else "raw"
    if options.arch is None and not container_of(file):
        file.seek(0)
        head = file.read(4096)
        if not is_vector_table(head) and not head.startswith(ARCHIVE) and (kind := kind_of(head)):
            hint = "triage and extract list its members." if archive_kind(head) else GIVE_OPTIONS
            raise BinloupeError(Code.UNKNOWN_FORMAT, f"{NOT_A_PROGRAM} {kind}.", hint)
    return "raw"


def _is_core_dump(head: bytes) -> bool:
    if head.startswith(b"\x7fELF"):
        return int.from_bytes(head[16:18], "big" if head[5:6] == b"\2" else "little") == _CORE_DUMP
    if head[:4] in _THIN_MACHO:
        return int.from_bytes(head[12:16], "big" if head[0] == 0xFE else "little") == _CORE_DUMP
    return False


def archive_kind(head: bytes) -> str:
    return next((kind for kind, (magic, _) in _ARCHIVES.items() if re.match(magic, head, re.DOTALL)), "")


def kind_of(head: bytes) -> str:
    """What some bytes are the start of, or nothing if that is not known."""
    if found := executable_format(io.BytesIO(head)):
        return _PROGRAMS[found]
    if _is_core_dump(head):
        return "a core dump"
    if archive := archive_kind(head):
        return _ARCHIVES[archive][1]
    for magic, kind in _OTHER_KINDS.items():
        if head.startswith(magic):
            return kind
    printable = head.translate(None, bytes(range(128, 256)))
    return "" if head.translate(None, _TEXT_BYTES) or len(printable) * 3 < len(head) * 2 else "a text file"
