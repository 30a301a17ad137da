"""Models of the framework's ciphers, hashes and streams."""

import hashlib
import hmac
import zlib
from typing import Any

from binloupe.emulation.managed.framework import close, model, part, plain
from binloupe.emulation.managed.values import LARGEST, Array, Instance, Long, Stop, joined, limited, units
from binloupe.model.managed import Member

_CIPHERS = {"Aes": "AES", "Rijndael": "AES", "TripleDES": "DES3", "DES": "DES", "RC2": "ARC2"}
_HASHES = ("MD5", "SHA1", "SHA256", "SHA384", "SHA512")
_CBC, _ECB, _NO_PADDING, _PKCS7, _ZEROS = 1, 2, 1, 2, 3


def _family(names: Any) -> str:
    return " ".join(
        name + ending for name in names for ending in ("", "Managed", "CryptoServiceProvider", "Cng")
    )


@model(_family([*_CIPHERS, *_HASHES]), ".ctor Create")
def _new_algorithm(member: Member) -> Instance:
    name = next(name for name in (*_CIPHERS, *_HASHES) if member.owner.name.startswith(name))
    return Instance(name, {"Mode": _CBC, "Padding": _PKCS7})


_ALGORITHMS = f"SymmetricAlgorithm {_family(_CIPHERS)}"


@model(_ALGORITHMS, "set_Key set_IV set_Mode set_Padding set_KeySize set_BlockSize")
def _set(member: Member, algorithm: Instance, value: Any) -> None:
    algorithm.fields[member.name[4:]] = Array.of(value.data) if isinstance(value, Array) else value


@model(_ALGORITHMS, "get_Key get_IV get_KeySize get_BlockSize")
def _get(member: Member, algorithm: Instance) -> Any:
    usual = {"KeySize": 256, "BlockSize": 128} if _CIPHERS[algorithm.type] == "AES" else {"BlockSize": 64}
    return {**usual, **algorithm.fields}[member.name[4:]]


@model(_ALGORITHMS, "CreateDecryptor")
def _decryptor(_: Member, algorithm: Instance, *given: Array) -> Instance:
    return Instance(algorithm.type, algorithm.fields | dict(zip(("Key", "IV"), given, strict=False)))


def _decrypted(transform: Instance, data: bytes) -> bytes:
    from importlib import import_module

    settings, cipher = transform.fields, import_module(f"Crypto.Cipher.{_CIPHERS[transform.type]}")
    if settings.get("BlockSize", 8 * cipher.block_size) != 8 * cipher.block_size or settings["Mode"] not in (
        _CBC,
        _ECB,
    ):
        raise Stop("the cipher's block size or mode has no model")
    options = {"effective_keylen": 8 * len(settings["Key"].items)} if transform.type == "RC2" else {}
    mode = (
        (cipher.MODE_ECB,)
        if settings["Mode"] == _ECB
        else (cipher.MODE_CBC, settings["IV"].data[: cipher.block_size])
    )
    found: bytes = cipher.new(settings["Key"].data, *mode, **options).decrypt(data)
    if settings["Padding"] in (_NO_PADDING, _ZEROS) or not found:
        return found
    count = found[-1]
    if not 0 < count <= cipher.block_size or (
        settings["Padding"] == _PKCS7 and set(found[-count:]) != {count}
    ):
        raise Stop("it throws CryptographicException, since the padding is wrong")
    return found[:-count]


def _digest(algorithm: Instance, data: Array, *span: int) -> Array:
    name, given = algorithm.type.lower(), part(data.data, *span)
    key = algorithm.fields.get("key")
    return Array.of(hashlib.new(name, given).digest() if key is None else hmac.digest(key, given, name))


plain(
    "ICryptoTransform",
    TransformFinalBlock=lambda own, data, *span: Array.of(_decrypted(own, part(data.data, *span))),
)
plain("HashAlgorithm", ComputeHash=_digest)
model(" ".join(f"HMAC{name}" for name in _HASHES), ".ctor")(
    lambda member, key: Instance(member.owner.name[4:], {"key": key.data})
)


@model("Rfc2898DeriveBytes", ".ctor")
def _new_deriver(_: Member, password: Any, salt: Array, rounds: int = 1000) -> Instance:
    secret = password.data if isinstance(password, Array) else joined(password).encode()
    return Instance("deriver", {"given": (secret, salt.data, limited(rounds)), "used": 0})


@model("DeriveBytes Rfc2898DeriveBytes", "GetBytes")
def _derive(_: Member, deriver: Instance, count: int) -> Array:
    start, (secret, salt, rounds) = deriver.fields["used"], deriver.fields["given"]
    deriver.fields["used"] += count
    limited((start + count) * rounds // 20)
    return Array.of(hashlib.pbkdf2_hmac("sha1", secret, salt, rounds, start + count)[start:])


# Streams. One that reads from another takes all of it at once.


def _stream(data: bytes = b"") -> Instance:
    return Instance("stream", {"data": bytearray(data), "at": 0})


def _take(stream: Instance, count: int = LARGEST) -> bytes:
    data = bytes(stream.fields["data"][stream.fields["at"] :][:count])
    stream.fields["at"] += len(data)
    return data


def _put(stream: Instance, data: bytes) -> None:
    at = stream.fields["at"]
    stream.fields["data"][at : at + len(data)] = data
    stream.fields["at"] = limited(at + len(data))


def _read(stream: Instance, buffer: Array, at: int, count: int) -> int:
    part(buffer.items, at, count)
    data = _take(stream, count)
    buffer.items[at : at + len(data)] = data
    return len(data)


@model("MemoryStream", ".ctor")
def _new_stream(_: Member, given: Any = None, *span: int) -> Instance:
    return _stream(part(given.data, *span[: 2 * (len(span) > 1)]) if isinstance(given, Array) else b"")


@model("CryptoStream", ".ctor")
def _new_crypto_stream(_: Member, inner: Instance, transform: Instance, writes: int) -> Instance:
    if not writes:
        return _stream(_decrypted(transform, _take(inner)))
    own = _stream()
    own.fields["finish"] = lambda: _put(inner, _decrypted(transform, bytes(own.fields["data"])))
    return own


@model("GZipStream DeflateStream", ".ctor")
def _new_inflater(member: Member, inner: Instance, compresses: int, *_open: int) -> Instance:
    if compresses:
        raise Stop("compressing has no model")
    inflater = zlib.decompressobj(31 if member.owner.name == "GZipStream" else -15)
    data = inflater.decompress(_take(inner), LARGEST + 1)
    limited(len(data))
    return _stream(data)


@model("StreamReader", ".ctor")
def _new_reader(_: Member, inner: Instance, codec: Instance | None = None) -> Instance:
    return Instance(
        "reader", {"text": units(_take(inner).decode(codec.type if codec else "utf-8-sig", "replace"))}
    )


plain(
    "Stream MemoryStream",
    Read=_read,
    Write=lambda stream, data, *span: _put(stream, part(data.data, *span)),
    CopyTo=lambda stream, other: _put(other, _take(stream)),
    ToArray=lambda stream: Array.of(bytes(stream.fields["data"])),
    get_Length=lambda stream: Long(len(stream.fields["data"])),
    set_Position=lambda stream, at: stream.fields.update(at=limited(at)),
)
plain("CryptoStream", FlushFinalBlock=close)
plain("TextReader StreamReader", ReadToEnd=lambda reader: reader.fields["text"])
