"""Reads the text that emulated code has written, and tells it from noise."""

import re
from collections.abc import Iterator
from itertools import pairwise

from binloupe.engines.unicorn.memory import PAGE, AddressSpace

SHORTEST = 5
_LETTER = rb"[\t\n\r -~]"
_TEXT = re.compile(
    rb"%b(?:%b{%d,}|\0(?:%b\0){%d,})" % (_LETTER, _LETTER, SHORTEST - 1, _LETTER, SHORTEST - 1)
)
_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}|\d+")
_RARE = re.compile(r"[`~^|{}<>\[\]$#&*+!?;'\"@()\t\r\n]")
_REPEATED = re.compile(r"(.{1,8}?)\1{2,}", re.DOTALL)


def new_text(memory: AddressSpace, known: dict[int, bytes]) -> Iterator[tuple[int, str]]:
    """The address and text of each run that differs from `known`, which is then brought up to date."""
    pages = {page: memory.page(page) for page in memory.originals}
    changed = sorted(page for page, data in pages.items() if data != known.get(page, memory.originals[page]))
    done = -1
    for first in changed:
        if first < done:
            continue
        # Text can run over the edge of a page.
        start, done = first - PAGE * (first - PAGE in pages and pages[first][:2] != b"\0\0"), first + PAGE
        while done in pages and pages[done - PAGE][-2:] != b"\0\0":
            done += PAGE
        span = range(start, done, PAGE)
        now = b"".join([pages[page] for page in span])
        before = b"".join([known.get(page, memory.originals[page]) for page in span])
        for match in _TEXT.finditer(now, len(now) - len(now.lstrip(b"\0")), len(now.rstrip(b"\0")) + 1):
            left, right = match.span()
            if now[left : right + 1] != before[left : right + 1] and _stands_out(now, left, right):
                yield start + left, match[0].replace(b"\0", b"").decode()
    known.update(pages)


def _stands_out(data: bytes, start: int, end: int) -> bool:
    """Random bytes have short runs of letters too, but seldom with a terminator."""
    opened, closed = data[start - 1 : start] in (b"\0", b""), data[end : end + 1] in (b"\0", b"")
    return end - start >= (0 if opened and closed else 7 if closed else 14)


def is_plausible(text: str) -> bool:
    """Whether a person might have written it, rather than a counter, a fill or a cipher."""
    if len(set(text)) < 4 or len(_REPEATED.sub(r"\1", text[:400])) < 0.5 * len(text[:400]):
        return False
    steps = [ord(b) - ord(a) for a, b in pairwise(text)]
    if max(map(steps.count, set(steps))) > 0.6 * len(steps):
        return False
    words = sum(map(len, _WORD.findall(text)))
    rare = len(_RARE.findall(text.strip()))
    letters = sum(map(str.isalnum, text))
    if letters >= 0.9 * len(text) and len(text) >= 8:
        return True
    return words - rare >= (0.7 if len(text) < 8 else 0.35) * len(text)
