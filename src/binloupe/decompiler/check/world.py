"""A made-up state. Memory has a value wherever it is read, and every call gives it new ones."""

from bisect import bisect_right
from typing import NamedTuple

from binloupe.arch.record import Place
from binloupe.decompiler.calls.signatures import Argument
from binloupe.decompiler.work import Work
from binloupe.ir.evaluate import ones, scramble, signed
from binloupe.ir.values import Value

Source = tuple[int, int, int]
"""An input: how many calls came before it, its address and its size. A register has an address below zero."""
Words = dict[int, int]
"""Memory, by an eighth of the address."""
RETURN = 0x5EED0000
_IMPORTS, _HEAP, _THREADS, _STACK = 0x58000000, 0x68000000, 0x7C000000, 0x7FF00000
_DEEPEST, _HIGHEST = 0x2000000, 0x10000
_MASKS = [ones(size) for size in range(65)]


class VoidError(Exception):
    """The run has come to what no real one does, such as a division by zero, so the rest of it shows nothing."""


class Event(NamedTuple):
    """A call, an intrinsic or the return."""

    target: int | str
    arguments: list[int]
    written: Words
    """Since the event before."""
    result: int = 0


class Setting:
    """What all the states of one function have in common."""

    def __init__(self, work: Work) -> None:
        self.work, context = work, work.context
        self.word, self.is_big_endian = context.word, context.is_big_endian
        self.sp = _STACK - context.processor.return_address
        self.stack = range(_STACK - _DEEPEST, _STACK + _HIGHEST)
        self.threads = {cell: _THREADS + 0x100000 * n for n, cell in enumerate(context.registers.threads)}
        registers = context.registers
        named = {arg for piece in work.pieces for step in piece.steps for arg in step.args if arg.name}
        free = (registers.ordinary | named) - {*registers.resting, *registers.threads}
        self.cells = {cell: -16 * n for n, cell in enumerate(sorted(free, key=lambda cell: cell.name), 1)}
        regions = context.program.summary.segments
        # Made-up pointers are often small, and what lies below an ELF file's code is only for the loader.
        own = [
            s.start for s in context.program.summary.sections if s.executable or s.name.startswith(".rodata")
        ]
        lowest = min(own) if own and context.header.format == "elf" and context.header.type != "object" else 0
        self.image = range(
            max(min(r.start for r in regions), lowest) >> 3, (max(r.end for r in regions) >> 3) + 1
        )
        self.steady = {self._address(guard) >> 3 for guard in work.guards}
        found = {value.number for value in work.function.uses if value.op == "Const" and value.size <= 8}
        self.constants = sorted(found) or [0]
        self._edges = _edges(work)
        self._fixed: dict[int, int | None] = {}

    def _address(self, value: Value) -> int:
        if value.op == "Input":
            return self.threads.get(self.work.context.registers.cell(value.about.register), 0)
        if value.op == "Import":
            return self.imported(value.number)
        return sum(map(self._address, value.args), value.number) & ones(self.word)

    def span(self, addr: int, size: int) -> tuple[range, int]:
        """The words that hold some bytes, the low one first, and how many of its bits lie below them."""
        first, last = addr >> 3, addr + size - 1 >> 3
        if self.is_big_endian and addr >= 0:
            return range(last, first - 1, -1), 8 * (-addr - size & 7)
        return range(first, last + 1), 8 * (addr & 7)

    def imported(self, slot: int) -> int:
        return _IMPORTS + (slot << 6 & 0x7FFFFFF)

    def is_reachable(self, addr: int) -> bool:
        """Whether the C has this part of the stack as memory."""
        return bool(bisect_right(self._edges, addr - self.sp) & 1)

    def fixed(self, index: int) -> int | None:
        """A word of the file that nothing can change."""
        if index not in self._fixed:
            context, word, start = self.work.context, self.word, index << 3
            places, value = range(start, start + 8, word), None
            is_constant = any(context.fixed(addr, 1) is not None for addr in (start, start + 7))
            if is_constant or any(
                context.fixed(addr, word) is not None or context.import_at(addr) for addr in places
            ):
                memory = context.program.memory
                data = memory.read(start, 8) if start in memory and start + 7 in memory else b""
                data = (
                    data
                    if len(data) == 8
                    else bytes(memory.integer(addr, 1) or 0 for addr in range(start, start + 8))
                )
                value = int.from_bytes(data, memory.byte_order)
                for addr in filter(context.import_at, places):
                    shift = self.span(addr, word)[1]
                    value = value & ~(ones(word) << shift) | self.imported(addr) << shift
            self._fixed[index] = value
        return self._fixed[index]


def _edges(work: Work) -> list[int]:
    changes = [
        (edge, step)
        for ranges, weight in ((work.memory, 1), (work.private, -1 << 20))
        for start, end in ranges
        for edge, step in ((start, weight), (end, -weight))
    ]
    edges: list[int] = []
    depth = 0
    for edge, step in sorted(changes):
        depth += step
        if (depth > 0) != bool(len(edges) & 1):
            edges.append(edge)
    return edges


