"""Where to start reading."""

from binloupe.analysis.triage.findings import Finding
from binloupe.model.capabilities import titled
from binloupe.model.text import shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.triage.report import Lead
from binloupe.queries.names import main_function
from binloupe.store.runtime_code import runtime_functions

_WORTH_A_LOOK = 5


def leads_of(call: Call, findings: list[Finding]) -> list[Lead]:
    """The runtime's and libraries' functions are left out."""
    program = call.program
    runtime = runtime_functions(program)
    reasons: dict[int, str] = {}
    if (main := main_function(program)) is not None:
        reasons[main] = "main function"
    for finding in [
        f for f in findings if f.severity in ("high", "medium") and (f.addr or "").startswith("0x")
    ][:3]:
        if holder := program.function_at(int(finding.addr or "", 16)):
            reasons.setdefault(holder.addr, titled(finding.id, finding.term))
    for kind, reason in (("tls", "TLS callback: runs before the entry point"), ("entry", "entry point")):
        for entry in [entry for entry in program.summary.entry_points if entry.kind == kind][:2]:
            if main is None or entry.addr not in runtime or kind == "entry":
                reasons.setdefault(entry.addr, reason)
    for entry in program.summary.entry_points if program.header.details.get("vermagic") else ():
        reasons.setdefault(
            entry.addr, f"runs when the module is {'loaded' if entry.kind == 'init' else 'removed'}"
        )
    functions = [
        function
        for function in program.functions()
        if function.kind == "function" and function.addr not in runtime
    ]
    if main is None:
        exported = {export.addr for export in program.exports}
        for function in sorted((f for f in functions if f.addr in exported), key=lambda f: -f.size)[:2]:
            reasons.setdefault(function.addr, f"large export: {function.size} bytes")
    for function in sorted(functions, key=lambda function: -function.complexity)[:2]:
        if function.complexity >= _WORTH_A_LOOK:
            reasons.setdefault(function.addr, f"cyclomatic complexity {function.complexity}")
    for function in sorted(functions, key=lambda function: -function.refs)[:1]:
        if function.refs >= _WORTH_A_LOOK:
            reasons.setdefault(function.addr, f"most used: {function.refs} xrefs")
    return [
        Lead(addr=hex(addr), name=shorten(call.names.at(addr) or "", 60), reason=reason)
        for addr, reason in reasons.items()
    ]
