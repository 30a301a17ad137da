"""ARM and Thumb, on Capstone."""

import re
from collections.abc import Iterator

import capstone

from binloupe.index.effects import Effect, Load, Mask, Scale, Sum, Value, Var
from binloupe.index.processors.arm_effects import ALIGNED_PC, IP, LR, PC, SCRATCH, SP, Operation, parse
from binloupe.index.processors.base import Processor
from binloupe.index.space import Area, Space
from binloupe.index.trace import ADDRESS, BRANCH, CALL, NOWHERE, READ, WRITE, Halt, Registers, Stop, Trace
from binloupe.library.helpers import switch_helper

_WORD = 0xFFFF_FFFF
# Runs are short, and whatever Capstone decodes past the end of one is wasted.
_WINDOW = 48
_RECENT = 32
_MOST_HOPS = 4
_OPENS = re.compile(r"v?push|stm|bx|mov pc|subw?(?:\.w)? sp|str.*\[sp.*!|ldr(?:\.w)? pc|udf|\w+ .*\blr\b")
_IN_A_FRAME = re.compile(r"^blx? |^pop|\b(?:r[4-8]|sb|sl|fp)\b|^str.*\[sp|\[sp, #0x[1-9a-f]\w")
_FARTHEST_JUMP = 1800
"""A little under `b`'s reach, since compilers judge distances roughly."""
_LOWEST_BASE = 0x400
_PADDING = {
    True: re.compile(
        rb"(?:\0\xbf|\xc0\x46|\0\0|\xaf\xf3\0\x80|\0\xf0\x20\xe3|\0\0\xa0\xe1|\xd4\xd4|\xff\xff)*+"
    ),
    False: re.compile(rb"(?:\0\xf0\x20\xe3|\0\0\xa0\xe1|\0{4}|\xd4{4}|\xff{4})*+"),
}
# A push of the link register; and for Thumb, of registers that a leaf must preserve.
_PROLOGUES = {
    True: re.compile(rb".\xb5|\x2d\xe9.[\x40-\x5f]|[\x10\x30\x70\xf0]\xb4", re.DOTALL),
    False: re.compile(rb".[\x40-\x5f]\x2d\xe9|\x04\xe0\x2d\xe5|\x0d\xc0\xa0\xe1", re.DOTALL),
}


