"""Ways to walk angr's C tree that work on every release."""

from collections.abc import Iterator
from typing import Any

from angr.sim_variable import SimMemoryVariable, SimRegisterVariable, SimStackVariable

_OPERANDS = {
    "CAssignment": ("lhs", "rhs"), "CExpressionStatement": ("expr",), "CReturn": ("retval",),
    "CGoto": ("target",), "CDirtyStatement": ("dirty",), "CFunctionCall": ("callee_target", "args"),
    "CIndexedVariable": ("variable", "index"), "CVariableField": ("variable",), "CUnaryOp": ("operand",),
    "CBinaryOp": ("lhs", "rhs"), "CTypeCast": ("expr",), "CReinterpret": ("expr",),
    "CVectorConvert": ("operand",), "CITE": ("cond", "iftrue", "iffalse"),
    "CMultiStatementExpression": ("stmts", "expr"), "CVEXCCallExpression": ("operands",),
    "CDirtyExpression": ("operands",), "CStatements": ("statements",), "CIfBreak": ("condition",),
    "CIfElse": ("condition_and_nodes", "else_node"), "CWhileLoop": ("condition", "body"),
    "CDoWhileLoop": ("body", "condition"), "CForLoop": ("initializer", "condition", "body", "iterator"),
    "CSwitchCase": ("switch", "cases", "default"), "CIncompleteSwitchCase": ("head", "cases"),
}  # fmt: skip


def kind_of(node: Any) -> str:
    return type(node).__name__


def integer_of(node: Any) -> int | None:
    return int(node.value) if kind_of(node) == "CConstant" and isinstance(node.value, int) else None


def variable_of(node: Any) -> Any:
    """The variable that a node names, or None."""
    return (node.unified_variable or node.variable) if kind_of(node) == "CVariable" else None


def register_of(node: Any) -> Any:
    variable = variable_of(node)
    return variable if isinstance(variable, SimRegisterVariable) else None


def global_of(node: Any) -> int | None:
    """The address of the global that a node names."""
    variable = variable_of(node)
    is_global = isinstance(variable, SimMemoryVariable) and not isinstance(variable, SimStackVariable)
    return variable.addr if is_global and isinstance(variable.addr, int) else None


def flatten(node: Any) -> list[Any]:
    """A statement as a list of statements, none of which is a mere sequence."""
    if kind_of(node) == "CStatements":
        return [inner for child in node.statements for inner in flatten(child)]
    return [] if node is None else [node]


def children(node: Any) -> Iterator[Any]:
    for name in _OPERANDS.get(kind_of(node), ()):
        yield from _nodes(getattr(node, name, None))


def _nodes(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _nodes(item)
    elif hasattr(value, "c_repr_chunks"):
        yield value


def walk(node: Any) -> Iterator[Any]:
    pending = [] if node is None else [node]
    while pending:
        yield (current := pending.pop())
        pending += children(current)


def replace(parent: Any, old: Any, new: Any) -> None:
    """Put `new` where `old` is among a node's children."""

    def swapped(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(swapped, value))
        return new if value is old else value

    for name in _OPERANDS[kind_of(parent)]:
        if hasattr(parent, name):
            setattr(parent, name, swapped(getattr(parent, name)))
