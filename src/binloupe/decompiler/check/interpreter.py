"""Runs a function of C by the language's rules, against the events of a run of its instructions.

Signed arithmetic wraps. An integer or a pointer is held as its value, and anything else as its bytes.
"""

import operator
from collections.abc import Callable

from binloupe.decompiler.c.function import Function
from binloupe.decompiler.c.steps import Step
from binloupe.decompiler.c.syntax import Builtin, Code, Syntax
from binloupe.decompiler.c.tree import Local, Statement
from binloupe.decompiler.check.original import RETURNS
from binloupe.decompiler.check.world import RETURN, Event, Memory, VoidError, World
from binloupe.decompiler.types import Member, Type
from binloupe.ir import floats
from binloupe.ir.evaluate import ones, operation, scramble, uninterpreted
from binloupe.model.flow import ENTRY, EXIT

_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OUTCOMES = {"==": 2, "!=": 13, "<": 1, "<=": 3, ">": 4, ">=": 6}
_STEPS_PER_PIECE, _POISON = 60, 0x42


class DifferenceError(Exception):
    def __init__(self, statement: Statement | None) -> None:
        self.statement = statement


class _FinishedError(Exception):
    pass


def _wrapped(value: int, kind: Type) -> int:
    bits = 8 * kind.size
    if kind.signed:
        return (value + (1 << bits - 1) & (1 << bits) - 1) - (1 << bits - 1)
    return value & (1 << bits) - 1


def _converted(value: int, source: Type, kind: Type) -> int:
    if source is kind:
        return value
    if source.kind == "float":
        if kind.kind == "float":
            return value if kind.size == source.size else floats.convert(value, source.size, kind.size)
        value = operation("FloatToInt" if kind.signed else "FloatToUInt", kind.size, source.size)(value)
    elif kind.kind == "float":
        return floats.rounded((value, 0), kind.size)
    return _wrapped(value, kind)


