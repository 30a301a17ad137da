"""Prints the expressions of angr's C tree."""

import re
from typing import Any, NamedTuple

from angr import sim_type

from binloupe.engines.angr import c_types
from binloupe.engines.angr.literals import character, quote
from binloupe.engines.angr.signatures import Facts
from binloupe.engines.angr.symbols import Symbols
from binloupe.engines.angr.text import Text, join
from binloupe.engines.angr.tree import flatten, global_of, integer_of, kind_of, variable_of
from binloupe.engines.angr.variables import Variables

# C's levels of precedence, loosest first.
COMMA, TERNARY, OR, AND, BIT_OR, BIT_XOR, BIT_AND, EQUALITY, ORDER, SHIFT, SUM, PRODUCT, PREFIX, POSTFIX = (
    range(14)
)

BINARY = {
    "LogicalOr": ("||", OR), "LogicalAnd": ("&&", AND), "LogicalXor": ("!=", EQUALITY),
    "Or": ("|", BIT_OR), "Xor": ("^", BIT_XOR), "And": ("&", BIT_AND),
    "CmpEQ": ("==", EQUALITY), "CmpNE": ("!=", EQUALITY),
    "CmpLT": ("<", ORDER), "CmpLE": ("<=", ORDER), "CmpGT": (">", ORDER), "CmpGE": (">=", ORDER),
    "Shl": ("<<", SHIFT), "Shr": (">>", SHIFT), "Sar": (">>", SHIFT), "Add": ("+", SUM), "Sub": ("-", SUM),
    "Mul": ("*", PRODUCT), "Mull": ("*", PRODUCT), "Div": ("/", PRODUCT), "Mod": ("%", PRODUCT),
}  # fmt: skip
_UNARY = {"Not": "!", "Neg": "-", "BitwiseNeg": "~"}
_BITWISE = ("And", "Or", "Xor")


class Printed(NamedTuple):
    text: Text
    level: int = POSTFIX


