"""Analyses one file's bytes. It runs wherever the batch sends it, and needs no disk in common with the batch."""

import atexit
import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct, msgpack, structs

from binloupe.formats.sniff import ARCHIVE
from binloupe.model.capabilities import RuleFiles, Severity
from binloupe.model.corpus import Record
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.text import one_line, shorten
from binloupe.operations.capabilities.tool import matched
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.operations.framework.views import to_json
from binloupe.operations.scan_yara import scan
from binloupe.operations.triage.report import Triage
from binloupe.operations.triage.tool import TriageRequest
from binloupe.queries.reader import Reader
from binloupe.store.settings import load_settings
from binloupe.workers.control import Control
from binloupe.workers.task import Original
from binloupe.workers.tasks.sketch import SketchTask
from binloupe.workers.tasks.sketch_archive import SketchArchiveTask
from binloupe.workspace.workspace import Workspace

Depth = Literal["index", "triage", "capabilities", "yara"]
SKIPPED = (Code.UNKNOWN_FORMAT, Code.UNSUPPORTED, Code.NOT_A_FILE, Code.EMPTY_FILE, Code.TOO_LARGE)
_MOST_LISTED = 100
_SHORTEST_STRING, _LONGEST_TERM, _MOST_STRINGS = 5, 1000, 200_000
_Terms = list[tuple[str, str, int | None]]
_own = threading.local()


class Plan(Struct):
    """All that an analyst needs besides the file."""

    depth: Depth
    for_corpus: bool
    seconds: float
    max_file_mb: int
    rules: RuleFiles | None = None
    yara: list[list[tuple[str, str]]] = []


class Outcome(Struct):
    row: dict[str, Any]
    record: Record | None = None


def verdict(error: BinloupeError) -> dict[str, Any]:
    status = "skipped" if error.code in SKIPPED else "failed"
    return {"status": status, "code": str(error.code), "reason": shorten(one_line(error.message), 500)}


def analyse(plan: bytes, data: bytes) -> bytes:
    """A `Plan` and an `Outcome`, as MessagePack."""
    asked, control = msgpack.decode(plan, type=Plan), Control()
    workspace, path = _place(asked)
    timer = threading.Timer(asked.seconds, control.cancel)
    timer.start()
    try:
        path.write_bytes(data)
        outcome = (_archive if data.startswith(ARCHIVE) else _program)(workspace, path, asked, control)
    except BinloupeError as error:
        message = f"It took more than {asked.seconds:g} s." if control.cancelled else error.message
        code = Code.TIMEOUT if control.cancelled else error.code
        outcome = Outcome(
            verdict(BinloupeError(code, message.removeprefix(f"{path}: ").removeprefix(f"{path.name}: ")))
        )
    except Exception as error:  # One file must not end the batch.
        outcome = Outcome(verdict(BinloupeError(Code.INTERNAL, f"{type(error).__name__}: {error}")))
    finally:
        timer.cancel()
        for binary in workspace.binaries.all():
            workspace.close_binary(binary)
        workspace.cache.remove(workspace.cache.root)
        path.unlink(missing_ok=True)
    return msgpack.encode(outcome)


def _place(plan: Plan) -> tuple[Workspace, Path]:
    """Each thread keeps its workers warm, and has a cache of its own, so that a batch evicts nothing of the user's."""
    if not hasattr(_own, "workspace"):
        _own.folder = tempfile.TemporaryDirectory(prefix="binloupe-batch-")
        _own.workspace = Workspace(load_settings(), scratch=Path(_own.folder.name))
        atexit.register(_own.workspace.close)
    workspace: Workspace = _own.workspace
    workspace.settings = structs.replace(workspace.settings, max_file_mb=plan.max_file_mb)
    return workspace, Path(_own.folder.name).resolve() / "file"


