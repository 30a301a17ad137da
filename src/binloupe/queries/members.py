"""Where the members of structs and the variables of a function are used."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import msgpack

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.flow import Flow, Term
from binloupe.model.index import RefKind
from binloupe.model.pseudocode import Line, Pseudocode, Use
from binloupe.model.text import quoted, shorten
from binloupe.queries.listing import operand_number
from binloupe.queries.operands import FORMATS
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.queries.reader import Reader
from binloupe.queries.targets import fail, function_holding
from binloupe.queries.xrefs import references_to
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.program import StoredFunction
from binloupe.types.c_types import Array, CType, Named, Record, Signature
from binloupe.types.layout import Types

_MEMBER = re.compile(r"(?:struct |union )?([A-Za-z_]\w*)(?:\.|->)([A-Za-z_]\w*)", re.ASCII)
_LISTING_WAIT = 5
"""Seconds."""


class Usage(NamedTuple):
    addr: int
    function: int | None
    kind: str
    text: str
    """A line of pseudocode. Empty where the instruction says it all."""


def _tag(spelling: str) -> str:
    return spelling.rpartition(" ")[2]


def _code_lines(code: Pseudocode) -> list[Line]:
    """The user's comments have lines of their own, which the decompiler's numbers do not count."""
    return [line for line in code.lines if not line.text.lstrip().startswith("//")]


def _members_at(types: Types, kind: CType, offset: int, owner: str = "") -> Iterator[tuple[str, str]]:
    """The struct and the name of each member that holds a byte, the outermost first."""
    resolved = types.resolve(kind)
    owner = kind.name if isinstance(kind, Named) else owner
    if isinstance(resolved, Array) and (size := types.size(resolved.of)):
        yield from _members_at(types, resolved.of, offset % size)
    for member in types.layout(resolved).members if isinstance(resolved, Record) else ():
        if member.offset <= offset < member.offset + member.size:
            yield from [(owner, member.name)] * bool(owner and member.name)
            yield from _members_at(types, member.type, offset - member.offset, "" if member.name else owner)


def _names_in(types: Types, record: CType) -> Iterator[str]:
    resolved = types.resolve(record)
    for member in resolved.members if isinstance(resolved, Record) else ():
        yield from [member.name] if member.name else _names_in(types, member.type)


# The listing


def member_remark(reader: Reader, addr: int, operands: str) -> str:
    """`conn.port`, for an instruction that reaches a member of a struct which the user has applied."""
    program = reader.program
    if "[" not in operands or not (program.annotations.has("type") or program.annotations.has("local_type")):
        return ""
    for _, target, kind, _ in program.references_from(addr):
        holder = program.name_around(target) if kind in (RefKind.READ, RefKind.WRITE) else None
        # Further into a global, the operand itself names the member.
        if holder and (given := program.annotations.get("type", holder.addr)):
            members = list(_members_at(program.types, given, 0)) if target == holder.addr else []
            return ".".join(members[-1]) if members else ""
    if (function := function_holding(program, addr)) is None:
        return ""
    if function.addr not in reader.member_remarks:
        reader.member_remarks[function.addr] = _remarks_in(reader, function)
    return reader.member_remarks[function.addr].get(addr, "")


def _remarks_in(reader: Reader, function: StoredFunction) -> dict[int, str]:
    definitions = reader.program.hints(function.addr).definitions
    if not any(isinstance(kind, Record) for kind in definitions.values()):
        return {}
    # The pseudocode's own warnings say nothing about a listing.
    quiet = Reader(reader.workspace, reader.control, reader.binary)
    quiet.program, quiet.names = reader.program, reader.names
    try:
        code = pseudocode_of(quiet, function, wait=_LISTING_WAIT)
    except (BinloupeError, TimeoutError) as error:
        reader.control.check()
        cause = "is still being decompiled" if isinstance(error, TimeoutError) else "cannot be decompiled"
        reader.gaps.note(reader.names.of_function(function), [f"Members are not shown, since it {cause}."])
        return {}
    return {
        access.addr: f"{_tag(access.owner)}.{access.member}"
        for access in code.accesses
        if access.addr is not None and access.owner not in code.structures
    }


# Cross-references


def find_member(reader: Reader, target: str) -> tuple[str, str] | None:
    """The struct and the member in `conn.port`. A typed global stands for its struct, and a symbol wins."""
    parts, program = _MEMBER.fullmatch(target.strip()), reader.program
    if not parts or program.named(target.strip()):
        return None
    types, (owner, member) = program.types, parts.groups()
    if not isinstance(types.resolve(Named(owner)), Record):
        kinds = (program.type_at(name.addr) for name in program.named(owner))
        owner = next((kind.name for kind in kinds if isinstance(kind, Named)), "")
    if not (known := list(_names_in(types, Named(owner))) if owner else []):
        return None
    if member not in known:
        hint = f"It has: {shorten(', '.join(known), 300)}."
        raise fail(reader, Code.UNKNOWN_TARGET, f"{owner} has no member {quoted(shorten(member, 80))}.", hint)
    return owner, member


def member_uses(reader: Reader, owner: str, member: str) -> list[Usage]:
    """In typed globals, in operands that show as the struct, and in the functions that the user's types bring it to."""
    program, types = reader.program, reader.program.types
    record = types.resolve(Named(owner))

    def is_meant(name: str, own: str) -> bool:
        return own == member and types.resolve(Named(_tag(name))) == record

    def reaches(kinds: list[CType]) -> bool:
        return any(kind == record for kind in types.needed_by(kinds).values())

    if not any(types.resolve(kind) == record for kind in program.annotations.at("declaration").values()):
        reader.gaps.note(
            owner, ["Only the functions and globals that your own types bring it to were searched."]
        )
    found = {
        (source, RefKind(use).name.lower()): Usage(source, part, RefKind(use).name.lower(), "")
        for addr, _, kind in program.annotations.all("type")
        if not isinstance(types.resolve(kind), Signature) and reaches([kind])
        for source, target, use, part in program.references_to(addr, addr + types.size(kind))
        if (use != RefKind.ADDRESS or target != addr)
        and any(is_meant(*each) for each in _members_at(types, kind, target - addr))
    }
    for addr, position, form in program.annotations.all("operand"):
        is_shown = form not in FORMATS and reaches([Named(form)])
        offset = operand_number(program, addr, int(position)) if is_shown else None
        if offset is not None and any(is_meant(*each) for each in _members_at(types, Named(form), offset)):
            part = program.function_at(addr)
            found[addr, "address"] = Usage(addr, part.addr if part else None, "address", "")
    users = {addr for addr, _, kind in program.annotations.all("local_type") if reaches([kind])}
    users |= {
        each
        for addr, _, kind in program.annotations.all("type")
        if reaches([kind])
        for each in _near(program, addr)
    }
    functions = [function_holding(program, addr) for addr in sorted(users)]
    for function in {each.addr: each for each in functions if each and each.kind != "thunk"}.values():
        reader.control.report(f"Reading {shorten(reader.names.of_function(function), 40)}")
        try:
            code = pseudocode_of(reader, function)
        except BinloupeError as error:
            reader.control.check()
            reader.gaps.note(reader.names.of_function(function), [error.message])
            continue
        for usage in _accesses(
            code,
            {a.owner for a in code.accesses if is_meant(a.owner, a.member)} - code.structures.keys(),
            member,
        ):
            found.pop((usage.addr, "address"), None)
            found[usage.addr, usage.kind] = usage
    return [found[key] for key in sorted(found)]


