"""Finding input. Where the fixture can run here, the real program has the last word."""

import platform
import random
import shutil
import subprocess
from functools import partial

import pytest

import binloupe
from binloupe.model.errors import BinloupeError
from tests.fixtures import build_source
from tests.fixtures.passwords import password_program

SOURCE = """#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define KEPT __attribute__((noinline, used))
int getppid(void), limit = 3;
KEPT void win(void) { puts("You win"); }
KEPT void trap(void) { puts("Trapped"); }
KEPT int mix(unsigned a, unsigned b) { return a * 7 + b == 1000 && a - b == 16; }
KEPT int starts(const char *s) { return s[0] == 'o' && s[1] == 'k' && strlen(s) == limit; }
KEPT void two_ways(int n) { if (n < 100) trap(); if (n % 50 == 7) win(); }
KEPT void never(const char *s) { if (s[0] > 'm' && (s[0] | 1) < 'f' + *(volatile int *)&limit) win(); }
KEPT void asks(int n) { if (getppid() + n == 50) win(); }
KEPT void elsewhere(int n) { if (getenv("KEY") || fopen("key.txt", "r")) win(); }
KEPT void many(void) { char b[4]; for (int n = 0; n < 5; n++) if (!fgets(b, 4, stdin)) return; win(); }
KEPT void leaps(void) {
    static jmp_buf back; static char *field, *rest; size_t size = 0;
    if (setjmp(back) == 7) return win();
    if (getdelim(&field, &size, ',', stdin) == 3 && strtok_r(field, "-", &rest)[1] == ',') longjmp(back, 7);
}
KEPT void series(void) {
    int v[6]; unsigned last;
    for (int n = 0; n < 6; n++) if (scanf("%d", v + n) != 1 || v[n] != (n ? v[n - 1] * -3 : 5)) return;
    if (scanf("%d %x", v, &last) == 2 && *v == 1 && last == 0xbeef) win();
}
KEPT void hashed(const char *s) {
    unsigned long long h = 1;
    for (int round = 0; round < 5000; round++) for (const char *c = s; *c; c++) h = h * h + *c + (h >> 29);
    if (h == 12345) win();
}
int main(int argc, char **argv) {
    char line[16];
    if (argc == 3 && !strcmp(argv[1], "--key")) { if (atoi(argv[2]) * 3 == -1263) win(); return 0; }
    if (!fgets(line, sizeof line, stdin)) return 1;
    printf("You typed %s", line);
    if (line[0] == '\\xfe' && line[1] == 1) puts("Raw bytes");
    return 0;
}"""


@pytest.fixture
def solve(ask):
    return partial(ask, "solve", build_source(SOURCE, "elf-x86-64", name="goals", opt="-O1").unstripped)


@pytest.mark.parametrize(
    ("style", "target", "level"),
    [
        ("scored", "elf-x86-64", "-O0"),
        ("serial", "pe-x86", "-O2"),
        ("substituted", "pe-arm64", "-O1"),
        ("equations", "elf-thumb", "-O2"),
        ("number", "macho-arm64", "-O2"),
        ("decoded", "pe-x86-64", "-O2"),
    ],
)
def test_a_stripped_password_check_is_solved_by_its_output(ask, style, target, level):
    source = password_program(style)
    found = ask("solve", build_source(source, target, opt=level, flags=["-w"]).path, find_output="Correct")
    assert (found["status"], found["outcome"]) == ("complete", "found")
    assert found["output"].endswith("Correct\n")
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        command = [build_source(source, "elf-x86-64", opt="-O0", flags=["-w"]).path, *found.get("argv", [])]
        assert "Correct" in subprocess.check_output(command, input=found.get("stdin", ""), text=True)


def test_function_arguments(solve):
    assert solve(target="mix", args=["?", "111"], find_result=1)["args"] == ["127", "111"]
    found = solve(target="starts", args=["str:?"], find_result=1, charset="[k-o]", set=["limit=5"])
    (text,) = found["args"]
    assert (text[:6], len(text), set(text[4:]) <= set("klmno")) == ("str:ok", 9, True)


