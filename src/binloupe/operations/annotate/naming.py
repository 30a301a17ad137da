"""Names and words: renames, comments, bookmarks and notes."""

import re

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.pseudocode import Variable
from binloupe.model.text import quoted, shorten
from binloupe.operations.annotate.draft import Draft, Edit
from binloupe.queries.listing import instructions_in
from binloupe.queries.pseudocode import pseudocode_of, stored_key
from binloupe.queries.targets import find_function, function_holding
from binloupe.types.spellings import KEYWORDS

_NAME = re.compile(r"(?!\d)[\w.$@?]+(?:::~?[\w.$@?]+)*", re.ASCII)
_IDENTIFIER = re.compile(r"(?!\d)\w+", re.ASCII)
_AUTOMATIC = re.compile(r"(?:sub|g|loc|label)_([0-9a-f]+)", re.IGNORECASE)
_VARIABLE_KEY = re.compile(r"key:(arg\d+|stack[+-]0x[0-9a-f]+|\w+@(?:0x[0-9a-f]+|entry))(#\d+)?")
_LONGEST_NAME, _LONGEST_COMMENT, _LONGEST_NOTE = 255, 2000, 100_000


def _check_spelling(name: str, pattern: re.Pattern[str]) -> None:
    if len(name) > _LONGEST_NAME or not pattern.fullmatch(name) or name in KEYWORDS:
        hint = f"Use up to {_LONGEST_NAME} letters, digits and underscores, and no C keyword."
        raise BinloupeError(Code.BAD_NAME, f"{quoted(shorten(name, 80))} cannot be a name.", hint)


def check_identifier(name: str) -> None:
    _check_spelling(name, _IDENTIFIER)


def usable_name(name: str) -> str:
    """The nearest to a name from a file that a user could give."""
    is_fine = _NAME.fullmatch(name) and name not in KEYWORDS
    return (name if is_fine else "_" + re.sub(r"\W+", "_", name, flags=re.ASCII))[: _LONGEST_NAME - 10]


def check_unused(draft: Draft, name: str, addr: int) -> None:
    program = draft.program
    same = program.indexed.import_places.get(addr, [addr])
    for other in program.named(name):
        if other.addr not in same and program.given_name(other.addr) in (None, name):
            hint = "Choose another, or rename that first."
            raise BinloupeError(Code.DUPLICATE_NAME, f"{name} already names {other.addr:#x}.", hint)


def rename(draft: Draft, edit: Edit) -> str:
    name = draft.value(edit).strip()
    if edit.variable:
        return _rename_variable(draft, edit, name)
    addr = draft.address(edit)
    before, original = draft.label(addr), draft.program.indexed.name_at(addr)
    if automatic := _AUTOMATIC.fullmatch(name):
        if int(automatic[1], 16) in draft.program.memory and int(automatic[1], 16) != addr:
            raise BinloupeError(Code.BAD_NAME, f"{name} stands for another address.", "Choose another name.")
        name = "" if int(automatic[1], 16) == addr else name
    if original and name in ("", original.name):
        # Two static functions may share a name in the file, but a name that was given away is taken.
        if draft.annotations.address_named(original.name) not in (None, addr):
            check_unused(draft, original.name, addr)
        name = ""
    if name:
        _check_spelling(name, _NAME)
        _check_boundary(draft, addr)
        check_unused(draft, name, addr)
        if name != draft.program.given_name(addr):
            _check_not_hidden(draft, name, addr)
    for place in draft.program.indexed.import_places.get(addr, [addr]):
        draft.set("name", place, name if name and place == addr else None)
    return draft.keep(f"renamed {before} to {draft.label(addr)}", addr)


def _check_not_hidden(draft: Draft, name: str, addr: int) -> None:
    """In C, a local hides a function or a global of the same name."""
    program = draft.program
    if not draft.annotations.has("local_name"):
        return
    for place in program.import_places.get(addr, [addr]):
        for source, *_ in program.references_to(place):
            user = function_holding(program, source)
            if user and name in draft.annotations.at("local_name", user.addr).values():
                message = f"{draft.label(user.addr)} uses it, and has a variable {name}."
                raise BinloupeError(Code.DUPLICATE_NAME, message, "Choose another, or rename that first.")


def _check_hides_nothing(draft: Draft, name: str, function: int) -> None:
    program = draft.program
    for part in (function, *(fragment.addr for fragment in program.fragments(function))):
        for _, target, _, _ in program.references_of(part):
            holder = program.name_around(target)
            if name in (draft.call.names.at(target), holder and holder.name, f"g_{target:x}"):
                message = f"{draft.label(function)} uses {name}, which a variable of that name would hide."
                raise BinloupeError(Code.DUPLICATE_NAME, message, "Choose another name.")


