"""The elements of a graph, and their text for Mermaid and Graphviz."""

import re
from collections.abc import Iterable, Iterator

from binloupe.operations.framework.messages import Row

_NOT_PLAIN = re.compile(r"[^\w .+:@,-]", re.ASCII)
_EDGE_COLOURS = {"true": "darkgreen", "false": "firebrick", "back": "blue"}
_UNLABELLED = ("call", "fall", "jump", "dominates")


class Node(Row, kw_only=True):
    addr: str
    size: int | None = None
    instructions: int | None = None
    exit: str | None = None
    loop: str | None = None
    """The header of the innermost loop around this block."""
    depth: int | None = None
    imported: bool = False
    name: str | None = None


class Edge(Row, kw_only=True):
    source: str
    target: str
    kind: str


class Route(Row, kw_only=True):
    names: list[str]


def _label(node: Node, entity: str) -> str:
    """Both languages read markup in labels, and both have numeric entities to stop that."""
    return _NOT_PLAIN.sub(lambda match: entity.format(ord(match[0])), node.name or node.addr)


def mermaid(elements: Iterable[Node | Edge | Route]) -> Iterator[str]:
    yield "flowchart TD"
    for element in elements:
        if isinstance(element, Node):
            yield f'  n{element.addr}["{_label(element, "#{};")}"]'
        elif isinstance(element, Edge):
            label = "" if element.kind in _UNLABELLED else f"|{element.kind}|"
            yield f"  n{element.source} -->{label} n{element.target}"


def dot(elements: Iterable[Node | Edge | Route]) -> Iterator[str]:
    yield "digraph {"
    yield '  node [shape=box, fontname="monospace"];'
    for element in elements:
        if isinstance(element, Node):
            # Graphviz expands entities before backslash escapes, so a backslash needs both.
            label = _label(element, "&#{};").replace("&#92;", r"\\")
            yield f'  "{element.addr}" [label="{label}"];'
        elif isinstance(element, Edge):
            colour = _EDGE_COLOURS.get(element.kind, "black")
            style = "" if element.kind in _UNLABELLED else f' [label="{element.kind}", color={colour}]'
            yield f'  "{element.source}" -> "{element.target}"{style};'
    yield "}"
