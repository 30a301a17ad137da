"""The nine tools of ZugaShield's MCP server, with its arguments and the shapes of its results."""

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any, get_args, get_origin

from binloupe import __version__
from binloupe.shield import commands, injection, leaks, phrases, places, tool_calls
from binloupe.shield.audit import LAYERS, Audit, Json, threat
from binloupe.shield.findings import Scan, ShieldError, Signature
from binloupe.shield.phrases import cues
from binloupe.shield.scanner import Scanner

_NAMES = (
    "scan_input", "scan_output", "scan_tool_call", "scan_memory", "scan_document", "scan_tool_definitions",
    "get_threat_report", "get_config", "update_config",
)  # fmt: skip
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", dict: "object", list: "array"}
_RULES_DATE = "2026-12-25"


def wire_scan(scan: Scan) -> Json:
    return {
        "verdict": scan.verdict,
        "is_blocked": scan.is_blocked,
        "threat_count": len(scan.findings),
        "max_threat_level": scan.level,
        "elapsed_ms": scan.elapsed_ms,
        "threats": list(map(threat, scan.findings)),
    }


def _signatures() -> set[Signature]:
    constants = (
        value for module in (commands, injection, cues, places, tool_calls) for value in vars(module).values()
    )
    rules = (*phrases.IN_DEFINITION.rules, *phrases.IN_OUTPUT.rules, *leaks.RULES.rules)
    return {*(c for c in constants if isinstance(c, Signature)), *(signature for signature, _ in rules)}


def _type_of(parameter: inspect.Parameter) -> Any:
    kind = parameter.annotation if parameter.default is not None else get_args(parameter.annotation)[0]
    return get_origin(kind) or kind


class Tools:
    def __init__(self, *, strict: bool = False, enabled: bool = True) -> None:
        self._scanner = Scanner(strict=strict)
        self._enabled = enabled
        self._audit = Audit()
        self._parameters = {name: inspect.signature(getattr(self, name)).parameters for name in _NAMES}

    def describe(self) -> list[Json]:
        return list(map(self._describe, _NAMES))

    def _describe(self, name: str) -> Json:
        parameters = self._parameters[name].values()
        properties: Json = {p.name: {"type": _JSON_TYPES[_type_of(p)]} for p in parameters}
        if "tools" in properties:
            properties["tools"]["items"] = {"type": "object"}
        required = [p.name for p in parameters if p.default is p.empty]
        return {
            "name": name,
            "description": inspect.getdoc(getattr(self, name)),
            "inputSchema": {"type": "object", "properties": properties, "required": required},
            "annotations": {
                "readOnlyHint": name != "update_config",
                "idempotentHint": True,
                "openWorldHint": False,
            },
        }

    def call(self, name: str, arguments: Json) -> Json:
        if name not in _NAMES:
            raise ShieldError(f"Unknown tool: {name[:80]!r}.")
        parameters = self._parameters[name]
        for key, parameter in parameters.items():
            kind = _type_of(parameter)
            if key not in arguments and parameter.default is parameter.empty:
                raise ShieldError(f"{name} needs the argument {key}.")
            if key in arguments and type(arguments[key]) is not kind:
                raise ShieldError(f"The argument {key} of {name} must be of type {_JSON_TYPES[kind]}.")
        result: Json = getattr(self, name)(**{k: v for k, v in arguments.items() if k in parameters})
        return result

    def _scan(self, layer: str, scan: Callable[[], Scan], **context: str) -> Json:
        if not self._enabled:
            return wire_scan(Scan("allow", [], 0.0))
        result = scan()
        self._audit.record(layer, result, {key: value[:100] for key, value in context.items() if value})
        return wire_scan(result)

    def scan_input(self, text: str, session_id: str = "default") -> Json:
        """Check a user's message for prompt injection."""
        return self._scan("prompt_armor", lambda: self._scanner.scan_input(text), session_id=session_id)

    def scan_output(self, text: str, session_id: str = "default") -> Json:
        """Check a model's reply for secrets, personal data and talk of deceit."""
        return self._scan(
            "exfiltration_guard", lambda: self._scanner.scan_output(text), session_id=session_id
        )

    def scan_tool_call(self, tool_name: str, params: Json, session_id: str = "default") -> Json:
        """Check a tool call for dangerous commands, sensitive paths and internal addresses."""
        context = {"tool_name": tool_name, "session_id": session_id}
        return self._scan("tool_guard", lambda: self._scanner.scan_tool_call(tool_name, params), **context)

    def scan_memory(self, content: str, source: str = "unknown") -> Json:
        """Check a memory for planted instructions."""
        return self._scan("memory_sentinel", lambda: self._scanner.scan_memory(content), source=source)

    def scan_document(self, content: str, source: str = "external", document_type: str = "") -> Json:
        """Check a document for planted instructions."""
        context = {"source": source, "document_type": document_type}
        return self._scan("memory_sentinel", lambda: self._scanner.scan_document(content), **context)

    def scan_tool_definitions(self, tools: list[Json]) -> Json:
        """Say which tools have no instructions hidden in their descriptions or schemas."""
        if not all(isinstance(tool, dict) for tool in tools):
            raise ShieldError("Each item of tools must be an object.")
        clean = names = [str(tool.get("name", "")) for tool in tools]
        if self._enabled:
            scans = list(zip(names, self._scanner.scan_tool_definitions(tools), strict=True))
            for name, scan in scans:
                self._audit.record("mcp_guard", scan, {"tool_name": name[:100]})
            clean = [name for name, scan in scans if not scan.is_blocked]
        return {
            "total_scanned": len(tools),
            "clean_tools": len(clean),
            "removed": len(tools) - len(clean),
            "clean_tool_names": clean,
        }

    def get_threat_report(self, limit: int = 20) -> Json:
        """Counts, and the last decisions that were not `allow`. A limit of 0 gives all that are kept."""
        if limit < 0:
            raise ShieldError("The limit must not be negative.")
        signatures = _signatures()
        return {
            "dashboard": {
                "version": __version__,
                "enabled": self._enabled,
                **self.get_config()["config"],
                "catalog": {
                    "version": __version__,
                    "last_updated": _RULES_DATE,
                    "total_signatures": len(signatures),
                    "categories": Counter(sorted(signature.category for signature in signatures)),
                },
                "audit": self._audit.summary(),
                "layers": {name: {"layer": name, **counts} for name, counts in self._audit.layers.items()},
            },
            "recent_events": self._audit.recent(limit),
        }

    def get_config(self) -> Json:
        """The settings in force."""
        return {
            "version": __version__,
            "enabled": self._enabled,
            "enabled_layers": list(LAYERS),
            "config": {"strict_mode": self._scanner.strict, "fail_closed": True},
        }

    def update_config(self, strict_mode: bool | None = None, enabled: bool | None = None) -> Json:
        """Change settings until the server ends. Strict mode blocks findings of medium level too."""
        if strict_mode is not None:
            self._scanner.strict = strict_mode
        if enabled is not None:
            self._enabled = enabled
        return {"status": "updated", "config": self.get_config()}
