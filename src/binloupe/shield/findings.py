"""What a scan finds, and the names that the wire gives to it."""

from typing import Literal, NamedTuple, get_args

Level = Literal["none", "low", "medium", "high", "critical"]
Verdict = Literal["allow", "sanitize", "challenge", "quarantine", "block"]
Category = Literal[
    "prompt_injection",
    "indirect_injection",
    "unicode_smuggling",
    "memory_poisoning",
    "tool_exploitation",
    "data_exfiltration",
    "privilege_escalation",
    "behavioral_anomaly",
]
RANK: dict[Level, int] = {level: rank for rank, level in enumerate(get_args(Level))}
BLOCKING: tuple[Verdict, ...] = ("quarantine", "block")


class ShieldError(Exception):
    """A scan did not happen. It says nothing of the text, and is never a reason to let it through."""


class TooLarge(ShieldError, ValueError):
    pass


class Signature(NamedTuple):
    id: str
    category: Category
    level: Level
    description: str


class Finding(NamedTuple):
    signature: Signature
    start: int
    end: int
    """Offsets in characters into the text as it was given."""
    evidence: str = ""
    confidence: float = 0.9
    """Not a probability. A classifier's rises from 0.5 at its threshold, and a rule's is a convention."""
    encoding: str = ""
    """How the text was disguised."""
    path: str = ""
    """Which string of a tool's arguments or definition holds it."""

    @property
    def description(self) -> str:
        return self.signature.description + (f" (disguised: {self.encoding})" if self.encoding else "")


class Scan(NamedTuple):
    verdict: Verdict
    findings: list[Finding]
    """The gravest first."""
    elapsed_ms: float

    @property
    def is_blocked(self) -> bool:
        return self.verdict in BLOCKING

    @property
    def level(self) -> Level:
        return self.findings[0].signature.level if self.findings else "none"
