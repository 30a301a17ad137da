"""A .NET method with all that it refers to, so that it can be read or run without the assembly's metadata."""

from typing import Literal

from msgspec import Struct

KEYWORDS = {
    "Void": "void", "Boolean": "bool", "Char": "char", "SByte": "sbyte", "Byte": "byte", "Int16": "short",
    "UInt16": "ushort", "Int32": "int", "UInt32": "uint", "Int64": "long", "UInt64": "ulong", "Single": "float",
    "Double": "double", "String": "string", "Object": "object", "IntPtr": "IntPtr", "UIntPtr": "UIntPtr",
}  # fmt: skip
"""The primitive types of `System`, by their names there."""
INTEGERS = {
    "bool": (8, False), "char": (16, False), "sbyte": (8, True), "byte": (8, False), "short": (16, True),
    "ushort": (16, False), "int": (32, True), "uint": (32, False), "long": (64, True), "ulong": (64, False),
}  # fmt: skip
"""The bits of each, and whether it is signed."""
SUFFIXES = {
    "i1": "sbyte", "u1": "byte", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint", "i8": "long", "u8": "ulong",
    "r4": "float", "r8": "double", "i": "IntPtr", "u": "UIntPtr", "ref": "object",
}  # fmt: skip
"""The type that the end of an opcode's name stands for."""


def wrapped(value: int, name: str) -> int:
    bits, signed = INTEGERS[name]
    value %= 1 << bits
    return value - (value >> bits - 1 << bits) if signed else value


class Type(Struct, array_like=True, frozen=True, gc=False, omit_defaults=True):
    kind: Literal["primitive", "class", "value", "array", "reference", "pointer", "parameter"]
    name: str = ""
    """A keyword, a generic parameter, or a type's own name with `/` before each nested one."""
    arguments: tuple["Type", ...] = ()
    """A generic type's, or the one element."""
    namespace: str = ""
    addr: int = 0
    """Of its row in the metadata."""
    rank: int = 1
    underlying: str = ""
    """For an enum of this assembly."""

    def __str__(self) -> str:
        if self.kind in ("array", "reference", "pointer"):
            ending = {"array": f"[{',' * (self.rank - 1)}]", "reference": "&", "pointer": "*"}[self.kind]
            return f"{self.arguments[0]}{ending}"
        return self.name + f"<{', '.join(map(str, self.arguments))}>" * bool(self.arguments)

    @property
    def full_name(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name


def primitive(name: str) -> Type:
    return Type("primitive", name)


class Member(Struct, array_like=True, frozen=True, gc=False):
    """A field or a method, with generic arguments put in."""

    owner: Type
    name: str
    type: Type
    """Of a field, or of a method's result."""
    parameters: tuple[Type, ...] | None
    is_static: bool
    addr: int
    """Of a method's code or a field's initial bytes, or else of its row in the metadata."""
    arguments: tuple[Type, ...] = ()
    """A generic method's."""
    outs: tuple[int, ...] | None = None
    """The `out` parameters. Known only for a member of this assembly, as is all below."""
    is_special: bool = False
    """An accessor or an operator."""
    size: int = 0
    """Of a field's initial bytes."""
    is_hidden: bool = False
    """A derived class has another member of this name."""

    def __str__(self) -> str:
        listed = "" if self.parameters is None else f"({', '.join(map(str, self.parameters))})"
        return f"{self.name}{listed}"


class Op(Struct, array_like=True, gc=False, omit_defaults=True):
    """An instruction. Its name has no `.s`, and no number that stands for an operand."""

    addr: int
    name: str
    number: int | float = 0
    """A constant, an index, or the address of a text."""
    targets: tuple[int, ...] = ()
    type: Type | None = None
    member: Member | None = None
    text: bytes = b""
    """As UTF-16, since it need not be valid."""


class Handler(Struct, array_like=True, frozen=True):
    kind: Literal["catch", "filter", "finally", "fault"]
    start: int
    end: int
    """Of what it protects."""
    first: int
    last: int
    """Where its own code starts and ends."""
    filter: int = 0
    caught: Type | None = None


class Method(Struct, array_like=True):
    member: Member
    modifiers: str
    names: list[str]
    """Of the parameters."""
    locals: list[Type]
    pinned: list[int]
    handlers: list[Handler]
    code: list[Op]