def _archive(workspace: Workspace, path: Path, plan: Plan, control: Control) -> Outcome:
    """A static library is only of use for its functions."""
    data = path.read_bytes()
    original = Original(os.fsencode(path), hashlib.sha256(data).hexdigest(), len(data))
    workspace.cache.root.mkdir()
    task = SketchArchiveTask(original, os.fsencode(workspace.cache.root))
    found = workspace.pool.run(task, control, plan.seconds + 1)
    row = {
        "status": "ok",
        "format": "ar",
        "arch": found.arch,
        "type": "static library",
        "functions": len(found.functions),
    }
    terms: _Terms = [("hash", original.sha256, None)]
    terms += [
        ("export", name[:_LONGEST_TERM], None)
        for function in found.functions
        for name in function.context.names
    ]
    record = Record(
        sha256=original.sha256,
        size=len(data),
        format="ar",
        arch=found.arch,
        terms=terms,
        functions=found.functions,
        sketch=found.whole,
    )
    return Outcome(row, record if plan.for_corpus else None)


def _program(workspace: Workspace, path: Path, plan: Plan, control: Control) -> Outcome:
    binary = workspace.open(path, LoadOptions(), control)
    reader = Reader(workspace, control, binary)
    summary, header = reader.program.summary, reader.program.header
    row: dict[str, Any] = {"status": "ok", "format": header.format, "arch": header.arch, "type": header.type}
    row |= {"md5": summary.file.md5, "functions": summary.functions, "strings": summary.strings}
    row["warnings"] = list(summary.warnings)
    terms: _Terms = []
    if plan.depth != "index":
        report = execute(
            CATALOGUE["triage"], TriageRequest(binary=binary.id, depth="quick"), workspace, control
        )
        _add_triage(report, row, terms)
    if plan.rules:
        found = matched(reader, plan.rules).capabilities
        row["capabilities"] = [capability.name for capability in found]
        row["severity"] = _gravest([row["severity"], *(capability.severity for capability in found)])
        for each in found:
            addr = next(iter(each.addrs), None)
            terms += [("capability", text, addr) for text in (each.name, each.term) if text]
    if plan.yara:
        row["yara"] = [match.rule for match in scan(reader, plan.yara)]
        terms += [("yara", rule, None) for rule in row["yara"]]
    control.check()
    outcome = Outcome(json.loads(to_json(row)))
    if plan.for_corpus:
        sketched = reader.derive("sketches", SketchTask(reader.folder))
        outcome.record = Record(
            sha256=summary.file.sha256,
            size=summary.file.size,
            format=header.format,
            arch=header.arch,
            terms=[(kind, text[:_LONGEST_TERM], addr) for kind, text, addr in (*terms, *_terms(reader))],
            functions=sketched.functions,
            sketch=sketched.whole,
        )
    return outcome


def _gravest(severities: list[str]) -> str:
    return max(["info", *severities], key=get_args(Severity).index)


def _add_triage(report: Triage, row: dict[str, Any], terms: _Terms) -> None:
    hashes = {name: report.details[name] for name in ("imphash", "tlsh", "ssdeep") if name in report.details}
    row |= hashes | {"summary": report.summary, "packed": report.packed, "warnings": report.warnings}
    row["severity"] = _gravest([finding.severity for finding in report.findings])
    row |= {"findings": report.findings[:_MOST_LISTED], "indicators": report.indicators[:_MOST_LISTED]}
    if report.notice:
        row["notice"] = report.notice
    terms += [("hash", value.lower(), None) for value in hashes.values()]
    terms += [("indicator", found.value, int(found.addr, 16)) for found in report.indicators if found.addr]


def _terms(reader: Reader) -> Iterator[tuple[str, str, int | None]]:
    program, file = reader.program, reader.program.summary.file
    yield from (("hash", value, None) for value in (file.sha256, file.sha1, file.md5))
    yield from (("import", entry.name, entry.addr) for entry in program.imports)
    yield from (("export", entry.name, entry.addr) for entry in program.exports)
    strings = (string for string in program.strings() if len(string.text) >= _SHORTEST_STRING)
    yield from (
        ("string", string.text, string.addr) for string, _ in zip(strings, range(_MOST_STRINGS), strict=False)
    )
