"""The first look at a file: what it is, what it can do, and where to start reading."""

import time
from collections.abc import Callable
from typing import Annotated, Generic, Literal, TypeVar, get_args

from msgspec import UNSET, UnsetType, structs

from binloupe.model import extras
from binloupe.model.capabilities import Capability, Severity
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.survey import Detail
from binloupe.model.text import quoted, safe_name, shorten
from binloupe.operations import inspect, marking
from binloupe.operations.base import DEFAULT_PAGE, BinaryRequest, Result, Row, about
from binloupe.operations.binaries import Origin, main_function, origin_of
from binloupe.operations.call import Call, execute, json_size
from binloupe.operations.capabilities import matched
from binloupe.operations.hidden_strings import HiddenString, recovered
from binloupe.operations.survey import FOR_TRIAGE, survey
from binloupe.operations.suspect_text import SuspectText, steering
from binloupe.operations.views import Table, View, facts
from binloupe.triage import indicators, structure
from binloupe.triage.findings import Finding, Indicator
from binloupe.triage.summary import summary

T = TypeVar("T")
_ROOM = DEFAULT_PAGE - 500 - marking.ROOM
_WHERE_THE_REST_IS = {
    "findings": "capabilities and inspect",
    "capabilities": "capabilities",
    "suspect_text": "list_strings",
    "indicators": "inspect indicators",
    "sections": "inspect sections",
    "imports": "inspect libraries",
}
_IMPORT_PREVIEW = 700
"""Characters of imported names, shared among the libraries."""
_PATIENCE = 1.5
"""Seconds that an MCP call waits for the slow parts before it leaves them to a job."""
_MANY_DECODED = _WORTH_A_LOOK = 5
_LARGEST_FOR_SSDEEP = 256 << 10


class TriageRequest(BinaryRequest, kw_only=True, frozen=True):
    depth: Annotated[
        Literal["auto", "quick", "full"], about("quick skips capabilities and emulation; full waits for them")
    ] = "auto"


class Imported(Row, kw_only=True):
    library: str
    count: int
    names: list[str]


class Lead(Row, kw_only=True):
    addr: str
    name: str
    reason: str


class Ability(Row, kw_only=True):
    addr: str | None
    name: str
    area: str
    attack: list[str] = []


class Triage(Result, kw_only=True):
    summary: str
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
    origin: Origin | UnsetType = UNSET
    details: dict[str, str]
    mitigations: dict[str, bool]
    findings: list[Finding]
    suspect_text: list[SuspectText] = []
    capabilities: list[Ability] = []
    indicators: list[Indicator]
    sections: list[inspect.RegionRow]
    imports: list[Imported]
    function_count: int
    string_count: int
    start_at: list[Lead]
    not_examined: list[str]
    more: list[str] = []
    """Which lists show only their first rows, and where the rest is."""
    job: str | UnsetType = UNSET
    """Gives the report again, with its slow parts."""

    def identity(self) -> Table:
        rows = {
            "file": self.path,
            "taken from": self.origin and f"{self.origin.parent or 'given bytes'} ({self.origin.how})",
            "kind": f"{self.format.upper()} {self.arch} {self.type}, {self.size:,} bytes",
            "contents": f"{self.function_count:,} functions, {self.string_count:,} strings",
            "sha256": self.sha256,
            "sha1": self.sha1,
            "md5": self.md5,
            "entropy": self.entropy,
            "packed": self.packed,
            **self.details,
            "mitigations": [name for name, present in self.mitigations.items() if present],
            "lacks": [name for name, present in self.mitigations.items() if not present],
        }
        return facts(((key, value) for key, value in rows.items() if value is not UNSET), "Identity")

    def present(self) -> list[View]:
        imports = [(i.library, i.count, i.names + ["…"] * (i.count > len(i.names))) for i in self.imports]
        findings = [(f.severity, f.id, f.addr, f.evidence) for f in self.findings]
        abilities = [(a.area, a.name, a.addr, a.attack) for a in self.capabilities]
        suspects = [(s.addr, s.reason, f'"{s.text}"') for s in self.suspect_text]
        return [
            self.summary,
            Table(("severity", "finding", "addr", "evidence"), findings, "Findings"),
            *[Table(("addr", "reason", "text"), suspects, "Suspect text")] * bool(suspects),
            inspect.table_of(self.start_at, "Where to start reading"),
            *[Table(("area", "capability", "addr", "ATT&CK"), abilities, "Capabilities")]
            * ("rule_set" in self.details),
            inspect.table_of(self.indicators, "Indicators"),
            self.identity(),
            inspect.table_of(self.sections, "Sections"),
            Table(("library", "count", "names"), imports, "Imports"),
            Table((), [[line] for line in self.not_examined], "Not examined"),
            *self.more,
        ]


