"""ARM64. Its instructions are fixed words, and masking them is many times faster than a disassembler."""

import re

from binloupe.index.effects import Effect
from binloupe.index.processors import arm64_effects
from binloupe.index.processors.arm64_effects import field, page_or_address
from binloupe.index.processors.base import Processor
from binloupe.index.space import Area, Space
from binloupe.index.trace import ADDRESS, BRANCH, CALL, NOWHERE, READ, WRITE, Halt, Registers, Stop, Trace

# What the tracer does with an instruction. Roles before _ADR matter only while a register holds an address.
_NOTHING, _OVERWRITE, _MOVE, _ADD, _ACCESS, _ADR, _LITERAL = range(7)
_BRANCH, _TEST_BRANCH, _CALL, _JUMP, _REGISTER_BRANCH, _EXCEPTION, _ZERO, _INVALID = range(7, 15)
_PATTERNS = [
    (0xFFE0_0000, 0x0000_0000, _ZERO),
    (0x1F00_0000, 0x1000_0000, _ADR),
    (0xFF80_0000, 0x9100_0000, _ADD),
    (0xFFE0_0000, 0xAA00_0000, _MOVE),
    (0x3B00_0000, 0x1800_0000, _LITERAL),
    (0x0A00_0000, 0x0800_0000, _ACCESS),
    (0xFC00_0000, 0x1400_0000, _JUMP),
    (0xFC00_0000, 0x9400_0000, _CALL),
    (0xFF00_0000, 0x5400_0000, _BRANCH),
    (0x7E00_0000, 0x3400_0000, _BRANCH),
    (0x7E00_0000, 0x3600_0000, _TEST_BRANCH),
    (0xFE00_0000, 0xD600_0000, _REGISTER_BRANCH),
    (0xFF00_0000, 0xD400_0000, _EXCEPTION),
    (0xFFE0_0000, 0xD520_0000, _OVERWRITE),  # mrs
    (0xFF00_0000, 0xD500_0000, _NOTHING),  # hints and barriers
    (0x1FE0_0000, 0x1A40_0000, _NOTHING),  # ccmp
    (0x1C00_0000, 0x1000_0000, _OVERWRITE),
    (0x0E00_0000, 0x0A00_0000, _OVERWRITE),
    (0x0E00_0000, 0x0E00_0000, _NOTHING),  # floating point and Neon
    (0x1E00_0000, 0x0400_0000, _NOTHING),  # SVE
    (0x9E00_0000, 0x8000_0000, _NOTHING),  # SME
]
_ROLES = [
    next((role for mask, bits, role in _PATTERNS if top << 21 & mask == bits), _INVALID)
    for top in range(2048)
]
"""By an instruction's top eleven bits."""

_PRESERVED = range(19, 29)
_VENEER_REGISTERS = (16, 17)
_BRK, _DEBUG_BREAK = 0xD420_0000, 0xD43E_0000
_LOAD_ACQUIRE = 0xC8DF_FC00 >> 10
"""The `ldar` with which MSVC reads import slots."""
_LARGEST_STEP = 16
# A `nop` before `ldr x16, literal` is the start of a Mach-O stub, where the linker did not need an `adrp`.
_PADDING = re.compile(
    rb"(?:\x1f\x20\x03\xd5(?![\x10\x30\x50\x70\x90\xb0\xd0\xf0][\0-\xff]{2}\x58)|\0{4}|\xd4{4})*+"
)
# paciasp, pacibsp, bti c; a store that pushes on the stack; sub sp, sp.
_PROLOGUE = re.compile(
    rb"[\x3f\x7f]\x23\x03\xd5|\x5f\x24\x03\xd5|[\xf3-\xfe][\x03-\x7f][\xa0-\xbf]\xa9|[\xf3-\xfe]\x0f[\x10-\x1f]\xf8"
    rb"|\xff[\x03\x43\x83\xc3][\0-\x3f]\xd1"
)


