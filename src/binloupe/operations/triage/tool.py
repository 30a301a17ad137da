"""The first look at a file: what it is, what it can do, and where to start reading."""

from typing import Annotated, Literal, get_args

from msgspec import structs

from binloupe.analysis.triage import indicators, structure
from binloupe.analysis.triage.findings import Finding
from binloupe.analysis.triage.summary import summary
from binloupe.model import extras
from binloupe.model.capabilities import Severity
from binloupe.model.errors import BinloupeError
from binloupe.model.survey import Detail
from binloupe.model.text import safe_name, shorten
from binloupe.operations.extract import Item, Password
from binloupe.operations.framework import marking
from binloupe.operations.framework.call import Call, json_size
from binloupe.operations.framework.messages import DEFAULT_PAGE, BinaryRequest, about
from binloupe.operations.framework.operation import Operation, execute
from binloupe.operations.inspect import tables
from binloupe.operations.open_binary import origin_of
from binloupe.operations.triage import other_files
from binloupe.operations.triage.findings import ability, area, finding, hidden_findings, is_worth_summing_up
from binloupe.operations.triage.leads import leads_of
from binloupe.operations.triage.report import Imported, Triage
from binloupe.operations.triage.slow_parts import SlowParts
from binloupe.operations.triage.suspect_text import steering
from binloupe.operations.triage.write_up import add_annotations
from binloupe.queries.file_details import FOR_TRIAGE, survey

_ROOM = DEFAULT_PAGE - 500 - marking.ROOM
_WHERE_THE_REST_IS = {
    "members": "extract",
    **dict.fromkeys(("notes", "bookmarks", "named_functions"), "inspect annotations"),
    "findings": "capabilities and inspect",
    "capabilities": "capabilities",
    "suspect_text": "list_strings",
    "indicators": "inspect indicators",
    "sections": "inspect sections",
    "imports": "inspect libraries",
}
_IMPORT_PREVIEW = 700
"""Characters of imported names, shared among the libraries."""
_LARGEST_FOR_SSDEEP = 256 << 10


class TriageRequest(BinaryRequest, kw_only=True, frozen=True):
    depth: Annotated[
        Literal["auto", "quick", "full"], about("quick skips capabilities and emulation; full waits for them")
    ] = "auto"
    password: Password = ""


def triage(call: Call, request: TriageRequest) -> Triage:
    """Start here: what a file or archive is and where to look. Gives packing, findings, capabilities, IOCs,
    imphash and your notes. If parts are unfinished, `job` gives it all."""
    members: list[Item] = []
    result = None
    while result is None and (source := call.data_file):
        listing = other_files.members_of(call, source, request.password) if source.is_archive() else None
        members = other_files.items_of(listing) if listing else members
        if listing and len(members) == 1 and listing.members[0].size:
            child = other_files.only_member(call, source, listing, request.password)
            call.turn_to(child, f"{source.path.name}({members[0].name})")
        else:
            result = other_files.describe(call, source, listing)
    result, suspects = (result, 0) if result else _of_program(call, request)
    result.members = members
    totals = {name: len(getattr(result, name)) for name in _WHERE_THE_REST_IS} | {"suspect_text": suspects}
    if call.paged:
        _fit_one_page(result)
    result.more = [
        f"{len(getattr(result, name))} of {total} {name} are shown: see {_WHERE_THE_REST_IS[name]}."
        for name, total in totals.items()
        if len(getattr(result, name)) < total
    ]
    return result


def _of_program(call: Call, request: TriageRequest) -> tuple[Triage, int]:
    """The report, and how many texts are suspect in all."""
    program = call.program
    stored, header = program.summary, program.header
    slow = SlowParts(call, request.depth)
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
    findings += [finding(capability) for capability in capabilities if capability.severity != "info"]
    areas = list(dict.fromkeys(area(c.namespace) for c in capabilities if is_worth_summing_up(c)))
    if hidden and hidden.strings:
        findings += hidden_findings(hidden.strings)
        clues = indicators.find(program, hidden.strings)
    else:
        clues = list(call.remember(lambda: indicators.find(program)))
    suspects = steering(call, [(string.addr, string.text) for string in hidden.strings] if hidden else [])
    findings += suspects.findings
    findings.sort(key=lambda finding: -get_args(Severity).index(finding.severity))
    leads = leads_of(call, findings)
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
        origin=origin_of(call.workspace, call.binary.source),
        details=details,
        mitigations=header.mitigations,
        findings=findings,
        suspect_text=suspects.rows,
        capabilities=list(map(ability, capabilities)),
        indicators=clues,
        sections=tables.sections(call) or tables.segments(call),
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
    add_annotations(call, result)
    return result, suspects.total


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
        lambda control: execute(OPERATION, whole, workspace, control, paged=True),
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
            key=lambda name: json_size(getattr(result, name)) / (3 if name in ("findings", "notes") else 1),
        )
        if not (rows := getattr(result, name)):
            break
        setattr(result, name, rows[: len(rows) * 3 // 4])


def _imports(call: Call) -> list[Imported]:
    grouped: dict[str, list[str]] = {safe_name(library): [] for library in call.program.header.libraries}
    for row in tables.imports(call):
        grouped.setdefault(row.library or "(any)", []).append(row.name)
    rows = []
    for library, names in sorted(grouped.items(), key=lambda item: -len(item[1])):
        room = max(_IMPORT_PREVIEW // len(grouped), 60)
        preview = [name for name in names if (room := room - len(name) - 3) > 0]
        rows.append(Imported(library=shorten(library, 80), count=len(names), names=preview))
    return rows


OPERATION = Operation(triage, "triage", any_file=True)
