"""Finds where given 32-bit constants are, in data or in instructions."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from binloupe.arch import PROCESSORS
from binloupe.store.program import Program

_CHUNK = 1 << 22
_FILTER_BITS = 22
_MOST_HITS = 100_000
_MOVE_GAP = 6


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
    for segment, content in program.memory:
        for at in range(0, len(content), _CHUNK):
            for shift in range(4):
                piece = content[at + shift : at + shift + _CHUNK]
                words = np.frombuffer(piece[: len(piece) & ~3], f"{program.memory.order_mark}u4")
                yield segment.start + at + shift, 4, words
                if not shift and segment.executable and PROCESSORS[program.header.arch].encodings.has_pages:
                    yield from ((segment.start + at, 4, pair) for pair in _moved(words))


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
