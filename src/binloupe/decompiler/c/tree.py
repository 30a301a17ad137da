"""A function as a tree of statements. Arithmetic here is the machine's: on bytes, with no types."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace as changed

from binloupe.arch.record import Place
from binloupe.decompiler.inline_copies import text_of
from binloupe.decompiler.types import Type
from binloupe.ir.evaluate import ones
from binloupe.library.constants import Constants
from binloupe.model.image import ByteOrder


@dataclass(eq=False)
class Local:
    """What has a name: an argument, a value, an object on the stack, or a global."""

    size: int
    offset: int | None = None
    """From the stack pointer at entry."""
    position: int | None = None
    """Among the arguments."""
    addr: int | None = None
    """Of a global, or of the slot that points to one which `is_imported`."""
    is_imported: bool = False
    in_memory: bool = False
    """It is reached by its address, so it can change where the tree does not show it."""
    source: Place | None = None
    """Where its first value comes from, if that is the caller but it is no argument."""
    may_be_unset: bool = False
    """The code itself gives it no value on some path."""
    homes: set[tuple[int, str]] = field(default_factory=set)
    """Each instruction that sets it, with the register or the slot."""
    given: Type | None = None
    """The type that the user or a prototype gives."""
    type: Type = field(init=False)
    constants: Constants | None = None
    plain_name: str = ""
    """What it would be called if nothing suggested a name."""
    name: str = ""
    key: str = ""
    aliases: list[str] = field(default_factory=list)


class Expression(Struct, eq=False):
    """`op` is one of `evaluate`'s, or one of these:

    Const      `value` is the number
    Global     the address `value`, of a function or a string
    Import     the address of the function whose slot is at `value`
    Local      the value of `local`
    Address    `value` bytes into `local`
    Entry      what the register named `value` holds, which C can ask for
    Load       what its operand points to
    Call       a target and arguments; `value` is the `Site`
    Alloca     a size
    Intrinsic, Opaque    `value` is the name
    Assign     a `Local` or a `Load`, and a value. With a size, its own value is used
    Step       an `Assign` that adds a constant, for the value from before it
    Comma      each operand in turn
    VaStart    the address of a `va_list`, and the assignments that fill it in
    LogicalAnd, LogicalOr
    """

    op: str
    size: int
    operands: list["Expression"] = []
    value: Any = None
    local: Local | None = None
    addr: int | None = None
    is_truth: bool = False
    """It is 0 or 1."""

    @property
    def integer(self) -> int | None:
        return self.value if self.op == "Const" else None

    @property
    def variable(self) -> Local | None:
        return self.local if self.op == "Local" else None

    def become(self, other: "Expression") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(other, name))

    def copy(self) -> "Expression":
        return changed(self, operands=[operand.copy() for operand in self.operands])

    def equals(self, other: "Expression") -> bool:
        is_alike = (self.op, self.size, self.value, self.local) == (
            other.op,
            other.size,
            other.value,
            other.local,
        )
        return (
            is_alike
            and len(self.operands) == len(other.operands)
            and all(map(Expression.equals, self.operands, other.operands))
        )

    def walk(self) -> list["Expression"]:
        """Itself and all below it, each before its operands."""
        found = [self]
        for node in found:
            found += node.operands
        return found


Kind = Literal[
    "do", "return", "if", "while", "do-while", "switch", "break", "continue", "goto", "label", "block", "stop"
]
"""A `stop` follows a call that never returns, and is not printed."""
Label = tuple[int, int]
"""A block's address, and a number that tells its copies apart."""
EFFECTS = frozenset({"Call", "Assign", "Intrinsic", "Alloca"})


@dataclass(eq=False)
class Statement:
    """An `if` has two bodies. A loop has its body and the step before each new test. A switch has its cases."""

    kind: Kind
    expression: Expression | None = None
    bodies: list[list["Statement"]] = field(default_factory=list)
    addr: int | None = None
    label: Label | None = None
    cases: list[tuple[int, ...] | None] = field(default_factory=list)
    """The values for each body of a switch. None is the default."""

    def copy(self) -> "Statement":
        inner = [[statement.copy() for statement in body] for body in self.bodies]
        return replace(self, expression=self.expression and self.expression.copy(), bodies=inner)


def statements(body: Iterable[Statement]) -> Iterator[Statement]:
    pending = list(body)[::-1]
    while pending:
        yield (statement := pending.pop())
        for inner in reversed(statement.bodies):
            pending += reversed(inner)


def bodies(body: list[Statement]) -> list[list[Statement]]:
    return [body, *(inner for statement in statements(body) for inner in statement.bodies)]


def expressions(body: Iterable[Statement]) -> Iterator[Expression]:
    for statement in statements(body):
        if statement.expression:
            yield from statement.expression.walk()


def holder(node: Expression) -> Local | None:
    """The variable whose whole value this is."""
    if node.op == "Load" and (place := node.operands[0]).op == "Address" and not place.value:
        return place.local if place.local and place.local.size <= node.size else None
    return node.variable


def is_bulk(node: Expression, order: ByteOrder) -> bool:
    """Whether an assignment is a copy, a fill or a string, for which C has no operator."""
    target, value = node.operands
    if target.op != "Load" or value.op not in ("Const", "Load"):
        return False
    is_text = value.op == "Const" and text_of(value.value.to_bytes(value.size, order)) is not None
    return is_text or (target.size not in (1, 2, 4, 8, 10))


def has_effects(node: Expression) -> bool:
    return any(inner.op in EFFECTS for inner in node.walk())


def written(statement: Statement) -> Local | None:
    node = statement.expression
    return node.operands[0].variable if statement.kind == "do" and node and node.op == "Assign" else None


def only_sets_variable(statement: Statement) -> bool:
    node = statement.expression
    return node is not None and written(statement) is not None and not has_effects(node.operands[1])


def constant(value: int, size: int) -> Expression:
    return Expression("Const", size, value=value & ones(size))


def read(local: Local) -> Expression:
    return Expression("Local", local.size, local=local)


def assign(local: Local, value: Expression, addr: int | None) -> Statement:
    return Statement("do", Expression("Assign", 0, [read(local), value]), addr=addr)


def parts_of(node: Expression) -> list[Expression]:
    """The lowest first."""
    return [*parts_of(node.operands[1]), *parts_of(node.operands[0])] if node.op == "Concat" else [node]
