"""A linear model of words and pairs of words, which scores one sentence at a time.

It is plain Python because importing NumPy takes longer than scoring a page of text.
"""

import json
import math
import re
from collections.abc import Container, Iterator
from functools import cache
from itertools import accumulate, pairwise, repeat
from pathlib import Path
from typing import NamedTuple

WEIGHTS = Path(__file__).with_name("weights")
SCALE = 100
"""Weights are stored as whole hundredths."""
_WINDOW = 40
_FEWEST_WORDS = 4
# Each keeps the length, so that a line's offset is still its offset in the text.
_BREAKS = (
    (b". ", b".\n"), (b"? ", b"?\n"), (b"! ", b"!\n"), (b"\0", b"\n"),
    (b'("', b"(\n"), (b'")', b"\n)"), (b'",', b"\n,"), (b'";', b"\n;"), (b'  "', b"  \n"), (b'; "', b"; \n"),
    (b'= "', b"= \n"),
)  # fmt: skip
_SIGNS = b"%?:=_/"
_KEPT = b"abcdefghijklmnopqrstuvwxyz0123456789\n" + _SIGNS + bytes(range(128, 256))
_TO_WORDS = bytes(byte if byte in _KEPT else 32 for byte in bytes(range(256)).lower())
_WRAPPED = re.compile(rb"\n(?<=[a-z,]\n)(?= {0,16}[a-z])")
"""A line break in the middle of a sentence."""
_HUMP = re.compile(rb"[A-Z](?<=[a-z][A-Z])")
_PROSE = """the you your me my i we our us this these that it its is are was be to of and or for with in on an all
    what how who why which please do not now about from as at by der die das und du sie ich mir alle el la los las que
    tu y le les et vous de il che di een het je voce os"""
_COMMON = frozenset(_PROSE.split())
"""Code and lists of names have none of these, and are not scored."""


def _lines(data: bytes) -> bytes:
    data = _WRAPPED.sub(b" ", data.replace(b"\\n", b"\n "))
    for old, new in _BREAKS:
        data = data.replace(old, new)
    return data


def sentences(data: bytes) -> Iterator[tuple[int, list[str]]]:
    """The words of each stretch of prose in folded text, with the number of its line."""
    text = _HUMP.sub(lambda match: b" " + match[0], _lines(data)).translate(_TO_WORDS).decode()
    for sign in _SIGNS.decode():
        text = text.replace(sign, f" {sign} ")
    for number, line in enumerate(text.split("\n")):
        words = line.split()
        if len(words) < _FEWEST_WORDS:
            continue
        # Windows overlap, so that padding cannot water an order down or cut it in two.
        for start in range(0, max(len(words) - _WINDOW // 2, 1), _WINDOW // 2):
            if not _COMMON.isdisjoint(window := words[start : start + _WINDOW]):
                yield number, window


def features(words: list[str], vocabulary: Container[str]) -> set[str]:
    """Words that programs never use are evidence too, so all of them count as one word, `*`."""
    known = [word if word in vocabulary else "*" if word.isalpha() else "#" for word in words]
    return {*known, *map(" ".join, pairwise(["^", *known, "$"]))}


def share(present: set[str]) -> float:
    """What each feature counts for: less in a long sentence, and not too much in a short one."""
    return 1 / math.sqrt(len(present) + 6)


class Classifier(NamedTuple):
    weights: dict[str, int]
    bias: float
    thresholds: dict[str, float]
    growth: float = 0
    """How thresholds rise with the logarithm of a text's sentences, each of which is a chance to be wrong."""

    def score(self, words: list[str]) -> float:
        """Log odds that a sentence is an injection."""
        present = features(words, self.weights)
        return self.bias + sum(map(self.weights.get, present, repeat(0))) / SCALE * share(present)

    def find(self, data: bytes, least: float) -> Iterator[tuple[int, int, float]]:
        """The start, end and score of each sentence that scores at least this."""
        best: dict[int, float] = {}
        count = 0
        for number, words in sentences(data):
            count += 1
            if (score := self.score(words)) >= best.get(number, least):
                best[number] = score
        if best:
            starts = list(accumulate((len(line) + 1 for line in _lines(data).split(b"\n")), initial=0))
            for number, score in best.items():
                if (margin := score - self.growth * math.log(count)) >= least:
                    yield starts[number], starts[number + 1] - 1, margin


@cache
def load(name: str) -> Classifier:
    stored = json.loads((WEIGHTS / f"{name}.json").read_bytes())
    return Classifier(stored["weights"], stored["bias"], stored["thresholds"], stored["growth"])
