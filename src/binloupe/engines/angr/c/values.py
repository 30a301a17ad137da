"""Prints constants, variables and memory: the leaves of an expression, each with its C type."""

from typing import Any, NamedTuple

from binloupe.engines.angr.c import numbers, types
from binloupe.engines.angr.c.symbols import Symbols
from binloupe.engines.angr.c.text import Mark, Text
from binloupe.engines.angr.c.tree import Expression, Local, constant, split_offset
from binloupe.engines.angr.literals import character, quote

# C's levels of precedence, loosest first.
(
    COMMA,
    ASSIGN,
    CHOICE,
    OR,
    AND,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    EQUALITY,
    ORDER,
    SHIFT,
    SUM,
    PRODUCT,
    PREFIX,
    POSTFIX,
) = range(15)

_ACCESS_NAMES = {8: "byte", 16: "word", 32: "dword", 64: "qword"}


class Printed(NamedTuple):
    text: Text
    type: Any
    level: int = POSTFIX
    is_array: bool = False
    """A pointer that is known to have more elements after its first."""

    def at(self, level: int) -> Text:
        """In brackets, if it binds more loosely than `level`."""
        return self.text if self.level >= level else ["(", *self.text, ")"]

    def cast(self, kind: Any) -> "Printed":
        if types.spell(self.type) == types.spell(kind):
            return self
        return Printed([f"({types.spell(kind)})", *self.at(PREFIX)], kind, PREFIX)


def mark_of(local: Local) -> Mark:
    return Mark(local.name, "variable", local.key)


