import hashlib
import html
import json
import random
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pefile
import pytest
from markdown_it import MarkdownIt

from tests.fixtures import build, build_source
from tests.support import LAUNCHERS, run

ORDINARY = [
    *(LAUNCHERS / name for name in ("t32.exe", "t64.exe", "t64-arm.exe")),
    *filter(None, [shutil.which("ls")]),
]
NOISE = ",".join(map(str, random.Random(1).randbytes(60_000)))


@pytest.mark.parametrize("path", ORDINARY, ids=str)
def test_ordinary_programs_raise_no_alarm(ask, path):
    result = ask("triage", path, paged=True)
    assert not result["packed"]
    assert [finding for finding in result["findings"] if finding["severity"] != "info"] == []
    assert not {"1.1.0.14", "format.cc"} & {indicator["value"] for indicator in result["indicators"]}
    assert result["start_at"][0]["reason"] == "main function" or sys.platform != "linux"
    assert len(json.dumps(result, separators=(",", ":"))) < 8000


def test_identity_and_entropy_match_pefile(ask):
    data = (LAUNCHERS / "t32.exe").read_bytes()
    result, pe = ask("triage", LAUNCHERS / "t32.exe"), pefile.PE(data=data)
    for algorithm in ("md5", "sha1", "sha256"):
        assert result[algorithm] == hashlib.new(algorithm, data).hexdigest()
    for row, section in zip(result["sections"], pe.sections, strict=True):
        assert row["entropy"] == pytest.approx(
            section.entropy_H(section.get_data()[: row["file_size"]]), abs=0.011
        )
    assert {row["library"]: row["count"] for row in result["imports"]} == {
        module.dll.decode(): len(module.imports) for module in pe.DIRECTORY_ENTRY_IMPORT
    }
    assert result["mitigations"]["aslr"] == pe.OPTIONAL_HEADER.IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE


@pytest.mark.parametrize(("flags", "packed"), [(["-Wl,/section:.load,erw"], True), ([], False)])
def test_noise_is_packing_only_with_a_place_to_run(ask, flags, packed):
    source = f"""__attribute__((section(".load"))) unsigned char payload[] = {{{NOISE}}};
        int main(int argc, char **argv) {{ for (int i = 0; i < sizeof payload; i++) payload[i] ^= argc; }}"""
    result = ask("triage", build_source(source, "pe-x86-64", flags=flags).path)
    assert result["packed"] == packed
    assert '".load" holds 60,000 bytes' in result["findings"][0]["evidence"]


def test_mitigations_follow_the_link_flags(ask):
    source = "int main(void) { return 0; }"
    hard, soft = (
        ask("triage", build_source(source, "elf-x86-64", flags=[flags]).path)["mitigations"]
        for flags in ("-Wl,-z,now,-z,relro", "-Wl,-z,lazy,-z,norelro")
    )
    assert (hard["relro"], hard["bind_now"], soft["relro"], soft["bind_now"]) == (True, True, False, False)


def test_many_indicators_are_cut_to_a_page_and_say_so(ask):
    urls = [f"https://host{n}.example/{n}" for n in range(500)]
    source = f"""const char *urls[] = {{{", ".join(map(json.dumps, urls))}}};
        int main(int n, char **v) {{ return *urls[n]; }}"""
    path = build_source(source, "elf-x86-64").path
    assert {row["value"] for row in ask("triage", path)["indicators"]} == set(urls)
    page = ask("triage", path, paged=True)
    assert f"{len(page['indicators'])} of 500 indicators" in " ".join(page["more"])
    assert len(json.dumps(page, separators=(",", ":"))) < 8000


def test_a_payload_that_is_unpacked_into_fresh_memory(ask):
    source = f"""#include <sys/mman.h>
        const unsigned char payload[] = {{{NOISE}}};
        int main(int argc, char **argv) {{
            unsigned char *code = mmap(0, sizeof payload, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int i = 0; i < sizeof payload; i++) code[i] = payload[i] ^ argc;
            return mprotect(code, sizeof payload, PROT_EXEC); }}"""
    result = ask("triage", build_source(source, "elf-x86-64").path, depth="quick")
    assert result["packed"]
    assert "mprotect is imported" in result["findings"][0]["evidence"]
    assert "It is packed" in result["summary"]