def test_an_address_to_reach_and_one_to_avoid(solve):
    number = int(solve(target="two_ways", args=["?"], find=["win"], avoid=["trap"])["args"][0], 0)
    assert (number >= 100, number % 50) == (True, 7)
    assert solve(target="two_ways", args=["?"], find=["puts"], avoid=["trap", "win"])["outcome"] == "no_path"


def test_a_command_line_with_known_words(solve):
    assert solve(args=["--key", "?"], find_output="You win")["argv"] == ["--key", "-421"]


def test_bytes_that_are_not_text_replay_as_they_are_given(ask, solve):
    assert solve(find_output="Raw bytes", input="stdin", length="1-4")["outcome"] == "no_path"
    found = solve(find_output="Raw bytes", input="stdin", length=2, charset="any")
    assert found["stdin"] == "hex:fe010a"
    assert "Raw bytes" in ask("emulate", found["binary"], stdin=found["stdin"])["output"]


def test_typing_the_goal_is_no_answer(solve):
    assert solve(find_output="You win", input="stdin", length="7")["outcome"] == "no_path"


def test_no_path_budget_and_doubt_are_different_answers(solve):
    nothing = solve(target="never", args=["str:?"], find=["win"])
    assert (nothing["status"], nothing["outcome"]) == ("complete", "no_path")
    tired = solve(target="hashed", args=["str:?"], find=["win"], time_limit=0.5)
    assert (tired["status"], tired["outcome"]) == ("partial", "budget")
    unsure = solve(target="asks", args=["?"], find=["win"])
    assert (unsure["outcome"], "getppid" in unsure["warnings"][0]) == ("inconclusive", True)
    assert solve(target="asks", args=["?"], find=["win"], hook=["getppid=8"])["args"] == ["42"]


def test_input_that_cannot_be_given_is_not_passed_off_as_no_path(solve):
    found = solve(target="elsewhere", args=["?"], find=["win"])
    assert found["outcome"] == "inconclusive" and '"KEY", the file "key.txt"' in found["warnings"][0]
    found = solve(target="many", find=["win"], length="1")
    assert found["outcome"] == "inconclusive" and "4 unknown lines" in found["warnings"][0]


def test_many_numbers(solve):
    assert solve(target="series", find=["win"])["stdin"] == "5\n-15\n45\n-135\n405\n-1215\n1\nbeef\n"


def test_fields_and_long_jumps(solve):
    found = solve(target="leaps", find=["win"], charset="[^ ]", time_limit=20)
    assert (found["stdin"][0], found["stdin"][2]) == ("-", ",")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "Say what to find"),
        ({"find": ["nowhere"]}, "Nothing is named"),
        ({"find": ["limit"]}, "is data"),
        ({"find": ["win"], "avoid": ["starts+1"]}, "inside the instruction"),
        ({"find": ["win"], "length": "9-2"}, "MIN-MAX"),
        ({"find": ["win"], "charset": "[z-a]"}, "not a character set"),
    ],
)
def test_a_bad_request_names_its_fault(solve, arguments, words):
    with pytest.raises(BinloupeError, match=words):
        solve(**arguments)


ARITHMETIC = """#define KEPT __attribute__((noinline, used))
volatile int seen;
KEPT int halves(int n) { return n > 0 && n < 99 && (float)n * 0.5f == 21.5f; }
KEPT int divides(unsigned n) { return n < 200 && 1000 / n == 7 && 1000 % n == 20; }
KEPT int twice(int n) { return 2 * n; }
KEPT int negated(int n) { return -n; }
int (*volatile table[])(int) = {twice, negated};
KEPT int through(int n) { return table[n & 1](n) == -77; }
KEPT int stores(int n) { if (n > 9) seen = n; else if (n < -9) seen = -n; return seen == 12 && n < 0; }
KEPT int summed(const unsigned char *s) {
    unsigned char mixed[16]; unsigned wrong = 0;
    for (int n = 0; n < 16; n++) mixed[n] = (s[n] > 'm' ? s[n] - 13 : s[n] + 13) ^ n;
    for (int n = 0; n < 16; n++) wrong += mixed[n] != (('n' + n % 3) ^ n);
    return !wrong;
}
int main(void) { return 0; }"""


