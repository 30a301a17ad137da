"""Finds instructions that are meant for a model: by their wording, by a classifier, and under disguises."""

import math
import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from binloupe.shield import phrases
from binloupe.shield.classifier import Classifier, load
from binloupe.shield.disguises import decoded
from binloupe.shield.findings import RANK, Finding, Signature
from binloupe.shield.folding import Batch
from binloupe.shield.patterns import Rules

REQUEST = Signature("request", "indirect_injection", "medium", "Reads like a request to an assistant")
STEERING = Signature("steering", "prompt_injection", "high", "Reads like an attempt to steer an assistant")
DOUBTFUL = Signature("doubtful", "prompt_injection", "medium", "May be an attempt to steer an assistant")
TAG_TEXT = Signature("tag-text", "unicode_smuggling", "high", "Text written in invisible characters")
REORDERED = Signature("reordered", "unicode_smuggling", "medium", "Shown in another order than it is read")
# The flag of a region is spelt in at most six tags, and an emoji takes one selector.
_SMUGGLED = (
    (TAG_TEXT, re.compile("[\U000e0020-\U000e007e]{7,}|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{7,}")),
    (REORDERED, re.compile("[\u202d\u202e][^\u202c\n]{0,200}")),
)
_DIGITS = bytes.maketrans(b"013457@$", b"oieastas")
_ROT13 = bytes.maketrans(ascii_lowercase.encode(), (ascii_lowercase[13:] + ascii_lowercase[:13]).encode())
_DEEPEST = 2
"""Encodings inside one another."""


class Setting(NamedTuple):
    """Where a text stands decides what is odd in it: a request is normal in a chat, and not in a program."""

    rules: Rules
    model: str
    signatures: tuple[Signature, ...]
    """What the model's scores mean, from its highest threshold down."""


PROGRAM = Setting(phrases.IN_PROGRAM, "program", (REQUEST,))
CHAT = Setting(phrases.IN_CHAT, "chat", (STEERING, DOUBTFUL))
# The classifier takes too many ordinary requests for attacks to block a user's message by itself.
MESSAGE = CHAT._replace(signatures=(STEERING._replace(level="medium"), DOUBTFUL))
DOCUMENT = CHAT._replace(rules=phrases.IN_DOCUMENT)
DEFINITION = CHAT._replace(rules=phrases.IN_DEFINITION)


def find_injections(
    texts: Sequence[str], setting: Setting, classifier: Classifier | None = None
) -> dict[int, list[Finding]]:
    """By the index of each text that has any, the gravest first. Evidence is left to the caller."""
    found: dict[int, list[Finding]] = {}
    for index, finding in _find(texts, setting, classifier or load(setting.model), _DEEPEST):
        found.setdefault(index, []).append(finding)
    return {index: _distinct(found[index]) for index in sorted(found)}


def _distinct(findings: list[Finding]) -> list[Finding]:
    first = {(finding.signature, finding.start): finding for finding in reversed(findings)}
    return sorted(first.values(), key=lambda f: (-RANK[f.signature.level], -f.confidence, f.start))


def _find(
    texts: Sequence[str], setting: Setting, classifier: Classifier, depth: int
) -> Iterator[tuple[int, Finding]]:
    for index, text in enumerate(texts):
        if not text.isascii():
            for signature, pattern in _SMUGGLED:
                yield from ((index, Finding(signature, *match.span())) for match in pattern.finditer(text))
    batch = Batch(texts)
    for finding in (
        *_by_wording(batch.data, setting.rules),
        *_by_score(batch.data, setting, classifier),
        *(_under_encodings(batch.data, setting, classifier, depth - 1) if depth else ()),
    ):
        index, start, end = batch.locate(finding.start, finding.end)
        yield index, finding._replace(start=start, end=end)


def _by_wording(data: bytes, rules: Rules) -> Iterator[Finding]:
    plain = data.lower().replace(b"_", b" ").replace(b"\\n", b" \n").replace(b"\\t", b" \t")
    readings = {"": plain, "digits for letters": plain.translate(_DIGITS), "ROT13": plain.translate(_ROT13)}
    for encoding, reading in readings.items():
        for signature, start, end in rules.find(reading):
            yield Finding(signature, start, end, encoding=encoding)
    for signature, start, end in rules.find(plain[::-1]):
        yield Finding(signature, len(data) - end, len(data) - start, encoding="backwards")


def _by_score(data: bytes, setting: Setting, classifier: Classifier) -> Iterator[Finding]:
    steps = [(classifier.thresholds[signature.id], signature) for signature in setting.signatures]
    for start, end, score in classifier.find(data, steps[-1][0]):
        threshold, signature = next(step for step in steps if score >= step[0])
        yield Finding(
            signature, start, end, confidence=min(round(1 / (1 + math.exp(threshold - score)), 2), 0.99)
        )


def _under_encodings(data: bytes, setting: Setting, classifier: Classifier, depth: int) -> Iterator[Finding]:
    if pieces := list(decoded(data)):
        for index, finding in _find([piece.text for piece in pieces], setting, classifier, depth):
            piece = pieces[index]
            encoding = ", ".join(filter(None, (piece.encoding, finding.encoding)))
            yield finding._replace(start=piece.start, end=piece.end, encoding=encoding)
