"""Takes the print of each function of a program."""

import hashlib
import re
import zlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

from binloupe.arch import PROCESSORS
from binloupe.index.disassembler import decode
from binloupe.model.comparison import Print
from binloupe.model.index import MANAGED, Block, Instruction, RefKind, String
from binloupe.store.program import Program, StoredFunction

_NUMBER = re.compile(r"(?<![\w*])-?(?:0x[0-9a-f]+|\d+)\b")
_REGISTER = re.compile(r"\b(?!ptr|byte|[dq]?word)[a-z]\w*")
_MEMORY = re.compile(r"\[[^]]*]")
_SAVED = re.compile(r"x(\d+), (?:x(\d+), )?\[(?:sp|x29)(?:, #(\w+))?]")
_BASED = re.compile(r"\[x(\d+)(?:, #\w+)?]$|^x\d+, x(\d+), #\w+$")
_STACK = re.compile(r"\[(?:[re]?sp|[re]bp|x29|fp)\b[^]]*]|-?\w*\((?:\$?sp|\$fp|r1)\)")
# Linkers add and drop these, and turn one way of forming an address into another.
_FILLERS = frozenset({"nop", "nop.w", "adrp", "endbr64", "endbr32"})
_TAKES_AN_ADDRESS = frozenset({"mov", "lea", "adr", "add", "ldr"})
_CONSTANTS = [
    (re.compile(pattern), size)
    for pattern, size in (
        (r"xmmword|^ldr q", 16), (r"(?:xmm|^f).*qword|^v?ldr d", 8), (r"(?:xmm|^f).*dword|^v?ldr s\d", 4),
    )
]  # fmt: skip
"""Floating-point and vector constants, which do not fit in an instruction, with their sizes."""
_LONGEST_TEXT = 200
_FARTHEST_SLOT = 512
_MOST_SLOTS = 8
_MOST_REPEATS = 8


def prints_of(program: Program, progress: Callable[[float], object] = float) -> list[Print]:
    """Thunks have none, and a fragment is part of its parent's."""
    reader = _Reader(program)
    chosen = [f for f in reader.functions.values() if f.kind in ("function", "library")]
    prints = []
    for position, function in enumerate(chosen):
        if position % 500 == 0:
            progress(position / len(chosen))
        prints.append(reader.print_of(function))
    return prints


def real_strings(program: Program) -> Iterator[String]:
    """Less the pointers that happen to read as text, which change whenever something moves."""
    memory, word = program.memory, program.memory.pointer_size
    for string in program.strings():
        may_be_pointer = program.header.base and string.size < word
        if not may_be_pointer or (memory.integer(string.addr, word) or 0) not in memory:
            yield string


@lru_cache(1 << 16)
def _outline(mnemonic: str, operands: str) -> tuple[int, tuple[int, ...]]:
    """An instruction's kind, and its numbers. Where things lie on the stack says nothing."""
    bare = _STACK.sub("[]", operands)
    kind = _REGISTER.sub("r", _NUMBER.sub("0", bare))
    numbers = (int(number, 16 if "x" in number else 10) for number in _NUMBER.findall(bare))
    return zlib.crc32(f"{mnemonic} {kind}".encode()), tuple(number & 0xFFFF_FFFF for number in numbers)


def _without_address(instruction: Instruction, target: int) -> tuple[str, str]:
    mnemonic, operands = instruction.mnemonic, instruction.operands
    first, _, rest = operands.partition(", ")
    if mnemonic in _TAKES_AN_ADDRESS and rest and "[" not in first and "*" not in rest:
        return "lea", _wide(first)
    if (spelled := hex(target)) in operands:
        return mnemonic, operands.replace(spelled, "@")
    return mnemonic, _MEMORY.sub("[@]", operands) if "[" in operands else _NUMBER.sub("@", operands)


def _wide(register: str) -> str:
    """An address below 4 GB is loaded into the lower half of a register."""
    return register.replace("e", "r").removesuffix("d")


