"""Sizes and offsets, by the rules of a program's platform."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from binloupe.arch import PROCESSORS
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import ByteOrder, Header
from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature
from binloupe.types.spellings import BUILT_IN, POINTER_SIZED, SCALAR_SIZES

_DEEPEST = 100


class Member(NamedTuple):
    name: str
    type: CType
    offset: int
    size: int
    bits: int | None = None
    bit_offset: int = 0

    def shift(self, order: ByteOrder) -> int:
        """How far a bit field lies above the low end of its bytes, when those are read as one number."""
        return (
            8 * self.size - self.bit_offset - self.bits if self.bits and order == "big" else self.bit_offset
        )


class Layout(NamedTuple):
    size: int
    alignment: int
    members: tuple[Member, ...] = ()


def _round_up(value: int, step: int) -> int:
    return value + -value % step


def enum_size(values: list[int]) -> int:
    """The fewest bytes that hold them all."""
    signed = min(values, default=0) < 0
    bits = max(((value if value >= 0 else ~value).bit_length() + signed for value in values), default=0)
    return next((size for size in (1, 2, 4) if bits <= 8 * size), 8)


def mentions(kind: CType, *, pointed_to: bool = True) -> Iterator[Named]:
    """The names that stand in a type's own text."""
    parts: list[CType] = []
    match kind:
        case Named():
            yield kind
        case Pointer(inner) if pointed_to:
            parts = [inner]
        case Array(inner):
            parts = [inner]
        case Signature(returns, fields):
            parts = [returns, *(field.type for field in fields)]
        case Record(fields):
            parts = [field.type for field in fields]
    for part in parts:
        yield from mentions(part, pointed_to=pointed_to)


def renamed(kind: CType, rename: Callable[[Named], CType]) -> CType:
    """The type with something else for each name in its own text."""

    def fields(each: tuple[Field, ...]) -> tuple[Field, ...]:
        return tuple(replace(field, type=renamed(field.type, rename)) for field in each)

    match kind:
        case Named():
            return rename(kind)
        case Pointer(inner):
            return replace(kind, to=renamed(inner, rename))
        case Array(inner):
            return replace(kind, of=renamed(inner, rename))
        case Signature(returns, parameters):
            return replace(kind, returns=renamed(returns, rename), parameters=fields(parameters))
        case Record(members):
            return replace(kind, members=fields(members))
    return kind


