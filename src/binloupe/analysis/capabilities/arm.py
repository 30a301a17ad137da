"""The features of ARM64, ARM and Thumb instructions. Each distinct encoding is looked at once."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

import capstone

from binloupe.analysis.capabilities.features import Extracted
from binloupe.analysis.capabilities.rules import Key
from binloupe.model.index import Block
from binloupe.store.program import Program

_OPERANDS = re.compile(r"\[[^]]*\]|\{[^}]*\}|[^, ][^,]*")
_IMMEDIATE = re.compile(r"#(-?(?:0x[0-9a-f]+|\d+))")
_ACCESS = re.compile(r"\[(\w+)(?:, #(-?\w+))?\]")
_BRANCH = re.compile(r"(?:b|blx?|b\.?(?:eq|ne|[hl][sote]|mi|pl|v[sc]|hi|g[et])|[ct]bn?z|adrp?)$")
_STACK = ("sp", "x29", "fp")
_FIRST_WIDE_THUMB = 0xE8
_LONGEST_BUILD = 24
"""Instructions between two parts of one constant. Compilers interleave several."""


class Arm:
    def __init__(self, program: Program, out: Extracted) -> None:
        self._memory, self._out = program.memory, out
        self._is_64 = program.header.arch.pointer_size == 8
        self._encodings: dict[bool, defaultdict[bytes, list[int]]] = {
            thumb: defaultdict(list) for thumb in (False, True)
        }
        self._parts: dict[int, tuple[str, int, int | None]] = {}
        """By place, a move into a register: the register, the value, and the shift if it is only a part."""

    def read(self, blocks: list[Block], thumb: bool) -> None:
        addrs, encodings = self._out.addrs, self._encodings[thumb]
        for block in blocks:
            code = bytes(self._memory.view(block.start, block.end - block.start)).ljust(2, b"\0")
            self._out.blocks.append(len(addrs))
            at = 0
            while at + 1 < len(code):
                end = at + (2 if thumb and code[at + 1] < _FIRST_WIDE_THUMB else 4)
                encodings[code[at:end]].append(len(addrs))
                addrs.append(block.start + at)
                at = end

    def finish(self, imports_read: dict[int, set[str]]) -> None:
        """The index has already followed imports through registers."""
        wanted = self._out.code.places
        for thumb, encodings in self._encodings.items():
            mode = capstone.CS_MODE_THUMB if thumb and not self._is_64 else capstone.CS_MODE_ARM
            engine = capstone.Cs(capstone.CS_ARCH_ARM64 if self._is_64 else capstone.CS_ARCH_ARM, mode)
            for encoding, places in encodings.items():
                for _, _, mnemonic, text in engine.disasm_lite(encoding, 0, 1):
                    name, operands = mnemonic.removesuffix(".w"), _OPERANDS.findall(text)
                    for key in self._features(name, operands):
                        if key in wanted:
                            wanted[key] += places
                    self._note_constant(name, operands, places, thumb)
        self._join_constants()

    def _features(self, name: str, operands: list[str]) -> Iterator[Key]:
        yield "mnemonic", name
        if name.startswith("blr") or (name == "blx" and operands[0][0] != "#"):
            yield "characteristic", "indirect call"
        if name in ("eor", "eors", "veor") and operands[-1] != operands[-2]:
            yield "characteristic", "nzxor"
        if not operands or operands[0] == "sp" or name in ("movk", "movt") or _BRANCH.match(name):
            return
        for index, operand in enumerate(operands):
            if operand[0] == "[":
                if (access := _ACCESS.match(operand)) and access[1] not in (*_STACK, "pc"):
                    offset = int(access[2] or "0", 0)
                    yield from (("offset", offset), (f"operand[{index}].offset", offset))
            elif (value := self._value(name, operands, operand)) is not None and operands[1:2] != ["sp"]:
                yield from _numbers(index, value)

    def _value(self, name: str, operands: list[str], operand: str) -> int | None:
        if operand in ("wzr", "xzr") and name == "mov":
            return 0
        if not (found := _IMMEDIATE.fullmatch(operand)):
            return None
        value = int(found[1], 0)
        if self._is_64 and operands[-1].startswith("lsl #") and name != "movk":
            value <<= int(operands[-1][5:], 0)
        value = ~value if name in ("mvn", "mvns") else -value if name == "cmn" else value
        return value % (1 << (64 if operands[0][0] == "x" else 32))

    def _note_constant(self, name: str, operands: list[str], places: list[int], thumb: bool) -> None:
        if name in ("mov", "movs", "movw", "movk", "movt"):
            if (value := self._value(name, operands, operands[1])) is not None:
                shift = int(operands[2][5:], 0) if len(operands) > 2 else 0
                part = (operands[0][self._is_64 :], value, {"movk": shift, "movt": 16}.get(name))
                self._parts |= dict.fromkeys(places, part)
        elif name == "ldr" and (access := _ACCESS.match(operands[-1])) and access[1] == "pc":
            for place in places:
                addr = self._out.addrs[place]
                pool = ((addr + 4) & ~3 if thumb else addr + 8) + int(access[2] or "0", 0)
                for key in _numbers(1, self._memory.integer(pool, 4) or 0):
                    self._out.code.add(key, place)

    def _join_constants(self) -> None:
        """A wide constant is built sixteen bits at a time."""
        held: dict[str, tuple[int, int]] = {}
        functions = self._out.functions
        for place, (register, value, shift) in sorted(self._parts.items()):
            if shift is not None:
                since, earlier = held.get(register, (-1, 0))
                if since < max(place - _LONGEST_BUILD, functions[bisect_right(functions, place) - 1]):
                    continue
                value = earlier & ~(0xFFFF << shift) | value << shift
                for key in _numbers(1, value):
                    self._out.code.add(key, place)
            held[register] = (place, value)


def _numbers(index: int, value: int) -> Iterator[Key]:
    # A negative number also counts in 32 bits, which is how rules give HKEY_CURRENT_USER and its like.
    for number in (value, value & 0xFFFF_FFFF)[: 1 + (value >> 31 == 0x1_FFFF_FFFF)]:
        yield from (("number", number), (f"operand[{index}].number", number))
