"""Where each feature is. A place in code is the number of an instruction, counted through all functions."""

import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from binloupe.analysis.capabilities.rules import Key, Node, Rule

TEXT_KINDS = ("string", "substring", "regex")


class Features:
    """Keeps only what some rule asks for."""

    def __init__(self, rules: list[Rule]) -> None:
        self.places: dict[Key, list[int]] = {
            (node.kind, node.value): []
            for rule in rules
            if rule.scope is not None
            for node in rule.root.walk()
            if not node.children
        }
        self.texts: defaultdict[str, list[int]] = defaultdict(list)
        self.more_texts: Callable[[], Iterable[tuple[str, int]]] = tuple
        """Read only if a rule gets as far as asking for a string."""
        self._patterns: defaultdict[bytes, list[bytes]] = defaultdict(list)
        for pattern in (bytes.fromhex(str(value)) for kind, value in self.places if kind == "bytes"):
            self._patterns[pattern[:1]].append(pattern)

    def add(self, key: Key, *places: int) -> None:
        if key in self.places:
            self.places[key] += places

    def add_bytes(self, data: bytes, *places: int) -> None:
        for pattern in self._patterns.get(data[:1], ()):
            if data.startswith(pattern):
                self.places["bytes", pattern.hex()] += places

    def all_texts(self) -> dict[str, list[int]]:
        more, self.more_texts = self.more_texts, tuple
        for text, place in more():
            self.texts[text].append(place)
        return self.texts

    @cached_property
    def _joined(self) -> tuple[list[str], str, list[int]]:
        """The texts, all of them in lower case as one, and where each ends in that."""
        lowered = [f"{text.lower()}\0" for text in self.all_texts()]
        return list(self.texts), "".join(lowered), list(accumulate(map(len, lowered)))

    def _holding(self, needle: str) -> Iterator[str]:
        texts, joined, ends = self._joined
        start = 0
        while 0 <= (found := joined.find(needle, start)) < len(joined):
            number = bisect_right(ends, found)
            yield texts[number]
            start = ends[number]

    def matching(self, node: Node) -> list[str]:
        """The texts that a string, substring or pattern matches."""
        value = str(node.value)
        if node.kind == "string":
            return [value] if value in self.all_texts() else []
        likely = list(dict.fromkeys(text for needle in node.needles for text in self._holding(needle)))
        if node.kind == "substring" or not likely:
            return [text for text in likely if value in text]
        pattern, _, flags = value[1:].rpartition("/")
        return list(filter(re.compile(pattern, re.DOTALL | (re.IGNORECASE if flags else 0)).search, likely))


class Extracted:
    """A program as the rules see it."""

    def __init__(self, rules: list[Rule]) -> None:
        self.code = Features(rules)
        self.file = Features(rules)
        """Here a place is an address, or the complement of a file offset for what is not loaded."""
        self.everywhere: set[Key] = set()
        """The system, processor and format."""
        self.addrs = array("Q")
        """Of each instruction."""
        self.blocks: list[int] = []
        """The place of each block's first instruction."""
        self.functions: list[int] = []
        """The place of each function's first instruction."""
        self.function_addrs: list[int] = []

    def begin_function(self, addr: int) -> int:
        self.functions.append(len(self.addrs))
        self.function_addrs.append(addr)
        return len(self.addrs)
