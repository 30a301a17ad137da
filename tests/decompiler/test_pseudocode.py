"""What the decompiler says of the sample program, on every target, against its source."""

import ctypes
import re

import pytest

from binloupe.decompiler.c.literals import identifier, quote
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, LoadOptions
from tests.decompiler.meaning import PREAMBLE, library
from tests.decompiler.support import decompile, named_text, pseudocode, stored, text_of
from tests.fixtures import TARGETS, build, build_source

IN_THE_SOURCE = {
    "check_password": ['die("no password");', 'strcmp(a1, "open sesame")', r'"Access \"denied\"\tfor now"'],
    "forward": ["return bump(a1 * 3);"],
    "greet": ['puts("Grüße aus Köln");', 'return wide_length(L"Wide greeting") + 1;'],
    "shout": ["(char *a1)", ", a1, 63);"],
    "dispatch": ['puts("case zero");', 'printf("case two: %d\\n", ', "counter = a2;", ", 88) + 3"],
}


def raw(code: str, arch: Arch = Arch.X86_64):
    return decompile(stored(bytes.fromhex(code), LoadOptions(arch, 0x400000)), 0x400000)


@pytest.mark.parametrize("target", TARGETS)
def test_calls_have_their_names_arguments_and_strings(target):
    fixture = build("sample", target)
    for name, phrases in IN_THE_SOURCE.items():
        text = named_text(fixture, name)
        assert [phrase for phrase in phrases if phrase not in text] == [], text
        assert pseudocode(fixture, name).warnings == []
    assert named_text(fixture, "die").splitlines()[2:] == [
        '    printf("fatal: %s\\n", a1);',
        "    exit(3);",
        "}",
    ]
    assert re.search(r'has %d\\n", [^,]+, [^,]+, [^,]+\);', named_text(fixture, "deposit"))


@pytest.mark.parametrize(
    "target", ["elf-x86-64", "elf-x86", "elf-arm", "elf-thumb", "pe-x86-64", "macho-x86-64"]
)
def test_a_jump_table_is_a_switch(target):
    text = named_text(build("sample", target), "dispatch")
    assert re.findall(r"case (\d):", text) == list("01234567"), text


def test_main_has_its_prototype_and_spans_cover_every_name(sample):
    code = pseudocode(sample, "main")
    assert code.prototype == code.lines[0].text == "int main(int argc, char **argv, char **envp)"
    variables = {variable.key: variable.name for variable in code.variables}
    assert len(variables) == len(code.variables)
    assert variables["arg1"] == "argv"
    for line in code.lines:
        rest = (
            ""
            if line.text.startswith("//")
            else re.sub(r"struct s\d|field_\w+", lambda found: " " * len(found[0]), line.text)
        )
        for span in reversed(line.spans):
            if span.kind == "variable":
                assert line.text[span.start : span.end] == variables[span.ref]
            rest = rest[: span.start] + rest[span.end :]
        assert set(re.findall(r"\b[A-Za-z_]\w*", rest)) <= {"int", "char", "long", "if", "return", "NULL"}
    program = stored(sample.path.read_bytes())
    ((call, *_),) = [ref for ref in program.references_to(sample.symbols["greet"]) if ref[3] == code.addr]
    (line,) = [line for line in code.lines if call in line.addrs]
    assert sample.symbols["greet"] in [span.ref for span in line.spans]


def test_the_text_does_not_depend_on_what_came_before(sample):
    program = stored(sample.path.read_bytes())
    first = decompile(program, sample.symbols["main"])
    decompile(program, sample.symbols["dispatch"])
    assert decompile(program, sample.symbols["main"]) == first


@pytest.mark.parametrize("target", ["pe-x86", "pe-x86-64", "pe-arm64"])
def test_win32_calls_use_their_prototypes(target):
    source = """#include <windows.h>
    int main(void) {
        HANDLE file = CreateFileW(L"a.txt", 1, FILE_SHARE_READ, 0, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, 0);
        Sleep(5);
        return CloseHandle(file) + 1;
    }"""
    text = named_text(build_source(source, target), "main")
    assert (
        'v1 = CreateFileW(L"a.txt", FILE_READ_DATA, FILE_SHARE_READ, NULL, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);'
        in text
    )
    assert "CloseHandle(v1)" in text


