"""DWARF's types as C's."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

from binloupe.formats.debug.definitions import INTEGERS, Definitions, enumerator, identifier
from binloupe.formats.debug.dwarf.codes import KEYWORDS, At, Tag
from binloupe.formats.debug.dwarf.entries import Entry, Info, leb
from binloupe.formats.debug.records import NoCType
from binloupe.model.image import Header
from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature
from binloupe.types.layout import Types

_QUALIFIERS = (Tag.CONST_TYPE, Tag.VOLATILE_TYPE, Tag.RESTRICT_TYPE, Tag.ATOMIC_TYPE)
_POINTERS = (Tag.POINTER_TYPE, Tag.REFERENCE_TYPE, Tag.RVALUE_REFERENCE_TYPE, Tag.UNSPECIFIED_TYPE)
_BOOLEAN, _FLOAT, _SIGNED, _UNSIGNED = 2, 4, (5, 6), (7, 8, 0x10)
_BY_REFERENCE, _BY_VALUE, _DEFAULTED_IN_CLASS = 4, 5, 1
_PLUS_CONSTANT = b"\x23"
_LARGEST_IN_REGISTERS = 16
_LARGEST = 1 << 40
_VOID = Named("void")


def parameters(function: Entry) -> Iterator[Entry]:
    """With the mark of a variadic function, if it is one."""
    for child in function.children():
        if child.tag == Tag.GNU_FORMAL_PARAMETER_PACK:
            yield from parameters(child)
        elif child.tag in (Tag.FORMAL_PARAMETER, Tag.UNSPECIFIED_PARAMETERS):
            yield child


class TypeReader:
    def __init__(self, info: Info, header: Header, completions: Mapping[int, int]) -> None:
        self.definitions = Definitions()
        self._scalars = Types(header, {})
        self._info, self._completions = info, completions
        self._read: dict[int, CType] = {}
        self._indirect: dict[int, bool] = {}

    def of(self, entry: Entry) -> CType:
        """The type of a variable or a member, or what a function returns."""
        holder = entry.holder(At.TYPE)
        return self._type(holder.linked(At.TYPE)) if holder else _VOID

    def named(self, entry: Entry) -> CType:
        """The type that an entry itself describes."""
        return self._type(entry)

    def signature(self, function: Entry, listed: list[Entry]) -> Signature:
        fields = []
        for entry in listed:
            if entry.tag == Tag.FORMAL_PARAMETER:
                kind = Pointer(self.of(entry)) if self._is_indirect(entry) else self.of(entry)
                fields.append(Field(identifier(entry.name()), kind))
        result = self._record_of(function)
        if result and result.number(At.BYTE_SIZE) <= _LARGEST_IN_REGISTERS and self._is_indirect(function):
            # It is returned through a pointer, where C would use registers.
            raise NoCType
        return Signature(self.of(function), tuple(fields), 0 < len(fields) < len(listed))

    def _type(self, entry: Entry) -> CType:
        if entry.key not in self._read:
            self._read[entry.key] = self._convert(entry)
        return self._read[entry.key]

    def _convert(self, entry: Entry) -> CType:
        tag = entry.tag
        if tag in _QUALIFIERS:
            return self.of(entry)
        if tag in _POINTERS:
            with suppress(NoCType):
                return Pointer(self.of(entry))
            return Pointer(_VOID)
        if tag == Tag.SUBROUTINE_TYPE:
            return self.signature(entry, list(parameters(entry)))
        if tag == Tag.ARRAY_TYPE:
            kind = self.of(entry)
            for bounds in reversed(list(entry.children())):
                count = bounds.number(At.UPPER_BOUND) + 1 if bounds.is_constant(At.UPPER_BOUND) else 0
                count = bounds.number(At.COUNT) if bounds.is_constant(At.COUNT) else count
                kind = Array(kind, count if 0 <= count < 1 << 31 else 0)
            return kind
        if tag == Tag.TYPEDEF:
            return self._typedef(entry)
        if tag in KEYWORDS or tag == Tag.ENUMERATION_TYPE:
            return self._tagged(entry, "")
        if tag == Tag.BASE_TYPE:
            return self._scalar(entry)
        raise NoCType

    def _scalar(self, entry: Entry) -> Named:
        name, size, encoding = entry.text(At.NAME), entry.number(At.BYTE_SIZE), entry.number(At.ENCODING)
        if encoding == _FLOAT:
            choices = ["float", "double", *["long double"] * (name == "long double")]
        elif encoding == _BOOLEAN or encoding in _SIGNED or encoding in _UNSIGNED:
            sign = "" if encoding in _SIGNED or name == "char" else "unsigned "
            choices = ["_Bool"] * (encoding == _BOOLEAN) + ["wchar_t"] * (name == "wchar_t")
            choices += [f"{sign}long"] * (name.split().count("long") == 1)
            choices += [sign + word for word in INTEGERS.values()]
        else:
            raise NoCType
        for choice in choices:
            if self._scalars.scalar_size(choice) == size:
                return Named(choice)
        raise NoCType

    def _typedef(self, entry: Entry) -> CType:
        name = entry.text(At.NAME)
        target = entry.linked(At.TYPE) if At.TYPE in entry else None
        if target and (target.tag in KEYWORDS or target.tag == Tag.ENUMERATION_TYPE) and not target.name():
            return self._tagged(target, name)
        kind = self.of(entry)
        if not name or (isinstance(kind, Named) and kind.name == identifier(name)):
            return kind
        return self.definitions.add((name, kind), name, "", lambda: kind)

    def _completed(self, entry: Entry) -> Entry:
        if At.SIGNATURE in entry:
            return entry.linked(At.SIGNATURE)
        key = self._completions.get(entry.key)
        return entry if key is None else self._info.entry(key)

    def _tagged(self, entry: Entry, alias: str) -> CType:
        entry = self._completed(entry)
        name, size = entry.name() or alias, entry.number(At.BYTE_SIZE)
        is_enum = entry.tag == Tag.ENUMERATION_TYPE
        if (is_enum and size not in (1, 2, 4, 8)) or not 0 <= size < _LARGEST:
            raise NoCType
        # Each unit describes the types of its headers again.
        inside = (child for child in entry.children() if child.tag in (Tag.MEMBER, Tag.ENUMERATOR))
        key = (name or entry.key, size, *(child.text(At.NAME) for child in islice(inside, 8)))
        build = partial(self._enumeration if is_enum else self._record, entry)
        keyword = KEYWORDS.get(entry.tag, "enum")
        return self.definitions.add(key, name, keyword, build if At.BYTE_SIZE in entry else None)

    def _enumeration(self, entry: Entry) -> CType:
        listed = (child for child in entry.children() if child.tag == Tag.ENUMERATOR and child.text(At.NAME))
        members = tuple(enumerator(child.text(At.NAME), child.number(At.CONST_VALUE)) for child in listed)
        size = entry.number(At.BYTE_SIZE)
        return Enumeration(members, 0 if size == 4 else size)

    def _record(self, entry: Entry) -> CType:
        members, size = [], entry.number(At.BYTE_SIZE)
        for child in _data_members(entry):
            offset = child.values.get(At.DATA_MEMBER_LOCATION, 0)
            if isinstance(offset, bytes):
                # Anything else finds a virtual base, whose place differs from object to object.
                offset = leb(offset, 1)[0] if offset.startswith(_PLUS_CONSTANT) else -1
            if 0 <= offset <= size and At.BIT_SIZE not in child:
                with suppress(NoCType):
                    members.append(Field(identifier(child.text(At.NAME)), self.of(child), offset=offset))
        return Record(tuple(members), entry.tag == Tag.UNION_TYPE, size=size)

    def _record_of(self, entry: Entry, through: tuple[int, ...] = ()) -> Entry | None:
        """The class that something's type comes down to."""
        holder = entry.holder(At.TYPE)
        if holder is None:
            return None
        kind = holder.linked(At.TYPE)
        if kind.tag in (*_QUALIFIERS, Tag.TYPEDEF, Tag.ARRAY_TYPE, *through):
            return self._record_of(kind, through)
        return self._completed(kind) if kind.tag in KEYWORDS else None

    def _is_indirect(self, entry: Entry) -> bool:
        """Whether its type is a class that C++ passes by its address, because copying it takes code."""
        if (record := self._record_of(entry)) is None:
            return False
        if (said := record.number(At.CALLING_CONVENTION)) in (_BY_REFERENCE, _BY_VALUE):
            return said == _BY_REFERENCE
        if record.key not in self._indirect:
            self._indirect[record.key] = any(
                self._is_special(record, child) for child in record.children()
            ) or any(map(self._is_indirect, _data_members(record)))
        return self._indirect[record.key]

    def _is_special(self, record: Entry, member: Entry) -> bool:
        """Anything virtual, or a destructor or a copying constructor that the source spells out."""
        if member.number(At.VIRTUALITY):
            return True
        is_trivial = At.ARTIFICIAL in member or member.number(At.DEFAULTED) == _DEFAULTED_IN_CLASS
        if member.tag != Tag.SUBPROGRAM or is_trivial:
            return False
        name = member.text(At.NAME)
        if name != record.name().partition("<")[0]:
            return name.startswith("~")
        given = [each for each in parameters(member) if At.ARTIFICIAL not in each]
        source = self._record_of(given[0], (Tag.REFERENCE_TYPE, Tag.RVALUE_REFERENCE_TYPE)) if given else None
        return len(given) == 1 and source is not None and source.key == record.key


def _data_members(record: Entry) -> Iterator[Entry]:
    kinds = (Tag.MEMBER, Tag.INHERITANCE)
    return (child for child in record.children() if child.tag in kinds and At.DECLARATION not in child)
