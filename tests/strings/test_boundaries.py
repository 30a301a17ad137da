"""Where one string ends and the next begins."""

import os
import shutil
import subprocess

import pytest

from tests.fixtures import build_source

WORDS = ["amber lantern", "a copper kettle is on", "velvet", "walnut & winter", "naïve café", "seven77"]
GO = """package main
import "os"
var table = []string{"%s", "%s"}
//go:noinline
func show(text string) { os.Stdout.WriteString(text) }
//go:noinline
func speak() { show("%s"); show("%s"); show("%s"); show("%s") }
func main() { speak(); show(table[len(os.Args)]) }
"""
RUST = """static TABLE: [&str; 2] = ["%s", "%s"];
#[inline(never)] fn show(text: &str) { println!("the text is <{}> and no more", text); }
#[no_mangle] #[inline(never)] fn speak() { show("%s"); show("%s"); show("%s"); show("%s"); }
fn main() { speak(); show(TABLE[std::env::args().count()]); }
"""


def compiled(folder, name, source, command, **environment):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    (folder / name).write_text(source % tuple(WORDS), encoding="utf-8")
    subprocess.run([*command, "-o", "program", name], cwd=folder, env=os.environ | environment, check=True)
    return folder / "program"


def texts(ask, path, **arguments):
    return {row["text"] for row in ask("list_strings", path, **arguments)["strings"]}


@pytest.mark.parametrize(("system", "arch"), [("windows", "amd64"), ("linux", "arm64")])
def test_go_strings_end_where_their_lengths_say(ask, tmp_path, system, arch):
    path = compiled(tmp_path, "main.go", GO, ["go", "build", "-ldflags=-s -w"], GOOS=system, GOARCH=arch)
    assert texts(ask, path, function="main.speak") == set(WORDS[2:])
    assert texts(ask, path) >= set(WORDS)


def test_rust_strings_end_where_their_lengths_say(ask, tmp_path):
    path = compiled(tmp_path, "main.rs", RUST, ["rustc", "-O"])
    assert texts(ask, path, function="speak") == set(WORDS[2:])
    assert texts(ask, path) >= {*WORDS, "the text is <", "> and no more\n"}


def test_short_narrow_strings_side_by_side_are_not_utf_16(ask):
    source = r"""int puts(const char *);
        __attribute__((aligned(2))) const char narrow[] = "n\0" "4Tile\0\0\0" "r\0w\0a\0x\0\0\1";
        const unsigned short wide[] = u"wide one", chinese[] = u"打开文件", mixed[] = u"OK 完了 done";
        const void *all[] = {narrow, narrow + 2, narrow + 10, narrow + 12, narrow + 14, narrow + 16};
        int main(int n) { return puts(all[n]), puts((char *)wide), puts((char *)chinese), puts((char *)mixed); }"""
    path = build_source(source, "elf-x86-64", opt="-O0", flags=["-w"]).path
    found = {row["text"]: row["kind"] for row in ask("list_strings", path, referenced=True)["strings"]}
    assert found == {
        **dict.fromkeys(("n", "4Tile", "r", "w", "a", "x"), "ascii"),
        **dict.fromkeys(("wide one", "打开文件", "OK 完了 done"), "utf-16"),
    }
