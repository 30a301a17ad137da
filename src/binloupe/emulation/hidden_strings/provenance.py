"""Tells text that a program hides from text that it only copies, joins or formats."""

import re
from collections.abc import Iterator
from functools import cache, cached_property

from binloupe.model.index import RefKind
from binloupe.model.plausible_text import is_plausible
from binloupe.store.program import Program

_PIECE, _NEARBY_PIECE = 5, 4
"""Letters in a row that are no coincidence: in all of a program's strings, and in the bytes of one function."""
_ENOUGH, _LONGEST_LITERAL, _MOST_CALLEES = 200, 256, 64
_STRAY = 3
_NUMBER = re.compile(r"[-+ ]*(?:0x[0-9a-f]*\.?[0-9a-f]*(?:p[-+]?\d+)?|[\d,:]*\.?\d*(?:e[-+]?\d*)?)\s*", re.I)
_CIPHER_CONSTANTS = "expand 32-byte k expand 16-byte k"
"""Salsa20 and ChaCha move these about, four letters at a time."""
_WORD = re.compile(r"[A-Za-z0-9]{4,}")
_HEX = re.compile(r".?[0-9a-fx\s:,%\\-]+\.*", re.I)
"""A number, or a record of them, as a table of digits writes it."""


class Provenance:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._nearby = cache(self._bytes_of)

    @cached_property
    def _visible(self) -> str:
        return "\0".join(string.text for string in self._program.strings()).lower()

    def is_hidden(self, text: str, decoded: bool) -> bool:
        """Not so text that the file shows, nor a number, nor what a loop has put together from such text."""
        if not is_plausible(text) or (text := text.lower()) in self._visible or _NUMBER.fullmatch(text):
            return False
        if not decoded:
            return True
        if any(swapped in self._visible for swapped in _byte_swapped(text[:_ENOUGH])):
            return False
        return len(_covered(text, self._visible, _PIECE)) < 0.8 * len(text[:_ENOUGH])

    def is_spelled(self, text: str, functions: set[int]) -> bool:
        """Whether these functions, and those that they call, already have nearly all of it in their bytes."""
        called = {
            target
            for function in functions
            for _, target, kind, _ in self._program.references_of(function)
            if kind <= RefKind.JUMP
        }
        nearby = "\0".join(map(self._nearby, [*functions, *sorted(called)[:_MOST_CALLEES]]))
        text = text[:_ENOUGH]
        if _HEX.fullmatch(text) and "0123456789abcdef" in nearby.lower():
            return True
        covered = _covered(text, nearby + _CIPHER_CONSTANTS, _NEARBY_PIECE)
        # One more word may come from further off, as a module's name does that is put before a type's.
        others = [word for word in _WORD.finditer(text) if covered.isdisjoint(range(*word.span()))]
        if covered and len(others) == 1 and others[0][0].lower() in self._visible:
            covered.update(range(*others[0].span()))
        covered |= _covered(text.lower(), self._visible, _PIECE + 2)
        for target in (target for function in functions for target in self._data(function)):
            literal = (
                bytes(self._program.memory.view(target, _NEARBY_PIECE)).partition(b"\0")[0].decode("latin-1")
            )
            if 1 < len(literal) < _NEARBY_PIECE and (at := text.find(literal)) >= 0:
                covered.update(range(at, at + len(literal)))
        left = sum(letter.isalnum() for at, letter in enumerate(text) if at not in covered)
        return len(covered) > left and left <= max(_STRAY, len(text) // 5)

    def _bytes_of(self, addr: int) -> str:
        """A function's code, and the literals that it refers to, narrow or wide."""
        if (function := self._program.function(addr)) is None:
            return ""
        memory = self._program.memory
        pieces = [
            bytes(memory.view(part.addr, part.size)) for part in (function, *self._program.fragments(addr))
        ]
        pieces += [
            bytes(memory.view(target, _LONGEST_LITERAL)).partition(bytes(3))[0] for target in self._data(addr)
        ]
        data = b"\1".join(pieces)
        return (data + b"\1" + data.replace(b"\0", b"")).decode("latin-1")

    def _data(self, function: int) -> Iterator[int]:
        for _, target, kind, _ in self._program.references_of(function):
            if kind > RefKind.JUMP:
                yield self._program.pointers.get(target, target)


def _byte_swapped(text: str) -> Iterator[str]:
    """What a hash function was given, if this is its block of big-endian words."""
    for size in (4, 8):
        if len(text) >= 2 * size:
            yield "".join(text[at : at + size][::-1] for at in range(0, len(text) - size + 1, size))


def _covered(text: str, source: str, size: int) -> set[int]:
    """The positions that lie in a run of `size` letters which the source has."""
    text = text[:_ENOUGH]
    starts = (at for at in range(len(text) - size + 1) if text[at : at + size] in source)
    return {at for start in starts for at in range(start, start + size)}
