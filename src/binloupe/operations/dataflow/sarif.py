"""Paths as SARIF 2.1.0, which places each step by its address in the binary."""

import json
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from binloupe.operations.dataflow.functions import LineRow
from binloupe.operations.dataflow.taint import PathRow
from binloupe.operations.framework.call import Call

_WEAKNESSES = {
    "command": 78, "format string": 134, "SQL": 89, "library path": 114, "file path": 73, "unbounded copy": 120,
    "length of a copy": 805, "size of an allocation": 680, "index": 129, "copy loop": 787,
}  # fmt: skip
"""The CWE of each risk."""


def sarif(call: Call, paths: list[PathRow], warnings: list[str]) -> str:
    source = call.binary.source
    artifact = {"uri": quote(source.path.name, errors="surrogateescape"), "index": 0}
    risks = sorted({path.risk for path in paths})
    notes = [{"level": "warning", "message": _message(warning)} for warning in warnings]
    run = {
        "tool": {
            "driver": {"name": "binloupe", "version": version("binloupe"), "rules": list(map(_rule, risks))}
        },
        "artifacts": [{"location": artifact, "hashes": {"sha-256": source.sha256}}],
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": [_result(path, risks.index(path.risk), artifact) for path in paths],
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=1)


def _id(risk: str) -> str:
    return (risk or "argument").lower().replace(" ", "-")


def _rule(risk: str) -> dict[str, Any]:
    tags = [f"external/cwe/cwe-{_WEAKNESSES[risk]}"] if risk in _WEAKNESSES else []
    return {
        "id": _id(risk),
        "shortDescription": {"text": f"Input reaches a sink: {risk or 'an argument'}"},
        "properties": {"tags": ["security", *tags]},
    }


def _message(text: str) -> dict[str, str]:
    # In a message, brackets can make a link and braces a placeholder.
    escaped = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": "".join(escaped.get(character, character) for character in text)}


def _location(line: LineRow, artifact: dict[str, Any]) -> dict[str, Any]:
    address = {"address": {"absoluteAddress": int(line.addr, 16), "kind": "instruction"}} if line.addr else {}
    return {
        "physicalLocation": {"artifactLocation": artifact, **address},
        "logicalLocations": [{"name": line.function, "kind": "function"}],
        "message": _message(line.text),
    }


def _result(path: PathRow, rule: int, artifact: dict[str, Any]) -> dict[str, Any]:
    steps = [{"location": _location(line, artifact)} for line in path.lines]
    return {
        "ruleId": _id(path.risk),
        "ruleIndex": rule,
        "level": "note" if path.safe or path.unknown or path.guards else "warning",
        "message": _message("; ".join([str(path), *map(": ".join, path.evidence())])),
        "locations": [step["location"] for step in steps[-1:]],
        "codeFlows": [{"threadFlows": [{"locations": steps}]}] if steps else [],
        "relatedLocations": [{"id": n, **_location(line, artifact)} for n, line in enumerate(path.guards)],
    }
