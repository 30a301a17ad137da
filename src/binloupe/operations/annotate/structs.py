"""Makes a struct from how a variable is used, in its function and in those that it is passed to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import msgpack

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.flow import Flow, Term
from binloupe.model.pseudocode import Member, Pseudocode, Variable
from binloupe.operations.annotate.draft import Draft, Edit
from binloupe.operations.annotate.naming import check_identifier, find_variable
from binloupe.queries.pseudocode import pseudocode_of, stored_key
from binloupe.queries.xrefs import callee_at
from binloupe.types.c_types import Array, CType, Field, Named, Pointer
from binloupe.types.placing import record_with

_DEEPEST, _MOST_FUNCTIONS = 4, 24
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_ZERO, _FURTHEST = Term("Const", 64, value=0), 1 << 20
_INFERRED = re.compile(r"\bstruct s\d+\b")


class _Holder(NamedTuple):
    """A variable that is the object, or points to it."""

    code: Pseudocode
    variable: Variable
    depth: int = 0
    """In calls from the user's function."""

    @property
    def is_pointer(self) -> bool:
        kind = self.variable.type
        return (
            kind.endswith("*")
            or self.variable.stack_offset is None
            or ("[" not in kind and kind not in self.code.structures and not _is_pointed_at(self))
        )


def make_struct(draft: Draft, edit: Edit) -> str:
    name = draft.value(edit).strip().removeprefix("struct ")
    if not edit.variable or not name:
        raise BinloupeError(
            Code.BAD_ARGUMENT, "struct needs a variable, and the new struct's name as the value."
        )
    check_identifier(name)
    if (
        name in draft.types.definitions
        or draft.types.scalar_size(name)
        or draft.types.resolve(Named(name)) != Named(name)
    ):
        hint = "Choose another name, or give the variable that type."
        raise BinloupeError(Code.DUPLICATE_NAME, f"There is already a type {name}.", hint)
    function, key, _ = find_variable(draft, edit)
    if draft.annotations.get("local_type", function, key):
        raise BinloupeError(Code.BAD_ARGUMENT, f"{edit.variable} has a type of yours.", "Remove that first.")
    code = _decompiled(draft, function)
    own = next((v for v in code.variables if key in (v.key, *v.aliases)), None) if code else None
    holders = _follow(draft, _Holder(code, own)) if code and own else []
    members = _merged(draft, holders, name)
    if not members:
        message = f"Nothing is read or written at a fixed offset through {edit.variable}."
        raise BinloupeError(
            Code.BAD_ARGUMENT, message, "Choose a pointer to the object, or declare the struct."
        )
    first = holders[0]
    size = max(_stride(holder) for holder in holders) if first.is_pointer else first.variable.size
    record = record_with(draft.types, members, size)
    draft.set("declaration", 0, record, name)
    whole = Named(name, "struct")
    draft.set("local_type", function, Pointer(whole) if first.is_pointer else whole, key)
    # A function that is further away, or that uses only the first member, may well take other objects too.
    others = [each for each in holders[1:] if each.depth <= 1 and any(m.offset for m in _members_of(each))]
    for other, variable, _ in others:
        draft.set("local_type", other.addr, Pointer(whole), stored_key(draft.program, other.addr, variable))
    elsewhere = ", ".join(
        dict.fromkeys(draft.label(each.code.addr) for each in others if each.code is not code)
    )
    summary = (
        f"made struct {name} ({len(members)} members, {draft.types.size(record)} bytes) from {edit.variable}"
    )
    return draft.keep(
        f"{summary} in {draft.label(function)}" + f", and used it in {elsewhere}" * bool(elsewhere), function
    )


def _decompiled(draft: Draft, addr: int) -> Pseudocode | None:
    function = draft.program.function(addr)
    return pseudocode_of(draft.call, function) if function else None


def _terms(code: Pseudocode) -> list[Term]:
    return [
        term for step in msgpack.decode(code.flow, type=Flow).steps if step.term for term in step.term.walk()
    ]


def _is_pointed_at(holder: _Holder) -> bool:
    """A scalar on the stack whose address is taken, and whose value leads nowhere, is an object's first member."""
    terms, key = _terms(holder.code), holder.variable.key
    is_read = any(term.op == "Local" and term.value == key for term in terms)
    return not is_read and any(term.op == "Address" and term.value == key for term in terms)


def _follow(draft: Draft, first: _Holder) -> list[_Holder]:
    found, seen = [first], {(first.code.addr, first.variable.key)}
    for holder in found:
        for callee, key in _passed_on(draft, holder):
            if (callee, key) in seen or draft.program.type_at(callee):
                continue
            seen.add((callee, key))
            if holder.depth == _DEEPEST or len(seen) > _MOST_FUNCTIONS:
                draft.warnings.append("It is passed further than was followed, so members may be missing.")
                continue
            try:
                code = holder.code if callee == holder.code.addr else _decompiled(draft, callee)
            except BinloupeError as error:
                draft.call.control.check()
                draft.warnings.append(error.message)
                continue
            variable = next((v for v in code.variables if v.key == key), None) if code else None
            if (
                code
                and variable
                and not draft.annotations.get(
                    "local_type", callee, stored_key(draft.program, callee, variable)
                )
            ):
                found.append(_Holder(code, variable, holder.depth + (code is not holder.code)))
    return found


