"""The first look at a file."""

from typing import Any

from binloupe.model.text import safe_name, shorten
from binloupe.operations import inspect
from binloupe.operations.base import DEFAULT_PAGE, BinaryRequest, Result, Row
from binloupe.operations.binaries import main_function
from binloupe.operations.call import Call, json_size
from binloupe.operations.views import Table, View, facts
from binloupe.triage import indicators, structure
from binloupe.triage.findings import Finding, Indicator

_ROOM = DEFAULT_PAGE - 600
_WHERE_THE_REST_IS = {
    "findings": "inspect segments",
    "indicators": "list_strings",
    "sections": "inspect sections",
    "imports": "inspect libraries",
}
_IMPORT_PREVIEW = 900
"""Characters of imported names, shared among the libraries."""


class Imported(Row, kw_only=True):
    library: str
    count: int
    names: list[str]


class Lead(Row, kw_only=True):
    addr: str
    name: str
    reason: str


class Triage(Result, kw_only=True):
    path: str
    format: str
    arch: str
    type: str
    size: int
    sha256: str
    sha1: str
    md5: str
    entropy: float
    packed: bool
    details: dict[str, Any]
    mitigations: dict[str, bool]
    findings: list[Finding]
    indicators: list[Indicator]
    sections: list[inspect.RegionRow]
    imports: list[Imported]
    function_count: int
    string_count: int
    start_at: list[Lead]
    more: list[str] = []
    """Which lists show only their first rows, and where the rest is."""

    def present(self) -> list[View]:
        identity = {
            "file": self.path,
            "kind": f"{self.format.upper()} {self.arch} {self.type}, {self.size:,} bytes",
            "sha256": self.sha256,
            "sha1": self.sha1,
            "md5": self.md5,
            "entropy": self.entropy,
            "packed": self.packed,
            **self.details,
            "mitigations": [name for name, present in self.mitigations.items() if present],
            "lacks": [name for name, present in self.mitigations.items() if not present],
            "contents": f"{self.function_count:,} functions, {self.string_count:,} strings",
        }
        imports = [(i.library, i.count, i.names + ["…"] * (i.count > len(i.names))) for i in self.imports]
        return [
            facts(identity.items()),
            inspect.table_of(self.findings, "Findings"),
            inspect.table_of(self.indicators, "Indicators"),
            inspect.table_of(self.sections, "Sections"),
            Table(("library", "count", "names"), imports, "Imports"),
            inspect.table_of(self.start_at, "Where to start reading"),
            *self.more,
        ]


def triage(call: Call, request: BinaryRequest) -> Triage:
    """Start here: what the file is, its hashes, sections, imports and mitigations, whether it is packed, and
    where to start reading."""
    program = call.program
    summary, header = program.summary, program.header
    findings = structure.findings(program)
    leads = _leads(call)
    call.workspace.expect(call.binary, [int(lead.addr, 16) for lead in leads[:2]])
    result = Triage(
        path=safe_name(str(call.binary.source.path)),
        format=header.format,
        arch=header.arch,
        type=header.type,
        size=summary.file.size,
        sha256=summary.file.sha256,
        sha1=summary.file.sha1,
        md5=summary.file.md5,
        entropy=round(summary.file.entropy, 2),
        packed=any(finding.id == "packed" for finding in findings),
        details={key: shorten(safe_name(value), 120) for key, value in header.details.items()},
        mitigations=header.mitigations,
        findings=findings,
        indicators=indicators.find(program),
        sections=inspect.sections(call) or inspect.segments(call),
        imports=_imports(call),
        function_count=summary.functions,
        string_count=summary.strings,
        start_at=leads,
        warnings=list(summary.warnings),
    )
    if call.paged:
        _fit_one_page(result)
    return result


def _fit_one_page(result: Triage) -> None:
    """Shorten whichever list takes most room, until the whole fits."""
    totals = {name: len(getattr(result, name)) for name in _WHERE_THE_REST_IS}
    while json_size(result) > _ROOM:
        name = max(totals, key=lambda name: json_size(getattr(result, name)))
        if not (rows := getattr(result, name)):
            break
        setattr(result, name, rows[: len(rows) * 3 // 4])
    result.more = [
        f"{len(getattr(result, name))} of {total} {name} are shown: see {_WHERE_THE_REST_IS[name]}."
        for name, total in totals.items()
        if len(getattr(result, name)) < total
    ]


def _imports(call: Call) -> list[Imported]:
    grouped: dict[str, list[str]] = {safe_name(library): [] for library in call.program.header.libraries}
    for row in inspect.imports(call):
        grouped.setdefault(row.library or "(any)", []).append(row.name)
    rows = []
    for library, names in sorted(grouped.items(), key=lambda item: -len(item[1])):
        room = max(_IMPORT_PREVIEW // len(grouped), 60)
        preview = [name for name in names if (room := room - len(name) - 3) > 0]
        rows.append(Imported(library=shorten(library, 80), count=len(names), names=preview))
    return rows


def _leads(call: Call) -> list[Lead]:
    program = call.program
    reasons: dict[int, str] = {}
    if (main := main_function(program)) is not None:
        reasons[main] = "main function"
    for kind, reason in (("tls", "TLS callback: runs before the entry point"), ("entry", "entry point")):
        for entry in [entry for entry in program.summary.entry_points if entry.kind == kind][:2]:
            reasons.setdefault(entry.addr, reason)
    functions = [function for function in program.functions() if function.kind == "function"]
    if main is None:
        exported = {export.addr for export in program.exports}
        for function in sorted((f for f in functions if f.addr in exported), key=lambda f: -f.size)[:2]:
            reasons.setdefault(function.addr, f"large export: {function.size} bytes")
    for function in sorted(functions, key=lambda function: -function.complexity)[:2]:
        reasons.setdefault(function.addr, f"most complex: {function.complexity} paths")
    for function in sorted(functions, key=lambda function: -function.refs)[:1]:
        reasons.setdefault(function.addr, f"most used: {function.refs} references")
    return [
        Lead(addr=hex(addr), name=shorten(call.names.at(addr) or "", 60), reason=reason)
        for addr, reason in reasons.items()
    ]
