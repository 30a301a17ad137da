"""Declaring types, and giving them to functions, variables, data and operands."""

from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.annotate.draft import Draft, Edit
from binloupe.operations.annotate.naming import find_variable
from binloupe.queries.listing import instruction_at
from binloupe.queries.operands import FORMATS, enum_names, number_in, split_operands
from binloupe.store.annotations.state import Item
from binloupe.types.c_types import CType, Enumeration, Named, Pointer, Record, Signature
from binloupe.types.layout import Types, mentions
from binloupe.types.printing import declaration


def check_types(draft: Draft, changed: list[Item]) -> None:
    """Every type that rests on what has changed must still have a size."""
    annotations, types = draft.annotations, draft.types
    for item in annotations.resting_on(changed):
        if (kind := annotations.get(*item)) and item[0] == "declaration":
            _check_declared(types, item[2], kind)
        elif kind:
            _check_usable(types, kind)


def _check_declared(types: Types, name: str, kind: CType) -> None:
    """As in C, a typedef or a prototype may name a struct that has no body yet."""
    try:
        if not isinstance(types.resolve(kind), Named | Signature):
            types.size(kind)
    except BinloupeError as error:
        raise BinloupeError(error.code, f"In {name}: {error.message}", error.hint) from None


def _check_usable(types: Types, kind: CType) -> None:
    resolved = types.resolve(kind)
    if not isinstance(resolved, Signature):
        types.size(resolved)
        return
    for parameter in resolved.parameters:
        if not isinstance(types.resolve(parameter.type), Signature):
            types.size(parameter.type)
    returned = types.resolve(resolved.returns)
    if not (isinstance(returned, Named) and returned.name == "void"):
        types.size(returned)


def declare(draft: Draft, edit: Edit) -> str:
    """Declaring a name again replaces it. With a name as the target and no text, the type is removed."""
    from binloupe.operations.annotate.debug_types import parsed
    from binloupe.types.parsing import parse_definitions

    if not draft.value(edit).strip() and edit.target:
        return _remove(draft, edit.target.strip())
    defined, warnings = parsed(draft, draft.value(edit), parse_definitions, lambda found: found.definitions)
    changed = [
        name for name, kind in defined.items() if kind != draft.annotations.get("declaration", 0, name)
    ]
    for name, kind in defined.items():
        draft.set("declaration", 0, kind, name)
    check_types(draft, [("declaration", 0, name) for name in changed])
    draft.warnings += warnings
    return draft.keep(f"declared {', '.join(defined)}", None)


def _remove(draft: Draft, name: str) -> str:
    annotations = draft.annotations
    if annotations.get("declaration", 0, name) is None:
        raise BinloupeError(Code.UNKNOWN_TARGET, f"No type is named {name}.")
    uses = [(key, kind) for key, kind in annotations.at("declaration").items() if key != name]
    uses += [
        (draft.label(addr), kind)
        for addr, _, kind in (*annotations.all("type"), *annotations.all("local_type"))
    ]
    for user, kind in uses:
        if any(named.name == name for named in mentions(kind)):
            raise BinloupeError(Code.BAD_DECLARATION, f"{name} is used by {user}.", "Change that first.")
    draft.set("declaration", 0, None, name)
    return draft.keep(f"removed the type {name}", None)


def set_type(draft: Draft, edit: Edit) -> str:
    from binloupe.operations.annotate.debug_types import parsed
    from binloupe.types.parsing import parse_type

    text = draft.value(edit).strip()
    kind = parsed(draft, text, parse_type, lambda found: {"": found}) if text else None
    resolved = kind and draft.types.resolve(kind)
    if kind:
        _check_usable(draft.types, kind)
    shown = declaration(kind) if kind else "its default type"
    if edit.variable:
        function, key, _ = find_variable(draft, edit)
        draft.set(
            "local_type", function, Pointer(kind) if kind and isinstance(resolved, Signature) else kind, key
        )
        return draft.keep(f"{edit.variable} in {draft.label(function)} is now {shown}", function)
    addr = draft.address(edit)
    if resolved:
        kind = resolved if isinstance(resolved, Signature) else kind
        _check_place(draft, addr, resolved)
    if isinstance(kind, Signature):
        # The newer word on an argument wins.
        for position, parameter in enumerate(kind.parameters):
            draft.set("local_type", addr, None, f"arg{position}")
            if parameter.name:
                draft.set("local_name", addr, None, f"arg{position}")
    for place in draft.program.indexed.import_places.get(addr, [addr]):
        draft.set("type", place, kind if place == addr else None)
    return draft.keep(f"{draft.label(addr)} is now {shown}", addr)


def _check_place(draft: Draft, addr: int, kind: CType) -> None:
    def fits() -> bool:
        function = draft.program.function_at(addr)
        if isinstance(kind, Signature):
            return addr in draft.program.import_slots or bool(function and function.addr == addr)
        return not function or not any(b.start <= addr < b.end for b in draft.program.blocks(function.addr))

    if not fits():
        draft.reanalyse()
    if not fits() and isinstance(kind, Signature):
        hint = "Give the function's start, define one here, or use a pointer type."
        raise BinloupeError(Code.NOT_A_FUNCTION, f"No function starts at {addr:#x}.", hint)
    if not fits():
        hint = "Give a prototype, or define it as data first."
        raise BinloupeError(Code.BAD_DECLARATION, f"{draft.label(addr)} is code.", hint)
    if (
        not isinstance(kind, Signature)
        and addr + max(draft.types.size(kind), 1) - 1 not in draft.program.memory
    ):
        raise BinloupeError(Code.UNMAPPED, f"The type runs past the mapped memory at {addr:#x}.")


def format_operand(draft: Draft, edit: Edit) -> str:
    addr, form = draft.address(edit), draft.value(edit).strip().removeprefix("struct ").removeprefix("enum ")
    kind = draft.types.resolve(Named(form)) if form and form not in FORMATS else None
    if kind and not isinstance(kind, Record | Enumeration):
        raise BinloupeError(
            Code.BAD_ARGUMENT, f"{form} is neither a struct, an enum nor one of {', '.join(FORMATS)}."
        )
    instruction = instruction_at(draft.program, addr)
    if instruction is None or not 0 <= edit.operand < len(split_operands(instruction.operands)):
        raise BinloupeError(
            Code.BAD_ARGUMENT, f"{addr:#x} has no operand {edit.operand}.", "They count from 0."
        )
    if isinstance(kind, Enumeration):
        operand = split_operands(instruction.operands)[edit.operand]
        if (number := number_in(operand)) is None:
            message = f"Operand {edit.operand} at {addr:#x}, {operand}, is not a number."
            raise BinloupeError(Code.BAD_ARGUMENT, message, "They count from 0.")
        if enum_names(draft.types, kind, number) is None:
            raise BinloupeError(Code.BAD_ARGUMENT, f"{form} has no name for {number:#x}.")
    draft.set("operand", addr, form or None, str(edit.operand))
    return draft.keep(f"operand {edit.operand} of {draft.label(addr)} shows as {form or 'usual'}", addr)
