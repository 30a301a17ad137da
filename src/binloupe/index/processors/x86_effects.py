"""The effects of x86 instructions."""

import re

from iced_x86 import (
    ConditionCode,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from binloupe.arch import PROCESSORS
from binloupe.index import effects
from binloupe.index.effects import FLAGS, Compare, Effect, Load, Mask, Place, Sum, Value, Var, scaled
from binloupe.index.space import Space

_REGISTERS = [value for name, value in vars(Register).items() if name.isupper()]
FULL: dict[int, int] = {register: RegisterExt.full_register(register) for register in _REGISTERS}
"""The widest register that each one is part of."""

_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_COPIES = (Mnemonic.MOV, Mnemonic.MOVZX, Mnemonic.MOVSX, Mnemonic.MOVSXD)
_SIGN_EXTENSIONS = (Mnemonic.MOVSX, Mnemonic.MOVSXD)
_ARITHMETIC = (Mnemonic.ADD, Mnemonic.SUB, Mnemonic.AND, Mnemonic.SHL, Mnemonic.SAL, Mnemonic.CMP)
_STACK = (Register.RSP, Register.RBP)
_GUARDS = {
    ConditionCode.A: effects.ABOVE,
    ConditionCode.AE: effects.NOT_BELOW,
    ConditionCode.BE: effects.NOT_ABOVE,
    ConditionCode.B: effects.BELOW,
}
_TOP_OF_STACK = (Register.RSP, 0)
_SCRATCH = (Register.RAX, Register.RCX, Register.RDX)
# `mov reg, [esp]; ret`, and `pop reg`.
_COPIES_RETURN_ADDRESS = re.compile(rb"\x8b([\x04\x0c\x14\x1c\x2c\x34\x3c])\x24\xc3")
_POPS = range(0x58, 0x60)


def signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


class Effects:
    def __init__(self, space: Space) -> None:
        self._memory = space.memory
        self._bits = 8 * space.arch.pointer_size
        self._info = InstructionInfoFactory()
        self._clobbered: dict[tuple[int, int, int], tuple[Place, ...]] = {}
        registers = PROCESSORS[space.arch].convention(space.image.header.os).integers
        self.first_argument: Place = getattr(Register, registers[0].upper()) if registers else _TOP_OF_STACK

    def stores(self, instruction: Instruction) -> bool:
        """Whether an instruction writes to its memory operand."""
        return instruction.op0_kind == OpKind.MEMORY and self._info.info(instruction).op0_access in _WRITES

    def own_address_register(self, call: Instruction) -> int | None:
        """The register that a call only serves to load with its own return address."""
        code = self._memory.view(call.near_branch_target, 4)
        if call.near_branch_target == call.next_ip:
            return Register.RAX + code[0] - _POPS.start if code and code[0] in _POPS else None
        match = _COPIES_RETURN_ADDRESS.match(code)
        return Register.RAX + (match[1][0] >> 3) if match else None

    def of(self, instruction: Instruction) -> Effect:
        mnemonic = instruction.mnemonic
        if instruction.is_jcc_short_or_near:
            return Effect(guard=_GUARDS.get(instruction.condition_code))
        if mnemonic == Mnemonic.CALL:
            return self._call(instruction)
        if mnemonic == Mnemonic.JMP:
            return Effect(target=self._operand(instruction, 0) if instruction.is_jmp_near_indirect else None)
        if mnemonic == Mnemonic.CDQE:
            return Effect()
        if mnemonic == Mnemonic.POP and self._memory.read(instruction.ip - 5, 5) == b"\xe8\0\0\0\0":
            return Effect({FULL[instruction.op0_register]: instruction.ip})
        if mnemonic == Mnemonic.PUSH:
            return Effect({_TOP_OF_STACK: self._operand(instruction, 0), Register.RSP: None})
        if mnemonic == Mnemonic.LEA:
            return Effect({FULL[instruction.op0_register]: self._address(instruction)})
        if mnemonic in _COPIES:
            place = self._operand(instruction, 0)
            return (
                Effect({place.place: self._operand(instruction, 1)}) if isinstance(place, Var) else Effect()
            )
        if mnemonic in _ARITHMETIC:
            return self._arithmetic(instruction)
        if mnemonic in (Mnemonic.INC, Mnemonic.DEC) and isinstance(
            place := self._operand(instruction, 0), Var
        ):
            return Effect({place.place: Sum(place, 1 if mnemonic == Mnemonic.INC else -1), FLAGS: None})
        return Effect(dict.fromkeys(self._written(instruction)))

    def _call(self, call: Instruction) -> Effect:
        if self._bits == 32 and call.is_call_near and (register := self.own_address_register(call)):
            return Effect({register: call.next_ip})
        target = self._operand(call, 0) if call.is_call_near_indirect else None
        return Effect(dict.fromkeys((*_SCRATCH, FLAGS)), target=target)

    def _arithmetic(self, instruction: Instruction) -> Effect:
        mnemonic = instruction.mnemonic
        left, right = self._operand(instruction, 0), self._operand(instruction, 1)
        effect = Effect({FLAGS: Compare(left, right) if mnemonic in (Mnemonic.CMP, Mnemonic.SUB) else None})
        if mnemonic == Mnemonic.CMP or not isinstance(left, Var):
            return effect
        result: Value | None = None
        if mnemonic == Mnemonic.ADD:
            result = scaled(left, 2) if left == right else Sum(left, right)
        elif isinstance(right, int):
            if mnemonic == Mnemonic.SUB:
                result = Sum(left, -right)
            elif mnemonic == Mnemonic.AND:
                result = Mask(left, right)
            else:
                result = scaled(left, 1 << right % 64)
        effect.writes[left.place] = result
        return effect

    def _written(self, instruction: Instruction) -> tuple[Place, ...]:
        key = (instruction.code, instruction.op0_register, instruction.op1_register)
        if key not in self._clobbered:
            used = self._info.info(instruction).used_registers()
            flags = (FLAGS,) if instruction.rflags_modified else ()
            self._clobbered[key] = (*(FULL[r.register] for r in used if r.access in _WRITES), *flags)
        return self._clobbered[key]

    def _operand(self, instruction: Instruction, number: int) -> Value:
        kind = instruction.op_kind(number)
        if kind == OpKind.REGISTER:
            return Var(FULL[instruction.op_register(number)])
        if kind != OpKind.MEMORY:
            value = instruction.immediate(number)
            # A byte that is compared or masked is unsigned, however it is encoded.
            return value & 0xFF if kind == OpKind.IMMEDIATE8 else value & ((1 << self._bits) - 1)
        base = FULL[instruction.memory_base]
        if base in _STACK and instruction.memory_index == Register.NONE:
            offset = signed(instruction.memory_displacement, self._bits)
            if base == Register.RSP or abs(offset) < 0x1000:
                return Var((base, offset))
        size = MemorySizeExt.size(instruction.memory_size)
        # A 32-bit entry that is widened later, by `cdqe`, is an offset and may be negative.
        return Load(self._address(instruction), size, instruction.mnemonic in _SIGN_EXTENSIONS or size == 4)

    def _address(self, instruction: Instruction) -> Value:
        address: Value = instruction.memory_displacement
        if instruction.is_ip_rel_memory_operand:
            return address
        if base := instruction.memory_base:
            address = Sum(Var(FULL[base]), address) if address else Var(FULL[base])
        if index := instruction.memory_index:
            address = Sum(address, scaled(Var(FULL[index]), instruction.memory_index_scale))
        return address
