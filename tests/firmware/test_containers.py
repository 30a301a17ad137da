"""Every container gives the bytes that objcopy gives, however it was saved, and damage is named."""

import gzip
import random
import struct
import zlib

import pytest

from binloupe.formats.load import load
from binloupe.formats.memory_map import add_region
from binloupe.index.pipeline import load_with_advice
from binloupe.model.annotations import MappedRegion
from binloupe.model.errors import BinloupeError
from binloupe.model.image import Arch, LoadOptions
from tests.fixtures import build
from tests.support import LAUNCHERS, run

BASE = 0x8004000


def uf2(data):
    pieces = [data[at : at + 256] for at in range(0, len(data), 256)]
    fields = (
        (0x2000, BASE + 256 * n, len(piece), n, len(pieces), 0x57755A57, piece)
        for n, piece in enumerate(pieces)
    )
    return b"".join(struct.pack("<8I476sI", 0x0A324655, 0x9E5D5157, *each, 0x0AB16F30) for each in fields)


def dfu(body):
    data = body + struct.pack("<4H3sB", 0xFFFF, 0xDF11, 0x483, 0x11A, b"UFD", 16)
    return data + struct.pack("<I", zlib.crc32(data) ^ 0xFFFFFFFF)


def lpc(data):
    return b"\xda\xff\x01\0" + b"\xff" * 12 + dfu(data)


def dfuse(data):
    element = struct.pack("<II", BASE, len(data)) + data
    target = struct.pack("<6sBI255sII", b"Target", 0, 0, b"", len(element), 1) + element
    return dfu(struct.pack("<5sBIB", b"DfuSe", 1, 11 + len(target), 1) + target)


def record(kind, addr, data):
    body = bytes([len(data), *addr.to_bytes(2, "big"), kind, *data])
    return f":{body.hex()}{-sum(body) & 255:02x}\n".encode()


def assert_loads(data, firmware):
    image = load(data, LoadOptions())
    loaded = [(segment.start, bytes(content)) for segment, content in image.memory]
    assert loaded == [(BASE, firmware.path.read_bytes())]
    assert (image.header.arch, image.warnings) == ("thumb", [])
    assert [entry.addr for entry in image.entry_points] == [firmware.symbols["start"]]


@pytest.mark.parametrize("wrap", [bytes, uf2, dfu, lpc, dfuse])
def test_binary_forms(firmware, wrap):
    assert_loads(wrap(firmware.path.read_bytes()), firmware)


@pytest.mark.parametrize("form", [".ihex", ".srec"])
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.lower().encode("utf-8-sig"),
        lambda text: ("\n" + text.replace("\n", " \r\n\r\n") + "\x1a").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"; made by a linker\n{text}{text}".encode(),
    ],
)
def test_text_forms_as_users_save_them(firmware, form, save):
    assert_loads(save(firmware.path.with_suffix(form).read_text()), firmware)


@pytest.mark.parametrize("form", [".ihex", ".srec"])
def test_damage_names_its_line(firmware, form):
    lines = firmware.path.with_suffix(form).read_text().splitlines()
    good = lines[4]
    for line, complaint in (
        (good[:-2] + f"{int(good[-2:], 16) ^ 1:02X}", f"line 5 has the checksum .* give {good[-2:]}"),
        (good[:-4], "line 5 is not as long"),
        (good[:12] + "zz" + good[14:], "line 5 is not a record"),
    ):
        with pytest.raises(BinloupeError, match=complaint):
            load("\n".join([*lines[:4], line, *lines[5:]]).encode(), LoadOptions())
    assert "cut short" in load("\n".join(lines[:-1]).encode(), LoadOptions()).warnings[0]


def test_damage_to_the_binary_forms(firmware):
    data = firmware.path.read_bytes()
    assert "cut short" in load(uf2(data)[:-512], LoadOptions()).warnings[0]
    assert "checksum" in load(dfu(data)[:-1] + b"?", LoadOptions()).warnings[0]
    with pytest.raises(BinloupeError, match="block 1 has a wrong final"):
        load(uf2(data)[:1020] + bytes(4), LoadOptions())
    with pytest.raises(BinloupeError, match="runs past the end"):
        load(dfu(dfuse(data)[:-40]), LoadOptions())


