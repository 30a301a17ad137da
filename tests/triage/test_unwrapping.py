"""transform, extract and child binaries."""

import base64
import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
import zlib
from functools import partial
from itertools import cycle

import cramjam
import pytest
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.fixtures import build
from tests.support import LAUNCHERS, pages, run

TEXT = (
    "The server is at update.example.net and the interval is sixty seconds, unless it is told otherwise. " * 3
)
KEY = bytes(range(16))


def xor(data, key):
    return bytes(a ^ b for a, b in zip(data, cycle(key)))


def aes(mode, data):
    padder, cipher = padding.PKCS7(128).padder(), Cipher(algorithms.AES(KEY), mode).encryptor()
    return cipher.update(data if isinstance(mode, modes.CTR) else padder.update(data) + padder.finalize())


@pytest.mark.parametrize(
    ("step", "encode"),
    [
        ("base64", lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")),
        ("xor:0x80ff", lambda data: xor(data, b"\x80\xff")),
        ("xor:a:b", lambda data: xor(data, b"a:b")),
        ("xor-search", lambda data: xor(data, b"\x9c")),
        ("xor-search", lambda data: xor(data, b"\x9c\x13\xe7\x55")),
        ("xor-search:update.example.net", lambda data: xor(data, KEY[3:14])),
        ("sub:7", lambda data: bytes(byte + 7 for byte in data)),
        (f"aes-ecb:0x{KEY.hex()}", partial(aes, modes.ECB())),
        (f"aes-cbc:0x{KEY.hex()}:sixteen byte iv!", partial(aes, modes.CBC(b"sixteen byte iv!"))),
        (f"aes-ctr:0x{KEY.hex()}:0x{KEY.hex()}", partial(aes, modes.CTR(KEY))),
        ("zlib", zlib.compress),
        ("gzip", gzip.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("bzip2", bz2.compress),
        ("xz", lzma.compress),
        ("lzma", partial(lzma.compress, format=lzma.FORMAT_ALONE)),
        *(
            (kind, lambda data, kind=kind: bytes(getattr(cramjam, kind).compress(data)))
            for kind in ("zstd", "lz4", "brotli")
        ),
    ],
)
def test_each_step_undoes_an_independent_encoder(ask, step, encode):
    assert ask("transform", data=encode(TEXT.encode()).hex(" "), steps=["hex", step])["text"] == TEXT


def test_rc4_test_vector_from_the_command_line():
    assert '"Plaintext"' in run("transform", "--data", "BBF316E8D940AF0AD3", "hex", "rc4:Key").stdout


@pytest.mark.parametrize(
    ("data", "steps", "code", "words"),
    [
        ("hello!", ["base64"], Code.BAD_DATA, r"Step 1 \(base64\)"),
        ("6869", ["hex", "zlib"], Code.BAD_DATA, r"Step 2 \(zlib\) failed on 2 bytes"),
        ("x", ["aes-cbc:short"], Code.BAD_DATA, "KEY:IV"),
        ("x", ["eval"], Code.BAD_ARGUMENT, "no step"),
        (bz2.compress(bytes(65 << 20)).hex(), ["hex", "bzip2"], Code.TOO_LARGE, "64 MB"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_data_names_its_step(ask, data, steps, code, words):
    with pytest.raises(BinloupeError, match=words) as caught:
        ask("transform", data=data, steps=steps)
    assert caught.value.code == code


def test_a_long_result_is_paged(ask):
    data = random.Random(1).randbytes(9000)
    found = pages(partial(ask, "transform", paged=True), data=data.hex(), steps=["hex"])
    assert len(found) > 1
    assert "".join(page["hex"] for page in found) == data.hex()


@pytest.fixture(scope="module")
def carrier(tmp_path_factory):
    inner = {
        target: build("sample", target).path.read_bytes()
        for target in ("pe-x86", "elf-arm64", "macho-x86-64")
    }
    archive, tape = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("../../escape.exe", inner["pe-x86"])
    with tarfile.open(fileobj=tape, mode="w") as taped:
        member = tarfile.TarInfo("notes.txt")
        member.size = len(TEXT)
        taped.addfile(member, io.BytesIO(TEXT.encode()))
    parts = [
        xor(inner["pe-x86"], b"k3y"),
        *inner.values(),
        gzip.compress(TEXT.encode()),
        archive.getvalue(),
        tape.getvalue(),
    ]
    path = tmp_path_factory.mktemp("carrier") / "carrier.exe"
    path.write_bytes((LAUNCHERS / "t64.exe").read_bytes() + b"MZ \x78\x9c \x1f\x8b\x08".join([*parts, b""]))
    return path, inner


def test_everything_embedded_is_found_whole_and_nothing_else(ask, carrier):
    path, inner = carrier
    items = [item for item in ask("extract", path)["items"] if item["kind"] != "resource"]
    assert [item["kind"] for item in items] == [
        "pe",
        "elf",
        "macho",
        "gzip",
        "zip",
        "zip member",
        "tar member",
        "overlay",
    ]
    contents = [ask("extract", path, item=item["item"]) for item in items]
    assert [bytes.fromhex(contents[n]["hex"]) for n in (0, 1, 2, 5)] == [*inner.values(), inner["pe-x86"]]
    assert contents[3]["text"] == contents[6]["text"] == TEXT
    assert {"embedded-program", "overlay"} <= {
        f["id"] for f in ask("triage", path, depth="quick")["findings"]
    }


def test_a_child_remembers_its_parent_and_stays_inside_the_policy(fresh_home, carrier, tmp_path):
    path, inner = carrier
    with Workspace(policy=PathPolicy.for_server([path.parent])) as workspace:
        ask = partial(support.ask, workspace)
        overlay = f"file:{(LAUNCHERS / 't64.exe').stat().st_size:#x}"
        child = ask(
            "transform", path, target=overlay, size=len(inner["pe-x86"]), steps=["xor-search"], open=True
        )
        assert b"k3y".hex() in child["notes"][0]
        assert ask("list_strings", child["child"], filter="sesame")["total"] == 1
        with pytest.raises(BinloupeError, match="--allow"):
            ask("extract", path, item=1, out=str(tmp_path / "outside"))
        with pytest.raises(BinloupeError, match="File exists"):
            ask("extract", path, item=1, out=str(path))
        assert ask("extract", path, item=1, out=str(path.parent / "first"))["path"] == str(
            path.parent / "first"
        )
        deepest = path
        with pytest.raises(BinloupeError, match="nest at most 8"):
            for depth in range(9):
                deepest = ask("transform", deepest, target="file:1", size=99 - depth, child_arch="x86")[
                    "child"
                ]
    origin = json.loads(run("triage", child["path"], "--depth", "quick", "--json").stdout)["origin"]
    assert (origin["parent"], origin["how"]) == (str(path), f"{overlay} | xor-search")
