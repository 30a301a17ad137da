"""x86 and x86-64, on iced-x86."""

import re
from typing import Final

from iced_x86 import Code, Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register

from binloupe.index.backward_slice import Slicer
from binloupe.index.effects import FLAGS, Effect, Place, Var
from binloupe.index.processors import x86_effects
from binloupe.index.processors.base import Processor
from binloupe.index.space import Area, Space
from binloupe.index.trace import ADDRESS, BRANCH, CALL, NOWHERE, READ, WRITE, Halt, Registers, Stop, Trace

# What the tracer does with an instruction. Roles before _BRANCH let decoding go straight on.
_PLAIN, _IMMEDIATE, _ODD, _BRANCH, _CALL, _JUMP, _RETURN, _INDIRECT_CALL, _INDIRECT_JUMP = range(9)
_TRAP, _INTERRUPT, _INVALID, _UNSEEN = range(9, 13)
_FLOW_ROLES = {
    FlowControl.CONDITIONAL_BRANCH: _BRANCH,
    FlowControl.RETURN: _RETURN,
    FlowControl.INDIRECT_CALL: _INDIRECT_CALL,
    FlowControl.INDIRECT_BRANCH: _INDIRECT_JUMP,
    FlowControl.EXCEPTION: _TRAP,
    FlowControl.INTERRUPT: _INTERRUPT,
}
_WIDE_IMMEDIATES = (OpKind.IMMEDIATE32, OpKind.IMMEDIATE64, OpKind.IMMEDIATE32TO64)
_TAKE_ADDRESSES = (Mnemonic.MOV, Mnemonic.PUSH, Mnemonic.ADD, Mnemonic.CMP, Mnemonic.SUB)
_ODD_MNEMONICS = frozenset(
    getattr(Mnemonic, name)
    for name in (
        *("AAA", "AAD", "AAM", "AAS", "ARPL", "BOUND", "DAA", "DAS", "LDS", "LES", "SALC"),
        *("INSB", "INSD", "OUTSB", "OUTSD", "POPA", "POPAD", "RETF", "INTO"),
    )
)
_WRITTEN_UNNAMED = (FLAGS, Register.RAX, Register.RCX, Register.RDX)
_WRITE_OTHERS = (Mnemonic.CALL, Mnemonic.XCHG)
_FAST_FAIL: Final = 0x29
_PADDING = re.compile(
    rb"(?:[\x90\xcc]|\0\0|\0(?=[\x90\xcc]|\Z)|\x66+\x90"
    rb"|\x66*\x2e?\x0f\x1f(?:\0|\x40\0|\x44\0\0|\x80\0{4}|\x84\0{5})"
    # What assemblers for 32-bit code use: moves and `lea` of a register to itself.
    rb"|\x89\xf6|\x2e?\x8d(?:[\x76\x49\x7f]\0|\x74\x26\0|\x64\x24\0|[\xb6\xbf\x9b]\0{4}|(?:\xb4\x26|\xbc\x27|\xa4\x24)\0{4})"
    rb"|\xeb[\x03-\x1e](?=\x90{3}|\xcc{3}|\x8d\xb4\x26|\x8d\xa4\x24))*+"
)
_PROLOGUES = {
    32: re.compile(
        rb"\xf3\x0f\x1e\xfb|\x8b\xff[\x53\x55\x56\x57]|\x55(?:\x8b\xec|\x89\xe5)|[\x53\x55\x56\x57]{2}"
        rb"|[\x53\x55\x56\x57]?[\x81\x83]\xec|\x8d\x4c\x24\x04\x83\xe4"
    ),
    64: re.compile(
        rb"\xf3\x0f\x1e\xfa|\x55\x48(?:\x89\xe5|\x8b\xec)|(?:\x41[\x54-\x57]|\x40?[\x53\x55\x56\x57]){2}"
        rb"|(?:\x40?[\x53\x55\x56\x57])?\x48[\x81\x83]\xec|[\x48\x4c]\x89[\x44\x4c\x54\x5c]\x24[\x08\x10\x18\x20]"
        rb"|\x48\x8b\xc4|\x4c\x8b\xdc"
    ),
}
# An offset that no structure is likely to have, so its base register is taken to hold the GOT.
_FAR_OFFSET = 0x1000


