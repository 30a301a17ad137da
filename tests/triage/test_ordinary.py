"""What runtimes and compilers put into every program is not reported, and what a program hides is."""

import os
import shutil
import subprocess

import pytest

from tests.fixtures.loader import build_loader
from tests.support import LAUNCHERS, run

URL = "https://update.example.org/gate"
GO = """package main
import ("fmt"; "os")
var sealed = []byte{%s}
var fallback = "https://backup.example.net/x"
//go:noinline
func open(b []byte) string { o := make([]byte, len(b)); for i := range b { o[i] = b[i] ^ 0x5a }; return string(o) }
func main() { fmt.Println(open(sealed)); if len(os.Args) > 3 { fmt.Println(fallback) } }
"""
ECHOES = r"""
#include <stdio.h>
#define APART __attribute__((noinline))
APART void reverse(char *to, const char *from) {
    int n = 0;
    while (from[n]) n++;
    for (int i = 0; i < n; i++) to[i] = from[n - 1 - i];
    to[n] = 0;
}
APART char *append(char *to, const char *from) { while ((*to = *from++)) to++; return to; }
int main(int count, char **words) {
    char text[80];
    /* A null pointer leads to the file's own header, in a program that is linked at zero. */
    if (count > 2) { reverse(text, (char *)words[1] ? (char *)0x2a8 : (char *)0x270); puts(text); }
    append(append(append(text, "/tmp"), "/tar."), "XXXX"); puts(text);
    reverse(text, "nedrag terces eht ni"); puts(text);
}
"""


def compiled(folder, name, source, *command, **environment):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    (folder / name).write_text(source)
    subprocess.run([*command, "-o", "made", name], cwd=folder, env=os.environ | environment, check=True)
    return next(folder.glob("made*"))


def test_an_empty_mingw_program_can_do_nothing(ask, tmp_path):
    report = ask("triage", compiled(tmp_path, "e.c", "int main() {}", "x86_64-w64-mingw32-gcc", "-s"))
    assert report["capabilities"] == report["indicators"] == []


@pytest.mark.parametrize(("system", "arch"), [("windows", "amd64"), ("linux", "arm64")])
def test_a_go_program_shows_its_own_addresses_and_not_the_runtimes(ask, tmp_path, system, arch):
    source = GO % ",".join(str(byte ^ 0x5A) for byte in URL.encode())
    report = ask("triage", compiled(tmp_path, "m.go", source, "go", "build", GOOS=system, GOARCH=arch))
    assert [(row["value"], row["source"]) for row in report["indicators"]] == [
        (URL, "hidden"),
        ("update.example.org", "hidden"),
        ("https://backup.example.net/x", "code"),
        ("backup.example.net", "code"),
    ]
    assert report["capabilities"] == []


def test_copies_and_echoes_of_the_header_are_not_decoded(ask, tmp_path):
    def decoded(source):
        path = compiled(tmp_path, "e.c", source, "gcc", "-O1", "-pie", "-fPIE")
        rows = ask("list_strings", path, only="hidden")["strings"]
        return path, [row["text"] for row in rows if row["kind"] == "decoded"]

    interpreter = decoded(ECHOES)[0].read_bytes().index(b"/lib")
    assert decoded(ECHOES.replace("0x2a8", hex(interpreter)))[1] == ["in the secret garden"]


def test_rules_see_hidden_strings_and_resolved_calls(ask, tmp_path):
    (tmp_path / "r.yml").write_text(
        """rule:
  meta: {name: say the address, scopes: {static: function, dynamic: unsupported}}
  features:
    - and:
      - api: OutputDebugString
      - substring: update.example.org
"""
    )
    found = ask("capabilities", build_loader(URL).path, rules=str(tmp_path))["capabilities"]
    assert [row["name"] for row in found] == ["say the address"]


def test_the_report_says_what_the_program_is_and_is_short():
    brief, whole = (run("triage", LAUNCHERS / "t64.exe", *more).stdout for more in ((), ("--all",)))
    assert 'calls itself "Simple Launcher Executable", version "1.1.0.14"' in brief.splitlines()[0]
    assert len(brief.splitlines()) <= 60
    assert "Sections:" in whole and "Sections:" not in brief
