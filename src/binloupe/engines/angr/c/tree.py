"""A function as a tree of statements. Arithmetic here is the machine's: on bytes, with no types."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(eq=False)
class Local:
    """An argument, or a value in a register or on the stack."""

    bits: int
    register: str = ""
    offset: int | None = None
    """From the stack pointer at entry."""
    position: int | None = None
    """Among the arguments."""
    pinned: bool = False
    """Its address is taken, so it can change where the tree does not show it."""
    type: Any = None
    name: str = ""
    key: str = ""


@dataclass(eq=False)
class Expression:
    """`op` is one of angr's operators (`Add`, `CmpLT`, ...) or one of these:

    Const      `value` is a number, or the text of a string that angr put together
    Local      the low `bits` of `local`
    Address    `value` bytes into `local`
    Load       what its operand points to
    Convert    its operand with another size, extended as `signed` says
    Choose     a condition and two values
    Call       a target and arguments
    Intrinsic  `value` is its name
    Assign     a `Local` or a `Load`, and a value
    Comma      each operand in turn, of which the last is a condition
    """

    op: str
    bits: int
    operands: list["Expression"] = field(default_factory=list)
    value: Any = None
    local: Local | None = None
    signed: bool = False
    floating: bool = False
    addr: int | None = None

    @property
    def integer(self) -> int | None:
        return self.value if self.op == "Const" and isinstance(self.value, int) else None

    @property
    def variable(self) -> Local | None:
        return self.local if self.op == "Local" else None

    def become(self, other: "Expression") -> None:
        vars(self).update(vars(other))

    def copy(self) -> "Expression":
        return replace(self, operands=[operand.copy() for operand in self.operands])

    def shape(self) -> list[object]:
        """Equal for two expressions that are written the same."""
        return [(node.op, node.bits, node.value, node.local, node.signed) for node in self.walk()]

    def walk(self) -> Iterator["Expression"]:
        """Itself and all below it, each before its operands."""
        pending = [self]
        while pending:
            yield (current := pending.pop())
            pending += reversed(current.operands)


Kind = Literal[
    "do", "return", "if", "while", "do-while", "switch", "break", "continue", "goto", "label", "block", "stop"
]
"""A `stop` follows a call that never returns, and is not printed."""
Label = tuple[int, int]
"""A block's address, and a number that tells its copies apart."""
_PURE = ("__flag", "__condition", "__rflags", "__eflags", "__readeflags")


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
    for statement in body:
        yield statement
        for inner in statement.bodies:
            yield from statements(inner)


def bodies(body: list[Statement]) -> list[list[Statement]]:
    return [body, *(inner for statement in statements(body) for inner in statement.bodies)]


def expressions(body: Iterable[Statement]) -> Iterator[Expression]:
    for statement in statements(body):
        if statement.expression:
            yield from statement.expression.walk()


def has_effects(node: Expression) -> bool:
    return any(
        inner.op in ("Call", "Assign") or (inner.op == "Intrinsic" and not inner.value.startswith(_PURE))
        for inner in node.walk()
    )


def only_sets_variable(statement: Statement) -> bool:
    node = statement.expression
    if statement.kind != "do" or node is None or node.op != "Assign":
        return False
    return node.operands[0].variable is not None and not has_effects(node.operands[1])


def constant(value: int, bits: int) -> Expression:
    return Expression("Const", bits, value=value % (1 << bits))


def resize(operand: Expression, bits: int, *, signed: bool = False) -> Expression:
    return operand if operand.bits == bits else Expression("Convert", bits, [operand], signed=signed)


def split_offset(pointer: Expression) -> tuple[Expression, int]:
    """A pointer as a base and a constant, which may be negative."""
    if pointer.op in ("Add", "Sub") and (value := pointer.operands[1].integer) is not None:
        value = to_signed(value, pointer.bits)
        return pointer.operands[0], value if pointer.op == "Add" else -value
    return pointer, 0


def to_signed(value: int, bits: int) -> int:
    return value - (1 << bits) if bits and value >> (bits - 1) == 1 else value
