"""What makes pseudocode read like its source. Each function must also agree with its instructions."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from binloupe.decompiler.decompile import Decompiler
from binloupe.index.disassembler import decode
from binloupe.library.decorated_names import decorated_prototype
from binloupe.types.c_types import Enumeration, TypeHints
from binloupe.types.printing import declaration
from tests.decompiler.support import decompile, named_text, pseudocode, stored, text_of
from tests.fixtures import build_source
from tests.support import LAUNCHERS

CASES = Path(__file__).with_name("cases")


def said(fixture, name):
    code = pseudocode(fixture, name)
    assert (code.check.verdict, code.warnings) == ("agrees", [])
    return named_text(fixture, name)


def missing(text, *wanted):
    return [f"{part} in {text}" for part in wanted if part not in text]


def built(folder, command, **environment):
    words = command.format(cases=CASES).split()
    if not shutil.which(words[0]):
        pytest.skip(f"needs {words[0]}")
    subprocess.run(words, cwd=folder, env=os.environ | environment, check=True)
    program = stored((folder / "out.exe").read_bytes())

    def read(name):
        code = decompile(program, program.named(name)[0].addr)
        assert (code.check.verdict, code.warnings) == ("agrees", [])
        return text_of(code)

    return read


SHAPES = """#include <string.h>
#include <stdlib.h>
#define KEPT __attribute__((noinline))
struct point { short x; int y; };
struct node { struct node *next; char *name; double weight; struct point *points; int counts[8]; };
struct reader { unsigned char *at; long left; };
struct block { long words[4]; };
int sink(const void *), fill(struct reader *);
KEPT int sink(const void *p) { return atoi(p); }
KEPT int fill(struct reader *r) { return rand() + sink(r); }
KEPT double total(struct node *n, int i) {
    double sum = 0;
    for (; n; n = n->next) sum += n->weight * (strlen(n->name) + n->points[i].x + n->points[i].y + n->counts[i]);
    return sum;
}
KEPT int next(struct reader *r) { return r->left-- ? *r->at++ : fill(r); }
KEPT void each(char **names, long count) { for (long i = 0; i < count; i++) sink(names[i] + i); }
KEPT void copy(struct block *to, struct block *from) { *to = *from; }
KEPT int spell(void) { char word[] = "open up now"; return sink(strtok(word, " ")); }
KEPT int is_get(const char *line) { return !memcmp(line, "GET /index", 8); }
int main(int n, char **v) {
    each(v, n), copy((void *)v[0], (void *)v[1]);
    return total((void *)v, n) + next((void *)v) + spell() + is_get(v[2]);
}"""


@pytest.mark.parametrize("target", ["elf-x86-64", "elf-arm64"])
def test_structures_loops_copies_and_stack_strings(target):
    fixture = build_source(SHAPES, target)
    assert not missing(said(fixture, "total"), "a1 = a1->field_0", "strlen(a1->field_8)", "a1->field_20[a2]")
    code = pseudocode(fixture, "total")
    members = {m.offset: m for m in code.structure_of(code.variables[0])}
    assert {at: m.unit for at, m in members.items()} == {0: 8, 8: 8, 16: 8, 24: 8, 32: 4}
    points = code.structures[members[24].points_to]
    assert (points.size, [(m.offset, m.size) for m in points.members]) == (8, [(0, 2), (4, 4)])
    assert not missing(said(fixture, "next"), "a1->field_8--)", "*a1->field_0++")
    assert re.search(r"\{\n    for \(long long (\w+) = 0; \1 < a2; \1\+\+\)", said(fixture, "each"))
    assert not missing(said(fixture, "copy"), "__copy(a1, a2, 32);")
    assert not missing(said(fixture, "spell"), '"open up now", 12);')
    assert not missing(said(fixture, "is_get"), '__equals(a1, "GET /ind", 8)')


def test_a_copy_that_may_overlap_keeps_its_order():
    source = """typedef long long __attribute__((vector_size(16), aligned(1))) lane;
    __attribute__((noinline)) void repeat(lane *to, lane *from) { to[0] = from[0]; to[1] = from[1]; }
    int main(int n, char **v) { repeat((void *)v[0], (void *)v[1]); }"""
    assert said(build_source(source, "elf-x86-64"), "repeat").count(", 16);") == 2


WINDOWS = """#include <windows.h>
#define KEPT __attribute__((noinline))
KEPT HANDLE start(char *line) {
    STARTUPINFOA si = {sizeof si}; PROCESS_INFORMATION pi;
    si.dwFlags = STARTF_USESHOWWINDOW;
    return CreateProcessA(0, line, 0, 0, 0, 0, 0, 0, &si, &pi) ? pi.hProcess : 0;
}
KEPT int once(HMODULE module) {
    HANDLE (WINAPI *make)(void *, BOOL, LPCWSTR) = (void *)GetProcAddress(module, "CreateMutexW");
    make(0, TRUE, L"demo");
    return GetLastError() == ERROR_ALREADY_EXISTS;
}
KEPT int watched(void) {
#ifdef _WIN64
    return ((char *)__readgsqword(0x60))[2];
#else
    return ((char *)__readfsdword(0x30))[2];
#endif
}
int main(int n, char **v) { return !start(v[0]) + once((HMODULE)v) + watched(); }"""


@pytest.mark.parametrize("target", ["pe-x86", "pe-x86-64"])
def test_the_system_types_and_names_what_it_is_given(target):
    fixture = build_source(WINDOWS, target)
    assert not missing(
        said(fixture, "start"),
        "STARTUPINFOA StartupInfo;", "StartupInfo.cb = sizeof(STARTUPINFOA);", "dwFlags = STARTF_USESHOWWINDOW;",
        "ProcessInformation.hProcess", "(LPSTR lpCommandLine)",
    )  # fmt: skip
    assert not missing(said(fixture, "once"), '(NULL, TRUE, L"demo");', "== ERROR_ALREADY_EXISTS")
    assert not missing(said(fixture, "watched"), "NtCurrentTeb()->ProcessEnvironmentBlock->BeingDebugged")


def test_a_variable_still_answers_to_its_plain_name(ask, fresh_home):
    path = build_source(WINDOWS, "pe-x86-64").unstripped
    edit = {"action": "rename", "target": "start", "variable": "a1", "value": "line"}
    assert ask("annotate", path, edits=[edit])["applied"] == 1
    assert "(LPSTR line)" in ask("decompile", path, target="start")["code"]


def test_a_compilers_exception_frame_is_left_out():
    code = decompile(stored((LAUNCHERS / "t32.exe").read_bytes()), 0x401EDF)
    assert code.check.verdict == "agrees"
    assert "ExceptionList" not in text_of(code) and "It has an exception frame" in text_of(code)


def test_one_that_is_made_by_hand_stays():
    source = """__attribute__((naked, noinline)) void by_hand(void) {
        __asm__("push 4(%esp); push %fs:0; mov %esp, %fs:0; call _main; pop %fs:0; pop %eax; ret");
    }
    int main(void) { by_hand(); }"""
    assert "NtCurrentTeb()->NtTib.ExceptionList = " in named_text(build_source(source, "pe-x86"), "by_hand")


def test_a_system_call_has_its_name_and_its_constants():
    source = """__attribute__((noinline)) long greet(void) {
        long done;
        __asm__ volatile("syscall" : "=a"(done) : "a"(2), "D"("/tmp/hello"), "S"(1) : "rcx", "r11", "memory");
        return done;
    }
    int main(void) { return greet(); }"""
    assert '__syscall(SYS_open, "/tmp/hello", O_WRONLY' in said(build_source(source, "elf-x86-64"), "greet")


def test_bytes_in_another_code_page_are_escapes():
    source = 'int puts(const char *); int main(void) { return puts("gr\\xfc\\xdf dich"); }'
    assert r'puts("gr\374\337 dich")' in said(build_source(source, "elf-x86-64"), "main")


def test_com(tmp_path):
    read = built(tmp_path, "x86_64-w64-mingw32-g++ -O2 {cases}/com_and_classes.cpp -o out.exe -lole32 -luuid")
    text = read("Link::run")
    assert not missing(
        text, "IShellLinkA *", "->lpVtbl->SetPath(", '->lpVtbl->Save(pIPersistFile, L"demo.lnk", 1)'
    )


GO = """package main
import "os"
type Pair struct { name string; next *Pair }
//go:noinline
func handle(command string, pair *Pair) (string, bool) {
    pair.next = pair
    switch command { case "whoami": return os.Getenv("USERNAME"), true; case "shutdown": os.Exit(3) }
    return "unknown", false
}
func main() { if text, ok := handle(os.Args[0], new(Pair)); ok { print(text) } }
"""


@pytest.mark.parametrize("processor", ["amd64", "arm64"])
def test_go(tmp_path, processor):
    (tmp_path / "main.go").write_text(GO)
    text = built(tmp_path, "go build -ldflags=-s -o out.exe main.go", GOARCH=processor)("main.handle")
    assert not missing(text, 'os.Getenv("USERNAME", 8)', "os.Exit(3)", '"whoami", 6)', '{"unknown", 7, 0}')
    assert not re.search("morestack|Barrier|in_", text)


def test_rust(tmp_path):
    read = built(tmp_path, "rustc -O -C panic=abort {cases}/slices.rs -o out.exe")
    assert not missing(read("pick"), '"alpha"', '"bravo-charlie"')
    assert not missing(read("user"), 'show("literal", 7)', "v1.second")


CATCHES = """#include <cstdlib>
struct Held { ~Held(); };
__attribute__((noinline)) Held::~Held() { srand(1); }
extern "C" __attribute__((noinline)) void risky(int x) { if (x > 1) throw x; if (x) throw 1.5; }
extern "C" __attribute__((noinline)) int guarded(int x, char *line) {
    try { Held held; risky(x); } catch (int code) { return code + 7; } catch (...) { return system(line); }
    return 0;
}
int main(int n, char **v) { return guarded(n, v[1]); }"""


@pytest.mark.parametrize("compiler", ["g++ -O2", "clang++ -O1", "x86_64-w64-mingw32-g++ -O2"])
def test_catch_blocks_follow_the_calls_that_may_throw(tmp_path, compiler):
    (tmp_path / "in.cpp").write_text(CATCHES)
    text = built(tmp_path, f"{compiler} in.cpp -o out.exe")("guarded")
    assert not missing(text, "__threw()", "__catch_number()", "system(", " + 7")
    assert text.index("risky(") < text.index("__threw()")


def test_an_except_block_follows_the_call_in_its_try(tmp_path):
    (tmp_path / "in.c").write_text("""int seen; int __C_specific_handler(void) { return 1; }
    __declspec(noinline) int risky(int *p) { return seen = *p; }
    __declspec(dllexport) int guarded(int *p) { __try { risky(p); } __except (1) { return 4242; } return seen; }""")
    flags = "--target=x86_64-pc-windows-msvc -O1 -shared -nostdlib -fuse-ld=lld -Wl,/noentry"
    assert not missing(built(tmp_path, f"clang {flags} in.c -o out.exe")("guarded"), "__threw()", "4242")


HINTED = r"""#include <stdio.h>
__attribute__((noinline)) int act(int what) { return putchar(what); }
__attribute__((noinline)) int greet(int n) { puts("\317\360\350\342\345\362"); return n == 6 ? act(6) + 6 : 0; }
int main(int n, char **v) { return greet(n); }"""


def test_a_code_page_and_an_enum_on_an_operand():
    fixture = build_source(HINTED, "elf-x86-64")
    program, addr = stored(fixture.path.read_bytes()), pseudocode(fixture, "greet").addr
    assert r'"\317\360\350\342\345\362"' in text_of(decompile(program, addr))
    assert 'puts("Привет")' in text_of(decompile(program, addr, TypeHints(code_page="cp1251")))
    code = [
        i for b in program.blocks(addr) for i in decode(program.memory, program.header.arch, b.start, b.end)
    ]
    at = next(i.addr for i in code if i.mnemonic == "cmp")
    enum = Enumeration((("READ", 2), ("WRITE", 4)))
    text = text_of(decompile(program, addr, TypeHints(operands={at: (6, enum)})))
    assert text.count("WRITE | READ") == 1
    assert re.search(r"[=!]= \(WRITE \| READ\)", text)


@pytest.mark.parametrize(
    ("raw", "wanted"),
    [
        ("?setstate@?$basic_ios@DU?$char_traits@D@std@@@std@@QAEXH_N@Z",
         "void __thiscall f(void *this, int, unsigned char)"),
        ("??6?$basic_ostream@DU?$char_traits@D@std@@@std@@QAEAAV01@P6AAAV01@AAV01@@Z@Z",
         "void *__thiscall f(void *this, void *)"),
        ("?getloc@ios_base@std@@QBE?AVlocale@2@XZ", "void *__thiscall f(void *this, void *result)"),
        ("?_Xlength_error@std@@YAXPBD@Z", "void __cdecl f(char *)"),
        ("?take@@YAXVlocale@std@@@Z", None),
        ("?cout@std@@3V?$basic_ostream@DU?$char_traits@D@std@@@1@A", None),
    ],
)  # fmt: skip
def test_a_decorated_name_gives_a_prototype(raw, wanted):
    found = decorated_prototype(raw)
    assert (found and declaration(found, "f")) == wanted


JUMPS_OVER = r"""__asm__(".globl _outer; .text; .p2align 4; _outer: push %ebp; mov %esp, %ebp; push $77;"
    "call _filter; jmp 1f; .globl _filter; _filter: mov $1, %eax; ret;"
    ".p2align 4; 1: mov -4(%ebp), %ecx; push %ecx; pop %eax; leave; ret");
