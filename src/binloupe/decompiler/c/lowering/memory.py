"""Constants, variables, addresses, loads and stores."""

import re

from msgspec.structs import replace

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.literals import character, quote
from binloupe.decompiler.c.lowering.base import Lowerer
from binloupe.decompiler.c.places import Sum, summands
from binloupe.decompiler.c.syntax import Builtin, Code
from binloupe.decompiler.c.tree import Expression, Local, is_bulk
from binloupe.decompiler.frame import RETURN_ADDRESS
from binloupe.decompiler.inline_copies import text_of
from binloupe.decompiler.types import Type
from binloupe.ir.evaluate import ones
from binloupe.library.constants import Constants
from binloupe.types.c_types import Record

_OWN_SIZE = re.compile(r"cb|cbSize|dwSize|n?Length|dw\w+Size|cbStruct|lStructSize")
_SELECTOR = re.compile(r"[\w:.]{1,300}", re.ASCII)
_ESCAPED = (9, 10, 13)


class MemoryLowering(Lowerer):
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
        code = self.make("name", local.type, value=local, text=self._symbols.mark(local))
        code.constants = local.constants
        return code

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
        shown = registers.threads.get(cell) if cell else None
        name = f"__{shown}_base" if shown else "__return_address"
        kind = self.entry_type(node)
        return self.make(
            "builtin",
            kind,
            value=Builtin("Entry", [], node.value),
            text="NtCurrentTeb" if kind.target.size else name,
        )

    def entry_type(self, node: Expression) -> Type:
        context = self._work.context
        is_teb = (
            context.header.os == "windows"
            and context.header.type != "driver"
            and node.value == context.processor.teb
        )
        return self.types.pointer(self.types.named("TEB")) if is_teb else self.types.void_pointer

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
        place, context = node.operands[0], self._work.context
        addr = (
            place.local.addr + place.value
            if place.op == "Address" and place.local and place.local.addr
            else None
        )
        selector = (
            context.program.selectors.get(addr, "") if addr and context.header.format == "macho" else ""
        )
        code = self.place(self._address_of(place), node.size, wanted)
        if _SELECTOR.fullmatch(selector) and node.size == self._word:
            return self.make("named", code.type, code, text=f"@selector({selector})")
        if code.op == "member" and isinstance((record := code.operands[0].type).declared, Record):
            owner = record.name.removeprefix("struct ").removeprefix("union ")
            is_users = owner in self._work.given.hints.definitions
            code.constants = (
                None if is_users else self._work.context.library.constants(owner, code.value.name)
            )
        return code

    def _beside(self, node: Expression, other: Code) -> Code | None:
        """A constant by the name that it has as a value of `other`."""
        constants, kind = other.constants, other.type
        if kind.name == "HANDLE" and node.integer == ones(node.size):
            return Code("number", kind, [], node.value, "INVALID_HANDLE_VALUE")
        record = (
            other.operands[0].type if other.op == "member" and _OWN_SIZE.fullmatch(other.value.name) else None
        )
        if record and node.integer == record.size:
            return Code("number", kind, [], record.size, f"sizeof({record.spelling})", record.size)
        if node.op != "Const" or kind.kind != "int" or kind.size != node.size:
            return None
        constants = constants or as_flags(kind)
        number = numbers.natural(node.value, node.size) if kind.signed else node.value
        text = constants and (node.value or not constants.flags) and constants.spell(node.value)
        return Code("number", kind, [], number, text, number if number >= 0 else None) if text else None

    def _assign(self, node: Expression, _: Type | None) -> Code:
        target, value = node.operands
        if is_bulk(node, self.types.byte_order):
            return self._bulk(target, value)
        if target.op == "Local" or value.op in ("Const", "Concat"):
            place = self.lower(target)
            return self.make(
                "=",
                place.type,
                place,
                self._beside(value, place)
                or self.given_to(value, self._like(place) or self.types.integer(1, False)),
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
            b"" if value.op == "Load" else value.value.to_bytes(value.size, self.types.byte_order),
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


def as_flags(kind: Type) -> Constants | None:
    """The user's enum, if its values are single bits."""
    is_flags = len(kind.constants) > 1 and all(value.bit_count() <= 1 for value in kind.constants)
    return (
        Constants({name: value for value, name in kind.constants.items()}, True, bits=8 * kind.size)
        if is_flags
        else None
    )
