"""Picks, without running anything, the functions that may build or decode a string."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from binloupe.emulation.hidden_strings.marks import BYTEWISE, NARROW, STORE, XOR, Mark, Marker
from binloupe.model.index import Block
from binloupe.store.program import Program, StoredFunction

_LONGEST_LOOP = 32
_FEWEST_LETTERS = 5
_NEARBY = 48
"""Bytes between two instructions that work on one string."""


class Profile(NamedTuple):
    letters: int = 0
    """The most that a run of nearby instructions holds."""
    decoding: int = 0
    """0 for no sign of it, 1 for a loop that stores characters, 2 with arithmetic, 3 with XOR."""
    mixing: tuple[int, ...] = ()
    """The addresses of the instructions that give that sign."""
    loops: bool = False

    @property
    def builds(self) -> bool:
        return self.letters >= _FEWEST_LETTERS


def profile_of(program: Program, function: StoredFunction, marker: Marker) -> Profile:
    code = bytes(program.memory.view(function.addr, function.size))
    marks = list(marker(code, function.addr, function.thumb))
    decoding, mixing = 0, set[int]()
    if function.blocks > 1 and any(hints & STORE for _, hints, _ in marks):
        places = [addr for addr, _, _ in marks]
        for start, end in _loops(program.blocks(function.addr)):
            inside = marks[bisect_left(places, start) : bisect_left(places, end)]
            hints = 0
            for mark in inside:
                hints |= mark[1]
            if hints & NARROW or (hints & XOR and hints & STORE):
                decoding = max(decoding, 3 if hints & XOR else 2 if hints & BYTEWISE else 1)
                mixing.update(addr for addr, hints, _ in inside if hints & STORE)
    loops = bool(decoding)
    # A compiler unrolls a loop of known length.
    unrolled = [(addr, hints, 1) for addr, hints, _ in marks if hints & (XOR | BYTEWISE)]
    if _longest_run(unrolled) >= 4 or any(hints & XOR and hints & BYTEWISE for _, hints, _ in unrolled):
        decoding = max(decoding, 2)
        mixing.update(addr for addr, _, _ in unrolled)
    elif vectors := [addr for addr, hints, _ in unrolled if hints & BYTEWISE]:
        decoding = max(decoding, 1)
        mixing.update(vectors)
    return Profile(_longest_run(marks), decoding, tuple(sorted(mixing)), loops)


def _longest_run(marks: list[Mark]) -> int:
    best = total = last = 0
    for addr, _, count in marks:
        if count:
            total, last = (total if addr - last <= _NEARBY else 0) + count, addr
            best = max(best, total)
    return best


def _loops(blocks: list[Block]) -> Iterator[tuple[int, int]]:
    """The range of each small loop. Many a backward jump is only the way back from a cold path."""
    position = {block.start: index for index, block in enumerate(blocks)}
    for last, block in enumerate(blocks):
        for head in block.successors:
            first = position.get(head, last + 1)
            if not 0 <= last - first < _LONGEST_LOOP:
                continue
            reached, waiting = {first}, [first]
            while waiting and last not in reached:
                for index in map(position.get, blocks[waiting.pop()].successors):
                    if index is not None and first <= index <= last and index not in reached:
                        reached.add(index)
                        waiting.append(index)
            if last in reached:
                yield head, block.end
