"""The finer parts of each format, against other readers and against the tools that made them."""

import os
import shutil
import subprocess

import pefile
import pytest

from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from tests.fixtures import SOURCES, build, build_source
from tests.support import LAUNCHERS, needs, run

T64 = LAUNCHERS / "t64.exe"


def values(ask, path, part):
    return [(row["name"], row["value"]) for row in ask("inspect", path, part=part)[part]]


def test_pe_parts_match_pefile(ask):
    pe = pefile.PE(T64)
    leaves = [
        c.data.struct
        for a in pe.DIRECTORY_ENTRY_RESOURCE.entries
        for b in a.directory.entries
        for c in b.directory.entries
    ]
    resources = ask("inspect", T64, part="resources")["resources"]
    assert [(row["addr"], row["size"]) for row in resources] == [
        (hex(0x140000000 + d.OffsetToData), d.Size) for d in leaves
    ]
    table = {key.decode(): value.decode() for key, value in pe.FileInfo[0][0].StringTable[0].entries.items()}
    assert dict(values(ask, T64, "version")) == {"version": "1.1.0.14", **table}
    assert dict(values(ask, T64, "rich"))["hash"] == pe.get_rich_header_hash()
    assert dict(values(ask, T64, "debug"))["pdb"] == pe.DIRECTORY_ENTRY_DEBUG[
        0
    ].entry.PdbFileName.decode().rstrip("\0")
    assert 'level="asInvoker"' in values(ask, T64, "manifest")[0][1]
    cookie = pefile.PE(LAUNCHERS / "t32.exe").DIRECTORY_ENTRY_LOAD_CONFIG.struct.SecurityCookie
    assert dict(values(ask, LAUNCHERS / "t32.exe", "load_config"))["security_cookie"] == hex(cookie)
    assert values(ask, T64, "signature") == values(ask, T64, "overlay") == []


def test_a_part_of_another_format_is_unsupported_not_empty(ask, sample):
    with pytest.raises(BinloupeError, match="ELF file has no part rich") as caught:
        ask("inspect", sample.path, part="rich")
    assert caught.value.code == Code.UNSUPPORTED
    assert ("NEEDED", "libc.so.6") in values(ask, sample.path, "dynamic")


@needs("osslsigncode", "openssl")
def test_authenticode(ask, tmp_path):
    def tool(command):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)

    shutil.copy(T64, tmp_path / "plain.exe")
    tool("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=Root -keyout root.key -out root.pem")
    tool("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=Root -keyout fake.key -out fake.pem")
    tool(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=Maker -CA root.pem -CAkey root.key -keyout k -out c"
    )
    for root in ("root", "fake"):
        tool(f"osslsigncode sign -certs c -ac {root}.pem -key k -in plain.exe -out {root}.exe")
    found = dict(values(ask, tmp_path / "root.exe", "signature"))
    assert (found["verdict"][:6], found["signer"], found["trust"][:15]) == (
        "intact",
        "CN=Maker",
        "not established",
    )
    assert "self-signed" in found["chain"]
    assert dict(values(ask, tmp_path / "fake.exe", "signature"))["chain"].startswith("broken")
    assert values(ask, tmp_path / "root.exe", "overlay") == []
    (tmp_path / "changed.exe").write_bytes((tmp_path / "root.exe").read_bytes().replace(b"Fatal", b"Fetal"))
    finding = ask("triage", tmp_path / "changed.exe", depth="quick")["findings"][0]
    assert (finding["id"], "changed after" in finding["evidence"]) == ("broken-signature", True)


def test_macho_signature(ask, tmp_path):
    path = build("sample", "macho-arm64").unstripped
    assert dict(values(ask, path, "signature"))["verdict"].startswith("intact")
    assert ("LOAD_DYLIB", "/usr/lib/libSystem.B.dylib") in values(ask, path, "load_commands")
    (tmp_path / "changed").write_bytes(path.read_bytes().replace(b"sesame", b"sesamy"))
    assert dict(values(ask, tmp_path / "changed", "signature"))["verdict"].startswith("broken: 1 of")


@needs("gcc", "strip")
def test_dwarf_gives_names_and_prototypes(ask, tmp_path):
    path = tmp_path / "debug"
    subprocess.run(["gcc", "-g", "-O1", "-o", path, SOURCES / "sample.c"], check=True)
    subprocess.run(["strip", "--strip-all", "--keep-section=.debug_*", path], check=True)
    assert ask("inspect", path, part="headers")["headers"]["symbol_table"] == "stripped"
    code = ask("decompile", path, target="deposit")["code"]
    assert code.startswith("int deposit(struct account *account, int amount)")
    assert "account->owner" in code
    assert values(ask, path, "debug")[0][0].endswith("sample.c")


SHAPES = """struct Shape { virtual int area() { return 0; } virtual int sides() { return 1; } };
    struct Named { virtual const char *name() { return "n"; } };
    namespace geo { struct Square : Shape { int area() override { return 4; } }; }
    struct Tile : geo::Square, Named { virtual int colour() { return 2; } };
    Shape *volatile made; Shape a; geo::Square b; Tile c; Named d;
    int main() { made = &a; made = &b; made = &c; return made->area(); }"""


