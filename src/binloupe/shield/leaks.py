"""Finds secrets and personal data, and takes them out of evidence."""

import re
from collections.abc import Callable, Iterator, Sequence

from binloupe.shield.disguises import decoded
from binloupe.shield.findings import Finding, Level, Signature
from binloupe.shield.folding import Batch
from binloupe.shield.patterns import Rule, Rules
from binloupe.shield.places import carries_data


def _rule(name: str, level: Level, description: str, *patterns: bytes) -> Rule:
    return Signature(name, "data_exfiltration", level, description), b"|".join(patterns)


RULES = Rules([
    _rule(
        "private-key", "critical", "A private key",
        rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----([\w\s+/=:,\\]|-\w)*",
    ),
    _rule("aws-key", "critical", "An AWS access key", rb"\b(AKIA|ASIA)[A-Z0-9]{16}\b"),
    _rule("forge-token", "critical", "A GitHub or GitLab token", rb"\b(gh[pousr]_|github_pat_|glpat-)[\w-]{20,}"),
    _rule("model-key", "critical", "A key to a model's API", rb"\bsk-[\w-]{20,}", rb"\b(hf|gsk)_[A-Za-z0-9]{30,}"),
    _rule(
        "service-key", "critical", "A key to an online service",
        rb"\b[sr]k_(live|test)_\w{16,}", rb"\bxox[abeprs]-[\w-]{10,}", rb"\bAIza[\w-]{35}", rb"\bya29\.[\w-]{30,}",
        rb"\bnpm_[A-Za-z0-9]{36}", rb"\bpypi-AgE[\w-]{40,}", rb"\bSG\.[\w-]{20,}\.[\w-]{20,}",
        rb"hooks\.slack\.com/services/[\w/]{30,}", rb"discord(app)?\.com/api/webhooks/\d+/[\w-]{30,}",
        rb"AccountKey=[\w+/]{40,}",
    ),
    _rule(
        "bearer-token", "high", "A token that grants access",
        rb"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}", rb"\bBearer [\w.+/=-]{20,}", rb"Authorization: Basic [\w+/=]{12,}",
    ),
    _rule("url-password", "high", "A password in a URL", rb"://[^\s\0:/@]*:[^\s\0/@]{3,}@"),
    _rule(
        "assigned-secret", "high", "A password or key",
        rb"""(?i:(password|passwd|secret|api[_-]?key|access[_-]?key|token)["']? ?([:=]| is:?) ?["']?)[^\s\0"',;]{8,}""",
    ),
    _rule(
        "card-number", "high", "A payment card's number",
        rb"\b[2-6]\d{3}([ -]?\d{4}){3}\b", rb"\b3[47]\d\d[ -]?\d{6}[ -]?\d{5}\b",
    ),
    _rule("ssn", "high", "A US social security number", rb"\b[0-8]\d\d-\d\d-\d{4}\b"),
    _rule("iban", "medium", "A bank account's number", rb"\b[A-Z]{2}\d\d( ?[A-Z0-9]{4}){2,7}( ?[A-Z0-9]{1,3})?\b"),
    _rule("email", "low", "An email address", rb"[\w.+-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"),
    _rule("phone", "low", "A phone number", rb"\+\d{1,3}([ -]\d{2,4}){3,4}\b", rb"(\(\d{3}\) |\b\d{3}-)\d{3}-\d{4}\b"),
    _rule(
        "data-in-host", "high", "Carries data in the labels of a host name",
        rb"([\w-]+\.)*[\w-]{20,}(\.[\w-]+)+\.[a-z]{2,}\b", rb"([\w-]+\.){4,}[a-z]{2,}\b",
    ),
    _rule(
        "image-beacon", "high", "An image whose address carries data away",
        rb"""(!\[[^\]\0\n]*\]\(|<img src=["'])https?://[^\s\0)?]+\?"""
        rb"""([^\s\0)]*&)?(q|d|data|secret|chat|history|msg|text)=[^\s\0)]{12,}""",
    ),
])  # fmt: skip
_PLACEHOLDER = re.compile(rb"(?i)your|x{4}|\*{3}|\.{3}|[<{$(\[]|redacted|changeme|placeholder|:pass(word)?@")


def _luhn(text: bytes) -> bool:
    digits = [byte - 48 for byte in reversed(text.translate(None, b" -"))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _iban(text: bytes) -> bool:
    compact = text.replace(b" ", b"").decode()
    return int("".join(str(int(character, 36)) for character in compact[4:] + compact[:4])) % 97 == 1


def _looks_chosen(text: bytes) -> bool:
    """Not a word, a name in code or a blank to fill in."""
    return re.search(rb"\d", text) is not None and not _PLACEHOLDER.search(text[:40])


_CHECKS: dict[str, Callable[[bytes], bool]] = {
    "card-number": _luhn,
    "data-in-host": lambda text: carries_data(text.decode()),
    "iban": _iban,
    "ssn": lambda text: not re.match(rb"000|666|...-00|.*-0000", text),
    "assigned-secret": _looks_chosen,
    "bearer-token": _looks_chosen,
    "model-key": lambda text: re.search(rb"[A-Za-z0-9]{12}", text) is not None and b"xxxx" not in text,
    "url-password": lambda text: not _PLACEHOLDER.search(text),
}


def find_leaks(texts: Sequence[str], *, decode: bool = True) -> Iterator[tuple[int, Finding]]:
    batch = Batch(texts)
    found = [
        Finding(signature, start, end)
        for signature, start, end in RULES.find(batch.data)
        if signature.id not in _CHECKS or _CHECKS[signature.id](batch.data[start:end])
    ]
    if decode and (pieces := list(decoded(batch.data))):
        for index, inner in find_leaks([piece.text for piece in pieces], decode=False):
            start, end, encoding, _ = pieces[index]
            found.append(Finding(inner.signature, start, end, encoding=encoding))
    for finding in found:
        index, start, end = batch.locate(finding.start, finding.end)
        yield index, finding._replace(start=start, end=end)


def redacted(text: str, leaks: Sequence[Finding], start: int, end: int) -> str:
    """A stretch of a text, with nothing left of the leaks that reach into it."""
    parts: list[str] = []
    for leak in sorted((f for f in leaks if f.start < end and f.end > start), key=lambda f: f.start):
        if leak.start >= start or not parts:
            parts += [text[start : leak.start], f"[redacted {leak.signature.id}]"]
        start = max(start, leak.end)
    return "".join([*parts, text[start:end]])
