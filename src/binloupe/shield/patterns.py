"""Regular expressions over bytes, in RE2, whose time is linear in the text whatever the text is."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import re2

from binloupe.shield.findings import Signature

Rule = tuple[Signature, bytes]


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    options.max_mem = 32 << 20
    return options


@cache
def compiled(pattern: bytes) -> Any:
    return re2.compile(pattern, _options())


def spans(pattern: bytes, data: bytes) -> Iterator[tuple[int, int]]:
    return (match.span() for match in compiled(pattern).finditer(data))


class Rules:
    """One pass says which rules match at all. Only those are then compiled, and asked where."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules

    @cached_property
    def _all(self) -> Any:
        together = re2.Set.SearchSet(_options())
        for _, pattern in self.rules:
            together.Add(pattern)
        together.Compile()
        return together

    def find(self, data: bytes) -> Iterator[tuple[Signature, int, int]]:
        for index in sorted(self._all.Match(data) or ()):
            signature, pattern = self.rules[index]
            yield from ((signature, start, end) for start, end in spans(pattern, data))
