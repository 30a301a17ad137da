"""MIPS. A branch is written after the instruction in its delay slot, which keeps its own address."""

from collections.abc import Iterator

from binloupe.arch.facts import IF_TAKEN
from binloupe.arch.mips import GENERAL
from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.evaluate import signed
from binloupe.ir.semantics import TRAP, Semantics

_TESTS = {4: "Eq", 5: "Ne", 6: "SLessEq", 7: "SLess"}
_RETURN_ADDRESS, _THREAD = 31, 29
_SINGLE, _DOUBLE = 16, 17
_DIVIDED_BY_ZERO = 0x1F4
"""The low half of the `teq` that compilers put beside a division."""
_ROUNDINGS = (floats.NEAREST, floats.TRUNCATE, floats.CEILING, floats.FLOOR)
_HALVES = {0x22: (0x26, 4), 0x2A: (0x2E, 4), 0x1A: (0x1B, 8), 0x2C: (0x2D, 8)}
"""For each access to the left part of an unaligned number: that to the right part, and the size."""
_PARTIAL = {*_HALVES, *(right for right, _ in _HALVES.values())}
_FURTHEST_HALF = 12
_LONG_SHIFTS = {(0, 0x14): "Shl", (0, 0x16): "Shr", (0, 0x17): "Sar"}


