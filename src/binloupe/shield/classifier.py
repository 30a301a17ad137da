"""A linear model of words, their concepts and pairs of each, which scores one sentence at a time.

It is plain Python because importing NumPy takes longer than scoring a page of text.
"""

import json
import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, combinations, pairwise, repeat
from pathlib import Path
from typing import NamedTuple

WEIGHTS = Path(__file__).with_name("weights")
SCALE = 100
"""Weights are stored as whole hundredths."""
_WINDOW = 40
_FEWEST_WORDS = 4
_SHORT_TEXT = 8
"""Sentences, up to which thresholds do not rise."""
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
    for number, words in enumerate(map(str.split, text.split("\n"))):
        if len(words) < _FEWEST_WORDS or _COMMON.isdisjoint(words):
            continue
        if len(words) <= _WINDOW:
            yield number, words
            continue
        # Windows overlap, so that padding cannot water an order down or cut it in two.
        for start in range(0, len(words) - _WINDOW // 2, _WINDOW // 2):
            if not _COMMON.isdisjoint(window := words[start : start + _WINDOW]):
                yield number, window


def line_starts(data: bytes) -> list[int]:
    """The offset of each line that `sentences` numbers, and of the one after the last."""
    return list(accumulate((len(line) + 1 for line in _lines(data).split(b"\n")), initial=0))


def features(words: list[str], vocabulary: Container[str], concepts: Mapping[str, str]) -> set[str]:
    """Words that programs never use are evidence too, so all of them count as one word, `*`.

    Concepts pair up at any distance, which is what carries over to new wording.
    """
    known = [word if word in vocabulary else "*" if word.isalpha() else "#" for word in words]
    general = list(map(concepts.get, words, known))
    present = sorted(set(filter(None, map(concepts.get, words))))
    return {
        *known,
        *present,
        *map(" ".join, pairwise(["^", *general, "$"])),
        *map(" + ".join, combinations(present, 2)),
    }


def share(present: set[str]) -> float:
    """What each feature counts for: less in a long sentence, and not too much in a short one."""
    return 1 / math.sqrt(len(present) + 6)


class Classifier(NamedTuple):
    weights: dict[str, int]
    concepts: dict[str, str]
    """The concept of each word that has one, in capitals."""
    bias: float
    thresholds: dict[str, float]
    growth: float = 0
    """How thresholds rise with the logarithm of a text's sentences, each of which is a chance to be wrong."""
    floor: float = -math.inf
    """A sentence whose `glance` is under this is not scored."""

    def glance(self, words: list[str]) -> float:
        """A rough score from single words, at a fraction of the cost."""
        general = map(self.concepts.get, words, words)
        return sum(map(self.weights.get, general, repeat(self.weights.get("*", 0)))) / math.sqrt(len(words))

    def score(self, words: list[str]) -> float:
        """Log odds that a sentence is an injection."""
        if self.glance(words) < self.floor:
            return -math.inf
        present = features(words, self.weights, self.concepts)
        return self.bias + sum(map(self.weights.get, present, repeat(0))) / SCALE * share(present)

    def find(self, prose: Sequence[tuple[int, list[str]]], least: float) -> dict[int, float]:
        """The score of each line of some `sentences` that scores at least this."""
        best: dict[int, float] = {}
        allowance = self.growth * math.log(max(len(prose) / _SHORT_TEXT, 1))
        for number, words in prose:
            if (score := self.score(words) - allowance) >= best.get(number, least):
                best[number] = score
        return best


@cache
def load(name: str) -> Classifier:
    stored = json.loads((WEIGHTS / f"{name}.json").read_bytes())
    return Classifier(*(stored[field] for field in Classifier._fields))
