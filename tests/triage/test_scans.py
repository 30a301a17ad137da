"""Constants, hashes and indicators, against programs that are known to hold them."""

import shutil
import subprocess
import zlib

import pefile
import pytest

from binloupe.analysis.triage.indicators import in_text
from binloupe.analysis.triage.scans.api_hashes import reverse_table
from binloupe.model import extras
from tests.fixtures import build_source
from tests.support import LAUNCHERS


def rows(ask, path, part):
    return ask("inspect", path, part=part)[part]


@pytest.mark.parametrize("target", ["pe-x86", "elf-arm64", "elf-mips", "elf-riscv64", "elf-ppc64le"])
def test_constants_in_code_and_in_data(ask, target):
    hashes = [zlib.crc32(name) for name in (b"VirtualAlloc", b"CreateRemoteThread", b"WinExec")]
    source = f"""volatile unsigned sink;
        const unsigned char box[] = {{0x63,0x7c,0x77,0x7b,0xf2,0x6b,0x6f,0xc5,0x30,0x01,0x67,0x2b,0xfe,0xd7,0xab,0x76,
            0xca,0x82,0xc9,0x7d,0xfa,0x59,0x47,0xf0,0xad,0xd4,0xa2,0xaf,0x9c,0xa4,0x72,0xc0}};
        const unsigned rounds[] = {{0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5}};
        const unsigned crc[] = {{0, 0x77073096, 0xee0e612c, 0x990951ba,
            0x076dc419, 0x706af48f, 0xe963a535, 0x9e6495a3}};
        int main(int n, char **v) {{
            sink = 0xd76aa478; sink = 0x242070db; sink = 0xf57c0faf; sink = 0x4787c62a;
            sink = {hashes[0]}u; sink = {hashes[1]}u; sink = {hashes[2]}u;
            sink = 0x9e3779b9;
            return box[n] + rounds[n] + crc[n]; }}"""
    fixture = build_source(source, target)
    found = {row["name"]: row["addr"] for row in rows(ask, fixture.path, "crypto")}
    assert set(found) == {"AES S-box", "SHA-2 round constants", "CRC-32 table", "MD5 round constants"}
    assert found["AES S-box"] == hex(fixture.symbols["box"])
    hashed = {row["name"] for row in rows(ask, fixture.path, "api_hashes")}
    assert hashed == {"VirtualAlloc", "CreateRemoteThread", "WinExec"}
    result = ask("triage", fixture.path, depth="quick")
    assert (result["findings"][0]["id"], result["findings"][0]["severity"]) == ("api-hashes", "high")


def test_widely_published_hashes():
    assert reverse_table()[0xEC0E4E8E] == ("ror13", "LoadLibraryA")
    assert reverse_table()[0x0726774C] == ("ror13 of module and name", "LoadLibraryA")
    assert reverse_table()[0xCF31BB1F] == ("djb2", "GetProcAddress")


def test_caves_and_entropy(ask):
    path = LAUNCHERS / "t64.exe"
    text = pefile.PE(path).sections[0]
    (cave,) = rows(ask, path, "caves")
    assert cave["size"] == text.SizeOfRawData - text.Misc_VirtualSize
    windows = rows(ask, path, "entropy")
    assert sum(window["size"] for window in windows) == path.stat().st_size
    assert float(windows[1]["value"]) == pytest.approx(
        text.entropy_H(path.read_bytes()[1024:2048]), abs=0.011
    )


@pytest.mark.skipif(
    not (extras.is_installed("hashes") and shutil.which("ssdeep")), reason="needs hashes and ssdeep"
)
def test_similarity_hashes(ask):
    path = LAUNCHERS / "t32.exe"
    found = {row["name"]: row["value"] for row in rows(ask, path, "hashes")}
    assert found["imphash"] == pefile.PE(path).get_imphash()
    assert f"\n{found['ssdeep']}," in subprocess.check_output(["ssdeep", path], text=True)
    assert found["tlsh"].startswith("T1")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "see https://c2.example.co.uk:8443/a?b=1.",
            {"url https://c2.example.co.uk:8443/a?b=1", "domain c2.example.co.uk"},
        ),
        ("http://203.0.113.9/x", {"url http://203.0.113.9/x", "ip 203.0.113.9"}),
        ("http://host.nosuchsuffix/", {"url http://host.nosuchsuffix/"}),
        ("update.example.net", {"domain update.example.net"}),
        ("5.6.7.8:4444", {"ip 5.6.7.8"}),
        ("to 192.168.1.20 or 2001:db8::1", {"ip 192.168.1.20", "ip 2001:db8::1"}),
        ("mail bob@example.org", {"email bob@example.org", "domain example.org"}),
        (
            r"Software\Microsoft\Windows\CurrentVersion\Run",
            {r"registry Software\Microsoft\Windows\CurrentVersion\Run"},
        ),
        (r"%APPDATA%\svc\run.exe", {r"path %APPDATA%\svc\run.exe"}),
        (r"Global\only-one", {r"mutex Global\only-one"}),
        ("cat /etc/shadow", {"path /etc/shadow"}),
        *(
            (harmless, set())
            for harmless in (
                *(
                    "1.1.0.14",
                    "version 12.31.4.7",
                    "1.2.840.113549.1",
                    "2.5.4.3",
                    "300.1.1.1",
                    "10.0.19041.1",
                    "12:30:45",
                ),
                *(
                    "format.cc",
                    "libc.so",
                    "main.go",
                    "setup.py",
                    "README.md",
                    "System.IO",
                    "user.name",
                    "log.info",
                ),
                *(
                    "java.net",
                    "runtime.org",
                    "http://%s/x",
                    "/home/ci/src/a.rs",
                    r"C:\b\x.pdb",
                ),
            )
        ),
    ],
)
def test_indicators(text, expected):
    assert {f"{kind} {value}" for kind, value in in_text(text)} == expected


def test_a_mutex_is_known_by_its_call(ask):
    source = """__declspec(dllimport) void *CreateMutexA(void *, int, const char *); int puts(const char *);
        int main(void) { puts("starting up"); return !CreateMutexA(0, 1, "just one of me"); }"""
    found = rows(ask, build_source(source, "pe-x86-64").path, "indicators")
    assert [(row["kind"], row["value"]) for row in found] == [("mutex", "just one of me")]