class Arm64(Processor):
    first_argument = result = 0
    stack_pointer = 31
    preserved = frozenset(_PRESERVED)

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._words = {area: _words(area) for area in space.areas}

    def follow(self, trace: Trace, area: Area, addr: int, previous: int, limit: int, held: Registers) -> Stop:
        came_from = trace.came_from
        for word in self._words[area][(addr - area.start) >> 2 : (limit - area.start + 3) >> 2]:
            if addr in came_from:
                break
            came_from[addr] = previous
            previous, addr = addr, addr + 4
            role = _ROLES[word >> 21]
            if role < _ADR:
                if not held or role == _NOTHING:
                    continue
                if role == _OVERWRITE:
                    held.pop(word & 31, None)
                elif role == _ACCESS:
                    self._access(trace, previous, word, held)
                else:
                    self._derive(trace, previous, word, held)
            elif role == _ADR:
                held[word & 31] = target = page_or_address(word, previous)
                if not word >> 31:
                    self.refer(trace, previous, target, ADDRESS)
            elif role in (_BRANCH, _TEST_BRANCH):
                target = previous + 4 * field(word, 5, 19 if role == _BRANCH else 14)
                trace.exits[previous] = (addr, BRANCH, (target, addr))
                trace.pending.append((target, previous, held.copy()))
            elif role == _CALL:
                target = previous + 4 * field(word, 0, 26)
                trace.call_ends.append(addr)
                held = held and {
                    register: value for register, value in held.items() if register in _PRESERVED
                }
                self.refer(trace, previous, target, CALL)
                if target not in self.returning:
                    return previous, addr, Halt.CALLED, target, held
            elif role == _JUMP:
                return previous, addr, Halt.JUMPED, previous + 4 * field(word, 0, 26), held
            elif role == _LITERAL:
                self._literal(trace, previous, word, held)
            elif halt := self._halt(trace, previous, word, role, held):
                return previous, addr, *halt, held
        return previous, addr, Halt.FELL, addr, held

    def _derive(self, trace: Trace, addr: int, word: int, held: Registers) -> None:
        """An `add` of a constant, or an `orr`, which is how registers are copied."""
        destination = word & 31
        if word >> 24 == 0xAA:
            value = held.get(word >> 16 & 31) if word & 0xFFE0 == 0x03E0 else None
        elif (value := held.get(word >> 5 & 31, -1)) >= 0:
            step = (word >> 10 & 0xFFF) << (12 if word >> 22 & 1 else 0)
            # A pointer that steps through an array is only known in the first round of its loop.
            stepping = value & 0xFFF and step <= _LARGEST_STEP and destination == word >> 5 & 31
            value = None if stepping else value + step
            if value is not None and not word >> 22 & 1:
                self.refer(trace, addr, value, ADDRESS)
        else:
            value = None
        if value is None or destination == 31:
            held.pop(destination, None)
        else:
            held[destination] = value

    def _access(self, trace: Trace, addr: int, word: int, held: Registers) -> None:
        base = held.get(word >> 5 & 31, -1)
        vector, single, pair = word >> 26 & 1, word >> 27 & 7 == 7, word >> 27 & 7 == 5
        loads = word >> 22 & (3 if single and not vector else 1)
        if loads and not vector:
            held.pop(word & 31, None)
            if pair:
                held.pop(word >> 10 & 31, None)
        if base < 0:
            return
        if single and word >> 24 & 1:
            offset = (word >> 10 & 0xFFF) << (4 if vector and word >> 23 & 1 else word >> 30)
        elif single and not word >> 21 & 1:
            offset = 0 if word >> 10 & 3 == 1 else field(word, 12, 9)
        elif pair:
            offset = 0 if word >> 23 & 3 == 1 else field(word, 15, 7) << 2 + (word >> (30 if vector else 31))
        else:
            offset = 0
        if (single and word & 0x0120_0400 == 0x400) or (not single and word >> 23 & 1 and (pair or vector)):
            held.pop(word >> 5 & 31, None)
        self.refer(trace, addr, base + offset, READ if loads else WRITE)
        if word >> 22 == 0x3E5 or word >> 10 == _LOAD_ACQUIRE:
            held[word & 31] = self.space.local_slots.get(base + offset, ~(base + offset))

    def _literal(self, trace: Trace, addr: int, word: int, held: Registers) -> None:
        target = addr + 4 * field(word, 5, 19)
        vector, kind = word >> 26 & 1, word >> 30
        self.refer(trace, addr, target, READ)
        trace.data.append((target, target + (4 << kind if vector else 8 if kind == 1 else 4)))
        if not vector:
            held.pop(word & 31, None)
            value = self.space.memory.pointer(target) if kind == 1 else None
            if target in self.space.imports:
                held[word & 31] = ~target
            elif value is not None and self.space.is_address(value):
                held[word & 31] = value
                self.refer(trace, addr, value, ADDRESS)

    def _halt(self, trace: Trace, addr: int, word: int, role: int, held: Registers) -> tuple[int, int] | None:
        """Whether one of the rarer instructions stops the decoding, and its target."""
        if role == _ZERO:
            trace.oddities += trace.after_call != addr
            return Halt.TRAPPED, NOWHERE
        if role == _EXCEPTION:
            steps_over = word & 0xFFE0_001F != _BRK or (word == _DEBUG_BREAK and trace.after_call != addr)
            held.pop(0, None)
            return None if steps_over else (Halt.TRAPPED, NOWHERE)
        if role == _INVALID or word >> 16 & 31 != 31:
            return Halt.FAILED, NOWHERE
        operation, register = word >> 21 & 7, word >> 5 & 31
        if operation > 1:
            return Halt.RETURNED, NOWHERE
        value = held.get(register)
        if operation == 0:
            if value is not None and (value < 0 or register in _VENEER_REGISTERS):
                return Halt.LEFT, ~value if value < 0 else value
            return Halt.COMPUTED, NOWHERE
        trace.call_ends.append(addr + 4)
        for scratch in [register for register in held if register not in _PRESERVED]:
            del held[scratch]
        if value is not None and ~value in self.space.imports:
            target = self.call_through(trace, addr, ~value)
            return None if target in self.returning else (Halt.CALLED, target)
        if value is not None and self.space.area_at(value):
            self.refer(trace, addr, value, CALL)
        return None

    def effect(self, addr: int, thumb: bool) -> Effect:
        return arm64_effects.effect(self.space.memory.integer(addr, 4) or 0, addr)

    def padding(self, thumb: bool) -> re.Pattern[bytes]:
        return _PADDING

    def prologue(self, thumb: bool) -> re.Pattern[bytes]:
        return _PROLOGUE

    def prepares_jump(self, addr: int, thumb: bool) -> bool:
        word = self.space.memory.integer(addr, 4) or 0
        is_hint = word & 0xFFFF_F01F == 0xD503_201F
        return is_hint or (word & 31 in _VENEER_REGISTERS and _OVERWRITE <= _ROLES[word >> 21] <= _LITERAL)


def _words(area: Area) -> memoryview:
    return memoryview(area.code)[: len(area.code) & ~3].cast("I")
