"""Taking edits back. An undo is an entry of its own, so it can be undone in turn."""

from binloupe.model.annotations import Entry
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.annotate.draft import Draft, Edit
from binloupe.operations.annotate.naming import check_unused
from binloupe.operations.annotate.retyping import check_types
from binloupe.store.annotations.state import as_json


def undo(draft: Draft, edit: Edit) -> str:
    """The entry whose number is the value or, with none, the last edits that were made together."""
    database = draft.call.binary.database
    number = (edit.value or edit.target).strip()
    if number:
        entry = database.entry(int(number)) if number.isdecimal() and len(number) < 19 else None
        if entry is None:
            raise BinloupeError(Code.UNKNOWN_TARGET, f"The history has no entry {number}.")
        entries = [entry]
    elif not (entries := database.last_batch(draft.undone_from)):
        raise BinloupeError(Code.CONFLICT, "There is nothing to undo.")
    summaries = [_take_back(draft, entry) for entry in entries]
    changes = (change for entry in entries for change in entry.changes)
    if typed := [(c.kind, c.addr, c.key) for c in changes if c.kind.endswith(("type", "declaration"))]:
        check_types(draft, typed)
    if not number:
        draft.undone_from = entries[0].batch
    return summaries[0] if len(entries) == 1 else f"undid {len(entries)} edits"


def _take_back(draft: Draft, entry: Entry) -> str:
    if entry.undone_by:
        hint = f"Undo {entry.undone_by} to bring it back."
        raise BinloupeError(Code.CONFLICT, f"Entry {entry.id} is already undone.", hint)
    for change in reversed(entry.changes):
        if as_json(draft.annotations.get(change.kind, change.addr, change.key)) != change.new:
            message = f"What entry {entry.id} did ({entry.summary}) has been changed since."
            raise BinloupeError(Code.CONFLICT, message, "Undo the later edit first.")
        if change.kind == "name" and change.old:
            check_unused(draft, change.old, change.addr)
        draft.set(change.kind, change.addr, change.old, change.key)
    return draft.keep(f"undid {entry.id}: {entry.summary}", entry.addr, undoes=entry.id)
