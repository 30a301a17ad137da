"""Findings that follow from how a file is laid out."""

from collections.abc import Iterator
from typing import get_args

from binloupe.model.image import Region
from binloupe.model.text import quoted, shorten
from binloupe.store.program import Program
from binloupe.triage.findings import Finding, Severity

_RANDOM = 7.2
"""Bits a byte. Machine code stays under 7; compressed and encrypted data come near 8."""
_SMALLEST_PAYLOAD = 1024
_FEW_IMPORTS = 30


def findings(program: Program) -> list[Finding]:
    """The most severe first."""
    if program.header.format == "raw":
        return []
    found = [*_packing(program), *_layout(program)]
    return sorted(found, key=lambda finding: -get_args(Severity).index(finding.severity))


def _name(region: Region) -> str:
    return quoted(shorten(region.name, 40))


def _packing(program: Program) -> Iterator[Finding]:
    """Random-looking bytes alone prove nothing: installers, keys and pictures have them too.

    A packed file is mostly such bytes, has little code of its own, and has somewhere to unpack them to.
    """
    summary = program.summary
    regions = zip(summary.sections or summary.segments, summary.file.section_entropy, strict=True)
    random = [
        (r, e) for r, e in regions if e > _RANDOM and r.file_size >= _SMALLEST_PAYLOAD and r.perms != "---"
    ]
    if not random:
        return
    payload, entropy = max(random, key=lambda pair: pair[0].file_size)
    code = sum(function.size for function in program.functions())
    room = [s for s in summary.segments if s.executable and s.writable]
    imports = len({entry.raw for entry in program.imports})
    evidence = f"{_name(payload)} holds {payload.file_size:,} bytes of entropy {entropy:.2f}"
    if (payload.executable or room) and code < payload.file_size // 2 and imports < _FEW_IMPORTS:
        place = "it is executable" if payload.executable else f"{_name(room[0])} is writable and executable"
        evidence += f" and {place}, beside only {code:,} bytes of code and {imports} imports"
        yield Finding(id="packed", severity="medium", addr=hex(payload.start), evidence=evidence)
    else:
        yield Finding(id="dense-data", severity="info", addr=hex(payload.start), evidence=evidence)


def _layout(program: Program) -> Iterator[Finding]:
    summary = program.summary
    for segment in summary.segments if program.header.type != "object" else []:
        if segment.executable and segment.writable:
            evidence = f"{_name(segment)} is both writable and executable"
            yield Finding(id="writable-code", severity="low", addr=hex(segment.start), evidence=evidence)
    callbacks = [entry.addr for entry in summary.entry_points if entry.kind == "tls"]
    if callbacks:
        evidence = f"{len(callbacks)} TLS callbacks run before the entry point; many runtimes add their own"
        yield Finding(id="tls-callbacks", severity="info", addr=hex(callbacks[0]), evidence=evidence)
