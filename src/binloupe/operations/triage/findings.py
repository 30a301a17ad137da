"""Findings from capabilities and hidden strings."""

from binloupe.analysis.triage import indicators
from binloupe.analysis.triage.findings import Finding
from binloupe.model.capabilities import Capability, Severity
from binloupe.model.text import quoted, shorten
from binloupe.operations.triage.report import Ability
from binloupe.queries.hidden_strings import HiddenString, telling

_MANY = 5


def ability(capability: Capability) -> Ability:
    attack = [tag.partition(" ")[0] for tag in capability.attack]
    addr = next(map(hex, capability.addrs), None)
    return Ability(
        addr=addr, name=capability.name, term=capability.term, area=area(capability.namespace), attack=attack
    )


def hidden_findings(strings: list[HiddenString]) -> list[Finding]:
    """Ordinary code builds a few strings on the stack, so that alone says nothing."""
    strings = telling(strings)
    decoded = [s for s in strings if s.kind != "stack"]
    shown = sorted(decoded or strings, key=lambda s: not any(indicators.in_text(s.text)))
    if not decoded and len(shown) < _MANY and not any(indicators.names_a_host(s.text) for s in shown):
        return []
    severity: Severity = "low" if len(decoded) >= _MANY else "info"
    if decoded and any(indicators.in_text(shown[0].text)):
        severity = "medium"
    examples = ", ".join(dict.fromkeys(quoted(shorten(s.text, 50)) for s in shown[:3]))
    how = "decoded as it runs" if decoded else "built on the stack"
    evidence = f"{len(shown)} {'string is' if len(shown) == 1 else 'strings are'} {how}: {examples}"
    evidence += '. list_strings with only="hidden" has them in full.' * (len(shown) > 3 or "…" in examples)
    return [Finding(id="hidden-strings", severity=severity, addr=hex(shown[0].addr), evidence=evidence)]


def finding(capability: Capability) -> Finding:
    evidence = shorten("; ".join(capability.evidence), 280)
    addr = next(map(hex, capability.addrs), None)
    return Finding(
        id=capability.name, term=capability.term, severity=capability.severity, addr=addr, evidence=evidence
    )


def is_worth_summing_up(capability: Capability) -> bool:
    """Some areas only describe the file, and two sound worse than their ordinary members are."""
    area = capability.namespace.partition("/")[0]
    if area == "anti-analysis" or "/inject" in capability.namespace:
        return capability.severity in ("medium", "high")
    return area not in ("", "compiler", "executable", "linking", "runtime")


def area(namespace: str) -> str:
    """`host-interaction/file-system/read` is about `file-system`."""
    first, *rest = namespace.split("/")
    return (rest[0] if rest and first in ("host-interaction", "data-manipulation") else first) or "other"