class Mips(Semantics):
    IGNORED = frozenset({"prefetch"})
    RENAMED = {"trap": TRAP, "SYNC": "memory_barrier"}
    IMPURE = ("getCop", "getHW", "getShadow")

    def _word(self, data: bytes, at: int) -> int:
        return int.from_bytes(data[at : at + 4], self.processor.name.byte_order)

    def _slot(self, word: int) -> int:
        assert self.processor.encodings.delay_slot is not None
        return self.processor.encodings.delay_slot(word)

    def instruction_ends(self, data: bytes, addr: int) -> Iterator[tuple[int, bool]]:
        for at in range(0, len(data) - 3, 4):
            yield addr + at + 4, not self._slot(self._word(data, at))

    def emit_all(self, e: Emitter, data: bytes, addr: int) -> int:
        words = [self._word(data, at) for at in range(0, len(data) - 3, 4)]
        pairs = _unaligned_pairs(words, self.processor.name.byte_order == "big")

        def plain(position: int) -> bool:
            at = 4 * position
            e.begin(addr + at)
            if position in pairs:
                self._unaligned(e, words[position], pairs[position])
                return True
            return self._own(e, words[position]) or self.emit_alone(e, data[at : at + 4], addr + at)

        position = 0
        while position < len(words):
            word, here = words[position], addr + 4 * position
            if not (kind := self._slot(word)):
                if not plain(position):
                    break
                position += 1
                continue
            has_slot = position + 1 < len(words)
            if has_slot and self._slot(words[position + 1]):
                break
            e.begin(here)
            test, ending, target = self._branch(e, word, here)
            skips = test is not None and (kind == IF_TAKEN or ending == "call")
            if test and kind == IF_TAKEN:
                e.control("jump", e.with_number("Eq", test, 0), label=f"{here}.past")
            if has_slot and not (kind == IF_TAKEN and not ending and not test) and not plain(position + 1):
                self.emit_unreadable(e)
            e.begin(here)
            if test and skips and kind != IF_TAKEN:
                e.control("jump", e.with_number("Eq", test, 0), label=f"{here}.past")
            if ending:
                e.control(ending, target, *([test] if test and not skips else []))
            if skips:
                e.control("label", label=f"{here}.past")
            position += 1 + has_slot
        return 4 * position

    def _register(self, e: Emitter, number: int) -> Variable:
        return e.get(GENERAL[number - 1]) if number else constant(0, e.word)

    def _branch(self, e: Emitter, word: int, addr: int) -> tuple[Variable | None, str, Variable]:
        """The condition, the kind of transfer, and the target. The kind is empty if it goes nowhere."""
        opcode, source, other = word >> 26, word >> 21 & 31, word >> 16 & 31
        target = constant(addr + 4 + 4 * signed(word & 0xFFFF, 2), e.word)
        test, ending, link = None, "leave", 0
        if opcode == 0:
            target, link = self._register(e, source), (word >> 11 & 31) * (word & 1)
            ending = "call" if link else "return" if source == _RETURN_ADDRESS else "indirect"
        elif opcode in (2, 3):
            target = constant(addr + 4 & ~0xFFF_FFFF | (word & 0x3FF_FFFF) << 2, e.word)
            ending, link = ("call", _RETURN_ADDRESS) if opcode == 3 else ("leave", 0)
        elif opcode == 17:
            test = e.with_number("Ne" if other & 1 else "Eq", e.get(f"fcc{other >> 2}"), 0)
        elif opcode == 1:
            sides = self._register(e, source), constant(0, e.word)
            if source:
                test = e.op("SLessEq", *sides[::-1]) if other & 1 else e.op("SLess", *sides)
            link = _RETURN_ADDRESS * (other >> 4)
            # Code learns where it is from a call that is never made, or that leads to where it would return.
            goes_on = not (source or other & 1) or (link and word & 0xFFFF == 1)
            test, ending = (None, "") if goes_on else (test, "call" if link else "leave")
        elif opcode & 7 != 4 or source != other:
            sides = self._register(e, source), self._register(e, other)
            test = e.op(_TESTS[opcode & 7], *(sides[::-1] if opcode & 7 == 7 else sides))
        if link:
            e.put(
                GENERAL[link - 1],
                Variable(e.word, constant(addr + 8, e.word).constant, is_relative=not ending),
            )
        return test, ending, target

    def _float(self, e: Emitter, number: int, size: int) -> tuple[str, int, int]:
        """With 32 bits, a double takes an even register and the next."""
        name = f"f{number}" if e.word == 8 or size == 4 else f"f{number & ~1}_{number | 1}"
        return "register", self.registers.spans[name][0], size

    def _own(self, e: Emitter, word: int) -> bool:
        """Those that SLEIGH has wrong, or in a form that hides what they do."""
        opcode, source, other, result, function = (
            word >> 26,
            word >> 21 & 31,
            word >> 16 & 31,
            word >> 11 & 31,
            word & 63,
        )
        if opcode == 0 and function == 1 and result:
            self._move_if(e, other, e.node(GENERAL[result - 1]), self._register(e, source))
        elif opcode == 0 and function == 12:
            e.control("system")
            e.put("a3", e.op("Opaque", e.get("v0"), name="failed"))
        elif opcode == 0 and word & 0x1F_FFFF == _DIVIDED_BY_ZERO:
            pass  # C leaves the result open.
        elif word & 0xFFE0_FFFF == 0x7C00_003B | _THREAD << 11 and other:
            e.put(GENERAL[other - 1], e.get("ulr"))
        elif opcode == 17:
            return self._floating_own(e, word)
        else:
            return e.word == 8 and self._long_own(e, word)
        return True

    def _long_own(self, e: Emitter, word: int) -> bool:
        """With 64 bits, SLEIGH forgets to cut a count or an operand, or to extend a result."""
        kind, lowest = (word >> 26, word & 63), word >> 6 & 31
        source, other, result = (word >> shift & 31 for shift in (21, 16, 11))

        def low(number: int) -> Variable:
            return e.resize(self._register(e, number), 4)

        if kind in _LONG_SHIFTS:
            count = e.with_number("And", self._register(e, source), 63)
            value = e.op(_LONG_SHIFTS[kind], self._register(e, other), count)
        elif kind == (31, 4):  # ins
            mask, result = (2 << result) - (1 << lowest), other
            field = e.with_number("And", e.with_number("Shl", low(source), lowest), mask)
            value = e.op("Or", e.with_number("And", low(other), ~mask), field)
        elif kind in ((28, 32), (28, 33)):  # clz, clo
            value = e.op("Clz", e.with_number("Xor", low(source), -1) if word & 1 else low(source))
        elif (*kind, lowest) == (31, 32, 2):  # wsbh
            rising = e.with_number("Shl", e.with_number("And", low(other), 0xFF00FF), 8)
            value = e.op("Or", rising, e.with_number("And", e.with_number("Shr", low(other), 8), 0xFF00FF))
        else:
            return False
        if result:
            e.put(GENERAL[result - 1], e.resize(value, 8, "SExt"))
        return True

    def _move_if(self, e: Emitter, test: int, node: tuple[str, int, int], value: Variable) -> None:
        sides = value, e.read(node)
        e.write(node, e.select(e.get(f"fcc{test >> 2}"), *(sides if test & 1 else sides[::-1])))

    def _floating_own(self, e: Emitter, word: int) -> bool:
        kind, second, first, result, function = (
            word >> 21 & 31,
            word >> 16 & 31,
            word >> 11 & 31,
            word >> 6 & 31,
            word & 63,
        )
        if kind in (3, 7):  # mfhc1, mthc1
            high = "register", self._float(e, first, 8)[1] + 4, 4
            if kind == 7:
                e.write(high, e.resize(self._register(e, second), 4))
            elif second:
                e.put(GENERAL[second - 1], e.resize(e.read(high), e.word, "SExt"))
            return True
        if kind not in (_SINGLE, _DOUBLE):
            return False
        size = 4 if kind == _SINGLE else 8
        if function >= 48:
            outcomes = (
                floats.UNORDERED * (function & 1)
                | floats.EQUAL * (function >> 1 & 1)
                | floats.LESS * (function >> 2 & 1)
            )
            sides = (e.read(self._float(e, number, size)) for number in (first, second))
            e.put(f"fcc{result >> 2}", e.compare_floats(*sides, outcomes))  # type: ignore[call-arg,arg-type]
        elif function == 17:
            self._move_if(e, second, self._float(e, result, size), e.read(self._float(e, first, size)))
        elif 8 <= function < 16 or function in (36, 37):
            width = 8 if function in (8, 9, 10, 11, 37) else 4
            mode = _ROUNDINGS[function & 3 if function < 16 else 0]
            whole = e.op("FRound", e.read(self._float(e, first, size)), constant(mode, 1))
            e.write(self._float(e, result, width), e.op("FloatToInt", whole, size=width))
        else:
            return False
        return True

    def _unaligned(self, e: Emitter, word: int, offset: int | None) -> None:
        """The second of two halves does the whole access, and the first nothing."""
        if offset is not None:
            opcode, name = word >> 26, word >> 16 & 31
            size = 8 if opcode in (0x1A, 0x1B, 0x2C, 0x2D) else 4
            place = e.with_number("Add", self._register(e, word >> 21 & 31), offset)
            if opcode >= 0x2A:
                e.effect("Store", place, e.resize(self._register(e, name), size))
            elif name:
                e.put(GENERAL[name - 1], e.resize(e.op("Load", place, size=size), e.word, "SExt"))


