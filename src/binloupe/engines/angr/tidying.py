"""Removes the temporaries that leaving SSA form creates, where that provably changes nothing."""

from collections import Counter, defaultdict
from typing import Any

from binloupe.engines.angr import c_types
from binloupe.engines.angr.tree import children, flatten, kind_of, register_of, replace, walk

_LONGEST_FOLD = 24
"""In nodes. A longer expression reads better with a name."""


def tidy(function: Any) -> None:
    arguments = [register_of(node) for node in function.arg_list]
    _merge_copies(function.statements, arguments)
    _fold_temporaries(function.statements, arguments)


def _registers(node: Any) -> set[Any]:
    return {variable for inner in walk(node) if (variable := register_of(inner)) is not None}


def _is_copy(node: Any) -> bool:
    return kind_of(node) == "CAssignment" and None not in (register_of(node.lhs), register_of(node.rhs))


def _same_type(one: Any, other: Any) -> bool:
    if c_types.is_integer(one) and c_types.is_integer(other):
        return c_types.bits(one) == c_types.bits(other)
    names = c_types.TypeNames()
    return names.spell(one) == names.spell(other)


class _Interference:
    """Finds which variables hold different values that are needed at the same time."""

    def __init__(self, body: Any, arguments: list[Any]) -> None:
        self.neighbours: defaultdict[Any, set[Any]] = defaultdict(set)
        self._at: defaultdict[Any, set[Any]] = defaultdict(set)
        """What is live at each label and at the top of each loop."""
        self._changed = True
        while self._changed:
            self._changed = False
            live = self._before(body, set(), set(), set())
        for variable in (at_entry := live | set(arguments)):
            self.neighbours[variable] |= at_entry - {variable}

    def _grow(self, key: Any, live: set[Any]) -> set[Any]:
        self._changed |= not live <= self._at[key]
        self._at[key] |= live
        return set(self._at[key])

    def _before(self, node: Any, live: set[Any], broken: set[Any], continued: set[Any]) -> set[Any]:
        """What is live before a statement, given what is after it and where `break` and `continue` lead."""
        match kind_of(node):
            case "CStatements":
                for statement in reversed(node.statements):
                    live = self._before(statement, live, broken, continued)
                return live
            case "CAssignment" if (written := register_of(node.lhs)) is not None:
                for other in live - {written, register_of(node.rhs)}:
                    self.neighbours[written].add(other)
                    self.neighbours[other].add(written)
                return live - {written} | _registers(node.rhs)
            case "CIfElse":
                live_in = self._before(node.else_node, live, broken, continued)
                for condition, body in node.condition_and_nodes:
                    live_in = live_in | _registers(condition) | self._before(body, live, broken, continued)
                return live_in
            case "CWhileLoop" | "CDoWhileLoop" | "CForLoop":
                test = self._at[id(node)] | _registers(node.condition) | live
                step = self._before(getattr(node, "iterator", None), test, set(), set())
                top = self._grow(id(node), self._before(node.body, step, live, step))
                if kind_of(node) == "CDoWhileLoop":
                    return top
                return self._before(getattr(node, "initializer", None), top | test, set(), set())
            case "CSwitchCase":
                following = self._before(node.default, live, live, continued)
                live_in = following | _registers(node.switch)
                for _, body in reversed(node.cases):
                    following = self._before(body, following, live, continued)
                    live_in |= following
                return live_in
            case "CBreak":
                return broken
            case "CIfBreak":
                return live | broken | _registers(node)
            case "CContinue":
                return continued
            case "CReturn":
                return _registers(node)
            case "CLabel":
                self._grow(("label", node.tags.get("ins_addr")), live)
                return live
            case "CGoto":
                return set(self._at["label", node.target])
        return live | _registers(node)


