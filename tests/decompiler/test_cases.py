"""Small programs, each with something that is easy to decompile falsely, and what has to be said of them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.decompiler.support import decompile, stored, text_of

CASES = Path(__file__).parent / "cases"
GCC = "x86_64-linux-gnu-gcc -O2 {source} -lm -o {out}"
OBJECT = "x86_64-linux-gnu-gcc -O2 -c {source} -o {out}"
MINGW32, MINGW64 = (f"{name}-w64-mingw32-gcc -O2 {{source}} -o {{out}}.exe" for name in ("i686", "x86_64"))
KERNEL = "-pg -mfentry -fno-pic -mcmodel=kernel -mfunction-return=thunk-extern -mindirect-branch=thunk-extern"

EXPECTED = [
    (
        "after_noreturn.s",
        "zig cc -target thumb-freestanding-eabi -mcpu=cortex_m0 -c {source} -o {out}",
        {"start": ["= 0;", "0x20000000", "0x20000100"]},
    ),
    ("false_division.c", f"{OBJECT} -m32 -fno-pic", {"third": ["* 3LL) >> 32"], "sixth": ["* 6LL) >> 32"]}),
    ("float_argument.c", GCC, {"f": ["float f(int a1, float a2)", "a1 * a2 + 0.5f"]}),
    (
        "float_bits.c",
        GCC,
        {
            "f": ["__bit_cast(long long, a1 + 1.0) >> 52"],
            "g": ["double v1 = get(a1);", "sqrt(v1) + 1.0"],
            "h": ["return -a1;"],
        },
    ),
    ("float_equal.c", GCC, {"f": ["if (a1 != a2) return 7;"], "g": ["return a1 == a2;"]}),
    ("float_widening.c", GCC, {"f": ["*v1 = (double)"], "g": ["void g(float *a1, double *a2)"]}),
    (
        "guard_dispatch.c",
        "zig clang --target=x86_64-pc-windows-msvc -O2 -Xclang -cfguard -c {source} -o {out}.obj"
        " && zig lld-link /dll /noentry /nodefaultlib /guard:cf {out}.obj /out:{out}",
        {"run": ["a1->field_8(a1, a2 + 1)", "a1->field_0(7)"]},
    ),
    (
        "i686_x87.c",
        MINGW32,
        {
            "f": ["(double a1, int a2)", "(long double)0.5 * a1"],
            "g": ["long long g(long long a1, long long a2) { return a1 * a2; }"],
        },
    ),
    ("ifunc_arguments.c", f"{GCC} -static", {"main": ["(var_58, *argv)", "strspn(var_58, argv[1])"]}),
    ("kept_register.c", GCC, {"f": ["(a3 + 1) * leaf(a1, a2)"]}),
    (
        "kernel_thunks.c",
        f"{OBJECT} {KERNEL} -fcf-protection=none",
        {"add": ["return a2 * 3 + a1;"], "ioctl_": ["return -22;", "return -14;", "(*a1)(a3) + 1"]},
    ),
    ("lost_store.c", GCC, {"f": ["var_18 = a1;"], "g": ["var_18 = a1;"]}),
    (
        "mingw_chkstk.c",
        MINGW64,
        {"big": ['9000, "%s:%d", a1, a2)', "[1] + a2"], "two": ["alloca(", ", a1);"]},
    ),
    (
        "mingw_chkstk.c",
        MINGW32,
        {"big": ['9000, "%s:%d", a1, a2)', "[1] + a2"], "two": ["alloca(", ", a1);"]},
    ),
    ("narrowed_address.c", GCC, {"g": ["!= &bytes + a1"]}),
    ("packed_multiply.c", GCC, {"f": ["double"], "g": ["float"], "h": ["-= "]}),
    ("pair_return.c", GCC, {"word": ['strcspn(a1, " ")}'], "show": ["1, v1.second, stdout)"]}),
    (
        "pair_return.c",
        GCC.replace("x86_64", "aarch64"),
        {"word": ['strcspn(a1, " ")}'], "show": ["1, v1.second, stdout)"]},
    ),
    ("sign_extension.s", OBJECT, {"f": ["(short)(a2 + 200) + 1000"]}),
    (
        "stack_drift.s",
        f"i686-w64-mingw32-dlltool -d {CASES / 'stack_drift.def'} -l {{out}}.a && {MINGW32} {{out}}.a",
        {"f": ["f(int a1, int a2, int a3)", "use(a2);", "(v1, a3);", "done(a2);"]},
    ),
    ("stack_offset_sign.c", GCC, {"f": ["var_28 + 2)", "var_28 + 30)"]}),
    (
        "struct_by_value.c",
        GCC,
        {
            "f": ["{a1 + a2, a1 - a2}"],
            "g": ["f(a1, 3)", "v1.first * v1.second"],
            "h": ["a1.first - a1.second"],
        },
    ),
    ("table_as_string.c", GCC, {"f": ["at(&order, a1)"], "g": ["= &order;"]}),
    ("union_as_double.c", GCC, {"f": ["__bit_cast(unsigned long long, a1->field_0) =="]}),
    ("utf32_string.c", GCC, {"main": ['wprintf(L"Opening the garden gate %d\\n", argc)']}),
    ("variadic.c", GCC, {"f": ["char *format, ...)", "va_start(var_d0, format);"]}),
    ("wide_multiply.c", GCC, {"f": ["a1 % 65521"], "g": ["((unsigned __int128)a1 * a2) >> 64"]}),
    ("wide_result.c", MINGW32, {"wide": ["long long wide(", "+ 5) << 32"]}),
    ("writable_pointer.c", GCC, {"f": ["(a1);"], "g": ["= g_"]}),
]


def built(source, recipe, folder):
    for command in recipe.format(source=CASES / source, out=folder / "case").split(" && "):
        tool, *arguments = command.split()
        if tool != "zig" and not shutil.which(tool):
            pytest.skip(f"needs {tool}")
        start = [sys.executable, "-m", "ziglang"] if tool == "zig" else [tool]
        subprocess.run([*start, *arguments], check=True, capture_output=True)
    return stored(next(path for path in (folder / "case", folder / "case.exe") if path.exists()).read_bytes())


@pytest.mark.parametrize(("source", "recipe", "phrases"), EXPECTED, ids=[case[0] for case in EXPECTED])
def test_what_is_said_is_true(source, recipe, phrases, tmp_path):
    program = built(source, recipe, tmp_path)
    for name, wanted in phrases.items():
        code = decompile(program, (program.named(name) or program.named(f"_{name}"))[0].addr)
        text = text_of(code)
        assert [phrase for phrase in wanted if phrase not in re.sub(r"\s+", " ", text)] == [], text
        assert (code.check.verdict, code.warnings) == ("agrees", []), text
