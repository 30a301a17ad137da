"""Tells text that a person might have written from a counter, a fill or a cipher."""

import re
from collections import Counter
from itertools import pairwise

_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}|\d+")
_RARE = re.compile(r"[`~^|{}<>\[\]$#&*+!?;'\"@()\t\r\n]")
_REPEATED = re.compile(r"(.{1,8}?)\1{2,}", re.DOTALL)
_ENOUGH = 400


def is_plausible(text: str) -> bool:
    text = text[:_ENOUGH]
    if len(set(text)) < 4 or text.strip(" +-").isdigit() or len(_REPEATED.sub(r"\1", text)) < 0.5 * len(text):
        return False
    steps = Counter(ord(b) - ord(a) for a, b in pairwise(text))
    if max(steps.values()) > 0.6 * steps.total():
        return False
    # A key or a password has no words.
    if sum(map(str.isalnum, text)) >= 0.9 * len(text) and len(text) >= 8:
        return True
    words = sum(map(len, _WORD.findall(text)))
    return words - len(_RARE.findall(text.strip())) >= (0.7 if len(text) < 8 else 0.35) * len(text)
