"""A read-only table in one file, from which a key is read without unpacking the rest.

Keys are sorted and cut into blocks that are compressed one by one. Each key has one value for each group of targets
that agree on it, so a struct that is the same on every processor is stored once.
"""

import zlib
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, msgpack

_BLOCK = 24 * 1024
_LENGTH = 4
_SAMPLES, _SAMPLE = 64, 256

_Block = dict[str, dict[int, Raw]]
"""By key, and then by a mask with a bit for each target."""


class _Contents(Struct):
    targets: list[str]
    first_keys: list[str]
    offsets: list[int]
    dictionary: bytes
    """Samples of the blocks, which each block's compression can refer to."""


_BLOCKS = msgpack.Decoder(_Block)


class Archive:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            length = int.from_bytes(file.read(_LENGTH), "little")
            self._contents = msgpack.decode(zlib.decompress(file.read(length)), type=_Contents)
        self._start = _LENGTH + length
        self.targets = self._contents.targets
        self._block = lru_cache(maxsize=256)(self._read_block)

    def _read_block(self, number: int) -> _Block:
        start, end = self._contents.offsets[number : number + 2]
        # Opened each time, since forked workers would share one position in an open file.
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._start + start)
            packed = file.read(end - start)
        return _BLOCKS.decode(zlib.decompressobj(zdict=self._contents.dictionary).decompress(packed))

    def _block_of(self, key: str) -> int:
        return max(bisect_right(self._contents.first_keys, key) - 1, 0)

    def get(self, key: str, target: int) -> Raw | None:
        """The value as MessagePack. `target` is a position in `targets`."""
        values = self._block(self._block_of(key)).get(key, {})
        return next((value for mask, value in values.items() if mask >> target & 1), None)

    def items(self, prefix: str, target: int) -> Iterator[tuple[str, Raw]]:
        """Those whose key starts with a prefix, without it."""
        for number in range(self._block_of(prefix), self._block_of(prefix + "\U0010ffff") + 1):
            for key, values in self._block(number).items():
                if key.startswith(prefix):
                    yield from (
                        (key[len(prefix) :], raw) for mask, raw in values.items() if mask >> target & 1
                    )


def packed(tables: Mapping[str, Mapping[str, Any]]) -> bytes:
    """The file for some tables, by the name of their target."""
    blocks: list[_Block] = []
    size = _BLOCK
    for key in sorted({key for table in tables.values() for key in table}):
        masks: dict[bytes, int] = {}
        for position, table in enumerate(tables.values()):
            if key in table:
                value = msgpack.encode(table[key])
                masks[value] = masks.get(value, 0) | 1 << position
        if size >= _BLOCK:
            blocks.append({})
            size = 0
        blocks[-1][key] = {mask: Raw(value) for value, mask in masks.items()}
        # A key costs more to decode than its bytes do to unpack.
        size += 4 * len(key) + sum(map(len, masks))
    plain = [msgpack.encode(block) for block in blocks]
    dictionary = b"".join(block[:_SAMPLE] for block in plain[:: len(plain) // _SAMPLES + 1])
    body, offsets = bytearray(), [0]
    for block in plain:
        compressor = zlib.compressobj(9, zdict=dictionary)
        body += compressor.compress(block) + compressor.flush()
        offsets.append(len(body))
    contents = _Contents(list(tables), [next(iter(block)) for block in blocks], offsets, dictionary)
    head = zlib.compress(msgpack.encode(contents), 9)
    return len(head).to_bytes(_LENGTH, "little") + head + body
