"""PowerPC. Each bit of the condition register is a flag of its own, so all that touches one is written here."""

from binloupe.arch.powerpc import CONDITION_BITS
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.evaluate import ones, signed
from binloupe.ir.processors import powerpc_floats
from binloupe.ir.semantics import SYSTEM_CALL, TRAP, Semantics

_LOGIC = {
    257: ("And", False, False), 129: ("And", True, False), 225: ("And", False, True), 449: ("Or", False, False),
    417: ("Or", True, False), 33: ("Or", False, True), 193: ("Xor", False, False), 289: ("Xor", False, True),
}  # fmt: skip
"""On bits: the operation, and whether its second operand and its result are inverted."""
_TO_SECOND_FIELD = {24, 26, 27, 28, 58, 60, 124, 284, 316, 412, 444, 476, 536, 539, 792, 794, 824, 826, 827, 922, 954,
    986}  # fmt: skip
_TO_FIRST_FIELD = {8, 9, 10, 11, 40, 73, 75, 104, 136, 138, 200, 202, 232, 233, 234, 235, 266, 457, 459, 489,
    491}  # fmt: skip
"""Of opcode 31, those that can compare their result with zero, by where they put it."""
_CONDITIONAL_STORES = {150: 4, 214: 8, 694: 1, 726: 2}
_RESERVING_LOADS = {20: 4, 84: 8, 52: 1, 116: 2}
_REVERSED_LOADS, _REVERSED_STORES = {534: 4, 790: 2, 532: 8}, {662: 4, 918: 2, 660: 8}
_CARRYING = {138: (False, None), 136: (True, None), 202: (False, 0), 200: (True, 0), 234: (False, -1),
    232: (True, -1)}  # fmt: skip
"""Sums that take in the carry: whether the first operand is inverted, and the second if it is a number."""
_SCV = 0x4400_0001
_HINTS = {246, 278, 854}
_TRAP_TESTS = (("SLess", 0), ("SLess", 1), ("Eq", 0), ("Less", 0), ("Less", 1))


class PowerPC(Semantics):
    IGNORED = frozenset({"instructionSynchronize"})
    RENAMED = {"syscall": SYSTEM_CALL, "sync": "memory_barrier"}

    def emit_all(self, e: Emitter, data: bytes, addr: int) -> int:
        order, done = self.processor.name.byte_order, 0
        while done + 4 <= len(data):
            word, here = int.from_bytes(data[done : done + 4], order), addr + done
            e.begin(here)
            recorded = _recorded(word)
            word &= ~(recorded is not None and word >> 26 > 19 and word >> 26 not in (28, 29))
            if not _own(e, word) and not powerpc_floats.emit(e, word, order == "big"):
                if not self.emit_alone(e, word.to_bytes(4, order), here):
                    break
                if word >> 26 in (4, 60) and powerpc_floats.sets_field_six(word):
                    _unknown_field(e, 6, "vector_test")
            if recorded is not None:
                _compare(e, 0, e.get(f"r{recorded}"), constant(0, e.word), "SLess")
            elif word & 0xFC00_0002 == 0x4400_0002:
                # The kernel says there whether it has failed.
                e.put("cr0_so", e.with_number("Ne", e.op("Opaque", e.get("r3"), name="failed"), 0))
            done += 4
        return done


def _recorded(word: int) -> int | None:
    """The register that an instruction with a dot compares with zero."""
    opcode, first, second, extended = word >> 26, word >> 21 & 31, word >> 16 & 31, word >> 1 & 0x3FF
    if opcode == 13 or (opcode == 31 and word & 1 and extended & 0x1FF in _TO_FIRST_FIELD):
        return first
    has_dot = word & 1 and (opcode in (20, 21, 23, 30) or (opcode == 31 and extended in _TO_SECOND_FIELD))
    return second if has_dot or opcode in (28, 29) else None


def _compare(e: Emitter, field: int, left: Variable, right: Variable, less: str) -> None:
    bits = e.op(less, left, right), e.op(less, right, left), e.op("Eq", left, right), constant(0, 1)
    for name, bit in zip(CONDITION_BITS[4 * field :], bits, strict=False):
        e.put(name, bit)


def _unknown_field(e: Emitter, field: int, name: str) -> None:
    _spread(e, field, e.op("Intrinsic", size=4, name=name), 0)


def _spread(e: Emitter, field: int, value: Variable, shift: int) -> None:
    for position, name in enumerate(CONDITION_BITS[4 * field : 4 * field + 4]):
        e.put(name, e.with_number("Ne", e.with_number("And", value, 8 >> position << shift), 0))