def _passed_on(draft: Draft, holder: _Holder) -> Iterator[tuple[int, str]]:
    """Each function that gets the pointer, with the key of the variable that takes it."""
    terms, key = _terms(holder.code), holder.variable.key
    wanted = "Local" if holder.is_pointer else "Address"

    def is_it(term: Term) -> bool:
        return (term.op, term.value) == (wanted, key) and not (term.operands and term.operands[0].value)

    assigned = [term.operands for term in terms if term.op == "Assign" and term.operands[0].op == "Local"]
    for target, value in assigned:
        if is_it(value) and sum(other.value == target.value for other, _ in assigned) == 1:
            yield holder.code.addr, str(target.value)
    for call in (term for term in terms if term.op == "Call"):
        target = call.operands[0]
        is_direct = target.op == "Const" and isinstance(target.value, int)
        callee = callee_at(draft.program, int(target.value or 0)) if is_direct else None
        function = None if callee is None else draft.program.function(callee)
        if function and function.kind == "function":
            yield from ((function.addr, f"arg{n}") for n, each in enumerate(call.operands[1:]) if is_it(each))


def _stride(holder: _Holder) -> int:
    found = holder.code.structures.get(holder.variable.type.removesuffix(" *"))
    return found.size if found else 0


def _members_of(holder: _Holder) -> list[Member]:
    """The decompiler infers no structure behind a `void *`, nor where only the first member is used."""
    code, variable, _ = holder
    if members := code.structure_of(variable):
        return members
    terms, own = _terms(code), ("Local" if holder.is_pointer else "Address", variable.key)
    settings = sum(t.op == "Assign" and (t.operands[0].op, t.operands[0].value) == own for t in terms)
    # A pointer that moves walks an array.
    if settings > (not variable.argument):
        return []
    found: dict[int, Member] = {}
    for load in (term for term in terms if term.op == "Load"):
        base, size = load.operands[0], load.bits // 8
        base, step = base.operands if base.op == "Add" else (base, next(iter(base.operands), _ZERO))
        offset = step.value if step.op == "Const" else None
        if (
            (base.op, base.value) == own
            and isinstance(offset, int)
            and offset < _FURTHEST
            and size in _INTEGERS
        ):
            pointee = variable.type.removesuffix("*") if variable.type.endswith("*") and not offset else ""
            found.setdefault(offset, Member(offset, f"field_{offset:x}", pointee, size, size))
    return list(found.values())


def _merged(draft: Draft, holders: list[_Holder], name: str) -> dict[int, Field]:
    """The nearer function wins, except that a pointer says more than an integer of its size."""
    fields: dict[int, Field] = {}
    units: dict[int, int] = {}
    arrays: dict[int, int] = {}
    for holder in holders:
        own = holder.variable.type.removesuffix(" *")
        for member in _members_of(holder):
            kind, offset = _element(draft, member, own, name), member.offset
            if units.get(offset) == member.unit and _says(kind) > _says(fields[offset].type):
                fields[offset] = Field(member.name, kind)
            elif not any(start < offset + member.unit and offset < start + n for start, n in units.items()):
                fields[offset], units[offset] = Field(member.name, kind), member.unit
            if member.declaration.endswith("]") and units.get(offset) == member.unit:
                arrays[offset] = max(arrays.get(offset, 0), member.size)
    for offset, size in arrays.items():
        following = min((start for start in fields if start > offset), default=offset + size)
        count = max((following - offset) // units[offset], 1)
        fields[offset] = Field(fields[offset].name, Array(fields[offset].type, count))
    return fields


def _says(kind: CType) -> int:
    return 0 if not isinstance(kind, Pointer) else 1 if kind.to == Named("void") else 2


def _element(draft: Draft, member: Member, own: str, name: str) -> CType:
    """A member's type, or that of its elements. The decompiler's other structures have no declaration."""
    from binloupe.operations.annotate.scope import ProgramScope
    from binloupe.types.parsing import parse_type

    text = _INFERRED.sub(lambda found: f"struct {name}" if found[0] == own else "void", member.declaration)
    try:
        kind = parse_type(text, ProgramScope(draft.call))
        kind = kind.of if isinstance(kind, Array) else kind
        if draft.types.size(kind) == member.unit:
            return kind
    except BinloupeError:
        draft.call.control.check()
    return Named(_INTEGERS[member.unit]) if member.unit in _INTEGERS else Array(Named("char"), member.unit)
