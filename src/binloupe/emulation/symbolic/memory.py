"""Memory that holds terms."""

from collections.abc import Callable, Iterable
from itertools import groupby

from binloupe.emulation.symbolic.terms import Cell, Number, Term, joined, plain, select, sliced, term
from binloupe.model.image import ByteOrder

_Entry = int | tuple[Term, int]
"""A wide term is kept whole, as itself and a byte's number."""


class Memory:
    """What a path has written, over what lies below. Copies share it until one of them writes."""

    def __init__(self, below: Callable[[int], int], order: ByteOrder) -> None:
        self._below, self._order = below, order
        self._written: dict[int, _Entry] = {}
        self._is_shared = False

    def copy(self) -> "Memory":
        other = Memory(self._below, self._order)
        other._written, other._is_shared, self._is_shared = self._written, True, True
        return other

    def _update(self, entries: Iterable[tuple[int, _Entry]]) -> None:
        if self._is_shared:
            self._written, self._is_shared = self._written.copy(), False
        self._written.update(entries)

    def is_written(self, places: range) -> bool:
        return not self._written.keys().isdisjoint(places)

    def cell(self, addr: int) -> Cell:
        return self.load(addr, 1)

    def load(self, addr: int, size: int) -> Number:
        written, below = self._written, self._below
        entries = [written[place] if place in written else below(place) for place in range(addr, addr + size)]
        if self._order == "big":
            entries.reverse()
        known = [entry for entry in entries if isinstance(entry, int)]
        if len(known) == size:
            return int.from_bytes(known, "little")
        parts, at = [], 0
        while at < size:
            entry, end = entries[at], at + 1
            if isinstance(entry, int):
                parts.append(term(entry))
            else:
                whole, first = entry
                while end < size and entries[end] == (whole, first + end - at):
                    end += 1
                parts.append(sliced(whole, first, end - at))
            at = end
        return plain(joined(parts))

    def store(self, addr: int, value: Number, size: int) -> None:
        if isinstance(value, int):
            self._update(enumerate(value.to_bytes(size, self._order), addr))
        elif value.op == "Concat":
            # Letters that travel in a vector stay letters.
            high, low = value.args
            first, second = (high, low) if self._order == "big" else (low, high)
            self.store(addr, plain(first), first.size)
            self.store(addr + first.size, plain(second), second.size)
        else:
            self._update(
                enumerate(((value, n) for n in range(size)[:: -1 if self._order == "big" else 1]), addr)
            )

    def put(self, addr: int, cells: Iterable[Cell]) -> None:
        self._update(enumerate((c if isinstance(c, int) else (c, 0) for c in cells), addr))

    def clear(self, places: range) -> None:
        self._update([(addr, 0) for addr in self._written if addr in places])

    def absorb(self, other: "Memory", when: Term, unused: range) -> None:
        """Take the other's values under a condition."""
        mine, theirs = self._written, other._written
        places = () if mine is theirs else {addr for addr, _ in mine.items() ^ theirs.items()}
        differing = sorted(addr for addr in places if addr not in unused)
        for _, group in groupby(enumerate(differing), lambda pair: (pair[1] - pair[0], pair[1] // 8)):
            start, size = (run := [addr for _, addr in group])[0], len(run)
            taken, own = (term(memory.load(start, size), size) for memory in (other, self))
            self.store(start, plain(select(when, taken, own)), size)