def _check_boundary(draft: Draft, addr: int) -> None:
    """A label in the middle of an instruction would never be seen."""
    function = draft.program.function_at(addr)
    if function is None or function.addr == addr or draft.annotations.definitions_in(addr, addr + 1):
        return
    for block in draft.program.blocks(function.addr):
        starts = (i.addr for i in instructions_in(draft.program, block.start, block.end, function))
        if block.start < addr < block.end and addr not in starts:
            hint = f"To rename the function, give {function.addr:#x}."
            raise BinloupeError(Code.BAD_ARGUMENT, f"{addr:#x} is in the middle of an instruction.", hint)


def find_variable(draft: Draft, edit: Edit) -> tuple[int, str, list[Variable]]:
    """The function, the variable's key, and the other variables.

    `key:…` names a variable with no need to decompile, which is how exports do it.
    """
    if _VARIABLE_KEY.fullmatch(edit.variable):
        return draft.address(edit), edit.variable.removeprefix("key:"), []
    draft.reanalyse()
    function = find_function(draft.call, edit.target)
    # The names that the user saw come from before this batch's types, and so need no new decompilation.
    seen = draft.call.workspace.entries.annotated(
        draft.call.binary, draft.call.binary.database.current(), draft.call.control
    )
    hints = seen.hints(function.addr) if seen.indexed is draft.program.indexed else None
    variables = pseudocode_of(draft.call, function, hints=hints).variables
    if hints is not None and not any(edit.variable in (v.name, v.plain_name) for v in variables):
        variables = pseudocode_of(draft.call, function).variables
    for variable in sorted(variables, key=lambda variable: variable.name != edit.variable):
        if edit.variable in (variable.name, variable.plain_name):
            key = stored_key(draft.program, function.addr, variable)
            return function.addr, key, [other for other in variables if other is not variable]
    known = shorten(", ".join(variable.name for variable in variables) or "none", 300)
    message = f"{draft.label(function.addr)} has no variable {quoted(shorten(edit.variable, 80))}."
    raise BinloupeError(Code.UNKNOWN_TARGET, message, f"It has: {known}.")


def _rename_variable(draft: Draft, edit: Edit, name: str) -> str:
    if name:
        check_identifier(name)
    function, key, others = find_variable(draft, edit)
    given = draft.annotations.at("local_name", function)
    # A name whose variable is gone is kept, but is free for another.
    keys = {stored_key(draft.program, function, other): other.name for other in others}
    if name in {given.get(other, shown) for other, shown in keys.items()}:
        raise BinloupeError(Code.DUPLICATE_NAME, f"{draft.label(function)} already has a variable {name}.")
    # An export gives variables by their keys, and must come back whole.
    if name and not _VARIABLE_KEY.fullmatch(edit.variable):
        _check_hides_nothing(draft, name, function)
    draft.set("local_name", function, name or None, key)
    return draft.keep(
        f"renamed {edit.variable} to {name or 'its default'} in {draft.label(function)}", function
    )


def _text(draft: Draft, edit: Edit, longest: int) -> str | None:
    text = "\n".join(line.rstrip() for line in draft.value(edit).strip().splitlines())
    if len(text) > longest:
        hint = "A note can hold more." if longest < _LONGEST_NOTE else "Split it."
        raise BinloupeError(Code.TOO_LARGE, f"A {edit.action} holds at most {longest:,} characters.", hint)
    return text or None


def _summary(edit: Edit, place: str, text: str | None) -> str:
    return f"{edit.action} on {place}: {text}" if text else f"removed the {edit.action} on {place}"


def remark(draft: Draft, edit: Edit) -> str:
    """A comment or a bookmark."""
    addr = draft.address(edit)
    text = _text(draft, edit, _LONGEST_COMMENT)
    draft.set("comment" if edit.action == "comment" else "bookmark", addr, text)
    return draft.keep(_summary(edit, draft.label(addr), text), addr)


def note(draft: Draft, edit: Edit) -> str:
    """The target is the note's title. One with no title gets a number, so that it replaces nothing."""
    notes = draft.annotations.at("note")
    title = " ".join(edit.target.split())[:_LONGEST_NAME]
    title = title or next(f"note {n}" for n in range(1, len(notes) + 2) if f"note {n}" not in notes)
    text = _text(draft, edit, _LONGEST_NOTE)
    draft.set("note", 0, text, title)
    return draft.keep(_summary(edit, quoted(title), text), None)
