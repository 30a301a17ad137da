"""A typed client for the shield's server, or for ZugaShield's own. It imports only the standard library."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, TypeVar, get_args

from binloupe.client import Client, ClientError, Stdio, ToolError
from binloupe.shield.findings import BLOCKING, Level, ShieldError, Verdict

T = TypeVar("T")


class ShieldUnavailable(ShieldError):
    """The server is down, late or makes no sense, so there is no verdict."""


class Threat(NamedTuple):
    category: str
    level: Level
    description: str
    evidence: str
    confidence: float
    signature_id: str | None


class Decision(NamedTuple):
    verdict: Verdict
    is_blocked: bool
    max_threat_level: Level
    elapsed_ms: float
    threats: list[Threat]
    scanned: bool = True
    """False if the server was unavailable and the client fails open."""


class Config(NamedTuple):
    version: str
    enabled: bool
    enabled_layers: list[str]
    strict_mode: bool
    fail_closed: bool


class Event(NamedTuple):
    timestamp: str
    layer: str
    verdict: Verdict
    threat_count: int
    max_level: Level
    elapsed_ms: float
    details: dict[str, Any]


class Report(NamedTuple):
    dashboard: dict[str, Any]
    recent_events: list[Event]


class Counts(NamedTuple):
    scans: int
    blocks: int
    errors: int


def _decision(reply: Any) -> Decision:
    if reply["verdict"] not in get_args(Verdict) or not isinstance(reply["is_blocked"], bool):
        raise ValueError("no verdict")
    threats = [Threat(*map(threat.__getitem__, Threat._fields)) for threat in reply["threats"]]
    blocked = reply["is_blocked"] or reply["verdict"] in BLOCKING
    return Decision(reply["verdict"], blocked, reply["max_threat_level"], reply["elapsed_ms"], threats)


def _config(reply: Any) -> Config:
    return Config(*map({**reply, **reply["config"]}.__getitem__, Config._fields))


def _report(reply: Any) -> Report:
    return Report(
        reply["dashboard"], [Event(*map(e.__getitem__, Event._fields)) for e in reply["recent_events"]]
    )


class ShieldClient:
    """It starts the server at the first call, and again if it dies. `timeout` does not count that start.

    With no verdict, a scan raises `ShieldUnavailable`. If `fail_closed` is off, text is then allowed unscanned,
    but a tool call never is. What the server refuses, such as text past its limit, always raises `ShieldError`.
    """

    def __init__(self, server: Stdio | None = None, *, timeout: float = 5, fail_closed: bool = True) -> None:
        server = server or Stdio([sys.executable, "-P", "-m", "binloupe.shield.server"])
        self.client = Client(server, timeout=server.startup_timeout)
        self.timeout = timeout
        self.fail_closed = fail_closed
        self._counts: Counter[str] = Counter()
        self._counting = threading.Lock()
        self._settings: dict[str, bool] = {}
        self._configured = 0
        """The handshake of the server that has those settings."""
        self._configuring = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.client.close()

    @property
    def counts(self) -> Counts:
        return Counts(*(self._counts[name] for name in Counts._fields))

    def scan_input(self, text: str, session_id: str = "default") -> Decision:
        return self._scan("scan_input", text=text, session_id=session_id)

    def scan_output(self, text: str, session_id: str = "default") -> Decision:
        return self._scan("scan_output", text=text, session_id=session_id)

    def scan_tool_call(
        self, tool_name: str, params: Mapping[str, Any], session_id: str = "default"
    ) -> Decision:
        return self._scan("scan_tool_call", tool_name=tool_name, params=dict(params), session_id=session_id)

    def scan_memory(self, content: str, source: str = "unknown") -> Decision:
        return self._scan("scan_memory", content=content, source=source)

    def get_threat_report(self, limit: int = 20) -> Report:
        return self._call("get_threat_report", {"limit": limit}, _report)

    def get_config(self) -> Config:
        return self._call("get_config", {}, _config)

    def update_config(self, *, strict_mode: bool | None = None, enabled: bool | None = None) -> Config:
        """A server that is started again gets the same settings."""
        given = {k: v for k, v in (("strict_mode", strict_mode), ("enabled", enabled)) if v is not None}
        config = self._call("update_config", given, lambda reply: _config(reply["config"]))
        self._settings |= given
        return config

    def _count(self, name: str, amount: int = 1) -> None:
        with self._counting:
            self._counts[name] += amount

    def _scan(self, tool: str, **arguments: Any) -> Decision:
        self._count("scans")
        try:
            decision = self._call(tool, arguments, _decision)
        except ShieldUnavailable:
            if self.fail_closed or tool == "scan_tool_call":
                raise
            return Decision("allow", False, "none", 0, [], scanned=False)
        self._count("blocks", decision.is_blocked)
        return decision

    def _payload(self, tool: str, arguments: dict[str, Any]) -> Any:
        """An answer counts only if it came from a server that had the settings."""
        while True:
            self.client.connect()
            with self._configuring:
                handshake = self.client.stats.handshakes
                if self._settings and self._configured != handshake:
                    self.client.call_tool("update_config", self._settings, timeout=self.timeout)
                self._configured = handshake
            payload = self.client.call_tool(tool, arguments, timeout=self.timeout).payload
            if not self._settings or self.client.stats.handshakes == handshake:
                return payload

    def _call(self, tool: str, arguments: dict[str, Any], read: Callable[[Any], T]) -> T:
        try:
            payload = self._payload(tool, arguments)
        except ClientError as error:
            self._count("errors")
            if isinstance(error, ToolError):
                raise ShieldError(error.message) from error
            raise ShieldUnavailable(f"The shield is unavailable. {error}") from error
        try:
            return read(payload)
        except (KeyError, TypeError, ValueError, AttributeError):
            self._count("errors")
            # ZugaShield reports its own faults so. They are no reason to fail open.
            kind = ShieldError if isinstance(payload, dict) and "error" in payload else ShieldUnavailable
            raise kind(f"The shield's reply to {tool} is not a result: {payload!r:.200}") from None
