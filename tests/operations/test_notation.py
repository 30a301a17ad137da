"""Numbers, bytes and addresses as people and other tools write them."""

import json

import pefile
import pytest
from Crypto.Cipher import AES, ARC4

from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.load_options import load_options
from tests.support import LAUNCHERS, run

T64 = LAUNCHERS / "t64.exe"
START, DATA = 0x140001000, 0x140014000


def refusal(work, *arguments, **options):
    with pytest.raises(BinloupeError) as caught:
        work(*arguments, **options)
    return caught.value.code, str(caught.value)


@pytest.fixture
def where(ask):
    return lambda target, path=T64: int(ask("read_memory", path, target=target, size=1)["addr"], 16)


@pytest.mark.parametrize(
    ("target", "addr"),
    [
        *(
            (form, START)
            for form in (".text:140001000", ".text:0000000140001000", "ram:140001000", "140001000h")
        ),
        *(
            (form, START)
            for form in ("00000001`40001000", "0x00000001`40001000", "FUN_140001000", "t64+0x1000")
        ),
        *((form, START) for form in ("fcn.140001000", "*0x140001000", "140001000:", ".text:sub_140001000")),
        *(
            (f"{prefix}_140014000", DATA)
            for prefix in ("DAT", "dword", "cs:qword", "off", "unk", "PTR_s_Name")
        ),
        *((f"sub_140001000{offset}", START + 16) for offset in ("+10h", " + 0x10", "+0n16", "+0x1_0")),
        ("<sub_140001000+0x1f>", START + 31),
        ("FUN_140001000+1f", START + 31),
        ("sub_140001010-8", START + 8),
        ("file:400h", START),
    ],
)
def test_addresses_as_other_tools_print_them(where, target, addr):
    assert where(target) == addr


def test_imports_by_their_module(where):
    entries = (entry for module in pefile.PE(str(T64)).DIRECTORY_ENTRY_IMPORT for entry in module.imports)
    (slot,) = (entry.address for entry in entries if entry.name == b"CreateFileW")
    for module in (
        "kernel32!",
        "KERNEL32.dll!",
        "KERNELBASE!",
        "kernel32.",
        "KERNEL32.DLL::",
        "__imp_",
        "t64!_imp_",
    ):
        assert where(f"{module}CreateFileW") == slot, module
    for wrong in ("os.CreateFileW", "kernel32!entry", "strr:140001000"):
        assert refusal(where, wrong)[0] == Code.UNKNOWN_TARGET


def test_ghidras_names_in_a_file_that_it_moves(where, sample):
    main, path = sample.symbols["main"], sample.path
    assert where(f"FUN_{main + 0x100000:08x}", path) == where(f"FUN_{main:08x}", path) == main
    assert where("strcmp@plt", path) == where("sym.imp.strcmp", path) == where("strcmp", path)


@pytest.mark.parametrize(
    ("target", "readings"), [("sub_140001000+20", ("0x20", "0x14")), ("file:1024", ("0x1024", "0x400"))]
)
def test_an_offset_in_bare_digits_is_refused_with_both_readings(where, target, readings):
    code, message = refusal(where, target)
    assert code == Code.AMBIGUOUS and all(reading in message for reading in readings)


def test_a_base_address():
    for text in ("0x08000000", "08000000h", "134217728", "0x0800_0000"):
        assert load_options("thumb", text).base == 0x0800_0000
    assert [load_options("x86", text).base for text in ("0", "7c00", "4096")] == [0, 0x7C00, 4096]
    for text in ("08000000", "8000000"):
        code, message = refusal(load_options, "thumb", text)
        assert code == Code.AMBIGUOUS and "0x8000000" in message and "0x7a1200" in message


def test_a_size_is_decimal_unless_it_is_marked(ask):
    for size in ("16", "0x10", "10h"):
        assert ask("read_memory", T64, target="entry", size=size)["size"] == 16
        assert json.loads(run("read", T64, "entry", size, "--json").stdout)["size"] == 16
    assert "0x10 if it is hex, or 0xa" in run("read", T64, "entry", "010").stderr


KEY = bytes.fromhex("9a1f22b3c4d5e6f708192a3b4c5d6e7f")
PLAIN = b"sixteen letters!"


@pytest.mark.parametrize(
    ("step", "sealed"),
    [
        *(
            (f"rc4:{form}", ARC4.new(KEY).encrypt(PLAIN))
            for form in (f"hex:{KEY.hex(' ')}", f"0x{KEY.hex()}")
        ),
        ("rc4:str:deadbeef", ARC4.new(b"deadbeef").encrypt(PLAIN)),
        ("xor:hex:\\x20", bytes(byte ^ 32 for byte in PLAIN)),
        (
            f"aes-ctr:hex:{KEY.hex()}:hex:{KEY.hex()}",
            AES.new(KEY, AES.MODE_CTR, nonce=b"", initial_value=KEY).encrypt(PLAIN),
        ),
        # Eight bytes are no key for AES, so these digits can only be text.
        ("aes-ecb:0123456789abcdef", AES.new(b"0123456789abcdef", AES.MODE_ECB).encrypt(PLAIN)),
        ("sub:10h", bytes(byte + 16 for byte in PLAIN)),
    ],
)
def test_a_key_is_written_as_emulate_takes_bytes(ask, step, sealed):
    assert ask("transform", data=sealed.hex(), steps=["hex", step])["text"] == PLAIN.decode()


@pytest.mark.parametrize(
    ("step", "readings"),
    [
        ("rc4:deadbeef", ("hex:deadbeef", "str:deadbeef")),
        (f"aes-ecb:{KEY.hex()}", (f"hex:{KEY.hex()}", f"str:{KEY.hex()}")),
        ("xor:42", ("0x42", "0x2a", "str:42")),
    ],
)
def test_a_key_that_could_be_hex_or_text_is_refused(ask, step, readings):
    code, message = refusal(ask, "transform", data=PLAIN.decode(), steps=[step])
    assert code == Code.AMBIGUOUS and all(reading in message for reading in readings)
