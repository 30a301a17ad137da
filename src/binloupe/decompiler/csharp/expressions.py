"""Writes each node of the tree as C#."""

from binloupe.decompiler.c.text import Mark, Text, join
from binloupe.decompiler.c.tree import Expression
from binloupe.decompiler.csharp import conversions as c
from binloupe.decompiler.csharp import spelling
from binloupe.decompiler.csharp.arithmetic import OPERATORS, ORDERS
from binloupe.decompiler.csharp.calls import Calls, member_mark, pointer_to
from binloupe.decompiler.csharp.conversions import NATIVE, Code, base_of, binary, is_same, negated
from binloupe.decompiler.csharp.nodes import (
    BOOL,
    INT,
    LONG,
    NULL,
    OBJECT,
    STRING,
    Variable,
    op_of,
    variable_of,
)
from binloupe.formats.memory import Memory
from binloupe.model.managed import INTEGERS, SUFFIXES, Method, Op, Type, primitive, wrapped

_VOID = primitive("void")
_MOST_ELEMENTS = 1 << 16


class Lowering(Calls):
    def __init__(self, method: Method, memory: Memory) -> None:
        super().__init__(method)
        self._memory = memory

    def variable(self, variable: Variable) -> Code:
        kind = variable.kind or OBJECT
        text: Text = ["this"] if variable.key == "this" else [Mark(variable.name, "variable", variable.key)]
        return Code(text, kind, place=Code(text, kind.arguments[0]) if kind.kind == "reference" else None)

    def lower(self, node: Expression) -> Code:
        if (variable := variable_of(node)) is not None:
            return self.variable(variable) if node.op == "Local" else pointer_to(self.variable(variable))
        if node.op == "Const":
            return self.constant(node.value, LONG if node.size == 8 else INT)
        operands = list(map(self.lower, node.operands))
        match node.op:
            case "Assign":
                return self.assignment(operands[0], operands[1])
            case "Eq" | "Ne":
                return self.equal(*operands) if node.op == "Eq" else negated(self.equal(*operands))
            case "LogicalAnd" | "LogicalOr":
                sign, rank = ("&&", c.AND) if node.op == "LogicalAnd" else ("||", c.OR)
                return binary(self.truth(operands[0]), sign, self.truth(operands[1]), rank, BOOL)
            case "Select":
                return self._select(self.truth(operands[0]), *operands[1:])
        return self._instruction(op_of(node), operands)

    def assignment(self, target: Code, value: Code) -> Code:
        given = self.as_type(value, target.type)
        given = pointer_to(given.place) if target.type.kind == "reference" and given.place else given
        wraps = target.may_wrap or given.may_wrap
        return Code([*target.text, " = ", *given.text], target.type, c.ASSIGNMENT, may_wrap=wraps)

    def _select(self, test: Code, first: Code, second: Code) -> Code:
        kind = common_type([first, second])
        if kind == BOOL:
            return (
                self.truth(self.choice(test, first, second, INT)._replace(truth=None))
                if first.number is not None or second.number is not None
                else self.choice(test, first, second, BOOL)
            )
        is_exact = (first.number is not None and second.number is not None) or kind == OBJECT
        arms = [self.as_type(arm, kind, exactly=is_exact and arm.type != NULL) for arm in (first, second)]
        return self.choice(test, arms[0], arms[1], kind)._replace(arms=(test, first, second))

    def _instruction(self, op: Op, operands: list[Code]) -> Code:
        word = op.name.partition(".")[0]
        if word in OPERATORS:
            return self.operator(op.name, *operands)
        if word in ORDERS:
            return self.order(op.name, *operands)
        match word:
            case "true":
                return self.truth(*operands)
            case "neg" | "not":
                return self.unary(word, *operands)
            case "conv":
                return self.convert(op.name, *operands)
            case "call" | "callvirt" | "newobj" | "calli":
                return self.call(op, operands)
            case "throw" | "rethrow":
                thrown = (
                    self.as_type(each, _EXCEPTION) if each.type == OBJECT else each for each in operands
                )
                return Code(
                    ["throw", *(part for each in thrown for part in (" ", *each.text))], _VOID, c.ASSIGNMENT
                )
            case "ldftn" | "ldvirtftn" if op.member:
                return self.method_pointer(op.member)
            case "ldnull" | "ldstr" | "ldc" | "ldtoken" | "sizeof":
                return self._literal(op)
            case "box" | "unbox" | "castclass" | "isinst" if op.type:
                return self._object(op.name, op.type, operands[0])
            case "newarr" if op.type:
                return self._array(op, op.type, operands)
            case "ldlen":
                return Code([*operands[0].within(c.PRIMARY), ".Length"], INT, may_wrap=operands[0].may_wrap)
            case "localloc":
                size = self.as_type(operands[0], INT).text
                return Code(
                    ["stackalloc byte[", *size, "]"], Type("pointer", "", (primitive("byte"),)), c.UNARY
                )
        return self._access(op, word, operands) or self._intrinsic(op, operands)

    def _intrinsic(self, op: Op, operands: list[Code]) -> Code:
        listed = [*(code.text for code in operands), *([self.names.spell(op.type)] if op.type else [])]
        return Code(
            [f"__{op.name}(", *join(", ", listed), ")"], operands[0].type if op.name == "ckfinite" else OBJECT
        )

    def _literal(self, op: Op) -> Code:
        if op.name == "ldstr":
            text = spelling.string(op.text)
            return Code([Mark(text, "string", int(op.number)) if op.number else text], STRING)
        if op.name.startswith("ldc"):
            text = spelling.real(op.number, name := SUFFIXES[op.name[-2:]])
            return Code([text], primitive(name), c.UNARY if text[0] == "-" else c.PRIMARY)
        if op.type:
            word = "sizeof(" if op.name == "sizeof" else "typeof("
            code = Code([word, *self.names.spell(op.type), ")"], INT)
            return code if op.name == "sizeof" else Code([*code.text, ".TypeHandle"], _HANDLE, place=code)
        if op.member:
            return Code(
                ["__handle(", *self.names.spell(op.member.owner), ".", member_mark(op.member), ")"], _HANDLE
            )
        return Code(["null"], NULL)

    def _object(self, name: str, kind: Type, code: Code) -> Code:
        if name == "box":
            value = self.as_type(code, kind, exactly=True)
            return self.cast(OBJECT, value)._replace(place=value)
        # C# refuses a cast that it can see must fail, and would use a conversion that a class defines.
        is_plain = code.type in (OBJECT, NULL) or (
            code.type.kind == kind.kind == "class" and name != "unbox.any"
        )
        code = code if is_plain else self.cast(OBJECT, code)
        if name != "isinst":
            return pointer_to(self.cast(kind, code)) if name == "unbox" else self.cast(kind, code)
        spelled = self.names.spell(kind)
        test = Code([*code.within(c.ORDER), " is ", *spelled], BOOL, c.ORDER)
        if base_of(kind) or kind.kind == "parameter":
            return Code([*code.within(c.ORDER), " as ", *spelled, "?"], OBJECT, c.CHOICE, truth=test)
        return Code([*code.within(c.ORDER), " as ", *spelled], kind, c.ORDER, truth=test)

    def _array(self, op: Op, element: Type, operands: list[Code]) -> Code:
        kind, (count, *given) = Type("array", "", (element,)), operands
        values = [self.as_type(code, element).text for code in given]
        if op.member and count.number is not None:
            name = base_of(element)
            size = count.number * (
                INTEGERS[name][0] // 8 if name in INTEGERS else 4 if name == "float" else 8
            )
            data = self._memory.read(op.member.addr, size) if 0 <= count.number <= _MOST_ELEMENTS else b""
            texts = spelling.elements(data, name) if len(data) == size <= op.member.size else None
            if texts is None:
                listed = [*self.names.spell(element), ", ", *count.text, ", ", member_mark(op.member)]
                return Code(["__initialised_array(", *listed, ")"], kind)
            cast = ["(", *self.names.spell(element), ")"] if element.kind != "primitive" else []
            values = [[*cast, f"({text})" if cast and text[0] == "-" else text] for text in texts]
        elif given:
            values += [["default(", *self.names.spell(element), ")"]] * min(
                (count.number or 0) - len(given), _MOST_ELEMENTS
            )
        *inner, ranks = self.names.spell(kind)
        wraps = any(code.may_wrap for code in operands)
        if values:
            return Code(
                ["new ", *inner, ranks, " { ", *join(", ", values), " }"], kind, c.UNARY, may_wrap=wraps
            )
        return Code(
            ["new ", *inner, "[", *self.number(count).text, str(ranks)[1:]], kind, c.UNARY, may_wrap=wraps
        )

    def _access(self, op: Op, word: str, operands: list[Code]) -> Code | None:
        """A read, a write or the address of a field, an element or what a pointer points to."""
        stated = op.type or (primitive(SUFFIXES[op.name.rpartition(".")[2]]) if "." in op.name else None)
        if op.member and "fld" in word:
            subject = None if "sfld" in word or op.member.is_static else operands[0]
            text = [*self.owner(op.member, subject), ".", member_mark(op.member)]
            place = Code(text, op.member.type, may_wrap=bool(subject and subject.may_wrap))
        elif "elem" in word:
            array, index = operands[0], self.number(operands[1])
            if array.type.kind != "array":
                array = self.cast(Type("array", "", (stated or OBJECT,)), array)
            index = self.as_type(index, INT) if index.type.name == "uint" else index
            place = Code(
                [*array.within(c.PRIMARY), "[", *index.text, "]"],
                array.type.arguments[0],
                may_wrap=index.may_wrap or array.may_wrap,
            )
        elif word in ("ldind", "stind", "ldobj", "stobj", "initobj", "cpobj"):
            pointer = operands[0]
            own = pointer.type.arguments[0] if pointer.type.kind in ("pointer", "reference") else None
            is_alike = own and (not stated or _is_alike(own, stated))
            pointer = pointer if is_alike else self.as_type(pointer, Type("pointer", "", (stated or OBJECT,)))
            place = self.place_of(pointer, own if is_alike else stated)
        else:
            return None
        if word == "initobj":
            return self.assignment(place, Code(["default(", *self.names.spell(place.type), ")"], place.type))
        if word.startswith("st") or word == "cpobj":
            return self.assignment(
                place, self.place_of(operands[1], stated) if word == "cpobj" else operands[-1]
            )
        if word.endswith("a"):
            return pointer_to(place)
        is_narrow = stated and stated.name in ("sbyte", "byte", "short", "ushort") and place.type != BOOL
        is_other = is_narrow and stated and INTEGERS.get(base_of(place.type)) != INTEGERS[stated.name]
        return self.cast(stated, place) if is_other and stated else place