def _uses_of_saved_pages(instructions: list[Instruction]) -> Iterator[int]:
    """GCC keeps the result of an `adrp` on the stack, so that what completes the address refers to nothing."""
    pages: set[str | int] = set()  # Registers by their numbers as text, and places on the stack.
    for instruction in instructions:
        mnemonic, operands = instruction.mnemonic, instruction.operands
        if mnemonic in ("str", "stp", "ldr", "ldp") and (saved := _SAVED.fullmatch(operands)):
            for n, register in enumerate(filter(None, saved.groups()[:2])):
                place = int(saved[3] or "0", 0) + 8 * n
                if mnemonic[0] == "l":
                    (pages.add if place in pages else pages.discard)(register)
                elif register in pages:
                    pages.add(place)
            continue
        based = _BASED.search(operands)
        if based and (based[1] or (mnemonic == "add" and based[2])) in pages:
            yield instruction.addr
        first = operands.partition(",")[0]
        if mnemonic == "adrp":
            pages.add(first[1:])
        elif mnemonic in ("bl", "blr"):
            pages -= set(map(str, range(19)))
        elif not mnemonic.startswith(("st", "cb", "tb", "cm")):
            pages.discard(first[1:])


class _Reader:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.functions = {function.addr: function for function in program.functions()}
        self._fragments: dict[int, list[int]] = defaultdict(list)
        for function in self.functions.values():
            if function.parent is not None:
                self._fragments[function.parent].append(function.addr)
        names = program.names()
        self._names = {name.addr: name.raw or name.name for name in reversed(names)}
        # A compiler numbers its static variables afresh in each build.
        self._globals = {n.addr: n.name.partition(".")[0] for n in names if n.kind == "data" and n.size}
        self._strings = list(real_strings(program))
        self._string_starts = [string.addr for string in self._strings]
        self._targets: dict[int, int] = {}
        self._calls: set[int] = set()
        self._accesses: set[int] = set()
        pointers, read = [], set()
        for source, target, kind, owner in program.references_from(0, 1 << 64):
            if owner is not None:
                self._targets[source] = target
                if kind != RefKind.ADDRESS:
                    read.add(target)
                if kind <= RefKind.JUMP:
                    self._calls.add(source)
                elif kind != RefKind.ADDRESS:
                    self._accesses.add(source)
            elif kind == RefKind.ADDRESS:
                pointers.append((source, target))
        self._slots = self._slots_in(pointers)
        self._pointers = {place: target for place, target in pointers if place in read}

    def _text_at(self, addr: int) -> str | None:
        position = bisect_right(self._string_starts, addr) - 1
        string = self._strings[position] if position >= 0 else None
        if string is None or addr >= string.addr + string.size:
            return None
        skip = (addr - string.addr) // (2 if string.kind == "utf-16" else 1)
        return f'"{string.text[skip : skip + _LONGEST_TEXT]}"'

    def _slots_in(self, pointers: list[tuple[int, int]]) -> dict[int, list[str]]:
        """Tables of commands, methods and tests keep each function beside its name."""
        slots: dict[int, list[str]] = defaultdict(list)
        last, label = 0, ""
        for place, target in pointers:
            if target in self.functions:
                if label and place - last <= _FARTHEST_SLOT and len(slots[target]) < _MOST_SLOTS:
                    slots[target].append(f"{label}+{place - last}")
            elif text := self._text_at(target):
                last, label = place, text
        return slots

    def _use(self, target: int, hops: int = 4) -> int | str | None:
        if imported := self._program.import_slots.get(target):
            return imported.raw
        if function := self.functions.get(target):
            if function.target is not None and hops:
                return self._use(function.target, hops - 1)
            return target if function.parent is None else None
        if (text := self._text_at(target)) or not hops or target not in self._pointers:
            return text
        return self._use(self._pointers[target], 0)

    def _datum(self, instruction: Instruction, target: int) -> str:
        memory, section = self._program.memory, self._program.section_at(target)
        if section is None or section.writable:
            return self._globals.get(target, "")
        text = f"{instruction.mnemonic} {instruction.operands}"
        size = next((size for pattern, size in _CONSTANTS if pattern.search(text)), 0)
        words = (memory.integer(at, memory.pointer_size) or 0 for at in range(target, target + size, 4))
        holds_address = any(word > 0xFFFF and word in memory for word in words)
        return "" if holds_address else memory.read(target, size).hex()

    def _instructions(self, function: StoredFunction, blocks: list[Block]) -> Iterator[Instruction]:
        if function.source == MANAGED:
            yield from self._program.listing(function.addr)
            return
        runs: list[list[int]] = []
        for block in blocks:
            if runs and runs[-1][1] == block.start:
                runs[-1][1] = block.end
            else:
                runs.append([block.start, block.end])
        memory, arch = self._program.memory, self._program.header.arch
        for start, end in runs:
            yield from decode(memory, arch, start, end, thumb=function.thumb)

    def print_of(self, function: StoredFunction) -> Print:
        parts = (function.addr, *self._fragments.get(function.addr, ()))
        blocks = [block for part in parts for block in self._program.blocks(part)]
        blocks.sort(key=lambda block: not 0 <= block.start - function.addr < function.size)
        jumps = {block.last: block.successors for block in blocks if block.successors}
        instructions = list(self._instructions(function, blocks))
        if PROCESSORS[self._program.header.arch].tracing:
            from binloupe.analysis.compare.address_parts import address_parts

            for addr in list(address_parts(self._program, blocks, self._targets)):
                self._targets.setdefault(addr, -1)
        elif function.source != MANAGED and self._program.header.arch.pointer_size == 4:
            self._mark_halves(instructions)
        elif PROCESSORS[self._program.header.arch].encodings.has_pages:
            for addr in _uses_of_saved_pages(instructions):
                self._targets.setdefault(addr, -1)
        lines, kinds, numbers, uses = list[str](), [0], set[int](), list[int | str]()
        places, leads, calls = dict[int, int](), list[int](), list[int | str]()
        data: list[str] = []
        for instruction in instructions:
            addr, mnemonic, operands = instruction.addr, instruction.mnemonic, instruction.operands
            places[addr] = len(lines)
            if mnemonic in _FILLERS or (mnemonic == "xchg" and operands == "ax, ax"):
                continue
            target = self._targets.get(addr)
            # In IL, a member that the operand names is the same in every build.
            if target is not None and (function.source != MANAGED or operands.startswith("0x")):
                mnemonic, operands = _without_address(instruction, target)
                data.append(self._datum(instruction, target) if addr in self._accesses else "")
                use = self._use(target)
                # A vector of one byte over and over is not text, and runs on into whatever follows it.
                is_vector = data[-1] and isinstance(use, str) and use[0] == '"' and len(set(use)) <= 2
                if use is not None and not is_vector:
                    uses.append(use)
                    if addr in self._calls:
                        calls.append(use)
            elif addr in jumps:
                for successor in jumps[addr]:
                    if operands.endswith(spelled := hex(successor)):
                        operands = operands.removesuffix(spelled)
                        leads.append(successor)
            lines.append(f"{mnemonic} {operands}")
            kind, found = _outline(mnemonic, operands)
            kinds.append(kind)
            numbers.update(found)
        lines += [str(places.get(successor)) for successor in leads]
        if any(len(successors) > 2 for successors in jumps.values()):
            tables = (table for part in parts for table in self._program.jump_tables(part))
            data += [str([places.get(target) for target in table.targets]) for table in tables]
        digest = hashlib.blake2b("\n".join(lines).encode(errors="replace"), digest_size=8).digest()
        shape = [
            (first * 0x9E3779B1 + second + repeat * 0x85EBCA6B) & 0xFFFF_FFFF
            for (first, second), count in Counter(pairwise(kinds)).items()
            for repeat in range(min(count, _MOST_REPEATS))
        ]
        return Print(
            function.addr,
            sum(block.end - block.start for block in blocks),
            len(kinds) - 1,
            self._names.get(function.addr, ""),
            int.from_bytes(digest, "little", signed=True),
            shape,
            sorted(numbers),
            uses,
            calls,
            self._slots.get(function.addr, []),
            data if any(data) else [],
        )

    def _mark_halves(self, instructions: list[Instruction]) -> None:
        """On 32-bit processors, part of an address is in an instruction that refers to nothing by itself."""
        low: dict[str, int] = {}
        for before, instruction in pairwise([instructions[0], *instructions] if instructions else ()):
            register = instruction.operands.partition(",")[0]
            if instruction.mnemonic == "movw":
                low[register] = instruction.addr
            elif instruction.mnemonic == "movt" and register in low and instruction.addr in self._targets:
                self._targets.setdefault(low[register], -1)
            elif instruction.mnemonic == "call" and register == hex(instruction.addr + instruction.size):
                self._targets.setdefault(instruction.addr, -1)
            elif instruction.mnemonic == "add" and before.mnemonic in ("call", "pop"):
                # The distance from here to the GOT, in position-independent x86 code.
                base = before.addr + sum(instruction.constants) & 0xFFFF_FFFF
                if (segment := self._program.memory.segment_at(base - 1)) and not segment.executable:
                    self._targets.setdefault(instruction.addr, -1)
