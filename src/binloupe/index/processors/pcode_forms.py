"""Sorts instructions by what the tracer does with them. Real code has few forms, so little of it is lifted."""

from collections.abc import Iterator
from functools import cache

from binloupe.arch import PROCESSORS
from binloupe.formats.memory import Memory
from binloupe.index.disassembler import BAD, decode
from binloupe.index.effects import Effect, Load, Scale, Sum, Var
from binloupe.index.processors.pcode_effects import Meaning, Reader, based
from binloupe.ir.evaluate import ones, signed
from binloupe.model.image import Arch, Region

# Those from `COPY` to `SHIFT` only overwrite a register unless their source holds an address.
NOTHING, OVERWRITE, COPY, ADD, ADD_HIGH, SUM, LOAD, LOAD_WORD, STORE, SHIFT = range(10)
SET, SET_RELATIVE, SPILL, RELOAD, SEVERAL = range(10, 15)
BRANCH, JUMP, CALL, CALL_THROUGH, JUMP_THROUGH, RETURN, TRAP, INVALID = range(15, 23)

Role = tuple[int, int, int, int, int, tuple[int, ...]]
"""The kind, the size, the register that it sets, the one that it reads, a number, and all registers that it sets.

A transfer that is conditional has 1 for the register that it sets. One that is direct has, for the register that it
reads, the bits of its own address that the number is added to.
"""
NO_REGISTER = -1
_PLACE, _NEAR, _REGION = 0x5A5A_0000, 0x1_0000, ~0xFFF_FFFF
_SMALL, _HIGH = 0x1000, 0x1_0000
_THROUGH = {"call": CALL_THROUGH, "indirect": JUMP_THROUGH, "return": RETURN, "stop": TRAP}


class Roles(dict[int, Role]):
    """By an instruction as a number."""

    def __init__(self, arch: Arch) -> None:
        self._processor = processor = PROCESSORS[arch]
        assert processor.tracing is not None
        self._form, self._forms = processor.tracing.form, dict[int, Role]()
        self.reader = Reader(processor)
        self._general, self._sp = len(processor.general), self.reader.numbers[processor.stack_pointer]
        self._link = self.reader.numbers[processor.link]
        self._effects: dict[int, Effect] = {}

    def __missing__(self, word: int) -> Role:
        form, amount = self._form(word)
        role = self._forms.get(form) or self._forms.setdefault(form, self._learn(form))
        role = self[word] = (*role[:4], role[4] + amount, role[5]) if amount else role
        return role

    def code(self, word: int) -> bytes:
        long_bits = self._processor.encodings.long_bits
        return word.to_bytes(4 if word & long_bits == long_bits else 2, self._processor.name.byte_order)

    def walk(self, code: bytes, built: dict[int, int]) -> Iterator[tuple[int, int, Role, int | None]]:
        """Each instruction's offset, word and role, and the wide number that it has helped to build in a register."""
        order, long_bits, mask = (
            self._processor.name.byte_order,
            self._processor.encodings.long_bits,
            ones(self._processor.word),
        )
        at = 0
        while at + 1 < len(code):
            size = 4 if code[at] & long_bits == long_bits else 2
            role = self[word := int.from_bytes(code[at : at + size], order)]
            kind, _, result, source, number, _ = role
            if kind == SET or (kind in (ADD, ADD_HIGH) and source in built):
                built[result] = number + (built[source] if kind != SET else 0) & mask
                yield at, word, role, built[result]
            else:
                built.pop(result if kind < BRANCH else NO_REGISTER, None)
                yield at, word, role, None
            at += size

    def effect(self, word: int) -> Effect:
        """Of one that does not depend on where it is."""
        if word not in self._effects:
            self._effects[word] = self.reader.meaning(self.code(word), _PLACE).effect
        return self._effects[word]

    def _learn(self, word: int) -> Role:
        code, encodings = self.code(word), self._processor.encodings
        if encodings.delay_slot and encodings.delay_slot(word):
            code += encodings.no_ops[0]
        meaning = self.reader.meaning(code, _PLACE)
        written = tuple(place for place in meaning.effect.writes if isinstance(place, int))
        if not meaning.is_readable:
            role = NOTHING if self._is_known(code) else INVALID, NO_REGISTER, NO_REGISTER, 0
        elif meaning.ending:
            role = self._transfer(meaning)
        else:
            role = self._plain(meaning, [number for number in written if number < self._general])
        return role[0], len(code), *role[1:], written

    def _is_known(self, code: bytes) -> bool:
        """SLEIGH lacks some instructions that the listing's decoder has."""
        arch = self._processor.name
        memory = Memory(
            [Region("", 0, len(code), 0, len(code), "r-x")], [memoryview(code)], arch.pointer_size
        )
        return next(decode(memory, arch, 0, 1)).mnemonic != BAD

    def _transfer(self, meaning: Meaning) -> tuple[int, int, int, int]:
        target, is_conditional = meaning.effect.target, int(meaning.is_conditional)
        if not isinstance(target, int):
            if meaning.ending == "stop" and is_conditional:
                return NOTHING, NO_REGISTER, NO_REGISTER, 0
            return _THROUGH[meaning.ending], is_conditional, *based(target)
        kind = CALL if meaning.ending in ("call", "indirect") else BRANCH if is_conditional else JUMP
        anchor = (
            -1 if abs(target - _PLACE) < _NEAR else _REGION if target & _REGION == _PLACE & _REGION else 0
        )
        return kind, is_conditional, anchor, target - (_PLACE & anchor)

    def _plain(self, meaning: Meaning, written: list[int]) -> tuple[int, int, int, int]:
        word = self._processor.word
        result = written[0] if written else NO_REGISTER
        value = meaning.effect.writes.get(result)
        if len(written) > 1 or (meaning.stores and written):
            return SEVERAL, NO_REGISTER, *based(meaning.access and meaning.access[0])
        if meaning.access:
            place, size, stored = meaning.access
            base, offset = based(place)
            if base == self._sp:
                source = based(stored)[0] if size == word else NO_REGISTER
                return (
                    (SPILL, NO_REGISTER, source, offset)
                    if meaning.stores
                    else (RELOAD, result, NO_REGISTER, offset)
                )
            is_word = size == word and isinstance(value, Load | Var)
            return STORE if meaning.stores else LOAD_WORD if is_word else LOAD, result, base, offset
        source, number = based(value)
        if isinstance(value, int):
            is_relative = abs(value - _PLACE) < _NEAR << 4
            if is_relative or abs(signed(value & ones(word), word)) >= _SMALL:
                return SET_RELATIVE if is_relative else SET, result, NO_REGISTER, value - _PLACE * is_relative
        elif source != NO_REGISTER and result != self._sp:
            return COPY if not number else ADD_HIGH if number >= _HIGH else ADD, result, source, number
        elif isinstance(value, Sum) and NO_REGISTER not in (
            sides := (based(value.left)[0], based(value.right)[0])
        ):
            return SUM, result, *sides
        elif isinstance(value, Scale) and word == 8 and value.factor >= _HIGH:
            return SHIFT, result, based(value.value)[0], value.factor
        return OVERWRITE if written else NOTHING, result, NO_REGISTER, 0


roles_of = cache(Roles)