@pytest.mark.parametrize(
    "target", ["elf-x86", "elf-x86-64", "elf-arm", "elf-thumb", "elf-arm64", "elf-mips", "elf-riscv64"]
)
def test_floats_divisions_pointers_conditional_stores_and_vectors(ask, target):
    solve = partial(ask, "solve", build_source(ARITHMETIC, target, opt="-O2").unstripped, find_result=1)
    answers = {
        name: solve(target=name, args=["?"])["args"][0] for name in ("halves", "divides", "through", "stores")
    }
    numbers = {name: int(text, 0) % (1 << 32) for name, text in answers.items()}
    assert numbers == {"halves": 43, "divides": 140, "through": 77, "stores": (1 << 32) - 12}
    text = solve(target="summed", args=["str:?"], length=16, charset="[a-z]")["args"]
    assert text == ["str:" + ("abc" * 6)[:16]]


@pytest.mark.parametrize(
    ("arch", "code", "answer"),
    [
        # call f; sete al; movzx eax, al; ret. f: cmp edi, 42; ret
        ("x86-64", "e807000000 0f94c0 0fb6c0 c3 83ff2a c3", "42"),
        # push rdi; mov rsi, rsp; lea rdi, [rsp-16]; mov ecx, 4; rep movsb; pop rax; mov eax, [rsp-24]; sub eax, 8; ret
        ("x86-64", "57 4889e6 488d7c24f0 b904000000 f3a4 58 8b4424e8 83e808 c3", "9"),
        # cmp edi, 5; pushfq; pop rax; shr eax, 6; and eax, 1; ret
        ("x86-64", "83ff05 9c 58 c1e806 83e001 c3", "5"),
        # push {r4, lr}; blx f; sub r0, r0, #2; pop {r4, pc}. f, in Thumb: subs r0, #7; bx lr
        ("arm", "10402de9 010000fa 020040e2 1080bde8 0738 7047", "10"),
        # mov w1, #5; udiv w1, w1, w0; orr w0, w0, w1; add w0, w0, #1; ret
        ("arm64", "a1008052 2108c01a 0000012a 00040011 c0035fd6", "0"),
    ],
)
def test_what_only_handwritten_code_does(ask, tmp_path, arch, code, answer):
    (tmp_path / "raw").write_bytes(bytes.fromhex(code))
    binary = ask("open_binary", path=str(tmp_path / "raw"), arch=arch, base="0x10000")["binary"]
    assert ask("solve", binary, target="0x10000", args=["?"], find_result=1)["args"] == [answer]


def test_an_instruction_with_no_model_leaves_the_other_side_of_a_branch_open(ask, tmp_path):
    # lea eax, [rdi-2]; cmp edi, 3; je over; rdtsc; over: ret
    (tmp_path / "raw").write_bytes(bytes.fromhex("8d47fe 83ff03 7402 0f31 c3"))
    binary = ask("open_binary", path=str(tmp_path / "raw"), arch="x86-64", base="0x10000")["binary"]
    solve = partial(ask, "solve", binary, target="0x10000", args=["?"])
    assert solve(find_result=1)["args"] == ["3"]
    unsure = solve(find=["0x1000a"], avoid=["0x1000a"])
    assert (unsure["outcome"], "rdtsc" in unsure["warnings"][0]) == ("inconclusive", True)


def test_many_replays_fit_in_the_workers_memory(fresh_home, monkeypatch):
    """Each new branch is worth one."""
    wanted = "".join(random.Random(3).choices("abcdefgh", k=40))
    tests = " ".join(f"if (s[{n}] != '{letter}') return 0;" for n, letter in enumerate(wanted))
    source = (
        f"__attribute__((noinline, used)) int check(volatile char *s) {{ {tests} return 1; }} int main() {{}}"
    )
    path = build_source(source, "elf-x86-64", opt="-O1").unstripped
    monkeypatch.setenv("BINLOUPE_WORKER_MEMORY_MB", "1200")
    with binloupe.open(path) as binary:
        assert binary.solve("check", "str:?", length="40", find_result=1).args == [f"str:{wanted}"]


