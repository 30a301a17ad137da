"""32-bit Arm and Thumb.

SLEIGH remembers, by address, the instruction set that a `blx` leads to and the state of an `it` block. That would make
one translation depend on another, so it is shown neither.
"""

import re
from collections.abc import Iterator

from binloupe.arch.record import Processor
from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, Node, constant
from binloupe.ir.evaluate import signed
from binloupe.ir.processors.arm_vectors import emit_saturating, emit_vector, is_malformed, is_vector
from binloupe.ir.processors.neon import ROUNDING
from binloupe.ir.semantics import SYSTEM_CALL, TRAP, Model, Semantics
from binloupe.ir.sleigh import Instruction, sleigh_of

_ALWAYS = 14


def _any_condition(*kinds: int) -> bytes:
    return b"".join(rb"\x%x%x" % (code, kind) for code in range(_ALWAYS + 1) for kind in kinds)


_THUMB_SUSPECTS = re.compile(
    rb"""[\x00-\x3f]\xba | [\x90-\x9f]\xfa[\x80-\x8f\xa0-\xaf][\xf0-\xff]  # rev, rbit
    | [\x80-\xbf]\x41 | [\x70-\x7f][\xeb\xf1\xf5]                         # sbcs
    | [\x80-\x8f]\xf3\x00\x88                                             # msr of the flags alone
    | [\x80-\xff]\xee | .\xfe                                              # conversions, fused arithmetic, vsel
    """,
    re.VERBOSE | re.DOTALL,
)
_ARM_SUSPECTS = re.compile(
    rb"""[\x30-\x3f].[\xbf\xff]\xe6 | ..[\xd0-\xff][\xe0\xe2] | [\x00-\x0f]\xf0\x28\xe1
    | ..[\x80-\xff]\xee | ...\xfe
    """,
    re.VERBOSE | re.DOTALL,
)
# Those that add to the program counter, or load from an index to it.
_THUMB_RELATIVE = re.compile(
    rb"[\x78-\x7f\xf8-\xff][\x44\x46]|.[\xa0-\xa7]$|[\x0f\xaf][\xf2\xf6].[\x00-\x7f]", re.S
)
_ARM_RELATIVE = re.compile(
    rb"..(?:[\x4f\x8f][" + _any_condition(0, 2) + rb"]|\x9f[" + _any_condition(7) + rb"])", re.S
)
_THUMB_LOGIC = re.compile(
    rb"[\x10-\x1f\x30-\x3f\x50-\x5f\x70-\x7f\x90-\x9f](?:\xea|[\xf0\xf4].[\x00-\x7f])", re.S
)
"""Those that set the flags from a shifted operand. SLEIGH leaves out the carry in some."""


def condition(e: Emitter, code: int) -> Variable:
    def differ() -> Variable:
        return e.op("Ne", e.get("ng"), e.get("ov"))

    if code >> 1 < 4:
        test = e.get(("zr", "cy", "ng", "ov")[code >> 1])
    elif code >> 1 == 4:
        test = e.op("And", e.get("cy"), e.with_number("Eq", e.get("zr"), 0))
    else:
        test = e.with_number("Eq", differ() if code >> 1 == 5 else e.op("Or", e.get("zr"), differ()), 0)
    return e.with_number("Eq", test, 0) if code & 1 else test


def subtract_with_borrow(e: Emitter, left: Variable, right: Variable, carry: Variable) -> Variable:
    """Sets the flags too."""
    borrow = e.resize(e.with_number("Eq", carry, 0), left.size)
    result = e.op("Sub", e.op("Sub", left, right), borrow)
    is_less = [
        e.select(carry, e.op(test, left, right), e.op(f"{test}Eq", left, right)) for test in ("Less", "SLess")
    ]
    negative = e.with_number("SLess", result, 0)
    e.put("cy", e.with_number("Eq", is_less[0], 0))
    e.put("ov", e.op("Xor", is_less[1], negative))
    e.put("ng", negative)
    e.put("zr", e.with_number("Eq", result, 0))
    return result