class _SlowPart(Generic[T]):
    """Work that goes on in a worker while the rest of the report is made."""

    def __init__(self, name: str, read: Callable[[float | None], T]) -> None:
        self.name = name
        self.found: T | None = None
        self.error: BinloupeError | None = None
        self._read = read

    @property
    def unfinished(self) -> bool:
        return self.found is None and self.error is None

    def collect(self, deadline: float | None) -> None:
        try:
            if self.unfinished:
                self.found = self._read(deadline and max(deadline - time.monotonic(), 0))
        except TimeoutError:
            pass
        except BinloupeError as error:
            self.error = error


class _SlowParts:
    """Starts them all at once, and collects those that finish in time."""

    def __init__(self, call: Call, depth: str) -> None:
        self.capabilities = _SlowPart("capabilities", lambda wait: matched(call, wait=wait))
        self.strings = _SlowPart("hidden strings", lambda wait: recovered(call, wait=wait))
        self._call = call
        self._parts = (self.capabilities, self.strings)
        self._patience = _PATIENCE if call.paged and depth == "auto" else None
        for part in self._parts:
            if depth == "quick":
                part.error = BinloupeError(Code.UNSUPPORTED, "left out of a quick triage.")
            part.collect(time.monotonic())

    def finish(self) -> None:
        """Every part is asked even after a cancellation, since asking is what stops it."""
        deadline = self._patience and time.monotonic() + self._patience
        for part in self._parts:
            part.collect(deadline)
        self._call.control.check()

    @property
    def unfinished(self) -> list[str]:
        return [part.name for part in self._parts if part.unfinished]

    def errors(self, *, expected: bool) -> list[str]:
        return [
            shorten(f"{part.name.capitalize()}: {part.error}", 300)
            for part in self._parts
            if part.error and expected == (part.error.code in (Code.MISSING_EXTRA, Code.UNSUPPORTED))
        ]