def _own(e: Emitter, word: int) -> bool:
    opcode, first, second, number = word >> 26, word >> 21 & 31, word >> 16 & 31, signed(word & 0xFFFF, 2)
    if opcode in (10, 11):
        _compare_registers(e, word, constant(number if opcode == 11 else word & 0xFFFF, e.word), opcode == 11)
    elif opcode == 16:
        _branch(e, word, constant((number & ~3) + e.addr * (not word & 2), e.word))
    elif opcode == 18:
        distance = (word & 0x3FF_FFFC ^ 0x200_0000) - 0x200_0000
        _branch(e, word & 1 | 0x14 << 21, constant(distance + e.addr * (not word & 2), e.word))
    elif word == _SCV:
        e.control("system")
    elif opcode == 19:
        return _on_conditions(e, word)
    elif opcode in (20, 21, 23) or (opcode == 30 and e.word == 8 and word >> 2 & 7 < 4):
        _rotate(e, word)
    elif opcode in (2, 3):
        _trap(e, first, e.get(f"r{second}"), constant(number, e.word), 4 if opcode == 3 else e.word)
    elif opcode in (28, 29):
        e.put(f"r{second}", e.with_number("And", e.get(f"r{first}"), (word & 0xFFFF) << 16 * (opcode - 28)))
    elif opcode in (8, 12, 13):
        value, other = e.get(f"r{second}"), constant(number, e.word)
        e.put("xer_ca", e.op("LessEq" if opcode == 8 else "Carry", value, other))
        e.put(f"r{first}", e.op("Sub", other, value) if opcode == 8 else e.op("Add", value, other))
    elif (
        opcode in (24, 31) and first == second and word & 0xFFFF == (opcode == 31) * (first << 11 | 444 << 1)
    ):
        pass  # The kinds of `nop`.
    else:
        return opcode == 31 and _extended(e, word)
    return True


def _compare_registers(e: Emitter, word: int, right: Variable, is_signed: bool) -> None:
    size = e.word if word >> 21 & 1 else 4
    left = e.resize(e.get(f"r{word >> 16 & 31}"), size)
    right = e.resize(right, size) if right.constant is None else constant(right.constant, size)
    _compare(e, word >> 23 & 7, left, right, "SLess" if is_signed else "Less")


def _branch(e: Emitter, word: int, target: Variable, ending: str = "leave") -> None:
    options, tests = word >> 21 & 31, []
    if not options & 4:
        e.put("ctr", count := e.with_number("Sub", e.get("ctr"), 1))
        tests.append(e.with_number("Eq" if options & 2 else "Ne", count, 0))
    if not options & 16:
        tests.append(e.with_number("Ne" if options & 8 else "Eq", e.get(CONDITION_BITS[word >> 16 & 31]), 0))
    test = e.op("And", *tests) if tests[1:] else tests[0] if tests else None
    if word & 1:
        # Code learns where it is from a call of the next instruction, or from one over a word of data.
        is_own = target.constant == e.addr + 4 or (word >> 16 == 0x429F and target.constant == e.addr + 8)
        e.put("lr", Variable(e.word, e.addr + 4 & ones(e.word), is_relative=is_own))
        if target.constant == e.addr + 4:
            return
        ending = "leave" if is_own else "call"
    if test is None or ending == "leave":
        e.control(ending, target, *([test] if test else []))
        return
    e.control("jump", e.with_number("Eq", test, 0), label=f"{e.addr}.past")
    e.control(ending, target)
    e.control("label", label=f"{e.addr}.past")


def _on_conditions(e: Emitter, word: int) -> bool:
    extended, result, first, second = word >> 1 & 0x3FF, word >> 21 & 31, word >> 16 & 31, word >> 11 & 31
    if extended in (16, 528):
        _branch(e, word, *((e.get("lr"), "return") if extended == 16 else (e.get("ctr"), "indirect")))
    elif extended == 0:
        for position in range(4):
            e.put(CONDITION_BITS[result & 28 | position], e.get(CONDITION_BITS[first & 28 | position]))
    elif extended in _LOGIC:
        op, inverts_operand, inverts = _LOGIC[extended]
        left, right = (e.with_number("Ne", e.get(CONDITION_BITS[bit]), 0) for bit in (first, second))
        value = (
            constant(0, 1)
            if op == "Xor" and first == second
            else e.op(op, left, e.with_number("Eq", right, 0) if inverts_operand else right)
        )
        e.put(CONDITION_BITS[result], e.with_number("Eq", value, 0) if inverts else value)
    else:
        return False
    return True


def _rotate(e: Emitter, word: int) -> None:
    """Most are plain shifts and masks."""
    opcode, name, count = word >> 26, f"r{word >> 16 & 31}", word >> 11 & 31
    if opcode == 30:
        size, kind, count, edge = 8, word >> 2 & 3, count | (word & 2) << 4, word >> 6 & 31 | word & 32
        start, end, inserts = edge * (kind != 1), (63, edge, 63 - count, 63 - count)[kind], kind == 3
    else:
        size, start, end, inserts = 4, (word >> 6 & 31) + 32, (word >> 1 & 31) + 32, opcode == 20
    whole = ones(8) >> start ^ ones(8) >> end + 1 ^ ones(8) * (start > end)
    mask, value = whole & ones(size), e.resize(e.get(f"r{word >> 21 & 31}"), size)
    wraps = size < e.word and start > end
    if opcode == 23:
        value = e.op("Rol", value, e.with_number("And", e.resize(e.get(f"r{count}"), 4), 31))
    elif count and not wraps and not mask & (1 << count) - 1:
        kept = value if mask == ones(size) >> count << count else e.with_number("And", value, mask >> count)
        value, mask = e.with_number("Shl", kept, count), ones(size)
    elif count and not wraps and not mask >> count:
        value, mask = (
            e.with_number("Shr", value, 8 * size - count),
            ones(size) if mask == (1 << count) - 1 else mask,
        )
    elif count:
        value = e.with_number("Rol", value, count)
    masked = e.with_number("And", value, mask) if mask != ones(size) else value
    masked = e.join([masked, value]) if wraps else e.resize(masked, e.word)
    e.put(name, e.op("Or", e.with_number("And", e.get(name), ~whole), masked) if inserts else masked)


