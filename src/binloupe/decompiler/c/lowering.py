"""Turns the machine's arithmetic into C that means the same."""

from collections.abc import Callable

from msgspec.structs import replace

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.addresses import Symbols
from binloupe.decompiler.c.literals import character, identifier, quote
from binloupe.decompiler.c.places import Places, Sum, summands
from binloupe.decompiler.c.strings import Strings
from binloupe.decompiler.c.syntax import Builtin, Called, Code
from binloupe.decompiler.c.text_tests import is_text_test
from binloupe.decompiler.c.tree import Expression, Local, constant, is_bulk, parts_of
from binloupe.decompiler.calls.signatures import Argument
from binloupe.decompiler.frame import RETURN_ADDRESS
from binloupe.decompiler.inline_copies import text_of
from binloupe.decompiler.types import Type
from binloupe.decompiler.work import Site, Work
from binloupe.ir import floats
from binloupe.ir.evaluate import FLOAT_SYMBOLS, ones
from binloupe.ir.lifting import UNREADABLE

_BITWISE = {"And": "&", "Or": "|", "Xor": "^"}
_DIVISIONS = {"Div": "/", "Mod": "%", "SDiv": "/", "SMod": "%"}
_ORDERS = {"Less": "<", "LessEq": "<=", "SLess": "<", "SLessEq": "<="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_OUTCOMES = {1: "<", 2: "==", 3: "<=", 4: ">", 6: ">=", 13: "!="}
_UNORDERED = 8
BIT_FUNCTIONS = {
    "Popcount": "popcount", "Clz": "clz", "Ctz": "ctz", "Bswap": "bswap", "Rbit": "rbit", "Rol": "rol",
    "Carry": "carries", "SCarry": "add_overflows", "SBorrow": "sub_overflows",
}  # fmt: skip
_MATHS = {"FAbs": "fabs", "FSqrt": "sqrt", "Fma": "fma"}
_ROUNDINGS = {floats.TRUNCATE: "trunc", floats.NEAREST: "rint", floats.FLOOR: "floor", floats.CEILING: "ceil"}
_SIZES = (1, 2, 4, 8, 10, 16)
_ESCAPED = (9, 10, 13)


class Lowering(Places):
    """`wanted` is the type that the value is put to use as. It chooses among spellings, and changes no meaning."""

    def __init__(self, work: Work, symbols: Symbols) -> None:
        super().__init__(work.given.types)
        self._work, self._symbols, self._word = work, symbols, work.context.word
        self.parameters: list[Local] = []
        self.results: dict[Site, Type] = {}
        """What calls return, where more is known than their signatures say."""
        self.strings = Strings(work.context, [], [])
        groups = {
            self._sum: ("Add", "Sub", "Neg", "Address"), self._bitwise: _BITWISE, self._division: _DIVISIONS,
            self._shift: ("Shl", "Shr", "Sar"), self._extension: ("ZExt", "SExt"), self._equality: ("Eq", "Ne"),
            self._order: _ORDERS, self._logical: ("LogicalAnd", "LogicalOr"), self._bit_function: BIT_FUNCTIONS,
            self._float_arithmetic: (*FLOAT_SYMBOLS, "FNeg"), self._maths: (*_MATHS, "FRound"),
            self._float_conversion: ("FConvert", "IntToFloat", "UIntToFloat", "FloatToInt", "FloatToUInt"),
            self._intrinsic: ("Intrinsic", "Opaque"),
        }  # fmt: skip
        self._handlers: dict[str, Callable[[Expression, Type | None], Code]] = {
            op: handler for handler, ops in groups.items() for op in ops
        }

    def lower(self, node: Expression, wanted: Type | None = None) -> Code:
        handler = self._handlers.get(node.op) or getattr(self, f"_{node.op.lower()}")
        return handler(node, wanted)

    def given_to(self, node: Expression, kind: Type) -> Code:
        if kind.kind == "record" and (literal := self._record(node, kind)):
            return literal
        return self.assignable(self.lower(node, kind), kind)

    def truth(self, node: Expression) -> Code:
        if node.op in ("Eq", "Ne") and node.operands[1].integer == 0:
            inner = self.truth(node.operands[0])
            return inner if node.op == "Ne" else self.unary("not", inner)
        if node.op == "Comma":
            return self._comma(node, None)
        code = self.lower(node)
        return code if self.is_pointer(code) else self.either(code, node.size)

    def either(self, code: Code, size: int) -> Code:
        """Exact, as whichever kind of number needs no cast."""
        code = self.integer(code)
        return (
            code
            if code.type.size <= size
            else self.exact(code, size, code.type.signed and size >= 4 and code.bound is None)
        )

    def _integer(self, node: Expression, wanted: Type | None = None) -> Code:
        return self.integer(self.lower(node, wanted if wanted and wanted.kind == "int" else None))

    def _exact(self, node: Expression, is_signed: bool) -> Code:
        return self.exact(self.lower(node, self.types.integer(node.size, is_signed)), node.size, is_signed)

    def _real(self, node: Expression) -> Code:
        return self.real(self.lower(node, self.types.floating(node.size)), node.size)

    # Leaves

    def _const(self, node: Expression, wanted: Type | None) -> Code:
        value, size = node.value, node.size
        if wanted and wanted.kind == "float" and wanted.size == size and (text := numbers.real(value, size)):
            return self.make("real", self.types.floating(size), value=value, text=text)
        if wanted and wanted.kind == "int" and wanted.size == size:
            if name := wanted.constants.get(value):
                return Code(
                    "number", wanted, [], numbers.natural(value, size) if wanted.signed else value, name
                )
            if wanted.is_character and (0x20 <= value < 0x7F or value in _ESCAPED):
                return self.number(value, character(value))
            if not wanted.signed and size < 4:
                return self.number(value)
        return self.number(numbers.natural(value, size))

    def name(self, local: Local) -> Code:
        return self.make("name", local.type, value=local, text=self._symbols.mark(local))

    def _local(self, node: Expression, _: Type | None) -> Code:
        assert node.local is not None
        return self.name(node.local)

    def _global(self, node: Expression, _: Type | None) -> Code:
        return self.make(
            "symbol",
            self.types.function(self.types.void),
            value=node.value,
            text=self._symbols.callee(node.value),
        )

    def _import(self, node: Expression, _: Type | None) -> Code:
        return self.make(
            "import",
            self.types.function(self.types.void),
            value=node.value,
            text=self._symbols.imported(node.value),
        )

    def _entry(self, node: Expression, _: Type | None) -> Code:
        registers = self._work.context.registers
        cell = registers.cell_named(node.value) if node.value != RETURN_ADDRESS else None
        name = (
            f"__{registers.threads[cell]}_base" if cell and cell in registers.threads else "__return_address"
        )
        return self.make(
            "builtin", self.types.void_pointer, value=Builtin("Entry", [], node.value), text=name
        )

    # Memory

    def _address_of(self, node: Expression, *, is_pointer: bool = True) -> Sum:
        parts, offset = summands(node)
        base, terms = None, []
        has_base = any(
            part.op == "Address" or (part.variable and part.variable.type.kind == "pointer")
            for part, _ in parts
        )
        untyped = [part for part, factor in parts if factor == 1 and part.op in ("Load", "Call", "Select")]
        likeliest = untyped[0] if untyped and is_pointer and not has_base else None
        for part, factor in sorted(parts, key=lambda term: term[0].op != "Address"):
            if part.op == "Address" and part.local:
                code, offset = self.address(self.name(part.local)), offset + factor * part.value
            else:
                code = self.lower(part, self.types.void_pointer if part is likeliest else None)
            if base is None and factor == 1 and self.is_pointer(code) and node.size == self._word:
                base = code
            else:
                terms.append((code, factor))
        return Sum(base, terms, offset)

    def _load(self, node: Expression, wanted: Type | None) -> Code:
        return self.place(self._address_of(node.operands[0]), node.size, wanted)

    def _assign(self, node: Expression, _: Type | None) -> Code:
        target, value = node.operands
        if is_bulk(node):
            return self._bulk(target, value)
        if target.op == "Local" or value.op in ("Const", "Concat"):
            place = self.lower(target)
            return self.make(
                "=",
                place.type,
                place,
                self.given_to(value, self._like(place) or self.types.integer(1, False)),
            )
        address = self._address_of(target.operands[0])
        place = self.place(address, target.size, None)
        code = self.lower(value, place.type)
        if place.op == "deref" and place.operands[0].op == "cast":
            place = self.place(
                address,
                target.size,
                self.decayed(code.type) if code.op != "symbol" or code.type.size else self.types.void_pointer,
            )
        return self.make("=", place.type, place, self.assignable(code, place.type))

    def _bulk(self, target: Expression, value: Expression) -> Code:
        pointer, data = (
            self.types.void_pointer,
            b"" if value.op == "Load" else value.value.to_bytes(value.size, "little"),
        )
        name, kinds = "copy", [pointer, pointer, self.types.int]
        if value.op == "Load":
            source = self.given_to(value.operands[0], pointer)
        elif text := text_of(data):
            # A literal brings one zero of its own.
            padding = "\0" * (-(-len(data) // text[1]) - len(text[0]) - 1)
            unit = self.types.wide_characters.get(text[1], self.types.char)
            source = self.make(
                "symbol", self.types.pointer(unit), value=0, text=quote(text[0] + padding, wide=text[1] > 1)
            )
        else:
            name, kinds[1], source = "fill", self.types.int, self.number(data[0])
        operands = self.given_to(target.operands[0], pointer), source, self.number(value.size)
        return self.make(
            "builtin", self.types.void, *operands, value=Builtin("Bulk", kinds, data), text=f"__{name}"
        )

    def _step(self, node: Expression, _: Type | None) -> Code:
        assignment = self.lower(node.operands[0])
        return self.make("step", assignment.type, assignment)

    def _string(self, node: Expression, wanted: Type | None, *, is_declared: bool = False) -> Code | None:
        target = wanted.target if wanted and wanted.kind == "pointer" else self.types.void
        if (found := self.strings.literal(node, target, is_declared=is_declared)) is None:
            return None
        unit = self.types.wide_characters.get(found[1], self.types.char)
        return self.make("symbol", self.types.pointer(unit), value=found[0].ref, text=found[0])

    def _sum(self, node: Expression, wanted: Type | None) -> Code:
        if node.op == "Address" and (literal := self._string(node, wanted)):
            return literal
        if node.op == "Address" and (remark := self.strings.remark(node)):
            return replace(self.moved(self._address_of(node), None), remark=remark)
        if node.size != self._word:
            parts, offset = summands(node)
            return self.total(
                [(self._integer(part, wanted), factor) for part, factor in parts], offset, node.size
            )
        address = self._address_of(node, is_pointer=bool(wanted and wanted.kind == "pointer"))
        base, terms, offset = address
        if base is None:
            return self.total(terms, offset, node.size)
        other = next((term for term in terms if term[1] == -1 and self.is_pointer(term[0])), None)
        if other is None:
            return self.moved(address, wanted)
        kinds = [self.decayed(side.type) for side in (base, other[0])]
        is_plain = kinds[0].plain is kinds[1].plain and (
            kinds[0].target.size == 1 or kinds[0].target.kind == "void"
        )
        sides = [side if is_plain else self.pointer(side, self.types.text) for side in (base, other[0])]
        return self.total(
            [term for term in terms if term is not other], offset, node.size, self.binary("-", *sides)
        )

    # Integers

    def _mul(self, node: Expression, wanted: Type | None) -> Code:
        left, right = node.operands
        if right.op == "Const":
            return self.scaled(self._integer(left), numbers.natural(right.value, node.size), node.size)
        return self.arithmetic("*", self._integer(left, wanted), self._integer(right, wanted), node.size)

    def _bitwise(self, node: Expression, wanted: Type | None) -> Code:
        if wanted and wanted.kind == "float" and wanted.size == node.size:
            sign, mask = floats.sign(node.size), node.operands[1].integer
            if (node.op, mask) in (("Xor", sign), ("And", sign - 1)):
                return self.lower(
                    Expression("FNeg" if node.op == "Xor" else "FAbs", node.size, node.operands[:1])
                )
        left, right = self._integer(node.operands[0], wanted), node.operands[1]
        if right.op != "Const":
            return self.arithmetic(_BITWISE[node.op], left, self._integer(right, wanted), node.size)
        value = numbers.natural(right.value, node.size) if node.size >= 4 else right.value
        if node.op == "And" and value >= 0 and left.op == "cast" and left.operands[0].type.kind == "int":
            left = left.operands[0] if value <= ones(left.type.size) else left
        return self.arithmetic(_BITWISE[node.op], left, self.number(value, numbers.mask(value)), node.size)

    def _not(self, node: Expression, wanted: Type | None) -> Code:
        inner = self._integer(node.operands[0], wanted)
        return self.unary(
            "complement", inner if self.promoted(inner.type).signed else self.widened(inner, node.size)
        )

    def _division(self, node: Expression, _: Type | None) -> Code:
        is_signed = node.op.startswith("S")
        left, right = (self._exact(operand, is_signed) for operand in node.operands)
        right = (
            self.number(right.value, str(right.value))
            if right.op == "number" and right.value.bit_count() > 2 and abs(right.value) < 1 << 31
            else right
        )
        return self.ordered(_DIVISIONS[node.op], left, right, node.size, is_signed)

    def _shift(self, node: Expression, _: Type | None) -> Code:
        value, count = node.operands
        right = self._exact(count, False)
        if node.op == "Shl":
            return self.binary("<<", self.widened(self._integer(value), node.size), right)
        left = self._exact(value, node.op == "Sar")
        is_within = right.bound is not None and right.bound < 8 * self.promoted(left.type).size
        return self.binary(">>", left if is_within else self.widened(left, node.size), right)

    def _extension(self, node: Expression, _: Type | None) -> Code:
        return self._exact(node.operands[0], node.op == "SExt")

    def _slice(self, node: Expression, wanted: Type | None) -> Code:
        whole, offset = self.lower(node.operands[0]), node.operands[1].value
        for member in whole.type.members if whole.type.kind == "record" else ():
            if (
                member.offset <= offset
                and offset + node.size <= member.offset + member.type.size
                and member.type.is_scalar
            ):
                whole, offset = self.member(whole, member), offset - member.offset
                break
        inside = (
            [m for m in whole.type.members if offset <= m.offset < offset + node.size]
            if whole.op == "name"
            else []
        )
        if (
            len(inside) == 2
            and inside[0].offset == offset
            and inside[0].type.size + inside[1].type.size == node.size
        ):
            halves = [
                Expression("Slice", m.type.size, [node.operands[0], constant(m.offset, 1)])
                for m in reversed(inside)
            ]
            return self.lower(Expression("Concat", node.size, halves))
        if not offset and whole.type.size == node.size:
            return whole
        whole = self.integer(whole)
        if offset:
            whole = self.binary(">>", self.widened(whole, offset + 1), self.number(8 * offset))
        is_signed = wanted.signed if wanted and wanted.kind == "int" else node.size >= 4
        kind = self.types.integer(node.size, is_signed)
        is_narrow = whole.type.size <= kind.size or (
            whole.bound is not None and whole.bound <= ones(node.size)
        )
        return whole if is_narrow else self.cast(kind, whole)

    def _concat(self, node: Expression, _: Type | None) -> Code:
        high, low = node.operands
        if node.size > 2 * self._word:
            parts = [
                (part, self.lower(part)) for part in (_words(node) if node.size > 16 else parts_of(node))
            ]
            kinds = [
                self.types.floating(part.size)
                if code.type.kind == "float" or part.size == 10
                else self.types.integer(part.size)
                for part, code in parts
            ]
            if all(kind.size == part.size for kind, (part, _) in zip(kinds, parts, strict=True)):
                members = [self.assignable(code, kind) for kind, (_, code) in zip(kinds, parts, strict=True)]
                return self.make("record", self.types.several(kinds), *members)
        moved = self.binary(
            "<<", self.widened(self._integer(high), node.size, False), self.number(8 * low.size)
        )
        return moved if low.integer == 0 else self.arithmetic("|", moved, self._exact(low, False), node.size)

    def _record(self, node: Expression, kind: Type) -> Code | None:
        parts = parts_of(node)
        if [part.size for part in parts] != [
            member.type.size for member in kind.members
        ] or node.size != kind.size:
            return None
        if not all(member.type.is_scalar for member in kind.members):
            return None
        return self.make(
            "record",
            kind,
            *(self.given_to(part, m.type) for part, m in zip(parts, kind.members, strict=True)),
        )

    def _select(self, node: Expression, wanted: Type | None) -> Code:
        test, *arms = node.operands
        left, right = (self.lower(arm, wanted) for arm in arms)
        kinds = [self.decayed(side.type) for side in (left, right) if side.op != "number"] or [
            wanted or self.types.int
        ]
        if kinds[0].kind == kinds[-1].kind == "pointer":
            kind = kinds[0] if kinds[0].plain is kinds[-1].plain else self.types.void_pointer
            left, right = (self.pointer(side, kind) for side in (left, right))
        elif kinds[0].kind == kinds[-1].kind == "float" and kinds[0].size == node.size:
            left, right = self.real(left, node.size), self.real(right, node.size)
        else:
            left, right = self.integer(left), self.integer(right)
            if not self.common(left.type, right.type).signed and None in (left.bound, right.bound):
                left = self.widened(left, node.size)
        return self.choose(self.truth(test), left, right)

    def _bit_function(self, node: Expression, _: Type | None) -> Code:
        size, operands, name = node.operands[0].size, node.operands, BIT_FUNCTIONS[node.op]
        kind = self.types.integer(size, False)
        kinds, about = [kind] * len(operands), "left"
        arguments = [self.given_to(operand, kind) for operand in operands]
        if node.op == "Rol":
            kinds[1], count = self.types.int, operands[1]
            if count.op == "Const" and count.value % (8 * size) > 4 * size:
                name, about, arguments[1] = "ror", "right", self.number(-count.value % (8 * size))
        gives = kind if node.op in ("Rol", "Bswap", "Rbit") else self.types.int
        made = self.make(
            "builtin", gives, *arguments, value=Builtin(node.op, kinds, about), text=f"__{name}{8 * size}"
        )
        made.bound = made.bound if gives is kind else 1 if node.is_truth else 8 * size
        return made

    # Tests

    def _pair(self, node: Expression, wanted: Type | None) -> tuple[Code, Code, bool]:
        """With a constant on the right, and whether that has changed their order."""
        is_turned = node.operands[0].op == "Const"
        first, second = node.operands[::-1] if is_turned else node.operands
        left = self.lower(first, wanted)
        return left, self.lower(second, self._like(left) if left.type.kind != "float" else wanted), is_turned

    def _like(self, code: Code) -> Type | None:
        """What a constant beside it is written as. A byte at some offset need not be a character."""
        is_raw = code.op == "deref" and code.operands[0].op == "cast"
        return None if is_raw and code.type.is_character else self.decayed(code.type)

    def _pointers(self, op: str, left: Code, right: Code) -> Code | None:
        if not self.is_pointer(left) or not (
            self.is_pointer(right) or (right.op == "number" and op in ("==", "!="))
        ):
            return None
        return self.binary(op, left, self.assignable(right, self.decayed(left.type)))

    def _equality(self, node: Expression, _: Type | None) -> Code:
        op, size = "==" if node.op == "Eq" else "!=", node.operands[0].size
        if node.operands[0].is_truth and node.operands[1].integer == 0 and op == "==":
            return self.unary("not", self.truth(node.operands[0]))
        if is_text_test(node):
            return (
                self._equals(*node.operands)
                if op == "=="
                else self.unary("not", self._equals(*node.operands))
            )
        left, right, _turned = self._pair(node, None)
        if pointers := self._pointers(op, left, right):
            return pointers
        left, right = self.either(left, size), self.integer(right)
        if self.common(left.type, right.type).size == size:
            return self.binary(op, left, right)
        return self.ordered(op, left, right, size, left.bound is None)

    def _equals(self, load: Expression, text: Expression) -> Code:
        data, kinds = (
            text.value.to_bytes(text.size, "little"),
            [self.types.void_pointer] * 2 + [self.types.int],
        )
        literal = self.make("symbol", self.types.text, value=0, text=quote(data.decode()))
        operands = [self.given_to(load.operands[0], kinds[0]), literal, self.number(text.size)]
        return Code("builtin", self.types.int, operands, Builtin("Equals", kinds, data), "__equals", 1)

    def _order(self, node: Expression, _: Type | None) -> Code:
        is_signed, size = node.op.startswith("S"), node.operands[0].size
        left, right, is_turned = self._pair(node, self.types.integer(size, is_signed))
        op = _MIRRORED[_ORDERS[node.op]] if is_turned else _ORDERS[node.op]
        return (not is_signed and self._pointers(op, left, right)) or self.ordered(
            op, left, right, size, is_signed
        )

    def _logical(self, node: Expression, _: Type | None) -> Code:
        return self.binary("&&" if node.op == "LogicalAnd" else "||", *map(self.truth, node.operands))

    def _comma(self, node: Expression, _: Type | None) -> Code:
        last = self.truth(node.operands[-1])
        return self.make("comma", last.type, *map(self.lower, node.operands[:-1]), last)

    # Floating point

    def _unwidened(self, left: Code, right: Code) -> tuple[Code, Code]:
        """C converts one operand to the type of the other by itself."""
        for side, other in ((right, left), (left, right)):
            inner = side.operands[0] if side.op == "cast" else side
            if inner is not side and self.common(inner.type, other.type) is other.type:
                return (left, inner) if side is right else (inner, right)
        return left, right

    def _float_arithmetic(self, node: Expression, _: Type | None) -> Code:
        operands = [self._real(operand) for operand in node.operands]
        if node.op == "FNeg":
            return self.unary("negate", operands[0])
        return self.binary(FLOAT_SYMBOLS[node.op], *self._unwidened(*operands))

    def _maths(self, node: Expression, _: Type | None) -> Code:
        kind, mode = self.types.floating(node.size), node.operands[-1].value if node.op == "FRound" else None
        operands = [self._real(operand) for operand in node.operands[: 1 if node.op == "FRound" else None]]
        name = _MATHS.get(node.op) or _ROUNDINGS.get(mode or 0, "round")
        suffix = {4: "f", 8: ""}.get(node.size, "l")
        return self.make(
            "builtin",
            kind,
            *operands,
            value=Builtin(node.op, [kind] * len(operands), mode),
            text=name + suffix,
        )

    def _float_conversion(self, node: Expression, _: Type | None) -> Code:
        (operand,), is_signed = node.operands, "UInt" not in node.op
        inner = self._exact(operand, is_signed) if node.op.endswith("IntToFloat") else self._real(operand)
        is_whole = node.op.startswith("FloatTo")
        return self.make(
            "cast",
            self.types.integer(node.size, is_signed) if is_whole else self.types.floating(node.size),
            inner,
        )

    def _fcmp(self, node: Expression, _: Type | None) -> Code:
        left, right = self._unwidened(self._real(node.operands[0]), self._real(node.operands[1]))
        outcomes = node.operands[2].value
        is_negated = outcomes not in _OUTCOMES and outcomes not in (5, _UNORDERED)
        outcomes ^= 15 * is_negated
        if op := _OUTCOMES.get(outcomes):
            made = (
                self.binary(_MIRRORED[op], right, left) if left.op == "real" else self.binary(op, left, right)
            )
        elif not outcomes or outcomes == 15:
            made = self.number(outcomes & 1)
        else:
            name, kinds = (
                "isunordered" if outcomes == _UNORDERED else "islessgreater",
                [self.common(left.type, right.type)] * 2,
            )
            made = Code("builtin", self.types.int, [left, right], Builtin("FCmp", kinds, outcomes), name, 1)
        return self.unary("not", made) if is_negated else made

    # Calls

    def carrier(self, argument: Argument) -> Type:
        """A type that travels in those places."""
        if argument.type and argument.type.size >= argument.size:
            return argument.type
        registers, types = self._work.context.registers, self.types
        parts = [
            types.floating(place.size)
            if place.register
            and registers.cell_named(place.register) not in registers.general
            and place.size in (4, 8, 10)
            else types.integer(place.size)
            for place in argument.places
        ]
        is_number = argument.size <= 8 and all(part.kind == "int" for part in parts)
        return (
            parts[0]
            if len(parts) == 1
            else types.integer(argument.size)
            if is_number
            else types.several(parts)
        )

    def _call(self, node: Expression, wanted: Type | None) -> Code:
        site: Site = node.value
        signature, (target, *values) = site.signature, node.operands
        returns = self.carrier(signature.result) if signature.result else self.types.void
        is_open = signature.result and not signature.result.type and returns.kind == "int"
        if known := self.results.get(site):
            returns = known
        elif is_open and wanted and wanted.size == returns.size and wanted.kind in ("int", "pointer"):
            returns = wanted
        kinds, arguments = [], []
        for position, (argument, value) in enumerate(zip(signature.arguments, values, strict=True)):
            kind = self.carrier(argument)
            code = self._named_constant(signature.owner, argument, value, kind) or self._argument(
                argument, value, kind
            )
            if not argument.type and self.is_pointer(code):
                kind = self.decayed(code.type)
            if signature.fixed is None or position < signature.fixed:
                kinds.append(kind)
            elif code.type.kind == "int":
                code = (
                    self.widened(code, kind.size)
                    if self.promoted(code.type).size <= max(kind.size, 4)
                    else self.cast(kind, code)
                )
            arguments.append(code)
        if site.piece.ending == "system":
            return self.make(
                "call",
                returns,
                self.make("builtin", self.types.void, text="__syscall"),
                *arguments,
                value=Called(site, kinds),
            )
        return self.make(
            "call", returns, self._callee(target, returns), *arguments, value=Called(site, kinds)
        )

    def _argument(self, argument: Argument, value: Expression, kind: Type) -> Code:
        if (
            value.op == "Address"
            and kind.text_unit
            and (literal := self._string(value, kind, is_declared=True))
        ):
            return self.assignable(literal, kind)
        if argument.type or kind.kind != "int":
            return self.given_to(value, kind)
        code = self.lower(value)
        return code if self.is_pointer(code) else self.assignable(code, kind)

    def _named_constant(self, owner: str, argument: Argument, value: Expression, kind: Type) -> Code | None:
        if value.op != "Const" or not owner or kind.kind != "int":
            return None
        constants = self._work.context.library.constants(owner, argument.name)
        text = constants and constants.spell(value.value)
        number = numbers.natural(value.value, value.size) if kind.signed else value.value
        return Code("number", kind, [], number, text) if text else None

    def _callee(self, target: Expression, returns: Type) -> Code:
        if target.op in ("Global", "Import"):
            return self.lower(target)
        if (
            target.op == "Address"
            and target.local
            and target.local.addr is not None
            and not target.local.is_imported
        ):
            return self._global(
                Expression("Global", target.size, value=target.local.addr + target.value), None
            )
        kind = self.types.pointer(self.types.function(returns))
        code = self.lower(target, kind)
        own = code.type.target if code.type.kind == "pointer" else code.type
        is_callable = own.kind == "function" and (returns.kind == "void" or own.target.plain is returns.plain)
        return code if is_callable else self.cast(kind, code if self.is_pointer(code) else self.integer(code))

    def _vastart(self, node: Expression, _: Type | None) -> Code:
        last = self._symbols.mark(self.parameters[-1]) if self.parameters else ""
        return self.make("va_start", self.types.void, *map(self.lower, node.operands), text=last)

    def _alloca(self, node: Expression, _: Type | None) -> Code:
        kind = self.types.address
        size = self.given_to(node.operands[0], kind)
        return self.make(
            "builtin",
            self.types.void_pointer,
            size,
            value=Builtin("Alloca", [kind], node.value),
            text="alloca",
        )

    def _intrinsic(self, node: Expression, _: Type | None) -> Code:
        def holder(size: int) -> Type:
            return (
                self.types.floating(size)
                if size == 10
                else self.types.vector(size)
                if size > 8
                else self.types.integer(size, False)
            )

        operands = node.operands
        if node.value[:-1] in ("movs", "stos") and operands[-1].integer == 0:
            operands = operands[:-1]  # Forwards.
        returns = holder(node.size) if node.size else self.types.void
        kinds, arguments = [holder(operand.size) for operand in operands], []
        for position, operand in enumerate(operands):
            code = self._argument(Argument(()), operand, kinds[position])
            kinds[position] = self.decayed(code.type) if self.is_pointer(code) else kinds[position]
            arguments.append(code)
        name = f"__{identifier(node.value)}"
        if node.value == UNREADABLE and node.addr is not None:
            instruction = self._work.body.instruction(node.addr)
            arguments.append(
                self.make(
                    "symbol",
                    self.types.text,
                    value=0,
                    text=quote(f"{instruction.mnemonic} {instruction.operands}".strip()),
                )
            )
        about = node.value, node.size, [operand.size for operand in node.operands]
        return self.make("builtin", returns, *arguments, value=Builtin(node.op, kinds, about), text=name)


def _words(node: Expression) -> list[Expression]:
    """Its parts, with those that have no type of their own size put together into ones that have."""
    words: list[Expression] = []
    for part in parts_of(node):
        if words and words[-1].size not in _SIZES:
            part = Expression("Concat", part.size + words[-1].size, [part, words.pop()])
        words.append(part)
    return words
