"""Addresses and names as IDA, Ghidra, WinDbg, x64dbg, radare2 and objdump print them."""

import re
from pathlib import PureWindowsPath

from binloupe.model.image import Header
from binloupe.store.program import Program

_DIGITS = r"([0-9a-f]{1,16})"
_IDA = re.compile(
    rf"(?:[xyz]mmword|[dq]?word|t?byte|off|unk|asc|stru|flt|dbl|locret|def|jpt|algn|data)_{_DIGITS}|fcn\.{_DIGITS}",
    re.IGNORECASE,
)
# Ghidra ends a made-up name with the address in full, whatever it says before that.
_GHIDRA = re.compile(r"(?:(?:thunk_)?FUN|_?DAT|LAB|UNK|PTR(?:_\S+)?|[su]_\S*|switchD)_([0-9a-fA-F]{4,16})")
_SEGMENT = re.compile(
    r"(?:\.|__)[\w.$]+|seg\d+|[cdefgs]s|ram|rom|load|extern|header|code|data", re.IGNORECASE
)
_DECORATION = re.compile(r"^(?:sym\.imp\.|sym\.|_?_imp_)|@(?:plt|got|@?GLIBC\S*)$")
_MODULE = re.compile(r"([\w.+-]+?)(!|(?<=\.dll)::|\.(?!dll))(.+)", re.IGNORECASE)


def made_up_name(header: Header, text: str) -> list[int]:
    """The addresses that a name such as `dword_404020` or `FUN_00401000` could stand for."""
    if ida := _IDA.fullmatch(text):
        return [int(ida[1] or ida[2], 16)]
    if not (ghidra := _GHIDRA.fullmatch(text)):
        return []
    addr = int(ghidra[1], 16)
    # Ghidra moves an ELF file that is linked at 0.
    shift = (0x100000 if header.arch.pointer_size == 8 else 0x10000) * (
        header.format == "elf" and not header.base
    )
    return [addr - shift, addr] if 0 < shift <= addr else [addr]


def is_segment(program: Program, text: str) -> bool:
    """Whether it can stand before the colon of `.text:140001000`."""
    return bool(_SEGMENT.fullmatch(text)) or any(section.name == text for section in program.summary.sections)


def undecorated(text: str) -> str:
    return _DECORATION.sub("", text)


def module_and_name(text: str) -> tuple[str, str, bool] | None:
    """Of `kernel32!CreateFileW`, `kernel32.CreateFileW` or `KERNEL32.DLL::CreateFileW`, and whether it can
    be nothing else: a dot is part of many names."""
    found = _MODULE.fullmatch(text)
    return (found[1], found[3], found[2] != ".") if found else None


def is_module(given: str, file_name: str) -> bool:
    """A debugger leaves the ending out, and writes `_` for what is not a letter or a digit."""
    name = PureWindowsPath(file_name).name
    forms = (name, name.rpartition(".")[0], name.partition(".")[0])
    return _plain(given) in map(_plain, filter(None, forms))


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name.lower())
