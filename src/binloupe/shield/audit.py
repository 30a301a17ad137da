"""Counts of all decisions, and the last of those that were not `allow`. It lives in memory."""

from collections import Counter, deque
from datetime import UTC, datetime
from typing import Any

from binloupe.shield.findings import Finding, Scan

Json = dict[str, Any]
CAPACITY = 10_000
LAYERS = ("prompt_armor", "exfiltration_guard", "tool_guard", "memory_sentinel", "mcp_guard")
_COUNTERS = {
    "allow": "total_allows",
    "sanitize": "total_sanitizations",
    "challenge": "total_challenges",
    "quarantine": "total_blocks",
    "block": "total_blocks",
}
_MOST_THREATS = 5


def threat(finding: Finding, longest: int = 200) -> Json:
    return {
        "category": finding.signature.category,
        "level": finding.signature.level,
        "description": finding.description,
        "evidence": finding.evidence[:longest],
        "confidence": finding.confidence,
        "signature_id": finding.signature.id,
    }


class Audit:
    def __init__(self) -> None:
        self._events: deque[Json] = deque(maxlen=CAPACITY)
        self._counters = dict.fromkeys(("total_checks", *_COUNTERS.values()), 0)
        self.layers = {layer: Counter(checks=0, blocks=0, threats=0) for layer in LAYERS}

    def record(self, layer: str, scan: Scan, context: Json) -> None:
        self._counters["total_checks"] += 1
        self._counters[_COUNTERS[scan.verdict]] += 1
        self.layers[layer].update(checks=1, blocks=int(scan.is_blocked), threats=len(scan.findings))
        if scan.verdict != "allow":
            threats = [threat(finding, 100) for finding in scan.findings[:_MOST_THREATS]]
            self._events.append(
                {
                    "timestamp": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
                    "layer": layer,
                    "verdict": scan.verdict,
                    "threat_count": len(scan.findings),
                    "max_level": scan.level,
                    "elapsed_ms": scan.elapsed_ms,
                    "details": {"threats": threats, **({"context": context} if context else {})},
                }
            )

    def recent(self, limit: int) -> list[Json]:
        """The oldest first. 0 gives all."""
        return list(self._events)[-limit:]

    def summary(self) -> Json:
        return {
            "counters": self._counters,
            "layer_stats": self.layers,
            "buffer_size": len(self._events),
            "buffer_capacity": CAPACITY,
        }