def triage(call: Call, request: TriageRequest) -> Triage:
    """Start here: what the file is, findings by severity with evidence, capabilities, indicators and where to
    start reading. If slow parts are still running, `job` gives the whole report."""
    program = call.program
    stored, header = program.summary, program.header
    slow = _SlowParts(call, request.depth)
    warnings = list(stored.warnings)
    hashes = (
        ("tlsh", "ssdeep")[: 1 + (stored.file.size <= _LARGEST_FOR_SSDEEP)]
        if extras.is_installed("hashes")
        else ()
    )
    parts: dict[str, list[Detail]] = {}
    for group in filter(None, (FOR_TRIAGE, hashes)):
        try:
            surveyed = survey(call, group)
        except BinloupeError as error:
            warnings.append(f"The scans ({', '.join(group)}) are missing: {error}")
        else:
            parts |= surveyed.parts
            warnings += [f"The part {part} is missing: {why}" for part, why in surveyed.failures.items()]
    slow.finish()

    findings = structure.findings(program, parts)
    details = {key: shorten(safe_name(value), 120) for key, value in header.details.items()}
    details |= {row.name: row.value for part in ("imphash", *hashes) for row in parts.get(part, [])}
    found, hidden = slow.capabilities.found, slow.strings.found
    capabilities = found.capabilities if found else []
    if found:
        details["rule_set"] = found.rule_set
    findings += [_finding(capability) for capability in capabilities if capability.severity != "info"]
    areas = list(dict.fromkeys(_area(c.namespace) for c in capabilities if _is_worth_summing_up(c)))
    if hidden and hidden.strings:
        findings.append(_hidden_finding(hidden.strings))
        clues = indicators.find(program, [(string.addr, string.text) for string in hidden.strings])
    else:
        clues = list(call.remember(lambda: indicators.find(program)))
    suspects = steering(call, [(string.addr, string.text) for string in hidden.strings] if hidden else [])
    findings += suspects.findings
    findings.sort(key=lambda finding: -get_args(Severity).index(finding.severity))
    leads = _leads(call, findings)
    call.workspace.expect(call.binary, [int(lead.addr, 16) for lead in leads[:2]])
    result = Triage(
        summary=summary(program, parts, findings, areas),
        path=safe_name(str(call.binary.source.path)),
        format=header.format,
        arch=header.arch,
        type=header.type,
        size=stored.file.size,
        sha256=stored.file.sha256,
        sha1=stored.file.sha1,
        md5=stored.file.md5,
        entropy=round(stored.file.entropy, 2),
        packed=any(finding.id == "packed" for finding in findings),
        origin=origin_of(call.workspace, call.binary),
        details=details,
        mitigations=header.mitigations,
        findings=findings,
        suspect_text=suspects.rows,
        capabilities=list(map(_ability, capabilities)),
        indicators=clues,
        sections=inspect.sections(call) or inspect.segments(call),
        imports=_imports(call),
        function_count=stored.functions,
        string_count=stored.strings,
        start_at=leads,
        not_examined=[
            *slow.errors(expected=True),
            *(hidden.warnings if hidden else ()),
            *_never_examined(call, findings, hashes),
        ],
        warnings=warnings + slow.errors(expected=False),
    )
    if slow.unfinished:
        _leave_to_a_job(call, request, result, slow.unfinished)
    totals = {name: len(getattr(result, name)) for name in _WHERE_THE_REST_IS}
    if call.paged:
        _fit_one_page(result)
    result.more = [
        f"{len(getattr(result, name))} of {total} {name} are shown: see {_WHERE_THE_REST_IS[name]}."
        for name, total in (totals | {"suspect_text": suspects.total}).items()
        if len(getattr(result, name)) < total
    ]
    return result


def _ability(capability: Capability) -> Ability:
    attack = [tag.partition(" ")[0] for tag in capability.attack]
    addr = next(map(hex, capability.addrs), None)
    return Ability(addr=addr, name=capability.name, area=_area(capability.namespace), attack=attack)


def _hidden_finding(strings: list[HiddenString]) -> Finding:
    """Ordinary code builds strings on the stack, and pieces a few together, so that alone says nothing."""
    telling = [s for s in strings if s.kind != "stack"]
    shown = sorted(telling or strings, key=lambda s: not any(indicators.in_text(s.text)))
    severity: Severity = "low" if len(telling) >= _MANY_DECODED else "info"
    if telling and any(indicators.in_text(shown[0].text)):
        severity = "medium"
    examples = ", ".join(dict.fromkeys(quoted(shorten(s.text, 50)) for s in shown[:3]))
    how = "decoded as it runs" if telling else "built on the stack"
    evidence = f"{len(shown)} {'string is' if len(shown) == 1 else 'strings are'} {how}: {examples}"
    evidence += '. list_strings with only="hidden" has them in full.' * (len(shown) > 3 or "…" in examples)
    return Finding(id="hidden-strings", severity=severity, addr=hex(shown[0].addr), evidence=evidence)


def _finding(capability: Capability) -> Finding:
    evidence = shorten("; ".join(capability.evidence), 280)
    addr = next(map(hex, capability.addrs), None)
    return Finding(id=capability.name, severity=capability.severity, addr=addr, evidence=evidence)


