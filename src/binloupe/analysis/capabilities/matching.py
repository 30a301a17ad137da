"""Evaluates each rule once, for all instructions, blocks or functions together.

capa's engine takes one instruction at a time. The tests hold the two to the same answers.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from binloupe.analysis.capabilities.features import TEXT_KINDS, Extracted
from binloupe.analysis.capabilities.rules import Node, Rule, Scope
from binloupe.model.capabilities import Capability, Severity
from binloupe.model.text import one_line, quoted, shorten

Numbers = NDArray[np.int64]
Truth = NDArray[np.bool_] | bool
"""For each unit of a scope, or for all of them alike."""

_NONE: Numbers = np.zeros(0, np.int64)
_GLOBAL_KINDS = ("os", "arch", "format")
_MOST_EVIDENCE = 6
_TELLING_FIRST = ("api", *TEXT_KINDS, "import", "export", "section", "bytes")
Clue = tuple[str, str, int | None]
"""A feature's kind, its description, and its address or the complement of its file offset."""


class Matcher:
    def __init__(self, rules: list[Rule], extracted: Extracted) -> None:
        self._extracted = extracted
        self._starts: dict[Scope, Numbers] = {
            Scope.INSTRUCTION: np.arange(len(extracted.addrs), dtype=np.int64),
            Scope.BASIC_BLOCK: np.array(extracted.blocks, np.int64),
            Scope.FUNCTION: np.array(extracted.functions, np.int64),
            Scope.FILE: np.zeros(1, np.int64),
        }
        self._known: dict[tuple[str, object, bool], Numbers] = {}
        self._within: dict[int, Numbers] = {}
        self._titled: defaultdict[object, list[tuple[Rule, Scope, Numbers]]] = defaultdict(list)
        self._matched: list[tuple[Rule, Scope, Numbers]] = []
        for rule in rules:
            if rule.scope is not None and len(places := self._where(rule.root, rule.scope)):
                self._matched.append((rule, rule.scope, places))
                for title in rule.titles():
                    self._titled[title].append(self._matched[-1])

    def _where(self, node: Node, scope: Scope) -> Numbers:
        """The first place of each unit in which a statement holds."""
        truth, starts = self._holds(node, scope), self._starts[scope]
        return (starts if truth else _NONE) if isinstance(truth, bool) else starts[truth]

    def _units(self, places: Numbers, scope: Scope) -> Numbers:
        return places if scope is Scope.INSTRUCTION else self._starts[scope].searchsorted(places, "right") - 1

    def _holds(self, node: Node, scope: Scope) -> Truth:
        if node.kind == "some":
            return self._enough(node, scope)
        if node.kind == "not":
            return self._holds(node.children[0], scope) ^ True
        if node.kind in _GLOBAL_KINDS:
            given = self._extracted.everywhere
            is_any = node.kind == "os" and (node.value == "any" or ("os", "any") in given)
            return is_any or (node.kind, node.value) in given
        counted = node.kind == "count"
        places = self._places(node.children[0] if counted else node, scope)
        least, most = (int(node.value), node.most) if counted else (1, len(places))
        if scope is Scope.FILE or not len(places):
            return least <= len(places) <= most
        size, units = len(self._starts[scope]), self._units(places, scope)
        if counted:
            counts = np.bincount(units, minlength=size)
            return (least <= counts) & (counts <= most)
        truth = np.zeros(size, np.bool_)
        truth[units] = True
        return truth

    def _enough(self, node: Node, scope: Scope) -> Truth:
        needed, left = int(node.value), len(node.children)
        varying: list[NDArray[np.bool_]] = []
        for child in node.children:
            if not 0 < needed <= left + len(varying):
                break
            truth, left = self._holds(child, scope), left - 1
            if isinstance(truth, bool):
                needed -= truth
            else:
                varying.append(truth)
        if not 0 < needed <= len(varying):
            return needed <= 0
        total = np.zeros(len(varying[0]), np.min_scalar_type(len(varying)))
        for truth in varying:
            total += truth
        enough = total >= needed
        return enough if enough.any() else False

    def _places(self, node: Node, scope: Scope) -> Numbers:
        if node.kind == "within":
            if id(node) not in self._within:
                self._within[id(node)] = self._where(node.children[0], Scope(int(node.value)))
            return self._within[id(node)]
        if node.kind == "match":
            found = [places for _, inner, places in self._titled.get(node.value, ()) if inner <= scope]
            return np.unique(np.concatenate(found)) if found else _NONE
        key = (node.kind, node.value, scope is Scope.FILE)
        if key not in self._known:
            listed = [place for _, places in self._occurrences(node, scope) for place in places]
            if scope is Scope.FILE:
                self._known[key] = np.zeros(len(set(listed)), np.int64)
            else:
                # A function has all of its callers and callees at one place.
                repeats = node.value in ("calls to", "calls from")
                self._known[key] = np.array(listed if repeats else list(set(listed)), np.int64)
        return self._known[key]

    def _occurrences(self, node: Node, scope: Scope) -> list[tuple[Any, list[int]]]:
        features = self._extracted.file if scope is Scope.FILE else self._extracted.code
        if node.kind in TEXT_KINDS:
            return [(text, features.texts[text]) for text in features.matching(node)]
        return [(node.value, features.places[node.kind, node.value])]

    # What is reported

    def capabilities(self) -> list[Capability]:
        found = [self._capability(*match) for match in self._matched if match[0].reported]
        return sorted(found, key=lambda c: (-get_args(Severity).index(c.severity), c.namespace, c.name))

    def _capability(self, rule: Rule, scope: Scope, places: Numbers) -> Capability:
        extracted, units = self._extracted, self._units(places, scope).tolist()
        clues = list(dict.fromkeys(self._clues(rule.root, scope, units[0])))
        clues.sort(key=lambda clue: clue[0] not in _TELLING_FIRST)
        if scope is Scope.FILE:
            addrs = [addr for _, _, addr in clues if addr is not None and addr >= 0]
        elif scope is Scope.FUNCTION:
            addrs = [extracted.function_addrs[unit] for unit in units]
        else:
            addrs = [extracted.addrs[place] for place in places.tolist()]
        return Capability(
            name=shorten(one_line(rule.name), 120),
            term=shorten(one_line(rule.term), 60),
            namespace=shorten(one_line(rule.namespace), 120),
            severity=rule.severity,
            addrs=list(dict.fromkeys(addrs)),
            evidence=[self._evidence(*clue) for clue in clues[:_MOST_EVIDENCE]],
            attack=[shorten(one_line(tag), 80) for tag in rule.attack[:4]],
            mbc=[shorten(one_line(tag), 80) for tag in rule.mbc[:4]],
        )

    def _evidence(self, kind: str, text: str, addr: int | None) -> str:
        how = self._extracted.inferred.get(addr) if kind == "api" else None
        return text + _at(addr) + (f" (through a pointer {how})" if how else "")

    def _clues(self, node: Node, scope: Scope, unit: int) -> Iterator[Clue]:
        """The features that make a statement hold in one unit."""
        truth = self._holds(node, scope)
        if not (truth if isinstance(truth, bool) else truth[unit]) or node.kind in ("not", *_GLOBAL_KINDS):
            return
        starts = self._starts[scope]
        first, end = starts[unit], starts[unit + 1] if unit + 1 < len(starts) else 1 << 62
        if node.kind in ("some", "count"):
            for child in node.children:
                yield from self._clues(child, scope, unit)
        elif node.kind in ("within", "match"):
            inner = (
                [(node.children[0], Scope(int(node.value)), self._places(node, scope))]
                if node.kind == "within"
                else [(rule.root, level, places) for rule, level, places in self._titled[node.value]]
            )
            for root, level, places in inner:
                if level <= scope and len(inside := places[(first <= places) & (places < end)]):
                    yield from self._clues(root, level, int(self._units(inside[:1], level)[0]))
        else:
            for value, listed in self._occurrences(node, scope):
                here = listed if scope is Scope.FILE else [p for p in listed if first <= p < end]
                if here:
                    addr = here[0] if scope is Scope.FILE else self._extracted.addrs[min(here)]
                    yield node.kind, _described(node.kind, value), addr
                    break


def _described(kind: str, value: Any) -> str:
    if kind in TEXT_KINDS:
        return f"string {quoted(shorten(value, 80))}"
    if kind in ("characteristic", "basicblock"):
        return str(value or "basic block")
    return f"{kind} {value:#x}" if isinstance(value, int) else f"{kind} {shorten(one_line(str(value)), 80)}"


def _at(addr: int | None) -> str:
    return "" if addr is None else f" at {addr:#x}" if addr >= 0 else f" at file:{~addr:#x}"