def test_a_fortified_call_shows_what_its_format_asks_for():
    source = """int __printf_chk(int, const char *, ...);
    int main(int argc, char **argv) { return __printf_chk(1, "%s %d %d %d %d", argv[0], 2, 3, 4, 5) + 1; }"""
    text = named_text(build_source(source, "elf-x86-64"), "main")
    assert '__printf_chk(1, "%s %d %d %d %d", *argv, 2, 3, 4, 5)' in text


def test_an_instruction_with_no_model_is_shown_and_warned_of():
    code = raw("0f01c6 b807000000 c3")  # wrmsrns; mov eax, 7; ret
    assert '__asm("wrmsrns");' in text_of(code)
    assert "return 7;" in text_of(code)
    assert "0x400000" in code.warnings[0]


def test_a_string_instruction_runs_forwards():
    text = text_of(raw("4889d1 f3a4 c3"))  # mov rcx, rdx; rep movsb; ret
    assert "__movsb(a1, a2, a3);" in text


@pytest.mark.parametrize(
    ("code", "meaning"),
    [
        # mov rcx, rdx; repe cmpsb; sete al; movzx eax, al; ret
        ("4889d1 f3a6 0f94c0 0fb6c0 c3", lambda a, b, n: a[:n] == b[:n]),
        # mov rcx, rdx; repe cmpsb; mov eax, ecx; ret
        ("4889d1 f3a6 89c8 c3", lambda a, b, n: next((n - 1 - i for i in range(n) if a[i] != b[i]), 0)),
    ],
)
def test_a_repeated_comparison_stops_at_the_first_difference(code, meaning):
    compare = library(PREAMBLE + text_of(raw(f"31c0 {code}"))).sub_400000
    for other in (b"abcd", b"abXd", b"Xbcd", b"abcX"):
        assert compare(b"abcd", other, ctypes.c_long(4)) == meaning(b"abcd", other, 4)


@pytest.mark.parametrize(("jump", "meaning"), [("7f", lambda n: n > 1), ("78", lambda n: -(1 << 31) < n < 1)])
def test_a_test_after_a_decrement_is_a_comparison(jump, meaning):
    # dec edi; jg or js +3; xor eax, eax; ret; mov eax, 1; ret
    test = library(text_of(raw(f"ffcf {jump}03 31c0 c3 b801000000 c3"))).sub_400000
    numbers = [-(1 << 31), -1, 0, 1, 2, (1 << 31) - 1]
    assert list(map(test, numbers)) == list(map(meaning, numbers))


def test_a_read_stays_before_a_call_that_may_change_it():
    source = """int level;
    __attribute__((noinline)) void raise_level(void) { level += 3; }
    __attribute__((noinline)) int before(void) { int old = level; raise_level(); return old; }
    int main(void) { return before(); }"""
    text = named_text(build_source(source, "elf-x86-64"), "before")
    assert text.index("= level;") < text.index("raise_level(")


def test_an_address_that_starts_no_function_is_an_error(sample):
    with pytest.raises(BinloupeError) as caught:
        decompile(stored(sample.path.read_bytes()), sample.symbols["counter"])
    assert caught.value.code == Code.DECOMPILE_FAILED


def test_text_from_the_file_cannot_pose_as_code():
    assert identifier("f();\n/* \x1b[2J") == "f_2J"
    assert identifier("return") == "_return"
    assert identifier("std::vector<std::pair<int, int>>::~vector") == "std::vector::~vector"
    assert identifier("Matrix::operator+=") == "Matrix::operator+="
    assert quote('"\x1b1\u202e\n') == r'"\"\0331\u202e\n"'


@pytest.mark.parametrize("target", ["elf-x86-64", "pe-x86-64", "macho-arm64"])
def test_a_variadic_function_of_the_file_takes_what_its_format_asks_for(target):
    source = """#include <stdarg.h>
    #include <stdio.h>
    __attribute__((noinline)) int say(const char *format, ...) {
        va_list list;
        va_start(list, format);
        return vprintf(format, list) + 1;
    }
    int main(int argc, char **argv) { return say("%d %s", argc, argv[0]) + 1; }"""
    assert 'say("%d %s", argc, *argv)' in named_text(build_source(source, target), "main")