class Values:
    def __init__(self, symbols: Symbols, maker: types.Types) -> None:
        self.symbols = symbols
        self.types = maker
        self._word = types.bits(maker.void_pointer)
        self.global_bits: dict[int, int] = {}
        """The size that each global is taken to have. An access of another size gets a cast."""

    def print(self, node: Expression, wanted: Any = None) -> Printed:
        """`wanted` is the type that the value is about to become, which guides how a constant is written."""
        raise NotImplementedError

    def _constant(self, node: Expression, wanted: Any) -> Printed:
        value = node.value
        if isinstance(value, str):
            return Printed([quote(value)], self.types.text(wide=False))
        if node.floating or (types.is_float(wanted) and node.bits >= types.bits(wanted)):
            width = node.bits if node.floating else types.bits(wanted)
            return Printed([numbers.real(value, width)], self.types.floating(width), PREFIX)
        if node.bits >= min(self._word, 32) and self.symbols.is_address(value):
            return self._address(value, wanted)
        if name := types.constant_name(wanted, value):
            return Printed([name], wanted, BIT_OR if "|" in name else POSTFIX)
        if value == 0 and types.is_pointer(wanted):
            return Printed(["NULL"], wanted)
        if types.spell(wanted) in ("char", "unsigned char", "wchar_t") and (
            32 <= value < 127 or value in (9, 10, 13)
        ):
            return Printed([character(value)], wanted)
        text = numbers.number(value, node.bits)
        width = 32 if text[0] == "-" or value < 1 << 32 else node.bits
        return Printed([text], self.types.integer(width, text[0] == "-" or value < 1 << width - 1), PREFIX)

    def _address(self, addr: int, wanted: Any) -> Printed:
        if mark := self.symbols.function(addr):
            return Printed([mark], self.types.void_pointer)
        if given := self.symbols.given_type(addr):
            mark, offset = self.symbols.data(addr)
            return self.displace(self._start_of(mark, given), offset)
        if mark := self.symbols.string(addr, types.text_unit(wanted)):
            return Printed([mark], self.types.text(wide=mark.text[0] == "L"))
        mark, offset = self.symbols.data(addr)
        width = self.global_bits.get(addr - offset)
        kind = self.types.pointer(self.types.integer(width)) if width else self.types.void_pointer
        return self.displace(Printed(["&", mark], kind, PREFIX), offset)

    def _local(self, node: Expression) -> Printed:
        assert node.local is not None
        kind = node.local.type
        if types.is_array(kind):
            return self._load(
                Expression("Load", node.bits, [Expression("Address", self._word, [], 0, node.local)]), None
            )
        whole = Printed([mark_of(node.local)], kind)
        if node.bits >= node.local.bits or types.is_float(kind):
            return whole
        return whole.cast(self.types.integer(node.bits, types.is_signed(kind)))

    def _address_of_local(self, node: Expression) -> Printed:
        assert node.local is not None
        return self.displace(self._start_of(mark_of(node.local), node.local.type), node.value)

    def _start_of(self, mark: Mark, kind: Any) -> Printed:
        if types.is_array(kind):
            return Printed([mark], self.types.pointer(kind.elem_type), is_array=True)
        return Printed(["&", mark], self.types.pointer(kind), PREFIX)

    def _member_of(self, start: Printed, index: int, path: str) -> Text:
        """`p->a`, `p[2].a`, or `s.a` for `(&s)->a`."""
        if index:
            return [*start.at(POSTFIX), f"[{numbers.number(index)}].{path}"]
        if start.text[0] == "&":
            return [*start.text[1:], f".{path}"]
        return [*start.at(POSTFIX), f"->{path}"]

    def in_bytes(self, pointer: Printed) -> Printed:
        """A value that counts bytes when something is added to it."""
        is_wide = types.is_pointer(pointer.type) and types.stride(pointer.type) > 1
        return pointer.cast(self.types.text(wide=False)) if is_wide else pointer

    def displace(self, pointer: Printed, offset: int) -> Printed:
        if offset == 0:
            return pointer
        index, rest = divmod(offset, types.stride(pointer.type))
        is_beyond = bool(index) and types.is_record(pointer.type.pts_to) and not pointer.is_array
        if rest and not is_beyond and (found := next(types.members_at(pointer.type.pts_to, rest), None)):
            text, kind = self._member_of(pointer, index, found[0]), found[1]
            if types.is_array(kind):
                return Printed(text, self.types.pointer(kind.elem_type))
            return Printed(["&", *text], self.types.pointer(kind), PREFIX)
        if rest or is_beyond:
            pointer = self.in_bytes(pointer)
        # An offset in bytes is written as the disassembly has it.
        stride = types.stride(pointer.type)
        count = numbers.mask(abs(offset), 0) if stride == 1 else numbers.number(abs(offset) // stride)
        return Printed([*pointer.at(SUM), " + " if offset > 0 else " - ", count], pointer.type, SUM)

    def _load(self, node: Expression, wanted: Any) -> Printed:
        pointer, width = node.operands[0], node.bits
        fits = types.is_scalar(wanted) and types.bits(wanted) == width
        kind = wanted if fits else self.types.integer(width)
        if pointer.integer is not None and self.symbols.is_address(pointer.integer):
            if (
                types.is_float(kind)
                and (fixed := self.symbols.fixed_value(pointer.integer, width // 8)) is not None
            ):
                return Printed([numbers.real(fixed, width)], kind, PREFIX)
            mark, offset = self.symbols.data(pointer.integer)
            if given := self.symbols.given_type(pointer.integer):
                start = self._start_of(mark, given)
                return self._at_offset(start, offset, kind) or self._through(
                    self.displace(start, offset), kind
                )
            if not offset and self.global_bits.get(pointer.integer, width) == width:
                return Printed([mark], kind if types.is_float(kind) else self.types.integer(width))
            start = Printed(
                ["&", mark],
                self.types.pointer(self.types.integer(self.global_bits.get(pointer.integer - offset, 8))),
                PREFIX,
            )
            return self._through(self.displace(start, offset), kind)
        if segment := self._segment(pointer, width):
            return segment
        base, offset = split_offset(pointer)
        if pointer.op == "Address" and pointer.local and not types.is_scalar(pointer.local.type):
            base, offset = Expression("Address", pointer.bits, [], 0, pointer.local), pointer.value
        if self.symbols.is_address(offset):
            base, offset = pointer, 0
        if base.op == "Add" and (element := self._element(base, offset, kind)):
            return element
        if base.op != "Add":
            start = self.print(base)
            if types.is_pointer(start.type) and (found := self._at_offset(start, offset, kind)):
                return found
        return self._through(self.print(pointer), kind)

    def _through(self, pointer: Printed, kind: Any) -> Printed:
        return Printed(["*", *pointer.cast(self.types.pointer(kind)).at(PREFIX)], kind, PREFIX)

    def _holds(self, pointer: Any, kind: Any) -> bool:
        target = pointer.pts_to if types.is_pointer(pointer) else None
        same_size = types.is_scalar(target) and types.bits(target) == types.bits(kind)
        return same_size and types.is_float(target) == types.is_float(kind)

    def _at_offset(self, start: Printed, offset: int, kind: Any) -> Printed | None:
        target = start.type.pts_to
        index, rest = divmod(offset, types.stride(start.type))
        # Past the end of a structure there is more often a larger one that starts with it than another of its kind.
        if (start.is_array or not index) and (found := types.member(target, rest, types.bits(kind))):
            return Printed(self._member_of(start, index, found[0]), found[1])
        if rest or not self._holds(start.type, kind):
            return None
        if start.text[0] == "&" and len(start.text) == 2:
            return None if index else Printed(start.text[1:], target)
        if index == 0 and not (isinstance(start.text[0], Mark) and start.text[0].text.startswith("var_")):
            return Printed(["*", *start.at(PREFIX)], target, PREFIX)
        return Printed([*start.at(POSTFIX), f"[{numbers.number(index)}]"], target)

    def _element(self, total: Expression, offset: int, kind: Any) -> Printed | None:
        """`base[index]`, for a sum of a base and a multiple of the element's size."""
        size = max(types.bits(kind) // 8, 1)
        for base, other in (total.operands, total.operands[::-1]):
            if base.op in ("Local", "Address", "Const") and (
                found := self._in_record(base, other, offset, kind)
            ):
                return found
            index = unscaled(other, size)
            if index is None or offset % size or base.op in ("Mul", "Shl", "Convert"):
                continue
            start = self.print(base)
            if not self._holds(start.type, kind):
                if base.op != "Address" and not (base.integer is not None and types.is_pointer(start.type)):
                    continue
                start = start.cast(self.types.pointer(kind))
            if offset:
                index = Expression("Add", index.bits, [index, constant(offset // size, index.bits)])
            return Printed([*start.at(POSTFIX), "[", *self.print(index).text, "]"], start.type.pts_to)
        return None

    def _in_record(self, base: Expression, scaled: Expression, offset: int, kind: Any) -> Printed | None:
        """`p[index].member`, or `p->member[index]`."""
        start = self.print(base)
        record = start.type.pts_to if types.is_pointer(start.type) else None
        if not types.is_record(record):
            return None
        found = types.member(record, offset, types.bits(kind))
        if found and (index := unscaled(scaled, types.stride(start.type))):
            return Printed([*start.at(POSTFIX), "[", *self.print(index).text, f"].{found[0]}"], found[1])
        if found and found[0].endswith("[0]") and (index := unscaled(scaled, max(types.bits(kind) // 8, 1))):
            return Printed(
                [*self._member_of(start, 0, found[0][:-2]), *self.print(index).text, "]"], found[1]
            )
        return None

    def _segment(self, pointer: Expression, width: int) -> Printed | None:
        """x86 reaches a thread's own data through `fs` and `gs`."""
        base, offset = split_offset(pointer)
        place = [numbers.mask(offset, 0) if offset >= 0 else numbers.number(offset)]
        segment = base.variable.register if base.variable else ""
        while base.op == "Convert":
            base = base.operands[0]
        if base.value == "__use_seg_selector" and not offset:
            selector = next((node.local for node in base.operands[2].walk() if node.local), None)
            segment, place = selector.register if selector else "", self.print(base.operands[3]).text  # type: ignore[assignment]
        if segment.removesuffix("_const") not in ("fs", "gs") or width not in _ACCESS_NAMES:
            return None
        return Printed([f"__{segment[:2]}_{_ACCESS_NAMES[width]}(", *place, ")"], self.types.integer(width))


def unscaled(node: Expression, size: int) -> Expression | None:
    """`i`, if the node is `i * size`."""
    if size == 1:
        return node if node.integer is None else None
    factor = node.operands[1].integer if node.op in ("Mul", "Shl") else None
    if factor is None or (factor := factor if node.op == "Mul" else 1 << factor) % size:
        return None
    index = node.operands[0]
    return (
        index
        if factor == size
        else Expression("Mul", node.bits, [index, constant(factor // size, node.bits)])
    )
