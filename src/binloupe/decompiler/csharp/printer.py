"""Prints a method as lines that know their instructions and the names in them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count

from binloupe.decompiler.c.flow import leaves
from binloupe.decompiler.c.scopes import else_if_chain, first_settings, needs_braces, starts_loop
from binloupe.decompiler.c.text import Mark, Text, join, to_line
from binloupe.decompiler.c.tree import Expression, Local, Statement, bodies, expressions, statements, written
from binloupe.decompiler.csharp import conversions as c
from binloupe.decompiler.csharp.arithmetic import OPERATORS
from binloupe.decompiler.csharp.calls import member_mark
from binloupe.decompiler.csharp.conversions import Code, base_of, is_same
from binloupe.decompiler.csharp.expressions import Lowering, common_type
from binloupe.decompiler.csharp.idioms import fix_pins, read_in, return_directly
from binloupe.decompiler.csharp.nodes import BOOL, INT, NULL, OBJECT, STRING, Variable, op_of, variable_of
from binloupe.decompiler.csharp.regions import Regions
from binloupe.decompiler.csharp.spelling import identifier
from binloupe.decompiler.csharp.stack import Stacks
from binloupe.decompiler.csharp.unset import read_before_set
from binloupe.formats.memory import Memory
from binloupe.model import pseudocode
from binloupe.model.managed import Handler, Method, Op
from binloupe.model.pseudocode import Line, Pseudocode

INDENT = "    "


class Printer:
    def __init__(self, method: Method, memory: Memory) -> None:
        self._method, self._lowering = method, Lowering(method, memory)
        self._stacks, self._spell = Stacks(method), self._lowering.names.spell
        self._regions = Regions(method, self._stacks)
        self._lines: list[Line] = []
        self._depth, self._labels = 1, dict[object, Mark]()
        self._in_filter = False
        self._settings: dict[Local | None, list[Expression]] = defaultdict(list)
        self._declared: dict[Statement, Local] = {}

    def run(self) -> Pseudocode:
        body, member = self._regions.run(), self._method.member
        if (
            body
            and body[-1].kind == "return"
            and body[-1].expression is None
            and (len(body) < 2 or body[-2].kind != "label")
        ):
            body.pop()
        self._name_exceptions(body)
        clauses = (
            pair
            for each, handlers in self._regions.clauses.items()
            for pair in zip(handlers, each.bodies[1:], strict=True)
        )
        lasting = read_in([code for handler, code in clauses if handler.kind in ("finally", "fault")])
        return_directly(
            body, lasting, {v for v in self._stacks.locals if v.kind == member.type and not v.in_memory}
        )
        fix_pins(body)
        variables = self._variables(body)
        caught = set(self._stacks.caught.values())
        caught |= {
            v
            for s in statements(body)
            if s.kind == "block" and s.expression and (v := variable_of(s.expression.operands[0]))
        }
        for variable in variables:
            variable.in_memory = False  # That mattered for the order of effects, and does not for scopes.
        self._declared = first_settings(body, [each for each in variables if each not in caught])
        chained, first = self._chained(body)
        self._statements(body)
        unset = read_before_set(body)
        outside = [each for each in variables if each not in caught and each not in self._declared.values()]
        head = [to_line([*self._header(), *chained], [member.addr, *_addrs_of(first)]), Line("{")]
        head += [
            to_line([INDENT, *self._declaration(each, is_set=each in unset), ";"], []) for each in outside
        ]
        usings = self._lowering.names.usings
        lines = [*head, *[Line("")] * bool(outside), *self._lines, Line("}")]
        lines += [Line(f"// using {', '.join(usings)}")] * bool(usings)
        described = [
            pseudocode.Variable(each.key, each.name, str(each.kind), each.position is not None)
            for each in (*self._stacks.parameters, *variables)
        ]
        return Pseudocode(member.addr, head[0].text, lines, described)

    # Variables

    def _name_exceptions(self, body: list[Statement]) -> None:
        """A handler that starts by keeping its exception in a local of the same type declares that local."""
        everywhere = Counter(node.local for node in expressions(body))
        for arm in bodies(body):
            value = arm[0].expression.operands[1] if arm and arm[0].expression and written(arm[0]) else None
            caught, target = value and variable_of(value), arm and written(arm[0])
            if (
                caught in self._stacks.caught.values()
                and isinstance(caught, Variable)
                and isinstance(target, Variable)
            ):
                uses = [node for node in expressions(arm) if node.local is target]
                is_alike = target.kind and caught.kind and is_same(target.kind, caught.kind)
                if is_alike and len(uses) == everywhere[target] and target.position is None:
                    for node in uses:
                        node.local = caught
                    caught.key = target.key
                    del arm[0]

    def _variables(self, body: list[Statement]) -> list[Variable]:
        nodes = list(expressions(body))
        used = dict.fromkeys(filter(None, map(variable_of, nodes)))
        variables = [each for each in used if each.position is None]
        taken = self._lowering.names.hidden
        for variable in (*self._stacks.parameters, *variables):
            given = identifier(variable.name) if variable.name else ""
            stem = (
                "e" if variable in self._stacks.caught.values() else "v" if variable.position is None else "a"
            )
            start = 1 + (variable.position or 0)
            names = (f"{given or stem}{number}" for number in count(start))
            variable.name = (
                given if given and given not in taken else next(n for n in names if n not in taken)
            )
            taken.add(variable.name)
        for node in (node for node in nodes if node.op == "Assign"):
            self._settings[node.operands[0].local].append(node.operands[1])
        for variable in variables:
            self._infer(variable)
        return variables

    def _infer(self, variable: Variable) -> None:
        if variable.kind is None:
            variable.kind = NULL  # For a value that depends on itself.
            for value in self._settings[variable]:
                for other in filter(None, map(variable_of, value.walk())):
                    self._infer(other)
            kind = common_type(list(map(self._lowering.lower, self._settings[variable])))
            variable.kind = OBJECT if kind == NULL else kind

    def _declaration(self, variable: Variable, *, is_set: bool = False) -> Text:
        kind = variable.kind or OBJECT
        words = ["/* pinned */ "] * variable.is_pinned + (
            ["out ", *self._spell(kind.arguments[0])]
            if variable.is_out and kind.arguments
            else self._spell(kind)
        )
        zero = (
            self._lowering.constant(0, kind).text
            if kind.kind == "primitive" and base_of(kind) not in ("", "float", "double")
            else ["default(", *self._spell(kind), ")"]
        )
        zero = ["null"] if kind.kind in ("class", "array") or kind.name in ("string", "object") else zero
        return [
            *words,
            " ",
            Mark(variable.name, "variable", variable.key),
            *([" = ", *zero] if is_set and kind.kind != "reference" else []),
        ]

    # The head

    def _header(self) -> Text:
        member = self._method.member
        is_constructor = member.name in (".ctor", ".cctor")
        name = member_mark(
            member, member.owner.name.rpartition("/")[2].partition("`")[0] if is_constructor else ""
        )
        generic = (
            ["<", *join(", ", list(map(self._spell, member.arguments))), ">"] if member.arguments else []
        )
        parameters = join(", ", list(map(self._declaration, self._stacks.parameters)))
        modifiers = "static" if member.name == ".cctor" else self._method.modifiers
        return [
            f"{modifiers} " * bool(modifiers),
            *([] if is_constructor else [*self._spell(member.type), " "]),
            name,
            *generic,
            "(",
            *parameters,
            ")",
        ]

    def _chained(self, body: list[Statement]) -> tuple[Text, list[Statement]]:
        """A constructor's call of another, if it comes first."""
        first = (
            self._lowering.lower(body[0].expression)
            if body and body[0].kind == "do" and body[0].expression
            else None
        )
        if first is None or first.type.name != "constructor":
            return [], []
        return [" : ", *first.text], [body.pop(0)]

    # Statements

    def _line(self, *text: str | Mark, of: Iterable[Statement] = (), outdent: int = 0) -> None:
        self._lines.append(to_line([INDENT * (self._depth - outdent), *text], _addrs_of(list(of))))

    def _statements(self, body: list[Statement]) -> None:
        for position, statement in enumerate(body):
            if position + 1 < len(body) and starts_loop(statement, body[position + 1]):
                continue
            if statement.kind == "while":
                self._while(
                    statement,
                    body[position - 1 : position]
                    * bool(position and starts_loop(body[position - 1], statement)),
                )
            elif statement.kind != "stop":
                self._statement(statement, is_last=all(each.kind == "stop" for each in body[position + 1 :]))

    def _block(self, body: list[Statement], *, braces: bool = True) -> None:
        self._lines += [Line(INDENT * self._depth + "{")] * braces
        self._depth += 1
        self._statements(body)
        self._depth -= 1
        self._lines += [Line(INDENT * self._depth + "}")] * braces

    def _code(self, node: Expression | None) -> Code:
        assert node
        return self._lowering.lower(node)

    def _condition(self, statement: Statement) -> Text:
        return self._lowering.truth(self._code(statement.expression)).text

    def _effect(self, statement: Statement) -> Text:
        code, node = self._code(statement.expression), statement.expression
        if isinstance(variable := self._declared.get(statement), Variable):
            return [*self._declaration(variable), *code.text[1:]]
        value = node.operands[1] if node and written(statement) else None
        if (
            value
            and value.operands
            and value.operands[0].variable is written(statement)
            and op_of(value).name in OPERATORS
        ):
            target, whole = self._code(value.operands[0]), self._code(value)
            sign, (word, _) = op_of(value).name, OPERATORS[op_of(value).name]
            if whole.type == target.type and whole.text[:2] == [*target.text, f" {word} "]:
                is_step = sign in ("add", "sub") and value.operands[1].integer == 1
                return [*target.text, word * 2] if is_step else [*target.text, f" {word}= ", *whole.text[2:]]
        # A property that is only read is no statement of its own.
        is_statement = code.rank == c.ASSIGNMENT or (code.text[-1] == ")" and code.rank == c.PRIMARY)
        return code.text if is_statement else ["_ = ", *code.text]

    def _statement(self, statement: Statement, *, is_last: bool) -> None:
        node, of = statement.expression, [statement]
        match statement.kind:
            case "do":
                self._line(*self._effect(statement), ";", of=of)
            case "return":
                kind = BOOL if self._in_filter else self._method.member.type
                value = [" ", *self._lowering.as_type(self._code(node), kind).text] if node else []
                self._line("return", *value, ";", of=of)
            case "if":
                self._if(statement)
            case "do-while":
                self._line("do")
                self._block([*statement.bodies[0], *statement.bodies[1]])
                self._lines.pop()
                self._line("} while (", *self._condition(statement), ");", of=of)
            case "switch":
                self._switch(statement)
            case "block" if node:
                self._fixed(statement, node)
            case "block":
                self._try(statement)
            case "label":
                self._line(self._label(statement), ":;" if is_last else ":", outdent=self._depth)
            case "goto":
                self._line("goto ", self._label(statement), ";", of=of)
            case _:
                self._line(f"{statement.kind};", of=of)

    def _if(self, statement: Statement) -> None:
        chain, rest = else_if_chain(statement)
        arms = [
            [s for s in arm if s.kind != "stop"]
            for arm in [link.bodies[0] for link in chain] + [rest] * bool(rest)
        ]
        braces = needs_braces(arms, self._declared)
        for link in chain:
            self._line("if (" if link is statement else "else if (", *self._condition(link), ")", of=[link])
            self._block(link.bodies[0], braces=braces)
        if rest:
            self._line("else")
            self._block(rest, braces=braces)

    def _while(self, loop: Statement, first: list[Statement]) -> None:
        body, step = loop.bodies
        if step:
            parts = [
                join(", ", list(map(self._effect, first))),
                self._condition(loop),
                join(", ", list(map(self._effect, step))),
            ]
            self._line("for (", *join("; ", parts), ")", of=[loop, *first, *step])
        else:
            self._line("while (", *self._condition(loop), ")", of=[loop])
        self._block(body)

    def _switch(self, statement: Statement) -> None:
        node, shift = statement.expression, 0
        if (
            node
            and isinstance(node.value, Op)
            and node.value.name == "sub"
            and node.operands[1].integer is not None
        ):
            node, shift = node.operands[0], node.operands[1].integer or 0
        code = self._code(node)
        code = (
            code
            if code.type.name == "char" and shift >= 0
            else self._lowering.as_type(self._lowering.number(code), INT, exactly=True)
        )

        def case(key: int) -> Text:
            return self._lowering.constant(key + shift, code.type).text

        self._line("switch (", *code.text, ")", of=[statement])
        self._line("{")
        for keys, arm, following in zip(
            statement.cases, statement.bodies, [*statement.cases[1:], ()], strict=True
        ):
            for key in keys or ():
                self._line("case ", *case(key), ":")
            if keys is None:
                self._line("default:")
            self._block(arm, braces=False)
            if not leaves(arm):
                # C# never falls into the next case by itself.
                onward = (
                    ["goto default"]
                    if following is None
                    else ["goto case ", *case(following[0])]
                    if following
                    else ["break"]
                )
                self._line(INDENT, *onward, ";")
        self._line("}")

    def _fixed(self, statement: Statement, setting: Expression) -> None:
        variable, value = variable_of(setting.operands[0]), self._code(setting.operands[1])
        assert variable and variable.kind
        # The choice is the compiler's own test for an array that is null or empty.
        given = next((arm for arm in value.arms[1:] if arm.type.kind == "reference"), value)
        is_whole = value.arms and given.place and given.place.text[-3:] == ["[", "0", "]"]
        text = (
            given.place.text[:-3]
            if is_whole and given.place
            else value.text
            if value.type == STRING
            else self._lowering.as_type(value, variable.kind).text
        )
        self._line("fixed (", *self._declaration(variable)[1:], " = ", *text, ")", of=[statement])
        self._block(statement.bodies[0])

    def _try(self, statement: Statement) -> None:
        self._line("try", of=[statement])
        self._block(statement.bodies[0])
        clauses = list(zip(self._regions.clauses[statement], statement.bodies[1:], strict=True))
        for position, (handler, body) in enumerate(clauses):
            if handler.filter and (not position or clauses[position - 1][0] is not handler):
                # C# has only an expression here, so the filter's statements are written as a lambda.
                self._line(*self._catch(handler, handler.filter, body), " when (__filter(() =>")
                self._in_filter = True
                self._block(body)
                self._in_filter = False
                self._line("))", *self._also_called(handler, clauses[position + 1][1]))
                continue
            if not handler.filter:
                self._line(*self._catch(handler, handler.first, body) if handler.caught else [handler.kind])
            self._block(body)

    def _also_called(self, handler: Handler, body: list[Statement]) -> Text:
        variable = self._stacks.caught[handler.first]
        is_used = any(node.local is variable for node in expressions(body))
        return (
            [" /* the exception is now ", Mark(variable.name, "variable", variable.key), " */"]
            if is_used
            else []
        )

    def _catch(self, handler: Handler, start: int, body: list[Statement]) -> Text:
        variable = self._stacks.caught[start]
        is_used = any(node.local is variable for node in expressions(body))
        if handler.caught in (OBJECT, None) and not is_used:
            return ["catch"]
        return [
            "catch (",
            *(self._declaration(variable) if is_used else self._spell(variable.kind or OBJECT)),
            ")",
        ]

    def _label(self, statement: Statement) -> Mark:
        assert statement.label is not None
        if statement.label not in self._labels:
            addr = statement.label[0]
            copies = sum(mark.ref == addr for mark in self._labels.values())
            self._labels[statement.label] = Mark(
                f"loc_{addr:x}" + f"_{copies + 1}" * bool(copies), "label", addr
            )
        return self._labels[statement.label]


def _addrs_of(shown: list[Statement]) -> list[int]:
    """Calls first."""
    nodes = [node for statement in shown if statement.expression for node in statement.expression.walk()]
    addrs = [
        *(node.addr for node in nodes if node.op == "Call"),
        *(s.addr for s in shown),
        *(n.addr for n in nodes),
    ]
    return list(filter(None, addrs))
