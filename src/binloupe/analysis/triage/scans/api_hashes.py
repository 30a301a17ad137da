"""Names of system functions that a program holds only as hashes, to hide what it calls."""

import zlib
from collections.abc import Callable, Iterator
from functools import cache, reduce

from binloupe.analysis.triage.scans.constants import clusters, find_constants
from binloupe.library.windows_exports import known_exports
from binloupe.model.survey import Detail
from binloupe.store.program import Program

_MASK = 0xFFFFFFFF
_NEAR = 0x800
_FEWEST = 3
"""One match in a few megabytes is chance. Three of one algorithm side by side are not."""
_SMALLEST = 1 << 20
"""Low numbers are common for other reasons."""


def _rotated(value: int, right: int) -> int:
    return (value >> right | value << 32 - right) & _MASK


def _folding(start: int, step: Callable[[int, int], int]) -> Callable[[bytes], int]:
    return lambda name: reduce(lambda state, byte: step(state, byte) & _MASK, name, start)


def _jenkins(name: bytes) -> int:
    state = _folding(0, lambda h, c: (mixed := (h + c) * 1025 & _MASK) ^ mixed >> 6)(name) * 9 & _MASK
    return (state ^ state >> 11) * 32769 & _MASK


_ror13 = _folding(0, lambda h, c: _rotated(h, 13) + c)
ALGORITHMS: dict[str, Callable[[bytes], int]] = {
    "ror13": _ror13,
    "ror13 with the terminator": lambda name: _ror13(name + b"\0"),
    "ror7": _folding(0, lambda h, c: _rotated(h, 7) + c),
    "rol7 xor": _folding(0, lambda h, c: _rotated(h, 25) ^ c),
    "rol5 xor": _folding(0, lambda h, c: _rotated(h, 27) ^ c),
    "crc32": zlib.crc32,
    "jamcrc": lambda name: zlib.crc32(name) ^ _MASK,
    "djb2": _folding(5381, lambda h, c: h * 33 + c),
    "djb2 xor": _folding(5381, lambda h, c: h * 33 ^ c),
    "sdbm": _folding(0, lambda h, c: h * 65599 + c),
    "times 31": _folding(0, lambda h, c: h * 31 + c),
    "times 131": _folding(0, lambda h, c: h * 131 + c),
    "fnv1": _folding(0x811C9DC5, lambda h, c: h * 0x01000193 ^ c),
    "fnv1a": _folding(0x811C9DC5, lambda h, c: (h ^ c) * 0x01000193),
    "jenkins": _jenkins,
}


@cache
def reverse_table() -> dict[int, tuple[str, str]]:
    """The algorithm and the name behind each hash."""
    table = {}
    for library, name in known_exports():
        for label, algorithm in ALGORITHMS.items():
            table[algorithm(name.lower().encode())] = f"{label}, lower case", name
            table[algorithm(name.encode())] = label, name
        module = _ror13(f"{library.upper()}.DLL\0".encode("utf-16-le"))
        table[module + _ror13(f"{name}\0".encode()) & _MASK] = "ror13 of module and name", name
    return {value: entry for value, entry in table.items() if _SMALLEST < value < _MASK - _SMALLEST}


def hash_places(program: Program) -> list[tuple[int, int]]:
    """The address and value of each."""
    table = reverse_table()
    hits = find_constants(program, table)
    # A table of the program's own symbols by hash, as a linker or a runtime keeps, hides nothing.
    in_sight = {entry.name for entry in program.imports} | {export.name for export in program.exports}
    hits = [hit for hit in hits if table[hit[1]][1] not in in_sight]
    found = []
    for algorithm in {table[value][0].removesuffix(", lower case") for _, value in hits}:
        own = [hit for hit in hits if table[hit[1]][0].removesuffix(", lower case") == algorithm]
        found += [
            hit for run in clusters(own, _NEAR) if len({value for _, value in run}) >= _FEWEST for hit in run
        ]
    return sorted(found)


def api_hashes(program: Program) -> Iterator[Detail]:
    table = reverse_table()
    for addr, value in hash_places(program):
        yield Detail(table[value][1], f"{value:#010x} by {table[value][0]}", addr)