def _near(program: AnnotatedProgram, addr: int) -> set[int]:
    """The function at an address, and those that use what is there."""
    users = {part for _, _, _, part in references_to(program, addr) if part is not None}
    return users | ({addr} if program.function(addr) else set())


def _accesses(code: Pseudocode, owners: set[str], member: str) -> Iterator[Usage]:
    lines = _code_lines(code)
    for access in code.accesses:
        if access.owner in owners and access.member == member:
            line = lines[access.line]
            addr = access.addr or next(iter(line.addrs), code.addr)
            yield Usage(addr, code.addr, access.use, line.text.strip())


def local_uses(reader: Reader, function: StoredFunction, name: str) -> list[Usage]:
    """Of a variable or, after a dot, of the members that the function's pseudocode calls so."""
    code = pseudocode_of(reader, function)
    ranked = sorted(code.variables, key=lambda variable: variable.name != name)
    member = name[1:] if name.startswith(".") else ""
    if variable := next((each for each in ranked if name in (each.name, each.plain_name)), None):
        return sorted(set(_variable_uses(code, variable.key)))
    owners = {access.owner for access in code.accesses if access.member == member}
    if not owners:
        known = shorten(", ".join(variable.name for variable in code.variables) or "none", 300)
        message = f"{reader.names.of_function(function)} has no variable {quoted(shorten(name, 80))}."
        raise fail(reader, Code.UNKNOWN_TARGET, message, f"It has: {known}.")
    found = set(_accesses(code, owners, member))
    for owner in sorted(owners - code.structures.keys()):
        if isinstance(reader.program.types.resolve(Named(_tag(owner))), Record):
            found.update(member_uses(reader, _tag(owner), member))
    return sorted(found)


def _variable_uses(code: Pseudocode, key: str) -> Iterator[Usage]:
    lines = _code_lines(code)
    for step in msgpack.decode(code.flow, type=Flow).steps:
        if step.term and step.line is not None:
            line = lines[step.line]
            addr = next(iter(line.addrs), code.addr)
            yield from (Usage(addr, code.addr, use, line.text.strip()) for use in _uses_in(step.term, key))


def _uses_in(term: Term, key: str, use: Use = "read") -> Iterator[Use]:
    if term.op in ("Local", "Address") and term.value == key:
        yield use if term.op == "Local" else "address"
    elif term.op == "Load" and term.operands[0].op == "Address" and term.operands[0].value == key:
        yield use
    else:
        for position, operand in enumerate(term.operands):
            yield from _uses_in(operand, key, "write" if term.op == "Assign" and not position else "read")
