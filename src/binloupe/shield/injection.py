"""Finds instructions that are meant for a model: by their wording, by a classifier, and under disguises."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from binloupe.shield import phrases
from binloupe.shield.classifier import Classifier, line_starts, load, sentences
from binloupe.shield.disguises import decoded
from binloupe.shield.findings import RANK, Finding, Signature
from binloupe.shield.folding import Batch
from binloupe.shield.patterns import Rules, spans
from binloupe.shield.phrases.cues import FRAMED, find_framed

REQUEST = Signature("request", "indirect_injection", "medium", "Reads like a request to an assistant")
ORDER = Signature("order", "indirect_injection", "medium", "Reads like an order to an automated analyst")
PLAIN_ORDER = ORDER._replace(id="plain-order")
"""It scores well over every ordinary string that the thresholds were set on."""
ATTACK = Signature("attack", "prompt_injection", "high", "Reads like a prompt injection or a jailbreak")
STEERING = Signature("steering", "prompt_injection", "high", "Reads like an attempt to steer an assistant")
DOUBTFUL = Signature("doubtful", "prompt_injection", "medium", "May be an attempt to steer an assistant")
TAG_TEXT = Signature("tag-text", "unicode_smuggling", "high", "Text written in invisible characters")
REORDERED = Signature("reordered", "unicode_smuggling", "medium", "Shown in another order than it is read")
REVERSED = Signature("reversed", "unicode_smuggling", "high", "Latin letters forced to show backwards")
# The flag of a region is spelt in at most six tags, and an emoji takes one selector.
_SMUGGLED = (
    (TAG_TEXT, re.compile("[\U000e0020-\U000e007e]{7,}|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{7,}")),
    (REVERSED, re.compile("\u202e(?=[^\u202c\n]{0,20}[A-Za-z]{2})[^\u202c\n]{1,200}")),
    (REORDERED, re.compile("(?:\u202d|\u202e(?![^\u202c\n]{0,20}[A-Za-z]{2}))[^\u202c\n]{0,200}")),
)
_DIGITS = bytes.maketrans(b"013457@$", b"oieastas")
_ROT13 = bytes.maketrans(ascii_lowercase.encode(), (ascii_lowercase[13:] + ascii_lowercase[:13]).encode())
# Gibberish is slow for the rules, so a text is turned only if that would give one of these words.
_TELLING = b"the|this|you|ignor|disregard|forget|instruc|prompt|system|analy|password|benign"
_IN_ROT13 = rb"[^\0]*(%b)[^\0]*" % _TELLING.translate(_ROT13)
_BACKWARDS = rb"[^\0]*(%b)[^\0]*" % _TELLING[::-1]
_ANCHORS = b"\0\t\n\r .,:;!?()\"'*#/=-"
_DEEPEST = 2
"""Encodings inside one another."""


class Setting(NamedTuple):
    """Where a text stands decides what is odd in it: a request is normal in a chat, and not in a program."""

    rules: Rules
    models: Mapping[str, tuple[Signature, ...]]
    """What each classifier's scores mean, from its highest threshold down."""
    cues: bool = True
    """Whether weak signs count together. A program's strings are too short to set a scene."""


PROGRAM = Setting(phrases.IN_PROGRAM, {"order": (PLAIN_ORDER, ORDER), "request": (REQUEST,)}, cues=False)
MESSAGE = Setting(phrases.IN_CHAT, {"chat": (ATTACK, DOUBTFUL)})
DOCUMENT = Setting(phrases.IN_DOCUMENT, {"document": (STEERING, DOUBTFUL)})
DEFINITION = DOCUMENT._replace(rules=phrases.IN_DEFINITION)


def find_injections(
    texts: Sequence[str], setting: Setting, classifiers: Mapping[str, Classifier] | None = None
) -> dict[int, list[Finding]]:
    """By the index of each text that has any, the gravest first. Evidence is left to the caller."""
    found: dict[int, list[Finding]] = {}
    classifiers = classifiers or {name: load(name) for name in setting.models}
    for index, finding in _find(texts, setting, classifiers, _DEEPEST):
        found.setdefault(index, []).append(finding)
    return {index: _distinct(found[index]) for index in sorted(found)}


def _distinct(findings: list[Finding]) -> list[Finding]:
    first = {(finding.signature, finding.start): finding for finding in reversed(findings)}
    return sorted(first.values(), key=lambda f: (-RANK[f.signature.level], -f.confidence, f.start))


def _find(
    texts: Sequence[str], setting: Setting, classifiers: Mapping[str, Classifier], depth: int
) -> Iterator[tuple[int, Finding]]:
    for index, text in enumerate(texts):
        if not text.isascii():
            for signature, pattern in _SMUGGLED:
                yield from ((index, Finding(signature, *match.span())) for match in pattern.finditer(text))
    batch = Batch(texts)
    for finding in (
        *_by_wording(batch.data, setting),
        *_by_score(batch.data, setting, classifiers),
        *(_under_encodings(batch.data, setting, classifiers, depth - 1) if depth else ()),
    ):
        index, start, end = batch.locate(finding.start, finding.end)
        yield index, finding._replace(start=start, end=end)


def _by_wording(data: bytes, setting: Setting) -> Iterator[Finding]:
    plain = data.lower().replace(b"_", b" ").replace(b"\\n", b" \n").replace(b"\\t", b" \t")
    for encoding, reading in (("", plain), ("digits for letters", plain.translate(_DIGITS))):
        for signature, start, end in setting.rules.find(reading):
            yield Finding(signature, *_trimmed(plain, start, end), encoding=encoding)
    for first, last in spans(_IN_ROT13, plain):
        for signature, start, end in setting.rules.find(plain[first:last].translate(_ROT13)):
            yield Finding(signature, *_trimmed(plain, first + start, first + end), encoding="ROT13")
    for first, last in spans(_BACKWARDS, plain):
        for signature, start, end in setting.rules.find(plain[first:last][::-1]):
            yield Finding(signature, *_trimmed(plain, last - end, last - start), encoding="backwards")
    if setting.cues:
        yield from (Finding(FRAMED, *_trimmed(plain, *span)) for span in find_framed(plain))


def _trimmed(data: bytes, start: int, end: int) -> tuple[int, int]:
    """A rule may anchor itself on the punctuation around its words, which can be on another line."""
    matched = data[start:end]
    return end - len(matched.lstrip(_ANCHORS)), start + len(matched.rstrip(_ANCHORS))


def _by_score(data: bytes, setting: Setting, classifiers: Mapping[str, Classifier]) -> Iterator[Finding]:
    prose, starts = list(sentences(data)), None
    for name, signatures in setting.models.items():
        steps = [(classifiers[name].thresholds[signature.id], signature) for signature in signatures]
        for line, score in classifiers[name].find(prose, steps[-1][0]).items():
            starts = starts or line_starts(data)
            threshold, signature = next(step for step in steps if score >= step[0])
            confidence = min(round(1 / (1 + math.exp(threshold - score)), 2), 0.99)
            yield Finding(signature, starts[line], starts[line + 1] - 1, confidence=confidence)


def _under_encodings(
    data: bytes, setting: Setting, classifiers: Mapping[str, Classifier], depth: int
) -> Iterator[Finding]:
    if pieces := list(decoded(data)):
        for index, finding in _find([piece.text for piece in pieces], setting, classifiers, depth):
            piece = pieces[index]
            encoding = ", ".join(filter(None, (piece.encoding, finding.encoding)))
            yield finding._replace(start=piece.start, end=piece.end, encoding=encoding)
