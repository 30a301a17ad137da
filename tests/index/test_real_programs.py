"""Programs from other compilers: MSVC, Go where it is installed, and a small firmware image."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import distlib
import pytest
from elftools.elf.elffile import ELFFile

from binloupe.formats.load import load
from binloupe.formats.unwind import read_extents
from binloupe.model.image import Arch, LoadOptions
from binloupe.model.index import RefKind
from tests.fixtures import build
from tests.index.helpers import Indexed, of_code, of_file

LAUNCHERS = Path(distlib.__file__).parent
GO = 'package main\nfunc main() { println("a string from Go") }\n'


@pytest.mark.parametrize("name", ["t32.exe", "t64.exe", "t64-arm.exe"])
def test_main_of_an_msvc_program_is_the_first_to_reach_its_own_strings(name: str) -> None:
    program = of_file(LAUNCHERS / name)
    main = program.named("main").addr
    near = {main} | program.targets(main, RefKind.CALL, RefKind.JUMP)
    assert any("shebang" in text for function in near for text in program.texts(function))
    assert sum(target == main for _, target, *_ in program.index.references) == 1


def test_call_through_a_register_names_the_import() -> None:
    program = of_file(LAUNCHERS / "t32.exe")
    slots = {entry.addr for entry in program.image.imports}
    opcodes = {
        program.image.memory.read(source, 2)
        for source, target, kind, _ in program.index.references
        if kind == RefKind.CALL and target in slots
    }
    assert opcodes >= {b"\xff\x15", b"\xff\xd6", b"\xff\xd7"}  # call [slot], call esi, call edi


@pytest.mark.parametrize("name", ["t64.exe", "t64-arm.exe"])
def test_msvc_functions_are_found_without_their_table(name: str) -> None:
    with_table = of_file(LAUNCHERS / name)
    called = {target for _, target, kind, _ in with_table.index.references if kind == RefKind.CALL}
    listed = {f.addr for f in with_table.index.functions if f.source == "unwind" and f.addr in called}
    image = load((LAUNCHERS / name).read_bytes(), LoadOptions())
    del image.tables["exception"]
    assert len(listed) > 150 and len(listed - Indexed(image).functions.keys()) <= len(listed) // 100


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-x86", "elf-arm64"])
def test_eh_frame_agrees_with_pyelftools(target: str) -> None:
    path = build("sample", target).path
    with path.open("rb") as file:
        entries = ELFFile(file).get_dwarf_info().EH_CFI_entries()
        headers = [entry.header for entry in entries if hasattr(entry, "cie") and entry.cie]
    expected = {(h.initial_location, h.initial_location + h.address_range) for h in headers}
    image = load(path.read_bytes(), LoadOptions())
    assert {(extent.start, extent.end) for extent in read_extents(image, [])} == expected != set()
    image.sections = []
    assert {(extent.start, extent.end) for extent in read_extents(image, [])} == expected


@pytest.mark.skipif(not shutil.which("go"), reason="needs go")
@pytest.mark.parametrize("platform", ["linux/amd64", "windows/386", "darwin/arm64"])
def test_stripped_go_program_has_its_names(platform: str, tmp_path: Path) -> None:
    (tmp_path / "main.go").write_text(GO)
    system, processor = platform.split("/")
    environment = {**os.environ, "GOOS": system, "GOARCH": processor, "CGO_ENABLED": "0"}
    command = ["go", "build", "-ldflags=-s -w", "-o", "program", "main.go"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    image = load((tmp_path / "program").read_bytes(), LoadOptions())
    image.symbols = []
    program = Indexed(image)
    main = program.named("main.main")
    assert program.named("runtime.printstring").addr in program.targets(main.addr, RefKind.CALL)
    assert any(text.startswith("a string from Go") for text in program.texts(main.addr))
    assert not main.noreturn and program.named("runtime.gopanic").noreturn


@pytest.mark.skipif(not (shutil.which("go") and shutil.which("gcc")), reason="needs go and gcc")
@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_go_functions_lie_where_the_symbols_said_when_c_code_comes_first(mode: str, tmp_path: Path) -> None:
    (tmp_path / "main.go").write_text('package main\nimport "C"\nfunc main() { println("with cgo") }\n')
    command = ["go", "build", f"-buildmode={mode}", "-ldflags=-linkmode=external", "-o", "program", "main.go"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "CGO_ENABLED": "1", "CC": "gcc"}, check=True)
    image = load((tmp_path / "program").read_bytes(), LoadOptions())
    truth, image.symbols = {symbol.raw: symbol.addr for symbol in image.symbols}, []
    found = {extent.name: extent.start for extent in read_extents(image, [])}
    for name in ("main.main", "runtime.printstring", "runtime.gopanic"):
        assert found[name] == truth[name]
    # With the code elsewhere than the table says, no name is better than a wrong one.
    text = image.memory.view(truth["runtime.text"], truth["runtime.etext"] - truth["runtime.text"])
    text[0x100:] = bytes(text[:-0x100])
    warnings: list[str] = []
    assert not any(extent.name for extent in read_extents(image, warnings))
    assert "does not fit the code" in warnings[0]


def test_a_mach_o_stub_that_starts_with_a_nop_is_whole() -> None:
    """Apple's linker and lld write it so where the slot is within a megabyte."""
    image = load(build("sample", "macho-arm64").path.read_bytes(), LoadOptions())
    before = {f.addr: f.name for f in Indexed(image).index.functions if f.source == "stub"}
    slots = {entry.name: entry.addr for entry in image.imports}
    for addr, name in before.items():
        words = 0xD503_201F, 0x5800_0010 | (slots[name] - addr - 4) // 4 << 5, 0xD61F_0200
        image.memory.view(addr, 12)[:] = struct.pack("<3I", *words)
    functions = Indexed(image).index.functions
    assert (
        len(before) > 3
        and {f.addr: f.name for f in functions if f.addr < max(before) + 12 and f.addr >= min(before)}
        == before
    )


def test_cortex_m_firmware() -> None:
    base = 0x0800_0000
    reset, greet, fault, text = base + 0x10, base + 0x1C, base + 0x1E, base + 0x20
    firmware = struct.pack("<4I", 0x2000_1000, reset | 1, fault | 1, fault | 1)
    firmware += bytes.fromhex("0148 00f003f8 fee7") + struct.pack("<I", text)  # ldr r0, =text; bl greet; b .
    firmware += bytes.fromhex("7047 fee7") + b"Hello, board\0"  # greet: bx lr.  fault: b .
    program = of_code(firmware, Arch.THUMB, base)
    sources = {function.addr: function.source for function in program.index.functions if function.thumb}
    assert sources == {reset: "vector", greet: "call", fault: "vector"}
    assert program.texts(reset) == {"Hello, board"}
    assert program.named("reset").addr == reset