@pytest.mark.parametrize(("user", "packed"), [("main", True), ("elsewhere", False)])
def test_mmap_counts_only_in_the_function_that_uses_the_noise(ask, user, packed):
    uses = {"main": "0", "elsewhere": "0", user: "payload[argc]"}
    source = f"""void *mmap(void *, long, int, int, int, long);
        const unsigned char payload[] = {{{NOISE}}};
        int elsewhere(int argc) {{ return {uses["elsewhere"]}; }}
        int main(int argc, char **argv) {{ mmap("a name", 0, 7, 0, 0, {uses["main"]}); return elsewhere(argc); }}"""
    assert (
        ask("triage", build_source(source, "elf-x86-64", opt="-O0").path, depth="quick")["packed"] == packed
    )


def test_decoded_strings_give_a_finding_and_indicators(ask):
    pytest.importorskip("unicorn")
    url = "https://updates.example.com/list"
    source = f"""int puts(const char *);
        volatile unsigned char secret[] = {{{",".join(str(byte ^ 0xA7) for byte in url.encode() + bytes(1))}}};
        int main(void) {{
            char text[sizeof secret];
            for (int i = 0; i < sizeof secret; i++) text[i] = secret[i] ^ 0xA7;
            return puts(text); }}"""
    fixture = build_source(source, "elf-x86-64", opt="-O1")
    result = ask("triage", fixture.path, paged=True, depth="full")
    first = result["findings"][0]
    assert (first["id"], first["severity"]) == ("hidden-strings", "medium")
    assert url in first["evidence"]
    assert 0 <= int(first["addr"], 16) - fixture.symbols["main"] < 400
    assert url in [indicator["value"] for indicator in result["indicators"]]
    assert ask("triage", fixture.path, paged=True, depth="quick")["indicators"] == []


@pytest.mark.skipif(not shutil.which("upx"), reason="needs upx")
def test_upx(ask, tmp_path):
    subprocess.run(["upx", "-qq", "-o", tmp_path / "packed.exe", LAUNCHERS / "t64.exe"], check=True)
    result = ask("triage", tmp_path / "packed.exe", depth="quick")
    assert result["packed"]
    assert "UPX" in result["findings"][0]["evidence"]


def test_one_failed_scan_leaves_the_rest(ask, tmp_path):
    data = bytearray(build("sample", "macho-arm64").path.read_bytes())
    start = data.index(bytes.fromhex("fade0cc0"))
    data[start + 16 : start + 20] = b"\x7f" * 4
    (tmp_path / "odd").write_bytes(data)
    result = ask("triage", tmp_path / "odd", depth="quick")
    assert (result["status"], len(result["warnings"])) == ("partial", 1)
    assert "signature" in result["warnings"][0]
    assert result["start_at"][0]["name"] == "main"


def test_markdown_and_html_show_a_files_text_as_text(tmp_path):
    planted = "<img src=x onerror=alert(1)>|[a](b)"
    source = f"""__attribute__((section("{planted}"))) int noise[999] = {{1}};
        int main(int n, char **v) {{ return noise[n]; }}"""
    path = build_source(source, "elf-x86-64").path
    assert run("triage", path, "--depth", "quick", "--out", tmp_path / "report.html").returncode == 0
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *(name for name, _ in attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert planted in texts
    assert {"svg", "polygon", "rect"} <= tags
    assert not tags & {"img", "script", "link", "src", "href", "onerror"}
    rendered = MarkdownIt("js-default", {"html": True}).render(
        run("triage", path, "--depth", "quick", "--format", "markdown").stdout
    )
    assert f"<td>{html.escape(planted)}</td>" in rendered
