"""Prints a function as lines that know their instructions and the names in them."""

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.function import Function
from binloupe.decompiler.c.spelling import ASSIGNMENT, Speller
from binloupe.decompiler.c.text import Mark, Text, join, to_line
from binloupe.decompiler.c.tree import Local, Statement, written
from binloupe.ir.evaluate import ones
from binloupe.model.pseudocode import Line, Pseudocode, Variable

INDENT = "    "


class Printer:
    def __init__(self, function: Function, speller: Speller) -> None:
        self._function, self._speller = function, speller
        self._lines: list[Line] = []
        self._depth = 1
        self._labels: dict[object, Mark] = {}
        self._copies: dict[int, int] = {}
        self.line_of: dict[Statement, int] = {}

    def run(self) -> Pseudocode:
        function = self._function
        addr, body = function.work.body.function.addr, self.body()
        prototype = to_line(self._prototype(), [addr])
        shown = {span.ref for line in body for span in line.spans}
        variables = [local for local in function.variables if local.key in shown]
        declarations = [to_line([INDENT, *self._declare(local), ";"], []) for local in variables]
        head = [prototype, Line("{"), *declarations, *[Line("")] * bool(declarations)]
        self.line_of = {statement: len(head) + line for statement, line in self.line_of.items()}
        described = [
            Variable(v.key, v.name, v.type.spelling, v.position is not None, v.offset, v.type.size, v.aliases)
            for v in (*function.parameters, *variables)
        ]
        return Pseudocode(addr, prototype.text, [*head, *body, Line("}")], described)

    def body(self) -> list[Line]:
        self._statements(self._function.body)
        return self._lines

    def _prototype(self) -> Text:
        function = self._function
        before, after = function.result.around()
        parameters = [self._declare(local) for local in function.parameters]
        if function.work.signature.variadic:
            parameters.append(["..."])
        name = function.symbols.callee(function.work.body.function.addr)
        return [before, name, "(", *join(", ", parameters or [["void"]]), ")", after]

    def _declare(self, local: Local) -> Text:
        before, after = local.type.around()
        return [before, self._function.symbols.mark(local), after]

    def _line(self, *text: str | Mark, of: list[Statement] | None = None, outdent: int = 0) -> None:
        nodes = [node for s in of or () if s.expression for node in s.expression.walk()]
        calls = [node.addr for node in nodes if node.op == "Call"]
        addrs = dict.fromkeys([*calls, *(s.addr for s in of or ()), *(node.addr for node in nodes)])
        known = [addr for addr in addrs if addr is not None and self._function.work.body.block_at(addr)]
        self.line_of |= dict.fromkeys(of or (), len(self._lines))
        self._lines.append(to_line([INDENT * (self._depth - outdent), *text], known))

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
        return self._speller.spell(self._function.code[statement])

    def _effects(self, body: list[Statement]) -> Text:
        return join(", ", [self._speller.spell(self._function.code[s], ASSIGNMENT) for s in body])

    def _statement(self, statement: Statement, *, is_last: bool) -> None:
        node, of = statement.expression, [statement]
        match statement.kind:
            case "do":
                self._line(*self._effects(of), ";", of=of)
            case "return":
                self._line("return", *([" ", *self._effects(of)] if node else []), ";", of=of)
            case "if":
                self._if(statement)
            case "do-while":
                self._line("do")
                self._line("{")
                self._indented([*statement.bodies[0], *statement.bodies[1]])
                self._line("} while (", *self._condition(statement), ");", of=of)
            case "switch":
                self._switch(statement)
            case "label":
                addr = [Statement("label", addr=statement.label[0] if statement.label else None)]
                self._line(self._label(statement), ":;" if is_last else ":", of=addr, outdent=self._depth)
            case "goto":
                self._line("goto ", self._label(statement), ";", of=of)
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

    def _switch(self, statement: Statement) -> None:
        self._line("switch (", *self._effects([statement]), ")", of=[statement])
        self._line("{")
        for keys, arm in zip(statement.cases, statement.bodies, strict=True):
            for key in keys or ():
                self._line(f"case {_case(self._function, statement, key)}:")
            if keys is None:
                self._line("default:")
            self._indented(arm)
        self._line("}")

    def _label(self, statement: Statement) -> Mark:
        """Each copy of a block has a label of its own."""
        assert statement.label is not None
        if statement.label not in self._labels:
            addr = statement.label[0]
            copies = self._copies[addr] = self._copies.get(addr, -1) + 1
            self._labels[statement.label] = Mark(
                f"loc_{addr:x}" + (f"_{copies + 1}" if copies else ""), "label", addr
            )
        return self._labels[statement.label]


def _case(function: Function, switch: Statement, key: int) -> str:
    kind = function.code[switch].type
    value = function.case(switch, key)
    return kind.constants.get(value & ones(kind.size)) or numbers.number(value)


def _starts(statement: Statement, loop: Statement) -> bool:
    """Whether a statement belongs in the head of the `for` that follows it."""
    local = written(statement)
    return (
        loop.kind == "while" and local is not None and any(written(step) is local for step in loop.bodies[1])
    )
