"""The index of one stripped program, for every format and processor, against its symbols."""

import pytest

from binloupe.formats.load import load
from binloupe.index.indexer import build_index
from binloupe.model.image import LoadOptions
from binloupe.model.index import Exit, RefKind
from tests.fixtures import TARGETS, Fixture, build
from tests.index.helpers import Indexed, of_file

FUNCTIONS = (
    *("set_up", "bump", "add", "subtract", "multiply", "apply", "checksum", "fibonacci", "dispatch", "die"),
    *("check_password", "forward", "deposit", "shout", "wide_length", "greet", "main"),
)


@pytest.fixture(params=TARGETS)
def sample(request: pytest.FixtureRequest) -> Fixture:
    return build("sample", request.param)


def without_tables(sample: Fixture) -> Indexed:
    image = load(sample.path.read_bytes(), LoadOptions())
    image.sections = [s for s in image.sections if "eh_fram" not in s.name and "unwind" not in s.name]
    image.tables = {name: table for name, table in image.tables.items() if name == "got"}
    image.declared_starts = []
    return Indexed(image)


@pytest.mark.parametrize("tables", [True, False])
def test_finds_each_function_and_nothing_inside_one(sample: Fixture, tables: bool) -> None:
    program = of_file(sample.path) if tables else without_tables(sample)
    own = {sample.symbols[name] for name in FUNCTIONS}
    assert {addr for addr in program.functions if min(own) <= addr <= max(own)} == own
    assert not program.index.warnings


def test_names_main(sample: Fixture) -> None:
    assert of_file(sample.path).named("main").addr == sample.symbols["main"]


def test_calls_tail_calls_and_imports(sample: Fixture) -> None:
    program, at = of_file(sample.path), sample.symbols
    assert at["check_password"] in program.targets(at["main"], RefKind.CALL)
    slots = {entry.addr for entry in program.image.imports if entry.name == "strcmp"}
    stubs = {f.addr for f in program.index.functions if f.name == "strcmp" and f.kind == "thunk"}
    assert all(program.functions[stub].target in slots for stub in stubs)
    assert program.targets(at["check_password"], RefKind.CALL) & (slots | stubs)
    if not sample.target.endswith("x86"):
        assert program.targets(at["forward"], RefKind.JUMP) == {at["bump"]}
        assert program.exits(at["forward"]) == [Exit.TAIL_CALL]


def test_nothing_follows_a_call_that_never_returns(sample: Fixture) -> None:
    program, at = of_file(sample.path), sample.symbols
    assert [name for name in FUNCTIONS if program.functions[at[name]].noreturn] == ["die"]
    (call,) = (
        s
        for s, target, *_, owner in program.index.references
        if (target, owner) == (at["die"], at["check_password"])
    )
    (block,) = (block for block in program.index.blocks[at["check_password"]] if block.last == call)
    assert (block.exit, block.successors) == (Exit.STOP, ())


def test_reads_writes_and_pointers_in_data(sample: Fixture) -> None:
    program, at = of_file(sample.path), sample.symbols
    # Position-independent x86 code takes the address first, and what it does then is not followed.
    indirect = sample.target.startswith("elf-x86")
    assert at["counter"] in program.targets(at["set_up"], RefKind.ADDRESS if indirect else RefKind.WRITE)
    assert at["counter"] in program.targets(at["bump"], RefKind.ADDRESS if indirect else RefKind.READ)
    size = program.image.memory.pointer_size
    for position, name in enumerate(["add", "subtract", "multiply"]):
        assert (
            at["operations"] + position * size,
            at[name],
            RefKind.ADDRESS,
            None,
        ) in program.index.references


def test_strings_are_tied_to_their_users(sample: Fixture) -> None:
    program, at = of_file(sample.path), sample.symbols
    assert program.texts(at["check_password"]) >= {"open sesame", "Access granted", "no password"}
    assert program.texts(at["greet"]) == {"Grüße aus Köln", "Wide greeting"}
    kinds = {string.addr: string.kind for string in program.index.strings}
    assert (kinds[at["greeting"]], kinds[at["wide_greeting"]]) == ("utf-8", "utf-16")
    code = range(min(at[name] for name in FUNCTIONS), max(at[name] for name in FUNCTIONS))
    assert not [string for string in program.index.strings if string.addr in code]


def test_symbols_are_the_strongest_evidence(sample: Fixture) -> None:
    functions = of_file(sample.unstripped).functions
    assert {functions[sample.symbols[name]].source for name in FUNCTIONS} == {"symbol"}


def test_progress_rises_to_one() -> None:
    seen: list[float] = []
    build_index(load(build("sample", "elf-x86-64").path.read_bytes(), LoadOptions()), seen.append)
    assert seen == sorted(seen) and seen[-1] == 1 and 1 < len(seen) < 50
