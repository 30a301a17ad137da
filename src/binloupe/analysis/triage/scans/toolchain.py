"""What made a file: its compiler, and any packer or installer that wraps it."""

import re
from collections.abc import Iterator

from binloupe.formats.demangling import text
from binloupe.model.survey import Detail
from binloupe.model.text import quoted
from binloupe.store.program import Program

_PACKER_SECTIONS = {
    "UPX": "UPX0 UPX1",
    "ASPack": ".aspack .adata",
    "MPRESS": ".MPRESS1 .MPRESS2",
    "Petite": ".petite",
    "PECompact": "PEC2 pec1",
    "NsPack": ".nsp0 .nsp1 nsp0",
    "Themida": ".themida .winlice",
    "VMProtect": ".vmp0 .vmp1",
    "Enigma": ".enigma1 .enigma2",
    "Upack": ".Upack .ByDwing",
}
_UPX_HEADER = 0x1000
# Looked for only past the sections or in the last kilobytes, where the tool that makes them does not have them.
_WRAPPERS = {
    "NSIS": b"\xef\xbe\xad\xdeNullsoftInst",
    "Inno Setup": b"Inno Setup Setup Data (",
    "PyInstaller": b"MEI\x0c\x0b\x0a\x0b\x0e",
    "AutoIt": b"AU3!EA06",
    "7-Zip self-extractor": b"7z\xbc\xaf\x27\x1c",
    "RAR self-extractor": b"Rar!\x1a\x07",
}
_COMPILERS = re.compile(
    rb"\0(GCC: \([ -~]{1,80}\) \d[\d.]*|(?:[A-Z][a-z]+ )?clang version \d[\d.]*|Linker: LLD \d[\d.]*|FPC \d\.\d\.\d"
    rb"|Embarcadero Delphi for Win\d\d compiler version [\d.]+)"
)
_VISUAL_STUDIO = [
    ((14, 30), 2022),
    ((14, 20), 2019),
    ((14, 10), 2017),
    ((14, 0), 2015),
    ((12, 0), 2013),
    ((11, 0), 2012),
    ((10, 0), 2010),
    ((9, 0), 2008),
    ((8, 0), 2005),
]


def toolchain(program: Program, data: bytes) -> Iterator[Detail]:
    summary = program.summary
    for packer, names in _PACKER_SECTIONS.items():
        if section := next((s for s in summary.sections if s.name in names.split()), None):
            yield Detail("packer", f"{packer}: a section is named {quoted(section.name)}", section.start)
    if (at := data.find(b"UPX!", 0, _UPX_HEADER)) >= 0 and not any(
        s.name == "UPX0" for s in summary.sections
    ):
        yield Detail("packer", "UPX: its mark follows the headers", offset=at)
    loaded = max(segment.offset + segment.file_size for segment in summary.segments)
    for name, mark in _WRAPPERS.items():
        if (at := data.find(mark, loaded, None if name == "PyInstaller" else loaded + 0x10000)) >= 0:
            yield Detail("wrapper", f"{name}: its mark follows the program", offset=at)
    found = {text(match[1]): match.start(1) for match in _COMPILERS.finditer(data)}
    yield from (Detail("compiler", name, offset=offset) for name, offset in list(found.items())[:8])
    if program.header.format == "pe" and (at := data.find(b"Rich", 0x80, 0x400)) >= 0:
        linker = tuple(map(int, program.header.details["linker"].split(".")))
        year = next(
            (f", Visual Studio {year}" for first, year in _VISUAL_STUDIO if first <= linker < (14, 50)), ""
        )
        yield Detail(
            "compiler", f"Microsoft Visual C++ (linker {program.header.details['linker']}{year})", offset=at
        )
