"""The types and members that tokens stand for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from binloupe.formats.dotnet.signatures import Blob, Generics
from binloupe.model.image import Symbol
from binloupe.model.managed import INTEGERS, KEYWORDS, Member, Type, primitive
from binloupe.model.text import safe_name

TYPE_REF, TYPE_DEF, FIELD, METHOD, MEMBER_REF, SIGNATURE, TYPE_SPEC, METHOD_SPEC = (
    1,
    2,
    4,
    6,
    10,
    0x11,
    0x1B,
    0x2B,
)
_STATIC, _SPECIAL_NAME, _OUT = 0x10, 0x800, 2
_ACCESS = (
    "private",
    "private",
    "private protected",
    "internal",
    "protected",
    "protected internal",
    "public",
    "",
)
_DEEPEST = 20
DAMAGE = (ValueError, LookupError, AttributeError, TypeError, RecursionError)
"""What reading damaged metadata raises."""


def token_of(index: Any) -> int:
    return int(index.table.number << 24 | index.row_index) if index and index.table else 0


class Metadata:
    def __init__(self, net: Any, base: int) -> None:
        self._net, self._base = net, base
        self._types: dict[int, Type] = {}
        self._members: dict[tuple[int, Generics], Member] = {}
        self._firsts: dict[tuple[str, str, bytes], int] = {}
        self._depth = 0
        self.owners: dict[int, int] = {}
        self._declared: dict[tuple[int, str, bytes], int] = {}
        for number, row in enumerate(self.rows("TypeDef"), 1):
            for each in (*row.MethodList, *row.FieldList):
                if each.row:
                    self.owners[token_of(each)] = owner = TYPE_DEF << 24 | number
                    self._declared[owner, str(each.row.Name), _blob(each.row.Signature)] = token_of(each)

    def rows(self, table: str) -> list[Any]:
        found = getattr(self._net.mdtables, table)
        return list(found.rows) if found else []

    def row(self, token: int) -> Any:
        if not token & 0xFFFFFF:
            raise IndexError("a token has no row")
        return self._net.mdtables.tables[token >> 24].rows[(token & 0xFFFFFF) - 1]

    def _row_addr(self, token: int) -> int:
        table = self._net.mdtables.tables[token >> 24]
        return int(self._base + table.rva + ((token & 0xFFFFFF) - 1) * table.row_size)

    def blob(self, given: Any, generics: Generics) -> Blob:
        return Blob(_blob(given), self.type, generics)

    # Types

    @cached_property
    def _enclosing(self) -> dict[int, int]:
        return {token_of(row.NestedClass): token_of(row.EnclosingClass) for row in self.rows("NestedClass")}

    @cached_property
    def _parameters(self) -> dict[int, tuple[Type, ...]]:
        found: dict[int, tuple[Type, ...]] = defaultdict(tuple)
        for row in sorted(self.rows("GenericParam"), key=lambda row: row.Number):
            found[token_of(row.Owner)] += (Type("parameter", str(row.Name)),)
        return dict(found)

    def generics(self, method: int) -> Generics:
        return Generics(
            self._parameters.get(self.owners.get(method, 0), ()), self._parameters.get(method, ())
        )

    def type(self, token: int, generics: Generics) -> Type:
        if token in self._types:
            return self._types[token]
        if self._depth > _DEEPEST:
            raise ValueError("a type is defined by itself")
        self._depth += 1
        try:
            if token >> 24 == TYPE_SPEC:
                return self.blob(self.row(token).Signature, generics).type()
            self._types[token] = self._named(token)
        finally:
            self._depth -= 1
        return self._types[token]

    def _named(self, token: int) -> Type:
        row = self.row(token)
        name, namespace = str(row.TypeName), str(row.TypeNamespace)
        if namespace == "System" and name in KEYWORDS:
            return primitive(KEYWORDS[name])
        scope = token_of(row.ResolutionScope) if token >> 24 == TYPE_REF else self._enclosing.get(token, 0)
        if scope >> 24 in (TYPE_REF, TYPE_DEF):
            outer = self.type(scope, Generics())
            name, namespace = f"{outer.name}/{name}", outer.namespace
        found = Type("class", name, (), namespace, self._row_addr(token))
        base: Any = (
            row.Extends.row if token >> 24 == TYPE_DEF and row.Extends and row.Extends.row_index else None
        )
        base_name = f"{base.TypeNamespace}.{base.TypeName}" if hasattr(base, "TypeName") else ""
        if base_name == "System.Enum":
            fields = (each.row for each in row.FieldList if each.row and not each.row.struct.Flags & _STATIC)
            kinds = (self.blob(field.Signature, Generics()).member().type.name for field in fields)
            return replace(found, kind="value", underlying=next((k for k in kinds if k in INTEGERS), "int"))
        return replace(found, kind="value") if base_name == "System.ValueType" and name != "Enum" else found

    # Members

    @cached_property
    def _initial_bytes(self) -> dict[int, int]:
        return {token_of(row.Field): self._base + row.Rva for row in self.rows("FieldRva")}

    @cached_property
    def _sizes(self) -> dict[int, int]:
        return {self._row_addr(token_of(row.Parent)): row.ClassSize for row in self.rows("ClassLayout")}

    def member(self, token: int, generics: Generics, arguments: tuple[Type, ...] = ()) -> Member:
        key = token, Generics() if token >> 24 in (FIELD, METHOD) else generics
        if arguments:
            return self._member(token, generics, arguments)
        if key not in self._members:
            self._members[key] = self._member(token, generics, ())
        return self._members[key]

    def _member(self, token: int, generics: Generics, arguments: tuple[Type, ...]) -> Member:
        row = self.row(token)
        if token >> 24 == METHOD_SPEC:
            given = tuple(kind for kind, _ in self.blob(row.Instantiation, generics).types())
            return self.member(token_of(row.Method), generics, given)
        own, name = token, str(row.Name)
        if token >> 24 == MEMBER_REF:
            parent = token_of(row.Class)
            parent = self.owners.get(parent, parent)
            is_type = parent >> 24 in (TYPE_REF, TYPE_DEF, TYPE_SPEC)
            owner = self.type(parent, generics) if is_type else Type("class", "<Module>")
            own = self._declared.get((self._definitions.get(owner.addr, 0), name, _blob(row.Signature)), 0)
        else:
            owner = self.type(self.owners[token], Generics())
            owner = replace(owner, arguments=self._parameters.get(self.owners[token], ()))
        arguments = arguments or (self._parameters.get(token, ()) if token >> 24 == METHOD else ())
        of_type = () if owner.kind == "array" else owner.arguments
        kind, parameters, is_static = self.blob(row.Signature, Generics(of_type, arguments)).member()
        if not own:
            addr = self._firsts.setdefault(
                (owner.full_name, name, _blob(row.Signature)), self._row_addr(token)
            )
            return Member(owner, name, kind, parameters, is_static, addr, arguments)
        row, is_hidden = self.row(own), (self.owners.get(own), name) in self._hidden
        if parameters is None:
            addr, is_static = self._initial_bytes.get(own, 0), bool(row.struct.Flags & _STATIC)
            size = bool(addr) * (self._sizes.get(kind.addr) or INTEGERS.get(kind.name, (0, 0))[0] // 8)
            addr = addr or self._row_addr(own)
            return Member(owner, name, kind, None, is_static, addr, outs=(), size=size, is_hidden=is_hidden)
        outs = tuple(p.row.Sequence - 1 for p in row.ParamList if p.row and p.row.struct.Flags & 3 == _OUT)
        addr, is_special = (
            self._base + row.Rva if row.Rva else self._row_addr(own),
            bool(row.struct.Flags & _SPECIAL_NAME),
        )
        return Member(
            owner, name, kind, parameters, is_static, addr, arguments, outs, is_special, 0, is_hidden
        )

    @cached_property
    def _hidden(self) -> set[tuple[int, str]]:
        """Each type's token, with each name that a type below it declares without overriding."""
        found = set()
        for (owner, name, _), token in self._declared.items():
            is_override = token >> 24 == METHOD and self.row(token).struct.Flags & 0x140 == 0x40
            for _step in () if is_override else range(_DEEPEST):
                if (owner := token_of(self.row(owner).Extends)) >> 24 != TYPE_DEF or not owner & 0xFFFFFF:
                    break
                found.add((owner, name))
        return found

    @cached_property
    def _definitions(self) -> dict[int, int]:
        """By the address of its row."""
        tokens = (TYPE_DEF << 24 | number for number in range(1, len(self.rows("TypeDef")) + 1))
        return {self._row_addr(token): token for token in tokens}

    def modifiers(self, method: int) -> str:
        flags = self.row(method).struct.Flags
        virtual = (
            "" if not flags & 0x40 or flags & 0x120 == 0x120 else "virtual" if flags & 0x100 else "override"
        )
        return " ".join(filter(None, (_ACCESS[flags & 7], "static" * bool(flags & _STATIC), virtual)))

    # Names

    def symbols(self) -> Iterator[Symbol]:
        """An overload has its parameters in its name, and also answers to the name without them."""
        members: dict[int, Member] = {}
        references = (MEMBER_REF << 24 | number for number in range(1, len(self.rows("MemberRef")) + 1))
        for token in (*self.owners, *references):
            with suppress(*DAMAGE):
                member = self.member(token, Generics())
                members.setdefault(member.addr, member)
        names = {addr: f"{_owner_name(member.owner)}::{member.name}" for addr, member in members.items()}
        counts = Counter(names.values())
        for addr, member in members.items():
            name = names[addr] + str(member).removeprefix(member.name) * (counts[names[addr]] > 1)
            is_code = (
                member.parameters is not None and member.outs is not None and addr not in self._method_rows
            )
            yield Symbol(
                addr, safe_name(name), safe_name(names[addr]), "function" if is_code else "data", member.size
            )
        for row in self.rows("ImplMap"):
            with suppress(*DAMAGE):
                name = safe_name(str(row.ImportName))
                yield Symbol(self.member(token_of(row.MemberForwarded), Generics()).addr, name, name, "label")
        for table, kind in (("TypeDef", TYPE_DEF), ("TypeRef", TYPE_REF)):
            for number in range(1, len(self.rows(table)) + 1):
                with suppress(*DAMAGE):
                    if (found := self.type(kind << 24 | number, Generics())).addr:
                        yield Symbol(
                            found.addr, safe_name(found.full_name), safe_name(found.full_name), "data"
                        )

    @cached_property
    def _method_rows(self) -> range:
        count = len(self.rows("MethodDef"))
        return (
            range(self._row_addr(METHOD << 24 | 1), self._row_addr(METHOD << 24 | count) + 1)
            if count
            else range(0)
        )


def _owner_name(owner: Type) -> str:
    if owner.kind == "primitive":
        return f"System.{next((name for name, word in KEYWORDS.items() if word == owner.name), owner.name)}"
    return owner.full_name if owner.name else str(owner)


def _blob(given: Any) -> bytes:
    return bytes(given.value_bytes()) if hasattr(given, "value_bytes") else bytes(given or b"")
