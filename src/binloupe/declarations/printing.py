"""Types as C text."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

from binloupe.declarations.layout import mentions
from binloupe.model.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature


def declaration(kind: CType, name: str = "") -> str:
    """`char *name[4]`, or without a name `char *[4]`."""
    match kind:
        case Pointer(Signature(convention=convention) as inner) if convention:
            plain = Signature(inner.returns, inner.parameters, inner.variadic)
            return declaration(plain, f"(__{convention} *{name})")
        case Pointer(inner):
            return declaration(inner, f"(*{name})" if isinstance(inner, Array | Signature) else f"*{name}")
        case Array(inner, count):
            return declaration(inner, f"{name}[{count or ''}]")
        case Signature(returns, parameters, variadic, convention, noreturn):
            listed = ", ".join([*map(_field, parameters), *["..."] * variadic]) or "void"
            marks = "__noreturn " * noreturn + (f"__{convention} " if convention else "")
            return declaration(returns, f"{marks}{name}({listed})")
        case Named(base, keyword, const):
            return " ".join(filter(None, ("const" * const, keyword, base, name)))
    return f"{_body(kind, '', ' ')} {name}".strip()


def _field(field: Field) -> str:
    return declaration(field.type, field.name) + ("" if field.bits is None else f" : {field.bits}")


def keyword_of(kind: CType) -> str:
    if isinstance(kind, Record):
        return "union" if kind.union else "struct"
    return "enum" if isinstance(kind, Enumeration) else "typedef"


def _body(kind: Record | Enumeration, tag: str, gap: str) -> str:
    if isinstance(kind, Record):
        members = [f"{_field(member)};" for member in kind.members]
    else:
        members = [f"{name} = {value if value < 10 else hex(value)}," for name, value in kind.members]
    head = " ".join(filter(None, (keyword_of(kind), tag, "{")))
    return gap.join([head, *members]) + gap[0] + "}"


def definition(name: str, kind: CType) -> str:
    if not isinstance(kind, Record | Enumeration):
        return f"typedef {declaration(kind, name)};"
    text = _body(kind, name, "\n    ") + ";"
    pack = kind.pack if isinstance(kind, Record) else 0
    return f"#pragma pack(push, {pack})\n{text}\n#pragma pack(pop)" if pack else text


def header(definitions: Mapping[str, CType]) -> str:
    """All of them, in an order that a C compiler accepts."""
    records = {name: kind for name, kind in definitions.items() if isinstance(kind, Record)}
    lines = [f"typedef {keyword_of(kind)} {name} {name};" for name, kind in records.items()]
    needs = {
        name: sorted(set(_needs(kind, definitions, name in records)) - {name})
        for name, kind in definitions.items()
    }
    for name in TopologicalSorter(needs).static_order():
        lines.append(definition(name, definitions[name]))
        if isinstance(definitions[name], Enumeration):
            lines.append(f"typedef enum {name} {name};")
    return "".join(f"{line}\n" for line in lines)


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
