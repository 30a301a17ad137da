"""Functions, ranges and whole programs in the emulator."""

import platform
import re
import shutil
import subprocess
from functools import partial

import pytest

import binloupe
from binloupe.model.errors import BinloupeError
from tests.fixtures import TARGETS, build, build_source
from tests.fixtures.builder import SOURCES
from tests.support import LAUNCHERS, pages, run

ARGV, STDIN = ["41", "last"], "bob -3,ff 010\nthe rest\n"
OUTPUT = "4|BOB   |   -3|+8|0x00ff|C|las|%\n3 -5000000000 2.50 bob 6 7    8 1.234500e+03\nthe rest\n"
CONVENTIONS = ("elf-x86-64", "pe-x86", "pe-x86-64", "elf-thumb", "macho-arm64")
ON_X86_LINUX = (platform.system(), platform.machine()) == ("Linux", "x86_64")


def routines(target="elf-x86-64"):
    return build("routines", target, flags=["-w"])


@pytest.fixture
def emulate(ask):
    return partial(ask, "emulate", routines().unstripped)


@pytest.mark.skipif(not ON_X86_LINUX, reason="runs an x86-64 Linux fixture")
def test_the_expected_output_is_what_the_real_program_prints():
    real = subprocess.run([routines().path, *ARGV], input=STDIN, capture_output=True, text=True)
    assert (real.stdout, real.returncode) == (OUTPUT, 42)


@pytest.mark.parametrize("target", TARGETS)
def test_a_whole_program_runs_with_arguments_and_input(ask, target):
    found = ask("emulate", routines(target).path, argv=ARGV, stdin=STDIN)
    # Nothing in this fixture's start-up code runs constructors on Windows for ARM64.
    expected = OUTPUT.replace("|C|", "|\\x00|") if target == "pe-arm64" else OUTPUT
    assert (found["status"], found["stop"], found["result"], found["output"]) == (
        "complete",
        "exited",
        "42",
        expected,
    )


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_a_static_c_library_runs_on_system_calls(ask, tmp_path, compiler):
    command = [compiler, "-O1", "-w", "-static", SOURCES / "routines.c", "-o", tmp_path / "static"]
    if not shutil.which(compiler) or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"{compiler} cannot link statically here")
    found = ask("emulate", tmp_path / "static", argv=ARGV, stdin=STDIN)
    assert (found["result"], found["output"]) == ("42", OUTPUT)
    assert (
        ask("emulate", tmp_path / "static", target="shout", args=["buf:8", "str:hi"])["result_text"] == "HI"
    )


@pytest.mark.parametrize("target", CONVENTIONS)
def test_arguments_follow_each_convention(ask, target):
    emulate = partial(ask, "emulate", routines(target).unstripped)
    numbers = [5, -1, 7, 0, 2, 3, 100, 8, 1000]
    total = emulate(target="sum_nine", args=numbers)
    assert int(total["result"], 16) % 2**32 == sum(n * number for n, number in enumerate(numbers, 1))
    assert emulate(target="scale", args=["double:1.5", "3", "double:0.25"])["result_text"] == "4.75"
    loud = emulate(target="shout", args=["buf:16", "str:quiet"])
    assert (loud["stop"], loud["result_text"]) == ("returned", "QUIET")
    assert {row["where"]: row["hex"] for row in loud["changed"]} == {"counter": "06", "arg0": b"QUIET".hex()}
    assert [row["text"] for row in loud["strings"]] == ["QUIET"]


def test_hooks_skip_a_function_or_fix_its_result(emulate):
    assert emulate(target="guarded", args=["21"])["result"] == "0xffffffff"
    hooked = emulate(target="guarded", args=["21"], hook=["licensed=1"])
    assert hooked["result"] == "0x2a"
    assert [(row["name"], row.get("hooked")) for row in hooked["calls"]] == [
        ("guarded", None),
        ("licensed", True),
    ]
    assert emulate(target="parent", hook=["getppid=9"])["result"] == "0xa"
    assert emulate(target="parent", hook=["*"])["result"] == "0x1"
    assert emulate(target="follow", args=["str:three"], hook=["follow=model:strlen"])["result"] == "0x5"
    assert "never reached: getpid" in emulate(target="licensed", hook=["getpid"])["warnings"][0]