_EXCEPTION = Type("class", "Exception", namespace="System")
_HANDLE = Type("value", "RuntimeTypeHandle", namespace="System")


def _is_alike(own: Type, stated: Type) -> bool:
    """Whether an access of the stated type reads just what is there."""
    if is_same(own, stated) or stated == OBJECT:
        return True
    if own.kind == "value" and not own.underlying:
        return stated.name == "int"
    sizes = [INTEGERS.get(base_of(kind), (0, 0))[0] for kind in (own, stated)]
    return sizes[0] == sizes[1] != 0 or (
        stated.name in NATIVE and (own.kind == "pointer" or own.name in NATIVE)
    )


def common_type(values: list[Code]) -> Type:
    """What can hold each of them."""
    typed = [code.type for code in values if code.number is None and code.type != NULL]
    numbers = [code for code in values if code.number is not None]
    if not typed:
        return next((code.type for code in numbers), NULL)
    name = base_of(typed[0])
    bounds = range(2) if name == "bool" else None
    fits = all(code.number in bounds if bounds else _fits(code.number or 0, name) for code in numbers)
    if all(is_same(kind, typed[0]) for kind in typed) and fits:
        return typed[0]
    names = {base_of(kind) for kind in typed}
    if "" in names:
        return next((kind for kind in typed if kind.kind in ("pointer", "reference")), OBJECT)
    return primitive(
        next(
            (each for each in ("double", "float", "IntPtr") if each in names),
            "long" if names & {"long", "ulong"} else "int",
        )
    )


def _fits(value: int, name: str) -> bool:
    return name not in INTEGERS or INTEGERS[name][0] >= 32 or wrapped(value, name) == value
