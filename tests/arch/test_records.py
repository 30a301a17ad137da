"""What differs among processors is in their records, so that adding one means adding a file."""

import ast
from pathlib import Path

import pytest

import binloupe
from binloupe.arch import ALL, PROCESSORS
from binloupe.arch import NAMES as NAMES_FOR_USERS
from binloupe.formats.load import load
from binloupe.index.disassembler import decode
from binloupe.ir.lifting import lifter_of
from binloupe.model.image import Arch, LoadOptions

SOURCE = Path(binloupe.__file__).parent
MAY_NAME = ("arch/", "model/image.py")
NAMES = {*Arch, *(processor.family for processor in ALL)}


def _is_about_the_processor(node):
    return getattr(node, "attr", getattr(node, "id", "")) in ("arch", "_arch", "family")


def _names_one(node):
    match node:
        case ast.Attribute(ast.Name("Arch"), member):
            return member in Arch.__members__
        case ast.Attribute(value, "startswith" | "endswith" | "replace"):
            return _is_about_the_processor(value)
        case ast.Compare(left, _, rest) if any(map(_is_about_the_processor, (left, *rest))):
            return any(isinstance(part, ast.Constant) and part.value in NAMES for part in ast.walk(node))
    return False


def namings(text):
    """The lines that name a member of `Arch`, or that test a processor's name as text."""
    return [node.lineno for node in ast.walk(ast.parse(text)) if _names_one(node)]


def test_no_other_package_asks_which_processor_it_has():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    checked = {name: path for name, path in files.items() if not name.startswith(MAY_NAME)}
    found = [f"{name}:{line}" for name, path in checked.items() for line in namings(path.read_bytes())]
    assert (found, len(checked) > 300) == ([], True)


@pytest.mark.parametrize(
    "line",
    [
        "wide = header.arch is Arch.ARM64",
        "sizes = {Arch.X86: 4}",
        "has_thumb = header.arch in ('arm', 'thumb')",
        "is_intel = arch.startswith('x86')",
        "is_intel = processor.family == 'x86'",
    ],
)
def test_each_way_of_asking_is_noticed(line):
    assert namings(line) == [1]


@pytest.mark.parametrize("arch", NAMES_FOR_USERS)
def test_a_record_agrees_with_the_decoders(arch):
    processor = PROCESSORS[arch]
    in_mode = arch == processor.mode_name
    no_op = processor.encodings.no_ops[in_mode]
    memory = load(no_op * 8, LoadOptions(arch, 0x10000)).memory
    first = next(decode(memory, arch, 0x10000, 0x10001, thumb=in_mode))
    assert (first.mnemonic.removeprefix("c."), first.size, processor.word) == (
        "nop",
        processor.encodings.alignments[in_mode],
        arch.pointer_size,
    )
    registers = lifter_of(processor).registers
    cells = {registers.cell(processor.aliases.get(name, name)) for name in processor.emulation.registers}
    assert cells == set(registers.general)
