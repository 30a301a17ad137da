"""Applies a batch of edits."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from binloupe.model.annotations import Entry
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import shorten
from binloupe.operations.annotate import (
    definitions,
    indicators,
    memory_map,
    naming,
    retyping,
    structs,
    taint_marks,
    undoing,
)
from binloupe.operations.annotate.draft import Action, Draft, Edit
from binloupe.operations.annotate.replacing import what_it_replaced
from binloupe.operations.framework.call import Call, json_size
from binloupe.operations.framework.messages import DEFAULT_PAGE, BinaryRequest, Problem, Result, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View
from binloupe.store.annotations.state import Annotations

MOST_OVER_MCP = 100
_MOST_WARNINGS = 5
_EDITORS: dict[Action, Callable[[Draft, Edit], str]] = {
    "rename": naming.rename,
    "comment": naming.remark,
    "bookmark": naming.remark,
    "note": naming.note,
    "declare": retyping.declare,
    "type": retyping.set_type,
    "struct": structs.make_struct,
    "format": retyping.format_operand,
    "taint": taint_marks.mark,
    "indicator": indicators.indicator,
    "define": definitions.define,
    "undefine": definitions.undefine,
    "patch": definitions.patch,
    "map": memory_map.map_region,
    "undo": undoing.undo,
}


class Annotate(BinaryRequest, kw_only=True, frozen=True):
    edits: Annotated[tuple[Edit, ...], Meta(min_length=1)]
    atomic: Annotated[bool, about("Keep none unless all succeed")] = False
    dry_run: bool = False


class Outcome(Row, kw_only=True):
    ok: bool
    entry: int | None = None
    """Its number in the history. An edit that changed nothing has none."""
    summary: str = ""
    replaced: str = ""
    """The earlier words, name, type or patch that it put something else in place of."""
    error: Problem | None = None

    def __str__(self) -> str:
        return str(self.error or self.summary) + f" (replaced {self.replaced})" * bool(self.replaced)


class Outcomes(Result, kw_only=True):
    applied: int
    failed: int
    results: list[Outcome]

    def present(self) -> list[View]:
        rows = [(n, "ok" if r.ok else "refused", r.entry, str(r)) for n, r in enumerate(self.results, 1)]
        return [Table(("edit", "result", "entry", "detail"), rows)]


def annotate(call: Call, request: Annotate) -> Outcomes:
    """Record what you learn, as a batch of edits, kept for good. By action,
    `value` is: rename, the name; comment, bookmark, the text; note, the text (target: a title); declare, C
    structs, enums or typedefs; type, a C type or prototype; struct, a name for one made from variable's accesses;
    define, function, code, data, string or utf-16; patch, hex bytes (the file is untouched); map, ram,
    peripheral or copy SOURCE (no target: an SVD path); format, dec, char, offset, a struct or an enum; taint, source,
    sink or sanitiser; indicator (target: the IOC), its kind or dismiss; undo, a history entry, else the last batch.
    An empty value removes."""
    if call.paged and len(request.edits) > MOST_OVER_MCP:
        raise BinloupeError(
            Code.TOO_LARGE, f"A call takes at most {MOST_OVER_MCP} edits.", "Nothing was changed."
        )
    outcomes: list[tuple[Outcome, Entry | None]] = []
    warnings: list[str] = []

    def check(annotations: Annotations) -> list[Entry]:
        draft = Draft(call, annotations)
        outcomes[:] = [_apply(draft, edit) for edit in request.edits]
        warnings[:] = list(dict.fromkeys(draft.warnings))[:_MOST_WARNINGS]
        if request.dry_run or (request.atomic and not all(outcome.ok for outcome, _ in outcomes)):
            return []
        # If the program cannot be indexed with these edits, they must not be kept.
        draft.reanalyse()
        if draft.entries:
            call.workspace.keep_child(call.binary)
        return draft.entries

    call.binary.database.edit(call.workspace.author, check)
    for outcome, entry in outcomes:
        outcome.entry = (entry and entry.id) or None
    results = [outcome for outcome, _ in outcomes]
    failed = sum(not outcome.ok for outcome in results)
    kept = not request.dry_run and not (request.atomic and failed)
    result = Outcomes(applied=len(results) - failed if kept else 0, failed=failed, results=results)
    result.warnings += warnings
    if failed:
        result.warnings.append(f"{failed} of {len(results)} edits were refused.")
    if not kept:
        result.warnings.append("Nothing was kept.")
    if call.paged:
        _fit_one_page(result)
    return result


def _apply(draft: Draft, edit: Edit) -> tuple[Outcome, Entry | None]:
    before = len(draft.entries)
    draft.call.control.check()
    try:
        if edit.variable and edit.action not in ("rename", "type", "struct"):
            raise BinloupeError(Code.BAD_ARGUMENT, "Only rename, type and struct take a variable.")
        if draft.is_map_stale and edit.action != "map":
            draft.reanalyse()
        summary = _EDITORS[edit.action](draft, edit)
    except BinloupeError as error:
        draft.call.control.check()
        draft.roll_back(before)
        return Outcome(ok=False, error=Problem.of(error)), None
    entry = draft.entries[-1] if len(draft.entries) > before else None
    replaced = what_it_replaced(entry) if entry and edit.action != "undo" else ""
    return Outcome(ok=True, summary=summary, replaced=replaced), entry


def _fit_one_page(result: Outcomes) -> None:
    """Every edit keeps its verdict and its code. Words go first from successes, then from the last refusals."""
    by_worth = sorted(result.results, key=lambda outcome: outcome.ok)
    for outcome in reversed(by_worth):
        if json_size(result) < DEFAULT_PAGE - 300:
            return
        outcome.summary, outcome.replaced = "", shorten(outcome.replaced, 20)
        if outcome.error:
            outcome.error = Problem(code=outcome.error.code, message="")


OPERATION = Operation(annotate, read_only=False, repeatable=False, edits=True)
