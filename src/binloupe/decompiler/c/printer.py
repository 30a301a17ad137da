"""Prints a function as lines that know their instructions and the names in them."""

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.accesses import accesses_in
from binloupe.decompiler.c.function import Function, name_structures
from binloupe.decompiler.c.scopes import else_if_chain, first_settings, needs_braces, starts_loop
from binloupe.decompiler.c.spelling import ASSIGNMENT, CHOICE, COMMA, Speller
from binloupe.decompiler.c.text import Mark, Text, join, to_line
from binloupe.decompiler.c.tree import Local, Statement
from binloupe.decompiler.types import Member, Type
from binloupe.ir.evaluate import ones
from binloupe.model import pseudocode
from binloupe.model.pseudocode import Global, Line, Pseudocode, Variable

INDENT = "    "
_WIDEST = 110


class Printer:
    def __init__(self, function: Function, speller: Speller) -> None:
        self._function, self._speller = function, speller
        self._lines: list[Line] = []
        self._depth = 1
        self._labels: dict[object, Mark] = {}
        self._declared: dict[Statement, Local] = {}
        self._copies: dict[int, int] = {}
        self.line_of: dict[Statement, int] = {}

    def run(self) -> Pseudocode:
        function = self._function
        records = name_structures(function)
        self._declared = first_settings(function.body, function.variables)
        inside = set(self._declared.values())
        addr, body = function.work.body.function.addr, self.body()
        prototype = to_line(self._prototype(), [addr])
        shown = {span.ref for line in body for span in line.spans}
        variables = [local for local in function.variables if local.key in shown]
        declarations = [
            to_line([INDENT, *self._declare(local), ";"], []) for local in variables if local not in inside
        ]
        head = [prototype, Line("{"), *declarations, *[Line("")] * bool(declarations)]
        self.line_of = {statement: len(head) + line for statement, line in self.line_of.items()}
        described = [
            Variable(
                v.key,
                v.name,
                v.type.spelling,
                v.position is not None,
                v.offset,
                v.type.size,
                v.aliases,
                v.plain_name,
            )
            for v in (*function.parameters, *variables)
        ]
        structures = {record.name: _described(record, members) for record, members in records.items()}
        legend = [Line(text) for name, structure in structures.items() for text in _legend(name, structure)]
        legend += [Line(f"// {remark}") for remark in function.work.remarks]
        accesses = [
            access
            for statement, line in self.line_of.items()
            if statement.expression and statement in function.code
            for access in accesses_in(function.code[statement], statement.expression, line)
        ]
        return Pseudocode(
            addr,
            prototype.text,
            [*head, *body, Line("}"), *legend],
            described,
            structures=structures,
            accesses=list(dict.fromkeys(accesses)),
            globals=self._globals(body),
        )

    def _globals(self, body: list[Line]) -> list[Global]:
        symbols = self._function.symbols
        shown = {span.ref for line in body for span in line.spans if span.kind == "global"}
        return [
            Global(int(ref), *local.type.around(), local.type.size * (local.type.kind in ("int", "pointer")))
            for local in symbols.globals.values()
            if (ref := symbols.mark(local).ref) in shown and hasattr(local, "type")
        ]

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
            if position + 1 < len(body) and starts_loop(statement, body[position + 1]):
                continue
            if statement.kind == "while":
                self._while(
                    statement,
                    body[position - 1] if position and starts_loop(body[position - 1], statement) else None,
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
        code = self._function.code[statement]
        return self._speller.spell(code, CHOICE if code.op == "=" else COMMA)

    def _effects(self, body: list[Statement]) -> Text:
        return join(", ", list(map(self._effect, body)))

    def _effect(self, statement: Statement) -> Text:
        code = self._function.code[statement]
        if local := self._declared.get(statement):
            return [*self._declare(local), " = ", *self._speller.spell(code.operands[1], ASSIGNMENT)]
        return self._speller.effect(code) if statement.kind == "do" else self._speller.spell(code, ASSIGNMENT)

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
        chain, rest = else_if_chain(statement)
        arms = [link.bodies[0] for link in chain] + [rest] * bool(rest)
        braces = needs_braces(arms, self._declared)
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


def _described(record: Type, members: list[Member]) -> pseudocode.Structure:
    found = []
    for name, offset, kind in members:
        unit, inner = kind.target if kind.kind == "array" else kind, kind
        while inner.kind in ("array", "pointer"):
            inner = inner.target
        declaration = name.join(kind.around())
        found.append(
            pseudocode.Member(offset, name, declaration, kind.size, unit.size, inner.name * inner.is_inferred)
        )
    return pseudocode.Structure(found, record.size * record.is_repeated)


def _legend(name: str, structure: pseudocode.Structure) -> list[str]:
    """A comment, since it leaves out the gaps. Each member's name says where it is."""
    size = f" ({structure.size} bytes)" if structure.size else ""
    lines = [f"// {name}{size}:"]
    for member in structure.members:
        if len(lines[-1]) + len(member.declaration) > _WIDEST:
            lines.append(f"//{INDENT}")
        lines[-1] += f" {member.declaration};"
    return lines if structure.members else []


def _case(function: Function, switch: Statement, key: int) -> str:
    kind = function.code[switch].type
    value = function.case(switch, key)
    return kind.constants.get(value & ones(kind.size)) or numbers.number(value)
