"""Damaged tables, bytes that are not code, and programs of awkward shapes and sizes."""

import random
import struct

import pytest

from binloupe.arch import NAMES
from binloupe.formats.load import load
from binloupe.model.image import Arch, LoadOptions
from tests.fixtures import TARGETS, build
from tests.index.helpers import BASE, Indexed, of_code

TABLES = ("eh_fram", "pdata", "xdata", "exidx", "unwind_info", "rdata")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("damaged", [TABLES, ("text", "plt", "stubs")])
def test_damage_never_breaks_the_index(target: str, damaged: tuple[str, ...]) -> None:
    data = build("sample", target).path.read_bytes()
    sections = [s for s in load(data, LoadOptions()).sections if any(part in s.name for part in damaged)]
    for seed in range(12):
        chance = random.Random(seed)
        image = load(data, LoadOptions())
        for section in sections:
            for _ in range(1 + seed * section.size // 100):
                image.memory.write_integer(
                    section.start + chance.randrange(section.size), chance.getrandbits(8), 1
                )
        assert image.entry_points[0].addr in Indexed(image).index.blocks


def test_unwind_entry_of_negative_length_is_ignored() -> None:
    sample = build("sample", "elf-x86-64")
    image = load(sample.path.read_bytes(), LoadOptions())
    table, main = image.section(".eh_frame"), sample.symbols["main"]
    places = range(table.start, table.end, 4)
    (place,) = (at for at in places if at + image.memory.integer(at, 4, signed=True) == main)
    image.memory.write_integer(place + 4, -0x100_0000, 4)
    assert Indexed(image).named("main").size > 100


def test_damaged_unwind_table_is_reported_and_worked_around() -> None:
    sample = build("sample", "elf-x86-64")
    image = load(sample.path.read_bytes(), LoadOptions())
    image.memory.write_integer(image.section(".eh_frame").start, 0x7FFF_FFFF, 4)
    program = Indexed(image)
    assert [".eh_frame is damaged" in warning for warning in program.index.warnings] == [True]
    assert sample.symbols["check_password"] in program.functions


@pytest.mark.parametrize("arch", NAMES)
def test_random_bytes_give_few_functions_and_strings(arch: Arch) -> None:
    index = of_code(random.Random(1).randbytes(100_000), arch).index
    assert len(index.functions) < 200 and len(index.strings) < 20


def test_function_of_fifty_thousand_instructions() -> None:
    program = of_code("85c0 7402 ffc0 ffc1" * 12_500 + "c3")
    assert sum(block.instructions for block in program.index.blocks[BASE]) == 50_001
    assert len(program.index.blocks[BASE]) == 25_001


def test_calls_nested_deeper_than_the_python_stack() -> None:
    program = of_code(("e80b000000 c3" + "cc" * 10) * 5000 + "ebfe")
    assert all(program.functions[BASE + 16 * depth].noreturn for depth in range(5001))


def test_code_that_overlaps_itself_stops_with_a_warning() -> None:
    count = 4000
    callers = b"".join(b"\xe8" + struct.pack("<i", 5 * (count - n) - 4 + 2 * n) for n in range(count))
    program = of_code(callers + b"\xc3" + b"\xff\xc0" * count + b"\xc3")
    assert ["tracing was stopped" in warning for warning in program.index.warnings] == [True]
    assert program.functions


def test_two_hundred_thousand_strings() -> None:
    texts = [f"message number {n}" for n in range(200_000)]
    program = of_code(b"\xc3\0" + "\0".join(texts).encode() + b"\0")
    assert [string.text for string in program.index.strings] == texts
    assert list(program.functions) == [BASE]


def test_short_strings_count_only_when_referred_to() -> None:
    program = of_code(bytes.fromhex("488d3d09000000 c3") + bytes(8) + b"%d\0xy\0")  # lea rdi, [text]; ret
    assert [string.text for string in program.index.strings] == ["%d"]