def test_state_can_be_set_or_made_first(emulate):
    assert emulate(target="guarded", args=["4"], set=["counter=12345"])["result"] == "0x8"
    assert emulate(target="first_of_key", set=["key=str:A"])["result"] == "0x41"
    assert emulate(target="first_of_key", first="make_key")["result"] == hex(ord("k") + 5)


def test_watchpoints_see_the_processor_and_the_models(ask, emulate):
    found = emulate(target="shout", args=["buf:16", "str:ab"], watch=["counter", "write:arg0", "read:arg1:1"])
    seen = [(row["access"], row["value"]) for row in found["watched"]]
    assert [value for access, value in seen if access == "write"] == ["41", "42", "00", "06000000"]
    assert {("read", "61"), ("read", "05000000"), ("passed", "strlen")} <= set(seen)
    writer = found["watched"][-1]["source"]
    code = ask("disassemble", routines().unstripped, target="shout")["code"]
    assert re.search(rf"{writer} +(inc|add|mov) dword ptr", code)
    by_model = emulate(argv=ARGV, stdin=STDIN, watch=["at:shout"])["watched"]
    assert ['rsi="bob"' in row["value"] for row in by_model] == [True]
    changes = emulate(target="guarded", args=["3"], set=["counter=12345"], watch=["eax"])["watched"]
    assert changes[-1]["value"] == "rax=6"


def test_a_range_of_raw_code(tmp_path):
    # add eax, ecx; shl eax, 4; mov [rbp-4], eax; ud2
    (tmp_path / "code").write_bytes(bytes.fromhex("9001c8c1e0048945fc0f0b"))
    with binloupe.open(tmp_path / "code", arch="x86-64", base=0x1000) as binary:
        found = binary.emulate(0x1001, set=["eax=2", "rcx=3"], until=0x1009)
        assert (found.stop, found.registers["rax"], found.changed[0].hex) == ("reached", "0x50", "50")
        assert (binary.emulate(0x1001).stop, binary.emulate(0x1001).at) == ("fault", "0x1009")


@pytest.mark.parametrize(
    ("arguments", "stop", "words", "counter"),
    [
        ({"target": "forever", "time_limit": 0.2}, "budget", "time is up", "4f"),
        ({"target": "follow", "args": ["0x7fff0000"]}, "fault", "Cannot read 0x7fff0000", "4e"),
        ({"target": "parent"}, "unmodelled", "getppid", "4d"),
    ],
)
def test_an_early_stop_has_its_reason_and_what_was_done(emulate, arguments, stop, words, counter):
    found = emulate(**arguments)
    assert (found["status"], found["stop"]) == ("partial", stop)
    assert words in found["detail"]
    assert arguments["target"] in found["warnings"][0]
    assert {"where": "counter", "hex": counter}.items() <= found["changed"][0].items()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"target": "shout", "args": ["hello there"]}, "str:TEXT"),
        ({"target": "shout", "args": ["hex:0g"]}, "hex digits"),
        ({"target": "shout", "args": ["buf:0x40000000"]}, "16 MB"),
        ({"target": "shout", "set": ["rax"]}, "PLACE=VALUE"),
        ({"target": "shout", "args": ["1"], "watch": ["arg0"]}, "not a buffer"),
        ({"args": ["1"]}, "Name the function"),
        ({"comment": True}, "does not take comment"),
        ({"mode": "windows"}, "not elf"),
    ],
)
def test_a_bad_request_names_its_fault(emulate, arguments, words):
    with pytest.raises(BinloupeError, match=words):
        emulate(**arguments)


def test_pages_join_into_the_whole_on_a_real_program(ask):
    emulate = partial(ask, "emulate", LAUNCHERS / "t32.exe")
    whole, paged = emulate(), pages(partial(emulate, paged=True))
    assert whole["stop"] == "exited"
    assert "GetModuleFileNameW" in [row["name"] for row in whole["calls"]]
    assert len(paged) > 2
    for part in ("calls", "changed", "strings"):
        assert [row for page in paged for row in page[part]] == whole[part]