def test_gaps_take_no_memory_and_conflicts_are_refused():
    low, high, end = (
        record(0, 0, b"\xc3"),
        record(4, 0, b"\xff\xf0") + record(0, 0, b"\xc3"),
        record(1, 0, b""),
    )
    image = load(low + high + end, LoadOptions(Arch.X86))
    assert [(s.start, s.size) for s in image.memory.segments] == [(0, 1), (0xFFF00000, 1)]
    with pytest.raises(BinloupeError, match="does not say what processor"):
        load(low + end, LoadOptions())
    with pytest.raises(BinloupeError, match="different bytes"):
        load(low + record(0, 0, b"\x90") + end, LoadOptions(Arch.X86))
    with pytest.raises(BinloupeError, match="separate runs"):
        load(b"".join(record(0, 2 * n, b"a") for n in range(5000)), LoadOptions(Arch.X86))


def test_a_big_endian_image_keeps_its_byte_order():
    image = load(record(0, 0, bytes.fromhex("03e00008")) + record(1, 0, b""), LoadOptions(Arch("mips")))
    add_region(image, 0x100, MappedRegion("copy", 4, "data", 0))
    assert image.memory.pointer(0) == image.memory.pointer(0x100) == 0x03E00008


def flat(path):
    image = load(path.read_bytes(), LoadOptions())
    spans = [(s.start - image.header.base, content) for s, content in image.memory][1:]
    data = bytearray(spans[-1][0] + len(spans[-1][1]))
    for at, content in spans:
        data[at : at + len(content)] = content
    return bytes(data), image.header


@pytest.mark.parametrize("name", ["t32.exe", "t64.exe", "t64-arm.exe"])
def test_a_program_without_its_headers_gets_its_own_processor_and_base_suggested(name):
    data, header = flat(LAUNCHERS / name)
    with pytest.raises(BinloupeError) as refusal:
        load_with_advice(data, LoadOptions())
    assert refusal.value.hint.startswith(f"Try arch {header.arch} and base {header.base:#x}: ")
    assert f"Try base {header.base:#x}" in load_with_advice(data, LoadOptions(header.arch)).warnings[0]


def test_data_gets_no_suggestion():
    squeezed = gzip.compress((LAUNCHERS / "t64.exe").read_bytes())[10:]
    for data in (random.Random(1).randbytes(300_000), squeezed, bytes(range(256)) * 300):
        with pytest.raises(BinloupeError, match="unknown kind") as refusal:
            load_with_advice(data, LoadOptions())
        assert "Try" not in refusal.value.hint


def test_load_options_are_remembered_by_content_until_forgotten(fresh_home, tmp_path):
    (first := tmp_path / "a.bin").write_bytes(bytes.fromhex("31c0c3"))
    assert run("functions", first, "--arch", "x86", "--base", "0x7000").returncode == 0
    moved = first.rename(tmp_path / "b.bin")
    assert "sub_7000" in run("functions", moved).stdout
    assert run("functions", moved, "--arch", "auto").returncode == run("functions", moved).returncode == 1


def test_a_program_that_was_once_read_as_raw_code_is_a_program_again(alone):
    path = str(build("sample", "elf-x86-64").path)
    assert alone("open_binary", path=path, arch="x86-64", base="0x1000")["format"] == "raw"
    assert alone("open_binary", path=path)["format"] == "elf"


def test_an_inferred_base_does_not_hide_annotations_made_at_zero(fresh_home, firmware):
    assert "0x8004" in run("functions", firmware.path, "--arch", "thumb").stdout
    assert run("rename", firmware.path, "0x50", "mine", "--arch", "thumb", "--base", "0").returncode == 0
    for options in (["--arch", "thumb"], []):
        assert "mine" in run("inspect", firmware.path, "annotations", *options).stdout
