"""Calls, and the properties, indexers, operators and delegates that are calls in IL."""

import re

from binloupe.decompiler.c.text import Mark, Text, join
from binloupe.decompiler.csharp import conversions as c
from binloupe.decompiler.csharp.arithmetic import Arithmetic
from binloupe.decompiler.csharp.conversions import Code, binary, is_same
from binloupe.decompiler.csharp.nodes import NULL, OBJECT, reference_to
from binloupe.decompiler.csharp.spelling import identifier
from binloupe.model.managed import Member, Method, Op, Type, primitive

_BINARY = {
    "Addition": ("+", c.SUM), "Subtraction": ("-", c.SUM), "Multiply": ("*", c.PRODUCT), "Division": ("/", c.PRODUCT),
    "Modulus": ("%", c.PRODUCT), "BitwiseAnd": ("&", c.BIT_AND), "BitwiseOr": ("|", c.BIT_OR),
    "ExclusiveOr": ("^", c.BIT_XOR), "LeftShift": ("<<", c.SHIFT), "RightShift": (">>", c.SHIFT),
    "Equality": ("==", c.EQUALITY), "Inequality": ("!=", c.EQUALITY), "LessThan": ("<", c.ORDER),
    "GreaterThan": (">", c.ORDER), "LessThanOrEqual": ("<=", c.ORDER), "GreaterThanOrEqual": (">=", c.ORDER),
}  # fmt: skip
_UNARY = {"UnaryNegation": "-", "UnaryPlus": "+", "LogicalNot": "!", "OnesComplement": "~"}
_INTERFACE = re.compile(r"(?:.*/)?I[A-Z][a-z]")
_REDECLARED = ("GetEnumerator", "get_Current")
"""The framework's generic interfaces hide these of the plain ones."""
_HAS_OUT = re.compile(r"Try|DivRem")
_ANY_OBJECTS = ("Concat", "Format", "AppendFormat")
"""Their overloads do the same with an object of any type."""


def member_mark(member: Member, name: str = "") -> Mark:
    return Mark(
        identifier(name or member.name), "global" if member.parameters is None else "function", member.addr
    )


