"""Where data lies, told from inside one function: a variable, the frame or a global, and then a chain of pointers."""

from math import gcd
from typing import NamedTuple

FRAME, GLOBALS, RETURNED = "frame", "globals", "result"
DEEPEST = 4
"""The longest path: a variable and three pointers."""
_ALIGNMENT = 8
_FAR, _NEAR = 4096, 64
"""How far an access of unknown length is taken to go: from the start of an object, and from a member inside one."""


class Span(NamedTuple):
    start: int
    end: int
    stride: int = 0
    """0 if it is every byte. Otherwise some of the elements that lie this far apart, and it is not known which."""
    size: int = 0
    """Of such an element."""

    def overlaps(self, other: "Span") -> bool:
        if self.start >= other.end or other.start >= self.end:
            return False
        if (stride := gcd(self.stride, other.stride)) <= 1:
            return True
        distance = (other.start - self.start) % stride
        return distance < (self.size or self.end - self.start) or stride - distance < (
            other.size or other.end - other.start
        )


VALUE = Span(0, 64)
"""All of a variable that is not in the frame."""
ANYWHERE = Span(0, _FAR, 1, 1)


def elements(word: int) -> Span:
    """Any pointer of an array."""
    return Span(0, _FAR, word, word)


class Place(NamedTuple):
    root: str
    """A variable's key, `FRAME`, `GLOBALS`, `RETURNED`, or `@` and the address of a call for its result."""
    path: tuple[Span, ...]
    """Each span but the last holds the pointer to what the next one is in."""

    def leads_to(self, other: "Place") -> bool:
        """Whether the other is here, or behind a pointer that is here."""
        return (
            self.root == other.root
            and len(self.path) <= len(other.path)
            and all(map(Span.overlaps, self.path, other.path))
        )

    def overlaps(self, other: "Place") -> bool:
        return len(self.path) == len(other.path) and self.leads_to(other)

    def covers(self, other: "Place") -> bool:
        own, theirs = self.path[-1], other.path[-1]
        is_beside = self.root == other.root and self.path[:-1] == other.path[:-1]
        return is_beside and own.start <= theirs.start and theirs.end <= own.end

    @property
    def is_exact(self) -> bool:
        return not any(span.stride for span in self.path)

    def pointee(self) -> "Pointer":
        return Pointer(self, 0, 0, None)


class Pointer(NamedTuple):
    base: Place
    """What holds the pointer that it is made from. For the frame and the globals, the path is empty."""
    offset: int
    stride: int
    """Unless 0, some multiple of it may have been added."""
    limit: int | None
    """Where its object ends, in the frame or among the globals."""

    def at(self, span: Span, *rest: Span) -> Place:
        """The place that is `span` from where it points, or behind that."""
        start, stride = self.offset + span.start, gcd(self.stride, span.stride)
        size = span.size or span.end - span.start
        if not stride:
            own = Span(start, start + size)
        elif self.limit is not None and self.limit > start:
            own = Span(start, self.limit, stride, min(size, stride))
        elif self.limit is not None:
            own = Span(start, start + _NEAR, stride, min(size, stride))
        else:
            own = _open(start, stride, size)
        return Place(self.base.root, (*self.base.path, own, *rest))

    def within(self, place: Place) -> tuple[Span, ...]:
        """The opposite of `at`, for a place that it leads to."""
        span, *rest = place.path[len(self.base.path) :]
        start, stride = span.start - self.offset, gcd(self.stride, span.stride)
        if not stride:
            return Span(start, span.end - self.offset), *rest
        return _open(
            start % stride if self.stride else start, stride, span.size or span.end - span.start
        ), *rest

    def whole(self) -> Place:
        """All that other code could reach through it, short of further pointers."""
        end = self.offset + _FAR if self.limit is None else max(self.limit, self.offset + 1)
        return Place(self.base.root, (*self.base.path, Span(self.offset, end, 1, 1)))

    def indexed(self, stride: int) -> "Pointer":
        return self._replace(stride=gcd(self.stride, stride))


def _open(start: int, stride: int, size: int) -> Span:
    """Few forms, so that a pointer that creeps through a text does not make a new place at each step."""
    start = start % stride if start < 0 else start - start % _ALIGNMENT if stride == 1 else start
    return Span(
        start, start + (_FAR if start < stride else max(_NEAR, 4 * stride)), stride, min(size, stride)
    )


def argument_of(root: str) -> int | None:
    return int(root[3:]) if root.startswith("arg") and root[3:].isdecimal() else None


def passed(position: int, *path: Span) -> Place:
    return Place(f"arg{position}", (VALUE, *path))