def _merge_copies(body: Any, arguments: list[Any]) -> None:
    nodes = list(walk(body))
    labels = {node.tags.get("ins_addr") for node in nodes if kind_of(node) == "CLabel"}
    if any(kind_of(n) == "CIncompleteSwitchCase" or (kind_of(n) == "CGoto" and n.target not in labels) for n in nodes):
        return
    # Liveness does not follow a write through a pointer or inside an expression.
    pinned = {register_of(n.operand) for n in nodes if kind_of(n) == "CUnaryOp" and n.op == "Reference"}
    for node in nodes:
        if kind_of(node) == "CMultiStatementExpression":
            pinned |= {register_of(n.lhs) for n in walk(node.stmts) if kind_of(n) == "CAssignment"}
    neighbours = _Interference(body, arguments).neighbours
    uses: defaultdict[Any, list[Any]] = defaultdict(list)
    for node in nodes:
        uses[register_of(node)].append(node)
    for copy in filter(_is_copy, reversed(nodes)):
        kept, merged = (copy.lhs, copy.rhs) if register_of(copy.lhs) in arguments else (copy.rhs, copy.lhs)
        one, other = register_of(kept), register_of(merged)
        if one == other or other in arguments or other in neighbours[one] or {one, other} & pinned:
            continue
        if _same_type(kept.type, merged.type):
            for node in uses[other]:
                node.unified_variable, node.variable_type = one, kept.type
            uses[one] += uses.pop(other)
            for neighbour in neighbours.pop(other, ()):
                neighbours[neighbour].add(one)
                neighbours[one].add(neighbour)
    for node in nodes:
        if kind_of(node) == "CStatements":
            node.statements = [
                s for s in flatten(node) if not (_is_copy(s) and register_of(s.lhs) == register_of(s.rhs))
            ]


def _fold_temporaries(body: Any, arguments: list[Any]) -> None:
    """Move a value into the next statement, if that holds its only use."""
    mentions = Counter(register_of(node) for node in walk(body))
    for sequence in [node for node in walk(body) if kind_of(node) == "CStatements"]:
        kept: list[Any] = []
        for statement in flatten(sequence):
            while kept and kind_of(previous := kept[-1]) == "CAssignment":
                variable = register_of(previous.lhs)
                if variable is None or variable in arguments or mentions[variable] != 2:
                    break
                if not _fold(previous, statement):
                    break
                kept.pop()
            kept.append(statement)
        sequence.statements = kept


def _fold(assignment: Any, statement: Any) -> bool:
    variable, value = register_of(assignment.lhs), assignment.rhs
    if kind_of(statement) == "CIfElse":
        first = statement.condition_and_nodes[0][0]
    elif kind_of(statement) in ("CAssignment", "CExpressionStatement", "CReturn"):
        first = statement
    elif kind_of(statement) == "CSwitchCase":
        first = statement.switch
    else:
        return False
    path = _path(first, variable)
    parts = list(walk(value))
    if not path or not _same_type(assignment.lhs.type, value.type) or len(parts) > _LONGEST_FOLD:
        return False
    path = path if first is statement else [statement, *path]
    parent, use = path[-2:]
    is_written = kind_of(parent) == "CAssignment" and parent.lhs is use
    if is_written or getattr(parent, "op", "") == "Reference" or any(map(_is_conditional, path, path[1:])):
        return False
    # C leaves the order of operands open, so nothing beside the value may see or disturb its effects.
    beside = [node for node in walk(first) if not any(node is step for step in path)]
    if any(kind_of(node) in _EFFECTS for node in beside):
        return False
    target = getattr(statement, "lhs", None)
    if any(kind_of(node) in _EFFECTS for node in parts) and any(_reads_memory(n) for n in beside if n is not target):
        return False
    replace(parent, use, value)
    return True


_EFFECTS = ("CFunctionCall", "CDirtyExpression", "CMultiStatementExpression")


def _path(node: Any, variable: Any) -> list[Any]:
    """The nodes from this one down to a use of the variable."""
    if register_of(node) == variable:
        return [node]
    return next(([node, *path] for child in children(node) if (path := _path(child, variable))), [])


def _is_conditional(parent: Any, child: Any) -> bool:
    if kind_of(parent) == "CITE":
        return child is not parent.cond
    return getattr(parent, "op", "") in ("LogicalAnd", "LogicalOr") and child is parent.rhs


def _reads_memory(node: Any) -> bool:
    if kind_of(node) == "CVariable":
        return register_of(node) is None
    return kind_of(node) in ("CIndexedVariable", "CVariableField") or getattr(node, "op", "") == "Dereference"
