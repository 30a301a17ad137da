"""XOR, and the search for its key."""

import numpy as np

_SAMPLE = 1 << 16
_LONGEST_KEY = 32
_KNOWN = (
    b"This program cannot be run in DOS mode",
    b"\x7fELF\x02\x01\x01" + bytes(9),
    b"\x7fELF\x01\x01\x01" + bytes(9),
)


def _weights() -> "np.ndarray[tuple[int], np.dtype[np.float64]]":
    """Roughly the logarithm of how often each byte comes up in text, configuration and programs."""
    weights = np.full(256, -5.0)
    for characters, weight in (
        (bytes(range(32, 127)) + b"\r\n\t", -1.5),
        (b'ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:\\-_=,"', 0),
        (b"abcdefghijklmnopqrstuvwxyz./", 1),
        (b"etaoinsrlc", 2),
        (b" \0", 2.2),
    ):
        weights[list(characters)] = weight
    return weights


def xor(data: bytes, key: bytes) -> bytes:
    return (np.frombuffer(data, np.uint8) ^ np.resize(np.frombuffer(key, np.uint8), len(data))).tobytes()


def likely_keys(data: bytes, known: bytes = b"") -> list[bytes]:
    """The best first. With `known`, only keys under which the result holds it."""
    sample = data[:_SAMPLE]
    weights = _weights()

    def merit(key: bytes) -> float:
        # A longer key can make anything look better, so each byte of it has a price.
        return float(weights[np.frombuffer(xor(sample, key), np.uint8)].sum()) - 6 * len(key)

    for text in [known] if known else _KNOWN:
        if keys := _from_known(data[: _SAMPLE * 16], text):
            return sorted(keys, key=lambda key: -merit(key))
    if known:
        return []
    values = np.frombuffer(sample, np.uint8)
    scores = weights[np.bitwise_xor.outer(np.arange(256), np.arange(256))]
    keys = {bytes([byte]) for byte in range(1, 256)}
    for length in range(2, min(_LONGEST_KEY, len(sample) // 8) + 1):
        columns = (np.bincount(values[start::length], minlength=256) for start in range(length))
        keys.add(bytes(int((scores @ counts).argmax()) for counts in columns))
    return sorted(keys, key=lambda key: (-merit(key), key))


def _from_known(data: bytes, known: bytes) -> set[bytes]:
    """Bytes one key length apart differ in the same way whatever the key, so the text can be found without it."""
    for length in range(1, min(_LONGEST_KEY, max(len(known) - 4, 1)) + 1):
        if len(data) <= length or len(known) <= length:
            break
        differences, wanted = xor(data[length:], data), xor(known[length:], known)
        keys: set[bytes] = set()
        at = -1
        while len(keys) < 64 and (at := differences.find(wanted, at + 1)) >= 0:
            key, turn = xor(data[at : at + length], known), -at % length
            keys.add(key[turn:] + key[:turn])
        if keys:
            return keys
    return set()