class X86(Processor):
    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._bits = 8 * space.arch.pointer_size
        self._decoders = {area: Decoder(self._bits, area.code) for area in space.areas}
        self._latest: Area | None = None
        # Both are indexed by iced's `Code`, and filled in as instructions are first met.
        self._roles = [_UNSEEN] * (1 + max(v for v in vars(Code).values() if isinstance(v, int)))
        self._accesses: dict[int, int] = {}
        self._effects = x86_effects.Effects(space)
        self._got = space.image.tables.get("got", (0, 0))[0] if self._bits == 32 else 0
        self.first_argument, self.result = self._effects.first_argument, Register.RAX
        self.stack_pointer = Register.RSP
        self.calls_need_frame = self._bits == 64
        others = (Register.RSI, Register.RDI) if self._bits == 32 else range(Register.R12, Register.R15 + 1)
        self.preserved = frozenset((Register.RBX, Register.RBP, *others))

    def follow(self, trace: Trace, area: Area, addr: int, previous: int, limit: int, held: Registers) -> Stop:
        decoder = self._decoders[area]
        decoder.position, decoder.ip = addr - area.start, addr
        came_from, roles, returning, space = trace.came_from, self._roles, self.returning, self.space
        exits, pending = trace.exits, trace.pending
        absolute, low, high = space.absolute, space.low, space.high
        for instruction in decoder:
            addr = instruction.ip
            if addr >= limit or addr in came_from:
                return previous, addr, Halt.FELL, addr, held
            came_from[addr] = previous
            previous = addr
            role = roles[instruction.code]
            if not (role or absolute or instruction.is_ip_rel_memory_operand):
                continue
            if role == _UNSEEN:
                role = roles[instruction.code] = self._role(instruction)
            if role == _BRANCH:
                end, target = instruction.next_ip, instruction.near_branch_target
                exits[addr] = (end, BRANCH, (target, end))
                pending.append((target, addr, held))
                continue
            if role < _BRANCH:
                if instruction.is_ip_rel_memory_operand or (
                    absolute and low <= instruction.memory_displacement < high
                ):
                    self._note_memory(trace, instruction)
                if role:
                    self._note_rare(trace, instruction, role)
                continue
            end = instruction.next_ip
            if role == _CALL:
                target = instruction.near_branch_target
                if self._bits == 32 and self._effects.own_address_register(instruction) is not None:
                    trace.knows_own_address = True
                if target == end and not self.has_prologue(area, end, False):
                    continue
                trace.call_ends.append(end)
                if low <= target < high:
                    trace.references.append((addr, target, CALL, trace.start))
                if target not in returning:
                    return addr, end, Halt.CALLED, target, held
            elif role == _JUMP:
                return addr, end, Halt.JUMPED, instruction.near_branch_target, held
            elif role == _RETURN:
                return addr, end, Halt.RETURNED, NOWHERE, held
            elif halt := self._halt(trace, area, instruction, role):
                return addr, addr + 1 if role == _INVALID else end, *halt, held
        return previous, area.end, Halt.FELL, area.end, held

    def _role(self, instruction: Instruction) -> int:
        if instruction.is_invalid:
            return _INVALID
        if instruction.is_call_near:
            return _CALL
        if instruction.is_jmp_short_or_near:
            return _JUMP
        if instruction.is_jmp_far or instruction.mnemonic == Mnemonic.HLT:
            return _TRAP
        if instruction.mnemonic == Mnemonic.XBEGIN:
            return _BRANCH
        if instruction.flow_control in _FLOW_ROLES:
            return _FLOW_ROLES[instruction.flow_control]
        if instruction.mnemonic in _ODD_MNEMONICS or instruction.code == Code.ADD_RM8_R8:
            return _ODD
        takes_address = self.space.absolute and instruction.mnemonic in _TAKE_ADDRESSES
        if takes_address and instruction.op_kind(instruction.op_count - 1) in _WIDE_IMMEDIATES:
            return _IMMEDIATE
        return _PLAIN

    def _note_rare(self, trace: Trace, instruction: Instruction, role: int) -> None:
        if role == _ODD:
            # `add [eax], al` is what zeros decode to. The same operation on registers is ordinary.
            if instruction.code != Code.ADD_RM8_R8 or instruction.memory_base in (Register.EAX, Register.RAX):
                trace.oddities += 1
        elif self.space.is_address(value := instruction.immediate(instruction.op_count - 1)):
            trace.references.append((instruction.ip, value, ADDRESS, trace.start))

    def _address(self, instruction: Instruction) -> int | None:
        """The address that a memory operand names, or starts from if it has an index."""
        addr = instruction.memory_displacement
        if instruction.is_ip_rel_memory_operand:
            return addr
        if instruction.segment_prefix in (Register.FS, Register.GS) or not self.space.is_address(addr):
            return None
        return addr

    def _note_memory(self, trace: Trace, instruction: Instruction) -> None:
        if (addr := self._address(instruction)) is not None:
            self._note_access(trace, instruction, addr)

    def _note_access(self, trace: Trace, instruction: Instruction, addr: int) -> None:
        kind = self._accesses.get(instruction.code)
        if kind is None:
            kind = ADDRESS if instruction.mnemonic == Mnemonic.LEA else READ
            kind = self._accesses[instruction.code] = WRITE if self._effects.stores(instruction) else kind
        self.refer(trace, instruction.ip, addr, kind)
        if addr in self.space.local_slots or (
            addr in self.space.imports and not self.space.imports[addr].is_data
        ):
            trace.holds_slot = True

    def _halt(self, trace: Trace, area: Area, instruction: Instruction, role: int) -> tuple[int, int] | None:
        """Whether one of the rarer instructions stops the decoding, and its target."""
        addr, end = instruction.ip, instruction.next_ip
        if role == _INVALID:
            return Halt.FAILED, NOWHERE
        if role == _INTERRUPT:
            if instruction.code == Code.INT3:
                # A lone breakpoint can be stepped over; after a call it says that the call does not return.
                filler = trace.after_call == addr or area.code.startswith(b"\xcc", end - area.start)
                return (Halt.TRAPPED, NOWHERE) if filler else None
            return (Halt.TRAPPED, NOWHERE) if instruction.immediate8 == _FAST_FAIL else None
        if role == _TRAP:
            return Halt.TRAPPED, NOWHERE
        slot = self._slot(trace, instruction)
        if role == _INDIRECT_JUMP:
            return (Halt.COMPUTED, NOWHERE) if slot is None else (Halt.LEFT, slot)
        trace.call_ends.append(end)
        if slot in self.space.imports or slot in self.space.local_slots:
            target = self.call_through(trace, addr, slot)
            return None if target in self.returning else (Halt.CALLED, target)
        if slot is not None:
            self.refer(trace, addr, slot, READ)
        elif trace.knows_own_address or (trace.holds_slot and instruction.op0_kind == OpKind.REGISTER):
            return Halt.CALLED, NOWHERE
        return None

    def _slot(self, trace: Trace, instruction: Instruction) -> int | None:
        """The fixed place from which an indirect jump or call takes its target."""
        if instruction.op0_kind != OpKind.MEMORY:
            return None
        base = instruction.memory_base
        if base in (Register.NONE, Register.RIP) and instruction.memory_index == Register.NONE:
            return self._address(instruction)
        if self._got and base == Register.EBX and instruction.ip - trace.start <= 4:
            return (self._got + instruction.memory_displacement) & 0xFFFF_FFFF
        self._note_memory(trace, instruction)
        return None

    def _decode(self, addr: int) -> Instruction:
        area = self._latest
        if area is None or not area.start <= addr < area.end:
            area = self._latest = self.space.area_at(addr)
            assert area is not None
        decoder = self._decoders[area]
        decoder.position, decoder.ip = addr - area.start, addr
        return decoder.decode()

    def late_references(self, trace: Trace, slicer: Slicer) -> None:
        """32-bit position-independent code reaches its data through a register that it sets up on entry."""
        if not trace.knows_own_address:
            return
        for addr in trace.came_from:
            instruction = self._decode(addr)
            base = instruction.memory_base
            if base in (Register.NONE, Register.ESP) or instruction.is_call_near_indirect:
                continue
            offset = x86_effects.signed(instruction.memory_displacement, 32)
            if (
                not offset
                or instruction.mnemonic == Mnemonic.NOP
                or instruction.segment_prefix == Register.GS
            ):
                continue
            term = slicer.resolve(Var(x86_effects.FULL[base]), addr)
            origin = slicer.constant(term)
            if origin is None and abs(offset) >= _FAR_OFFSET and self._got and base != Register.EBP:
                origin = self._got if isinstance(term[0], Var) else None
            # Other constants are counters and pointers that were only known on the first path here.
            if origin and (origin == self._got or not self._got) and origin + offset in self.space.memory:
                self._note_access(trace, instruction, origin + offset)

    def effect(self, addr: int, thumb: bool) -> Effect:
        return self._effects.of(self._decode(addr))

    def may_write(self, addr: int, place: Place) -> bool:
        if place in _WRITTEN_UNNAMED:
            return True
        instruction = self._decode(addr)
        if isinstance(place, tuple):
            return instruction.op0_kind == OpKind.MEMORY or instruction.mnemonic == Mnemonic.PUSH
        return x86_effects.FULL[instruction.op0_register] == place or instruction.mnemonic in _WRITE_OTHERS

    def goes_on(self, addr: int) -> bool:
        # 32-bit MSVC puts exception handlers in the middle of a function, which jumps over them.
        return self._bits == 32 and x86_effects.FULL[self._decode(addr).memory_base] in self.preserved

    def padding(self, thumb: bool) -> re.Pattern[bytes]:
        return _PADDING

    def prologue(self, thumb: bool) -> re.Pattern[bytes]:
        return _PROLOGUES[self._bits]

    def prepares_jump(self, addr: int, thumb: bool) -> bool:
        return self._decode(addr).mnemonic in (Mnemonic.ENDBR32, Mnemonic.ENDBR64)
