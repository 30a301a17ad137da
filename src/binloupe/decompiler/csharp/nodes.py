"""The trees that IL becomes. They use the C tree's operators wherever the structuring must understand them.

    Const     an integer of `size` 4 or 8
    Literal   any other constant, or a type's default; `value` is the `Op`
    Local, Address   of a `Variable`
    Pure      arithmetic or a conversion that cannot fail
    Load      anything that reads memory or may throw, and nothing more
    Call      anything with an effect

The last three have the `Op` as their `value`.
"""

from dataclasses import dataclass

from binloupe.decompiler.c.tree import Expression, Local, Statement
from binloupe.model.managed import Op, Type, primitive

OBJECT, INT, LONG, BOOL, STRING, NULL = map(primitive, ("object", "int", "long", "bool", "string", "null"))


class Unraisable(Exception):
    """IL that has no form in C#."""


@dataclass(eq=False)
class Variable(Local):
    """`in_memory` if its address is taken. One that stands for a place on the stack has no `kind` at first."""

    kind: Type | None = None
    is_temporary: bool = False
    is_out: bool = False
    is_pinned: bool = False

    def pins(self, kind: Type | None) -> None:
        """C# shows what is pinned as a pointer, and a text as one to its characters."""
        self.is_pinned = True
        if kind and (kind.kind == "reference" or kind == STRING):
            self.kind = Type("pointer", "", kind.arguments or (primitive("char"),))


def read(variable: Local) -> Expression:
    return Expression("Local", 4, local=variable)


def assign(variable: Local, value: Expression, addr: int | None) -> Statement:
    return Statement("do", Expression("Assign", 0, [read(variable), value]), addr=addr)


def variable_of(node: Expression) -> Variable | None:
    return node.local if isinstance(node.local, Variable) else None


def op_of(node: Expression) -> Op:
    """One with no name, for a node that no single instruction made."""
    return node.value if isinstance(node.value, Op) else Op(node.addr or 0, "")


def reference_to(kind: Type) -> Type:
    return Type("reference", "", (kind,))
