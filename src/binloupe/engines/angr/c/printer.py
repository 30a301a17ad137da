"""Prints a function as lines that know their instructions and the names in them."""

from typing import Any

from binloupe.engines.angr.c import numbers, types
from binloupe.engines.angr.c.expressions import Expressions
from binloupe.engines.angr.c.text import Mark, Text, join, to_line
from binloupe.engines.angr.c.tree import Expression, Local, Statement, expressions, statements
from binloupe.engines.angr.c.values import mark_of
from binloupe.engines.angr.signatures import Facts
from binloupe.model.pseudocode import Line, Pseudocode, Variable

_INDENT = "    "


class Printer:
    def __init__(self, facts: Facts, printer: Expressions) -> None:
        self._facts = facts
        self._machine = facts.body.machine
        self._expressions = printer
        self._lines: list[Line] = []
        self._depth = 1
        self._labels: dict[object, Mark] = {}
        self._result: Any = None
        self.line_of: dict[Statement, int] = {}

    def run(self, body: list[Statement], variables: list[Local], result: Any) -> Pseudocode:
        addr = self._facts.body.function.addr
        for node in expressions(body):
            if node.op == "Load" and (place := node.operands[0].integer) is not None:
                self._expressions.global_bits.setdefault(place, node.bits)
        self._result = self._result_type(body, result)
        self._statements(body)
        shown = {span.ref for line in self._lines for span in line.spans if span.kind == "variable"}
        variables = [local for local in variables if local.position is not None or local.key in shown]
        prototype = to_line(
            self._prototype([local for local in variables if local.position is not None]), [addr]
        )
        declarations = [to_line([_INDENT, *_declare(v), ";"], []) for v in variables if v.position is None]
        lines = [
            prototype,
            Line("{"),
            *declarations,
            *[Line("")] * bool(declarations),
            *self._lines,
            Line("}"),
        ]
        first = len(lines) - len(self._lines) - 1
        self.line_of = {statement: first + line for statement, line in self.line_of.items()}
        described = [
            Variable(v.key, v.name, types.spell(v.type), v.position is not None, v.offset, -(-v.bits // 8))
            for v in variables
        ]
        return Pseudocode(addr, prototype.text, lines, described)

    def _result_type(self, body: list[Statement], guess: Any) -> Any:
        results = [s.expression for s in statements(body) if s.kind == "return" and s.expression]
        kinds = [self._expressions.print(node).type for node in results if node.integer is None]
        pointers = [
            kind for kind in kinds if types.is_pointer(kind) and types.bits(kind) == types.bits(guess)
        ]
        return pointers[0] if pointers and not self._facts.signature.declared else guess

    def _prototype(self, arguments: list[Local]) -> Text:
        before, after = types.around(self._result)
        parameters = [_declare(argument) for argument in arguments]
        if self._facts.signature.variadic:
            parameters.append(["..."])
        name = self._expressions.symbols.callee(self._facts.body.function.addr)
        return [before, name, "(", *join(", ", parameters or [["void"]]), ")", after]

    def _line(self, *text: str | Mark, of: list[Statement] | None = None, outdent: int = 0) -> None:
        nodes = [node for s in of or () if s.expression for node in s.expression.walk()]
        calls = [node.addr for node in nodes if node.op == "Call"]
        addrs = [*calls, *(s.addr for s in of or ()), *(node.addr for node in nodes)]
        known = [self._machine.code_address(a) for a in addrs if a is not None and self._facts.body.holds(a)]
        self.line_of |= dict.fromkeys(of or (), len(self._lines))
        self._lines.append(to_line([_INDENT * (self._depth - outdent), *text], known))

    def _statements(self, body: list[Statement]) -> None:
        for position, statement in enumerate(body):
            if position + 1 < len(body) and _starts(statement, body[position + 1]):
                continue
            if statement.kind == "while":
                self._while(
                    statement,
                    body[position - 1] if position and _starts(body[position - 1], statement) else None,
                )
            else:
                self._statement(statement, is_last=position == len(body) - 1)

    def _indented(self, body: list[Statement]) -> None:
        self._depth += 1
        self._statements(body)
        self._depth -= 1

    def _block(self, body: list[Statement], *, braces: bool = True) -> None:
        if braces:
            self._line("{")
        self._indented(body)
        if braces:
            self._line("}")

    def _condition(self, statement: Statement) -> Text:
        assert statement.expression is not None
        return self._expressions.truth(statement.expression).text

    def _effects(self, body: list[Statement]) -> Text:
        return join(", ", [self._expressions.print(s.expression).text for s in body if s.expression])

    def _statement(self, statement: Statement, *, is_last: bool) -> None:
        node, of = statement.expression, [statement]
        match statement.kind:
            case "do":
                self._line(*self._effects(of), ";", of=of)
            case "return":
                self._line(
                    "return",
                    *([" ", *self._expressions.assigned(node, self._result)] if node else []),
                    ";",
                    of=of,
                )
            case "if":
                self._if(statement)
            case "do-while":
                self._line("do")
                self._line("{")
                self._indented([*statement.bodies[0], *statement.bodies[1]])
                self._line("} while (", *self._condition(statement), ");", of=of)
            case "switch" if node:
                self._switch(statement, node)
            case "label":
                addr = [Statement("label", addr=statement.label[0] if statement.label else None)]
                self._line(self._label(statement), ":;" if is_last else ":", of=addr, outdent=self._depth)
            case "goto":
                target = ["*(", *self._effects(of), ")"] if node else [self._label(statement)]
                self._line("goto ", *target, ";", of=of)
            case _:
                self._line(f"{statement.kind};", of=of)

    def _if(self, statement: Statement) -> None:
        chain = [statement]
        while len(rest := chain[-1].bodies[1]) == 1 and rest[0].kind == "if":
            chain.append(rest[0])
        arms = [link.bodies[0] for link in chain] + [rest] * bool(rest)
        braces = any(len(arm) != 1 or arm[0].bodies or arm[0].kind == "label" for arm in arms)
        for link in chain:
            self._line("if (" if link is statement else "else if (", *self._condition(link), ")", of=[link])
            self._block(link.bodies[0], braces=braces)
        if rest:
            self._line("else")
            self._block(rest, braces=braces)

    def _while(self, loop: Statement, first: Statement | None) -> None:
        body, step = loop.bodies
        if step:
            start = [first] if first else []
            parts = [self._effects(start), self._condition(loop), self._effects(step)]
            self._line("for (", *join("; ", parts), ")", of=[loop, *start, *step])
        else:
            self._line("while (", *self._condition(loop), ")", of=[loop])
        self._block(body)

    def _switch(self, statement: Statement, node: Expression) -> None:
        self._line("switch (", *self._effects([statement]), ")", of=[statement])
        self._line("{")
        for keys, arm in zip(statement.cases, statement.bodies, strict=True):
            for key in keys or ():
                self._line(f"case {numbers.number(key % (1 << node.bits), node.bits * (node.bits >= 32))}:")
            if keys is None:
                self._line("default:")
            self._indented(arm)
        self._line("}")

    def _label(self, statement: Statement) -> Mark:
        """Each copy of a block has a label of its own."""
        assert statement.label is not None
        if statement.label not in self._labels:
            addr = statement.label[0]
            piece = self._facts.trace.pieces.get(addr)
            addr = self._machine.code_address(piece.last if piece and addr in self._machine.outside else addr)
            copies = sum(mark.ref == addr for mark in self._labels.values())
            self._labels[statement.label] = Mark(
                f"loc_{addr:x}" + (f"_{copies + 1}" if copies else ""), "label", addr
            )
        return self._labels[statement.label]


def _declare(local: Local) -> Text:
    before, after = types.around(local.type)
    return [before, mark_of(local), after]


def _written(statement: Statement) -> Local | None:
    node = statement.expression
    return node.operands[0].variable if statement.kind == "do" and node and node.op == "Assign" else None


def _starts(statement: Statement, loop: Statement) -> bool:
    """Whether a statement belongs in the head of the `for` that follows it."""
    local = _written(statement)
    return (
        loop.kind == "while" and local is not None and any(_written(step) is local for step in loop.bodies[1])
    )
