"""A binary that this process has open."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from binloupe.arch import PROCESSORS
from binloupe.model import index, pseudocode
from binloupe.model.errors import BinloupeError
from binloupe.model.image import LoadOptions
from binloupe.operations.annotate.draft import Edit
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.dataflow.tool import Flows
from binloupe.operations.framework import views
from binloupe.operations.framework.operation import execute
from binloupe.operations.inspect import user_data
from binloupe.queries.file_details import details
from binloupe.queries.function_metrics import blocks_of
from binloupe.queries.items import listing_of
from binloupe.queries.names import main_function
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.queries.reader import Reader
from binloupe.queries.targets import find_address, find_function
from binloupe.tui.backends.base import Area, Block, Code, EdgeKind, Overview, Report, Row, Table, TableName
from binloupe.tui.backends.local_listing import lines_of
from binloupe.tui.lines import Line, Piece, c_pieces
from binloupe.types.printing import declaration, definition
from binloupe.workers.control import Control
from binloupe.workspace.prefetch import callees
from binloupe.workspace.workspace import Workspace

_MOST_ACTIVITY = 2000
_SPAN_STYLES = {"function": "name", "global": "name"}


class Local:
    poll_seconds = 0.25
    unsaved = False

    def __init__(self, workspace: Workspace, path: str, options: LoadOptions) -> None:
        self.label = Path(path).name
        self._workspace, self._path, self._options = workspace, path, options

    def connect(self, control: Control) -> Overview:
        self._binary = self._workspace.open(self._path, self._options, control)
        self._binary.idle_seconds = float("inf")
        reader = self._reader(control)
        program, areas = reader.program, []
        for region in listing_of(reader).regions:
            middle = region.start + region.file_size
            areas += [Area(region.start, middle, region.offset, region.name)] * (middle > region.start)
            areas += [Area(middle, region.end, None, region.name)] * (middle < region.end)
        starts = [
            main_function(program),
            *(entry.addr for entry in program.summary.entry_points if entry.kind == "entry"),
        ]
        starts += [next((function.addr for function in program.functions()), None), areas[0].start]
        start = next(addr for addr in starts if addr is not None and addr in program.memory)
        header = program.header
        lacks = frozenset() if PROCESSORS[header.arch].mode_bit else frozenset({"thumb"})
        return Overview(self.label, f"{header.format.upper()} {header.arch}", start, areas, lacks)

    def _reader(self, control: Control) -> Reader:
        return Reader(self._workspace, control, self._workspace.binary(self._binary.id, control))

    def _run(self, control: Control, tool: str, **arguments: Any) -> Any:
        operation = CATALOGUE[tool]
        request = operation.request(binary=self._binary.id, **arguments)
        return execute(operation, request, self._workspace, control)

    def revision(self, control: Control) -> int:
        return self._binary.database.current().revision

    def resolve(self, control: Control, target: str) -> int:
        return find_address(self._reader(control), target)

    def listing(self, control: Control, area: Area, addr: int, count: int, back: bool) -> list[Line]:
        return lines_of(self._reader(control), area, addr, count, back)

    def read(self, control: Control, addr: int, size: int) -> bytes:
        return self._reader(control).program.memory.read(addr, size)

    def pseudocode(self, control: Control, addr: int) -> Code:
        reader = self._reader(control)
        function = find_function(reader, hex(addr))
        found = pseudocode_of(reader, function)
        self._workspace.expect(self._binary, callees(reader.program, function.addr))
        warnings = [Line([Piece(f"// Warning: {warning}", "medium")]) for warning in found.warnings]
        lines = [Line(_pieces(x), x.addrs[0] if x.addrs else None, addrs=x.addrs) for x in found.lines]
        return Code(function.addr, [*warnings, *lines, Line([Piece(f"// {found.check}", "comment")])])

    def blocks(self, control: Control, addr: int) -> list[Block]:
        reader = self._reader(control)
        function = find_function(reader, hex(addr))
        blocks = sorted(blocks_of(reader.program, function), key=lambda block: block.start != function.addr)
        return [Block(b.start, b.end, [(to, _edge_kind(b, to)) for to in b.successors]) for b in blocks]

    def table(self, control: Control, name: TableName) -> Table:
        reader = self._reader(control)
        program = reader.program
        match name:
            case "functions":
                rows = [Row(f.addr, (f.size, reader.names.of_function(f))) for f in program.functions()]
                return Table(("size", "name"), rows)
            case "paths":
                return _steps(self._run(control, "dataflow", kind="paths"))
            case "symbols":
                named: dict[int, tuple[str, str]] = {
                    n.addr: (n.kind, n.name) for n in reversed(program.names())
                }
                named |= {f.addr: (f.kind, reader.names.of_function(f)) for f in program.functions()}
                named |= {a: ("bookmark", text) for a, _, text in program.annotations.all("bookmark")}
                return Table(("kind", "name"), [Row(*item) for item in sorted(named.items())])
            case "strings":
                found = self._run(control, "list_strings").strings
                rows = [
                    Row(int(s.addr, 16), ("suspect" if s.suspect else s.kind, s.references, s.text))
                    for s in found
                ]
                return Table(("kind", "refs", "text"), rows)
            case "linkage":
                rows = [Row(i.addr, ("import", i.library, i.name)) for i in program.imports]
                rows += [Row(e.addr, ("export", e.forward or "", e.name)) for e in program.exports]
                return Table(("kind", "library", "name"), rows)
            case "types":
                known = program.types.definitions
                rows = [
                    Row(None, (t.size or 0, t.name), definition(t.name, known[t.name]))
                    for t in user_data.type_rows(program.types)
                ]
                return Table(("size", "name"), rows)
            case "activity":
                rows = [
                    Row(
                        e.addr,
                        (
                            f"{datetime.fromtimestamp(e.time):%X}",
                            e.author,
                            "(undone) " * bool(e.undone_by) + e.summary,
                        ),
                        str(e.id),
                    )
                    for e in self._binary.database.history(limit=_MOST_ACTIVITY)
                ]
                return Table(("time", "by", "edit"), rows)

    def references(self, control: Control, addr: int, variable: str = "") -> Table:
        found = self._run(control, "xrefs", target=hex(addr), variable=variable).xrefs
        rows = [Row(int(x.addr, 16), (x.kind, x.function or "", x.text)) for x in found]
        return Table(("kind", "function", "text"), rows)

    def triage(self, control: Control, full: bool) -> Report:
        result = self._run(control, "triage", depth="full" if full else "quick")
        reader = self._reader(control)
        locate = reader.program.memory.address_of_offset
        entropy = [(float(window.value), locate(window.offset or 0)) for window in details(reader, "entropy")]
        tables = {table.title: _addressed(table) for table in result.tables()}
        if result.warnings:
            tables["Warnings"] = Table((), [Row(None, (warning,)) for warning in result.warnings])
        return Report(result.summary, entropy, tables)

    def present_value(self, control: Control, edit: Edit) -> str:
        reader, addr = self._reader(control), int(edit.target, 16)
        function = reader.program.function(addr)
        if edit.action == "comment":
            return str(reader.program.annotations.get("comment", addr) or "")
        if edit.action == "struct":
            return ""
        if edit.action == "rename":
            return edit.variable or reader.names.at(addr) or ""
        if not edit.variable and (given := reader.program.type_at(addr)):
            return declaration(given, (function and reader.names.at(addr)) or "")
        if function is None:
            return ""
        code = pseudocode_of(reader, function)
        return next((v.type for v in code.variables if v.name == edit.variable), code.prototype)

    def edit(self, control: Control, edit: Edit) -> str:
        if (edit.action, edit.value) == ("define", "thumb"):
            function = self._reader(control).program.function_at(int(edit.target, 16))
            if function:
                edit = Edit(
                    action="define", target=hex(function.addr), value="arm" if function.thumb else "thumb"
                )
        (outcome,) = self._run(control, "annotate", edits=(edit,)).results
        if error := outcome.error:
            raise BinloupeError(error.code, error.message, error.hint)
        return str(outcome.summary)

    def save(self, control: Control) -> str:
        return "Every edit is on disk already."

    def close(self) -> None:
        pass


def _pieces(line: pseudocode.Line) -> Iterator[Piece]:
    done = 0
    for span in sorted(line.spans, key=lambda span: span.start):
        yield from c_pieces(line.text[done : span.start])
        ref = span.ref if isinstance(span.ref, int) else None
        yield Piece(line.text[span.start : span.end], _SPAN_STYLES.get(span.kind, span.kind), ref)
        done = span.end
    yield from c_pieces(line.text[done:])


def _edge_kind(block: index.Block, target: int) -> EdgeKind:
    if block.exit == index.Exit.BRANCH:
        return "not-taken" if target == block.end else "taken"
    return "case" if block.exit == index.Exit.SWITCH else "always"


def _steps(flows: Flows) -> Table:
    """Each path has a row that leads to its sink, and then one for each step."""
    rows = []
    for number, path in enumerate(flows.paths or (), 1):
        lines = [line for line in path.lines if line.addr]
        heading = "; ".join([str(path), *map(": ".join, path.evidence())])
        rows += [Row(int(line.addr, 16), (number, "", heading)) for line in lines[-1:]]
        rows += [Row(int(line.addr, 16), (number, line.function, f"  {line.text}"), "step") for line in lines]
    rows += [Row(None, ("", "warning", warning)) for warning in flows.warnings]
    return Table(("path", "function", "step"), rows)


def _addressed(view: views.Table) -> Table:
    """A table of a report, with its column of addresses made into places to go to."""
    cells = [[cell.rstrip() for cell in row] for row in view.cells()[bool(view.columns) :]]
    if "addr" not in view.columns:
        return Table(view.columns, [Row(None, row) for row in cells])
    at = list(view.columns).index("addr")
    rows = [Row(int(row[at], 16) if row[at][:2] == "0x" else None, row[:at] + row[at + 1 :]) for row in cells]
    return Table([column for column in view.columns if column != "addr"], rows)
