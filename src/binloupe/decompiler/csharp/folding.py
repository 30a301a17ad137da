"""Puts each value of the stack back into the expression that uses it, wherever that keeps the order of effects."""

from collections import Counter
from collections.abc import Iterator

from binloupe.decompiler.c.blocks import Block, tidy
from binloupe.decompiler.c.short_circuit import join_conditions
from binloupe.decompiler.c.tree import Expression, Local, Statement, expressions, written
from binloupe.decompiler.csharp.nodes import assign, op_of, read, variable_of
from binloupe.ir.graph import predecessors_of
from binloupe.model.managed import Op

_LAZY = ("Select", "LogicalAnd", "LogicalOr")


def fold(blocks: list[Block]) -> list[Block]:
    """The stack is empty wherever a region is left, so each is folded on its own."""
    while True:
        blocks = tidy(blocks)
        counts = Counter(node.local for block in blocks for node in expressions(block.body) if node.local)
        changes = [_Folder(counts).run(block) for block in blocks]
        before, blocks = len(blocks), join_conditions(tidy(blocks), commas=False)
        if not _choices(blocks) and len(blocks) == before and not any(changes):
            return blocks


def _temporary(statement: Statement) -> Local | None:
    node = statement.expression
    variable = variable_of(node.operands[0]) if node and written(statement) else None
    return variable if variable and variable.is_temporary else None


def _value(statement: Statement) -> Expression:
    assert statement.expression
    return statement.expression.operands[1]


def _in_order(node: Expression) -> Iterator[Expression | None]:
    """As they are worked out. None stands where the rest may not be."""
    if node.op in _LAZY:
        yield from _in_order(node.operands[0])
        yield None
        return
    for operand in node.operands[node.op == "Assign" :]:
        yield from _in_order(operand)
    yield node


class _Folder:
    def __init__(self, counts: Counter[Local]) -> None:
        self._counts = counts
        self._done: list[Statement] = []

    def run(self, block: Block) -> bool:
        for statement in block.body:
            while self._done and statement.expression and self._inline(statement):
                self._done.pop()
            self._done.append(statement)
            while self._fill_array() or self._name_copy():
                pass
        kept = list(filter(None, map(self._if_needed, self._done)))
        changed, block.body = len(kept) != len(block.body), kept
        return changed

    def _if_needed(self, statement: Statement) -> Statement | None:
        """A value that is popped counts only for its effects."""
        if not (temporary := _temporary(statement)) or self._counts[temporary] > 1:
            return statement
        value = _value(statement)
        if value.op == "Call" and op_of(value).member:
            return Statement("do", value, addr=statement.addr)
        if any(node.op in ("Call", "Load") for node in value.walk()):
            return statement
        self._counts.subtract(node.local for node in value.walk() if node.local)
        return None

    def _inline(self, statement: Statement) -> bool:
        earlier = self._done[-1]
        temporary = _temporary(earlier)
        if (
            temporary is None
            or self._counts[temporary] != 2
            or statement.expression is None
            or statement.bodies
        ):
            return False
        if op_of(_value(earlier)).name == "localloc":  # C# allows it only as a variable's first value.
            return False
        for node in _in_order(statement.expression):
            if node and node.variable is temporary:
                node.become(_value(earlier))
                return True
            if node is None or not _is_inert(node):
                return False
        return False

    def _name_copy(self) -> bool:
        """`t = e; x = t; use(t)` is what `dup` makes of `x = e; use(x)`."""
        if (
            len(self._done) < 3
            or not (temporary := _temporary(self._done[-3]))
            or self._counts[temporary] != 3
        ):
            return False
        first, copy, user = self._done[-3:]
        target = written(copy)
        if not target or target.in_memory or _value(copy).variable is not temporary or not user.expression:
            return False
        uses = [node for node in user.expression.walk() if node.variable is temporary]
        named = variable_of(read(target))
        # A store to a narrower variable cuts the value, and one to a base class hides its members.
        is_same = (
            named
            and named.kind
            and (named.kind.name in ("int", "long", "string") or named.kind == _result(first))
        )
        if not uses or not is_same or user.bodies:
            return False
        uses[0].become(read(target))
        self._done[-3:-1] = [assign(target, _value(first), first.addr)]
        return True

    def _fill_array(self) -> bool:
        """Stores to a new array, in order from its start, are its initialiser."""
        if len(self._done) < 2 or not (temporary := _temporary(self._done[-2])):
            return False
        array, store = _value(self._done[-2]), self._done[-1].expression
        if (
            op_of(array).name != "newarr"
            or not store
            or not store.operands
            or store.operands[0].variable is not temporary
        ):
            return False
        op, count = op_of(store), array.operands[0].integer
        if (
            op.member
            and op.member.name == "InitializeArray"
            and len(array.operands) == 1
            and count is not None
        ):
            data = op_of(store.operands[1]).member
            if not data or not data.size:
                return False
            array.value = Op(op_of(array).addr, "newarr.bytes", type=op_of(array).type, member=data)
        elif op.name.startswith("stelem") and store.operands[1].integer == len(array.operands) - 1 < (
            count or 0
        ):
            if any(node.local is temporary for node in store.operands[2].walk()):
                return False
            array.operands = [*array.operands, store.operands[2]]
        else:
            return False
        self._counts[temporary] -= 1
        self._done.pop()
        return True


def _result(statement: Statement) -> object:
    op = op_of(_value(statement))
    return op.member.owner if op.member and op.name == "newobj" else op.member.type if op.member else op.type


def _is_inert(node: Expression) -> bool:
    """Nothing that another expression does can change it, and it does nothing itself."""
    if node.op == "Local":
        return node.local is not None and not node.local.in_memory
    return node.op in ("Const", "Literal", "Address")


def _choices(blocks: list[Block]) -> bool:
    """Makes `c ? a : b` of two arms that each set one variable of the stack, and meet again."""
    sources, changed = predecessors_of(blocks, lambda block: block.successors), False
    for block in reversed(blocks):
        arms = block.successors
        if block.end.kind != "if" or not block.end.expression or arms[0].successors != arms[1].successors:
            continue
        if any(len(arm.body) != 2 or len(sources[arm]) > 1 or arm.end.kind != "goto" for arm in arms):
            continue
        temporary = _temporary(arms[0].body[0])
        if temporary and temporary is _temporary(arms[1].body[0]):
            choice = Expression("Select", 4, [block.end.expression, *(_value(arm.body[0]) for arm in arms)])
            block.body[-1:] = [assign(temporary, choice, block.end.addr), Statement("goto")]
            block.successors, changed = list(arms[0].successors), True
    return changed