class Expressions:
    def __init__(self, facts: Facts, codegen: Any) -> None:
        self._machine = facts.body.machine
        self._origins = codegen.cnode2ailexpr or {}
        self._declared = {
            facts.trace.pieces[addr].last: call for addr, call in facts.calls.items() if call.declared
        }
        self.symbols = Symbols(facts)
        self.variables = Variables(facts, codegen.cfunc)
        self.types = c_types.TypeNames()
        self.addrs: list[int] = []
        """The instructions behind what has been printed for the current line."""
        self.calls: set[int] = set()
        """Every call instruction that has been printed."""
        self.unsupported: set[str] = set()

    def note(self, node: Any) -> int | None:
        addr = (getattr(node, "tags", None) or {}).get("ins_addr")
        if not isinstance(addr, int) or addr not in self._machine.program.memory:
            return None
        self.addrs.append(self._machine.code_address(addr))
        return self.addrs[-1]

    def text(self, node: Any, level: int = COMMA, expected: Any = None) -> Text:
        """An expression, in brackets if it binds more loosely than `level`."""
        printed = self._print(node, expected)
        return printed.text if printed.level >= level else ["(", *printed.text, ")"]

    def _print(self, node: Any, expected: Any = None) -> Printed:
        if kind_of(node) == "CConstant":
            return self._constant(node, expected)
        if _is(node, "Reference"):
            return self._reference(node.operand, expected)
        printed: Printed = getattr(self, f"_{kind_of(node)}", self._unknown)(node)
        return printed

    def _applied(self, name: str, operands: list[Any]) -> Printed:
        return Printed([name, "(", *join(", ", [self.text(operand, TERNARY) for operand in operands]), ")"])

    def _unknown(self, node: Any) -> Printed:
        self.unsupported.add(kind_of(node).removeprefix("C"))
        return Printed(["__unknown()"])

    # Names and constants

    def _constant(self, node: Any, expected: Any = None, *, mask: bool = False) -> Printed:
        value, kind = node.value, c_types.resolve(node.type)
        literal = next(
            (v for v in (node.reference_values or {}).values() if isinstance(v, str | bytes)), None
        )
        if literal is not None:
            return Printed([quote(literal if isinstance(literal, str) else literal.decode("latin-1"))])
        if not isinstance(value, int):
            return Printed([quote(value) if isinstance(value, str) else repr(value)], PREFIX)
        expected = c_types.resolve(expected or kind)
        if self.symbols.is_address(value):
            return self._address(value, expected)
        if isinstance(expected, sim_type.SimTypeEnum) and (member := expected.resolve(value)):
            return Printed([member])
        if isinstance(expected, sim_type.SimTypeBitfield) and value:
            return Printed([expected.render(value)], BIT_OR)
        if value == 0 and c_types.is_pointer(expected):
            return Printed(["NULL"])
        if (
            isinstance(expected, sim_type.SimTypeChar)
            and not mask
            and (32 <= value < 127 or value in (9, 10, 13))
        ):
            return Printed([character(value)])
        return number(value, c_types.bits(kind) or self._machine.arch.bits, mask=mask)

    def _address(self, addr: int, expected: Any) -> Printed:
        if mark := self.symbols.function(addr) or self.symbols.string(addr, c_types.text_unit(expected)):
            return Printed([mark])
        mark, offset = self.symbols.data(addr)
        return (
            Printed(["(char *)&", mark, " + ", *number(offset).text], SUM)
            if offset
            else Printed(["&", mark], PREFIX)
        )

    def _reference(self, operand: Any, expected: Any) -> Printed:
        addr = global_of(operand)
        if addr is not None:
            return self._address(addr, expected) if self.symbols.is_address(addr) else number(addr)
        if kind_of(operand) == "CIndexedVariable" and integer_of(operand.index) == 0:
            inner = global_of(operand.variable)
            if inner is not None and c_types.is_array(operand.variable.type):
                return self._reference(operand.variable, expected)
            return Printed(self.text(operand.variable, PREFIX, expected), PREFIX)
        if kind_of(operand) == "CVariable" and c_types.is_array(operand.type):
            return Printed(self.text(operand))
        return Printed(["&", *self.text(operand, PREFIX)], PREFIX)

    def _CVariable(self, node: Any) -> Printed:
        addr = global_of(node)
        if addr is None:
            self.variables.local(node).read_at += self.addrs[:1]
            return Printed([self.variables.placeholder(node)])
        if c_types.is_array(node.type) and (string := self.symbols.string(addr)):
            return Printed([string])
        pointer = "".join(self.types.around(sim_type.SimTypePointer(node.type or sim_type.SimTypeChar())))
        if addr not in self._machine.program.memory and not self.symbols.is_address(addr):
            return Printed([f"*({pointer}){addr:#x}"], PREFIX)
        mark, offset = self.symbols.data(addr)
        if offset:
            return Printed([f"*({pointer})((char *)&", mark, " + ", *number(offset).text, ")"], PREFIX)
        return Printed([mark])

    def _CFakeVariable(self, node: Any) -> Printed:
        return Printed(["__stack" if node.name == "stack_base" else str(node.name)])

    def _CRegister(self, node: Any) -> Printed:
        return Printed([f"__{self._machine.arch.translate_register_name(node.reg.reg_offset)}"])

    # Operators

    def _CIndexedVariable(self, node: Any) -> Printed:
        if integer_of(node.index) == 0 and not c_types.is_array(node.variable.type):
            return self._dereference(node.variable)
        return Printed([*self.text(node.variable, POSTFIX), "[", *self.text(node.index), "]"])

    def _CVariableField(self, node: Any) -> Printed:
        return Printed(
            [*self.text(node.variable, POSTFIX), "->" if node.var_is_ptr else ".", str(node.field.field)]
        )

    def _CUnaryOp(self, node: Any) -> Printed:
        self.note(node)
        operand = node.operand
        if node.op == "Dereference":
            return self._dereference(operand)
        if node.op == "Not" and kind_of(operand) == "CBinaryOp" and operand.op in ("CmpEQ", "CmpNE"):
            return self._binary(operand, "CmpNE" if operand.op == "CmpEQ" else "CmpEQ")
        if node.op in _UNARY:
            # Two signs in a row would read as `--`.
            return Printed([_UNARY[node.op], *self.text(operand, PREFIX + (node.op == "Neg"))], PREFIX)
        return self._applied(f"__{node.op.lower()}", [operand])

    def _dereference(self, pointer: Any) -> Printed:
        if kind_of(pointer) == "CUnaryOp" and pointer.op == "Reference":
            return self._print(pointer.operand)
        inner = pointer.expr if kind_of(pointer) == "CTypeCast" else None
        size = c_types.bits(c_types.target(pointer.type)) // 8
        if _is(inner, "Reference") and c_types.is_integer(inner.operand.type):
            if c_types.is_integer(c_types.target(pointer.type)) and c_types.bits(inner.operand.type) == 8 * size:
                return self._print(inner.operand)
        if _is(inner, "Add"):
            for base, offset in ((inner.lhs, inner.rhs), (inner.rhs, inner.lhs)):
                counts_bytes = c_types.bits(c_types.target(base.type)) <= 8 and not _is(base, "Mul")
                if counts_bytes and integer_of(base) is None and (index := _scaled(offset, size)):
                    cast = f"(({self.types.spell(pointer.dst_type)})"
                    return Printed([cast, *self.text(base, PREFIX), ")[", *self.text(index), "]"])
        return Printed(["*", *self.text(pointer, PREFIX)], PREFIX)

    def _CTypeCast(self, node: Any) -> Printed:
        inner = node.expr
        if self.types.spell(inner.type) == self.types.spell(node.dst_type) and global_of(getattr(inner, "operand", None)) is None:
            return self._print(inner)
        if c_types.is_pointer(node.dst_type):
            while kind_of(inner) == "CTypeCast" and c_types.is_pointer(inner.dst_type):
                inner = inner.expr
        return Printed([f"({self.types.spell(node.dst_type)})", *self.text(inner, PREFIX)], PREFIX)

    def _CReinterpret(self, node: Any) -> Printed:
        return self._applied(f"__bits_as_{self.types.spell(node.dst_type).split()[-1]}", [node.expr])

    def _CVectorConvert(self, node: Any) -> Printed:
        return self._applied("__convert_vector", [node.operand])

    def _CITE(self, node: Any) -> Printed:
        self.note(node)
        condition, yes, no = (
            self.condition(node.cond, OR),
            self.text(node.iftrue, OR),
            self.text(node.iffalse, TERNARY),
        )
        return Printed([*condition, " ? ", *yes, " : ", *no], TERNARY)

    def condition(self, node: Any, level: int = COMMA) -> Text:
        """An expression of which only the truth matters."""
        if kind_of(node) == "CBinaryOp" and node.op == "CmpNE" and integer_of(node.rhs) == 0:
            self.note(node)
            return self.condition(node.lhs, level)
        return self.text(node, level)

    def _CBinaryOp(self, node: Any) -> Printed:
        return self._binary(node, node.op)

    def _binary(self, node: Any, operation: str) -> Printed:
        self.note(node)
        operation = operation.removesuffix("s") if operation.startswith("Cmp") else operation
        if operation not in BINARY:
            return self._applied(f"__{operation.lower()}", [node.lhs, node.rhs])
        symbol, level = BINARY[operation]
        if operation == "CmpEQ" and integer_of(node.rhs) == 0:
            return Printed(["!", *self.text(node.lhs, PREFIX)], PREFIX)
        if operation == "And" and integer_of(node.rhs) == 0xFFFFFFFF:
            if c_types.bits(node.lhs.type) == 32 and not c_types.is_signed(node.lhs.type):
                return self._print(node.lhs)
            return Printed(["(unsigned int)", *self.text(node.lhs, PREFIX)], PREFIX)
        if level in (OR, AND):
            sides = [
                self.condition(side, level if getattr(side, "op", "") == operation else BIT_OR)
                for side in (node.lhs, node.rhs)
            ]
            return Printed(join(f" {symbol} ", sides), level)
        # Few readers know how the bitwise operators rank, so what they join is bracketed.
        inner = PRODUCT if operation in _BITWISE or level == SHIFT else max(level, SHIFT)
        left = self._operand(node, node.lhs, level if getattr(node.lhs, "op", "") == operation else inner)
        symbol, right = self.right_side(node, symbol, max(inner, level + 1))
        return Printed([*left, f" {symbol} ", *right], level)

    def right_side(self, node: Any, symbol: str, level: int) -> tuple[str, Text]:
        """The operator and what follows it. Adding a negative number becomes a subtraction."""
        value = integer_of(node.rhs)
        if value is None or self.symbols.is_address(value):
            return symbol, self._operand(node, node.rhs, level)
        if (
            node.op.startswith("Cmp")
            and BINARY.get(node.op, ("", ORDER))[1] == ORDER
            and self._signedness(node) is False
        ):
            return symbol, number(value % (1 << self._width(node)), 0).text
        expected = node.lhs.type if node.op in ("CmpEQ", "CmpNE") else sim_type.SimTypeInt()
        text = self._constant(node.rhs, expected, mask=node.op in _BITWISE).text
        if symbol in ("+", "-") and isinstance(text[0], str) and text[0].startswith("-"):
            return "+" if symbol == "-" else "-", [text[0][1:]]
        return symbol, text

    def _operand(self, parent: Any, node: Any, level: int) -> Text:
        """With a cast where C would otherwise compare, shift or divide with the wrong signedness."""
        signed = self._signedness(parent)
        is_count = parent.op in ("Shr", "Sar") and node is parent.rhs
        if signed is None or is_count or integer_of(node) is not None or not c_types.is_integer(node.type):
            return self.text(node, level)
        if c_types.is_signed(node.type) == signed:
            return self.text(node, level)
        width = self._width(parent)
        if kind_of(node) == "CTypeCast" and c_types.bits(node.dst_type) <= c_types.bits(node.expr.type):
            width, node = c_types.bits(node.dst_type), node.expr
        return [f"({c_types.integer_name(width, signed)})", *self.text(node, PREFIX)]

    def _signedness(self, node: Any) -> bool | None:
        if node.op in ("Shr", "Sar"):
            return bool(node.op == "Sar")
        origin = self._origins.get(node)
        matters = re.fullmatch(r"Cmp[LG][TE]s?|Div|Mod", node.op)
        if not matters or not hasattr(origin, "signed") or getattr(origin, "floating_point", False):
            return None
        return bool(origin.signed)  # type: ignore[union-attr]

    def _width(self, node: Any) -> int:
        operands = getattr(self._origins.get(node), "operands", None)
        return int(operands[0].bits) if operands else c_types.bits(node.lhs.type) or self._machine.arch.bits

    # Calls

    def _CFunctionCall(self, node: Any) -> Printed:
        addr = self.note(node)
        if addr is not None:
            self.calls.add(addr)
            self.addrs.insert(0, addr)
        target = node.callee_target
        known = node.callee_func.addr if node.callee_func is not None else integer_of(target)
        if isinstance(target, str):
            name: Text = [target]
        elif known is None:
            name = self.text(target, POSTFIX)
        elif intrinsic := self.symbols.intrinsic(known):
            if intrinsic.endswith(")"):
                return Printed([intrinsic])
            name = [intrinsic]
        else:
            name = [self.symbols.callee(known)]
        signature = self._declared.get((node.tags or {}).get("ins_addr", -1))
        expected = [argument.type for argument in signature.arguments] if signature else []
        arguments = [
            self.text(argument, TERNARY, expected[position] if position < len(expected) else None)
            for position, argument in enumerate(node.args)
        ]
        return Printed([*name, "(", *join(", ", arguments), ")"])

    def _CVEXCCallExpression(self, node: Any) -> Printed:
        name = re.sub(r"^\w+?g_(calculate_)?", "", str(node.callee))
        return self._applied(f"__{name}", list(node.operands))

    def _CDirtyExpression(self, node: Any) -> Printed:
        name = getattr(node.dirty, "callee", None)
        if not isinstance(name, str):
            self.unsupported.add(kind_of(node.dirty))
            return Printed(["__unknown()"])
        name = re.sub(r"\W+", "_", re.sub(r"^\w+?g_dirtyhelper_", "", name)).strip("_").lower()
        return self._applied(f"__{name}", list(getattr(node, "operands", None) or ()))

    def _CMultiStatementExpression(self, node: Any) -> Printed:
        parts = [self.simple_statement(statement) for statement in flatten(node.stmts)]
        return Printed(join(", ", [*parts, self.text(node.expr, TERNARY)]), COMMA)

    def simple_statement(self, node: Any) -> Text:
        """An assignment or a call, without its semicolon."""
        addr = self.note(node)
        if kind_of(node) != "CAssignment":
            return self.text(getattr(node, "expr", None) or getattr(node, "dirty", node))
        left, value = self.text(node.lhs, PREFIX), node.rhs
        if kind_of(node.lhs) == "CVariable" and global_of(node.lhs) is None and addr is not None:
            self.variables.local(node.lhs).written_at.append(addr)
        if kind_of(value) == "CBinaryOp" and BINARY.get(value.op, ("", OR))[1] in _COMPOUND:
            if value.op in ("Add", "Mul", *_BITWISE) and variable_of(value.rhs) == variable_of(node.lhs) is not None:
                value.lhs, value.rhs = value.rhs, value.lhs
            if self._operand(value, value.lhs, PREFIX) == left:
                symbol, right = self.right_side(value, BINARY[value.op][0], TERNARY)
                return (
                    [*left, symbol * 2]
                    if right == ["1"] and symbol in "+-"
                    else [*left, f" {symbol}= ", *right]
                )
        return [*left, " = ", *self.text(value, TERNARY, node.lhs.type)]


_COMPOUND = (BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT)


def _is(node: Any, operation: str) -> bool:
    return bool(getattr(node, "op", None) == operation)


def _scaled(node: Any, size: int) -> Any:
    """`i`, if the node is `i * size`."""
    if not _is(node, "Mul"):
        return None
    return node.lhs if integer_of(node.rhs) == size else node.rhs if integer_of(node.lhs) == size else None


def number(value: int, bits: int = 0, *, mask: bool = False) -> Printed:
    """Decimal if it is small, and negative if it is just short of `bits` ones."""
    if bits:
        value %= 1 << bits
        below = (1 << bits) - value
        if mask and bits >= 32 and below <= 0x10000:
            return Printed(["~", *number(below - 1, mask=True).text], PREFIX)
        if not mask and below <= (0x100000 if bits >= 32 else 1):
            value = -below
    is_round = abs(value) % 100 == 0 and abs(value) % 0x100 != 0
    in_decimal = abs(value) < (10 if mask else 0x100) or (
        not mask and (is_round or abs(value) % 16 and abs(value) < 10000)
    )
    return Printed([str(value) if in_decimal else hex(value)], PREFIX if value < 0 else POSTFIX)
