"""A report's indicators as CSV, or as a STIX 2.1 bundle."""

import csv
import io
import json
import re
import uuid
from datetime import UTC, datetime
from typing import Any, BinaryIO

from binloupe.analysis.triage.findings import Indicator
from binloupe.analysis.triage.indicators import without_port
from binloupe.model.text import one_line, spreadsheet_cell
from binloupe.operations.triage.report import Triage

_COLUMNS = ("kind", "value", "source", "addr", "sample_sha256")
_PROPERTIES = {
    "url": "url:value",
    "domain": "domain-name:value",
    "email": "email-addr:value",
    "mutex": "mutex:name",
    "registry": "windows-registry-key:key",
    "sha256": "file:hashes.'SHA-256'",
}
_HIVES = {"HKLM": "HKEY_LOCAL_MACHINE", "HKCU": "HKEY_CURRENT_USER"}
_SOURCES = {
    "analyst": "Added by the analyst",
    "hidden": "In a string that the sample hides",
    "code": "In a string that the sample's code uses",
    "data": "In the sample's data",
}
_LARGEST = 16 << 20


def is_export(form: str, sha256: str, file: BinaryIO) -> bool:
    """Whether a file is an export in this form for the same content."""
    start = ",".join(_COLUMNS) if form == "csv" else '{\n "type": "bundle"'
    own = f"\nsha256,{sha256},sample," if form == "csv" else f'"name": "Sample {sha256}"'
    text = file.read(_LARGEST).decode(errors="replace").replace("\r\n", "\n")
    return text.startswith(start) and own in text


def as_csv(report: Triage) -> str:
    rows = [
        ("sha256", report.sha256, "sample", ""),
        *((i.kind, i.value, i.source, i.addr) for i in report.indicators),
    ]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(_COLUMNS)
    writer.writerows([*(spreadsheet_cell(cell or "") for cell in row), report.sha256] for row in rows)
    return text.getvalue()


def as_stix(report: Triage) -> str:
    """Triage gives no verdict, so every indicator's type is `unknown`."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def made(kind: str, **properties: Any) -> dict[str, Any]:
        common = {"type": kind, "spec_version": "2.1", "id": f"{kind}--{uuid.uuid4()}"}
        return common | {"created": now, "modified": now} | properties

    def indicator(found: Indicator, description: str) -> dict[str, Any]:
        return made(
            "indicator",
            name=one_line(found.value),
            description=f"{description}{f', at {found.addr}' if found.addr else ''}.",
            indicator_types=["unknown"],
            pattern=f"[{_pattern(found.kind, found.value)}]",
            pattern_type="stix",
            valid_from=now,
        )

    objects = [indicator(Indicator(kind="sha256", addr=None, value=report.sha256), "The sample")]
    objects += [indicator(found, _SOURCES[found.source]) for found in report.indicators]
    whole = made(
        "report",
        name=f"Sample {report.sha256}",
        description=one_line(report.summary),
        report_types=["indicator"],
        published=now,
        object_refs=[each["id"] for each in objects],
    )
    objects += [
        whole,
        *(made("note", abstract=n.title, content=n.text, object_refs=[whole["id"]]) for n in report.notes),
    ]
    return (
        json.dumps({"type": "bundle", "id": f"bundle--{uuid.uuid4()}", "objects": objects}, indent=1) + "\n"
    )


def _literal(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def _pattern(kind: str, value: str) -> str:
    if kind == "ip":
        address, port = without_port(value)
        if port:
            return f"network-traffic:dst_ref.value = {_literal(address)} AND network-traffic:dst_port = {int(port)}"
        return f"ipv{6 if ':' in address else 4}-addr:value = {_literal(address)}"
    if kind == "path":
        folder, name = re.split(r"[/\\](?=[^/\\]*$)", value) if re.search(r"[/\\]", value) else ("", value)
        parts = {"file:name": name, "file:parent_directory_ref.path": folder or value[: -len(name) or None]}
        return " AND ".join(f"{key} = {_literal(part)}" for key, part in parts.items() if part)
    if kind == "registry":
        hive, slash, rest = value.partition("\\")
        value = _HIVES.get(hive.upper(), hive) + slash + rest
        if not value.upper().startswith("HKEY_"):
            # The hive is an argument of the call, so the key matches under any.
            return f"{_PROPERTIES[kind]} LIKE {_literal(f'%{value}')}"
    return f"{_PROPERTIES[kind]} = {_literal(value)}"