class Arm(Processor):
    first_argument = result = 0
    stack_pointer = SP
    preserved = frozenset(range(4, 12))

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._engines = {
            False: capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_ARM),
            True: capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB),
        }
        self._conditional: dict[int, Operation] = {}
        """Decoded alone, a Thumb instruction would not show that it is conditional, or that it is a switch."""
        # These add the system registers of microcontrollers and what ARMv8 brought, but drop other things.
        self._fallbacks = {
            False: [capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_ARM | capstone.CS_MODE_V8)],
            True: [
                capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | extra)
                for extra in (capstone.CS_MODE_MCLASS, capstone.CS_MODE_V8)
            ],
        }

    def _decode(self, area: Area, addr: int, thumb: bool) -> Iterator[tuple[int, Operation]]:
        """The size and operation of each instruction, up to one that does not decode."""
        conditional = 0
        while True:
            code = area.code[addr - area.start : addr - area.start + _WINDOW]
            decoded = list(self._engines[thumb].disasm_lite(code, addr))
            decoded = decoded or [i for e in self._fallbacks[thumb] for i in e.disasm_lite(code, addr, 1)][:1]
            if not decoded:
                return
            for _, size, mnemonic, operands in decoded:
                operation = parse(mnemonic, operands)
                # Capstone forgets an IT block from one window to the next.
                yield size, operation._replace(conditional=True) if conditional > 0 else operation
                conditional = len(mnemonic) - 1 if mnemonic.startswith("it") else conditional - 1
                addr += size

    def follow(self, trace: Trace, area: Area, addr: int, previous: int, limit: int, held: Registers) -> Stop:
        came_from = trace.came_from
        instructions = self._decode(area, addr, trace.thumb)
        while addr < limit and addr not in came_from:
            if addr in trace.literals and previous != NOWHERE and previous not in trace.exits:
                # Only a call that never returns comes straight before a literal.
                return previous, addr, Halt.TRAPPED, NOWHERE, held
            came_from[addr] = previous
            size, operation = next(instructions, (2 if trace.thumb else 4, None))
            previous, addr = addr, addr + size
            if operation is None:
                return previous, addr, Halt.FAILED, NOWHERE, held
            if (
                operation.flow == "call"
                and trace.thumb
                and (switch := self._switch(trace, previous, operation))
            ):
                operation = self._conditional[previous] = switch
            elif (
                operation.flow == "call"
                and trace.thumb
                and self._is_far_jump(trace, area, previous, operation, limit)
            ):
                operation = Operation("jump", Effect(target=operation.effect.target))
            held[PC] = previous + (4 if trace.thumb else 8)
            held[ALIGNED_PC] = held[PC] & ~3
            if operation.conditional:
                self._conditional[previous] = operation
            if operation.flow == "on":
                self._step(trace, previous, operation, held)
            elif halt := self._halt(trace, previous, addr, operation, held):
                return previous, addr, *halt, held
        return previous, addr, Halt.FELL, addr, held

    def _is_far_jump(self, trace: Trace, area: Area, addr: int, call: Operation, limit: int) -> bool:
        """Thumb-1 jumps with `bl` where `b` cannot reach. What it leads to takes the frame for granted."""
        target = call.effect.target
        assert isinstance(target, int)
        if (
            abs(target - addr) < _FARTHEST_JUMP
            or not trace.start < target < limit
            or target in self.returning
        ):
            return False
        return target in trace.came_from or self._is_within_function(area, target)

    def _is_within_function(self, area: Area, addr: int) -> bool:
        """Whether code calls, or uses a frame or a preserved register, before it has saved anything."""
        for _ in range(_MOST_HOPS):
            code = area.code[addr - area.start : addr - area.start + _WINDOW] if addr >= area.start else b""
            for _, _, mnemonic, operands in self._engines[True].disasm_lite(code, addr):
                text = f"{mnemonic} {operands}"
                if _OPENS.match(text):
                    return False
                if _IN_A_FRAME.search(text):
                    return True
                if mnemonic in ("b", "b.w"):
                    addr = int(operands[1:], 0)
                    break
            else:
                return False
        return False

    def _switch(self, trace: Trace, addr: int, call: Operation) -> Operation | None:
        """A call to one of libgcc's helpers for Thumb-1 is a jump through the table that follows it."""
        helper = call.effect.target
        assert isinstance(helper, int)
        if (form := switch_helper(bytes(self.space.memory.view(helper, 24)))) is None:
            return None
        self.refer(trace, addr, helper, CALL)
        table = form.table_after(addr + 4)
        entry = Load(Sum(table, Scale(Var(0), form.size)), form.size, form.signed)
        return Operation("indirect jump", Effect(target=Sum(table, Scale(entry, form.factor))))

    def _step(self, trace: Trace, addr: int, operation: Operation, held: Registers) -> None:
        """Note what an instruction refers to, and the addresses that it leaves in registers."""
        loaded = self._access(trace, addr, operation, held) if operation.access else None
        for place, value in operation.effect.writes.items():
            if not isinstance(place, int) or place < 0:
                continue
            result = loaded if isinstance(value, Load) else _evaluate(value, held)
            if result is None:
                held.pop(place, None)
                continue
            if value == Sum(Var(place), Var(PC)) or value == Sum(Var(PC), Var(place)):
                # The literal was an offset, however much it looked like an address.
                recent = trace.references[-_RECENT:]
                trace.references[-_RECENT:] = [r for r in recent if r[1:3] != (held[place], ADDRESS)]
            held[place] = result
            if isinstance(value, Sum):
                relative = any(side in (Var(PC), Var(ALIGNED_PC)) for side in (value.left, value.right))
                if relative or (isinstance(value.left, Mask) and self.space.is_address(result)):
                    self.refer(trace, addr, result, ADDRESS)

    def _access(self, trace: Trace, addr: int, operation: Operation, held: Registers) -> int | None:
        """Note a load or store at a known address, and return what a load is known to give."""
        access, space = operation.access, self.space
        assert access is not None and isinstance(access.address, Sum)
        target = _evaluate(access.address, held)
        literal = access.address.left == Var(ALIGNED_PC)
        if target is None or (target < _LOWEST_BASE and not literal and not space.is_address(target)):
            return None
        self.refer(trace, addr, target, WRITE if operation.stores else READ)
        if target in space.imports:
            return ~target
        if not literal:
            return space.local_slots.get(target)
        trace.data.append((target, target + access.size))
        trace.literals.add(target)
        value = space.memory.integer(target, 4) if access.size == 4 else None
        if value is not None and space.is_address(value):
            self.refer(trace, addr, value, ADDRESS)
        return value

    def _halt(
        self, trace: Trace, addr: int, end: int, operation: Operation, held: Registers
    ) -> tuple[int, int] | None:
        """Whether an instruction that changes the flow stops the decoding, and its target."""
        flow, target = operation.flow, operation.effect.target
        if flow == "odd" or (flow == "switching call" and self.space.only_thumb):
            trace.oddities += 1
            return None
        # Before `blx`, a call was `mov lr, pc` and a jump. Compilers still call so what never returns.
        links = held.get(LR) == end
        if flow == "jump" and not links:
            assert isinstance(target, int)
            if not operation.conditional:
                return Halt.JUMPED, target
            trace.exits[addr] = (end, BRANCH, (target, end))
            trace.pending.append((target, addr, held.copy()))
            return None
        if flow in ("return", "trap"):
            if not operation.conditional:
                return Halt.RETURNED if flow == "return" else Halt.TRAPPED, NOWHERE
            trace.exits[addr] = (end, BRANCH, (end,))
            trace.returns |= flow == "return"
            return None
        value = self._access(trace, addr, operation, held) if operation.access else _evaluate(target, held)
        if flow == "indirect jump" and not links:
            is_veneer = operation.access or target in (Var(IP), Var(PC))
            if value is not None and not operation.conditional and (value < 0 or is_veneer):
                return Halt.LEFT, ~value if value < 0 else value
            return Halt.COMPUTED, end if operation.conditional else NOWHERE
        for register in SCRATCH:
            held.pop(register, None)
        if not operation.conditional:
            trace.call_ends.append(end)
        if value is None or (not isinstance(target, int) and value >= 0 and not self.space.area_at(value)):
            return None
        if value < 0:
            value = self.call_through(trace, addr, ~value)
        else:
            self.refer(trace, addr, value & ~1, CALL)
            if isinstance(target, int):
                value |= trace.thumb != (flow == "switching call")
        if value & ~1 in self.returning or operation.conditional:
            return None
        return Halt.CALLED, value

    def _operation(self, addr: int, thumb: bool) -> Operation | None:
        decoded = self._engines[thumb].disasm_lite(bytes(self.space.memory.view(addr, 4)), addr, 1)
        return next((parse(mnemonic, operands) for _, _, mnemonic, operands in decoded), None)

    def effect(self, addr: int, thumb: bool) -> Effect:
        if (operation := self._conditional.get(addr) or self._operation(addr, thumb)) is None:
            return Effect()
        effect, pc = operation.effect, addr + (4 if thumb else 8)
        writes = {place: value and self._bind(value, pc) for place, value in effect.writes.items()}
        if operation.conditional and operation.flow == "on":
            # These mostly prepare the way out for an index that is too large.
            writes = {}
        return Effect(writes, effect.guard, effect.target and self._bind(effect.target, pc))

    def _bind(self, value: Value, pc: int) -> Value:
        """With the program counter and literals filled in."""
        match value:
            case Var(place) if place in (PC, ALIGNED_PC):
                return pc if place == PC else pc & ~3
            case Load(Sum(Var(place), int(offset)), 4, _) if place == ALIGNED_PC:
                return self.space.memory.integer((pc & ~3) + offset, 4) or 0
            case Load(address, size, signed):
                return Load(self._bind(address, pc), size, signed)
            case Sum(left, right):
                return Sum(self._bind(left, pc), self._bind(right, pc))
            case Scale(inner, factor):
                return Scale(self._bind(inner, pc), factor)
        return value

    def keeps_its_frame(self, trace: Trace) -> bool:
        if not trace.thumb:
            return True
        saved, restored = set(), set()
        for addr in trace.came_from:
            first, second = (self.space.memory.integer(addr + at, 2) or 0 for at in (0, 2))
            if (
                first >> 8 == 0xB5
                or (first == 0xE92D and second & 0x4000)
                or (first, second) == (0xF84D, 0xED04)
            ):
                saved.add({0xE92D: second, 0xF84D: 0}.get(first, first) & 0xF0)
            elif first >> 8 == 0xBD or (first == 0xE8BD and second & 0x8000):
                restored.add((second if first == 0xE8BD else first) & 0xF0)
            elif first >> 8 == 0xB4:
                saved |= {registers | first & 0xF0 for registers in saved}
        return restored <= saved

    def padding(self, thumb: bool) -> re.Pattern[bytes]:
        return _PADDING[thumb]

    def prologue(self, thumb: bool) -> re.Pattern[bytes]:
        return _PROLOGUES[thumb]

    def prepares_jump(self, addr: int, thumb: bool) -> bool:
        operation = self._operation(addr, thumb)
        return operation is not None and list(operation.effect.writes) == [IP]


def _evaluate(value: Value | None, held: Registers) -> int | None:
    if isinstance(value, int):
        return value & _WORD
    if isinstance(value, Var):
        return held.get(value.place) if isinstance(value.place, int) else None
    if isinstance(value, Sum):
        left = _evaluate(value.left, held)
        right = None if left is None or left < 0 else _evaluate(value.right, held)
        return None if left is None or right is None or right < 0 else (left + right) & _WORD
    if isinstance(value, Scale) and value.factor == 1:
        return _evaluate(value.value, held)
    if isinstance(value, Mask):
        whole = _evaluate(value.value, held)
        return None if whole is None or whole < 0 else whole & value.bits
    return None
