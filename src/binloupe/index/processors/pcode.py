"""Traces any processor that has a link register and instructions of two or four bytes, from what SLEIGH says."""

import re
from itertools import islice

import numpy as np

from binloupe.arch.facts import IF_TAKEN
from binloupe.index.effects import Effect, Place
from binloupe.index.processors import pcode_forms as forms
from binloupe.index.processors.base import Processor
from binloupe.index.processors.patterns import any_of
from binloupe.index.processors.pcode_forms import Role, roles_of
from binloupe.index.space import Area, Space
from binloupe.index.trace import (
    ADDRESS,
    BRANCH,
    CALL,
    JUMP,
    NOWHERE,
    READ,
    WRITE,
    Halt,
    Registers,
    Stop,
    Trace,
)
from binloupe.model.index import Exit

_NUMBER, _WHOLE = 1 << 65, 1 << 66
"""Marks on what a register holds: nothing shows yet that it is an address; it is more than the high part of one."""
_SLOTS = 1 << 20
"""A slot of the stack is held as a register whose number is this, and its offset."""
_LARGEST_STEP, _PAGE, _START_UP, _REJOINED, _OPENING = 16, 0x10000, 64, 24, 32


class Pcode(Processor):
    longest_stub = 10

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        record, order = space.record, space.memory.byte_order
        assert record.tracing is not None
        tracing, convention = record.tracing, record.convention(space.image.header.convention)
        self._roles = roles_of(record.name)
        numbers = self._roles.reader.numbers

        def number(name: str) -> int:
            return numbers.get(name, -2)

        self.first_argument, self.result = numbers[convention.integers[0]], numbers[convention.results[0]]
        self.stack_pointer, self._link = numbers[record.stack_pointer], numbers[record.link]
        self._frame_pointers = set(map(number, record.emulation.frame_pointers))
        self._has_trailers = tracing.has_trailers
        self.main_table = numbers.get(tracing.main_table)
        self._own, self._gp = number(convention.own_address), number(record.global_pointer)
        self._reloaded = self._gp if convention.reloads_global_pointer else -2
        self._base = number(tracing.stub_base or record.global_pointer)
        general = frozenset(map(number, record.general))
        self.preserved = general & set(map(number, convention.preserved)) - {self._gp}
        self._lost = general - self.preserved - {self._gp, self.stack_pointer}
        self._in_stubs = frozenset(map(number, tracing.stub_registers)) | set(numbers.values()) - general
        self._mask, self._delay_slot = (1 << 8 * record.word) - 1, record.encodings.delay_slot
        self._shift = record.encodings.alignments[0] // 2
        self._words = {area: self._read_words(area) for area in space.areas}
        self._padding, self._prologue = (
            any_of(tracing.padding, order, b"*+"),
            any_of(tracing.prologues, order),
        )
        self._stub, preamble = any_of(tracing.stubs, order), any_of(tracing.preambles, order)
        self._inner_entries = {
            area.start + found.end(): area.start + found.start()
            for area in (space.areas if tracing.preambles else ())
            for found in preamble.finditer(area.code)
        }
        self._values: dict[int, int] = {}
        """By instruction, the address that it has worked out."""
        self._bases: dict[int, int] = {}
        """By function, what it has in the register from which it reaches its slots."""
        self._find_global_pointer()

    def _read_words(self, area: Area) -> memoryview:
        """The instruction that would start at each place, as a number."""
        code, long_bits = (
            area.code[-area.start % (2 * self._shift) :] + bytes(12),
            self.space.record.encodings.long_bits,
        )
        units = np.frombuffer(
            code, f"{self.space.memory.order_mark}u{2 * self._shift}", len(code) >> self._shift
        )
        words = units.astype(np.uint32)
        if long_bits:
            words[:-1] |= np.where(units[:-1] & long_bits == long_bits, words[1:] << 16, 0).astype(np.uint32)
        return memoryview(words.tobytes()).cast("I")

    def _word(self, addr: int) -> int:
        area = self.space.area_at(addr)
        return self._words[area][addr - area.start >> self._shift] if area else 0

    def _find_global_pointer(self) -> None:
        """If the headers do not give it, the start-up code sets it, or the first function that this calls."""
        header, space = self.space.image.header, self.space
        if header.global_pointer or self._gp < 0 or header.type == "library":
            return
        addr = next((entry.addr for entry in space.image.entry_points), space.low)
        for _ in range(3):
            if (area := space.area_at(addr)) is None or addr % (2 * self._shift):
                return
            limit = min(addr + _START_UP, area.end)
            *_, target, held = self.follow(Trace(addr, False), area, addr, NOWHERE, limit, {})
            if held.get(self._gp, -1) > 0:
                header.global_pointer = held[self._gp] & self._mask
                return
            addr = target

    def follow(self, trace: Trace, area: Area, addr: int, previous: int, limit: int, held: Registers) -> Stop:
        came_from, roles, words, first, shift = (
            trace.came_from,
            self._roles,
            self._words[area],
            area.start,
            self._shift,
        )
        if previous == NOWHERE:
            self._enter(trace, area, addr, held)
        while addr < limit and addr not in came_from:
            came_from[addr] = previous
            role = roles[words[addr - first >> shift]]
            kind = role[0]
            previous, addr = addr, addr + role[1]
            if kind <= forms.SHIFT and role[3] not in held:
                if role[2] != self._reloaded or kind != forms.LOAD_WORD:
                    held.pop(role[2], None)
            elif kind < forms.BRANCH:
                self._apply(trace, previous, role, held)
            elif halt := self._transfer(trace, previous, role, limit, held):
                return previous, addr, *halt, held
        return previous, addr, Halt.FELL, addr, held

    def _enter(self, trace: Trace, area: Area, addr: int, held: Registers) -> None:
        if pointer := self.space.image.header.global_pointer:
            held[self._gp] = pointer
        if addr == trace.start and self._own >= 0:
            held[self._own] = addr
        if trace.start in self._bases and (addr != trace.start or self.is_stub(area, addr)):
            held[self._base] = self._bases[trace.start]

    # Addresses

    def _apply(self, trace: Trace, addr: int, role: Role, held: Registers) -> None:
        kind, _, result, source, number, written = role
        value = held.get(source)
        if kind == forms.SPILL:
            result = _SLOTS + number
        elif kind == forms.RELOAD:
            value = held.get(result if result == self._reloaded else _SLOTS + number)
        elif kind == forms.SET:
            value = number & self._mask | _NUMBER
        elif kind == forms.SET_RELATIVE:
            value = addr + number & self._mask
        elif kind == forms.SEVERAL:
            for register in written:
                held.pop(register, None)
            if value is not None and value >= 0:
                self._refer(trace, addr, value, number, ADDRESS)
            return
        elif kind != forms.COPY:
            value = (
                self._derived(trace, addr, role, value, held) if value is not None and value >= 0 else None
            )
        if value is None:
            held.pop(result, None)
            return
        held[result] = value
        if value >= 0 and kind != forms.SPILL:
            self._values[addr] = value & self._mask
            if result == self._base and kind != forms.RELOAD:
                self._bases[trace.start] = value

    def _derived(self, trace: Trace, addr: int, role: Role, value: int, held: Registers) -> int | None:
        kind, _, result, source, number, _ = role
        marks, mask = value & (_NUMBER | _WHOLE), self._mask
        if kind == forms.ADD_HIGH:
            return value + number & mask | marks & _NUMBER
        if kind == forms.ADD:
            # A pointer that steps through an array is only known in the first round of its loop.
            # Compilers also reach many strings from one address, which they have just loaded.
            is_offset = number > 8 and self._values.get(addr - 4) == value & mask
            if marks & _WHOLE and result == source and abs(number) <= _LARGEST_STEP and not is_offset:
                return None
            is_quiet = result in (self._own, self._base) and (
                result != self._base or result == self._gp or source == result
            )
            if not is_quiet:
                self._refer(trace, addr, value, number, ADDRESS)
            return value + number & mask | marks | _WHOLE
        if kind == forms.SUM:
            other = held.get(number, -1)
            is_known = other >= 0 and (value ^ other) & _NUMBER
            return value + other & mask if is_known else None
        if kind == forms.SHIFT:
            return value * number & mask | _NUMBER if marks & _NUMBER else None
        if kind == forms.LOAD_WORD:
            return value if result == source == self._reloaded else self._load(trace, addr, role, value, held)
        if kind in (forms.LOAD, forms.STORE):
            self._refer(trace, addr, value, number, READ if kind == forms.LOAD else WRITE)
        return None

    def _load(self, trace: Trace, addr: int, role: Role, base: int, held: Registers) -> int | None:
        space, result, place = self.space, role[2], base + role[4] & self._mask
        if result == self._reloaded:
            return held.get(result)
        if place in space.imports:
            trace.references.append((addr, place, READ, trace.start))
            return ~place
        if (value := space.local_slots.get(place)) is not None:
            is_page = space.record.files.lists_got and not value % _PAGE
            trace.references.append((addr, place, READ, trace.start))
            if result in self._in_stubs and self._own < 0:
                return ~place
            if result != self._own and not is_page:
                self._refer(trace, addr, value, 0, ADDRESS)
            return value if is_page else value | _WHOLE
        self._refer(trace, addr, base, role[4], READ)
        if (
            not base & _NUMBER
            and space.area_at(place)
            and (literal := space.memory.pointer(place)) is not None
        ):
            trace.data.append((place, place + space.memory.pointer_size))
            return literal | _NUMBER
        return None

    def _refer(self, trace: Trace, addr: int, base: int, offset: int, kind: int) -> None:
        space, target = self.space, base + offset & self._mask
        # In an object file, only the address that code starts from has a relocation.
        is_built = base & _WHOLE and base & self._mask in space.image.built_addresses
        if space.is_address(target) if base & _NUMBER and not is_built else target in space.memory:
            self.refer(trace, addr, target, kind)
            if kind == ADDRESS and target in space.descriptors:
                self.refer(trace, addr, space.memory.pointer(target) or 0, kind)

    # Transfers

    def _delayed(self, trace: Trace, addr: int, held: Registers) -> None:
        role = self._roles[self._word(addr + 4)]
        if role[0] >= forms.BRANCH:
            trace.oddities += role[0] != forms.TRAP
        elif role[0] > forms.OVERWRITE:
            self._apply(trace, addr + 4, role, held)
        else:
            held.pop(role[2], None)

    def _transfer(
        self, trace: Trace, addr: int, role: Role, limit: int, held: Registers
    ) -> tuple[int, int] | None:
        kind, size, is_conditional, source, number, written = role
        end = addr + size
        if kind >= forms.TRAP:
            word = self._word(addr)
            is_filler = self._padding.match(self._roles.code(word) + bytes(4)).end() > 0 and not word >> 16  # type: ignore[union-attr]
            trace.oddities += is_filler and not 0 <= addr - trace.after_call <= 4
            return Halt.TRAPPED if kind == forms.TRAP or is_filler else Halt.FAILED, NOWHERE
        value = (addr & source) + number & self._mask if kind <= forms.CALL else held.get(source)
        for register in written:
            held.pop(register, None)
        if self._delay_slot:
            if kind == forms.BRANCH and self._delay_slot(self._word(addr)) == IF_TAKEN:
                held = held.copy()
            self._delayed(trace, addr, held)
        if kind <= forms.JUMP:
            assert value is not None
            target = (
                value
                if self._inner_entries.get(value) == trace.start
                else self._inner_entries.get(value, value)
            )
            if kind == forms.JUMP:
                if self._link in written:
                    held[self._link] = end
                return Halt.JUMPED, target
            trace.exits[addr] = (end, BRANCH, (target, end))
            trace.pending.append((target, addr, held.copy()))
            return None
        if value is not None and value >= 0 and kind != forms.CALL:
            value = value + number & self._mask
        if kind in (forms.CALL, forms.CALL_THROUGH) and self._link not in written and value is not None:
            # A routine that saves registers has a link register of its own, and is no call as far as frames go.
            target = self._call(trace, addr, value, held)
            return None if target == NOWHERE or target in self.returning else (Halt.CALLED, target)
        if kind in (forms.CALL, forms.CALL_THROUGH):
            trace.call_ends.append(end)
            is_sure = kind == forms.CALL or source in (self._own, self._link) or (value or 0) < 0
            target = NOWHERE if value is None else self._call(trace, addr, value, held)
            for register in self._lost.intersection(held):
                del held[register]
            goes_on = target == NOWHERE or target in self.returning or not is_sure or is_conditional
            return None if goes_on else (Halt.CALLED, target)
        may_leave = kind == forms.JUMP_THROUGH and source in self._in_stubs
        if (
            may_leave
            and value
            and (value < 0 or (self.space.area_at(value) and not trace.start < value < limit))
        ):
            return Halt.LEFT, ~value if value < 0 else self._inner_entries.get(value, value)
        if kind == forms.JUMP_THROUGH:
            return Halt.COMPUTED, end if is_conditional else NOWHERE
        if is_conditional:
            trace.exits[addr], trace.returns = (end, BRANCH, (end,)), True
            return None
        return Halt.RETURNED, NOWHERE

    def _call(self, trace: Trace, addr: int, value: int, held: Registers) -> int:
        # An object file's missing function is taken to lie in its slot, as a variable is.
        if value < 0 or (value in self.space.imports and value in self.space.image.built_addresses):
            return self.call_through(trace, addr, max(value, ~value))
        target = self._inner_entries.get(value, value)
        if (area := self.space.area_at(target)) is None:
            return NOWHERE
        if self._base != self._gp and self._base in held and self.is_stub(area, target):
            self._bases[target] = held[self._base]
        trace.references.append((addr, target, CALL, trace.start))
        return target

    def rejoin(self, trace: Trace, addr: int, held: Registers) -> None:
        """Compilers let calls of different functions share their last instructions."""
        if self._own not in held or self._delay_slot is None:
            return
        aside = Trace(trace.start, False)
        for _ in range(_REJOINED):
            role = self._roles[self._word(addr)]
            if addr not in trace.came_from or self._own in role[5] or role[0] >= forms.BRANCH:
                break
            if role[0] > forms.OVERWRITE:
                self._apply(aside, addr, role, held)
            else:
                held.pop(role[2], None)
            addr += role[1]
        if (
            role[0] not in (forms.CALL_THROUGH, forms.JUMP_THROUGH)
            or role[3] != self._own
            or addr not in trace.came_from
        ):
            return
        self._delayed(aside, addr, held)
        value = held.get(self._own, 0)
        target = self._call(aside, addr, value if value < 0 else value & self._mask, held)
        if role[0] == forms.JUMP_THROUGH:
            aside.references[-1:] = [
                (at, to, JUMP if kind == CALL else kind, by) for at, to, kind, by in aside.references[-1:]
            ]
            trace.returns |= target not in self.noreturn
        elif target not in self.noreturn and trace.exits.get(addr, (0, 0))[1] == Exit.STOP:
            del trace.exits[addr]
            trace.pending.append((addr + role[1], addr, {key: held[key] for key in held.keys() - self._lost}))
        trace.references += [each for each in aside.references if each not in trace.references]

    # Questions about one instruction

    def effect(self, addr: int, thumb: bool) -> Effect:
        word = self._word(addr)
        kind, size, result, *_ = role = self._roles[word]
        if kind >= forms.BRANCH or kind == forms.SET_RELATIVE:
            found = self._roles.reader.meaning(
                self.space.memory.read(addr, size).ljust(size, b"\0"), addr
            ).effect
        else:
            found = self._roles.effect(word)
        writes = dict(found.writes)
        if role[0] >= forms.BRANCH and self._delay_slot:
            addr, result = addr + 4, self._roles[self._word(addr + 4)][2]
        if addr in self._values and result in writes:
            writes[result] = self._values[addr]
        if kind in (forms.CALL, forms.CALL_THROUGH) and self._link in role[5]:
            writes |= dict.fromkeys(self._lost)
        return Effect(writes, None, found.target, found.test)

    def delayed_write(self, call: int) -> Effect:
        return self.effect(call + 4, False) if self._delay_slot else Effect()

    def may_write(self, addr: int, place: Place) -> bool:
        role = self._roles[self._word(addr)]
        if role[0] < forms.BRANCH:
            return place in role[5] if isinstance(place, int) else role[0] in (forms.SPILL, forms.STORE)
        if role[0] in (forms.CALL, forms.CALL_THROUGH) and place in self._lost:
            return True
        return place in role[5] or bool(
            self._delay_slot
            and self._roles[self._word(addr + 4)][0] < forms.BRANCH
            and self.may_write(addr + 4, place)
        )

    def is_trailer(self, area: Area, addr: int) -> bool:
        return self._has_trailers and not self._word(addr)

    def may_allocate(self, trace: Trace, addr: int) -> bool:
        sp = self.stack_pointer
        opening = (self._roles[self._word(at)] for at in islice(trace.came_from, _OPENING))
        return self.may_write(addr, sp) and any(
            kind in (forms.COPY, forms.ADD) and result in self._frame_pointers and source == sp
            for kind, _, result, source, _, _ in opening
        )

    def needs_frame(self, area: Area, addr: int, thumb: bool, jumps: int = 2) -> bool:
        """Where the stack has a red zone, a function may save registers and use them before it makes its frame."""
        if self._inner_entries.get(addr + 8) == addr:
            return False
        at = addr
        for _ in range(_OPENING):
            kind, size, _, source, offset, written = self._roles[self._word(at)]
            saves = kind == forms.SPILL and offset < 0 and source in self.preserved
            if saves or (kind in (forms.CALL, forms.CALL_THROUGH) and self._link not in written):
                return False
            if kind > forms.BRANCH or not self.preserved.isdisjoint(written):
                break
            at += size
        return super().needs_frame(area, addr, thumb, jumps)

    def padding(self, thumb: bool) -> re.Pattern[bytes]:
        return self._padding

    def prologue(self, thumb: bool) -> re.Pattern[bytes]:
        return self._prologue

    def is_stub(self, area: Area, addr: int) -> bool:
        return self._stub.match(area.code, addr - area.start) is not None

    def prepares_jump(self, addr: int, thumb: bool) -> bool:
        kind, _, _, source, _, written = self._roles[self._word(addr)]
        if kind == forms.SPILL:
            return source == self._reloaded
        is_idle = kind == forms.NOTHING and self._padding.match(self.space.memory.read(addr, 4)).end() > 0  # type: ignore[union-attr]
        return is_idle or (kind < forms.BRANCH and bool(written) and self._in_stubs.issuperset(written))

    def only_jumps(self, addr: int) -> bool:
        return self._delay_slot is None or self.prepares_jump(addr + 4, False)
