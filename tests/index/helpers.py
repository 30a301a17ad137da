"""Indexes files and raw code for the tests, and checks what must hold of every index."""

from functools import cache
from pathlib import Path

from binloupe.formats.image import Image
from binloupe.formats.load import load
from binloupe.index.indexer import build_index
from binloupe.model.image import Arch, LoadOptions
from binloupe.model.index import Exit, Function, Index, RefKind

BASE = 0x400000


class Indexed:
    def __init__(self, image: Image) -> None:
        self.image = image
        self.index = build_index(image)
        self.functions = {function.addr: function for function in self.index.functions}
        check_consistent(self.index)

    def named(self, name: str) -> Function:
        (function,) = (function for function in self.index.functions if function.name == name)
        return function

    def targets(self, function: int, *kinds: RefKind) -> set[int]:
        return {
            target for _, target, kind, owner in self.index.references if owner == function and kind in kinds
        }

    def exits(self, function: int) -> list[Exit]:
        return [Exit(block.exit) for block in self.index.blocks[function]]

    def texts(self, function: int) -> set[str]:
        used = self.targets(function, RefKind.ADDRESS, RefKind.READ)
        return {string.text for string in self.index.strings if string.addr in used}


@cache
def of_file(path: Path) -> Indexed:
    return Indexed(load(path.read_bytes(), LoadOptions()))


def of_code(code: bytes | str, arch: Arch = Arch.X86_64, base: int = BASE) -> Indexed:
    """Raw code, as bytes or in hexadecimal."""
    return Indexed(load(bytes.fromhex(code) if isinstance(code, str) else code, LoadOptions(arch, base)))


def check_consistent(index: Index) -> None:
    addresses = [function.addr for function in index.functions]
    assert addresses == sorted(index.blocks)
    families: dict[int, set[int]] = {}
    for function in index.functions:
        starts = [block.start for block in index.blocks[function.addr]]
        assert starts == sorted(set(starts))
        families.setdefault(function.parent or function.addr, set()).update(starts)
    for function in index.functions:
        for block in index.blocks[function.addr]:
            assert block.start <= block.last < block.end
            assert families[function.parent or function.addr].issuperset(block.successors), hex(block.start)
    assert {owner for *_, owner in index.references} <= {None, *addresses}