class World:
    """The inputs of one run. A seed gives them all, but for those that are `chosen`."""

    def __init__(self, setting: Setting, seed: int, chosen: dict[tuple[int, int], int]) -> None:
        self.setting, self.seed, self.chosen = setting, seed, chosen
        self._known = {
            key: value for key, value in chosen.items() if not key[0] or key[1] not in setting.steady
        }
        self.allocated: list[range] = []
        # With few places to point at, pointers are often equal.
        self._pointers = 0x30 if seed % 4 == 3 else 0xFFFF0

    def input(self, calls: int, index: int) -> int:
        found = self._known.get((calls, index))
        if found is None:
            if calls and index in self.setting.steady:
                return self.input(0, index)
            bits = scramble(((self.seed << 12) + calls << 44) + index & 0xFFFFFFFFFFFFFFFF, 8)
            found = self._pick(bits)
            if self.setting.word == 4 or not bits >> 61:
                found = found & 0xFFFFFFFF | self._pick(bits >> 29 | bits << 35) << 32 & 0xFFFFFFFFFFFFFFFF
            self._known[calls, index] = found
        return found

    def _pick(self, bits: int) -> int:
        kind, rest = bits & 15, bits >> 4
        if kind < 6:
            return (0, 0, 1, rest & 3, rest & 15, rest & 0xFF)[kind]
        if kind < 11:
            return _HEAP + (rest & self._pointers)
        if kind < 13:
            return self.setting.constants[rest % len(self.setting.constants)]
        return (~(rest & 3) if kind == 13 else bits * 0x9E3779B97F4A7C15 >> 16) & 0xFFFFFFFFFFFFFFFF

    def read(self, source: Source) -> int:
        calls, addr, size = source
        indexes, shift = self.setting.span(addr, size)
        return sum(self.input(calls, index) << 64 * n for n, index in enumerate(indexes)) >> shift & ones(
            size
        )

    def changed(self, source: Source, value: int) -> dict[tuple[int, int], int]:
        calls, addr, size = source
        indexes, shift = self.setting.span(addr, size)
        mask, value = ones(size) << shift, (value & ones(size)) << shift
        return {
            (calls, index): (self.input(calls, index) & ~(mask >> 64 * n) | value >> 64 * n) & ones(8)
            for n, index in enumerate(indexes)
        }

    def sources(self, calls: int, place: Place) -> list[Source]:
        setting = self.setting
        if not place.register:
            return [(calls, setting.sp + place.offset, place.size)]
        parts = setting.work.context.registers.named(place.register, place.size)
        return [(calls, setting.cells[cell] + offset, size) for cell, offset, size in parts]

    def passed(self, calls: int, places: tuple[Place, ...]) -> int:
        value = done = 0
        for source in (source for place in places for source in self.sources(calls, place)):
            value, done = value | self.read(source) << 8 * done, done + source[2]
        return value

    def extend(self, calls: int, argument: Argument) -> None:
        """A narrow value is extended to an `int` as its type says, and the rest of its word is taken to be zero."""
        place, kind, registers = argument.places[0], argument.type, self.setting.work.context.registers
        whole = registers.cell(place.register).size if place.register else self.setting.word
        is_first = not place.register or not registers.named(place.register)[0].offset
        if kind and kind.kind == "int" and argument.size < whole and is_first:
            value = self.passed(calls, (place,))
            source = self.sources(calls, place)[0]
            convention = self.setting.work.context.convention
            is_whole = bool(convention.extends_to_word) or not place.register
            is_signed = convention.extension(argument.size, is_signed=kind.signed) == "SExt"
            extended = signed(value, place.size) & ones(whole if is_whole else 4) if is_signed else value
            skip = (whole - place.size) * (self.setting.is_big_endian and not place.register)
            self._known |= self.changed((source[0], source[1] - skip, whole), extended)


class Memory:
    """As the program, and what it calls, can see it."""

    def __init__(self, world: World) -> None:
        self._world, self._setting = world, world.setting
        self._last = ones(world.setting.word) >> 3
        self._step = -1 if world.setting.is_big_endian else 1
        """From a word to the one that holds the next higher bits of a value."""
        self.calls = 0
        self.written: Words = {}

    def word(self, index: int, written: Words) -> int:
        if index in self._setting.image and (fixed := self._setting.fixed(index)) is not None:
            return fixed
        found = written.get(index)
        return self._world.input(self.calls, index) if found is None else found

    def load(self, addr: int, size: int) -> int:
        index, start = (
            (addr >> 3, addr & 7) if self._step > 0 else (addr + size - 1 >> 3 & self._last, -addr - size & 7)
        )
        value = self.word(index, self.written)
        for n in range(1, start + size + 7 >> 3):
            value |= self.word(index + n * self._step & self._last, self.written) << 64 * n
        return value >> 8 * start & _MASKS[size]

    def store(self, addr: int, size: int, value: int) -> None:
        index, start = (
            (addr >> 3, addr & 7) if self._step > 0 else (addr + size - 1 >> 3 & self._last, -addr - size & 7)
        )
        mask, value = _MASKS[size] << 8 * start, value << 8 * start
        while mask:
            part = mask & 0xFFFFFFFFFFFFFFFF
            before = 0 if part == 0xFFFFFFFFFFFFFFFF else self.written.get(index)
            self.written[index] = value & part | (self.word(index, {}) if before is None else before) & ~part
            index, mask, value = index + self._step & self._last, mask >> 64, value >> 64

    def is_hidden(self, addr: int) -> bool:
        """A part of the stack that holds no memory of the C."""
        if addr not in self._setting.stack or self._setting.is_reachable(addr):
            return False
        return not any(addr in block for block in self._world.allocated)

    def hand_over(self) -> Words:
        written, self.written = self.written, {}
        self.calls += 1
        return written