def _is_worth_summing_up(capability: Capability) -> bool:
    """Some areas only describe the file, and one sounds worse than its ordinary members are."""
    area = capability.namespace.partition("/")[0]
    if area == "anti-analysis":
        return capability.severity in ("medium", "high")
    return area not in ("", "compiler", "executable", "linking", "runtime")


def _area(namespace: str) -> str:
    """`host-interaction/file-system/read` is about `file-system`."""
    first, *rest = namespace.split("/")
    return (rest[0] if rest and first in ("host-interaction", "data-manipulation") else first) or "other"


def _never_examined(call: Call, findings: list[Finding], hashes: tuple[str, ...]) -> list[str]:
    lines = ["The file was not run, and no YARA rules or reputation service were consulted."]
    if any(finding.id in ("packed", "wrapper", "embedded-program", "overlay") for finding in findings):
        lines.append("What is packed, embedded or appended: extract and transform can open it.")
    program = call.program
    if (
        not program.imports
        and program.header.format == "elf"
        and len(program.names()) < program.summary.functions // 2
    ):
        lines.append(
            "Calls to the C library and the kernel: the file has no imports or symbols to name them."
        )
    if not hashes:
        lines.append("tlsh and ssdeep: they need the extra `hashes`.")
    return lines


def _leave_to_a_job(call: Call, request: TriageRequest, result: Triage, unfinished: list[str]) -> None:
    workspace, whole = call.workspace, structs.replace(request, binary=call.binary.id, depth="full")
    job = workspace.jobs.start(
        "triage",
        lambda control: execute(call.operation, whole, workspace, control, paged=True),
        call.control.client,
    )
    workspace.jobs.keep(job)
    result.job = job.id
    result.warnings.append(
        f'Still running: {", ".join(unfinished)}. Call job with job="{job.id}" for the whole report.'
    )


def _fit_one_page(result: Triage) -> None:
    """Shorten whichever list takes most room, until the whole fits. Findings count for less, so they go last."""
    while json_size(result) > _ROOM - 350:
        name = max(
            _WHERE_THE_REST_IS,
            key=lambda name: json_size(getattr(result, name)) / (3 if name == "findings" else 1),
        )
        if not (rows := getattr(result, name)):
            break
        setattr(result, name, rows[: len(rows) * 3 // 4])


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


def _leads(call: Call, findings: list[Finding]) -> list[Lead]:
    """Library functions are left out."""
    program = call.program
    reasons: dict[int, str] = {}
    if (main := main_function(program)) is not None:
        reasons[main] = "main function"
    for finding in [
        f for f in findings if f.severity in ("high", "medium") and (f.addr or "").startswith("0x")
    ][:3]:
        if holder := program.function_at(int(finding.addr or "", 16)):
            reasons.setdefault(holder.addr, finding.id)
    for kind, reason in (("tls", "TLS callback: runs before the entry point"), ("entry", "entry point")):
        for entry in [entry for entry in program.summary.entry_points if entry.kind == kind][:2]:
            reasons.setdefault(entry.addr, reason)
    functions = [function for function in program.functions() if function.kind == "function"]
    if main is None:
        exported = {export.addr for export in program.exports}
        for function in sorted((f for f in functions if f.addr in exported), key=lambda f: -f.size)[:2]:
            reasons.setdefault(function.addr, f"large export: {function.size} bytes")
    for function in sorted(functions, key=lambda function: -function.complexity)[:2]:
        if function.complexity >= _WORTH_A_LOOK:
            reasons.setdefault(function.addr, f"most complex: {function.complexity} paths")
    for function in sorted(functions, key=lambda function: -function.refs)[:1]:
        if function.refs >= _WORTH_A_LOOK:
            reasons.setdefault(function.addr, f"most used: {function.refs} references")
    return [
        Lead(addr=hex(addr), name=shorten(call.names.at(addr) or "", 60), reason=reason)
        for addr, reason in reasons.items()
    ]
