"""Whole programs and shellcode on Speakeasy."""

import shutil

import pefile
import pytest

from tests.fixtures import build_source

pytest.importorskip("speakeasy")

SOURCE = r"""#include <windows.h>
int main(void) {
    char text[8] = {0};
    DWORD count;
    HANDLE file = CreateFileA("neighbour.cfg", GENERIC_READ, 0, 0, OPEN_EXISTING, 0, 0);
    if (file != INVALID_HANDLE_VALUE) ReadFile(file, text, 7, &count, 0), OutputDebugStringA(text);
    CreateMutexA(0, 0, "only one of me");
    while (GetCurrentProcessId() == 1) {}
    ExitProcess(IsDebuggerPresent() ? 5 : 3);
}"""
# It finds kernel32 and its exports by itself, as code with no loader must.
SHELLCODE = r"""typedef unsigned long long word;
int main(void) { return 0; }
__attribute__((section(".shell"))) void shell(void) {
    word *process; __asm__("mov %%gs:0x60, %0" : "=r"(process));
    for (word *module = (word *)((word *)process[3])[2]; module[6]; module = (word *)module[0]) {
        char *base = (char *)module[6];
        unsigned at = *(unsigned *)(base + *(int *)(base + 0x3c) + 0x88), *exports = (unsigned *)(base + at);
        for (unsigned n = 0; at && n < exports[6]; n++)
            if (*(word *)(base + ((unsigned *)(base + exports[8]))[n]) == 0x636578456e6957) {
                volatile word command = 0x64617065746f6e;
                unsigned place = ((unsigned *)(base + exports[7]))[((unsigned short *)(base + exports[9]))[n]];
                ((int (*)(void *, int))(base + place))((void *)&command, 1);
                return;
            }
    }
}"""


def test_a_program_leaves_a_trace_and_sees_no_real_file(ask, tmp_path):
    program = build_source(SOURCE, "pe-x86", name="traced")
    path = shutil.copy(program.path, tmp_path)
    (tmp_path / "neighbour.cfg").write_text("private")
    found = ask("emulate", path, mode="windows")
    calls = {row["name"]: row for row in found["calls"]}
    assert (found["stop"], found["result"]) == ("exited", "3")
    assert '"only one of me"' in calls["CreateMutexA"]["args"][2]
    assert 0 < int(calls["CreateMutexA"]["source"], 16) - program.symbols["main"] < 200
    assert "CreateFileA" in calls
    assert "ReadFile" not in calls
    assert ask("emulate", path, mode="windows", hook=["IsDebuggerPresent=1"])["result"] == "5"
    stuck = ask("emulate", path, mode="windows", hook=["GetCurrentProcessId=1"], time_limit=0.3)
    assert (stuck["status"], stuck["stop"]) == ("partial", "budget")


def test_shellcode_is_traced_at_the_addresses_that_it_was_opened_at(ask, tmp_path):
    path = build_source(SHELLCODE, "pe-x86-64", name="shell", opt="-O1", flags=["-Wl,/include:shell"]).path
    (section,) = (s for s in pefile.PE(str(path)).sections if s.Name.startswith(b".shell"))
    (tmp_path / "code").write_bytes(section.get_data())
    binary = ask("open_binary", path=str(tmp_path / "code"), arch="x86-64", base="0x5000")["binary"]
    found = ask("emulate", binary, mode="windows")
    (call,) = found["calls"]
    assert (found["stop"], call["name"], int(call["source"], 16) >> 8) == ("returned", "WinExec", 0x50)
    assert '"notepad"' in call["args"][0]
