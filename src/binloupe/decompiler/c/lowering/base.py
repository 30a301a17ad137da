"""What the lowering of every kind of expression uses."""

from collections.abc import Callable

from binloupe.decompiler.c.addresses import Symbols
from binloupe.decompiler.c.places import Places
from binloupe.decompiler.c.strings import Strings
from binloupe.decompiler.c.syntax import Code
from binloupe.decompiler.c.tree import Expression, Local, parts_of
from binloupe.decompiler.c.virtual_calls import VirtualCalls
from binloupe.decompiler.types import Type
from binloupe.decompiler.work import Site, Work


class Lowerer(Places):
    """`wanted` is the type that the value is put to use as. It chooses among spellings, and changes no meaning."""

    def __init__(self, work: Work, symbols: Symbols) -> None:
        super().__init__(work.given.types)
        self._work, self._symbols, self._word = work, symbols, work.context.word
        self.parameters: list[Local] = []
        self.results: dict[Site, Type] = {}
        """What calls return, where more is known than their signatures say."""
        self.virtual_calls = VirtualCalls(work, [])
        self.strings = Strings(work.context, [], [])
        self._handlers: dict[str, Callable[[Expression, Type | None], Code]] = {}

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

    def _record(self, node: Expression, kind: Type) -> Code | None:
        parts = parts_of(node)
        if [part.size for part in parts] != [
            member.type.size for member in self.types.members_of_value(kind)
        ] or node.size != kind.size:
            return None
        if not all(member.type.is_scalar for member in kind.members):
            return None
        return self.make(
            "record",
            kind,
            *(self.given_to(part, m.type) for part, m in zip(parts, kind.members, strict=True)),
        )

    def _comma(self, node: Expression, _: Type | None) -> Code:
        last = self.truth(node.operands[-1])
        return self.make("comma", last.type, *map(self.lower, node.operands[:-1]), last)

    def _like(self, code: Code) -> Type | None:
        """What a constant beside it is written as. A byte at some offset need not be a character."""
        is_raw = code.op == "deref" and code.operands[0].op == "cast"
        return None if is_raw and code.type.is_character else self.decayed(code.type)
