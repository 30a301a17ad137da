"""A damaged file gives what can be read, with warnings, or an error that says so."""

import io
import random

import pytest
from elftools.elf.elffile import ELFFile

from binloupe.model.errors import BinloupeError, Code
from tests.fixtures import build

REFUSALS = {Code.DAMAGED, Code.UNKNOWN_FORMAT, Code.UNSUPPORTED, Code.WORKER_CRASHED, Code.OUT_OF_MEMORY}


def examine(ask, path, data):
    """The triage of some bytes, or None if they are refused for a stated cause."""
    path.write_bytes(data)
    try:
        binary = ask("open_binary", path=str(path))["binary"]
    except BinloupeError as error:
        assert error.code in REFUSALS, error
        assert path.name in error.message
        return None
    for part in ("headers", "sections", "imports", "exports", "symbols", "entry_points", "relocations"):
        ask("inspect", binary, part=part)
    for function in ask("list_functions", binary)["functions"][:3]:
        ask("disassemble", binary, target=function["addr"])
    result = ask("triage", binary, depth="quick")
    ask("close_binary", binary)
    return result


def test_a_pe_cut_at_many_places(ask, tmp_path):
    data = build("sample", "pe-x86-64").path.read_bytes()
    results = [
        examine(ask, tmp_path / "cut.exe", data[:size])
        for size in [*range(64, 1024, 64), *range(1024, len(data), 320)]
    ]
    opened = [result for result in results if result]
    assert all(any("cut short" in warning for warning in result["warnings"]) for result in opened)
    assert len(opened) > len(results) * 0.5
    assert opened[-1]["function_count"] > 15


def test_a_damaged_hash_table_costs_no_code(ask, sample, tmp_path):
    data = bytearray(sample.path.read_bytes())
    for section in ELFFile(io.BytesIO(data)).iter_sections():
        if section.name.endswith("hash"):
            data[section["sh_offset"] : section["sh_offset"] + 16] = b"\xff\xff\xff\x7f" * 4
    assert (
        examine(ask, tmp_path / "hash", data)["function_count"]
        == ask("triage", sample.path, depth="quick")["function_count"]
    )


def test_an_elf_without_its_section_table(ask, sample, tmp_path):
    data = sample.path.read_bytes()
    result = examine(ask, tmp_path / "bare", data[: ELFFile(io.BytesIO(data))["e_shoff"]])
    assert result["status"] == "partial"
    assert (
        "call strcmp"
        in ask("disassemble", tmp_path / "bare", target=hex(sample.symbols["check_password"]))["code"]
    )


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-thumb", "pe-x86", "pe-arm64", "macho-arm64"])
def test_mutated_headers(ask, tmp_path, target):
    original = build("sample", target).path.read_bytes()
    chance = random.Random(target)
    opened = 0
    for _ in range(12):
        data = bytearray(original)
        for _ in range(6):
            place = chance.choice([chance.randrange(4, 1400), len(data) - chance.randrange(1, 1400)])
            data[place] = chance.choice([0, 0xFF, 0x80, chance.randrange(256)])
        opened += examine(ask, tmp_path / "mutant", data) is not None
    assert opened
