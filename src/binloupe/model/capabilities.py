"""Rules about what a program can do, and what they found."""

import hashlib
from typing import Literal

from msgspec import Struct, msgpack

Severity = Literal["info", "low", "medium", "high"]
LONG_TITLE = 80
"""Characters of a name with its term that a table makes room for."""


class RuleFiles(Struct):
    """A rule set as it was written."""

    label: str
    """What results call it."""
    files: list[tuple[str, bytes]]
    source: str = ""
    installed: str = ""
    """The date, for a set that `rules update` installed."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgpack.encode([content for _, content in self.files])).hexdigest()[:20]


class Capability(Struct, kw_only=True):
    name: str
    term: str = ""
    """What analysts call it, such as process hollowing. The name is an id, and cannot change."""
    namespace: str
    severity: Severity
    addrs: list[int]
    """Of each function, block or instruction that matches, as the rule's scope says."""
    evidence: list[str]
    """What made the first of them match."""
    attack: list[str]
    mbc: list[str]


def titled(name: str, term: str) -> str:
    return f"{name} ({term})" if term else name


class Matched(Struct):
    capabilities: list[Capability]
    """The most severe first."""
    rules: int