def _trap(e: Emitter, kinds: int, left: Variable, right: Variable, size: int) -> None:
    sides = e.resize(left, size), e.resize(right, size)
    tests = [
        e.op(op, *sides[:: 1 - 2 * swaps]) for n, (op, swaps) in enumerate(_TRAP_TESTS) if kinds & 16 >> n
    ]
    is_certain = kinds & 28 == 28 or kinds & 7 == 7
    if not tests:
        return
    if not is_certain:
        for test in tests[1:]:
            tests[0] = e.op("Or", tests[0], test)
        e.control("jump", e.with_number("Eq", tests[0], 0), label=f"{e.addr}.past")
    e.effect("Intrinsic", name=TRAP)
    e.control("stop")
    if not is_certain:
        e.control("label", label=f"{e.addr}.past")


def _extended(e: Emitter, word: int) -> bool:
    extended, first, second, third = word >> 1 & 0x3FF, word >> 21 & 31, word >> 16 & 31, word >> 11 & 31
    accesses = _CONDITIONAL_STORES | _RESERVING_LOADS | _REVERSED_LOADS | _REVERSED_STORES
    if extended in (0, 32):
        _compare_registers(e, word, e.get(f"r{third}"), extended == 0)
    elif extended in (4, 68):
        _trap(e, first, e.get(f"r{second}"), e.get(f"r{third}"), 4 if extended == 4 else e.word)
    elif extended & 31 == 15:
        chosen = e.get(f"r{second}") if second else constant(0, e.word)
        e.put(f"r{first}", e.select(e.get(CONDITION_BITS[word >> 6 & 31]), chosen, e.get(f"r{third}")))
    elif extended == 444 and first == third:
        e.put(f"r{second}", e.get(f"r{first}"))
    elif extended == 19:
        value = constant(0, e.word)
        for position, name in enumerate(CONDITION_BITS):
            if not word >> 20 & 1 or word >> 19 - position // 4 & 1:
                bit = e.resize(e.with_number("Ne", e.get(name), 0), e.word)
                value = e.op("Or", value, e.with_number("Shl", bit, 31 - position))
        e.put(f"r{first}", value)
    elif extended == 144:
        for field in range(8):
            if word >> 19 - field & 1:
                _spread(e, field, e.get(f"r{first}"), 28 - 4 * field)
    elif extended in _CARRYING or extended == 8:
        _with_carry(e, word)
    elif (size := accesses.get(extended, 16)) <= e.word:
        _access(e, word, size)
    else:
        return extended in _HINTS
    return True


def _with_carry(e: Emitter, word: int) -> None:
    name, left, right = f"r{word >> 21 & 31}", e.get(f"r{word >> 16 & 31}"), e.get(f"r{word >> 11 & 31}")
    if word >> 1 & 0x3FF == 8:
        e.put("xer_ca", e.op("LessEq", left, right))
        e.put(name, e.op("Sub", right, left))
        return
    inverts, number = _CARRYING[word >> 1 & 0x3FF]
    right, carry = right if number is None else constant(number, e.word), e.get("xer_ca")
    if inverts:
        borrow = e.resize(e.with_number("Eq", carry, 0), e.word)
        is_idle = number is None and word >> 16 & 31 == word >> 11 & 31
        e.put(name, e.op("Neg", borrow) if is_idle else e.op("Sub", e.op("Sub", right, left), borrow))
        if not is_idle:
            e.put("xer_ca", e.select(carry, e.op("LessEq", left, right), e.op("Less", left, right)))
    else:
        total, more = e.op("Add", left, right), e.resize(carry, e.word)
        e.put(name, e.op("Add", total, more))
        e.put("xer_ca", e.op("Or", e.op("Carry", left, right), e.op("Carry", total, more)))


def _access(e: Emitter, word: int, size: int) -> None:
    """With one thread, a reservation always holds."""
    extended, name, place = word >> 1 & 0x3FF, f"r{word >> 21 & 31}", powerpc_floats.indexed(e, word)
    if extended in _RESERVING_LOADS or extended in _REVERSED_LOADS:
        value = e.op("Load", place, size=size)
        e.put(name, e.resize(e.op("Bswap", value) if extended in _REVERSED_LOADS else value, e.word))
        return
    value = e.resize(e.get(name), size)
    e.effect("Store", place, e.op("Bswap", value) if extended in _REVERSED_STORES else value)
    if extended in _CONDITIONAL_STORES:
        _compare(e, 0, constant(0, 4), constant(0, 4), "Less")


SEMANTICS = PowerPC
