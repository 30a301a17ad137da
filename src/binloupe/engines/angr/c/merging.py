"""Leaves SSA form: makes one variable of several wherever that provably changes nothing."""

from collections import Counter, defaultdict

from binloupe.engines.angr.c.tree import Expression, Local, Statement, bodies, expressions, statements

_LONGEST_FOLD = 24
"""In nodes. A longer expression reads better with a name."""
_EFFECTS = ("Call", "Intrinsic", "Assign")
_PURE = ("__flag", "__condition", "__rflags", "__eflags")
Live = frozenset[Local]


class _Groups:
    """Sets of variables that become one. An argument stands for its set, or else one on the stack."""

    def __init__(self) -> None:
        self._parents: dict[Local, Local] = {}

    def find(self, local: Local) -> Local:
        while local in self._parents:
            local = self._parents[local]
        return local

    def join(self, one: Local, other: Local) -> tuple[Local, Local]:
        kept, merged = sorted(
            (self.find(one), self.find(other)),
            key=lambda v: (v.position is None, v.offset is None, not v.register),
        )
        if kept is not merged:
            self._parents[merged] = kept
            kept.bits, kept.pinned = max(kept.bits, merged.bits), kept.pinned or merged.pinned
        return kept, merged

    def apply(self, body: list[Statement]) -> None:
        for node in expressions(body):
            node.local = node.local and self.find(node.local)
        for sequence in bodies(body):
            sequence[:] = [s for s in sequence if not (s.kind == "do" and _does_nothing(s.expression))]
        for node in expressions(body):
            if node.op == "Comma":
                node.operands = [operand for operand in node.operands if not _does_nothing(operand)]


def _copy(node: Expression | None) -> tuple[Local, Local] | None:
    if node is None or node.op != "Assign":
        return None
    target, source = (operand.variable for operand in node.operands)
    return (target, source) if target and source else None


def _does_nothing(node: Expression | None) -> bool:
    pair = _copy(node)
    return pair is not None and pair[0] is pair[1]


class _Interference:
    """Finds which variables hold different values that are needed at the same time."""

    def __init__(self, body: list[Statement], arguments: list[Local]) -> None:
        self.neighbours: defaultdict[Local, set[Local]] = defaultdict(set)
        self._at: defaultdict[object, Live] = defaultdict(frozenset)
        """What is live at each label and at the top of each loop."""
        self._changed = True
        while self._changed:
            self._changed = False
            live = self._before(body, Live(), Live(), Live())
        for local in live | set(arguments):
            self._separate(local, live | set(arguments))

    def _separate(self, local: Local, others: Live) -> None:
        for other in others - {local}:
            self.neighbours[local].add(other)
            self.neighbours[other].add(local)

    def _grow(self, key: object, live: Live) -> Live:
        self._changed |= not live <= self._at[key]
        self._at[key] |= live
        return self._at[key]

    def _through(self, node: Expression | None, live: Live) -> Live:
        if node is None:
            return live
        if node.op == "Assign" and (written := node.operands[0].variable):
            self._separate(written, live - {node.operands[1].variable})
            return self._through(node.operands[1], live - {written})
        if node.op in ("LogicalAnd", "LogicalOr", "Choose"):
            arms = (self._through(operand, live) for operand in node.operands[1:])
            return self._through(node.operands[0], live.union(*arms))
        for operand in reversed(node.operands):
            live = self._through(operand, live)
        return live | {node.local} if node.local else live

    def _before(self, body: list[Statement], live: Live, broken: Live, continued: Live) -> Live:
        """What is live before a body, given what is live after it and where `break` and `continue` lead."""
        for statement in reversed(body):
            match statement.kind:
                case "if":
                    live = Live().union(
                        *(self._before(arm, live, broken, continued) for arm in statement.bodies)
                    )
                case "while" | "do-while":
                    test = self._through(statement.expression, self._at[statement] | live)
                    step = self._before(statement.bodies[1], test, Live(), Live())
                    top = self._grow(statement, self._before(statement.bodies[0], step, live, step))
                    if statement.kind == "do-while":
                        live = top
                        continue
                    live |= top
                case "switch":
                    following = after = live
                    for arm in reversed(statement.bodies):
                        following = self._before(arm, following, after, continued)
                        live |= following
                case "break":
                    live = broken
                case "continue":
                    live = continued
                case "return":
                    live = Live()
                case "label":
                    self._grow(statement.label, live)
                case "goto":
                    live = self._at[statement.label]
            live = self._through(statement.expression, live)
        return live


def join_phis(body: list[Statement], joined: list[tuple[Local, Local]]) -> None:
    groups = _Groups()
    for one, other in joined:
        if None in (groups.find(one).position, groups.find(other).position):
            groups.join(one, other)
    groups.apply(body)


