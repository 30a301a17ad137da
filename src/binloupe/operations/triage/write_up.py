"""The analyst's own part of the report: notes, bookmarks and the functions that they named."""

from collections.abc import Callable

from binloupe.model.text import safe_name, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.triage.report import Marked, Note, Triage

_LONGEST_ON_A_PAGE = 600


def add_annotations(call: Call, report: Triage) -> None:
    program, stored = call.program, call.program.annotations
    fitted: Callable[[str], str] = (lambda text: shorten(text, _LONGEST_ON_A_PAGE)) if call.paged else str
    report.notes = [Note(title=title, text=fitted(text)) for _, title, text in stored.all("note")]
    report.bookmarks = [
        Marked(addr=hex(addr), name=call.names.around(addr) or "", text=fitted(text))
        for addr, _, text in stored.all("bookmark")
    ]
    report.named_functions = [
        Marked(addr=hex(addr), name=safe_name(name), text=fitted(stored.get("comment", addr) or ""))
        for addr, _, name in stored.all("name")
        if program.function(addr)
    ]
