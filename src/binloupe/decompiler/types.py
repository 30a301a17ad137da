"""C types with their layout worked out for one platform, in the form that the decompiler asks its questions of."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from binloupe.arch import PROCESSORS
from binloupe.arch.record import Shape
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Header
from binloupe.types import c_types
from binloupe.types.c_types import CType
from binloupe.types.layout import Types
from binloupe.types.printing import declaration

Kind = Literal["void", "int", "float", "pointer", "array", "record", "function"]
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long", 16: "__int128"}
_FLOATS = {2: "_Float16", 4: "float", 8: "double", 10: "long double", 16: "long double"}
_CHARACTERS = frozenset({"char", "CHAR", "wchar_t", "WCHAR", "OLECHAR", "char16_t", "char32_t"})
_ORDINALS = ("first", "second", "third", "fourth")


class Member(NamedTuple):
    name: str
    offset: int
    type: "Type"


class Type:
    def __init__(
        self, kind: Kind, size: int, name: str = "", target: "Type | None" = None, *, signed: bool = False
    ) -> None:
        self.kind, self.size, self.signed = kind, size, signed
        self.name = name
        """How it is spelled, unless it is spelled out from its `target`."""
        self._target = target
        self.plain = self
        """The same, less the name that a typedef gave it."""
        self.is_character = False
        self.is_tuple = False
        self.library_name = ""
        """Of a function: whose prototype it is, for the constants that its parameters take."""
        self.is_inferred = self.is_repeated = False
        """A structure that is known only from accesses, and one of which there is seen to be an array."""
        self.constants: Mapping[int, str] = {}
        self.declared: CType | None = None
        self.list_members: Callable[[], list[Member]] = list

    @property
    def target(self) -> "Type":
        """What a pointer points to, the element of an array, or what a function returns."""
        assert self._target is not None
        return self._target

    @cached_property
    def members(self) -> list[Member]:
        return self.list_members()

    @property
    def is_scalar(self) -> bool:
        return self.kind in ("int", "float", "pointer")

    @property
    def stride(self) -> int:
        """The bytes that adding one to a pointer moves it by. For `void *` that is one, as in GNU C."""
        return self.target.size or 1

    @property
    def text_unit(self) -> int:
        """The size of a character, if it is a pointer to text."""
        return self.target.size if self.kind == "pointer" and self.target.is_character else 0

    def around(self) -> tuple[str, str]:
        """What goes before and after the name in a declaration."""
        if self.name:
            return f"{self.name} ", ""
        before, after = self.target.around()
        if self.kind == "pointer":
            return (
                (f"{before}(*", f"){after}")
                if self.target.kind in ("array", "function") and not self.target.name
                else (f"{before}*", after)
            )
        return before, f"[{self.size // self.stride or ''}]{after}" if self.kind == "array" else f"(){after}"

    @property
    def spelling(self) -> str:
        return "".join(self.around()).strip()

    def __repr__(self) -> str:
        return self.spelling

    def leaves(self, start: int = 0) -> Iterator[tuple[int, "Type"]]:
        if self.kind == "array":
            for offset in range(0, min(self.size, 64), self.stride):
                yield from self.target.leaves(start + offset)
        elif self.kind == "record":
            for member in self.members:
                yield from member.type.leaves(start + member.offset)
        else:
            yield start, self

    def shape(self) -> Shape:
        leaves = [(offset, leaf.size, leaf.kind == "float") for offset, leaf in self.leaves()]
        reals, others = (tuple(leaf[:2] for leaf in leaves if leaf[2] == wanted) for wanted in (True, False))
        alignment = max((1 << (size - 1).bit_length() for _, size, _ in leaves), default=1)
        return Shape(self.size, alignment, reals, others, not self.is_scalar)


class Typer:
    """Makes each type once, so that equal ones are the same object."""

    def __init__(self, header: Header, *definitions: Mapping[str, CType]) -> None:
        self._layouts = Types(header, ChainMap(*definitions))  # type: ignore[arg-type]
        self.word = self._layouts.pointer_size
        self.byte_order = header.arch.byte_order
        self._has_x87 = "st0" in PROCESSORS[header.arch].whole
        self._made: dict[object, Type] = {}
        self._integers = {
            (size, signed): Type("int", size, name if signed else f"unsigned {name}", signed=signed)
            for size, name in _INTEGERS.items()
            for signed in (True, False)
        }
        self._floats = {size: Type("float", size, name) for size, name in _FLOATS.items()}
        self.void, self.int, self.char = Type("void", 0, "void"), self.integer(4), self.integer(1)
        self.char.is_character = True
        self.address = self._alias("uintptr_t", self.integer(self.word, False))
        self.wide_characters = {
            size: self._alias("wchar_t", self.integer(size, size == 4)) for size in (2, 4)
        }
        self.void_pointer, self.text = self.pointer(self.void), self.pointer(self.char)

    def integer(self, size: int, signed: bool = True) -> Type:
        """The smallest that has room."""
        if size > max(_INTEGERS):
            raise BinloupeError(
                Code.DECOMPILE_FAILED, f"It computes with {size} bytes at once, for which C has no type."
            )
        return self._integers.get((size, signed)) or self._integers[1 << (size - 1).bit_length(), signed]

    def floating(self, size: int) -> Type:
        return self._floats[size]

    def _once(self, key: object, make: Callable[[], Type]) -> Type:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def pointer(self, target: Type) -> Type:
        return self._made.get(target) or self._once(target, lambda: Type("pointer", self.word, "", target))

    def array(self, element: Type, size: int) -> Type:
        return self._once((element, size), lambda: Type("array", size, "", element))

    def function(self, returns: Type) -> Type:
        return self._once((returns,), lambda: Type("function", 0, "", returns))

    def record(self, name: str, size: int, members: list[Member]) -> Type:
        made = self._once(name, lambda: Type("record", size, name))
        made.list_members = lambda: members
        return made

    def several(self, parts: list[Type]) -> Type:
        """What holds values that are passed or returned together."""
        label = "_".join(
            {"float": part.spelling.split()[0], "pointer": "ptr"}.get(part.kind, f"int{8 * part.size}")
            for part in parts
        )
        offsets = [sum(part.size for part in parts[:position]) for position in range(len(parts) + 1)]
        names = _ORDINALS if len(parts) <= len(_ORDINALS) else [f"result{n}" for n in range(len(parts))]
        made = self.record(f"struct {label}", offsets[-1], list(map(Member, names, offsets, parts)))
        made.is_tuple = True
        return made

    def api(self, name: str, prototype: c_types.Signature) -> Type:
        """A pointer to a function of the type library."""

        def make() -> Type:
            made = self._convert(prototype)
            made.library_name = name
            return self._alias(f"PFN_{name}", self.pointer(made))

        return self._once(("api", name), make)

    def members_of_value(self, kind: Type) -> list[Member]:
        """Those whose offsets also count from the low end of its value."""
        return (
            kind.members if kind.kind == "record" and (kind.is_tuple or self.byte_order == "little") else []
        )

    def vector(self, size: int) -> Type:
        """Its members are lanes of eight bytes, which C reaches by an index."""
        lanes = [Member(f"[{offset // 8}]", offset, self.integer(8)) for offset in range(0, size, 8)]
        return self.record(f"__m{8 * size}i", size, lanes)

    def va_list(self, size: int) -> Type:
        return self._once(("va_list", size), lambda: self._alias("va_list", self.array(self.char, size)))

    def named(self, name: str) -> Type:
        return self.of(c_types.Named(name))

    def of(self, kind: CType) -> Type:
        if isinstance(kind, c_types.Named) and kind.const:
            kind = c_types.Named(kind.name, kind.keyword)
        return self._made.get(kind) or self._once(kind, lambda: self._convert(kind))

    def _convert(self, kind: CType) -> Type:
        match kind:
            case c_types.Pointer(inner):
                return self.pointer(self.of(inner))
            case c_types.Array(inner, count):
                return self.array(self.of(inner), count * self.of(inner).size)
            case c_types.Signature(returns):
                made = Type("function", 0, "", self.of(returns))
                made.declared = kind
                return made
            case c_types.Named():
                return self._named(kind)
        return self._defined(kind, declaration(kind))

    def _named(self, kind: c_types.Named) -> Type:
        resolved, spelling = self._layouts.resolve(kind), declaration(kind)
        if isinstance(resolved, c_types.Record | c_types.Enumeration):
            plain = self._once(id(resolved), lambda: self._defined(resolved, spelling))
        elif not isinstance(resolved, c_types.Named):
            plain = self.of(resolved)
        elif not (size := self._layouts.scalar_size(resolved.name)):
            plain = (
                self.void
                if resolved.name == "void"
                else self._once(resolved.name, lambda: Type("record", 0, spelling))
            )
        elif resolved.name in _FLOATS.values():
            plain = self.floating(10 if size > 8 and self._has_x87 else size)
        else:
            plain = self.integer(size, resolved.name == "char" or self._layouts.is_signed(resolved))
        return plain if plain.name == spelling else self._alias(spelling, plain)

    def _alias(self, spelling: str, plain: Type) -> Type:
        made = Type(plain.kind, plain.size, spelling, plain._target, signed=plain.signed)
        made.plain, made.constants, made.declared = plain.plain, plain.constants, plain.declared
        made.is_character, made.list_members = spelling in _CHARACTERS, lambda: plain.members
        return made

    def _defined(self, kind: c_types.Record | c_types.Enumeration, spelling: str) -> Type:
        try:
            size = self._layouts.size(kind)
        except BinloupeError:
            return Type("record", 0, spelling)
        if isinstance(kind, c_types.Record):
            made = Type("record", size, spelling)
            made.declared, made.list_members = kind, lambda: list(self._members(kind, 0))
            return made
        made = Type("int", size, spelling, signed=any(value < 0 for _, value in kind.members))
        made.plain = self.integer(size, made.signed)
        made.constants = {value % (1 << 8 * size): name for name, value in reversed(kind.members)}
        return made

    def _members(self, record: c_types.Record, start: int) -> Iterator[Member]:
        for member in self._layouts.layout(record).members:
            inner = self._layouts.resolve(member.type)
            if not member.name and isinstance(inner, c_types.Record):
                yield from self._members(inner, start + member.offset)
            elif member.bits is None:
                # The block that this points back to is the start of the whole TEB.
                is_self = member.name == "Self" and any(
                    other.name == "ExceptionList" for other in record.members
                )
                kind = self.pointer(self.named("TEB")) if is_self else self.of(member.type)
                yield Member(member.name, start + member.offset, kind)
