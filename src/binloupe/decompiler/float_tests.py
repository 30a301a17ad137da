"""Whatever depends only on how two numbers compare is one comparison of them, however the flags were juggled."""

from binloupe.decompiler.work import Work
from binloupe.ir import floats
from binloupe.ir.evaluate import DIVISIONS, operation, sized_by
from binloupe.ir.values import Block, Value

_OUTCOMES = (floats.LESS, floats.EQUAL, floats.GREATER, floats.UNORDERED)
Table = tuple[Value, Value, tuple[int, ...]]
"""Two numbers, and a value for each outcome."""


def join_float_tests(work: Work) -> None:
    function, b = work.function, work.builder
    if not any(value.op == "FCmp" for value in function.uses):
        return
    tables: dict[Value, Table | None] = {}

    def simplest(_: Value, value: Value) -> Value | None:
        found = _table(value, tables)
        if not found or value.op == "FCmp" or max(found[2]) > 1 or value.op == "ZExt":
            return None
        return b.resize(b.make("FCmp", 1, *found[:2], b.constant(_outcomes(found[2]), 1)), value.size)

    function.rewrite(simplest)
    if sum(
        _join_branches(work, block, tables) for block in reversed(function.blocks) if block.ending == "branch"
    ):
        function.reorder()
        function.rewrite()


def _outcomes(row: tuple[int, ...]) -> int:
    return sum(outcome for outcome, is_true in zip(_OUTCOMES, row, strict=True) if is_true)


def _aligned(table: Table, left: Value) -> tuple[int, ...]:
    row = table[2]
    return row if table[0] is left else (row[2], row[1], row[0], row[3])


def _table(value: Value, tables: dict[Value, Table | None]) -> Table | None:
    if value in tables:
        return tables[value]
    tables[value], op, args = None, value.op, value.args
    if op == "FCmp":
        tables[value] = args[0], args[1], tuple(int(bool(args[2].number & outcome)) for outcome in _OUTCOMES)
    elif args and value.about is None and op not in ("Phi", "Load", *DIVISIONS):
        inner = {arg: _table(arg, tables) for arg in args if arg.op != "Const"}
        first = next(iter(inner.values()), None)
        if first and all(table and {*table[:2]} == {*first[:2]} for table in inner.values()):
            rows = [
                _aligned(table, first[0]) if (table := inner.get(arg)) else (arg.number,) * 4 for arg in args
            ]
            tables[value] = *first[:2], tuple(map(operation(op, value.size, args[sized_by(op)].size), *rows))
    return tables[value]


def _join_branches(work: Work, block: Block, tables: dict[Value, Table | None]) -> bool:
    """`jp` and then `jne` ask one question."""
    first = _table(block.args[0], tables)
    for side, second in enumerate(block.successors if first else ()):
        shared = block.successors[1 - side]
        while (
            not second.effects
            and second.ending == "jump"
            and len(second.predecessors) == 1
            and not second.successors[0].predecessors[1:]
        ):
            second = second.successors[0]
        is_bare = second.ending == "branch" and not second.effects and len(second.predecessors) == 1
        other = _table(second.args[0], tables) if is_bare and shared in second.successors else None
        if (
            not first
            or not other
            or {*other[:2]} != {*first[:2]}
            or second.brings(shared) != block.brings(shared)
        ):
            continue
        to_shared = second.successors[0] is shared
        row = tuple(
            int(a != (not side) or b == to_shared)
            for a, b in zip(first[2], _aligned(other, first[0]), strict=True)
        )
        onward = second.successors[to_shared]
        block.link(onward, second)
        block.redirect(block.successors[side], onward)
        block.successors = [shared, onward]
        block.args = (work.builder.make("FCmp", 1, *first[:2], work.builder.constant(_outcomes(row), 1)),)
        return True
    return False