@needs("g++")
@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_itanium_classes(ask, tmp_path, linking):
    (tmp_path / "shapes.cpp").write_text(SHAPES)
    subprocess.run(["g++", "-s", linking, "-o", "shapes", "shapes.cpp"], cwd=tmp_path, check=True)
    found = dict(values(ask, tmp_path / "shapes", "classes"))
    assert found["Shape"].startswith("2 virtual functions")
    assert found["geo::Square"].startswith("derives from Shape; 2 virtual")
    assert found["Tile"].startswith("derives from geo::Square, Named; 3 virtual")


@pytest.mark.parametrize(("target", "triple"), [("pe-x86", "x86"), ("pe-x86-64", "x86_64")])
def test_microsoft_classes(ask, target, triple):
    source = SHAPES + 'void *table __asm__("\\01??_7type_info@@6B@");'
    flags = ["-target", f"{triple}-windows-msvc", "-nostdlib", "-nostdinc", "-x", "c++"]
    found = dict(values(ask, build_source(source, target, flags=flags).path, "classes"))
    assert found["Shape"].startswith("2 virtual functions")
    assert found["geo::Square"].startswith("derives from Shape; 2 virtual")
    assert found["Tile"].startswith("derives from geo::Square, Shape, Named; ")


@needs("mcs")
def test_dotnet(ask, tmp_path):
    (tmp_path / "a.cs").write_text("""namespace Demo { class Program {
        [System.Runtime.InteropServices.DllImport("user32.dll")] static extern int MessageBeep(int kind);
        static void Greet(int n) { if (n > 41) System.Console.WriteLine("Grüße, world"); }
        static void Main() { Greet(MessageBeep(0)); } } }""")
    subprocess.run(["mcs", "a.cs", "-resource:a.cs,source"], cwd=tmp_path, check=True)
    path = tmp_path / "a.exe"
    methods = [f["name"] for f in ask("list_functions", path)["functions"] if f["kind"] == "function"]
    assert methods == ["Demo.Program::.ctor", "Demo.Program::Greet", "Demo.Program::Main"]
    listing = ask("disassemble", path, target="Demo.Program::Greet")["code"]
    assert all(
        text in listing for text in ("ldc.i4.s 41", '"Grüße, world"', "call System.Console::WriteLine")
    )
    assert ask("list_strings", path, filter="world", referenced=True)["strings"][0]["used_by"] == [
        "Demo.Program::Greet"
    ]
    assert "call Demo.Program::Greet" in ask("disassemble", path, target="main")["code"]
    assert ("native_import", "user32.dll!MessageBeep") in values(ask, path, "runtime")
    (item,) = (item for item in ask("extract", path)["items"] if item["name"] == ".NET/source")
    assert ask("extract", path, item=item["item"])["text"] == (tmp_path / "a.cs").read_text()
    assert "Program.Greet(Program.MessageBeep(0));" in ask("decompile", path, target="main")["code"]


@needs("go")
def test_go(ask, tmp_path):
    (tmp_path / "go.mod").write_text("module example.com/tiny\n")
    (tmp_path / "main.go").write_text("package main\nfunc main() { println(1) }\n")
    subprocess.run(
        ["go", "build", "-ldflags=-s"],
        cwd=tmp_path,
        check=True,
        env={**os.environ, "GOFLAGS": "-buildvcs=false"},
    )
    version = subprocess.check_output(["go", "env", "GOVERSION"], text=True).strip()
    expected = {
        ("runtime", f"Go {version[2:]}"),
        ("main_package", "example.com/tiny"),
        ("package", "runtime"),
    }
    assert expected <= set(values(ask, tmp_path / "tiny", "runtime"))


@needs("rustc")
def test_rust(ask, tmp_path):
    (tmp_path / "a.rs").write_text("fn main() {}")
    subprocess.run(["rustc", "-Cstrip=symbols", "a.rs"], cwd=tmp_path, check=True)
    version = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    found = values(ask, tmp_path / "a", "runtime")
    assert found[0] == ("runtime", f"Rust {version}")
    assert any(name == "crate" and value.startswith("rustc-demangle") for name, value in found)


@pytest.mark.skipif(not extras.is_installed("flirt"), reason="needs the extra flirt")
def test_flirt_names_the_c_runtime_and_only_that(ask):
    for path in (T64, LAUNCHERS / "t32.exe"):
        library = {f["name"]: f["addr"] for f in ask("list_functions", path, kind="library")["functions"]}
        callers = {x["function"] for x in ask("xrefs", path, target="HeapFree")["xrefs"]}
        assert "free" in callers & set(library)
        own = {
            name
            for row in ask("list_strings", path, filter="launcher")["strings"]
            for name in row.get("used_by", [])
        }
        assert own
        assert not own & set(library)
        leads = ask("triage", path, depth="quick")["start_at"]
        assert not {lead["addr"] for lead in leads if lead["reason"].startswith("most")} & set(
            library.values()
        )


@pytest.mark.skipif(not extras.is_installed("flirt"), reason="needs the extra flirt")
def test_own_signatures(fresh_home, sample):
    source = build_source("int main(void) { return 0; }", "elf-x86-64")
    code = run("read", sample.path, hex(sample.symbols["checksum"]), "32", "--json").stdout.split('"hex":"')[
        1
    ][:64]
    (fresh_home / "data/signatures").mkdir(parents=True)
    (fresh_home / "data/signatures/own.pat").write_text(
        f"{code.upper()} 00 0000 0020 :0000 my_checksum\n---\n"
    )
    assert "my_checksum" in run("functions", sample.path, "--kind", "library").stdout
    assert "my_checksum" not in run("functions", source.path).stdout
