"""Prints angr's C tree as lines that know their instructions and the names in them."""

from typing import Any

from binloupe.engines.angr import c_types
from binloupe.engines.angr.expressions import Expressions, number
from binloupe.engines.angr.signatures import Facts
from binloupe.engines.angr.text import Mark, Text, join, to_line
from binloupe.engines.angr.tree import flatten, integer_of, kind_of
from binloupe.engines.angr.variables import Local
from binloupe.model.pseudocode import Line, Pseudocode, Variable

_INDENT = "    "
_SIMPLE = ("CAssignment", "CExpressionStatement", "CReturn", "CGoto", "CBreak", "CContinue")


class Printer:
    def __init__(self, facts: Facts, codegen: Any) -> None:
        self._facts = facts
        self._machine = facts.body.machine
        self._codegen = codegen
        self.expressions = Expressions(facts, codegen)
        self._rows: list[tuple[Text, list[int]]] = []
        self._depth = 1
        self._labels: dict[Any, Mark] = {}
        self._label_rows: dict[int, Mark] = {}
        self._jumped_to: set[Mark] = set()
        self.lost_jumps: set[int] = set()
        """Jumps whose target is not in the text, or is not known."""

    def run(self) -> Pseudocode:
        body = flatten(self._codegen.cfunc.statements)
        if body and kind_of(body[-1]) == "CReturn" and body[-1].retval is None:
            self._statements(body[:-1])
            self.expressions.note(body[-1])
        else:
            self._statements(body)
        closing = to_line(["}"], self.expressions.addrs)
        variables = self.expressions.variables
        variables.settle()
        prototype = to_line(self._prototype(), [self._facts.body.function.addr])
        inner = [local for local in variables.all if local.position is None]
        inner.sort(key=lambda local: (local.stack_offset is not None, local.stack_offset or 0))
        lines = [
            prototype,
            Line("{"),
            *(to_line([_INDENT, *self._declare(v), ";", self._remark(v)], []) for v in inner),
        ]
        lines += [Line("")] * bool(inner)
        lines += [
            to_line(variables.fill(text), addrs)
            for row, (text, addrs) in enumerate(self._rows)
            if row not in self._label_rows or self._label_rows[row] in self._jumped_to
        ]
        self.lost_jumps |= {int(mark.ref) for mark in self._jumped_to - set(self._label_rows.values())}
        described = [self._describe(local) for local in variables.all]
        return Pseudocode(self._facts.body.function.addr, prototype.text, [*lines, closing], described)

    # Declarations

    def _prototype(self) -> Text:
        signature, expressions = self._facts.signature, self.expressions
        result = self._codegen.cfunc.functy.returnty if signature.result is not None else None
        before, after = expressions.types.around(result, c_types.bits(signature.result) // 8)
        parameters = [
            self._declare(local) for local in expressions.variables.all if local.position is not None
        ]
        parameters += [["..."]] * signature.variadic
        name = expressions.symbols.callee(self._facts.body.function.addr)
        return [before, name, "(", *join(", ", parameters or [["void"]]), ")", after]

    def _declare(self, local: Local) -> Text:
        before, after = self.expressions.types.around(local.type, local.variable.size or 1)
        return [before, local.mark, after]

    def _remark(self, local: Local) -> str:
        if local.stack_offset is not None or local.written_at:
            return ""
        return f"  // {self.expressions.variables.register(local)}, not set here"

    def _describe(self, local: Local) -> Variable:
        spelled = "".join(self.expressions.types.around(local.type, local.variable.size or 1)).strip()
        size = c_types.bits(local.type) // 8 or local.variable.size or 0
        return Variable(local.key, local.name, spelled, local.position is not None, local.stack_offset, size)

    # Statements

    def _line(self, *text: str | Mark, outdent: int = 0) -> None:
        self._rows.append(([_INDENT * (self._depth - outdent), *text], self.expressions.addrs))
        self.expressions.addrs = []

    def _statements(self, nodes: list[Any]) -> None:
        for node in nodes:
            self.expressions.note(node)
            getattr(self, f"_{kind_of(node)}", self._simple)(node)

    def _indented(self, nodes: list[Any]) -> None:
        self._depth += 1
        self._statements(nodes)
        self._depth -= 1

    def _block(self, nodes: list[Any], *, braces: bool = True) -> None:
        if braces:
            self._line("{")
        self._indented(nodes)
        if braces:
            self._line("}")

    def _simple(self, node: Any) -> None:
        self._line(*self.expressions.simple_statement(node), ";")

    def _CReturn(self, node: Any) -> None:
        result = self._codegen.cfunc.functy.returnty
        value = [] if node.retval is None else [" ", *self.expressions.text(node.retval, expected=result)]
        self._line("return", *value, ";")

    def _CBreak(self, node: Any) -> None:
        self._line("break;")

    def _CContinue(self, node: Any) -> None:
        self._line("continue;")

    def _CIfBreak(self, node: Any) -> None:
        self._line("if (", *self.expressions.condition(node.condition), ")")
        self._line(_INDENT, "break;")

    def _CIfElse(self, node: Any) -> None:
        arms, rest = list(node.condition_and_nodes), flatten(node.else_node)
        # After an arm that never reaches its end, `else` says nothing and costs a level of nesting.
        while arms and _leaves(arms[0][1]):
            self._arms([arms.pop(0)], [])
        if not arms:
            self._statements(rest)
            return
        while len(rest) == 1 and kind_of(rest[0]) == "CIfElse":
            arms, rest = arms + list(rest[0].condition_and_nodes), flatten(rest[0].else_node)
        self._arms(arms, rest)

    def _arms(self, arms: list[tuple[Any, Any]], rest: list[Any]) -> None:
        bodies = [flatten(body) for _, body in arms] + [rest] * bool(rest)
        braces = not all(len(body) == 1 and kind_of(body[0]) in _SIMPLE for body in bodies)
        for position, (condition, body) in enumerate(arms):
            self._line("else if (" if position else "if (", *self.expressions.condition(condition), ")")
            self._block(flatten(body), braces=braces)
        if rest:
            self._line("else")
            self._block(rest, braces=braces)

    def _loop_condition(self, node: Any) -> Text:
        return ["1"] if node.condition is None else self.expressions.condition(node.condition)

    def _CWhileLoop(self, node: Any) -> None:
        self._line("while (", *self._loop_condition(node), ")")
        self._block(flatten(node.body))

    def _CDoWhileLoop(self, node: Any) -> None:
        self._line("do")
        self._line("{")
        self._indented(flatten(node.body))
        self._line("} while (", *self._loop_condition(node), ");")

    def _CForLoop(self, node: Any) -> None:
        first, step = (
            join(", ", [self.expressions.simple_statement(statement) for statement in flatten(part)])
            for part in (node.initializer, node.iterator)
        )
        self._line("for (", *first, "; ", *self._loop_condition(node), "; ", *step, ")")
        self._block(flatten(node.body))

    def _CSwitchCase(self, node: Any) -> None:
        self._line("switch (", *self.expressions.text(node.switch), ")")
        self._line("{")
        for values, body in node.cases:
            for value in [values] if isinstance(values, int) else values:
                self._line("case ", *number(value, c_types.bits(node.switch.type)).text, ":")
            self._indented(flatten(body))
        if node.default is not None:
            self._line("default:")
            self._indented(flatten(node.default))
        self._line("}")

    def _CIncompleteSwitchCase(self, node: Any) -> None:
        self.lost_jumps.update(self.expressions.addrs[:1] or [self._facts.body.function.addr])
        self._statements(flatten(node.head))
        self._line("switch (__jump_target)")
        self._line("{")
        for addr, body in node.cases:
            self._line(f"case {self._machine.code_address(addr):#x}:")
            self._indented(flatten(body))
        self._line("}")

    def _CLabel(self, node: Any) -> None:
        mark = self._label(node, node.tags.get("ins_addr", 0))
        if mark not in self._label_rows.values():
            self._label_rows[len(self._rows)] = mark
            self._line(mark, ":", outdent=self._depth)

    def _CGoto(self, node: Any) -> None:
        target = node.target if isinstance(node.target, int) else integer_of(node.target)
        if target is None:
            self.lost_jumps.update(self.expressions.addrs[:1])
            self._line("goto *(", *self.expressions.text(node.target), ");")
            return
        labels = self._codegen.map_addr_to_label
        label = labels.get((target, node.target_idx)) or next(
            (v for k, v in labels.items() if k[0] == target), None
        )
        mark = self._label(label or target, target)
        self._jumped_to.add(mark)
        self._line("goto ", mark, ";")

    def _label(self, identity: Any, addr: int) -> Mark:
        """angr may copy a block, and each copy has a label of its own."""
        if identity not in self._labels:
            piece = self._facts.trace.pieces.get(addr)
            addr = self._machine.code_address(piece.last if piece and addr in self._machine.outside else addr)
            copies = sum(mark.ref == addr for mark in self._labels.values())
            self._labels[identity] = Mark(
                f"loc_{addr:x}" + (f"_{copies + 1}" if copies else ""), "label", addr
            )
        return self._labels[identity]


def _leaves(body: Any) -> bool:
    last = next(reversed(flatten(body)), None)
    if kind_of(last) == "CIfElse":
        return _leaves(last.else_node) and all(_leaves(arm) for _, arm in last.condition_and_nodes)
    return kind_of(last) in ("CReturn", "CGoto", "CBreak", "CContinue") or getattr(last, "returning", None) is False