class Interpreter:
    def __init__(self, function: Function, steps: list[Step]) -> None:
        self._function, self._steps, self._work = function, steps, function.work
        self._syntax = Syntax(function.work.given.types)
        blocks = function.work.function.blocks
        self._unguarded = {
            block.last for block in blocks if block.ending == "switch" and None not in block.cases
        }
        """Jumps that would read past their table, given an index that is not a case."""
        self.ran: set[Statement] = set()
        self._order = function.work.context.program.memory.byte_order
        self._mask = ones(function.work.context.word)
        handlers: dict[str, Callable[[Code], int]] = {
            "number": operator.attrgetter("value"), "real": operator.attrgetter("value"),
            "symbol": operator.attrgetter("value"), "=": self._assign, "&&": self._logical, "||": self._logical,
            "va_start": self._comma, "named": self._comma,
            "deref": self._load, "index": self._load, "<<": self._shift, ">>": self._shift,
        }  # fmt: skip
        handlers |= dict.fromkeys(("/", "%", *_ARITHMETIC), self._arithmetic) | dict.fromkeys(
            _RELATIONS, self._relation
        )
        named = (
            "name",
            "step",
            "import",
            "cast",
            "bits",
            "negate",
            "complement",
            "not",
            "address",
            "choose",
            "comma",
            "member",
            "record",
            "call",
            "builtin",
        )
        self._handlers = handlers | {op: getattr(self, f"_{op}") for op in named}

    def run(self, world: World, events: list[Event], length: int) -> int:
        """Returns how many of the events it could compare."""
        self._world, self._events, self._memory = world, events, Memory(world)
        self._statement: Statement | None = None
        self._writers: dict[int, Statement | None] = {}
        self._allocations = iter(world.allocated)
        self._is_excused = False
        self._unconfirmed: list[Statement] = []
        arguments = zip(self._function.parameters, self._work.signature.arguments, strict=True)
        self._values = {
            local: _wrapped(world.passed(0, argument.places), local.type) for local, argument in arguments
        }
        for place in self._work.saved:
            self._memory.store(world.setting.sp + place.offset, place.size, world.passed(0, (place,)))
        try:
            self._walk(_STEPS_PER_PIECE * length + 4 * len(self._steps))
        except (_FinishedError, VoidError):
            pass
        except (DifferenceError, ZeroDivisionError) as error:
            if not self._is_excused:
                raise (
                    error if isinstance(error, DifferenceError) else DifferenceError(self._statement)
                ) from None
        return self._memory.calls

    def _walk(self, most: int) -> None:
        steps, code, at = self._steps, self._function.code, ENTRY
        for _ in range(most):
            statement, successors = steps[at]
            if at == EXIT:
                self._event(RETURNS, [])
            at = successors[0]
            if statement is None or (node := code.get(statement)) is None:
                continue
            self._statement = statement
            self._unconfirmed.append(statement)
            value = self._value(node)
            if statement.kind == "return":
                size = self._work.signature.result.size if self._work.signature.result else 0
                self._event(RETURNS, [_converted(value, node.type, self._function.result) & ones(size)])
            elif statement.kind == "switch":
                at = successors[self._case(statement, value)]
            elif statement.kind != "do" and not value:
                at = successors[1]
        raise DifferenceError(self._statement)

    def _case(self, switch: Statement, value: int) -> int:
        kind = self._syntax.promoted(self._function.code[switch].type)
        for position, keys in enumerate(switch.cases):
            if any(_wrapped(self._function.case(switch, key), kind) == value for key in keys or ()):
                return position
        if switch.addr in self._unguarded:
            raise VoidError
        return switch.cases.index(None) if None in switch.cases else -1

    def _event(self, target: int | str, arguments: list[int]) -> int:
        memory = self._memory
        event = self._events[memory.calls]
        if event.target != target or event.arguments != arguments:
            raise DifferenceError(self._statement)
        if event.written != memory.written:
            for index in event.written.keys() | memory.written.keys():
                if index << 3 in self._world.setting.stack:
                    unequal = (
                        memory.word(index, event.written) ^ memory.word(index, memory.written)
                    ) & ~self._filler(index)
                else:
                    unequal = event.written.get(index) != memory.written.get(index)
                if unequal:
                    raise DifferenceError(self._writers.get(index, self._statement))
        memory.hand_over()
        self.ran.update(self._unconfirmed)
        self._unconfirmed = []
        if memory.calls == len(self._events):
            raise _FinishedError
        return event.result

    def _filler(self, index: int) -> int:
        """The bits of a word that are pushed only to make room."""
        setting = self._world.setting
        places = [(setting.sp + at, size) for _, at, size in self._work.unset]
        return sum({ones(size) << setting.span(at, size)[1] for at, size in places if at >> 3 == index})

    def _value(self, code: Code) -> int:
        return self._handlers[code.op](code)

    def _as(self, code: Code, kind: Type) -> int:
        return _converted(self._handlers[code.op](code), code.type, kind)

    # Variables and memory

    def _place(self, code: Code) -> int:
        op, operands = code.op, code.operands
        if op == "deref":
            return self._value(operands[0])
        if op == "index":
            return self._value(operands[0]) + self._value(operands[1]) * code.type.size & self._mask
        if op == "member":
            member: Member = code.value
            return self._place(operands[0]) + member.offset & self._mask
        local: Local = code.value
        if local.addr is None:
            return self._world.setting.sp + (local.offset or 0)
        return self._world.setting.imported(local.addr) if local.is_imported else local.addr

    def _accessed(self, code: Code) -> int:
        addr = self._place(code)
        if self._memory.is_hidden(addr) or self._memory.is_hidden(addr + code.type.size - 1):
            raise VoidError
        return addr

    def _load(self, code: Code) -> int:
        if code.type.kind == "array":
            return self._place(code)
        return _wrapped(self._memory.load(self._accessed(code), code.type.size), code.type)

    def _name(self, code: Code) -> int:
        local: Local = code.value
        if local.in_memory:
            return self._load(code)
        if local not in self._values:
            self._is_excused |= local.may_be_unset
            value = (
                self._world.passed(0, (local.source,))
                if local.source
                else scramble(self._world.seed, local.type.size) | _POISON
            )
            self._values[local] = _wrapped(value, local.type)
        return self._values[local]

    def _member(self, code: Code) -> int:
        whole = code
        while whole.op == "member":
            whole = whole.operands[0]
        if whole.op in ("deref", "index") or (whole.op == "name" and whole.value.in_memory):
            return self._load(code)
        return _wrapped(self._value(code.operands[0]) >> 8 * code.value.offset, code.type)

    def _address(self, code: Code) -> int:
        return self._place(code.operands[0])

    def _import(self, code: Code) -> int:
        return self._world.setting.imported(code.value)

    def _assign(self, code: Code) -> int:
        place, kind = code.operands[0], code.type
        value = self._as(code.operands[1], kind)
        if place.op == "name" and not place.value.in_memory:
            self._values[place.value] = value
        else:
            self._memory.store(addr := self._accessed(place), kind.size, value & ones(kind.size))
            self._writers[addr >> 3] = self._statement
        return value

    def _step(self, code: Code) -> int:
        before = self._value(code.operands[0].operands[0])
        self._value(code.operands[0])
        return before

    # Operators

    def _cast(self, code: Code) -> int:
        return self._as(code.operands[0], code.type)

    def _bits(self, code: Code) -> int:
        inner = code.operands[0]
        return _wrapped(self._value(inner) & ones(self._syntax.decayed(inner.type).size), code.type)

    def _record(self, code: Code) -> int:
        parts = zip(code.operands, code.type.members, strict=True)
        return sum(
            (self._as(part, member.type) & ones(member.type.size)) << 8 * member.offset
            for part, member in parts
        )

    def _negate(self, code: Code) -> int:
        value = self._value(code.operands[0])
        return (
            value ^ floats.sign(code.type.size) if code.type.kind == "float" else _wrapped(-value, code.type)
        )

    def _complement(self, code: Code) -> int:
        return _wrapped(~self._value(code.operands[0]), code.type)

    def _not(self, code: Code) -> int:
        return int(not self._value(code.operands[0]))

    def _logical(self, code: Code) -> int:
        first = bool(self._value(code.operands[0]))
        return int(first if first == (code.op == "||") else bool(self._value(code.operands[1])))

    def _choose(self, code: Code) -> int:
        return self._as(code.operands[1 if self._value(code.operands[0]) else 2], code.type)

    def _comma(self, code: Code) -> int:
        return [self._value(operand) for operand in code.operands][-1]

    def _shift(self, code: Code) -> int:
        value, count = map(self._value, code.operands)
        count = count if 0 <= count < 128 else 128
        return _wrapped(value << count if code.op == "<<" else value >> count, code.type)

    def _arithmetic(self, code: Code) -> int:
        op, kind, (first, second) = code.op, code.type, code.operands
        if first.type.kind in ("pointer", "array", "function"):
            left, right, stride = (
                self._value(first),
                self._value(second),
                self._syntax.decayed(first.type).stride,
            )
            if kind.kind == "int":
                return _wrapped(left - right, kind) // stride
            return left + (right if op == "+" else -right) * stride & self._mask
        left, right = self._as(first, kind), self._as(second, kind)
        if kind.kind == "float":
            return floats.arithmetic(op, left, right, kind.size)
        if op in _ARITHMETIC:
            return _wrapped(_ARITHMETIC[op](left, right), kind)
        quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        return _wrapped(quotient if op == "/" else left - quotient * right, kind)

    def _relation(self, code: Code) -> int:
        first, second = code.operands
        if first.type.kind not in ("int", "float"):
            return int(_RELATIONS[code.op](self._value(first), self._value(second)))
        kind = self._syntax.common(first.type, second.type)
        left, right = self._as(first, kind), self._as(second, kind)
        if kind.kind == "float":
            return int(bool(floats.compare(left, right, kind.size) & _OUTCOMES[code.op]))
        return int(_RELATIONS[code.op](left, right))

    # Calls

    def _arguments(self, operands: list[Code], parameters: list[Type], sizes: list[int]) -> list[int]:
        """Past the parameters, each goes as the type that it has."""
        kinds = [
            *parameters,
            *(self._syntax.promoted(self._syntax.decayed(o.type)) for o in operands[len(parameters) :]),
        ]
        return [
            self._as(operand, kind) & ones(min(size, kind.size))
            for operand, kind, size in zip(operands, kinds, sizes, strict=False)
        ]

    def _call(self, code: Code) -> int:
        site, parameters = code.value
        target, *operands = code.operands
        addr = (
            0
            if site.piece.ending == "system"
            else self._value(target) & ~self._work.context.processor.mode_bit
        )
        sizes = [argument.size for argument in site.signature.arguments]
        return _wrapped(self._event(addr, self._arguments(operands, parameters, sizes)), code.type)

    def _bulk(self, code: Code, text: bytes) -> int:
        memory, (target, source, size) = self._memory, map(self._value, code.operands)
        is_copy = not text
        if any(
            memory.is_hidden(start + at) for start in (target, source)[: 1 + is_copy] for at in (0, size - 1)
        ):
            raise VoidError
        data = bytes([source]) * size if code.text == "__fill" else text
        chunks = [(at, min(8, size - at)) for at in range(0, size, 8)]
        values = [
            memory.load(source + at & self._mask, n)
            if is_copy
            else int.from_bytes(data[at : at + n], self._order)
            for at, n in chunks
        ]
        for (at, length), value in zip(chunks, values, strict=True):
            memory.store(target + at & self._mask, length, value)
            self._writers[target + at >> 3] = self._statement
        return 0

    def _builtin(self, code: Code) -> int:
        builtin: Builtin = code.value
        op, kinds, about = builtin
        if op == "Entry":
            cell = self._work.context.registers.cell_named(about)
            return self._world.setting.threads.get(cell, RETURN) if cell else RETURN
        if op == "Equals":
            addr = self._value(code.operands[0])
            if self._memory.is_hidden(addr):
                raise VoidError
            return int(self._memory.load(addr, len(about)) == int.from_bytes(about, self._order))
        if op == "Bulk":
            return self._bulk(code, about)
        if op in ("Intrinsic", "Opaque"):
            name, size, sizes = about
            arguments = self._arguments(code.operands[: len(sizes)], kinds, sizes)
            arguments += [0] * (len(sizes) - len(arguments))
            return uninterpreted(name, arguments, size) if op == "Opaque" else self._event(name, arguments)
        arguments = self._arguments(code.operands, kinds, [kind.size for kind in kinds])
        if op == "Alloca":
            if (block := next(self._allocations, None)) is None or len(block) > arguments[0] + 64:
                raise DifferenceError(self._statement)
            return block.start
        if op == "Rol" and about == "right":
            arguments[1] = -arguments[1] % (8 * kinds[0].size)
        extra = [about] if op in ("FRound", "FCmp") else []
        return int(operation(op, code.type.size, kinds[0].size)(*arguments, *extra))