def test_an_exclusive_update_is_a_plain_one():
    # ldaxr w9, [x0]; orr w9, w9, #8; stlxr w8, w9, [x0]; cbnz w8, back; ret
    code = raw("09fc5f88 29011d32 09fc0888 a8ffff35 c0035fd6", Arch.ARM64)
    update = library("#define __memory_barrier()\n" + text_of(code)).sub_400000
    update(ctypes.byref(value := ctypes.c_int(3)))
    assert (value.value, code.warnings) == (11, [])
    assert "while" not in text_of(code)


def test_a_conditional_call_is_shown():
    # push {r4, lr}; cmp r0, #0; bleq +8; mov r0, #1; pop {r4, pc}; bx lr
    code = raw("10402de9 000050e3 0100000b 0100a0e3 1080bde8 1eff2fe1", Arch.ARM)
    assert "if (!a1)\n        sub_400014();" in text_of(code)


def test_a_chosen_value_that_may_equal_the_other_is_still_compared():
    # cmp w0, #0; csel w8, wzr, w1, eq; cbz w8, +12; mov w0, #5; ret; mov w0, #7; ret
    code = raw("1f000071 e803811a 68000034 a0008052 c0035fd6 e0008052 c0035fd6", Arch.ARM64)
    test = library(text_of(code)).sub_400000
    assert [test(0, 1), test(1, 0), test(1, 1)] == [7, 7, 5]


def test_the_carry_of_an_addition_is_a_comparison():
    # mov eax, [esp+4]; add eax, -1; jb +3; xor eax, eax; ret; mov eax, 1; ret
    test = library(text_of(raw("8b442404 83c0ff 7203 31c0 c3 b801000000 c3", Arch.X86))).sub_400000
    assert [test(0), test(1), test(-1)] == [0, 1, 1]


def test_a_value_that_only_a_call_in_a_loop_reads_is_kept():
    source = """int putchar(int);
    __attribute__((noinline)) void spin(int seed, int count) {
        _Pragma("clang loop unroll(disable)") do seed = putchar(seed + 7); while (--count);
    }
    int main(int argc, char **argv) { spin(argc, argc); }"""
    text = named_text(build_source(source, "elf-arm64"), "spin")
    assert "a1 = putchar(a1 + 7)" in text


@pytest.mark.parametrize("target", ["elf-x86-64", "pe-x86-64", "elf-arm64", "elf-thumb"])
def test_an_arguments_slot_is_the_argument_unless_a_pointer_reaches_it(target):
    source = """int putchar(int);
    struct pair { int first, second; };
    __attribute__((noinline)) int sum(struct pair *both) { return both->first + both->second; }
    __attribute__((noinline)) void count(int from, int to) { while (from < to) putchar(++from); }
    __attribute__((noinline)) int add(int a, int b) { struct pair both = {a, b}; return sum(&both); }
    int main(int argc, char **argv) { count(argc, 9); return add(argc, 2); }"""
    assert "var_" not in named_text(build_source(source, target, opt="-O0"), "count")
    for level in ("-O0", "-O1"):
        assert re.search(r"var_\w+\[1\] = a2;", named_text(build_source(source, target, opt=level), "add"))


def test_a_table_of_small_numbers_is_no_string():
    source = """static const unsigned spaces[] = {9, 32, 160, 0};
    __attribute__((noinline)) int count(const unsigned *p) { int n = 0; while (p[n]) n++; return n; }
    int main(int argc, char **argv) { return count(spaces) + argc; }"""
    assert "count(&spaces)" in named_text(build_source(source, "elf-x86-64", opt="-O0"), "main")


def test_arguments_on_the_stack_may_be_stored_through_another_register():
    # sub sp, #32; str lr, [sp, #16]; mov x8, sp; mov w9, #5; str w9, [x8]; x0 to x7 = 0; bl; ...; ldr w0, [sp]; ret
    zeros = " ".join(f"{n:02x}0080d2" for n in range(8))
    code = f"ff8300d1 fe0b00f9 e8030091 a9008052 090100b9 {zeros} 04000094 fe0b40f9 ff830091 c0035fd6"
    assert ", 0, 5)" in text_of(raw(f"{code} e00340b9 0000070b c0035fd6", Arch.ARM64))
