"""MIPS, RISC-V and PowerPC: one stripped program for each, against its symbols, its source and its real output."""

import ast
import re
import subprocess

import pytest

from binloupe.decompiler.decompile import Decompiler
from binloupe.emulation.running import emulate
from binloupe.model.emulation import Setup, Value
from binloupe.model.index import RefKind
from binloupe.types.c_types import TypeHints
from tests.decompiler.planting import planted
from tests.decompiler.support import named_text, pseudocode, stored
from tests.decompiler.test_pseudocode import IN_THE_SOURCE
from tests.emulation.test_running import ARGV, OUTPUT, STDIN, routines
from tests.fixtures import build, build_source
from tests.fixtures.builder import PCODE_TARGETS
from tests.index.test_control_flow import CASES, SWITCHES
from tests.index.test_sample import FUNCTIONS, without_tables
from tests.support import needs

each = pytest.mark.parametrize("target", PCODE_TARGETS)


@each
def test_the_index_has_each_function_and_what_it_refers_to(target):
    fixture = build("sample", target)
    program, at = without_tables(fixture), fixture.symbols
    own = {at[name] for name in FUNCTIONS}
    assert (f"elf-{program.image.header.arch}", program.image.warnings) == (target, [])
    assert {addr for addr in program.functions if min(own) <= addr <= max(own)} == own
    assert program.named("main").addr == at["main"]
    assert [name for name in FUNCTIONS if program.functions[at[name]].noreturn] == ["die"]
    assert at["check_password"] in program.targets(at["main"], RefKind.CALL)
    assert at["counter"] in program.targets(at["bump"], RefKind.WRITE)
    assert program.texts(at["check_password"]) >= {"open sesame", "Access granted", "no password"}
    assert program.texts(at["greet"]) == {"Grüße aus Köln", "Wide greeting"}


@each
def test_the_pseudocode_says_what_the_source_does(target):
    fixture = build("sample", target)
    for name, phrases in IN_THE_SOURCE.items():
        # A 64-bit register that is only compared does not show that it holds an `int`.
        text, code = re.sub(r"\(int\)", "", named_text(fixture, name)), pseudocode(fixture, name)
        assert [phrase for phrase in phrases if phrase not in text] == [], text
        assert (code.warnings, code.check.verdict) == ([], "agrees")


@each
def test_each_entry_of_a_table_is_a_case(target):
    fixture = build_source(
        SWITCHES, target, name="switches", flags=["-mllvm", "-ppc-min-jump-table-entries=4"]
    )
    for name in ("checked", "unchecked", "looping"):
        cases = re.findall(r"case ([^:]+):\n.*?case(\d+)\(", named_text(fixture, name))
        numbers = [(ord(ast.literal_eval(key)) if key[0] == "'" else int(key, 0), int(n)) for key, n in cases]
        assert sorted(numbers) == [(n + 3, n) for n in range(CASES)], named_text(fixture, name)


@pytest.mark.parametrize("target", ["elf-mips", "elf-ppc64"])
def test_the_check_catches_planted_faults_in_big_endian_code(target):
    fixture = build("sample", target)
    decompiler = Decompiler(stored(fixture.path.read_bytes()))
    attempts = [
        decompiler.attempt(fixture.symbols[name], TypeHints()) for name in ("main", "deposit", "shout")
    ]
    caught = [is_caught for attempt in attempts for is_caught in planted(attempt, 6, seed=1)]
    assert sum(caught) >= 0.85 * len(caught) > 10


@each
def test_a_whole_program_runs(target):
    fixture = routines(target)
    program = stored(fixture.path.read_bytes())
    run = emulate(program, Setup(argv=[word.encode() for word in ARGV], stdin=STDIN.encode()))
    assert (run.stop, run.detail, run.result, run.output.decode()) == ("exited", "", 42, OUTPUT)
    numbers = [5, 1, 7, 0, 2, 3, 100, 8, 1000]
    call = Setup(start=fixture.symbols["sum_nine"], arguments=[Value("number", n) for n in numbers])
    assert emulate(program, call).result == sum(n * number for n, number in enumerate(numbers, 1))


WIDE = """#define KEPT __attribute__((noinline, used))
volatile long long total;
int rand(void);
KEPT long long fetch(void) { return total + rand(); }
KEPT void keep(int *count, long long value) { ++*count; total = value; }
KEPT int pass_on(int *count) { keep(count, fetch()); return 1; }
int main(int n, char **v) { return pass_on(&n); }"""


@pytest.mark.parametrize("target", ["elf-mips", "elf-mipsel", "elf-ppc", "elf-arm"])
def test_a_wide_result_is_one_argument_after_a_skipped_register(target):
    text = named_text(build_source(WIDE, target, opt="-O2"), "pass_on")
    assert re.search(r"keep\(\w+, (fetch\([^,]*\)|v1)\);", text) and "__unset" not in text, text


@pytest.mark.parametrize("target", ["elf-mips", "elf-mipsel", "elf-arm"])
def test_a_wide_argument_of_an_unknown_format_follows_the_skipped_register(target):
    source = """
        int printf(const char *, ...);
        __attribute__((noinline)) int report(const char *format, int a, int b) {
            return printf(format, a, b, 0x111100002222) + 1;
        }
        int main(int count, char **words) { return report(words[0], count, count); }
    """
    text = named_text(build_source(source, target, opt="-O2"), "report")
    arguments = re.search(r"printf\((.*)\) \+ 1", text)[1].split(", ")
    assert len(arguments) == 6 and sorted(int(half, 0) for half in arguments[4:]) == [0x1111, 0x2222], text


@needs("powerpc-linux-gnu-gcc")
def test_saved_condition_flags_are_no_part_of_a_buffer(tmp_path):
    (source := tmp_path / "flags.c").write_text("""
        int take(char *), other(int);
        int loop(int a, int b, int n) {
            char buffer[8];
            while (n--) { if (a == 3) take(buffer); if (b > 7) other(n); other(1); }
            return 0;
        }
    """)
    subprocess.run(
        [
            "powerpc-linux-gnu-gcc",
            "-O2",
            "-shared",
            "-fPIC",
            "-nostdlib",
            source,
            "-o",
            tmp_path / "flags.so",
        ],
        check=True,
    )
    program = stored((tmp_path / "flags.so").read_bytes())
    code = Decompiler(program).decompile(next(name.addr for name in program.names() if name.name == "loop"))
    assert (code.warnings, code.check.verdict) == ([], "agrees")
