"""URLs and registry keys among a program's strings."""

import re

from binloupe.model.text import shorten
from binloupe.store.program import Program
from binloupe.triage.findings import Indicator

_PATTERNS = {
    "url": re.compile(
        r"\b(?:https?|ftps?|wss?)://[a-z0-9-]+(?:\.[a-z0-9-]+)+(?:[:/?][!#-&*-;=?-Z_a-z~]*)?", re.I
    ),
    "registry": re.compile(
        r"\b(?:HKEY_[A-Z_]+|HKLM|HKCU|SOFTWARE|SYSTEM\\CurrentControlSet)(?:\\[\w .{}-]+)+", re.I
    ),
}


def find(program: Program) -> list[Indicator]:
    found: dict[str, Indicator] = {}
    for string in program.strings():
        if "://" in string.text or "\\" in string.text:
            for kind, pattern in _PATTERNS.items():
                for match in pattern.finditer(string.text):
                    value = shorten(match[0].rstrip(".,;: "), 120)
                    found.setdefault(value, Indicator(kind=kind, addr=hex(string.addr), value=value))
    return list(found.values())
