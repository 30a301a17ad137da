"""The user's types, as angr's."""

from typing import Any

from angr import sim_type

from binloupe.declarations.layout import Types
from binloupe.declarations.printing import declaration
from binloupe.model import c_types
from binloupe.model.c_types import CType, TypeHints
from binloupe.model.image import Header

_REGISTER_ARGUMENTS = {"fastcall": 2, "thiscall": 1}


class Laid(sim_type.SimStruct):  # type: ignore[misc]
    """A struct or a union with the offsets that `declarations` gave it, whatever angr's rules would say."""

    def __init__(self, name: str, size: int, arch: Any) -> None:
        super().__init__({}, name=name)
        self._arch = arch
        self._bytes = size
        self.starts: dict[str, int] = {}

    offsets = property(lambda self: self.starts)
    size = property(lambda self: 8 * self._bytes)
    __hash__ = object.__hash__

    def __eq__(self, other: object, *_: object, **__: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        return str(self.name)


class Prototype(sim_type.SimTypeFunction):  # type: ignore[misc]
    registers = 0
    """On 32-bit x86, how many arguments travel in `ecx` and `edx`."""
    convention = ""
    noreturn = False


class Given:
    def __init__(self, header: Header, hints: TypeHints, arch: Any) -> None:
        self._types = Types(header, hints.definitions)
        self._hints = hints
        self._arch = arch
        self._named: dict[c_types.Named, Any] = {}
        self._data = [
            (addr, self._convert(kind))
            for addr, kind in hints.addresses.items()
            if not isinstance(kind, c_types.Signature)
        ]

    def prototype(self, addr: int | None) -> Prototype | None:
        signature = self._hints.addresses.get(-1 if addr is None else addr)
        if not isinstance(signature, c_types.Signature):
            return None
        parameters = [self._convert(field.type) for field in signature.parameters]
        names = [field.name for field in signature.parameters]
        prototype = Prototype(
            parameters, self._convert(signature.returns), arg_names=names, variadic=signature.variadic
        )
        prototype.registers = _REGISTER_ARGUMENTS.get(signature.convention, 0)
        prototype.convention, prototype.noreturn = signature.convention, signature.noreturn
        return prototype

    def variable(self, key: str) -> Any:
        kind = self._hints.variables.get(key)
        return kind and self._convert(kind)

    def data_around(self, addr: int) -> tuple[int, Any] | None:
        """The start and the type of the typed global that holds an address."""
        holding = (
            (start, kind) for start, kind in self._data if start <= addr < start + max(kind.size // 8, 1)
        )
        return max(holding, key=lambda found: found[0], default=None)

    def _convert(self, kind: CType) -> Any:
        if not isinstance(kind, c_types.Named):
            return self._build(kind, "")
        if kind not in self._named:
            resolved = self._types.resolve(kind)
            if isinstance(resolved, c_types.Record):
                # Known before it is filled, since a member may point back at it.
                self._named[kind] = Laid(declaration(kind), self._types.size(resolved), self._arch)
                self._fill(self._named[kind], resolved, 0)
            else:
                self._named[kind] = self._build(resolved, kind.name)
            self._named[kind].spelling = declaration(kind)
        return self._named[kind]

    def _fill(self, laid: Laid, record: c_types.Record, start: int) -> None:
        for member in self._types.layout(record).members:
            inner = self._types.resolve(member.type)
            if not member.name and isinstance(inner, c_types.Record):
                self._fill(laid, inner, start + member.offset)
            elif member.bits is None:
                laid.fields[member.name], laid.starts[member.name] = (
                    self._convert(member.type),
                    start + member.offset,
                )

    def _build(self, kind: CType, name: str) -> Any:
        match kind:
            case c_types.Pointer(inner):
                made = sim_type.SimTypePointer(self._convert(inner))
            case c_types.Array(inner, count):
                made = sim_type.SimTypeArray(self._convert(inner), count)
            case c_types.Record():
                made = Laid("struct { … }", self._types.size(kind), self._arch)
                self._fill(made, kind, 0)
            case c_types.Enumeration(members):
                size = 8 * self._types.size(kind)
                values = {member: value % (1 << size) for member, value in members}
                made = sim_type.SimTypeEnum(values, sim_type.SimTypeNum(size, True), name=name or "int")
            case c_types.Named(base) if size := self._types.scalar_size(base) or 0:
                made = self._scalar(kind, size, wide=name in ("wchar_t", "WCHAR", "char16_t"))
            case _:
                made = sim_type.SimTypeBottom(label="void")
        return made.with_arch(self._arch)

    def _scalar(self, kind: c_types.Named, size: int, *, wide: bool) -> Any:
        if kind.name in ("float", "double", "long double") and size <= 8:
            return sim_type.SimTypeFloat() if size == 4 else sim_type.SimTypeDouble()
        if wide and size == 2:
            return sim_type.SimTypeWideChar()
        return sim_type.SimTypeNum(8 * size, self._types.is_signed(kind))


def for_angr(kind: Any) -> Any:
    """angr only has to know how wide an argument is. The printer shows what the user wrote."""
    if isinstance(kind, sim_type.SimTypePointer) and _is_given(kind):
        return sim_type.SimTypePointer(sim_type.SimTypeBottom(label="void"))
    return (
        sim_type.SimTypeNum(kind.size, True)
        if isinstance(kind, sim_type.SimTypeEnum) and _is_given(kind)
        else kind
    )


def _is_given(kind: Any) -> bool:
    while not isinstance(kind, Laid) and not hasattr(kind, "spelling"):
        if (kind := getattr(kind, "pts_to", None) or getattr(kind, "elem_type", None)) is None:
            return False
    return True
