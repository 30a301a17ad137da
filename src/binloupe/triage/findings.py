"""What triage reports."""

from typing import Literal

from msgspec import Struct

Severity = Literal["info", "low", "medium", "high"]


class Finding(Struct, omit_defaults=True, kw_only=True):
    id: str
    severity: Severity
    addr: str | None = None
    evidence: str


class Indicator(Struct, kw_only=True):
    kind: str
    addr: str
    value: str
