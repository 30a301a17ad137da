"""Stages that are decoded into memory, and code that finds Windows's functions by itself."""

import subprocess

import lief
import pytest

from tests.fixtures import build_source
from tests.support import LAUNCHERS, needs

RESOLVER = """
#include <windows.h>
#include <winternl.h>
#include <stdio.h>
static unsigned hash(const char *t) { unsigned h = 0; while (*t) h = (h >> 13 | h << 19) + *t++; return h; }
static void *find(unsigned wanted) {
    LIST_ENTRY *head = &NtCurrentTeb()->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
    for (LIST_ENTRY *link = head->Flink; link != head; link = link->Flink) {
        char *base = CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks)->DllBase;
        IMAGE_NT_HEADERS *nt = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
        DWORD at = nt->OptionalHeader.DataDirectory[0].VirtualAddress;
        IMAGE_EXPORT_DIRECTORY *e = (void *)(base + at);
        for (DWORD n = 0; at && n < e->NumberOfNames; n++)
            if (hash(base + ((DWORD *)(base + e->AddressOfNames))[n]) == wanted)
                return base + ((DWORD *)(base + e->AddressOfFunctions))[((WORD *)(base + e->AddressOfNameOrdinals))[n]];
    }
    return 0;
}
static const unsigned char packed[] = {@BYTES@};
__attribute__((noinline, used)) unsigned char *stage(int key) {
    __typeof__(VirtualAlloc) *allocate = find(hash("VirtualAlloc"));
    unsigned char *room = allocate(0, sizeof packed + 64, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    for (unsigned n = 0; n < sizeof packed; n++) room[n] = ((volatile unsigned char *)packed)[n] ^ key;
    return room;
}
int main(void) {
    LIST_ENTRY *third = NtCurrentTeb()->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList.Flink->Flink->Flink;
    UNICODE_STRING *name = &CONTAINING_RECORD(third, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks)->FullDllName;
    puts(!memcmp(name->Buffer + name->Length / 2 - 12, L"KERNEL32", 16) ? "third" : "");
    ((__typeof__(LoadLibraryA) *)find(hash("LoadLibraryA")))("user32");
    ((__typeof__(MessageBoxA) *)find(hash("MessageBoxA")))(0, "found", "", 0);
    return stage(0x5a) == 0;
}
"""


def loader(target, payload):
    text = RESOLVER.replace("@BYTES@", ",".join(str(byte ^ 0x5A) for byte in payload))
    return build_source(text, target, flags=["-w"]).unstripped


@pytest.mark.parametrize(
    ("target", "modes"),
    [("pe-x86", {"run": "", "windows": ""}), ("pe-x86-64", {"sites": "stage", "unpack": ""})],
)
def test_a_resolver_walks_the_peb_and_its_stage_is_offered_in_every_mode(ask, target, modes, tmp_path):
    payload = (LAUNCHERS / "t32.exe").read_bytes()
    path = loader(target, payload)
    assert ask("emulate", path)["output"].split() == ["third", "found"]
    for mode, function in modes.items():
        (offer,) = ask("emulate", path, mode=mode, target=function)["programs"]
        assert (offer["kind"], offer["size"]) == ("pe", len(payload))
        found = ask("emulate", path, mode=mode, target=function, dump=offer["addr"], out=str(tmp_path / mode))
        assert (tmp_path / mode).read_bytes() == payload
        assert ask("inspect", found["child"], part="imports")["total"] > 50


def test_code_opens_at_its_own_address_and_a_missing_region_is_a_warning(ask):
    path = loader("pe-x86", b"\xb8\x2a\x00\x00\x00\xc3")
    found = ask("emulate", path, target="stage", args=["0x5a"], dump="result:6")
    assert "return 42;" in ask("decompile", found["child"], target=found["result"])["code"]
    assert (
        "Nothing was dumped" in ask("emulate", path, target="stage", args=["0"], dump="0x10")["warnings"][0]
    )


@pytest.mark.parametrize(("target", "arch"), [("pe-x86", "x86"), ("pe-x86-64", "x86-64")])
def test_raw_code_that_walks_the_peb_runs_as_on_windows(ask, target, arch, tmp_path):
    path = loader(target, b"second stage")
    pe, (stage,) = lief.PE.parse(path), ask("list_functions", path, filter="stage")["functions"]
    image = bytearray(pe.optional_header.sizeof_image)
    for section in pe.sections:
        image[section.virtual_address : section.virtual_address + len(section.content)] = section.content
    (raw := tmp_path / "raw").write_bytes(image)
    binary = ask("open_binary", path=str(raw), arch=arch, base=hex(pe.imagebase))["binary"]
    ask("emulate", binary, target=stage["addr"], args=["0x5a"], dump="result:12", out=str(tmp_path / "stage"))
    assert (tmp_path / "stage").read_bytes() == b"second stage"


MAP = """#include <cstdio>
#include <map>
int main() {
    std::map<int, int> counts;
    unsigned state = 7;
    for (int n = 0; n < 300; n++) {
        state = state * 1103515245 + 12345;
        if (state >> 29) counts[state >> 8 & 63]++; else counts.erase(state >> 8 & 63);
    }
    for (auto &pair : counts) std::printf("%d:%d ", pair.first, pair.second);
    for (auto at = counts.rbegin(); at != counts.rend(); ++at) std::printf("%d ", at->first);
}"""


@needs("g++")
def test_a_map_gives_what_it_gives_natively(ask, tmp_path):
    (tmp_path / "map.cpp").write_text(MAP)
    subprocess.run(["g++", "-O1", "map.cpp", "-o", "map"], cwd=tmp_path, check=True)
    assert ask("emulate", tmp_path / "map")["output"] == subprocess.check_output(
        [tmp_path / "map"], text=True
    )
