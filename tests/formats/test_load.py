"""The image of each format, against the link map, pyelftools and pefile."""

import hashlib
import io
import shutil
import struct
import subprocess

import pefile
import pytest
from elftools.elf.elffile import ELFFile

from binloupe.formats.load import load
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, LoadOptions
from tests.fixtures import TARGETS, build, build_source
from tests.support import LAUNCHERS, run


def image_of(path, **options):
    return load(path.read_bytes(), LoadOptions(**options))


def fat(*slices):
    header, body = struct.pack(">II", 0xCAFEBABE, len(slices)), b""
    for data in slices:
        header += struct.pack(">5I", *struct.unpack_from("<II", data, 4), 0x4000 + len(body), len(data), 14)
        body += data + bytes(-len(data) % 0x4000)
    return header.ljust(0x4000, b"\0") + body


@pytest.mark.parametrize("target", TARGETS)
def test_every_format_gives_the_same_picture(target):
    fixture = build("sample", target)
    image, truth = image_of(fixture.path), fixture.symbols
    memory = image.memory
    assert f"{image.header.format}-{image.header.arch}".replace("thumb", "arm") == target.replace(
        "thumb", "arm"
    )
    assert image.warnings == []
    assert {"strcmp", "puts", "exit"} <= {entry.name for entry in image.imports if entry.addr}
    assert memory.read(truth["greeting"], 18) == "Grüße aus Köln\0".encode()
    assert fixture.path.read_bytes()[memory.file_offset(truth["greeting"]) :].startswith("Grüße".encode())
    assert memory.address_of_offset(memory.file_offset(truth["main"])) == truth["main"]
    assert memory.segment_at(truth["main"]).executable
    table = [
        memory.pointer(truth["operations"] + n * memory.pointer_size) & ~int(target == "elf-thumb")
        for n in range(3)
    ]
    assert table == [truth["add"], truth["subtract"], truth["multiply"]]
    if not target.startswith("pe"):
        assert truth["set_up"] in [entry.addr for entry in image.entry_points if entry.kind == "init"]


@pytest.mark.parametrize("target", [target for target in TARGETS if not target.startswith("pe")])
def test_symbols(target):
    fixture = build("sample", target)
    found = {symbol.name: symbol for symbol in image_of(fixture.unstripped).symbols}
    for name, kind in [("main", "function"), ("dispatch", "function"), ("counter", "data")]:
        assert (found[name].addr, found[name].kind) == (fixture.symbols[name], kind)
    assert found["main"].thumb == (target == "elf-thumb")


def test_elf_sections_and_slots_match_pyelftools(sample):
    image = image_of(sample.path)
    elf = ELFFile(io.BytesIO(sample.path.read_bytes()))
    expected = [(s.name, s["sh_addr"], s["sh_size"]) for s in elf.iter_sections() if s["sh_size"]]
    assert [(s.name, s.start, s.size) for s in image.sections] == expected
    symbols = elf.get_section_by_name(".dynsym")
    slots = {
        (entry["r_offset"], symbols.get_symbol(entry["r_info_sym"]).name)
        for table in (".rela.dyn", ".rela.plt")
        for entry in elf.get_section_by_name(table).iter_relocations()
        if entry["r_info_sym"]
    }
    assert {(entry.addr, entry.name) for entry in image.imports if entry.addr} == slots


@pytest.mark.parametrize("name", ["t32.exe", "t64.exe", "t64-arm.exe"])
def test_real_pe_matches_pefile(name):
    image, pe = image_of(LAUNCHERS / name), pefile.PE(data=(LAUNCHERS / name).read_bytes())
    base = pe.OPTIONAL_HEADER.ImageBase
    expected = [
        (i.address, i.name.decode(), d.dll.decode()) for d in pe.DIRECTORY_ENTRY_IMPORT for i in d.imports
    ]
    assert [(entry.addr, entry.name, entry.library) for entry in image.imports] == expected
    assert set(image.pointers) == {
        base + e.rva for b in pe.DIRECTORY_ENTRY_BASERELOC for e in b.entries if e.type
    }
    assert image.entry_points[0].addr == base + pe.OPTIONAL_HEADER.AddressOfEntryPoint
    for section in pe.sections:
        assert image.memory.read(base + section.VirtualAddress, 64) == section.get_data()[:64]