int outer(void); int main(void) { return outer(); }"""


def test_a_function_goes_on_past_a_handler_in_its_middle():
    fixture = build_source(JUMPS_OVER, "pe-x86")
    assert len(stored(fixture.path.read_bytes()).blocks(fixture.symbols["outer"])) == 2
    assert "return 77;" in said(fixture, "outer")


def test_a_flag_that_is_set_in_one_byte_of_a_register_is_the_whole_result():
    source = r"""__asm__(".globl same; .type same, @function; same: push %rbx; call rand@PLT;"
    "test %eax, %eax; sete %dl; pop %rbx; mov %edx, %eax; ret");
    char same(void), (*volatile pointer)(void) = same; int main(void) { return pointer(); }"""
    assert "return rand() == 0;" in said(build_source(source, "elf-x86-64"), "same")


def test_a_thread_variable_on_macos_spares_the_callers_registers(tmp_path):
    (tmp_path / "in.c").write_text("__thread long own; long add(long *p, long n) { return own += *p + n; }")
    flags = "--target=arm64-apple-macos11 -O2 -shared -nostdlib -fuse-ld=lld -Wl,-undefined,dynamic_lookup"
    assert not missing(
        built(tmp_path, f"clang {flags} in.c -o out.exe")("_add"), "__thread_variable(", "*a1", "a2"
    )


def test_microsofts_arm64_code_with_its_fragments_cookies_and_guarded_calls():
    program = stored((LAUNCHERS / "t64-arm.exe").read_bytes())
    decompiler = Decompiler(program)
    small = [f.addr for f in program.functions() if f.parent is None and f.blocks and 8 < f.instructions < 40]
    found = {addr: decompiler.decompile(addr) for addr in small}
    assert len(found) > 100
    assert [hex(addr) for addr, code in found.items() if code.check.verdict == "differs"] == []
