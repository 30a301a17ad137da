"""Seeded registers and memory for one instruction to start from."""

import math
import random
import re
import struct
from functools import lru_cache

from binloupe.arch import PROCESSORS
from binloupe.ir import floats
from binloupe.ir.evaluate import ones

CODE, PAGE = 0x400000, 4096
_EDGES = (0, 1, 2, 7, 31, 32, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0x7FFFFFFF, 1 << 31, 0xFFFFFFFF, 1 << 63, -1)
_REAL_SIZES = {"h": 2, "16": 2, "s": 4, "32": 4, "d": 8, "64": 8}
_USES_MEMORY = re.compile(r"\[(?!\d+\])|\b(v?(ldm|stm|push|pop)|leave|call|ret|rep|movs[bwdq] *$|stos|lods)")
# Processors differ in what they give for a number that does not fit an integer, and C leaves it open.
_TO_INTEGER = re.compile(r"\b(fcvt[a-z][su]|vcvt[a-z]*\.[su]|v?cvtt?[sp][sd]2[dsp]|fist|fjcvt)")


def real_size(sample):
    """That of the floating-point numbers that it reads, or zero."""
    mnemonic, _, operands = sample.text.split("; ")[sample.text.startswith("it")].partition(" ")
    if found := re.search(r"cvtt?[sp]([hsd])2|(?<!mov)(?<!^p...)[sp]([sd])$|\.f(16|32|64)$", mnemonic):
        return 0 if re.fullmatch(r"v?p\w+", mnemonic) else _REAL_SIZES[found[found.lastindex]]
    if mnemonic[0] == "f" and re.search(r"\bh\d+(, (#.*|[a-z]{2}))?$|\.[248]h(, #.*)?$|\.h\[", operands):
        return 2
    if mnemonic[0] == "f":
        return 4 if re.search(r"dword|\bs\d+(, (#.*|[a-z]{2}))?$|\.[24]s(, #.*)?$|\.s\[", operands) else 8
    return 0


def _real(rng, size, kind):
    numbers = [0.0, 1.5, 2.5, rng.uniform(0, 100), rng.uniform(0, 4)]
    if kind != "positive":
        numbers += [-1.5, -2.5, rng.uniform(-100, 0)]
    if kind == "any":
        numbers += [-0.0, math.inf, -math.inf, math.nan, 1e20]
    return floats.from_python(rng.choice(numbers), size).to_bytes(size, "little")


def _data(rng, count, size, kind):
    if kind == "random":
        return rng.randbytes(count)
    if kind == "edges":
        return bytes(rng.choices((0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF), k=count))
    if kind == "small":
        return b"".join(
            rng.randrange(-3, 40).to_bytes(size, "little", signed=True) for _ in range(count // size)
        )
    return b"".join(_real(rng, size, kind) for _ in range(count // size))


@lru_cache(64)
def _page(start, size, kind):
    return _data(random.Random(start), 256, size, kind) * (PAGE // 256)


class State:
    def __init__(self, sample, seed):
        rng, processor, text = random.Random(seed), PROCESSORS[sample.arch], sample.text
        self.code, self.reals, self.written = sample.code, real_size(sample), {}
        if not self.reals:
            self._filling = rng.choice((1, 2, 4, 8)), ("random", "edges", "small")[seed % 3]
        elif _TO_INTEGER.search(text):
            self._filling = self.reals, "positive" if "u" in sample.mnemonic else "finite"
        else:
            self._filling = self.reals, ("finite", "any")[seed % 2]
        self.registers = {}
        for name in processor.general:
            kinds = [rng.choice(_EDGES), rng.getrandbits(64), rng.getrandbits(6), 5]
            is_pointer = _USES_MEMORY.search(text) or name == processor.stack_pointer
            value = rng.randrange(0x1000000, 0x2000000, 64) if is_pointer else rng.choice(kinds)
            self.registers[name] = value & ones(processor.word)
        if "rep" in text:
            self.registers[processor.general[1]] = rng.randrange(4)
        self.vectors = {
            name: int.from_bytes(_data(rng, min(processor.vector_size, 32), *self._filling), "little")
            for name in processor.vectors[: 16 if processor.vector_size > 16 else None]
        }
        self.flags = {name: rng.getrandbits(1) for name in processor.flags if name != "af"}
        self.stack = []
        """x87's."""
        if text[0] == "f" and "st0" in processor.whole:
            doubles = struct.unpack("<8Q", _data(rng, 64, 8, self._filling[1]))
            self.stack = [floats.convert(bits, 8, 10) for bits in doubles]

    def page(self, start):
        return _page(start, *self._filling)

    def first(self, addr):
        return (
            self.code[addr - CODE]
            if 0 <= addr - CODE < len(self.code)
            else self.page(addr & -PAGE)[addr % PAGE]
        )

    def changes(self, written):
        return {at: byte for at, byte in written.items() if byte != self.first(at)}
