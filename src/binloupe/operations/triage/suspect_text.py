"""The text in a whole program that tries to steer its reader, for triage."""

from collections.abc import Iterable
from typing import NamedTuple

from binloupe.analysis.triage.findings import Finding
from binloupe.model.text import quoted, safe_name, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.marking import DECEPTIVE, judge
from binloupe.operations.framework.messages import Row

_MOST_FINDINGS, _MOST_GUESSES = 3, 8
_AT_ONCE = 20_000


class SuspectText(Row, kw_only=True):
    addr: str
    reason: str
    text: str
    suspect: bool


class Steering(NamedTuple):
    rows: list[SuspectText]
    findings: list[Finding]
    total: int


def steering(call: Call, hidden: Iterable[tuple[int, str]]) -> Steering:
    """Only a rule makes a finding. Talkative programs draw guesses, so those need a rule or a plain order too."""
    program = call.program
    texts = [
        *hidden,
        *((string.addr, string.text) for string in program.strings()),
        *((name.addr, name.name) for name in program.names()),
        *((section.start, section.name) for section in program.summary.sections),
    ]
    hits = []
    for first in range(0, len(texts), _AT_ONCE):
        call.control.check()
        some = texts[first : first + _AT_ONCE]
        for index, (gravest, *_) in judge([text for _, text in some]).items():
            if gravest.reason != DECEPTIVE:
                hits.append((gravest, *some[index]))
    if not any(judgement.certain or judgement.plain for judgement, _, _ in hits):
        return Steering([], [], 0)
    hits.sort(key=lambda hit: (not hit[0].certain, not hit[0].plain, -hit[0].confidence))
    found = Steering([], [], len(hits))
    for judgement, addr, text in hits[: sum(hit[0].certain for hit in hits) + _MOST_GUESSES]:
        excerpt = shorten(text[judgement.start :].strip(), 100)
        found.rows.append(
            SuspectText(addr=hex(addr), reason=judgement.reason, text=safe_name(excerpt), suspect=True)
        )
        if judgement.certain and len(found.findings) < _MOST_FINDINGS:
            evidence = f"{judgement.reason}: {quoted(excerpt)}"
            found.findings.append(
                Finding(id="prompt-injection", severity="high", addr=hex(addr), evidence=evidence)
            )
    return found