def merge_variables(body: list[Statement], arguments: list[Local], *, copies: bool) -> None:
    """Join the versions of each stack slot and, if all control flow is known, the two sides of each copy."""
    groups = _Groups()
    nodes = list(expressions(body))
    for node in nodes:
        if node.op == "Address" and node.local:
            node.local.pinned = True
    slots: defaultdict[int, list[Local]] = defaultdict(list)
    for local in dict.fromkeys([*arguments, *(node.local for node in nodes if node.local)]):
        if local.offset is not None:
            slots[local.offset].append(local)
    pairs = []
    for versions in slots.values():
        if any(local.pinned for local in versions) or not copies:
            for local in versions:
                groups.join(versions[0], local)
        else:
            pairs += [(versions[0], local) for local in versions[1:]]
    groups.apply(body)
    if not copies:
        return
    neighbours = _Interference(body, arguments).neighbours
    for one, other in (*pairs, *filter(None, map(_copy, nodes))):
        one, other = groups.find(one), groups.find(other)
        if one is not other and other not in neighbours[one] and _compatible(one, other):
            kept, merged = groups.join(one, other)
            for neighbour in neighbours.pop(merged, ()):
                neighbours[neighbour].add(kept)
                neighbours[kept].add(neighbour)
    groups.apply(body)


def _compatible(one: Local, other: Local) -> bool:
    if one.pinned or other.pinned or None not in (one.position, other.position):
        return False
    if None not in (one.offset, other.offset):
        return one.offset == other.offset
    # A slot that is only written may be a member of a structure whose address is taken.
    spilled = [local for local in (one, other) if local.offset is not None and local.position is None]
    return one.bits == other.bits and not spilled


def fold_temporaries(body: list[Statement]) -> None:
    """Move a value into the next statement, if that holds its only use."""
    _drop_unread(body)
    mentions = Counter(node.local for node in expressions(body))
    for sequence in bodies(body):
        kept: list[Statement] = []
        for statement in sequence:
            while kept and _fold(kept[-1], statement, mentions):
                kept.pop()
            kept.append(statement)
        sequence[:] = kept


def _drop_unread(body: list[Statement]) -> None:
    """Remove each write to a register that nothing reads, keeping any call in it."""
    while True:
        assignments = [
            s for s in statements(body) if s.kind == "do" and s.expression and s.expression.op == "Assign"
        ]
        targets = {s.expression.operands[0] for s in assignments if s.expression}
        read = {node.local for node in expressions(body) if node not in targets}
        dead = set()
        for statement in assignments:
            assert statement.expression is not None
            target, value = statement.expression.operands
            if target.variable and _is_temporary(target.variable) and target.variable not in read:
                if any(
                    node.op in _EFFECTS and not str(node.value).startswith(_PURE) for node in value.walk()
                ):
                    statement.expression = value
                else:
                    dead.add(statement)
        if not dead:
            return
        for sequence in bodies(body):
            sequence[:] = [statement for statement in sequence if statement not in dead]


def _is_temporary(local: Local) -> bool:
    return local.offset is None and local.position is None and not local.pinned


def _fold(previous: Statement, statement: Statement, mentions: Counter[Local | None]) -> bool:
    assignment, root = previous.expression, statement.expression
    if (
        previous.kind != "do"
        or not assignment
        or assignment.op != "Assign"
        or not root
        or "while" in statement.kind
    ):
        return False
    local, value = assignment.operands[0].variable, assignment.operands[1]
    if not local or not _is_temporary(local) or mentions[local] != 2:
        return False
    path, parts = _path(root, local), list(value.walk())
    if (
        not path
        or len(parts) > _LONGEST_FOLD
        or path[-1].bits != value.bits
        or any(map(_may_skip, path, path[1:]))
    ):
        return False
    # C leaves the order of operands open, so nothing beside the value may see or disturb its effects.
    target = root.operands[0] if root.op == "Assign" else None
    beside = [node for node in root.walk() if node not in path and node is not target]
    if path[-1] is target or (_has(beside, _EFFECTS) and (_has(parts, _EFFECTS) or _reads_memory(parts))):
        return False
    if _has(beside, ("Assign",)) or (_has(parts, _EFFECTS) and _reads_memory(beside)):
        return False
    value.addr = assignment.addr if value.addr is None else value.addr
    path[-1].become(value)
    return True


def _path(node: Expression, local: Local) -> list[Expression]:
    """The nodes from this one down to a use of the variable."""
    if node.variable is local:
        return [node]
    return next(([node, *path] for operand in node.operands if (path := _path(operand, local))), [])


def _may_skip(parent: Expression, operand: Expression) -> bool:
    return parent.op in ("Choose", "LogicalAnd", "LogicalOr", "Comma") and operand is not parent.operands[0]


def _has(nodes: list[Expression], ops: tuple[str, ...]) -> bool:
    return any(node.op in ops for node in nodes)


def _reads_memory(nodes: list[Expression]) -> bool:
    return any(node.op == "Load" or (node.variable and node.variable.offset is not None) for node in nodes)