def _unaligned_pairs(words: list[int], is_big_endian: bool) -> dict[int, int | None]:
    """By position: None for the first half of an access, and for the second the offset of the whole."""
    found: dict[int, int | None] = {}
    for position, word in enumerate(words):
        if word >> 26 not in _PARTIAL or position in found:
            continue
        for later in range(position + 1, min(position + _FURTHEST_HALF, len(words))):
            left, right = (word, words[later]) if word >> 26 in _HALVES else (words[later], word)
            partner, size = _HALVES.get(left >> 26, (-1, 0))
            low, high = (
                signed(each & 0xFFFF, 2) for each in ((left, right) if is_big_endian else (right, left))
            )
            if right >> 26 == partner and not (left ^ right) & 0x3FF_0000 and high - low == size - 1:
                if later not in found and all(
                    _leaves_alone(each, word) for each in words[position + 1 : later]
                ):
                    found[position], found[later] = None, low
                break
    return found


def _leaves_alone(word: int, half: int) -> bool:
    """Whether an instruction between two halves cannot tell that the first has been put off."""
    opcode, base, value, is_store = word >> 26, half >> 21 & 31, half >> 16 & 31, half >> 26 >= 0x2A
    if not is_store and (value == base or value in (word >> 21 & 31, word >> 16 & 31)):
        return False
    if opcode == 0:
        return word & 0x3E not in (8, 12) and word >> 11 & 31 not in (base, value)
    if 0x28 <= opcode <= 0x2E or opcode == 0x3F:
        # Compilers only interleave accesses that they know to be apart.
        return True
    return (
        8 <= opcode <= 15 or 0x18 <= opcode <= 0x1B or 0x20 <= opcode <= 0x27 or opcode == 0x37
    ) and word >> 16 & 31 not in (base, value)


SEMANTICS = Mips