class Calls(Arithmetic):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self._own = method.member

    def owner(self, member: Member, given: Code | None, *, is_virtual: bool = True) -> Text:
        """What comes before the dot."""
        if given is None:
            return self.names.spell(member.owner)
        if (
            given.type.kind == "reference"
            and member.parameters is None
            and not is_same(given.type.arguments[0], member.owner)
        ):
            given = self.as_type(given, Type("pointer", "", (member.owner,)))
        if given.type.kind in ("reference", "pointer"):
            return self.place_of(given, member.owner if given.type.kind == "pointer" else None).within(
                c.PRIMARY
            )
        if is_same(given.type, member.owner) and not given.place:
            return given.within(c.PRIMARY)
        if given.text == ["this"] and not is_virtual:
            return ["base"]
        is_cast = given.type in (OBJECT, NULL) or (member.is_hidden and given.text != ["this"])
        if _INTERFACE.match(member.owner.name):
            is_cast |= not _INTERFACE.match(given.type.name) or member.name in _REDECLARED
        return (self.cast(member.owner, given.place or given) if is_cast else given).within(c.PRIMARY)

    def _arguments(self, member: Member, given: list[Code]) -> list[Code]:
        found = []
        for position, (code, kind) in enumerate(zip(given, member.parameters or (), strict=True)):
            if kind.kind == "reference":
                is_out = _HAS_OUT.match(member.name) if member.outs is None else position in member.outs
                place = self.place_of(code, kind.arguments[0])
                found.append(Code(["out " if is_out else "ref ", *place.text], kind, c.ASSIGNMENT))
                continue
            own = (code.place or code).type
            # A class that is passed as its base seldom has an overload of its own, and the rest often do.
            is_open = own.kind == "class" and not code.place and kind != OBJECT
            is_open |= (
                (
                    member.name in _ANY_OBJECTS
                    or (position > 0 and member.name in ("Write", "WriteLine") and kind == OBJECT)
                )
                and member.outs is None
                and own.kind != "array"
                and own != NULL
            )
            found.append(
                code.place if is_open and code.place else self.as_type(code, kind, exactly=not is_open)
            )
        return found

    def call(self, op: Op, operands: list[Code]) -> Code:
        member = op.member
        assert member
        if op.name == "calli":
            listed = join(
                ", ",
                [
                    code.text
                    for code in self._arguments(member, operands[-1 - len(member.parameters or ()) : -1])
                ],
            )
            return Code(["calli(", *operands[-1].text, ")(", *listed, ")"], member.type)
        has_subject = not member.is_static and op.name != "newobj"
        subject, given = operands[0] if has_subject else None, operands[has_subject:]
        if op.name == "newobj" and len(given) == 2 and given[1].type.name == "method":
            return self._delegate(member, *given)
        arguments = self._arguments(member, given)
        listed = join(", ", [code.text for code in arguments])
        wraps = any(code.may_wrap for code in (*operands, *arguments))
        if member.name == ".ctor":
            return self._constructor(member, subject, listed)._replace(may_wrap=wraps)
        owner = self.owner(member, subject, is_virtual=op.name == "callvirt")
        if special := self._special(member, owner, given, arguments):
            return special._replace(may_wrap=wraps or special.may_wrap)
        generic = (
            ["<", *join(", ", list(map(self.names.spell, member.arguments))), ">"] if member.arguments else []
        )
        code = Code(
            [*owner, ".", member_mark(member), *generic, "(", *listed, ")"], member.type, may_wrap=wraps
        )
        return _as_result(code)

    def _constructor(self, member: Member, subject: Code | None, listed: Text) -> Code:
        if member.owner.kind == "array":
            return Code(
                ["new ", *self.names.spell(member.owner.arguments[0]), "[", *listed, "]"], member.owner
            )
        made = Code(["new ", *self.names.spell(member.owner), "(", *listed, ")"], member.owner)
        if subject is None:
            return made
        if subject.text == ["this"]:
            word = "this" if is_same(member.owner, self._own.owner) else "base"
            return Code([Mark(word, "function", member.addr), "(", *listed, ")"], primitive("constructor"))
        return binary(self.place_of(subject, member.owner), "=", made, c.ASSIGNMENT, member.owner)

    def _delegate(self, member: Member, subject: Code, method: Code) -> Code:
        assert method.place and method.truth
        owner = method.place.text if subject.type == NULL else subject.within(c.PRIMARY)
        return Code(
            ["new ", *self.names.spell(member.owner), "(", *owner, ".", *method.truth.text, ")"], member.owner
        )

    def method_pointer(self, member: Member) -> Code:
        """It keeps its type as its `place` and its name as its `truth`, for a delegate to be made of."""
        owner, name = Code(self.names.spell(member.owner), member.owner), Code([member_mark(member)], OBJECT)
        return Code(
            ["&", *owner.text, ".", *name.text], primitive("method"), c.UNARY, place=owner, truth=name
        )

    def _special(self, member: Member, owner: Text, given: list[Code], arguments: list[Code]) -> Code | None:
        if member.name == "get_OffsetToStringData" and member.outs is None:
            return self.constant(0, member.type)  # A pinned text is shown as a pointer to its characters.
        if (
            member.name == "GetTypeFromHandle"
            and given[0].type.name == "RuntimeTypeHandle"
            and given[0].place
        ):
            return given[0].place._replace(type=member.type)
        is_array = member.owner.kind == "array"
        verb, _, name = member.name.partition("_") if not is_array else (member.name.lower(), "", "Item")
        if not name or (member.outs is not None and not member.is_special):
            return None
        if verb == "op":
            return self._operator(member, name, arguments)
        value = arguments[-1:] if verb in ("set", "add", "remove") else []
        indexes = arguments[: len(arguments) - len(value)]
        if verb not in ("get", "set", "add", "remove", "address") or (
            verb not in ("get", "address") and not value
        ):
            return None
        listed = join(", ", [code.text for code in indexes])
        is_indexer = (
            indexes and not member.is_static and (name in ("Item", "Chars") or member.outs is not None)
        )
        if indexes and not is_indexer:
            return None
        text = [*owner, "[", *listed, "]"] if is_indexer else [*owner, ".", member_mark(member, name)]
        if not value:
            return _as_result(Code(text, member.type))
        sign = {"set": "=", "add": "+=", "remove": "-="}[verb]
        return binary(Code(text, value[0].type), sign, value[0], c.ASSIGNMENT, member.type)

    def _operator(self, member: Member, name: str, arguments: list[Code]) -> Code | None:
        if name in ("Implicit", "Explicit") and len(arguments) == 1:
            return self.cast(member.type, arguments[0])
        if name in _UNARY and len(arguments) == 1:
            return Code([_UNARY[name], *arguments[0].within(c.PRIMARY)], member.type, c.UNARY)
        if name in _BINARY and len(arguments) == 2:
            sign, rank = _BINARY[name]
            opposite = {"==": "!=", "!=": "=="}.get(sign) if member.outs is None else None
            if opposite:
                return self.compared(arguments[0], sign, opposite, arguments[1], rank)
            return binary(arguments[0], sign, arguments[1], rank, member.type)
        return None


def _as_result(code: Code) -> Code:
    if code.type.kind != "reference":
        return code
    return pointer_to(code._replace(type=code.type.arguments[0]))


def pointer_to(place: Code) -> Code:
    return Code(
        ["ref ", *place.text], reference_to(place.type), c.ASSIGNMENT, place=place, may_wrap=place.may_wrap
    )
