"""Types as C text."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

from msgspec.structs import replace

from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature
from binloupe.types.layout import enum_size, mentions

_MODES = {1: "QI", 2: "HI", 8: "DI"}


def declaration(kind: CType, name: str = "") -> str:
    """`char *name[4]`, or without a name `char *[4]`."""
    match kind:
        case Pointer(Signature(convention=convention) as inner) if convention and not _is_usercall(inner):
            return declaration(replace(inner, convention=""), f"(__{convention} *{name})")
        case Pointer(inner):
            binds = isinstance(inner, Signature) or (isinstance(inner, Array) and not inner.vector)
            return declaration(inner, f"(*{name})" if binds else f"*{name}")
        case Array(inner, count, vector=True):
            lane = declaration(inner)
            return f"{lane} __attribute__((vector_size({count} * sizeof({lane})))) {name}".strip()
        case Array(inner, count):
            return declaration(inner, f"{name}[{count or ''}]")
        case Signature(returns, parameters, variadic, convention, noreturn):
            listed = ", ".join([*map(_field, parameters), *["..."] * variadic]) or "void"
            if _is_usercall(kind):
                convention = {"": "usercall", "stdcall": "userpurge"}.get(convention, convention)
            marks = "__noreturn " * noreturn + (f"__{convention} " if convention else "")
            return declaration(returns, f"{marks}{name}{_at(kind.result_register)}({listed})")
        case Named(base, keyword, const):
            return " ".join(filter(None, ("const" * const, keyword, base, name)))
    return f"{_body(kind, '', ' ')} {name}".strip()


def _is_usercall(signature: Signature) -> bool:
    return bool(signature.result_register) or any(each.register for each in signature.parameters)


def _at(register: str) -> str:
    return f"@<{register}>" if register else ""


def _attributes(align: int, packed: bool = False, mode: str = "") -> str:
    listed = ["packed"] * packed + [f"aligned({align})"] * bool(align) + [f"mode({mode})"] * bool(mode)
    return f" __attribute__(({', '.join(listed)}))" if listed else ""


def _field(field: Field) -> str:
    width = "" if field.bits is None else f" : {field.bits}"
    text = declaration(field.type, field.name) + _at(field.register) + width
    if not field.name and field.bits is None and field.align:
        # After the brace of an anonymous member, an attribute would be its type's.
        return f"_Alignas({field.align}) {text}"
    return text + _attributes(field.align, field.packed and bool(field.name or width))


def packing_of(kind: CType) -> int | None:
    """That of the struct or union whose body stands in a type's text, if one does."""
    while isinstance(kind, Pointer | Array | Signature):
        kind = kind.to if isinstance(kind, Pointer) else kind.of if isinstance(kind, Array) else kind.returns
    return kind.pack if isinstance(kind, Record) else None


def _member(field: Field, pack: int) -> str:
    inner = packing_of(field.type)
    if inner is None or inner == pack:
        return f"{_field(field)};"
    return f'_Pragma("pack(push, {inner})") {_field(field)}; _Pragma("pack(pop)")'


def keyword_of(kind: CType) -> str:
    if isinstance(kind, Record):
        return "union" if kind.union else "struct"
    return "enum" if isinstance(kind, Enumeration) else "typedef"


def _body(kind: Record | Enumeration, tag: str, gap: str) -> str:
    if isinstance(kind, Record):
        packed = bool(kind.members) and all(member.packed for member in kind.members)
        plain = (replace(member, packed=False) if packed else member for member in kind.members)
        members, marks = [_member(member, kind.pack) for member in plain], _attributes(kind.align, packed)
    else:
        members = [f"{name} = {value if value < 10 else hex(value)}," for name, value in kind.members]
        is_least = kind.size == enum_size([value for _, value in kind.members])
        marks = _attributes(0, is_least and kind.size < 4, "" if is_least else _MODES.get(kind.size, ""))
    head = " ".join(filter(None, (keyword_of(kind) + marks, tag, "{")))
    return gap.join([head, *members]) + gap[0] + "}"


def definition(name: str, kind: CType) -> str:
    if isinstance(kind, Record | Enumeration):
        text = _body(kind, name, "\n    ") + ";"
    else:
        text = f"typedef {declaration(kind, name)}{_attributes(kind.align)};"
    pack = packing_of(kind)
    return f"#pragma pack(push, {pack})\n{text}\n#pragma pack(pop)" if pack else text


def header(definitions: Mapping[str, CType]) -> str:
    return "".join(f"{text}\n" for text in definitions_in_order(definitions))


def definitions_in_order(definitions: Mapping[str, CType]) -> Iterator[str]:
    """All of them, in an order that a C compiler accepts."""
    records = {name: kind for name, kind in definitions.items() if isinstance(kind, Record)}
    yield from (f"typedef {keyword_of(kind)} {name} {name};" for name, kind in records.items())
    needs = {
        name: sorted(set(_needs(kind, definitions, name in records)) - {name})
        for name, kind in definitions.items()
    }
    for name in TopologicalSorter(needs).static_order():
        yield definition(name, definitions[name])
        if isinstance(definitions[name], Enumeration):
            yield f"typedef enum {name} {name};"


def _needs(kind: CType, definitions: Mapping[str, CType], whole: bool) -> Iterator[str]:
    """What must be defined earlier. A record need not be, unless its size matters."""
    match kind:
        case Record(members):
            for member in members:
                yield from _needs(member.type, definitions, True)
        case Array(inner):
            yield from _needs(inner, definitions, True)
        case Named(name) if whole and name in definitions:
            yield name
            meaning = definitions[name]
            if isinstance(meaning, Named) and meaning.name != name:
                yield from _needs(meaning, definitions, True)
        case _:
            names = (named.name for named in mentions(kind) if named.name in definitions)
            yield from (name for name in names if not isinstance(definitions[name], Record))
