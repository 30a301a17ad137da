"""RISC-V. SLEIGH loses the results of most conversions, and ignores rounding modes."""

from binloupe.arch.riscv import FLOATS, INTEGERS
from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.evaluate import ones, signed
from binloupe.ir.semantics import SYSTEM_CALL, TRAP, Semantics

_ROUNDINGS = (
    floats.NEAREST,
    floats.TRUNCATE,
    floats.FLOOR,
    floats.CEILING,
    floats.AWAY,
    *[floats.NEAREST] * 3,
)
_OUTCOMES = (floats.LESS | floats.EQUAL, floats.LESS, floats.EQUAL)
_ILLEGAL = (0, 0xC000_1073)
_AUIPC, _JALR, _ATOMIC, _FLOATING = 0x17, 0x67, 0x2F, 0x53
_FUSED = (0x43, 0x47, 0x4B, 0x4F)
_RESERVE, _STORE_IF_RESERVED = 2, 3


class RiscV(Semantics):
    RENAMED = {"ecall": SYSTEM_CALL, "ebreak": TRAP, "fence": "memory_barrier"}

    def emit_all(self, e: Emitter, data: bytes, addr: int) -> int:
        done = 0
        while done < len(data):
            code = data[done : done + (size := 4 if data[done] & 3 == 3 else 2)]
            e.begin(addr + done)
            if len(code) < size:
                break
            if not self._own(e, int.from_bytes(code, "little")) and not self.emit_alone(e, code, addr + done):
                break
            done += size
        return done

    def _own(self, e: Emitter, word: int) -> bool:
        opcode, result, source, other = word & 0x7F, word >> 7 & 31, word >> 15 & 31, word >> 20 & 31
        if word in _ILLEGAL:
            e.effect("Intrinsic", name=TRAP)
            e.control("stop")
        elif opcode == _AUIPC:
            _give(
                e,
                result,
                Variable(e.word, e.addr + signed(word & 0xFFFF_F000, 4) & ones(e.word), is_relative=True),
            )
        elif opcode == _JALR and not word & 0x7000:
            target, offset = _integer(e, source), signed(word, 4) >> 20
            target = e.with_number("Add", target, offset) if offset else target
            _give(e, result, constant(e.addr + 4, e.word))
            # A stub leaves its own address in t1, for lazy binding.
            is_call, is_return = result not in (0, 6), (result, source, offset) == (0, 1, 0)
            e.control("call" if is_call else "return" if is_return else "indirect", target)
        elif opcode == _ATOMIC and word >> 27 in (_RESERVE, _STORE_IF_RESERVED) and word >> 12 & 6 == 2:
            # With one thread, a reservation always holds.
            size, place = 4 << (word >> 12 & 1), _integer(e, source)
            if size > e.word:
                return False
            if word >> 27 == _RESERVE:
                _give(e, result, e.op("Load", place, size=size))
            else:
                e.effect("Store", place, e.resize(_integer(e, other), size))
                _give(e, result, constant(0, e.word))
        elif word & 0xE001 == 0xE000 and e.word == 4:
            _store_single(e, word)
        elif opcode in (*_FUSED, _FLOATING) and not word >> 26 & 1:
            return _floating(e, word)
        else:
            return False
        return True


def _integer(e: Emitter, number: int) -> Variable:
    return e.get(INTEGERS[number]) if number else constant(0, e.word)


def _give(e: Emitter, number: int, value: Variable) -> None:
    if number:
        e.put(INTEGERS[number], e.resize(value, e.word, "ZExt" if value.size == 1 else "SExt"))


def _store_single(e: Emitter, word: int) -> None:
    """Of `c.fsw` and `c.fswsp`, SLEIGH stores all of the register."""
    if word & 2:
        base, source, offset = 2, word >> 2 & 31, word >> 7 & 0x3C | word >> 1 & 0xC0
    else:
        base, source, offset = (
            8 + (word >> 7 & 7),
            8 + (word >> 2 & 7),
            word >> 7 & 0x38 | word >> 4 & 4 | word << 1 & 0x40,
        )
    e.effect("Store", e.with_number("Add", _integer(e, base), offset), e.slice(e.get(FLOATS[source]), 0, 4))


def _floating(e: Emitter, word: int) -> bool:
    size, kind, mode = 4 << (word >> 25 & 1), word >> 27, word >> 12 & 7
    result, source, other = word >> 7 & 31, word >> 15 & 31, word >> 20 & 31

    def real(number: int, size: int = size) -> Variable:
        return e.slice(e.get(FLOATS[number]), 0, size)

    width = 4 << (other >> 1 & 1)
    if word & 0x7F in _FUSED:
        left, addend = real(source), real(kind)
        left, addend = e.op("FNeg", left) if word & 8 else left, e.op("FNeg", addend) if word & 4 else addend
        value = e.op("Fma", left, real(other), addend)
    elif kind == 4 and mode < 3:
        value = _with_sign(e, real(source), real(other), mode, is_same=source == other)
    elif kind == 5 and mode < 2:
        left, right = real(source), real(other)
        is_left = e.either(
            e.compare_floats(left, right, floats.GREATER if mode else floats.LESS), e.is_nan(right)
        )
        value = e.select(is_left, left, right)
    elif kind == 20 and mode < 3:
        _give(e, result, e.compare_floats(real(source), real(other), _OUTCOMES[mode]))
        return True
    elif kind == 24 and width <= e.word:
        whole = e.op("FRound", real(source), constant(_ROUNDINGS[mode], 1))
        _give(e, result, e.op("FloatToUInt" if other & 1 else "FloatToInt", whole, size=width))
        return True
    elif kind == 26 and width <= e.word:
        value = e.op(
            "UIntToFloat" if other & 1 else "IntToFloat", e.resize(_integer(e, source), width), size=size
        )
    elif kind == 28 and (mode or size <= e.word):
        _give(e, result, e.op("Opaque", real(source), size=4, name="fclass") if mode else real(source))
        return True
    elif kind == 30 and size <= e.word:
        value = e.resize(_integer(e, source), size)
    elif kind == 8 and other < 2:
        value = e.op("FConvert", real(source, 4 << other), size=size)
    else:
        return False
    e.put(FLOATS[result], e.resize(value, 8))
    return True


def _with_sign(e: Emitter, value: Variable, other: Variable, mode: int, *, is_same: bool) -> Variable:
    if is_same:
        return e.op(("Copy", "FNeg", "FAbs")[mode], value)
    top = floats.sign(value.size)
    sign = e.with_number("And", e.op("Not", other) if mode == 1 else other, top)
    return e.op("Xor", value, sign) if mode == 2 else e.op("Or", e.with_number("And", value, top - 1), sign)


SEMANTICS = RiscV