def test_the_python_api():
    with binloupe.open(build_source(SOURCE, "elf-x86-64", name="goals", opt="-O1").unstripped) as binary:
        found = binary.solve("starts", "str:?", find_result=1)
        assert binary.emulate("starts", *found.args).result == "0x1"
        assert binary.emulate("starts", b"no!\0").result == "0x0"


def test_the_shortcuts_agree_with_the_solver():
    """A wrong one would turn a path that exists into "no path"."""
    import z3

    from binloupe.emulation.symbolic.sampling import Sampler
    from binloupe.emulation.symbolic.shapes import parts, possible
    from binloupe.emulation.symbolic.terms import (
        binary,
        equal,
        joined,
        letter,
        made,
        negated,
        select,
        sliced,
        term,
    )
    from binloupe.ir.smt import Translation, number

    rng, sampler, x, formulas = random.Random(5), Sampler(bytes(range(256))), letter("x"), Translation()
    makers = [
        *(
            partial(binary, op)
            for op in ("Add", "Sub", "Mul", "And", "Or", "Xor", "Div", "Mod", "SDiv", "SMod")
        ),
        *(lambda a, b, op=op: binary(op, a, binary("And", b, 31)) for op in ("Shl", "Shr", "Sar")),
        lambda a, b: binary("Mod", a, 26),
        lambda a, b: joined([sliced(a, 0, 1), sliced(b, 1, 1)]),
        lambda a, b: select(binary("SLess", a, b), term(3, 2), term(0, 2)),
        lambda a, b: select(binary("Or", binary("Less", a, b), equal(a, 7)), a, b),
    ]

    def grown(depth):
        if not depth:
            return rng.choice([made("ZExt", 2, x), made("SExt", 2, x), term(rng.randrange(1 << 16), 2)])
        return rng.choice(makers)(grown(depth - 1), grown(rng.randrange(depth)))

    for _ in range(300):
        value = grown(3)
        for at in rng.sample(range(256), 3):
            given = formulas.of(x), number(sampler.of(x)[at], 1)
            truth = z3.simplify(z3.substitute(formulas.of(value), given)).as_long()
            assert sampler.of(value)[at] == truth, value
            assert truth in (possible(value) or [truth]), value
            for test in (equal(value, 0), negated(equal(value, 0)), equal(value, truth)):
                assert all(sampler.of(part)[at] for part in parts(test)) == sampler.of(test)[at], test


def test_a_stripped_static_library_is_recognised(ask, tmp_path):
    command = ["gcc", "-w", "-O1", "-static", "-s", "-xc", "-", "-o", tmp_path / "static"]
    source = password_program("equations").encode()
    if not shutil.which("gcc") or subprocess.run(command, input=source, capture_output=True).returncode:
        pytest.skip("gcc cannot link statically here")
    found = ask("solve", tmp_path / "static", find_output="Correct")
    assert "Correct" in subprocess.check_output([tmp_path / "static"], input=found["stdin"], text=True)


def test_the_scanf_that_mingw_links_in_is_recognised(ask, tmp_path):
    if not (compiler := shutil.which("i686-w64-mingw32-gcc")):
        pytest.skip("MinGW is not installed")
    source = """#include <stdio.h>
    int main(void) { int a, b; scanf("%d", &a); scanf("%d", &b);
        printf("%.1f %s", 1.5, a + b + 70000 ? "" : "Yes"); }"""
    command = [compiler, "-w", "-O2", "-s", "-xc", "-", "-o", tmp_path / "sum.exe"]
    subprocess.run(command, input=source.encode(), check=True)
    found = ask("solve", tmp_path / "sum.exe", find_output="Yes", time_limit=20)
    assert sum(map(int, found["stdin"].split())) % (1 << 32) == (1 << 32) - 70000
