"""Finds the data that differs between two builds whose functions are paired.

Pieces are paired by what refers to them, then by content, then by place. A word that differs is no change if it
leads to the same thing in both builds.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from functools import cache

import numpy as np

from binloupe.analysis.compare.data_pieces import Piece, Pieces
from binloupe.model.comparison import Comparison, DataChange, Pair

_NEAR = 16
"""Differences with no more than this many bytes between them are one change."""
_MOST_CHANGES = 8
"""In one piece. The last then reaches to the last difference."""
_MOST_ALIGNED = 500
"""References in a function whose code changed. Lining them up takes time by their square."""


class _Matcher:
    def __init__(self, old: Pieces, new: Pieces, pairs: list[Pair]) -> None:
        self.old, self.new = self.sides = old, new
        self.functions = {pair.old: pair for pair in pairs}
        self.paired_functions = {pair.new for pair in pairs}
        self.partner: dict[Piece, Piece] = {}
        self.taken: set[Piece] = set()
        self.outlines = cache(old.outline), cache(new.outline)
        self._function_starts = sorted(old.functions), sorted(new.functions)
        self._origins = [(a.start, b.start) for a, b in zip(old.gots, new.gots, strict=False)]
        """What distances in data are counted from, other than their own place."""
        if old.program.header.format == "pe":
            self._origins.append((old.program.header.base, new.program.header.base))
        self.has_moved = any(pair.old != pair.new for pair in pairs) or (
            [(s.start, s.size) for s in old.program.summary.sections]
            != [(s.start, s.size) for s in new.program.summary.sections]
        )

    def pair(self, a: Piece | None, b: Piece | None) -> None:
        """With what their pointers lead to, and so on."""
        waiting = [(a, b)]
        while waiting:
            a, b = waiting.pop()
            if a is None or b is None or a in self.partner or b in self.taken:
                continue
            self.partner[a] = b
            self.taken.add(b)
            if self.outlines[0](a) == self.outlines[1](b):
                for place in self.old.pointers_in(a):
                    ours, theirs = (
                        self.old.pointers.get(place),
                        self.new.pointers.get(place - a.start + b.start),
                    )
                    if ours is not None and theirs is not None:
                        waiting.append((self.old.at(ours), self.new.at(theirs)))

    def pair_alike(self, key: Callable[[int, Piece], Hashable]) -> None:
        """Those with the same key, in the order in which they lie."""
        groups: dict[Hashable, tuple[list[Piece], list[Piece]]] = defaultdict(lambda: ([], []))
        for which, side in enumerate(self.sides):
            for piece in side.all:
                if piece not in (self.taken if which else self.partner) and (value := key(which, piece)):
                    groups[value][which].append(piece)
        for olds, news in groups.values():
            for a, b in zip(olds, news, strict=False):
                self.pair(a, b)

    def used_alike(self, pair: Pair) -> Iterator[tuple[Piece, Piece]]:
        """The pieces that two paired functions use in the same places."""
        olds, news = (
            [piece for addr in side.uses.get(function, ()) if (piece := side.at(addr))]
            for side, function in ((self.old, pair.old), (self.new, pair.new))
        )
        if "code" not in pair.differs and len(olds) == len(news):
            yield from zip(olds, news, strict=True)
        elif max(len(olds), len(news)) <= _MOST_ALIGNED:
            outlines = list(map(self.outlines[0], olds)), list(map(self.outlines[1], news))
            for kind, a, a_end, b, b_end in SequenceMatcher(None, *outlines, autojunk=False).get_opcodes():
                if a_end - a == b_end - b:
                    for x, y in zip(olds[a:a_end], news[b:b_end], strict=True):
                        if kind == "equal" or x.end - x.start == y.end - y.start:
                            yield x, y

    def pair_all(self) -> None:
        unique = [
            {n for n, count in Counter(side.names.values()).items() if count == 1} for side in self.sides
        ]
        shared = {name for name in unique[0] & unique[1] if "." not in name}
        self.pair_alike(lambda w, piece: (name := self.sides[w].names.get(piece.start)) in shared and name)
        votes = Counter(found for pair in self.functions.values() for found in self.used_alike(pair))
        for a, b in sorted(
            votes, key=lambda x: (self.outlines[0](x[0]) != self.outlines[1](x[1]), -votes[x])
        ):
            self.pair(a, b)
        self.pair_alike(lambda w, piece: piece.kind != "other" and self.outlines[w](piece))
        self._pair_by_place()

    def _pair_by_place(self) -> None:
        """What starts a section in both builds, or follows the same thing in both, and is as long."""
        openers = {piece.section.name: piece for piece in self.new.all if piece.start == piece.section.start}
        before: Piece | None = None
        for a in self.old.all:
            if a.start == a.section.start:
                b = openers.get(a.section.name)
            else:
                b = self.new.at(self.partner[before].end) if before and before in self.partner else None
            if b and (abs(a.end - a.start - b.end + b.start) < _NEAR or a.kind == b.kind == "other"):
                self.pair(a, b)
            before = a

    # What only moved

    def _function_at(self, which: int, addr: int) -> int | None:
        starts = self._function_starts[which]
        if not (position := bisect_right(starts, addr)):
            return None
        function = self.sides[which].functions[starts[position - 1]]
        return function.addr if addr <= function.addr + function.size else None

    def is_same_place(self, ours: int, theirs: int, *, surely: bool) -> bool:
        """Unless `surely`, two places of which nothing is known pass for the same."""
        a, b = self.old.at(ours), self.new.at(theirs)
        if a and b and (a.kind != "other" or not a.section.executable):
            if a.kind == b.kind == "text":
                return self.old.content(a)[ours - a.start :] == self.new.content(b)[theirs - b.start :]
            if (partner := self.partner.get(a)) and ours - a.start == theirs - partner.start:
                return True
            # The builds may be cut in different places, so one may go on where the other ends.
            x, y = (
                self.outlines[0](a)[ours - a.start :][:_NEAR],
                self.outlines[1](b)[theirs - b.start :][:_NEAR],
            )
            is_alike = x.startswith(y) or y.startswith(x)
            is_unknown = a.kind == b.kind == "other" or (a not in self.partner and b not in self.taken)
            return is_alike and bool(x and y) and self.has_moved if surely else is_alike or is_unknown
        f, g = self._function_at(0, ours), self._function_at(1, theirs)
        if f is None or g is None:
            return not surely and f is g is None and ours in self.old.memory and theirs in self.new.memory
        one, other = self.old.functions[f], self.new.functions[g]
        if one.kind == other.kind == "thunk":
            return one.name == other.name and (not surely or ours - f == theirs - g)
        if pair := self.functions.get(f if one.parent is None else one.parent):
            is_partner = pair.new == (g if other.parent is None else other.parent)
            return is_partner and (ours - f == theirs - g or "code" in pair.differs or one.parent is not None)
        return not surely and g not in self.paired_functions

    def _only_moved(self, a: Piece, b: Piece, offset: int) -> int:
        """If the byte at an offset is part of an address that follows its target, the offset after that."""
        old, new = self.sides
        word = old.memory.pointer_size
        start = offset - (a.start + offset) % word
        ours, theirs = old.memory.pointer(a.start + start), new.memory.pointer(b.start + start)
        if ours is not None and theirs is not None:
            is_pointer = a.start + start in old.program.pointers or a.start + start in old.pointers
            if (is_pointer or ours > 0xFFFF) and self.is_same_place(ours, theirs, surely=not is_pointer):
                return start + word
        start = offset - (a.start + offset) % 4
        ours, theirs = (s.memory.integer(p.start + start, 4, signed=True) for s, p in ((old, a), (new, b)))
        if ours is None or theirs is None or not self.has_moved:
            return 0
        if (
            a.section.executable
            and word == 4
            and a.start + ours in old.memory
            and b.start + theirs in new.memory
        ):
            return start + 4  # A literal pool's distance from some instruction before it.
        origins = [(a.start + start, b.start + start), (a.start, b.start), *self._origins]
        is_distance = any(
            not 0 <= ours < a.end - a.start and self.is_same_place(x + ours, y + theirs, surely=True)
            for x, y in origins
        )
        return start + 4 if is_distance else 0

    # What changed

    def differences(self, a: Piece, b: Piece) -> list[tuple[int, int]]:
        """As offsets, over the length that both have."""
        ours, theirs = self.old.content(a), self.new.content(b)
        size = min(a.end - a.start, b.end - b.start, max(len(ours), len(theirs)))
        if ours[:size] == theirs[:size]:
            return []
        left, right = (
            np.frombuffer(content[:size].ljust(size, b"\0"), np.uint8) for content in (ours, theirs)
        )
        offsets = np.flatnonzero(left != right)
        runs: list[tuple[int, int]] = []
        position = 0
        while position < len(offsets):
            offset = int(offsets[position])
            if end := self._only_moved(a, b, offset):
                position = int(offsets.searchsorted(end))
                continue
            if runs and offset - runs[-1][1] <= _NEAR:
                runs[-1] = runs[-1][0], offset + 1
            else:
                runs.append((offset, offset + 1))
            if len(runs) > _MOST_CHANGES or offset - runs[-1][0] > _MOST_ALIGNED:
                return [*runs[:-1], (runs[-1][0], int(offsets[-1]) + 1)]
            position += 1
        return runs

    def changes(self) -> Iterator[DataChange]:
        lone: tuple[list[Piece], list[Piece]] = (
            [piece for piece in self.old.all if piece not in self.partner],
            [piece for piece in self.new.all if piece not in self.taken],
        )
        for a, b in self.partner.items():
            kinds = {a.kind, b.kind}
            is_zero_filled = "other" in kinds and not (a.section.file_size and b.section.file_size)
            if "data" not in kinds or ("other" in kinds and not is_zero_filled):
                continue
            for start, end in self.differences(a, b):
                yield DataChange(
                    a.start + start, b.start + start, end - start, end - start, self.old.users_of(a)
                )
            size = min(a.end - a.start, b.end - b.start)
            lone[0].append(a._replace(start=a.start + size))
            lone[1].append(b._replace(start=b.start + size))
        for which, pieces in enumerate(lone):
            yield from self._only_in(which, pieces)

    def _only_in(self, which: int, pieces: list[Piece]) -> Iterator[DataChange]:
        """A build with one more reference has one more cut, so the other is searched for the content."""
        side, other = self.sides[which], self.sides[not which]
        outlines = (
            self.outlines[not which](p).ljust(p.end - p.start, b"\0") for p in other.all if p.kind != "other"
        )
        haystack = b"".join(outlines)
        for piece in pieces:
            is_literal = piece.section.executable and piece.end - piece.start <= 8
            outline = self.outlines[which](piece) if piece.kind == "data" and not is_literal else b""
            if (content := outline.lstrip(b"\0")) and content not in haystack:
                start, size = piece.start + len(outline) - len(content), len(content)
                users = side.users_of(piece)
                yield (
                    DataChange(None, start, 0, size, users)
                    if which
                    else DataChange(start, None, size, 0, users)
                )


def add_data_changes(comparison: Comparison, old: Pieces, new: Pieces) -> None:
    """A function whose code is the same, but whose data is not, has changed too."""
    matcher = _Matcher(old, new, comparison.pairs)
    matcher.pair_all()
    changes = list(matcher.changes())
    comparison.data = sorted(changes, key=lambda c: (c.old is None, c.new is None, c.old or c.new or 0))
    touched = {user for change in changes if change.old_size and change.new_size for user in change.users}
    for pair in comparison.pairs:
        if pair.old in touched and not {"code", "data"} & set(pair.differs):
            pair.differs.insert(0, "data")
