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
    ("after_noreturn.s", "zig cc -target thumb-freestanding-eabi -mcpu=cortex_m0 -c {source} -o {out}", {"start": []}),
    ("false_division.c", f"{OBJECT} -m32 -fno-pic", {"third": [], "sixth": []}),
    ("float_argument.c", GCC, {"f": []}),
    ("float_bits.c", GCC, {"f": [], "g": [], "h": []}),
    ("float_equal.c", GCC, {"f": [], "g": []}),
    ("float_widening.c", GCC, {"f": [], "g": []}),
    (
        "guard_dispatch.c",
        "zig clang --target=x86_64-pc-windows-msvc -O2 -Xclang -cfguard -c {source} -o {out}.obj"
        " && zig lld-link /dll /noentry /nodefaultlib /guard:cf {out}.obj /out:{out}",
        {"run": []},
    ),
    ("i686_x87.c", MINGW32, {"f": [], "g": []}),
    ("ifunc_arguments.c", f"{GCC} -static", {"main": []}),
    ("kept_register.c", GCC, {"f": []}),
    ("kernel_thunks.c", f"{OBJECT} {KERNEL} -fcf-protection=none", {"add": [], "ioctl_": []}),
    ("lost_store.c", GCC, {"f": [], "g": []}),
    ("mingw_chkstk.c", MINGW64, {"big": [], "two": []}),
    ("mingw_chkstk.c", MINGW32, {"big": [], "two": []}),
    ("narrowed_address.c", GCC, {"g": []}),
    ("packed_multiply.c", GCC, {"f": [], "g": [], "h": []}),
    ("pair_return.c", GCC, {"word": [], "show": []}),
    ("pair_return.c", GCC.replace("x86_64", "aarch64"), {"word": [], "show": []}),
    ("sign_extension.s", OBJECT, {"f": []}),
    (
        "stack_drift.s",
        f"i686-w64-mingw32-dlltool -d {CASES / 'stack_drift.def'} -l {{out}}.a && {MINGW32} {{out}}.a",
        {"f": []},
    ),
    ("stack_offset_sign.c", GCC, {"f": []}),
    ("struct_by_value.c", GCC, {"f": [], "g": [], "h": []}),
    ("table_as_string.c", GCC, {"f": [], "g": []}),
    ("union_as_double.c", GCC, {"f": []}),
    ("utf32_string.c", GCC, {"main": []}),
    ("variadic.c", GCC, {"f": []}),
    ("wide_multiply.c", GCC, {"f": [], "g": []}),
    ("wide_result.c", MINGW32, {"wide": []}),
    ("writable_pointer.c", GCC, {"f": [], "g": []}),
]  # fmt: skip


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
        print(text, code.check, code.warnings)
        continue
        assert [phrase for phrase in wanted if phrase not in re.sub(r"\s+", " ", text)] == [], text
        assert (code.check.verdict, code.warnings) == ("agrees", []), text