def test_the_command_takes_arguments_and_repeated_options():
    done = run("emulate", routines().unstripped, "guarded", "8", "--hook", "licensed=1", "--hook", "getpid")
    assert (done.returncode, "0x10" in done.stdout, "getpid" in done.stderr) == (0, True, True)


def test_thumb_conditions_end_with_their_block(tmp_path):
    # A first store to a page inside an `it` block, and then a branch to code that must run whatever the flags.
    # cmp r0, r0; itt eq; streq r0, [r1]; addeq r0, #1; cmp r0, #0; b next; next: adds r0, #2; bx lr
    (tmp_path / "code").write_bytes(bytes.fromhex("804204bf086001300028ffe702307047"))
    with binloupe.open(tmp_path / "code", arch="thumb", base=0x1000) as binary:
        for watch in ([], ["arg1"]):
            assert binary.emulate(0x1000, 4, "buf:4", watch=watch).result == "0x7"
        stopped = binary.emulate(0x1000, 4, "buf:4", until=0x1006)
        assert (stopped.at, stopped.registers["r0"]) == ("0x1002", "0x4")


@pytest.mark.parametrize(
    ("command", "stdin"),
    [("base64 -w8", "some text"), ("sha256sum --tag", "abc"), ("basename -s .c /a/b.c", "")],
)
def test_the_systems_own_tools_print_what_they_really_do(ask, command, stdin):
    name, *argv = command.split()
    if not ON_X86_LINUX or "GNU" not in subprocess.getoutput(f"{name} --version"):
        pytest.skip("needs GNU's coreutils")
    found = ask("emulate", shutil.which(name), argv=argv, stdin=stdin)
    assert found["stop"] == "exited", found
    assert found["output"] == subprocess.check_output([name, *argv], input=stdin, text=True)


@pytest.mark.skipif(not ON_X86_LINUX or not shutil.which("g++"), reason="needs g++")
def test_strings_and_streams_of_cpp(ask, tmp_path):
    subprocess.run(["g++", "-O1", SOURCES / "strings.cpp", "-o", tmp_path / "program"], check=True)
    for stdin in ("Al\nsecret 77\n", "Bartholomew the Elder\nwrong 1\n"):
        real = subprocess.check_output(
            [tmp_path / "program"], input=stdin, text=True, stderr=subprocess.STDOUT
        )
        assert ask("emulate", tmp_path / "program", stdin=stdin)["output"] == real
    found = ask("solve", tmp_path / "program", stdin="Al\n", length="2-6", find_output="Correct")
    assert found["stdin"].split() == ["Al", "secret", "77"]


def test_a_number_is_neither_cut_nor_spread_over_its_neighbour(ask):
    with pytest.raises(BinloupeError, match="two halves"):
        ask("emulate", routines("pe-x86").unstripped, target="main", args=["0x100000000"])
    source = "int pair[4] = {1, 2}; int main(void) { return pair[0] + pair[1]; }"
    path = build_source(source, "elf-x86-64").unstripped
    assert ask("emulate", path, set=["pair=-1"])["result"] == "1"


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-arm64", "pe-x86", "pe-x86-64"])
def test_thread_local_variables_start_with_their_values(ask, target):
    source = """__thread volatile int one = 5, none;
    __thread volatile char text[40] __attribute__((aligned(64))) = "abc";
    #ifdef _WIN32
    int _tls_index;
    __attribute__((section(".tls"))) char first;
    __attribute__((section(".tls$ZZZ"))) char last;
    const struct { void *places[4]; int more[2]; } _tls_used = {{&first, &last, &_tls_index}};
    #endif
    int main(void) { return one + none + text[1]; }"""
    assert ask("emulate", build_source(source, target).path)["result"] == "103"


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-arm64", "elf-thumb"])
def test_doubles_come_and_go(ask, target):
    source = """double pow(double, double), atof(const char *);
    int main(int n, char **v) { return pow(atof(v[1]), atof(v[2])) * 8; }"""
    assert ask("emulate", build_source(source, target).path, argv=[" -2.5x", "0x3"])["result"] == "-125"
