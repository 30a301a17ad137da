"""C types as users declare them. They are stored in this shape, so a field may be added but never changed."""

from msgspec import Struct


class _Type(Struct, frozen=True, tag=True, omit_defaults=True, kw_only=True):
    align: int = 0
    """From an attribute. A record's raises its alignment and pads its size; a typedef's replaces the alignment."""


class Named(_Type, frozen=True):
    """A type of C's own, such as `unsigned int`, or one that has a definition."""

    name: str
    keyword: str = ""
    """`struct`, `union` or `enum`, if the user wrote it."""
    const: bool = False


class Pointer(_Type, frozen=True):
    to: "CType"


class Array(_Type, frozen=True):
    of: "CType"
    count: int
    vector: bool = False
    """A SIMD value, which is aligned as a whole."""


class Field(Struct, frozen=True, omit_defaults=True):
    """A member or a parameter. Either may have no name."""

    name: str
    type: "CType"
    bits: int | None = None
    offset: int | None = None
    """Only debug information gives it."""
    align: int = 0
    """The least that an attribute asks for."""
    packed: bool = False
    by_abi: bool = False
    """An unnamed bit field that aligns the next member and its record as the ABI says, and is not mere padding."""
    register: str = ""
    """Where a parameter travels, if the user says so."""


class Signature(_Type, frozen=True):
    returns: "CType"
    parameters: tuple[Field, ...]
    variadic: bool = False
    convention: str = ""
    """`cdecl`, `stdcall`, `fastcall`, `thiscall`, or empty for the platform's own.

    Arm's run-time helpers have two more. With `aapcs`, floats travel in integer registers whatever the program's
    other functions do. With `value_in_regs`, a struct is returned in r0 to r3.
    """
    noreturn: bool = False
    result_register: str = ""


class Record(_Type, frozen=True):
    members: tuple[Field, ...]
    union: bool = False
    pack: int = 0
    size: int | None = None
    """If given, so is each member's offset, and nothing is worked out."""


class Enumeration(_Type, frozen=True):
    members: tuple[tuple[str, int], ...]
    size: int = 0
    """Only if it is not that of an `int`."""


CType = Named | Pointer | Array | Signature | Record | Enumeration


class DebugLocal(Struct, frozen=True, omit_defaults=True):
    """One place where debug information says that a parameter or a local variable is kept."""

    name: str
    type: CType | None
    offset: int | None = None
    """From the stack pointer at the function's entry."""
    register: str = ""
    """The whole register, in lower case. It holds the variable from `start` up to `end`."""
    start: int = 0
    end: int = 0


class TypeHints(Struct, frozen=True):
    """What the user and debug information have said about the types in one function."""

    addresses: dict[int, CType] = {}
    """The prototypes of the function and of what it calls, and the types of the data that it uses."""
    variables: dict[str, CType] = {}
    """By `Variable.key`."""
    definitions: dict[str, CType] = {}
    """Every user's type that those mention, however indirectly."""
    kept: list[str] = []
    """The keys of variables that the user has named, and that would otherwise be folded away."""
    locals: list[DebugLocal] = []
    apis: dict[int, str] = {}
    """Pointers that are filled at run time, each with the name in the type library of what it leads to."""
    operands: dict[int, tuple[int, CType]] = {}
    """By instruction: a number in it, and the enum that names the number."""
    code_page: str = ""
    """Python's name for the encoding of text that is not UTF-8."""

    def __bool__(self) -> bool:
        return self != TypeHints()
