"""The features of a file as a whole."""

import re
from collections.abc import Iterator

import numpy as np

from binloupe.analysis.capabilities.features import Extracted
from binloupe.analysis.capabilities.names import import_names, plain_names
from binloupe.arch import PROCESSORS
from binloupe.store.program import Program

_TEXTS = {"ascii": re.compile(rb"[\t -~]{4,}"), "utf-16-le": re.compile(rb"[\t -~]\0(?:[\t -~]\0){3,}")}
_PE_POINTER = 0x3C


def place_in(program: Program, offset: int) -> int:
    addr = program.memory.address_of_offset(offset)
    return ~offset if addr is None else addr


def extract(program: Program, data: bytes, out: Extracted) -> None:
    header, file = program.header, out.file
    system = "any" if header.os == "unknown" else header.os
    out.everywhere |= {
        ("os", system),
        ("format", header.format),
        ("arch", PROCESSORS[header.arch].engines.capa),
    }
    for section in program.summary.sections:
        file.add(("section", section.name), section.start)
    for entry in program.imports:
        for name in import_names(entry):
            file.add(("import", name), header.base if entry.addr is None else entry.addr)
    for export in program.exports:
        addr = header.base if export.addr is None else export.addr
        for name in {export.name, export.raw}:
            file.add(("export", name), addr)
        if export.forward:
            module, _, name = export.forward.rpartition(".")
            file.add(("export", f"{module.lower()}.{name}"), addr)
            file.add(("characteristic", "forwarded export"), addr)
    for function in program.functions() if any(kind == "functionname" for kind, _ in file.places) else ():
        if function.kind == "library" and function.name:
            for name in plain_names(function.name, function.name):
                file.add(("functionname", name), function.addr)
    if (embedded := ("characteristic", "embedded pe")) in file.places:
        file.add(embedded, *(place_in(program, offset) for offset in _embedded_programs(data)))
    file.more_texts = lambda: (
        (match[0].decode(encoding), place_in(program, match.start()))
        for encoding, pattern in _TEXTS.items()
        for match in pattern.finditer(data)
    )


def _embedded_programs(data: bytes) -> Iterator[int]:
    """The offset of each PE header after the first byte, in the clear or under XOR with one byte."""
    every = np.frombuffer(data, np.uint8)[: -_PE_POINTER - 3]
    for offset in (np.flatnonzero(every[1:-1] ^ every[2:] == ord("M") ^ ord("Z")) + 1).tolist():
        key, pointer = data[offset] ^ ord("M"), data[offset + _PE_POINTER : offset + _PE_POINTER + 4]
        header = offset + (int.from_bytes(pointer, "little") ^ key * 0x0101_0101)
        if bytes(byte ^ key for byte in data[header : header + 4]) == b"PE\0\0":
            yield offset
