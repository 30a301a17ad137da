"""Rule files to plain data. capa decides what a rule means and whether it is valid.

capa's `RuleSet` is not used: building one takes time that grows with the square of the number of rules.
"""

import copy
import graphlib
import logging
import re
from collections import defaultdict
from typing import Any, get_args

import capa.engine
import capa.rules
import yaml

from binloupe.analysis.capabilities.rules import Node, Rule, Scope
from binloupe.analysis.capabilities.severity import META_KEY, severity_of
from binloupe.model.capabilities import RuleFiles, Severity
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line, shorten

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SCOPES = {scope.name.lower().replace("_", " "): scope for scope in Scope}
_MOST_VALUES = 100_000
_TAG = re.compile(r"(.*::)?(.*) \[(.+)\]")


def parse(given: RuleFiles) -> list[Rule]:
    """Each rule comes after those that it uses."""
    logging.getLogger("capa").setLevel(logging.CRITICAL)
    rules: dict[str, Rule] = {}
    files: dict[str, tuple[str, bytes]] = {}
    for path, content in given.files:
        rule = _parse_file(path, content)
        if rule.name in rules:
            problem = f"{files[rule.name][0]} already has a rule named {rule.name!r}"
            raise _bad(path, _line_of(content, rule.name), problem)
        rules[rule.name], files[rule.name] = rule, (path, content)
    titled = defaultdict(list)
    for rule in rules.values():
        for title in rule.titles():
            titled[title].append(rule.name)
    uses: dict[str, list[str]] = {name: [] for name in rules}
    for name, (path, content) in files.items():
        for title in (str(node.value) for node in rules[name].root.walk() if node.kind == "match"):
            if title not in titled:
                raise _bad(path, _line_of(content, title), f"no rule or namespace is named {title!r}")
            uses[name] += titled[title]
    try:
        return [rules[name] for name in graphlib.TopologicalSorter(uses).static_order()]
    except graphlib.CycleError as error:
        used, name = error.args[1][:2]
        path, content = files[name]
        raise _bad(path, _line_of(content, used), f"the rule depends on itself, through {used!r}") from None


def _bad(path: str, line: int, problem: str) -> BinloupeError:
    return BinloupeError(Code.BAD_RULE, one_line(f"{path}:{line}: {shorten(problem, 300).rstrip('.')}."))


def _parse_file(path: str, content: bytes) -> Rule:
    try:
        document = yaml.load(content, _LOADER)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise _bad(
            path, mark.line + 1 if mark else 1, f"{error.problem} {error.context or ''}".strip()
        ) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise _bad(path, line, f"{error.reason}. Save the file as UTF-8") from None
    except ValueError as error:
        raise _bad(path, 1, str(error)) from None
    if _is_too_large(document):
        raise _bad(path, 1, f"it has more than {_MOST_VALUES:,} values once its aliases are expanded")
    try:
        return _rule(document)
    except Exception as error:  # capa lets every kind through when a rule has the wrong shape.
        raise _bad(path, _line_at_fault(content, error), _explained(error)) from None


def _is_too_large(document: object) -> bool:
    pending, seen = [document], 0
    while pending and seen + len(pending) <= _MOST_VALUES:
        seen += 1
        if isinstance(value := pending.pop(), dict | list):
            pending += value.values() if isinstance(value, dict) else value
    return bool(pending)


def _explained(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"the key {error} is missing"
    if isinstance(error, ValueError):
        return str(error).removeprefix("invalid rule: ")
    return "this is not the shape or the type of value that a rule has here"


def _rule(document: Any) -> Rule:
    if not isinstance(document, dict):
        raise KeyError("rule")
    parsed = capa.rules.Rule.from_dict(document, "")
    meta, static = parsed.meta, parsed.scopes.static
    if not parsed.name:
        raise KeyError("name")
    name, namespace = str(parsed.name), str(meta.get("namespace") or "")
    severity = meta.get(META_KEY) or severity_of(name, namespace)
    if severity not in get_args(Severity):
        raise ValueError(f"{META_KEY} must be one of {', '.join(get_args(Severity))}")
    attack, mbc = ([_TAG.sub(r"\3 \2", str(tag)) for tag in meta.get(key, [])] for key in ("att&ck", "mbc"))
    reported = not meta.get("lib") and not namespace.startswith("internal/")
    scope = _SCOPES.get(static.value) if static else None
    if not isinstance(term := meta.get("binloupe/term", ""), str):
        raise ValueError("binloupe/term must be text")
    return Rule(name, namespace, scope, reported, severity, attack, mbc, _node(parsed.statement), term)


def _node(part: Any) -> Node:
    children = [_node(child) for child in part.get_children()] if hasattr(part, "get_children") else []
    match part:
        case capa.engine.And():
            return Node("some", len(children), children)
        case capa.engine.Or():
            return Node("some", 1, children)
        case capa.engine.Some():
            return Node("some", part.count, children)
        case capa.engine.Not():
            return Node("not", 0, children)
        case capa.engine.Range():
            return Node("count", part.min, children, min(part.max, 1 << 62))
        case capa.engine.Subscope():
            scope = _SCOPES.get(part.scope.value)
            return Node("some", 1) if scope is None else Node("within", int(scope), children)
    kind, value = part.get_name_str(), part.value
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise ValueError(f"{value:#x} does not fit in 64 bits")
    return Node(kind, value.hex() if isinstance(value, bytes) else value)


def _below(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for pair in node.value for part in pair]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _nodes(content: bytes) -> list[yaml.Node]:
    """Outer ones first."""
    nodes = [root] if (root := yaml.compose(content, _LOADER)) else []
    for node in nodes:
        nodes += _below(node)
    return nodes


def _line_of(content: bytes, *values: str) -> int:
    """The line of the first of these values that the file has."""
    lines = {
        node.value.partition(" = ")[0]: node.start_mark.line + 1
        for node in reversed(_nodes(content))
        if isinstance(node, yaml.ScalarNode)
    }
    return next((int(lines[value]) for value in values if value in lines), _line_of_rule(lines))


def _line_of_rule(lines: dict[str, int]) -> int:
    return lines.get("meta") or lines.get("rule") or 1


def _line_at_fault(content: bytes, error: Exception) -> int:
    """capa keeps no positions, so this finds the innermost statement that fails in the same way alone."""
    document = yaml.load(content, _LOADER)
    items = [item for node in _nodes(content) if isinstance(node, yaml.SequenceNode) for item in node.value]

    def fails(statement: object) -> bool:
        try:
            _rule({"rule": {"meta": copy.copy(document["rule"]["meta"]), "features": [statement]}})
        except Exception as other:
            return _gist(other) == _gist(error)
        return False

    if not fails({"os": "any"}):
        for item in reversed(items):
            statement = yaml.SafeLoader("").construct_document(item)
            if not (isinstance(statement, dict) and list(statement) == ["description"]) and fails(statement):
                return int(item.start_mark.line) + 1
        return _line_of(content, "features")
    clues = {"scope": "scopes", META_KEY: META_KEY, "ATT&CK": "att&ck", "MBC": "mbc"}
    return _line_of(content, *(key for clue, key in clues.items() if clue in str(error)))


def _gist(error: Exception) -> str:
    return str(error).partition(" for scopes ")[0]
