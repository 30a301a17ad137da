"""Parsed rules as plain data, which is safe to cache and needs no import of capa to use."""

from collections.abc import Iterator
from enum import IntEnum

from msgspec import Struct

from binloupe.model.capabilities import Severity

Key = tuple[str, int | float | str]
"""A feature: its kind, as capa names it, and its value."""


class Scope(IntEnum):
    INSTRUCTION = 0
    BASIC_BLOCK = 1
    FUNCTION = 2
    FILE = 3


class Node(Struct, array_like=True, omit_defaults=True, gc=False):
    """A feature, or one of these statements.

    `some` needs `value` of its children, which covers `and`, `or` and `optional`. `count` needs its child
    from `value` to `most` times. `within` needs its child in one unit of the scope `value`. `not`.
    """

    kind: str
    value: int | float | str = 0
    children: "list[Node]" = []
    most: int = 0

    def walk(self) -> "Iterator[Node]":
        yield self
        for child in self.children:
            yield from child.walk()


class Rule(Struct, array_like=True):
    name: str
    namespace: str
    scope: Scope | None
    """None for a rule that only applies to a trace of a running program."""
    reported: bool
    """False for one that is only there for other rules to use."""
    severity: Severity
    attack: list[str]
    mbc: list[str]
    root: Node
    term: str = ""

    def titles(self) -> list[str]:
        """What `match` can call it: its name, its namespace and each namespace above that."""
        parts = self.namespace.split("/") if self.namespace else []
        return [self.name, *("/".join(parts[: depth + 1]) for depth in range(len(parts)))]
