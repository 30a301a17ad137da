"""What triage reports."""

from typing import Literal

from msgspec import Struct

from binloupe.model.capabilities import Severity

IndicatorSource = Literal["analyst", "hidden", "code", "data"]
"""The most telling first: added by hand, in a hidden string, used by the program's own code, or merely there."""


class Finding(Struct, omit_defaults=True, kw_only=True):
    id: str
    term: str = ""
    severity: Severity
    addr: str | None = None
    evidence: str


class Indicator(Struct, kw_only=True):
    kind: str
    addr: str | None
    """None for one of the analyst's that no string holds."""
    value: str
    source: IndicatorSource = "data"