class Arm(Semantics):
    IGNORED = frozenset({"setISAMode", "ExclusiveAccess", "ClearExclusiveLocal", "HintPreloadData",
                         "HintPreloadDataForWrite", "HintPreloadInstruction", "HintYield"})  # fmt: skip
    RENAMED = {"software_interrupt": SYSTEM_CALL, "software_udf": TRAP, "DataMemoryBarrier": "memory_barrier"}
    IMPURE = ("coproc", "get", "is")

    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self._sleighs = self.sleigh, sleigh_of(processor.mode_language)

    def emit_all(self, e: Emitter, data: bytes, addr: int) -> int:
        is_thumb, addr = addr & 1, addr & ~1
        self.sleigh = self._sleighs[is_thumb]
        done = 0
        while done < len(data):
            end = done
            while end < len(data) and not _is_special(data, end, is_thumb):
                end += _length(data, end, is_thumb)
            if end > done and (done := done + super().emit_all(e, data[done:end], addr + done)) < min(
                end, len(data)
            ):
                break
            if done < len(data) and is_thumb and data[done + 1] == 0xBF:
                done += self._if_then(e, data[done:], addr + done)
            elif done < len(data):
                if not self._special(e, data[done : done + 4], addr + done, is_thumb):
                    break
                done += 4
        return done

    def instruction_ends(self, data: bytes, addr: int) -> Iterator[tuple[int, bool]]:
        is_thumb, done, conditions = addr & 1, 0, 0
        while done + (length := _length(data, done, is_thumb)) <= len(data):
            is_it = length == 2 and _is_special(data, done, is_thumb)
            conditions = data[done] & 15 if is_it else conditions << 1 & 15
            done += length
            yield addr - is_thumb + done, not conditions

    def next_mode(self, e: Emitter) -> list[Variable]:
        return [e.get("isamodeswitch")] if e.has_set("isamodeswitch") else []

    def emit(self, e: Emitter, instruction: Instruction) -> None:
        is_thumb = self.sleigh is self._sleighs[1]
        suspects, relative = (
            (_THUMB_SUSPECTS, _THUMB_RELATIVE) if is_thumb else (_ARM_SUSPECTS, _ARM_RELATIVE)
        )
        e.begin(instruction.addr)
        if len(instruction.data) == 4 and _word(instruction.data, is_thumb) & 0x0FBE0E50 == 0x0EB40A40:
            # `vcmp` sets the carry for a NaN too.
            instruction.ops = [(op[0].replace("LESSEQUAL", "NOTGREATER"), *op[1:]) for op in instruction.ops]
        if any(op[0] == "CALLOTHER" for op in instruction.ops) and emit_saturating(
            e, instruction.data, is_thumb
        ):
            return
        if not (
            suspects.match(instruction.data) and self.correct(e, instruction, *self.sleigh.text(instruction))
        ):
            self.emit_pcode(e, instruction)
        if is_thumb and _THUMB_LOGIC.match(instruction.data) and e.has_set("shift_carry"):
            e.put("cy", e.get("shift_carry"))
        if relative.match(instruction.data):
            e.mark_relative(instruction.addr + 2 * len(instruction.data))

    def _special(self, e: Emitter, data: bytes, addr: int, is_thumb: int) -> bool:
        """False if it cannot be read."""
        word = _word(data, is_thumb)
        if not is_vector(word, is_thumb):
            self._exchange(e, data, addr, is_thumb)
            return True
        if is_malformed(data, word, is_thumb):
            return False
        e.begin(addr)
        first, code = len(e.steps), word >> 28
        if code < _ALWAYS:
            e.control("jump", condition(e, code ^ 1), label=f"{addr}.end")
            data = data[:3] + bytes([_ALWAYS << 4 | data[3] & 15])
        if not (emit_vector(e, data, word, is_thumb) or super().emit_all(e, data, addr)):
            e.discard(first)
            return False
        if code < _ALWAYS:
            e.control("label", label=f"{addr}.end")
        return True

    def _exchange(self, e: Emitter, data: bytes, addr: int, is_thumb: int) -> None:
        """`blx` to an address."""
        word = int.from_bytes(data, "little")
        if is_thumb:
            sign = word >> 10 & 1
            high = sign << 2 | (word >> 29 & 1 == sign) << 1 | (word >> 27 & 1 == sign)
            offset = signed((high << 22 | (word & 0x3FF) << 12 | (word >> 16 & 0x7FE) << 1) << 7, 4) >> 7
            target = (addr + 4 & ~3) + offset
        else:
            target = addr + 8 + (signed(word << 8 & 0xFFFFFFFF, 4) >> 6) + (word >> 23 & 2)
        e.begin(addr)
        e.put("lr", constant(addr + 4 | is_thumb, 4))
        e.control("call", constant(target, 4), constant(not is_thumb, 1))

    def _if_then(self, e: Emitter, data: bytes, addr: int) -> int:
        """Instructions with one condition share a branch, and those with its opposite are its `else`."""
        state, done = data[0], 2
        code, waiting = None, list[str]()

        def close() -> None:
            while waiting:
                e.control("label", label=waiting.pop())

        while state & 15 and done + 1 < len(data):
            own, at = data[done : done + _length(data, done, 1)], addr + done
            e.begin(at)
            if code == state >> 4 ^ 1 and waiting[0].endswith("else"):
                e.control("jump", label=f"{at}.end")
                close()
                waiting.append(f"{at}.end")
            elif code != state >> 4 and state >> 4 < _ALWAYS:
                close()
                waiting.append(f"{at}.else")
                e.control("jump", condition(e, state >> 4 ^ 1), label=waiting[0])
            first = len(e.steps)
            if not _is_special(own, 0, 1):
                is_read = super().emit_all(e, own, at) > 0
            else:
                is_read = len(own) == 4 and self._special(e, own, at, 1)
            if not is_read:
                break
            if len(own) == 2 and not _compares(own):
                e.steps[first:] = [step for step in e.steps[first:] if step.out not in self.registers.flags]
            sets_flags = any(step.out in self.registers.flags for step in e.steps[first:])
            code = None if sets_flags or not waiting else state >> 4
            state, done = state & 0xE0 | state << 1 & 0x1F, done + len(own)
        close()
        return done

    def correct(self, e: Emitter, instruction: Instruction, mnemonic: str, operands: list[str]) -> bool:
        name, *kinds = mnemonic.split(".")
        if name in ("rev", "rbit"):
            e.put(operands[0], e.op("Bswap" if name == "rev" else "Rbit", e.get(operands[1])))
        elif name == "msr":
            word = e.get(operands[1])
            for flag, bit in self.processor.flag_bits.items():
                e.put(flag, e.with_number("Ne", e.with_number("And", word, 1 << bit), 0))
        elif name in ("sbcs", "rscs"):
            self._subtract(e, instruction)
        elif name in ("vcvt", "vcvtr") and kinds[0][0] in "su" and len(operands) == 2:
            real = e.get(operands[1])
            real = e.op("FRound", real, constant(floats.NEAREST, 1)) if name == "vcvtr" else real
            e.put(operands[0], e.op("FloatToInt" if kinds[0] == "s32" else "FloatToUInt", real, size=4))
        elif name == "vcvt" and kinds[0] in ("s32", "u32") and kinds[1] == "f32":
            scale = floats.rounded((1, int(operands[2].lstrip("#"), 0)), 4)
            real = e.with_number("FMul", e.get(operands[1]), scale)
            e.put(operands[0], e.op("FloatToInt" if kinds[0] == "s32" else "FloatToUInt", real))
        elif name == "vcvt" and kinds[1][0] in "su" and len(operands) == 3:
            size = e.node(operands[0])[2]
            whole = e.slice(e.get(operands[1]), 0, int(kinds[1][1:]) // 8)
            real = e.op("IntToFloat" if kinds[1][0] == "s" else "UIntToFloat", whole, size=size)
            scale = floats.rounded((1, -int(operands[2].lstrip("#"), 0)), size)
            e.put(operands[0], e.op("FMul", real, constant(scale, size)))
        elif name.startswith("vsel"):
            test = condition(e, {"eq": 0, "vs": 6, "ge": 10, "gt": 12}[name[4:]])
            e.put(operands[0], e.select(test, e.get(operands[1]), e.get(operands[2])))
        elif name.startswith("vrint"):
            e.put(
                operands[0],
                e.op("FRound", e.get(operands[1]), constant(ROUNDING.get(name[5], floats.NEAREST), 1)),
            )
        elif name in ("vfma", "vfms", "vfnma", "vfnms"):
            addend, left, right = map(e.get, operands)
            left = e.op("FNeg", left) if name in ("vfms", "vfnma") else left
            e.put(operands[0], e.op("Fma", left, right, e.op("FNeg", addend) if name[2] == "n" else addend))
        else:
            return False
        return True

    def _subtract(self, e: Emitter, instruction: Instruction) -> None:
        """SLEIGH's carry is wrong. Its ops are kept as far as they work out the operands."""
        ops = instruction.ops
        first = next(n for n, op in enumerate(ops) if op[0] == "INT_SBORROW")
        carry = e.get("cy")
        self.emit_pcode(e, Instruction(instruction.addr, instruction.data, ops[:first]))
        left, right = (e.held(e.read(node)) for node in ops[first][2])
        out = next(op[1] for op in reversed(ops) if op[1][0] == "register" and op[1][2] == 4)
        e.write(out, subtract_with_borrow(e, left, right, carry))

    def emit_named(self, e: Emitter, name: str, out: Node, inputs: list[Node]) -> None:
        if name == "coprocessor_movefromRt" and inputs[3:4] == [e.node("cr13")] and inputs[2][1] == 3:
            e.write(out, e.get("cr13"))
        else:
            super().emit_named(e, name, out, inputs)

    def model(self, name: str) -> Model | None:
        return (lambda e, inputs, size: constant(1, size)) if name == "hasExclusiveAccess" else None


def _length(data: bytes, at: int, is_thumb: int) -> int:
    return 2 if is_thumb and data[at + 1 : at + 2] < b"\xe8" else 4


def _word(data: bytes, is_thumb: int) -> int:
    return int.from_bytes(data[2:] + data[:2] if is_thumb else data, "little")


def _is_special(data: bytes, at: int, is_thumb: int) -> bool:
    """Whether it is `it`, `blx` to an address, or a vector instruction."""
    own = data[at : at + 4]
    if is_thumb and len(own) >= 2 and own[1] < 0xE8:
        return own[1] == 0xBF and own[0] & 15 != 0
    if len(own) < 4:
        return False
    word = _word(own, is_thumb)
    return (word & 0xF800D000 == 0xF000C000 if is_thumb else word >> 25 == 0x7D) or is_vector(word, is_thumb)


def _compares(data: bytes) -> bool:
    """Of the short instructions, only these set flags inside an `it` block."""
    half = int.from_bytes(data, "little")
    return half >> 11 == 5 or half >> 8 == 0x45 or half >> 6 in (0x108, 0x10A, 0x10B)


SEMANTICS = Arm
