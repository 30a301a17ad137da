"""What triage reports."""

from msgspec import Struct

from binloupe.model.capabilities import Severity


class Finding(Struct, omit_defaults=True, kw_only=True):
    id: str
    term: str = ""
    severity: Severity
    addr: str | None = None
    evidence: str


class Indicator(Struct, kw_only=True):
    kind: str
    addr: str
    value: str
