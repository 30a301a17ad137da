"""A chain of decoding steps, each written as `name:argument:argument`."""

import base64
import re
import struct
from collections.abc import Callable, Container
from functools import partial
from typing import Any

from binloupe.analysis.transforms import decompression
from binloupe.analysis.transforms.xor import likely_keys, xor
from binloupe.formats.demangling import full_name
from binloupe.model.containers import LARGEST
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.notation import TEXT, hex_bytes, key_bytes, number, readings
from binloupe.model.text import quoted, shorten

Notes = list[str]


def _bytes(argument: str, sizes: Container[int] = range(1, 1 << 32)) -> bytes:
    if not (key := key_bytes(argument, sizes)):
        raise ValueError("a key is missing")
    return key


def _xor(data: bytes, key: str, notes: Notes) -> bytes:
    if re.fullmatch("[0-9]{1,3}", key) and int(key) < 256:
        numbers = " or ".join(f"{byte:#04x}" for byte in readings(key) if byte < 256)
        hint = f"Write {numbers} for a byte, or {TEXT}{key} for the text."
        raise BinloupeError(Code.AMBIGUOUS, f"The key {key} could be a number or text.", hint)
    return xor(data, _bytes(key))


def _hex(data: bytes, _: str, notes: Notes) -> bytes:
    return hex_bytes(data.decode("latin-1").strip("\0"))


def _base64(data: bytes, alphabet: str, notes: Notes) -> bytes:
    standard = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    table = bytes.maketrans(alphabet.encode(), standard) if alphabet else bytes.maketrans(b"-_", b"+/")
    digits = b"".join(data.rstrip(b"\0").split()).translate(table).rstrip(b"=")
    return base64.b64decode(digits + b"=" * (-len(digits) % 4), validate=True)


def _search(data: bytes, known: str, notes: Notes) -> bytes:
    keys = likely_keys(data, _bytes(known, ()) if known else b"")
    if not keys:
        raise ValueError("no key of up to 32 bytes, and 4 shorter than the known text, gives that text")
    notes.append(f"The likeliest XOR key is 0x{keys[0].hex()}.")
    notes += [
        f"0x{key.hex()} would give {quoted(xor(data[:32], key).decode('latin-1'))}" for key in keys[1:4]
    ]
    return xor(data, keys[0])


def _rc4(data: bytes, key: str, notes: Notes) -> bytes:
    from Crypto.Cipher import ARC4

    return ARC4.new(_bytes(key)).decrypt(data)


def _aes(mode: str, data: bytes, arguments: str, notes: Notes) -> bytes:
    from Crypto.Cipher import AES
    from Crypto.Util.Padding import unpad

    parts = re.fullmatch("((?:hex:|str:)?+[^:]*):(.+)", arguments, re.DOTALL)
    if mode == "ecb":
        cipher: Any = AES.new(_bytes(arguments, AES.key_size), AES.MODE_ECB)
    elif parts is None:
        raise ValueError(f"write aes-{mode}:KEY:IV")
    else:
        key, vector = _bytes(parts[1], AES.key_size), _bytes(parts[2], [AES.block_size])
        if mode == "ctr":
            return AES.new(key, AES.MODE_CTR, nonce=b"", initial_value=vector).decrypt(data)
        cipher = AES.new(key, AES.MODE_CBC, vector)
    plain: bytes = cipher.decrypt(data)
    try:
        return unpad(plain, 16)
    except ValueError:
        notes.append("The result has no PKCS#7 padding, so all of it is kept. The key may be wrong.")
        return plain


def _stream(kind: str, data: bytes, _: str, notes: Notes) -> bytes:
    output, used = decompression.read_stream(kind, data)
    if used is None:
        notes.append(f"The {kind} stream is cut short; this is what there is of it.")
    return output


def _shifted(sign: int, data: bytes, amount: str, notes: Notes) -> bytes:
    step = sign * number(amount, "amount")
    return data.translate(bytes((byte + step) % 256 for byte in range(256)))


def _slice(data: bytes, bounds: str, notes: Notes) -> bytes:
    start, _, end = bounds.partition(":")
    return data[number(start or "0", "start") : number(end, "end") if end else None]


def _whole(decompress: Callable[[str, bytes], bytes], kind: str, data: bytes, _: str, notes: Notes) -> bytes:
    return decompress(kind, data)


STEPS: dict[str, Callable[[bytes, str, Notes], bytes]] = {
    "hex": _hex,
    "base64": _base64,
    "xor": _xor,
    "xor-search": _search,
    "add": partial(_shifted, 1),
    "sub": partial(_shifted, -1),
    "rc4": _rc4,
    **{f"aes-{mode}": partial(_aes, mode) for mode in ("ecb", "cbc", "ctr")},
    **{kind: partial(_stream, kind) for kind in decompression.STREAMS},
    **{kind: partial(_whole, decompression.into_buffer, kind) for kind in ("zstd", "lz4", "brotli")},
    **{kind: partial(_whole, decompression.windows, kind) for kind in ("lznt1", "xpress", "xpress-huffman")},
    "reverse": lambda data, _, __: data[::-1],
    "slice": _slice,
    "demangle": lambda data, _, __: "\n".join(map(full_name, data.decode().rstrip("\0").split())).encode(),
    "utf-16": lambda data, _, __: data.decode("utf-16-le").encode(),
}


def run_steps(data: bytes, steps: list[str]) -> tuple[bytes, Notes]:
    notes: Notes = []
    for position, step in enumerate(steps, 1):
        name, _, argument = step.partition(":")
        if (apply := STEPS.get(name.strip().lower())) is None:
            raise BinloupeError(
                Code.BAD_ARGUMENT,
                f"There is no step {quoted(shorten(name, 40))}.",
                f"Use {', '.join(STEPS)}.",
            )
        try:
            data = apply(data, argument, notes)
        except (ValueError, IndexError, struct.error, *decompression.STREAM_ERRORS) as error:
            message = f"Step {position} ({name}) failed on {len(data)} bytes that start {data[:8].hex(' ')}: {error}."
            raise BinloupeError(Code.BAD_DATA, message) from None
        if len(data) > LARGEST:
            raise decompression.too_large()
    return data, notes
