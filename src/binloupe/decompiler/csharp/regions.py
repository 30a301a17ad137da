"""Nests a method's blocks. A `try` with its handlers is one statement to the code around it."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from binloupe.decompiler.c.blocks import Block, in_order
from binloupe.decompiler.c.flow import drop_unreached, flatten, negate
from binloupe.decompiler.c.loops import move_tests
from binloupe.decompiler.c.structuring import nest
from binloupe.decompiler.c.tree import (
    Expression,
    Label,
    Statement,
    bodies,
    constant,
    expressions,
    statements,
    written,
)
from binloupe.decompiler.csharp.folding import fold
from binloupe.decompiler.csharp.nodes import INT, Unraisable, Variable, assign, read
from binloupe.decompiler.csharp.stack import Stacks
from binloupe.model.managed import Handler, Method

_PADDING = 4
"""Empty statements that make a block too long to be copied."""
_JUMPS = ("break", "continue", "goto", "return")


class Guarded(NamedTuple):
    start: int
    end: int
    handlers: list[Handler]


class _Try(NamedTuple):
    after: Label
    selector: Variable | None
    """Says which way it was left, if there are several."""


class Regions:
    def __init__(self, method: Method, stacks: Stacks) -> None:
        self._stacks = stacks
        grouped = defaultdict(list)
        for handler in method.handlers:
            grouped[handler.start, handler.end].append(handler)
        # The outermost first. Of two that start together, the one that is listed later is outside.
        self._guarded = sorted(
            (Guarded(*span, h) for span, h in grouped.items()), key=lambda g: (g.start, -g.end)
        )
        self.clauses: dict[Statement, list[Handler]] = {}
        """For each `try`, the handlers of its later bodies. A filter has two: its test, and then its code."""
        self._tries: dict[Statement, _Try] = {}
        self._code = method.code

    def run(self) -> list[Statement]:
        body = self._region(self._code[0].addr, self._code[-1].addr + 1, None, [], None)
        for sequence in bodies(body):
            sequence[:] = [s for s in sequence if s.kind != "block" or s.bodies]
        drop_unreached(body)
        flatten(body)
        for sequence in reversed(bodies(body)):
            for statement in [s for s in sequence if s in self._tries]:
                self._tidy(statement, sequence)
        for step in (drop_unreached, move_tests, drop_unreached):
            step(body)
        return body

    def _region(
        self, start: int, end: int, own: Guarded | None, exits: list[int], out: _Try | None
    ) -> list[Statement]:
        """`exits` gathers the addresses outside it that it leads to."""
        made: dict[int, Block] = {}
        last = Block(end, [*_padding(), Statement("goto", label=out.after if out else None)])

        def way_to(addr: int) -> Block:
            if start <= addr < end:
                if addr not in made:
                    made[addr] = Block(addr, [])
                    waiting.append(addr)
                return made[addr]
            if out is None or out.selector is None:
                raise Unraisable(f"a jump to {addr:#x} leaves its handler")
            exits.extend([addr] * (addr not in exits))
            return Block(end, [assign(out.selector, constant(addr, 4), None), Statement("goto")], [last])

        waiting: list[int] = []
        first = Block(start, [Statement("goto")], [way_to(start)])
        for addr in waiting:
            inner = self._guarded[self._guarded.index(own) + 1 :] if own else self._guarded
            guarded = next((g for g in inner if g.start == addr and g.end <= end), None)
            if guarded:
                self._try(made[addr], guarded, way_to)
                continue
            if any(g.start < addr < g.end and start <= g.start and g.end <= end for g in inner):
                raise Unraisable(f"a jump enters a protected block at {addr:#x}")
            block = self._stacks.blocks[addr]
            edges = [Block(addr, edge.body, [way_to(edge.successors[0].addr)]) for edge in block.successors]
            made[addr].body, made[addr].successors = block.body, edges or [last] * (block.end.kind == "goto")
        return nest(in_order(fold([first])))

    def _try(self, block: Block, guarded: Guarded, way_to: Callable[[int], Block]) -> None:
        exits: list[int] = []
        selector = Variable(4, key=f"exit@{guarded.start:#x}#{len(self._tries)}", name="exit", kind=INT)
        out = _Try((guarded.handlers[-1].last, -1 - len(self._tries)), selector)
        statement = Statement("block", addr=guarded.start)
        self._tries[statement], self.clauses[statement] = out, []
        statement.bodies.append(self._region(guarded.start, guarded.end, guarded, exits, out))
        for handler in guarded.handlers:
            for start, end in [(handler.filter, handler.first)] * bool(handler.filter) + [
                (handler.first, handler.last)
            ]:
                statement.bodies.append(self._region(start, end, None, exits, out))
                self.clauses[statement].append(handler)
        block.body = [*_padding(), statement, Statement("label", label=out.after)]
        ways = sorted(exits, key=lambda addr: (addr != guarded.handlers[-1].last, addr))
        ways = [addr for addr in ways if not self._return_inside(statement, selector, addr)]
        for addr in reversed(ways[1:]):
            test = Expression("Eq", 1, [read(selector), constant(addr, 4)], is_truth=True)
            block.body.append(Statement("if", test))
            block.successors = [way_to(addr), Block(block.addr, [])]
            block = block.successors[1]
        block.body.append(Statement("goto" if ways else "stop"))
        block.successors = [way_to(addr) for addr in ways[:1]]
        if len(ways) <= 1:
            _drop_settings(statement, selector)

    def _return_inside(self, statement: Statement, selector: Variable, addr: int) -> bool:
        """IL must leave a `try` before it returns, and C# need not."""
        ops = [op for op in self._code if op.addr >= addr and op.name != "nop"][:2]
        names, given = [op.name for op in ops], None
        if names == ["ldloc", "ret"]:
            given = self._stacks.locals[int(ops[0].number)]
            clauses = zip(statement.bodies[1:], self.clauses[statement], strict=True)
            last = (body for body, handler in clauses if handler.kind == "finally")
            if given.in_memory or any(node.local is given for body in last for node in expressions(body)):
                return False
        # A plain `ret` that follows the statement is the end of the method.
        elif names[:1] != ["ret"] or addr == self.clauses[statement][-1].last:
            return False
        if any(
            g.start <= (statement.addr or 0) < g.end and not g.start <= addr < g.end
            for g in self._guarded
            if g.handlers[0] not in self.clauses[statement]
        ):
            return False
        _replace_exits(
            statement, selector, addr, Statement("return", read(given) if given else None, addr=ops[-1].addr)
        )
        return True

    def _tidy(self, statement: Statement, sequence: list[Statement]) -> None:
        """A jump that only the selector decides goes back into the `try`, and then the selector may not be needed."""
        after, selector = self._tries[statement]
        at = sequence.index(statement) + 1
        at += at < len(sequence) and sequence[at].label == after
        while selector and at < len(sequence) and (way := _way_out(sequence[at], selector)) is not None:
            jump = sequence[at].bodies[0][0]
            if jump.expression or (jump.kind != "goto" and _is_set_in_loop(statement, selector, way)):
                break
            _replace_exits(statement, selector, way, jump)
            del sequence[at]
        if selector and not any(node.local is selector for node in expressions(sequence[at:])):
            _drop_settings(statement, selector)
        for body in statement.bodies:
            _fall_out(body, after)


