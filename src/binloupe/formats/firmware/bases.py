"""Works out where raw bytes belong: at the right base, the words among them point at the starts of things."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.uint64]
_STRING = re.compile(rb"(?<![\t\n\r -~])[\t\n\r -~]{6,}+\0|(?<![ -~]\0)(?:[ -~]\0){4,}+\0\0")
_MOST_PLACES, _MOST_PAIRS = 20_000, 8_000_000
_SAMPLED = 8 << 20


class Base(NamedTuple):
    addr: int
    hits: int
    """How many of the places something points at."""


def string_starts(data: bytes | bytearray) -> list[int]:
    return [match.start() for match in _STRING.finditer(data, 0, _SAMPLED)][:_MOST_PLACES]


def words_in(data: bytes | bytearray, kind: str, step: int) -> Numbers:
    """The distinct ones, of one of NumPy's types, that start at a multiple of `step`."""
    size, sample = np.dtype(kind).itemsize, bytes(data[:_SAMPLED])
    rows = [
        np.frombuffer(sample, kind, (len(sample) - skip) // size, skip)
        for skip in range(0, min(size, len(sample)), step)
    ]
    return np.unique(np.concatenate(rows)).astype(np.uint64)


def likely_bases(words: Numbers, places: list[int], alignment: int, allowed: range) -> list[Base]:
    """The best few. A word can only point at a place with the same low bits, which leaves few pairs to count."""
    low = words % np.uint64(alignment)
    order = np.argsort(low, kind="stable")
    words, low = words[order], low[order]
    votes, pairs = [np.zeros(0, np.uint64)], 0
    for place in map(np.uint64, places[:_MOST_PLACES]):
        bits = place % np.uint64(alignment)
        alike = words[low.searchsorted(bits) : low.searchsorted(bits, "right")]
        votes.append(alike[alike >= place] - place)
        if (pairs := pairs + len(alike)) > _MOST_PAIRS:
            break
    bases, counts = np.unique(np.concatenate(votes), return_counts=True)
    fits = (bases >= allowed.start) & (bases <= allowed.stop - 1)
    bases, counts = bases[fits], counts[fits]
    return [Base(int(bases[n]), int(counts[n])) for n in np.argsort(-counts, kind="stable")[:8]]
