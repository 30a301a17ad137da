"""From what clang parsed to binloupe's types. Each struct must come out as clang laid it out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from clang.cindex import Cursor, CursorKind, LinkageKind, TranslationUnit, Type, TypeKind, conf
from msgspec.structs import replace

from binloupe.model.errors import BinloupeError
from binloupe.model.image import Arch, Header
from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature
from binloupe.types.layout import Types
from binloupe.types.spellings import BUILT_IN, KEYWORDS
from scripts.type_libraries.targets import HEADERS

_SCALARS = {
    "VOID": "void", "BOOL": "_Bool", "CHAR_S": "char", "CHAR_U": "char", "SCHAR": "signed char",
    "UCHAR": "unsigned char", "SHORT": "short", "USHORT": "unsigned short", "INT": "int", "UINT": "unsigned int",
    "LONG": "long", "ULONG": "unsigned long", "LONGLONG": "long long", "ULONGLONG": "unsigned long long",
    "INT128": "__int128", "UINT128": "unsigned __int128", "FLOAT": "float", "DOUBLE": "double",
    "LONGDOUBLE": "long double",
}  # fmt: skip
_TAGS = {CursorKind.STRUCT_DECL: "struct", CursorKind.UNION_DECL: "union", CursorKind.ENUM_DECL: "enum"}
_CONVENTIONS = {1: "cdecl", 2: "stdcall", 3: "fastcall", 4: "thiscall", 6: "aapcs"}
_FUNCTIONS = (TypeKind.FUNCTIONPROTO, TypeKind.FUNCTIONNOPROTO)
_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY, TypeKind.VARIABLEARRAY)
_DERIVED = (TypeKind.POINTER, TypeKind.BLOCKPOINTER, TypeKind.RECORD, TypeKind.ENUM, TypeKind.VECTOR)
_DERIVED += (*_FUNCTIONS, *_ARRAYS)
_VA_LIST = re.compile(r"\w*va_list")
_FUNCTION_ATTRIBUTES = re.compile(r"(?: __attribute__\(\([\w (\")]+\)\))*$")
_VOID_POINTER = Pointer(Named("void"))


class Unsupported(Exception):
    """A type that binloupe cannot describe, such as a complex number. What needs it is left out."""


@dataclass
class Declarations:
    types: dict[str, CType] = field(default_factory=dict)
    spellings: dict[str, CType] = field(default_factory=dict)
    functions: dict[str, Signature] = field(default_factory=dict)
    variables: dict[str, CType] = field(default_factory=dict)
    redirected: dict[str, Signature] = field(default_factory=dict)
    """Functions that the header sends to another symbol, by their name in C."""
    left_out: list[str] = field(default_factory=list)


def read(parsed: TranslationUnit, header: Header) -> Declarations:
    return _Reader(parsed, header).everything()


def parameter_name(name: str) -> str:
    name = name.lstrip("_")
    return "" if not name[:1].isalpha() else f"{name}_" if name in KEYWORDS else name


def _has(cursor: Cursor, attribute: CursorKind) -> bool:
    return any(child.kind == attribute for child in cursor.get_children())


def _bare(kind: Type) -> Type:
    return kind.get_named_type() if kind.kind == TypeKind.ELABORATED else kind


def _tag(cursor: Cursor) -> str:
    """Empty if it has none."""
    spelled = re.fullmatch(r"(?:struct|union|enum) (\w+)", cursor.type.spelling)
    return spelled[1] if spelled else ""


def _is_transparent_union(kind: Type) -> bool:
    """clang does not show the attribute. These headers pass no other union of pointers by value."""
    is_union = kind.kind == TypeKind.RECORD and kind.get_declaration().kind == CursorKind.UNION_DECL
    return is_union and all(each.type.get_canonical().kind == TypeKind.POINTER for each in kind.get_fields())


class _Reader(Mapping[str, CType]):
    """As a mapping it converts each type when it is first needed, so that `Types` can check it at once."""

    def __init__(self, parsed: TranslationUnit, header: Header) -> None:
        self._header = header
        self._types, self._built_in = Types(header, self), Types(header, {})
        self._found = Declarations()
        self._typedefs: dict[str, Cursor] = {}
        self._tags: dict[str, Cursor] = {}
        self._symbols: list[Cursor] = []
        self._converted: dict[str, CType | None] = {}
        self._usual: dict[str, str] = {}
        for cursor in parsed.cursor.get_children():
            self._note(cursor)
        for name, cursor in self._typedefs.items():
            self._note_usual_name(name, cursor)

    def _note(self, cursor: Cursor) -> None:
        if cursor.kind == CursorKind.TYPEDEF_DECL:
            self._typedefs.setdefault(cursor.spelling, cursor)
        elif cursor.kind in _TAGS and cursor.is_definition():
            if name := _tag(cursor):
                self._tags[name] = cursor
            for child in cursor.get_children() if cursor.kind != CursorKind.ENUM_DECL else ():
                self._note(child)
        elif cursor.kind in (CursorKind.FUNCTION_DECL, CursorKind.VAR_DECL):
            self._symbols += [cursor] * (cursor.linkage == LinkageKind.EXTERNAL)

    def _note_usual_name(self, name: str, cursor: Cursor) -> None:
        """People write `FILE` for `struct _IO_FILE`, `off_t` for `__off_t`, and `BOOL` for MinGW's `WINBOOL`."""
        meant = _bare(cursor.underlying_typedef_type)
        if (
            meant.kind in (TypeKind.RECORD, TypeKind.ENUM)
            and not cursor.type.get_canonical().is_const_qualified()
        ):
            tag = _tag(meant.get_declaration())
            if tag.startswith(("_", "tag")) and not name.startswith("_") and tag not in self._typedefs:
                self._usual.setdefault(tag, name)
        plain = self._typedefs.get(re.sub(r"^__(?:darwin_)?|^WIN(?=BOOL$)", "", name), cursor)
        if plain.spelling != name and plain.type.get_canonical() == cursor.type.get_canonical():
            self._usual[name] = "" if self._clashes(plain.spelling) else plain.spelling

    def _clashes(self, name: str) -> bool:
        """Whether `Types` gives the name another size. Users have stored types that rely on that size."""
        size = self._typedefs[name].type.get_size()
        return name in BUILT_IN and name != "VOID" and size != self._built_in.size(Named(name))

    def everything(self) -> Declarations:
        found = self._found
        for name in self:
            if name in self._typedefs and self._clashes(name):
                found.spellings[name] = self._type(self._typedefs[name].underlying_typedef_type)
            elif (kind := self.get(name)) is not None:
                found.types[name] = kind
        for cursor in self._symbols:
            try:
                self._symbol(cursor)
            except (Unsupported, BinloupeError):
                found.left_out.append(cursor.spelling)
        # The compiler's own, such as `__va_list_tag`, are met only on the way.
        while more := {
            name: kind
            for name in [*self, *self._converted]
            if name not in found.types and (kind := self.get(name)) is not None
        }:
            found.types |= more
        return found

    def _symbol(self, cursor: Cursor) -> None:
        labels = [
            child.spelling for child in cursor.get_children() if child.kind == CursorKind.ASM_LABEL_ATTR
        ]
        underscored = self._header.os == "macos" or (self._header.os, self._header.arch) == (
            "windows",
            Arch.X86,
        )
        symbol = labels[0].removeprefix("_" * underscored) if labels else cursor.spelling
        if cursor.kind == CursorKind.VAR_DECL:
            self._found.variables[symbol] = self._type(cursor.type, cursor)
            return
        signature = self._types.resolve(self._type(cursor.type, cursor))
        assert isinstance(signature, Signature)
        for passed in (signature.returns, *(each.type for each in signature.parameters)):
            if self._types.resolve(passed) != Named("void"):
                self._types.size(passed)
        if any(child.spelling == "value_in_regs" for child in cursor.get_children()):
            signature = replace(signature, convention="value_in_regs")
        is_ours = str(cursor.location.file).startswith(str(HEADERS))
        if symbol != cursor.spelling and not cursor.spelling.startswith("__") and not is_ours:
            self._found.redirected.setdefault(cursor.spelling, signature)
        earlier = self._found.functions.get(symbol)
        # A declaration under the symbol's own name is the better one. Of two such, the later has all attributes.
        if earlier is None or symbol == cursor.spelling or is_ours:
            self._found.functions[symbol] = with_names(signature, earlier) if earlier else signature

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self._typedefs, *map(self._tag_name, self._tags.values())}))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> CType:
        if name not in self._converted:
            try:
                self._converted[name] = self._definition(name)
            except Unsupported:
                self._converted[name] = None
                self._found.left_out.append(name)
        if (kind := self._converted[name]) is None:
            raise KeyError(name)
        return kind

    def _tag_name(self, cursor: Cursor) -> str:
        """Tags and typedefs share one space, so a tag gives way to a typedef that means something else."""
        name = _tag(cursor)
        typedef = self._typedefs.get(name)
        return f"{name}_" if typedef and typedef.type.get_canonical() != cursor.type.get_canonical() else name

    def _definition(self, name: str) -> CType | None:
        tagged = self._tags.get(name) or self._tags.get(name.removesuffix("_"))
        if tagged and self._tag_name(tagged) == name:
            return self._body(tagged)
        cursor = self._typedefs.get(name)
        if cursor is None or self._built_in.scalar_size(name) or self._clashes(name):
            return None
        meant = cursor.underlying_typedef_type
        canonical = meant.get_canonical()
        if name in BUILT_IN and canonical.kind.name in _SCALARS and name not in ("WCHAR", "CHAR"):
            return None
        if (
            re.fullmatch(r"struct \w+__", canonical.get_pointee().spelling)
            and _bare(meant).kind == TypeKind.POINTER
        ):
            # A handle points to a dummy struct only so that the compiler can tell one from another.
            return _VOID_POINTER
        kind = self._type(meant, cursor, usual=False)
        if _has(cursor, CursorKind.ALIGNED_ATTR) and cursor.type.get_align() != meant.get_align():
            if isinstance(kind, Record):
                # The attribute is the typedef's, and so does not pad the struct.
                self._converted[f"{name}_"], kind = kind, Named(f"{name}_", "struct")
            kind = replace(kind, align=cursor.type.get_align())
        return kind

    def _type(self, kind: Type, named_by: Cursor | None = None, *, usual: bool = True) -> CType:
        """`named_by` is the declaration, whose children are the parameters of a function type in it."""
        const, kind = kind.is_const_qualified(), _bare(kind)
        if kind.kind.name in _SCALARS:
            return Named(_SCALARS[kind.kind.name], const=const)
        if kind.kind == TypeKind.POINTER:
            if kind.get_size() != self._types.pointer_size:
                return Named({4: "uint32_t", 8: "uint64_t"}[kind.get_size()])
            try:
                return Pointer(self._type(kind.get_pointee(), named_by))
            except Unsupported:
                return _VOID_POINTER
        if kind.kind == TypeKind.BLOCKPOINTER:
            return _VOID_POINTER
        if kind.kind in (*_ARRAYS, TypeKind.VECTOR):
            count = kind.element_count if kind.kind in (TypeKind.CONSTANTARRAY, TypeKind.VECTOR) else 0
            return Array(self._type(kind.element_type, named_by), count, kind.kind == TypeKind.VECTOR)
        if kind.kind in _FUNCTIONS:
            return self._signature(kind, named_by)
        if kind.kind == TypeKind.TYPEDEF:
            return self._typedef(kind.get_declaration(), const, usual)
        if kind.kind in (TypeKind.RECORD, TypeKind.ENUM):
            cursor = kind.get_declaration()
            if not (tag := _tag(cursor)):
                # In `typedef struct {…} A, *B`, clang calls the struct `A`.
                owner = cursor.type.spelling
                is_body = owner not in self._typedefs or (named_by and named_by == self._typedefs[owner])
                return self._body(cursor) if is_body else Named(owner, const=const)
            if cursor.is_definition():
                self._tags.setdefault(tag, cursor)
            if usual and tag in self._usual:
                return Named(self._usual[tag], const=const)
            return Named(self._tag_name(cursor), _TAGS[cursor.kind], const)
        if kind.kind == TypeKind.UNEXPOSED and kind.get_canonical().kind != TypeKind.UNEXPOSED:
            return self._type(kind.get_canonical(), named_by)
        raise Unsupported

    def _typedef(self, cursor: Cursor, const: bool, usual: bool) -> CType:
        name = cursor.spelling
        self._typedefs.setdefault(name, cursor)
        if self._clashes(name):
            return self._type(cursor.underlying_typedef_type)
        canonical = cursor.type.get_canonical().kind
        if canonical.name not in _SCALARS and canonical not in _DERIVED:
            raise Unsupported
        return Named((usual and self._usual.get(name)) or name, const=const)

    def _signature(self, kind: Type, named_by: Cursor | None) -> Signature:
        attributes = _FUNCTION_ATTRIBUTES.search(kind.get_canonical().spelling)
        number = conf.lib.clang_getFunctionTypeCallingConv(kind)
        if attributes is None or "regparm" in attributes[0] or number not in _CONVENTIONS:
            raise Unsupported
        is_explicit = number != 1 or (self._header.os, self._header.arch) == ("windows", Arch.X86)
        has_list = kind.kind == TypeKind.FUNCTIONPROTO
        kinds = list(kind.argument_types()) if has_list else []
        cursors = (
            [each for each in named_by.get_children() if each.kind == CursorKind.PARM_DECL]
            if named_by
            else []
        )
        names = cursors[len(cursors) - len(kinds) :] if len(cursors) >= len(kinds) else [None] * len(kinds)
        return Signature(
            self._type(kind.get_result()),
            tuple(self._parameter(*each) for each in zip(kinds, names, strict=True)),
            has_list and kind.is_function_variadic(),
            _CONVENTIONS[number] * is_explicit,
            "noreturn" in attributes[0],
        )

    def _parameter(self, kind: Type, cursor: Cursor | None) -> Field:
        name = parameter_name(cursor.spelling) if cursor else ""
        # A function's own type loses typedefs when a builtin or an earlier declaration is merged into it.
        kind = cursor.type if cursor else kind
        canonical = kind.get_canonical()
        if _VA_LIST.fullmatch(kind.spelling):
            return Field(name, Named("va_list"))
        if canonical.kind in _FUNCTIONS:
            return Field(name, Pointer(self._type(kind, cursor)))
        if canonical.kind in _ARRAYS:
            while _bare(kind).kind == TypeKind.TYPEDEF:
                kind = _bare(kind).get_declaration().underlying_typedef_type
            return Field(name, Pointer(self._type(kind.element_type)))
        if _is_transparent_union(canonical):
            return Field(name, self._type(next(iter(canonical.get_fields())).type))
        return Field(name, self._type(kind, cursor))

    def _body(self, cursor: Cursor) -> CType:
        size = cursor.type.get_size()
        if cursor.kind == CursorKind.ENUM_DECL:
            members = (each for each in cursor.get_children() if each.kind == CursorKind.ENUM_CONSTANT_DECL)
            return Enumeration(
                tuple((each.spelling, each.enum_value) for each in members), size * (size != 4)
            )
        alignment = cursor.type.get_align()
        cursors = list(cursor.type.get_fields())
        members = tuple(self._member(each, alignment) for each in cursors)
        truth = [each.get_field_offsetof() for each, m in zip(cursors, members, strict=True) if not m.by_abi]
        asked = alignment * _has(cursor, CursorKind.ALIGNED_ATTR)
        # clang does not tell which `#pragma pack` was in force.
        for pack in (0, 8, 4, 2, 1):
            record = Record(members, cursor.kind == CursorKind.UNION_DECL, pack, align=asked)
            try:
                laid = self._types.layout(record)
            except BinloupeError:
                break
            if (size, alignment, truth) == (*laid[:2], [8 * m.offset + m.bit_offset for m in laid.members]):
                return record
        raise Unsupported

    def _member(self, cursor: Cursor, most: int) -> Field:
        name = cursor.spelling if cursor.spelling.isidentifier() else ""
        bits = cursor.get_bitfield_width() if cursor.is_bitfield() else None
        offset = cursor.get_field_offsetof() // 8
        return Field(
            name,
            self._type(cursor.type, cursor),
            bits,
            align=min(offset & -offset or most, most) * _has(cursor, CursorKind.ALIGNED_ATTR),
            packed=_has(cursor, CursorKind.PACKED_ATTR),
            by_abi=bits is not None and not name,
        )


def with_names(signature: Signature, other: Signature) -> Signature:
    """Unnamed parameters take the names that another declaration gives them."""
    if len(signature.parameters) != len(other.parameters):
        return signature
    taken = {each.name for each in signature.parameters}
    pairs = zip(signature.parameters, other.parameters, strict=True)
    named = (a if a.name or b.name in taken else replace(a, name=b.name) for a, b in pairs)
    return replace(signature, parameters=tuple(named))
