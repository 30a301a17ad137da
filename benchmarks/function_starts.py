"""Function starts in stripped programs, against the symbols that they had, with and without unwind tables.

Cold parts count on neither side, so one that is taken for a function is an error. Nor do the stubs of an ELF
file, which have no symbols. Exported names stay, as they do in any stripped library.
"""

import re
from pathlib import Path

from elftools.elf.elffile import ELFFile

from benchmarks.programs import PROGRAMS, Unavailable, output_of, stripped
from benchmarks.report import Row
from binloupe.formats.load import load
from binloupe.index.indexer import build_index
from binloupe.model.image import LoadOptions

WITH_TABLES, WITHOUT_TABLES = 0.995, 0.97
_COLD = re.compile(r"\.cold(\.\d+)?$")
# In the first section: anything typed as a function, and any external name, as assembly and thunks have.
_COFF_FUNCTION = re.compile(r"\(sec  1\).*(?:\(ty +20\)|\(scl +2\)).* 0x(\w+) (\S+)$", re.MULTILINE)
_COFF_TEXT = re.compile(r"^ +0 \S+ +\w+ +(\w+)", re.MULTILINE)


def true_starts(path: Path) -> set[int]:
    if path.suffix == ".dll":
        table = output_of("i686-w64-mingw32-objdump", "-ht", path)
        text = int(_COFF_TEXT.findall(table)[0], 16)
        symbols = [(text + int(offset, 16), name) for offset, name in _COFF_FUNCTION.findall(table)]
    else:
        with path.open("rb") as file:
            elf = ELFFile(file)
            if (table := elf.get_section_by_name(".symtab")) is None:
                raise Unavailable("it has no symbols")
            mask = ~int(elf["e_machine"] == "EM_ARM")
            symbols = [
                (symbol["st_value"] & mask, symbol.name)
                for symbol in table.iter_symbols()
                if symbol["st_info"]["type"] in ("STT_FUNC", "STT_LOOS") and symbol["st_shndx"] != "SHN_UNDEF"
            ]
            if table := elf.get_section_by_name(".opd"):
                # A function's symbol names its descriptor, which starts with the address of its code.
                start, data = table["sh_addr"], table.data()
                words = {
                    start + at: int.from_bytes(data[at : at + 8], "big") for at in range(0, len(data), 8)
                }
                symbols = [(words.get(addr, addr), name) for addr, name in symbols]
    return {addr for addr, name in symbols if not _COLD.search(name)}


def found_starts(path: Path, *, tables: bool) -> set[int]:
    image = load(path.read_bytes(), LoadOptions())
    if not tables:
        image.sections = [section for section in image.sections if not section.name.startswith(".eh_fram")]
        image.tables = {name: table for name, table in image.tables.items() if name in ("got", "lazy")}
    stubs = [range(section.start, section.end) for section in image.sections if "plt" in section.name]
    functions = build_index(image).functions
    slots = [
        range(s.start, s.end) for s in image.sections if s.name in (".plt", ".iplt") and not s.executable
    ]
    # PowerPC's stubs lie among the functions.
    functions = [f for f in functions if not (slots and f.target in image.resolvers)]
    functions = [f for f in functions if not any((f.target or 0) in row for row in slots)]
    return {f.addr for f in functions if f.kind != "fragment" and not any(f.addr in row for row in stubs)}


def run() -> list[Row]:
    rows = []
    for name, locate in PROGRAMS.items():
        try:
            path = locate()
            truth, bare = true_starts(path), stripped(path)
        except Unavailable as reason:
            rows.append(Row(f"Function starts, {name}", "", f"not measured: {reason}", None))
            continue
        # Go cannot run without its table.
        for tables in (True,) if name.startswith("Go") else (True, False):
            found = found_starts(bare, tables=tables)
            score = 2 * len(found & truth) / (len(found) + len(truth))
            target = WITH_TABLES if tables else WITHOUT_TABLES
            measure = f"Function starts, {name}{'' if tables else ', tables removed'}"
            errors = f"{len(found - truth)} false, {len(truth - found)} missed of {len(truth)}"
            rows.append(Row(measure, f"F1 {target}", f"{score:.4f} ({errors})", score >= target))
    return rows
