"""Marks an argument or the result of a function as a source, a sink or a sanitiser."""

from typing import get_args

from binloupe.model.annotations import Role
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.annotate.draft import Draft, Edit
from binloupe.queries.targets import fail

_MOST_ARGUMENTS = 32


def mark(draft: Draft, edit: Edit) -> str:
    program, addr = draft.program, draft.address(edit)
    role = draft.value(edit).strip().lower().replace("sanitizer", "sanitiser")
    if role and role not in get_args(Role):
        raise BinloupeError(
            Code.BAD_ARGUMENT, "A mark is source, sink or sanitiser.", "An empty one removes."
        )
    if not 0 <= edit.argument <= _MOST_ARGUMENTS:
        raise BinloupeError(
            Code.BAD_ARGUMENT, f"argument is from 1 to {_MOST_ARGUMENTS}, or 0 for the result."
        )
    is_foreign = addr in program.import_places or draft.call.names.pointers.at(addr)
    if role and not is_foreign and not program.function(addr):
        raise fail(draft.call, Code.NOT_A_FUNCTION, "Only a function or an import takes a mark.")
    if role == "sink" and is_foreign and not edit.argument:
        raise BinloupeError(
            Code.BAD_ARGUMENT, "No data of the program reaches an import's result.", "Give argument."
        )
    # An import's stub and its slot share their marks.
    for place in program.import_places.get(addr, ()):
        draft.set("taint", place, None, str(edit.argument))
    draft.set("taint", min(program.import_places.get(addr, [addr])), role or None, str(edit.argument))
    what = f"argument {edit.argument}" if edit.argument else "the result"
    return draft.keep(f"{what} of {draft.label(addr)} is " + (f"a {role}" if role else "not marked"), addr)