@pytest.mark.parametrize("target", ["pe-x86", "pe-x86-64"])
def test_pe_exports_and_tls_callbacks(target):
    source = """
        __declspec(dllexport) int exported_value = 5;
        __declspec(dllexport) int exported_function(void) { return exported_value; }
        void early(void) { exported_value++; }
        void (*callbacks[])(void) = {early, 0};
        unsigned tls_index;
        const struct { void *start, *end, *index, *callbacks; unsigned fill, flags; } _tls_used
            __attribute__((used)) = {0, 0, &tls_index, callbacks, 0, 0};
        int main(void) { return 0; }"""
    fixture = build_source(source, target)
    image = image_of(fixture.path)
    assert [e.addr for e in image.entry_points if e.kind == "tls"] == [fixture.symbols["early"]]
    assert {e.name: e.addr for e in image.exports} == {
        n: fixture.symbols[n] for n in ("exported_function", "exported_value")
    }
    assert {s.name: s.kind for s in image.symbols} == {
        "exported_function": "function",
        "exported_value": "data",
    }


def test_fat_macho_gives_the_chosen_slice():
    intel, arm = (build("sample", target) for target in ("macho-x86-64", "macho-arm64"))
    data = fat(arm.path.read_bytes(), intel.path.read_bytes())
    for wanted, fixture, arch in [(None, intel, Arch.X86_64), (Arch.ARM64, arm, Arch.ARM64)]:
        image = load(data, LoadOptions(wanted))
        assert (image.header.arch, image.header.slices) == (arch, ["arm64", "x86-64"])
        assert image.entry_points[0].addr == fixture.symbols["main"]
        assert data[image.memory.file_offset(fixture.symbols["greeting"]) :].startswith("Grüße".encode())
    with pytest.raises(BinloupeError, match=r"no x86 slice.*arm64, x86-64"):
        load(data, LoadOptions(Arch.X86))


@pytest.mark.parametrize("order", [1, -1])
def test_two_slices_for_one_processor_are_two_programs(order, ask, tmp_path):
    plain, other = build("sample", "macho-arm64"), build("arithmetic", "macho-arm64")
    signing = bytearray(other.path.read_bytes())
    signing[8:12] = struct.pack("<I", 0x8000_0002)
    (path := tmp_path / "fat").write_bytes(fat(*[plain.path.read_bytes(), bytes(signing)][::order]))
    opened = {arch: ask("open_binary", path=str(path), arch=arch) for arch in ("arm64", "arm64e", "")}
    assert opened[""]["slices"] == ["arm64", "arm64e"][::order]
    assert opened[""]["binary"] == opened["arm64"]["binary"] != opened["arm64e"]["binary"]
    for arch, fixture in (("arm64", plain), ("arm64e", other)):
        assert opened[arch]["main"] == hex(fixture.symbols["main"])
        commands = ask("inspect", opened[arch]["binary"], part="load_commands")["total"]
        assert commands == ask("inspect", fixture.path, part="load_commands")["total"]
    # Annotations are stored under the id, and the first slice's has always been its processor's.
    first = hashlib.sha256(f"{hashlib.sha256(path.read_bytes()).hexdigest()}+arm64".encode()).hexdigest()
    assert opened[opened[""]["slices"][0]]["binary"] == first[:12]


@pytest.mark.skipif(not shutil.which("objcopy"), reason="needs objcopy")
@pytest.mark.parametrize("target", ["elf-x86-64", "pe-x86-64"])
def test_a_file_of_debug_information_says_so(target, tmp_path):
    command = ["objcopy", "--only-keep-debug", build("sample", target).unstripped, tmp_path / "debug"]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this objcopy does not know the format")
    assert "only debug information" in run("functions", tmp_path / "debug").stderr


def test_raw_code_and_its_mistakes(sample):
    image = load(b"\x90\xc3", LoadOptions(Arch.X86, 0x1000))
    assert (image.header.format, image.memory.read(0x1000, 9), image.warnings) == ("raw", b"\x90\xc3", [])
    assert "placed at 0" in load(b"\xc3", LoadOptions(Arch.X86)).warnings[0]
    for data, options, words in [
        (b"\x90\xc3", LoadOptions(Arch.X86, 0xFFFFFFFF), "does not fit"),
        (b"\x90\xc3", LoadOptions(None, 0x1000), "give arch"),
        (sample.path.read_bytes(), LoadOptions(None, 0x1000), "only for raw code"),
        (sample.path.read_bytes(), LoadOptions(Arch.ARM64), "holds x86-64 code"),
    ]:
        with pytest.raises(BinloupeError, match=words):
            load(data, options)


@pytest.mark.parametrize(
    ("target", "offset", "machine", "name"),
    [
        ("pe-x86", None, b"\x66\x01", "R4000"),
        ("macho-arm64", 4, b"\x12\0\0\1", "POWERPC64"),
    ],
)
def test_unsupported_processor(target, offset, machine, name):
    data = bytearray(build("sample", target).path.read_bytes())
    offset = offset or data.index(b"PE\0\0") + 4
    data[offset : offset + len(machine)] = machine
    with pytest.raises(BinloupeError, match=name) as caught:
        load(bytes(data), LoadOptions())
    assert caught.value.code == Code.UNSUPPORTED
