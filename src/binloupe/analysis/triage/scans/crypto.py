"""The constants of ciphers, hashes and checksums. Most are worked out here from their definitions."""

import math
import struct
import zlib
from collections.abc import Iterator
from functools import cache

from binloupe.analysis.triage.scans.constants import clusters, find_constants
from binloupe.model.survey import Detail
from binloupe.store.program import Program

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
_NEAR = 0x400
_MOST_EACH = 8


def _root_bits(prime: int, degree: int, bits: int) -> int:
    """The first bits after the point of a root, by bisection, since a float has too few."""
    low, high = 0, prime << bits
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if middle**degree <= prime << degree * bits else (low, middle)
    return low % (1 << bits)


def _times(a: int, b: int) -> int:
    """In AES's field."""
    product = 0
    for _ in range(8):
        product ^= a * (b & 1)
        a, b = (a << 1) ^ (0x11B * (a >> 7)), b >> 1
    return product


def _aes_box() -> bytes:
    powers = [1]
    for _ in range(254):
        powers.append(_times(powers[-1], 3))
    inverse = {0: 0} | {value: powers[-position] for position, value in enumerate(powers)}
    spread = ((x := inverse[byte]) ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4 for byte in range(256))
    return bytes((wide ^ wide >> 8 ^ 0x63) & 0xFF for wide in spread)


def _crc_entry(byte: int, polynomial: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ polynomial * (byte & 1)
    return byte


@cache
def _tables(order: str) -> dict[str, bytes]:
    box = _aes_box()
    return {
        "AES S-box": box[:32],
        "AES inverse S-box": bytes(map(box.index, range(32))),
        "AES round table": b"".join(bytes((_times(s, 3), s, s, _times(s, 2))) for s in box[:8]),
        "AES round table, big-endian": b"".join(bytes((_times(s, 2), s, s, _times(s, 3))) for s in box[:8]),
        "CRC-32 table": struct.pack(
            f"{order}8I", *(zlib.crc32(bytes([n ^ 0xFF])) ^ 0xFF000000 for n in range(8))
        ),
        "CRC-32C table": struct.pack(f"{order}8I", *(_crc_entry(n, 0x82F63B78) for n in range(8))),
        "Base64 alphabet": b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
        "Keccak round constants": struct.pack(f"{order}3Q", 1, 0x8082, 0x800000000000808A),
        "DES S-box": bytes((14, 4, 13, 1, 2, 15, 11, 8, 3, 10, 6, 12, 5, 9, 0, 7)),
        "SM4 S-box": bytes.fromhex("d690e9fecce13db716b614c228fb2c05"),
    }


@cache
def _groups() -> dict[str, tuple[int, ...]]:
    """Words that only count when all of a group lie close together."""
    return {
        "MD5 round constants": tuple(int(abs(math.sin(n)) * 2**32) for n in (1, 3, 5, 6)),
        "MD5 or SHA-1 initial state": (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476),
        "SHA-1 round constants": tuple(math.isqrt(n << 60) for n in (2, 3)),
        "SHA-256, SHA-512 or BLAKE2 initial state": tuple(_root_bits(p, 2, 32) for p in _PRIMES[:4]),
        "SHA-2 round constants": tuple(_root_bits(p, 3, 32) for p in _PRIMES[:4]),
        "SHA-512 round constants": tuple(_root_bits(p, 3, 64) % 2**32 for p in _PRIMES[:4]),
        "ChaCha or Salsa20 constant": struct.unpack("<4I", b"expand 32-byte k"),
        "Blowfish P-array": (0x243F6A88, 0x85A308D3, 0x9216D5D9, 0x8979FB1B),
        "TEA or XTEA delta and sum": (0x9E3779B9, 0xC6EF3720),
        "TEA or XTEA delta and sum, negated": (0x61C88647, 0xC6EF3720),
        "FNV-1 basis and prime": (0x811C9DC5, 0x01000193),
        "MurmurHash3 constants": (0xCC9E2D51, 0x1B873593),
    }


def crypto_constants(program: Program) -> Iterator[Detail]:
    for name, table in _tables(program.memory.order_mark).items():
        for segment, content in program.memory:
            if (at := bytes(content).find(table)) >= 0:
                yield Detail(name, f"{table[:8].hex(' ')} …", segment.start + at)
    hits = find_constants(program, {word for group in _groups().values() for word in group})
    for name, group in _groups().items():
        runs = clusters([hit for hit in hits if hit[1] in group], _NEAR)
        whole = [run for run in runs if {word for _, word in run} == set(group)]
        yield from (Detail(name, ", ".join(map(hex, group)), run[0][0]) for run in whole[:_MOST_EACH])
