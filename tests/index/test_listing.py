"""Instructions as text."""

import re
import shutil
import subprocess
import sys

import pytest

from binloupe.formats.load import load
from binloupe.index.disassembler import decode
from binloupe.model.image import Arch, LoadOptions
from tests.fixtures import build
from tests.index.helpers import BASE


def listing(code: str, arch: Arch) -> list[tuple[str, tuple[int, ...]]]:
    data = bytes.fromhex(code)
    memory = load(data, LoadOptions(arch, BASE)).memory
    instructions = decode(memory, arch, BASE, BASE + len(data), thumb=arch is Arch.THUMB)
    return [(f"{i.mnemonic} {i.operands}".strip(), i.constants) for i in instructions]


def test_x86() -> None:
    assert listing("488d0510000000 06 e800000000 83c0ff", Arch.X86_64) == [
        ("lea rax, [0x400017]", ()),
        ("(bad)", ()),
        ("call 0x40000d", ()),
        ("add eax, 0xffffffff", (0xFFFF_FFFF,)),
    ]


def test_arm64() -> None:
    assert listing("000000b0 01400091 ffffffff 02000094", Arch.ARM64) == [
        ("adrp x0, 0x401000", ()),
        ("add x1, x0, #0x10", (16,)),
        ("(bad)", ()),
        ("bl 0x400014", ()),
    ]


def test_thumb_literals_are_absolute() -> None:
    assert listing("0148 01a0", Arch.THUMB) == [("ldr r0, [0x400008]", ()), ("adr r0, 0x400008", ())]


def test_long_listing_keeps_every_instruction_whole() -> None:
    assert listing("48b80100000000000000" * 1000, Arch.X86_64) == [("mov rax, 1", (1,))] * 1000
    assert listing("04bf 0120 0221" * 1000, Arch.THUMB) == listing("04bf 0120 0221", Arch.THUMB) * 1000


@pytest.mark.skipif(not shutil.which("llvm-objdump"), reason="needs llvm-objdump")
@pytest.mark.parametrize("target", ["elf-x86-64", "elf-x86", "elf-arm64"])
def test_boundaries_agree_with_objdump(target: str) -> None:
    path = build("sample", target).path
    dump = subprocess.run(
        ["llvm-objdump", "-dz", "-j", ".text", path], capture_output=True, text=True, check=True
    )
    expected = [int(addr, 16) for addr in re.findall(r"^ +([0-9a-f]+):", dump.stdout, re.MULTILINE)]
    image = load(path.read_bytes(), LoadOptions())
    text = image.section(".text")
    assert [i.addr for i in decode(image.memory, image.header.arch, text.start, text.end)] == expected


def test_importing_loads_no_decoder() -> None:
    script = "import sys, binloupe.index.disassembler;"
    script += "print({'numpy', 'lief', 'capstone', 'iced_x86'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