class Types:
    """A set of definitions on one platform. Tags and typedefs share one space of names, as in IDA."""

    def __init__(self, header: Header, definitions: Mapping[str, CType]) -> None:
        self.definitions = definitions
        self.pointer_size = header.arch.pointer_size
        self._windows = header.os == "windows"
        self._layouts: dict[int, tuple[Record, Layout]] = {}
        model, system = PROCESSORS[header.arch].data_model, header.os
        self._padding_aligns = model.padding_aligns.get(system, model.padding_aligns[""])
        self._widest_vector = model.widest_vector.get(system, model.widest_vector[""])
        self._wide_alignment = model.wide_alignment.get(system, model.wide_alignment[""])
        self.usual_alignment = min(self._widest_vector, 16)
        """What `aligned` asks for when it has no number."""
        self._sizes = {
            **SCALAR_SIZES,
            **dict.fromkeys(POINTER_SIZED, self.pointer_size),
            "long": 4 if self._windows else self.pointer_size,
            "wchar_t": 2 if self._windows else 4,
            "long double": model.long_double.get(system, model.long_double[""]),
        }

    def scalar_size(self, name: str) -> int | None:
        return self._sizes.get(name.removeprefix("unsigned ").removeprefix("signed "))

    def is_signed(self, kind: Named) -> bool:
        return not kind.name.startswith(("unsigned", "size_t", "wchar_t", "_Bool"))

    def resolve(self, kind: CType) -> CType:
        """What a name stands for in the end. A scalar, or a tag with no definition, stays a name."""
        for _ in range(_DEEPEST):
            if not isinstance(kind, Named) or (meaning := self._meaning(kind)) is None:
                return kind
            kind = meaning
        raise BinloupeError(Code.BAD_DECLARATION, "A typedef is defined in terms of itself.")

    def _meaning(self, kind: Named) -> CType | None:
        meaning = self.definitions.get(kind.name) or BUILT_IN.get(kind.name)
        return None if isinstance(meaning, Named) and meaning.name == kind.name else meaning

    def size(self, kind: CType) -> int:
        return self.layout(kind).size

    def layout(self, kind: CType, depth: int = 0) -> Layout:
        if depth > _DEEPEST:
            raise BinloupeError(Code.BAD_DECLARATION, "A type contains itself.", "Use a pointer.")
        resolved = self.resolve(kind)
        plain = self._plain(resolved, depth)
        while kind is not resolved and isinstance(kind, Named) and not kind.align:
            kind = self._meaning(kind) or resolved
        return plain._replace(alignment=kind.align) if kind.align and not isinstance(kind, Record) else plain

    def _plain(self, resolved: CType, depth: int) -> Layout:
        match resolved:
            case Pointer():
                return Layout(self.pointer_size, self.pointer_size)
            case Array(element, count, vector):
                inner = self.layout(element, depth + 1)
                size = inner.size * count
                return Layout(size, min(size, self._widest_vector) if vector else inner.alignment)
            case Enumeration(members, size):
                if size:
                    return self._scalar(size)
                size = 4 if all(-(1 << 31) <= value < 1 << 32 for _, value in members) else 8
                return Layout(size, size)
            case Record():
                if id(resolved) not in self._layouts:
                    self._layouts[id(resolved)] = resolved, self._record(resolved, depth)
                return self._layouts[id(resolved)][1]
            case Named(name):
                if not (size := self.scalar_size(name) or 0):
                    hint = "Declare it first, or use a pointer to it."
                    raise BinloupeError(Code.BAD_DECLARATION, f"The size of {name} is not known.", hint)
                return self._scalar(size)
        raise BinloupeError(Code.BAD_DECLARATION, "A function has no size.", "Use a pointer to it.")

    def _scalar(self, size: int) -> Layout:
        return Layout(size, (size in (8, 12) and self._wide_alignment) or size)

    def _record(self, record: Record, depth: int) -> Layout:
        if record.size is not None:
            given = (Member(field.name, field.type, field.offset or 0, 0) for field in record.members)
            return Layout(record.size, 1, tuple(given))
        members = []
        end = widest = 0  # Both in bits.
        unit = (0, 0)  # The start and the size of the storage that bit fields are filling.
        alignment = record.align or 1
        for field in record.members:
            size, natural, _ = self.layout(field.type, depth + 1)
            step = max(1 if field.packed else natural, field.align)
            step = min(step, record.pack or step)
            if record.union:
                end, unit = 0, (0, 0)
            if field.by_abi and field.bits == 0:
                # Packing has no say in System V. Microsoft's compilers heed it only after a bit field.
                step = natural if not self._windows else step if unit[1] else 1
            packed = bool(record.pack) or field.packed
            start, unit = self._place(field, size * 8, step * 8, end, unit, packed=packed)
            end = start + (size * 8 if field.bits is None else field.bits)
            widest = max(widest, end, sum(unit))
            padding_aligns = (self._windows and field.bits) or (field.by_abi and self._padding_aligns)
            if field.bits is None or field.name or padding_aligns:
                # For a bit field, gcc lets the pragma overrule the attribute.
                by_pragma = min(natural, record.pack) if field.bits and not self._windows else 0
                alignment = max(alignment, step, by_pragma)
            offset = (unit[0] if unit[1] else start - start % (step * 8)) // 8
            if field.bits is None or field.name:
                members.append(Member(field.name, field.type, offset, size, field.bits, start - offset * 8))
        return Layout(_round_up(_round_up(widest, 8) // 8, alignment), alignment, tuple(members))

    def _place(
        self, field: Field, size: int, step: int, end: int, unit: tuple[int, int], *, packed: bool
    ) -> tuple[int, tuple[int, int]]:
        """The first bit of a member. Microsoft's compilers share storage only among bit fields of one size."""
        if field.bits and field.bits > size:
            raise BinloupeError(Code.BAD_DECLARATION, f"The bit field {field.name} is wider than its type.")
        fresh = _round_up(max(end, sum(unit)), step)
        if not field.bits:
            return fresh, (0, 0)
        if not self._windows:
            end = _round_up(end, 8 * field.align or 1)
            return (end if packed or end % step + field.bits <= size else fresh), (0, 0)
        if unit[1] == size and end + field.bits <= sum(unit):
            return end, unit
        return fresh, (fresh, size)

    def path(self, kind: CType, offset: int) -> str:
        """How C names the byte at an offset: `.owner[2]`, with `+0x1` for what is left over."""
        steps = ""
        while True:
            resolved = self.resolve(kind)
            if isinstance(resolved, Array) and (size := self.size(resolved.of)):
                steps += f"[{offset // size}]"
                kind, offset = resolved.of, offset % size
                continue
            members = self.layout(resolved).members if isinstance(resolved, Record) else ()
            member = next((m for m in members if m.offset <= offset < m.offset + m.size), None)
            if member is None:
                return steps + (f"+{offset:#x}" if offset else "")
            steps += f".{member.name}" if member.name else ""
            kind, offset = member.type, offset - member.offset

    def leaves(self, kind: CType, name: str = "", offset: int = 0) -> Iterator[Member]:
        """Every scalar, pointer and character array in a type, named by its path."""
        resolved = self.resolve(kind)
        if isinstance(resolved, Record):
            for member in self.layout(resolved).members:
                path = f"{name}.{member.name}" if member.name else name
                if member.bits:
                    yield member._replace(name=path, offset=offset + member.offset)
                else:
                    yield from self.leaves(member.type, path, offset + member.offset)
        elif isinstance(resolved, Array) and not self._is_character(resolved.of):
            size = self.size(resolved.of)
            for position in range(resolved.count if size else 0):
                yield from self.leaves(resolved.of, f"{name}[{position}]", offset + position * size)
        else:
            yield Member(name, kind, offset, self.size(kind))

    def _is_character(self, kind: CType) -> bool:
        names = {named.name for named in (kind, self.resolve(kind)) if isinstance(named, Named)}
        return not names.isdisjoint({"char", "wchar_t", "WCHAR", "char16_t"})

    def needed_by(self, kinds: list[CType]) -> dict[str, CType]:
        """The definitions behind some types, by name."""
        found: dict[str, CType] = {}
        waiting = [name.name for kind in kinds for name in mentions(kind)]
        while waiting:
            name = waiting.pop()
            if name in self.definitions and name not in found:
                found[name] = self.definitions[name]
                waiting += [inner.name for inner in mentions(found[name])]
        return {name: found[name] for name in sorted(found)}
