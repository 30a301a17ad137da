"""What changed between two builds."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal

from msgspec import UNSET, UnsetType

from binloupe.analysis.compare.fingerprints import real_strings
from binloupe.arch import PROCESSORS
from binloupe.model.comparison import Comparison, Pair
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import safe_name, shorten
from binloupe.operations.diff.carry import carry
from binloupe.operations.diff.code import unified
from binloupe.operations.diff.data import ChangedData, data_row
from binloupe.operations.framework.call import Call, pieces
from binloupe.operations.framework.messages import ListRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, View, facts, table_of
from binloupe.queries.file_details import details
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.queries.targets import fail, find_function
from binloupe.store.program import Program
from binloupe.workers.tasks.compare import CompareTask

_LISTS = (
    "changed",
    "added",
    "removed",
    "unchanged",
    "imports",
    "exports",
    "sections",
    "strings",
    "data",
    "not_carried",
)
_LONGEST_TEXT = 200


class Diff(ListRequest, kw_only=True, frozen=True):
    binary: Annotated[str, about("The old build")] = ""
    new: Annotated[str, about("The new build: an id or a path")]
    target: Annotated[str, about("A function of the old build, to diff its pseudocode")] = ""
    part: Annotated[
        Literal["changes", "unchanged", "strings", "data", "hashes"],
        about("hashes gives TLSH and ssdeep distances"),
    ] = "changes"
    carry: Annotated[bool, about("Copy annotations and symbols to the new build")] = False


class Matched(Row, kw_only=True):
    old_addr: str
    new_addr: str
    name: str
    new_name: str = ""
    differs: str = ""
    similarity: float
    matched_by: str


class Unmatched(Row, kw_only=True):
    addr: str
    name: str
    size: int


class Other(Row, kw_only=True):
    change: str
    text: str


class Differences(PagedResult, kw_only=True):
    new: str
    summary: dict[str, Any] = {}
    changed: list[Matched] = []
    added: list[Unmatched] = []
    removed: list[Unmatched] = []
    unchanged: list[Matched] = []
    imports: list[Other] = []
    exports: list[Other] = []
    sections: list[Other] = []
    strings: list[Other] = []
    data: list[ChangedData] = []
    not_carried: list[Other] = []
    code: str | UnsetType = UNSET

    def present(self) -> list[View]:
        tables = [
            table_of(rows, name.replace("_", " ").capitalize())
            for name in _LISTS
            if (rows := getattr(self, name))
        ]
        summary = [facts((name.replace("_", " "), value) for name, value in self.summary.items())] * bool(
            self.summary
        )
        return [*summary, *tables, *([Source(self.code, "diff")] if self.code else [])]


def diff(call: Call, request: Diff) -> Differences:
    """Diff two builds, stripped or not (patch diffing). Lists the changed, added and removed functions, and changed
    imports, exports, sections, strings and data. What only moved is not a change."""
    if request.target and request.part != "changes":
        raise BinloupeError(Code.BAD_ARGUMENT, "Give a target or a part, not both.")
    if request.carry and (request.target or request.part == "hashes"):
        raise BinloupeError(Code.BAD_ARGUMENT, "carry is for the whole file.", "Leave out target and part.")
    new = call.on(request.new)
    result = Differences(new=new.binary.id)
    if request.part == "hashes":
        result.summary = _distances(call, new)
        return result
    ours, theirs = (PROCESSORS[side.program.header.arch].name for side in (call, new))
    if ours != theirs:
        raise fail(call, Code.UNSUPPORTED, f"It is {ours} code, and {new.binary.name} is {theirs}.")
    task = CompareTask(new.folder, old_folder=call.folder)
    name = f"diff-{call.program.folder.name}"
    comparison = new.derive(name, task)
    if request.target:
        return _one_function(call, new, request.target, comparison, result)

    def whole() -> tuple[dict[str, Any], list[tuple[str, Any]]]:
        return _listed(call, new, comparison, request)

    result.summary, rows = call.remember(
        whole, reuse=bool(request.cursor), weight=lambda found: len(found[1])
    )
    for part, row in call.fill(result, rows, lambda row: row):
        getattr(result, part).append(row)
    return result


def _named(call: Call, addr: int) -> Unmatched:
    function = call.program.function(addr)
    assert function
    return Unmatched(addr=hex(addr), name=shorten(call.names.of_function(function), 120), size=function.size)


def _matched(old: Call, new: Call, pair: Pair) -> Matched:
    name, new_name = _named(old, pair.old).name, _named(new, pair.new).name
    return Matched(
        old_addr=hex(pair.old),
        new_addr=hex(pair.new),
        name=name,
        new_name="" if new_name in (name, f"sub_{pair.new:x}") else new_name,
        differs=", ".join(pair.differs),
        # It leaves numbers and registers out, so it can be whole when the code is not the same.
        similarity=min(pair.similarity, 0.99) if "code" in pair.differs else pair.similarity,
        matched_by=pair.evidence,
    )


def _listed(
    old: Call, new: Call, comparison: Comparison, request: Diff
) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    def either(texts: Callable[[Program], Iterable[str]]) -> list[Other]:
        before, after = (dict.fromkeys(texts(side.program)) for side in (old, new))
        return [
            Other(change=change, text=safe_name(shorten(text, _LONGEST_TEXT)))
            for change, these, those in (("added", after, before), ("removed", before, after))
            for text in these
            if text not in those
        ]

    changed = sorted((pair for pair in comparison.pairs if pair.differs), key=lambda pair: pair.similarity)
    parts: dict[str, list[Any]] = {
        "changed": [_matched(old, new, pair) for pair in changed],
        "added": [_named(new, addr) for addr in comparison.added],
        "removed": [_named(old, addr) for addr in comparison.removed],
        "imports": either(lambda program: (entry.name for entry in program.imports)),
        "exports": either(lambda program: (entry.name for entry in program.exports)),
        "sections": list(_sections(old.program, new.program)),
        "strings": either(_used_strings),
        "data": [data_row(old, new, change) for change in comparison.data],
    }
    summary: dict[str, Any] = {"matched": len(comparison.pairs)} | {
        part: len(rows) for part, rows in parts.items()
    }
    if request.part == "unchanged":
        parts = {"unchanged": [_matched(old, new, pair) for pair in comparison.pairs if not pair.differs]}
    elif request.part != "changes":
        parts = {request.part: parts[request.part]}
    if request.carry:
        summary["carried"], left = carry(old, new, comparison)
        texts = ((f"{edit.action} {edit.target} {edit.value or ''}", reason) for edit, reason in left)
        others = [Other(change=safe_name(shorten(text, 100)), text=reason) for text, reason in texts]
        parts = {"not_carried": others} | parts
    return summary, [(part, row) for part, rows in parts.items() for row in rows]


def _used_strings(program: Program) -> Iterator[str]:
    """Runs of text that nothing refers to are mostly addresses and tables, which differ in every build."""
    return (s.text for s in real_strings(program) if program.references_to(s.addr, s.addr + s.size))


def _sections(old: Program, new: Program) -> Iterator[Other]:
    before, after = (
        {r.name: f"{r.size:#x} bytes, {r.perms}" for r in p.summary.sections} for p in (old, new)
    )
    for name in before | after:
        if before.get(name) != after.get(name):
            change = "added" if name not in before else "removed" if name not in after else "changed"
            states = " -> ".join(filter(None, (before.get(name), after.get(name))))
            yield Other(change=change, text=f"{safe_name(name)}: {states}")


def _one_function(
    old: Call, new: Call, target: str, comparison: Comparison, result: Differences
) -> Differences:
    function = find_function(old, target)
    pair = next((pair for pair in comparison.pairs if pair.old == function.addr), None)
    if pair is None or (partner := new.program.function(pair.new)) is None:
        message = f"{old.names.of_function(function)} has no match in {new.binary.name}."
        raise fail(old, Code.UNKNOWN_TARGET, message, "Give the old_addr of a changed function.")
    (result.changed if pair.differs else result.unchanged).append(_matched(old, new, pair))

    def whole() -> list[str]:
        before, after = pseudocode_of(old, function), pseudocode_of(new, partner)
        lines = list(unified(before.lines, after.lines, {p.old: p.new for p in comparison.pairs}))
        return [piece for line in lines or ["The pseudocode is the same."] for piece in pieces(line)]

    result.code = "".join(old.fill(result, old.remember(whole, reuse=bool(old.offset)), str))
    return result


def _distances(old: Call, new: Call) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for kind in ("tlsh", "ssdeep"):
        hashes = [row.value for side in (old, new) for row in details(side, kind)]
        if len(hashes) < 2:
            raise BinloupeError(Code.UNSUPPORTED, f"One of the files is too short or too uniform for {kind}.")
        if kind == "tlsh":
            import tlsh

            found["tlsh_distance"] = tlsh.diff(*hashes)
        else:
            import ppdeep

            found["ssdeep_similarity"] = ppdeep.compare(*hashes)
    return found


OPERATION = Operation(diff, "diff", ("new", "target"), read_only=False, repeatable=False)
