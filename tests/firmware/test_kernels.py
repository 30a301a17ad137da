"""Kernel modules, and compressed kernels laid out as Linux's build lays them out."""

import bz2
import gzip
import hashlib
import lzma
import struct
import subprocess
import sys

import cramjam
import pytest

from tests.support import LAUNCHERS

MODULE = """
#define INFO(name, text) static const char name[] __attribute__((section(".modinfo"), used, aligned(1))) = text;
INFO(a, "license=GPL") INFO(b, "parm=speed:How fast (a=b)") INFO(c, "depends=usbcore,crc16") INFO(d, "name=probe")
INFO(e, "vermagic=6.1.0 SMP ")
struct operations { void *owner; int (*seek)(int), (*open)(int); };
int enrol(const struct operations *), no_seek(int);
static int probe_open(int n) { return n + 4; }
static const struct operations probe_fops = {0, no_seek, probe_open};
__attribute__((section(".init.text"))) int init_module(void) { return enrol(&probe_fops); }
__attribute__((section(".exit.text"))) void cleanup_module(void) { enrol(0); }
"""
PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=0),
    "zstd": lambda data: bytes(cramjam.zstd.compress(data)),
    "lz4": lambda data: (
        b"\x02\x21\x4c\x18"
        + struct.pack("<I", len(block := bytes(cramjam.lz4.compress_block(data, store_size=False))))
        + block
    ),
}


def test_a_module_shows_its_entry_points_fields_and_operations(ask, tmp_path):
    (tmp_path / "a.c").write_text(MODULE)
    clang = [sys.executable, "-m", "ziglang", "clang", "--target=x86_64-linux-gnu", "-O2", "-fno-pic"]
    subprocess.run([*clang, "-c", "a.c", "-o", path := tmp_path / "a.ko"], cwd=tmp_path, check=True)

    def rows(part, *fields):
        return [tuple(row[field] for field in fields) for row in ask("inspect", path, part=part)[part]]

    assert rows("entry_points", "kind", "name") == [("init", "init_module"), ("fini", "cleanup_module")]
    assert rows("modinfo", "name", "value")[:2] == [("license", "GPL"), ("parm", "speed:How fast (a=b)")]
    assert rows("libraries", "name") == [("usbcore",), ("crc16",)]
    assert rows("operations", "name", "value") == [
        ("probe_fops+0x8", "no_seek (imported)"),
        ("probe_fops+0x10", "probe_open"),
    ]


@pytest.mark.parametrize(("kind", "method"), [*(("bzImage", method) for method in PACKERS), ("zImage", "xz")])
def test_extract_unpacks_a_kernel(kind, method, ask, tmp_path):
    kernel, head = (LAUNCHERS / "t64.exe").read_bytes(), bytearray(0x640)
    if kind == "bzImage":
        head[0x1F1], head[0x202:0x206], head[0x248] = 2, b"HdrS", 0x40
    else:
        # The unpacker's own code has the magic numbers that it looks for.
        head[0x24:0x28], head[0x100:0x106] = b"\x18\x28\x6f\x01", b"\xfd7zXZ\0"
    (path := tmp_path / "vmlinuz").write_bytes(
        head + PACKERS[method](kernel) + struct.pack("<I", len(kernel)) + b"end"
    )
    (item,) = ask("extract", path)["items"]
    assert (item["kind"], item["note"].split(",")[0]) == ("kernel", method)
    assert ask("extract", path, item=1)["sha256"] == hashlib.sha256(kernel).hexdigest()