def _padding() -> list[Statement]:
    return [Statement("block") for _ in range(_PADDING)]


def _way_out(test: Statement, selector: Variable) -> int | None:
    node, kinds = test.expression, [[inner.kind in _JUMPS for inner in body] for body in test.bodies]
    is_exit = test.kind == "if" and node and node.op == "Eq" and node.operands[0].local is selector
    return node.operands[1].integer if node and is_exit and kinds == [[True], []] else None


def _sets(statement: Statement, selector: Variable, way: int) -> bool:
    node = statement.expression
    return node is not None and written(statement) is selector and node.operands[1].integer == way


def _is_set_in_loop(statement: Statement, selector: Variable, way: int) -> bool:
    loops = (s for s in statements([statement]) if s.kind in ("while", "do-while", "switch"))
    return any(_sets(inner, selector, way) for inner in statements(loops))


def _replace_exits(statement: Statement, selector: Variable, way: int, jump: Statement) -> None:
    for sequence in bodies([statement]):
        sequence[:] = [jump.copy() if _sets(each, selector, way) else each for each in sequence]


def _drop_settings(statement: Statement, selector: Variable) -> None:
    for sequence in bodies([statement]):
        sequence[:] = [each for each in sequence if written(each) is not selector]


def _fall_out(body: list[Statement], after: Label) -> None:
    """Removes the jumps to the end of a `try` or a handler that the end of a block can stand for."""
    while body and body[-1].kind in ("goto", "label") and body[-1].label == after:
        body.pop()
    for at, statement in enumerate(body):
        arms = statement.bodies if statement.kind == "if" else []
        is_early = (
            arms and arms[0] and arms[0][-1].label == after and arms[0][-1].kind == "goto" and not arms[1]
        )
        if is_early and not any(each.kind == "label" for each in body[at:]):
            arms[1], body[at + 1 :] = body[at + 1 :], []
            break
    if body and body[-1].kind == "if":
        for arm in body[-1].bodies:
            _fall_out(arm, after)
        if not body[-1].bodies[0] and body[-1].expression:
            body[-1].expression, body[-1].bodies = negate(body[-1].expression), body[-1].bodies[::-1]
