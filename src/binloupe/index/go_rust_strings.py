"""Cuts the strings of Go and Rust, which lie end to end and have their lengths beside their pointers."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from binloupe.formats.memory import Memory
from binloupe.index.space import Space
from binloupe.index.trace import ADDRESS
from binloupe.model.index import Reference, String

_RUST, _GO = re.compile(rb"/rustc/"), re.compile(rb"runtime\.goexit")
_WINDOW = 28
# The rest of the instruction that takes the address, perhaps a store of it, then a move of a small number.
_X86_STORE = (
    rb"(?:[\x48\x49\x4c]?\x89(?:[\x04\x0c\x14\x1c\x34\x3c]\x24|[\x44\x4c\x54\x5c\x74\x7c]\x24."
    rb"|[\x84\x8c\x94\x9c\xb4\xbc]\x24.{4}|[\xc0-\xff]))"
)
_X86_LENGTH = re.compile(
    rb"(?:[\x48\x4c]\x8d.{5}|\x8d.{5})%b{0,2}?(?:\x41?[\xb8-\xbf]|\x48?\xc7(?:\x44\x24.|\x84\x24.{4}))(..)\0\0"
    % _X86_STORE,
    re.DOTALL,
)
_PLACEHOLDER = 0xC0
_LONGEST_TEMPLATE = 4096


def cut_counted(space: Space, strings: list[String], references: list[Reference]) -> list[String]:
    """Adds a reference to each piece of a format template, from the code that uses the template."""
    rust, go = (any(map(mark.search, space.memory.contents)) for mark in (_RUST, _GO))
    if not rust and not go:
        return strings
    users: dict[int, list[Reference]] = {}
    for reference in references:
        if reference[2] == ADDRESS:
            users.setdefault(reference[1], []).append(reference)
    cuts, marks = set(users), set()
    for addr, found in users.items() if rust else ():
        for start, size in template(space.memory, addr) if found[0][3] is not None else ():
            cuts |= {start - 1, start, start + size}
            marks.add(start - 1)
            references += [(source, start, ADDRESS, owner) for source, _, _, owner in found]
    ordered = sorted(cuts)
    pieces = (piece for string in strings for piece in _cut(string, ordered) if piece.addr not in marks)
    return [part for piece in pieces for part in _ended(space, piece, users.get(piece.addr, ()))]


def template(memory: Memory, addr: int) -> list[tuple[int, int]]:
    """The start and size of each literal. Recent Rust puts a length ahead of each, and a zero after all."""
    data = memory.view(addr, _LONGEST_TEMPLATE)
    pieces, at, placeholders, after_text = [], 0, 0, False
    while at < len(data) and (head := data[at]):
        if head >= _PLACEHOLDER:
            # Its low bits say which of flags, width, precision and argument follow.
            at += 1 + 4 * (head & 1) + 2 * (head & 0xE).bit_count()
            placeholders, after_text = placeholders + 1, False
            continue
        literal = str(data[at + 1 : at + 1 + head], "utf-8", "surrogateescape")
        if head >= 0x80 or after_text or not "".join(literal.split()).isprintable():
            return []
        pieces.append((addr + at + 1, head))
        at, after_text = at + 1 + head, True
    return pieces if placeholders and at < len(data) else []


def _cut(string: String, cuts: Sequence[int]) -> Iterator[String]:
    inside = cuts[bisect_left(cuts, string.addr + 1) : bisect_left(cuts, string.addr + string.size)]
    if not inside or string.kind == "utf-16":
        yield string
        return
    data = string.text.encode()
    offsets = [cut - string.addr for cut in inside if data[cut - string.addr] & 0xC0 != 0x80]
    for start, end in zip([0, *offsets], [*offsets, len(data)], strict=True):
        piece = data[start:end]
        yield String(string.addr + start, len(piece), "ascii" if piece.isascii() else "utf-8", piece.decode())


def _ended(space: Space, string: String, users: Sequence[Reference]) -> Iterator[String]:
    """A string runs on into its neighbour if nothing takes that neighbour's address."""
    lengths = [_length_at(space, source, owner is not None) for source, _, _, owner in users[:8]]
    length = max(lengths, default=0)
    return _cut(string, [string.addr + length] if length else [])


def _length_at(space: Space, source: int, in_code: bool) -> int:
    memory = space.memory
    if not in_code:
        return memory.pointer(source + memory.pointer_size) or 0
    read = {"x86": _x86_length, "arm64": _arm64_length}.get(space.record.family)
    return read(bytes(memory.view(source, _WINDOW))) if read else 0


def _x86_length(code: bytes) -> int:
    found = _X86_LENGTH.match(code)
    return int.from_bytes(found[1], "little") if found else 0


def _arm64_length(code: bytes) -> int:
    """From a move into the register after the one that has just been given the address."""
    first, second = (int.from_bytes(code[at : at + 4], "little") for at in (0, 4))
    if second & 31 != (first & 31) + 1:
        return 0
    if second & 0x7FE00000 == 0x52800000:
        return second >> 5 & 0xFFFF
    if second & 0xFFC003E0 == 0xB24003E0:
        # Go writes a number that is one run of ones as a logical immediate.
        return ((2 << (second >> 10 & 63)) - 1) << (-(second >> 16) & 63)
    return 0
