"""The features of x86 and x86-64 instructions. Each distinct encoding is looked at once."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from iced_x86 import Decoder, Instruction, MemorySizeExt, Mnemonic, OpKind, Register, RegisterExt

from binloupe.analysis.capabilities.features import Extracted
from binloupe.analysis.capabilities.rules import Key
from binloupe.model.index import Block, Exit
from binloupe.store.program import Program

# Rules spell a few instructions as other disassemblers do.
_ALIASES = {"je": "jz", "jne": "jnz", "int1": "icebp", "sete": "setz", "setne": "setnz", "sal": "shl"}
_MNEMONICS = {value: name.lower() for name, value in vars(Mnemonic).items() if isinstance(value, int)}
_IMMEDIATE_BITS = {
    **dict.fromkeys((OpKind.IMMEDIATE8, OpKind.IMMEDIATE8_2ND), 8),
    **dict.fromkeys((OpKind.IMMEDIATE16, OpKind.IMMEDIATE8TO16), 16),
    **dict.fromkeys((OpKind.IMMEDIATE32, OpKind.IMMEDIATE8TO32), 32),
    **dict.fromkeys((OpKind.IMMEDIATE64, OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32TO64), 64),
}
_STACK = (Register.ESP, Register.EBP, Register.RSP, Register.RBP)
_XORS = ("xor", "xorps", "xorpd", "pxor")
_PEB = {Register.FS: ("fs access", 0x30), Register.GS: ("gs access", 0x60)}
_PRINTABLE = re.compile(rb"[\t-\r -~]+|(?:[\t-\r -~]\0)+")
_LARGEST_STRUCTURE = 0x10000
_COOKIE_REACH = 0x40
_SHORTEST_STACK_STRING = 9
_Segment = tuple[range, bytes, Decoder]


class X86:
    def __init__(self, program: Program, out: Extracted) -> None:
        self._memory, self._out = program.memory, out
        self._bits = 8 * program.header.arch.pointer_size
        self._fixed = program.header.base >= _LARGEST_STRUCTURE
        self._encodings: defaultdict[bytes, list[int]] = defaultdict(list)
        self._segments: dict[int, _Segment] = {}
        self._latest: _Segment = (range(0), b"", Decoder(self._bits, b""))
        self._cookie_zones: dict[int, range] = {}
        """By the place of a block, the addresses at which a function sets or checks its stack cookie."""

    def read(self, blocks: list[Block], thumb: bool) -> None:
        addrs, encodings, starts = self._out.addrs, self._encodings, self._out.blocks
        place, note, entry = len(addrs), addrs.append, self._out.function_addrs[-1]
        span, code, decoder = self._latest
        for block in blocks:
            start = block.start
            if start not in span:
                span, code, decoder = self._latest = self._segment_at(start)
            starts.append(place)
            if block.exit == Exit.RETURN:
                reach = _COOKIE_REACH * (2 if start == entry else 1)
                self._cookie_zones[place] = range(block.end - reach, block.end)
            elif start == entry:
                self._cookie_zones[place] = range(start, start + _COOKIE_REACH)
            base = span.start
            decoder.position = decoder.ip = at = start - base
            for instruction in islice(decoder, block.instructions):
                end = instruction.next_ip
                encodings[code[at:end]].append(place)
                note(base + at)
                at = end
                place += 1

    def _segment_at(self, addr: int) -> _Segment:
        """Making a decoder costs as much as decoding a block, so each segment has one."""
        segment = self._memory.segment_at(addr)
        assert segment is not None
        if segment.start not in self._segments:
            code = bytes(self._memory.view(segment.start, segment.size))
            self._segments[segment.start] = (
                range(segment.start, segment.end),
                code,
                Decoder(self._bits, code),
            )
        return self._segments[segment.start]

    def finish(self, imports_read: dict[int, set[str]]) -> None:
        wanted, addrs = self._out.code.places, self._out.addrs
        stacked: Counter[int] = Counter()
        decoder = Decoder(self._bits, b"".join(self._encodings))
        position = 0
        for encoding, places in self._encodings.items():
            decoder.position = position
            position += len(encoding)
            instruction = decoder.decode()
            name = _MNEMONICS[instruction.mnemonic]
            for key in self._features(instruction, name):
                if key in wanted:
                    wanted[key] += places
            if name in _XORS and (
                instruction.op0_register != instruction.op1_register or not instruction.op0_register
            ):
                may_be_cookie = instruction.op1_register in (Register.NONE, *_STACK)
                for place in places:
                    if not (may_be_cookie and addrs[place] in self._cookie_zones.get(self._block(place), ())):
                        self._out.code.add(("characteristic", "nzxor"), place)
            elif name == "mov" and (length := _characters_stacked(instruction)):
                for place in places:
                    stacked[self._block(place)] += length
        long_enough = (block for block, length in stacked.items() if length >= _SHORTEST_STACK_STRING)
        self._out.code.add(("characteristic", "stack string"), *long_enough)
        for place, names in imports_read.items():
            for call in self._calls_through(place):
                for name in names:
                    self._out.code.add(("api", name), call)

    def _block(self, place: int) -> int:
        return self._out.blocks[bisect_right(self._out.blocks, place) - 1]

    def _decode(self, place: int) -> Instruction:
        return Decoder(self._bits, bytes(self._memory.view(self._out.addrs[place], 15))).decode()

    def _calls_through(self, load: int) -> Iterator[int]:
        """The calls through a register that an import was loaded into, up to where it is next set."""
        functions, first = self._out.functions, self._decode(load)
        if first.mnemonic != Mnemonic.MOV or first.op0_kind != OpKind.REGISTER:
            return
        following = bisect_right(functions, load)
        end = functions[following] if following < len(functions) else len(self._out.addrs)
        register = RegisterExt.full_register(first.op0_register)
        for place in range(load + 1, min(end, load + 1000)):
            instruction = self._decode(place)
            if RegisterExt.full_register(instruction.op0_register) != register:
                continue
            if instruction.mnemonic in (Mnemonic.CALL, Mnemonic.JMP):
                yield place
            elif instruction.mnemonic not in (Mnemonic.PUSH, Mnemonic.POP, Mnemonic.TEST, Mnemonic.CMP):
                return

    def _features(self, instruction: Instruction, name: str) -> Iterator[Key]:
        yield "mnemonic", name
        if name in _ALIASES:
            yield "mnemonic", _ALIASES[name]
        if name == "call":
            if instruction.is_call_near:
                if instruction.near_branch_target == instruction.next_ip:
                    yield "characteristic", "call $+5"
                return
            if instruction.op0_register or instruction.memory_base not in (Register.NONE, Register.RIP):
                yield "characteristic", "indirect call"
        if name == "nop" or name[0] == "j":
            return
        for index in range(instruction.op_count):
            kind = instruction.op_kind(index)
            if kind == OpKind.MEMORY:
                yield from self._memory_features(instruction, name, index)
            elif bits := _IMMEDIATE_BITS.get(kind):
                value = instruction.immediate(index) & ((1 << bits) - 1)
                moves_stack = name == "add" and instruction.op0_register in (Register.ESP, Register.RSP)
                if moves_stack or (self._fixed and value >= _LARGEST_STRUCTURE and value in self._memory):
                    continue
                yield from _operand("number", index, value)
                if value >> 31 == 0x1_FFFF_FFFF:
                    # Such as HKEY_CURRENT_USER, which rules give in 32 bits.
                    yield from _operand("number", index, value & 0xFFFF_FFFF)
                if name == "add" and 0 < value < _LARGEST_STRUCTURE:
                    yield from _operand("offset", index, value)

    def _memory_features(self, instruction: Instruction, name: str, index: int) -> Iterator[Key]:
        base, half = instruction.memory_base, 1 << self._bits - 1
        if base == Register.RIP:
            return
        offset = (instruction.memory_displacement + half) % (2 * half) - half
        if instruction.segment_prefix in _PEB:
            access, peb = _PEB[instruction.segment_prefix]
            yield "characteristic", access
            if offset == peb and name in ("mov", "push") and (peb == 0x60) == (self._bits == 64):
                yield "characteristic", "peb access"
        if not base and not instruction.memory_index:
            if offset not in self._memory or not self._fixed:
                yield from _operand("number", index, offset)
        elif base not in _STACK or instruction.memory_index:
            yield from _operand("offset", index, offset)
            if name == "lea" and not instruction.memory_index:
                yield from _operand("number", index, offset)


def _operand(kind: str, index: int, value: int) -> tuple[Key, Key]:
    return (kind, value), (f"operand[{index}].{kind}", value)


def _characters_stacked(instruction: Instruction) -> int:
    if instruction.memory_base not in _STACK or instruction.op1_kind not in _IMMEDIATE_BITS:
        return 0
    size = min(MemorySizeExt.size(instruction.memory_size), 4)
    data = instruction.immediate(1).to_bytes(8, "little")[:size]
    return len(data.replace(b"\0", b"")) if _PRINTABLE.fullmatch(data) else 0
