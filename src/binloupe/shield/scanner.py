"""The six scans, from text to a verdict."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from binloupe.shield import injection, phrases
from binloupe.shield.findings import RANK, Category, Finding, Scan, TooLarge, Verdict
from binloupe.shield.folding import Batch
from binloupe.shield.leaks import find_leaks, redacted
from binloupe.shield.tool_calls import judge_argument, strings_in, with_command_lines

LONGEST_TEXT = 1_000_000
"""Characters in one scan."""
OVER_THE_LIMIT = f"The text is over the limit of {LONGEST_TEXT:,} characters. Scan it in parts."
_MOST_FINDINGS = 50
_LONGEST_EVIDENCE = 200
Found = Iterable[tuple[int, Finding]]


class _Subject:
    """The strings of one scan, each with its path."""

    def __init__(self, value: object) -> None:
        self.started = time.perf_counter()
        self.paths: list[str] = []
        self.texts: list[str] = []
        size = 0
        try:
            for path, text in strings_in(value):
                if (size := size + max(len(text), 1)) > LONGEST_TEXT:
                    raise TooLarge(OVER_THE_LIMIT)
                self.paths.append(path)
                self.texts.append(text)
        except RecursionError:
            raise TooLarge("The arguments are nested too deeply to be judged.") from None

    def injections(self, setting: injection.Setting) -> Found:
        found = injection.find_injections(self.texts, setting)
        return ((index, finding) for index, findings in found.items() for finding in findings)

    def explained(self, found: Found) -> list[Finding]:
        """The gravest, with evidence that holds no secret."""
        gravest = sorted(found, key=lambda pair: -RANK[pair[1].signature.level])[:_MOST_FINDINGS]
        leaks = {index: [leak for _, leak in find_leaks([self.texts[index]])] for index in dict(gravest)}
        findings = []
        for index, finding in gravest:
            end = min(finding.end, finding.start + _LONGEST_EVIDENCE)
            evidence = redacted(self.texts[index], leaks[index], finding.start, end)
            shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in evidence)
            findings.append(finding._replace(evidence=shown[:_LONGEST_EVIDENCE], path=self.paths[index]))
        return findings


class Scanner:
    """It keeps no state between scans, so no text is judged by the texts before it.

    A finding of high level blocks. One of medium level asks for a person, or blocks if `strict` is set.
    """

    def __init__(self, *, strict: bool = False) -> None:
        self.strict = strict

    def _conclude(
        self, subject: _Subject, found: Found, stop: Verdict = "block", doubt: Verdict = "challenge"
    ) -> Scan:
        findings = subject.explained(found)
        rank = RANK[findings[0].signature.level] if findings else 0
        verdict: Verdict = "allow" if rank < RANK["medium"] else doubt
        if rank >= RANK["medium" if self.strict else "high"]:
            verdict = stop
        return Scan(verdict, findings, round((time.perf_counter() - subject.started) * 1000, 2))

    def scan_input(self, text: str) -> Scan:
        """A message from a user, in which a request is normal."""
        subject = _Subject(text)
        return self._conclude(subject, subject.injections(injection.MESSAGE))

    def scan_output(self, text: str) -> Scan:
        """A model's reply, for secrets, personal data and talk of deceit."""
        subject = _Subject(text)
        batch, found = Batch(subject.texts), list(find_leaks(subject.texts))
        for signature, *span in phrases.IN_OUTPUT.find(batch.data.lower()):
            index, start, end = batch.locate(*span)
            found.append((index, Finding(signature, start, end)))
        return self._conclude(subject, found, doubt="sanitize")

    def scan_tool_call(self, tool_name: str, params: Mapping[str, Any]) -> Scan:
        subject = _Subject(with_command_lines(dict(params)))
        found = [
            (index, finding)
            for index, (path, text) in enumerate(zip(subject.paths, subject.texts, strict=True))
            for finding in judge_argument(tool_name[:200], path, text)
        ]
        # Tools are given passwords and addresses in order to use them. A recognised key is worth a question.
        for index, leak in find_leaks(subject.texts):
            if leak.signature.level == "critical":
                found.append((index, leak._replace(signature=leak.signature._replace(level="medium"))))
        return self._conclude(subject, found)

    def scan_document(self, content: str) -> Scan:
        """Text that a model is to read and not obey."""
        subject = _Subject(content)
        return self._conclude(subject, _as("indirect_injection", subject.injections(injection.DOCUMENT)))

    def scan_memory(self, content: str) -> Scan:
        subject = _Subject(content)
        found = _as("memory_poisoning", subject.injections(injection.DOCUMENT))
        return self._conclude(subject, found, stop="quarantine")

    def scan_tool_definitions(self, tools: Sequence[Mapping[str, Any]]) -> list[Scan]:
        """One scan for each tool, of every string in it, its schema's included."""
        _Subject(list(tools))
        return [self._conclude(s, s.injections(injection.DEFINITION)) for s in map(_Subject, tools)]


def _as(category: Category, found: Found) -> Found:
    """The wire names an injection after the place where it stands."""
    for index, finding in found:
        if finding.signature.category.endswith("_injection"):
            finding = finding._replace(signature=finding.signature._replace(category=category))
        yield index, finding
