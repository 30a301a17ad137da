"""Writes an address as the element or the member that it is of, or else as bytes from a pointer."""

from typing import NamedTuple

from binloupe.decompiler.c.conversions import Conversions
from binloupe.decompiler.c.syntax import Code
from binloupe.decompiler.c.tree import Expression
from binloupe.decompiler.types import Type
from binloupe.ir.evaluate import ones, signed

Terms = list[tuple[Code, int]]
"""Each with what it is multiplied by."""


class Sum(NamedTuple):
    base: Code | None
    """A pointer."""
    terms: Terms
    offset: int


def summands(node: Expression) -> tuple[list[tuple[Expression, int]], int]:
    """The terms of a sum in their order, each with its factor, and its constant."""
    terms, offset, waiting = [], 0, [(node, 1)]
    while waiting:
        part, factor = waiting.pop()
        if part.op in ("Add", "Sub") and abs(factor) == 1:
            waiting += [
                (part.operands[1], -factor if part.op == "Sub" else factor),
                (part.operands[0], factor),
            ]
        elif part.op == "Neg":
            waiting.append((part.operands[0], -factor))
        elif part.op == "Const":
            offset += factor * part.value
        elif part.op == "Mul" and part.operands[1].op == "Const":
            terms.append((part.operands[0], factor * signed(part.operands[1].value, part.size)))
        else:
            terms.append((part, factor))
    return terms, signed(offset & ones(node.size), node.size)


class Places(Conversions):
    def total(self, terms: Terms, offset: int, size: int, start: Code | None = None) -> Code:
        """As arithmetic on integers, or added to a pointer to bytes."""
        if start is None and offset > 0 and terms and all(factor < 0 for _, factor in terms):
            start, offset = self.number(offset), 0
        for code, factor in sorted(terms, key=lambda term: term[1] < 0):
            term = self.scaled(self.integer(code), abs(factor) if start or factor == -1 else factor, size)
            if start is None:
                start = self.unary("negate", self.widened(term, size)) if factor == -1 else term
            else:
                start = self._add(start, "+" if factor > 0 else "-", term, size)
        if start is None:
            return self.number(offset)
        if -offset > 1 << 24 and not self.is_pointer(start) and size <= 4:
            offset &= ones(size)
        return (
            self._add(start, "+" if offset > 0 else "-", self.number(abs(offset)), size) if offset else start
        )

    def _add(self, left: Code, op: str, right: Code, size: int) -> Code:
        return (
            self.binary(op, left, right) if self.is_pointer(left) else self.arithmetic(op, left, right, size)
        )

    def scaled(self, code: Code, factor: int, size: int) -> Code:
        if factor == 1:
            return code
        if factor >= (0x100 if size == self.types.word else 0x20) and factor.bit_count() == 1:
            return self.arithmetic("<<", code, self.number(factor.bit_length() - 1), size)
        return self.arithmetic(
            "*", code, self.number(factor & ones(size) if -factor > 1 << 24 else factor), size
        )

    def place(self, address: Sum, size: int, wanted: Type | None) -> Code:
        """What is loaded from an address, or stored there."""
        found = self._descend(address, size, None)
        if found is not None:
            return found
        fits = wanted and wanted.size == size and wanted.kind != "array"
        kind = (
            wanted
            if wanted and fits
            else self.types.floating(size)
            if size == 10
            else self.types.integer(size)
        )
        return self.deref(self.cast(self.types.pointer(kind), self._bytes(address)))

    def moved(self, address: Sum, wanted: Type | None) -> Code:
        """The address as a value."""
        base, terms, offset = address
        assert base is not None
        kind = self.decayed(base.type)
        target = wanted.target if wanted and wanted.kind == "pointer" and wanted.target.size else None
        if (
            not terms
            and not offset
            and not (
                target
                and kind.target.kind in ("record", "array")
                and not (kind.target.is_inferred and target.kind == "record")
            )
        ):
            return base
        is_whole = offset % kind.stride == 0 and all(factor % kind.stride == 0 for _, factor in terms)
        is_inside = base.op == "address" and 0 <= offset < kind.stride
        if is_whole and (kind.target.is_scalar or kind.target.is_repeated) and not is_inside:
            steps = [(code, factor // kind.stride) for code, factor in terms]
            return self.total(steps, offset // kind.stride, self.types.word, base)
        found = self._descend(address, 0, target) or (target and self._descend(address, 0, None))
        return self.address(found) if found else self._bytes(address)

    def _bytes(self, address: Sum) -> Code:
        base, terms, offset = address
        if base and (terms or offset):
            target = self.decayed(base.type).target
            base = (
                base
                if target.kind == "void" or (target.size == 1 and target.is_scalar)
                else self.cast(self.types.text, base)
            )
        total = self.total(terms, offset, self.types.word, base)
        return total if base or total.op == "number" else self.widened(total, self.types.word)

    def _descend(self, address: Sum, size: int, target: Type | None) -> Code | None:
        """A `size` of zero asks for the outermost thing that starts there, or for one of the type `target`."""
        base, terms, offset = address
        if base is None or not (kind := self.decayed(base.type).target).size:
            return None
        is_outside = base.type.kind != "array" and not 0 <= offset < kind.size
        is_single = base.op == "address" or (kind.is_inferred and not kind.is_repeated)
        if is_outside and (
            is_single or (not kind.is_scalar and not kind.is_repeated and (size or offset % kind.size))
        ):
            return None
        place, terms, offset = self._element(base, terms, offset, is_single=is_single)
        while True:
            kind = place.type
            is_wanted = (
                kind.size == size and kind.is_scalar if size else target is None or kind.plain is target.plain
            )
            if is_wanted and not terms and not offset:
                return place
            if kind.kind == "array" and kind.target.size:
                place, terms, offset = self._element(place, terms, offset, is_single=False)
                continue
            holding = [
                member
                for member in (kind.members if kind.kind == "record" else ())
                if member.offset <= offset
                and (offset + max(size, 1) <= member.offset + member.type.size or not member.type.size)
            ]
            if not holding:
                return (
                    place
                    if kind.size == size and not terms and not offset and kind.kind == "record"
                    else None
                )
            member = min(holding, key=lambda member: (not member.type.size, member.type.size != size))
            place, offset = self.member(place, member), offset - member.offset

    def _element(self, base: Code, terms: Terms, offset: int, *, is_single: bool) -> tuple[Code, Terms, int]:
        stride = self.decayed(base.type).stride
        steps = [(code, factor // stride) for code, factor in terms if factor % stride == 0 and not is_single]
        rest = [(code, factor) for code, factor in terms if factor % stride or is_single]
        count, offset = divmod(offset, stride)
        if not steps and not count and base.type.kind != "array":
            return self.deref(base), rest, offset
        return self.index(base, self.total(steps, count, self.types.word)), rest, offset
