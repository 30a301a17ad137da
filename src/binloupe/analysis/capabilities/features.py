"""Where each feature is. A place in code is the number of an instruction, counted through all functions."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

import re2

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
    def _likely(self) -> dict[Key, list[str]]:
        """For each substring and pattern, the texts that hold the literals which it cannot match without."""
        texts, sieve, options, sieved = list(self.all_texts()), re2.Filter(), re2.Options(), []
        options.log_errors = False
        likely = {key: texts for key in self.places if key[0] in ("substring", "regex")}
        for key in likely:
            pattern = re2.escape(key[1]) if key[0] == "substring" else str(key[1])[1:].rpartition("/")[0]
            # Python has syntax that RE2 refuses, and a `{,n}` that it takes for text. Those see every text.
            with suppress(re2.error):
                if "{," not in pattern:
                    sieve.Add(f"(?is){pattern}", options)
                    sieved.append(key)
        if sieved:
            sieve.Compile()
            likely |= {key: [] for key in sieved}
            for text in texts:
                for number in sieve.Match(text.encode(errors="replace"), potential=True) or ():
                    likely[sieved[number]].append(text)
        return likely

    def matching(self, node: Node) -> list[str]:
        """The texts that a string, substring or pattern matches."""
        value = str(node.value)
        if node.kind == "string":
            return [value] if value in self.all_texts() else []
        likely = self._likely[node.kind, node.value]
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
        self.inferred: dict[int | None, str] = {}
        """For each call that is resolved at run time, how its API is known."""

    def begin_function(self, addr: int) -> int:
        self.functions.append(len(self.addrs))
        self.function_addrs.append(addr)
        return len(self.addrs)
