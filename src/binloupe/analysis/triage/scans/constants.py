"""Finds where given 32-bit constants are, in data or in instructions."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from binloupe.arch import PROCESSORS
from binloupe.arch.facts import Halves
from binloupe.store.program import Program

_CHUNK = 1 << 22
_FILTER_BITS = 22
_MOST_HITS = 100_000
_MOVE_GAP, _BUILD_GAP = 6, 10


def find_constants(program: Program, wanted: Collection[int]) -> list[tuple[int, int]]:
    """The address and value of each, in address order."""
    possible = np.zeros(1 << _FILTER_BITS, bool)
    possible[np.array(list(wanted), np.uint32) >> (32 - _FILTER_BITS)] = True
    hits: list[tuple[int, int]] = []
    for start, step, values in _words(program):
        places = np.flatnonzero(possible[values >> (32 - _FILTER_BITS)])
        places = places[np.isin(values[places], list(wanted))][:_MOST_HITS]
        hits += zip((start + step * place for place in places.tolist()), values[places].tolist(), strict=True)
    return sorted(hits)


def _words(program: Program) -> Iterator[tuple[int, int, NDArray[np.uint32]]]:
    """A first address, a step, and the value at each step."""
    processor = PROCESSORS[program.header.arch]
    for segment, content in program.memory:
        for at in range(0, len(content), _CHUNK):
            for shift in range(4):
                piece = content[at + shift : at + shift + _CHUNK]
                words = np.frombuffer(piece[: len(piece) & ~3], f"{program.memory.order_mark}u4")
                yield segment.start + at + shift, 4, words
                if not shift and segment.executable and processor.encodings.has_pages:
                    yield from ((segment.start + at, 4, pair) for pair in _moved(words))
        for halves in processor.tracing.halves if processor.tracing and segment.executable else ():
            step = processor.encodings.alignments[0]
            for at in range(0, len(content) - 3, _CHUNK):
                count = (min(len(content) - at, _CHUNK) - 4) // step + 1
                words = np.ndarray(count, f"{program.memory.order_mark}u4", content, at, (step,))
                yield from ((segment.start + at, step, pair) for pair in _built(words, halves, 4 // step))


def _built(words: NDArray[np.uint32], halves: Halves, steps: int) -> Iterator[NDArray[np.uint32]]:
    """`steps` of the words make an instruction."""
    (mask, bits, shift), (low_mask, low_bits, low_shift) = halves.upper, halves.lower
    uppers = np.flatnonzero(words & mask == bits)
    for gap in range(1, steps * _BUILD_GAP + 1):
        places = uppers[uppers + gap < len(words)]
        high, low = words[places], words[places + gap]
        paired = (low & low_mask == low_bits) & (high >> shift & 31 == low >> low_shift & 31)
        top, raised = (high << 16, low << 16) if halves.bits == 16 else (high & 0xFFFF_F000, low)
        bottom = (raised.astype(np.int32) if halves.is_signed else raised) >> 32 - halves.bits
        values = np.zeros(len(words), np.uint32)
        values[places[paired]] = (top + bottom.astype(np.uint32))[paired]
        yield values


def _moved(words: NDArray[np.uint32]) -> Iterator[NDArray[np.uint32]]:
    """ARM64 builds a constant from `movz` and a nearby `movk` to the same register."""
    low, high = words & 0x7FE00000 == 0x52800000, words & 0x7FE00000 == 0x72A00000
    half, register = words >> 5 & 0xFFFF, words & 31
    for gap in range(1, min(_MOVE_GAP + 1, len(words))):
        paired = low[:-gap] & high[gap:] & (register[:-gap] == register[gap:])
        yield np.where(paired, half[:-gap] | half[gap:] << 16, 0).astype(np.uint32)


def clusters(hits: list[tuple[int, int]], gap: int) -> Iterator[list[tuple[int, int]]]:
    """Runs of hits that lie close together."""
    run: list[tuple[int, int]] = []
    for hit in hits:
        if run and hit[0] - run[-1][0] > gap:
            yield run
            run = []
        run.append(hit)
    if run:
        yield run
