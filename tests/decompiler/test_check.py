"""The check notices false C, says where, and its verdict reaches the user."""

import platform
import shutil
import subprocess

import pytest

from binloupe.decompiler import decompile as driver
from binloupe.decompiler.decompile import Decompiler
from binloupe.model.errors import BinloupeError, Code
from binloupe.types.c_types import TypeHints
from tests.decompiler.planting import planted
from tests.decompiler.support import stored
from tests.fixtures import TARGETS, build, build_source

needs_gcc = pytest.mark.skipif(
    not shutil.which("gcc") or platform.machine() != "x86_64", reason="needs gcc for x86-64"
)
FUNCTIONS = ("main", "dispatch", "check_password", "deposit", "shout", "fibonacci")


@pytest.mark.parametrize("target", TARGETS)
def test_it_agrees_with_true_c_and_catches_planted_faults(target):
    fixture = build("sample", target)
    decompiler = Decompiler(stored(fixture.path.read_bytes()))
    attempts = [decompiler.attempt(fixture.symbols[name], TypeHints()) for name in FUNCTIONS]
    assert {attempt.outcome.verdict for attempt in attempts} == {"agrees"}
    assert min(attempt.outcome.reached for attempt in attempts) >= 0.75
    caught = [is_caught for attempt in attempts for is_caught in planted(attempt, 6, seed=1)]
    assert len(caught) > 20
    assert sum(caught) >= 0.85 * len(caught)


def raw(ask, tmp_path, code, **request):
    (path := tmp_path / "code.bin").write_bytes(bytes.fromhex(code))
    binary = ask("open_binary", None, path=str(path), arch="x86-64", base="0x400000")["binary"]
    return ask("decompile", binary, target="0x400000", **request)


def test_a_difference_makes_the_answer_partial_and_names_the_line(ask, tmp_path):
    # The carry flag comes from the caller: adc edi, 0; mov eax, edi; ret
    found = raw(ask, tmp_path, "83d700 89f8 c3")
    assert (found["status"], found["functions"][0]["check"]) == ("partial", "differs")
    number = int(found["warnings"][0].split("line ")[1].split()[0])
    assert "return" in found["code"].splitlines()[number - 1]


def test_a_register_that_is_no_argument_is_a_warning(ask, tmp_path):
    found = raw(ask, tmp_path, "8d4301 c3")  # lea eax, [rbx + 1]; ret
    assert found["status"] == "partial"
    assert "`in_rbx`" in found["warnings"][0]


def test_a_function_that_does_nothing_that_can_be_seen_is_untested(ask, tmp_path):
    assert raw(ask, tmp_path, "ebfe")["functions"][0]["check"] == "untested"


def test_a_function_past_the_limit_is_refused(sample, monkeypatch):
    monkeypatch.setattr(driver, "LARGEST", 10)
    with pytest.raises(BinloupeError, match="the limit is 10") as caught:
        Decompiler(stored(sample.path.read_bytes())).decompile(sample.symbols["main"])
    assert caught.value.code == Code.TOO_LARGE


def test_each_pass_can_be_dumped(sample, caplog):
    caplog.set_level("DEBUG", "binloupe")
    Decompiler(stored(sample.path.read_bytes())).decompile(sample.symbols["fibonacci"])
    assert {"== after construct", "== after promote_slots"} <= {
        message.splitlines()[0] for message in caplog.messages
    }


FRAMED = """#include <stdio.h>
#include <string.h>
int total;
__attribute__((noinline)) int measure(const char *name, int n) {
    char text[40];
    snprintf(text, sizeof text, "%s=%d", name, n);
    return total += strlen(text) + text[1];
}
int main(int argc, char **argv) { return measure(*argv, argc); }
"""


@needs_gcc
def test_a_standalone_file_links_under_its_names(ask, tmp_path):
    found = ask("decompile", build_source(FRAMED, "elf-x86-64").unstripped, target="measure", standalone=True)
    (tmp_path / "measure.c").write_text(found["code"], encoding="utf-8")
    (tmp_path / "main.c").write_text(
        'int total = 5, measure(); int main() { return measure("abc", 1234); }', encoding="utf-8"
    )
    subprocess.run(["gcc", "-w", "measure.c", "main.c", "-o", "program"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "program"]).returncode == 5 + len("abc=1234") + ord("b")


@needs_gcc
def test_a_standalone_shift_by_the_whole_width_leaves_nothing(ask, tmp_path):
    # mov ecx, edx; mov eax, edi; shld eax, esi, cl; ret
    (tmp_path / "shift.c").write_text(
        raw(ask, tmp_path, "89d1 89f8 0fa5f0 c3", standalone=True)["code"], encoding="utf-8"
    )
    main = "int sub_400000(); int main() { return sub_400000(8, -1, 0) + sub_400000(1, -1, 1); }"
    (tmp_path / "main.c").write_text(main, encoding="utf-8")
    subprocess.run(["gcc", "-w", "shift.c", "main.c", "-o", "program"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "program"]).returncode == 8 + 3


def test_a_call_through_a_variable_takes_what_its_first_target_does(ask):
    source = """int add(int a, int b, int c) { return a + b * c; }
    int (*chosen)(int, int, int) = add;
    int via(int *p, int b, int c) { return chosen(*p, b, c) + 1; }
    int blind(int (**p)(void *, int), int b) { return (*p)(p, b) + 1; }
    void *keep[] = {via, blind};
    int main(int argc, char **argv) { chosen = keep[argc]; return chosen(1, 2, 3); }"""
    path = build_source(source, "elf-x86-64").unstripped
    assert "chosen(*a1, a2, a3)" in ask("decompile", path, target="via")["code"]
    assert "may also get arguments" in ask("decompile", path, target="blind")["warnings"][0]
