"""Turns the tree of statements into a graph of them."""

from binloupe.engines.angr.c.symbols import Symbols
from binloupe.engines.angr.c.tree import Expression, Statement
from binloupe.engines.angr.signatures import Facts
from binloupe.model.flow import ENTRY, EXIT, Flow, Step, Term
from binloupe.model.image import Arch

_CONVENTIONS = {Arch.X86_64: "System V AMD64", Arch.ARM64: "AAPCS64", Arch.ARM: "AAPCS", Arch.THUMB: "AAPCS"}


def flow_of(facts: Facts, symbols: Symbols, body: list[Statement], lines: dict[Statement, int]) -> Flow:
    graph = _Graph(facts, symbols, lines)
    graph.steps[ENTRY].successors.append(graph.body(body, EXIT, EXIT, EXIT))
    places = [
        a.place if isinstance(a.place, str) else f"stack+{a.place:#x}" for a in facts.signature.arguments
    ]
    return Flow(graph.steps, _convention(facts, places), places)


def _convention(facts: Facts, places: list[str]) -> str:
    header = facts.body.machine.program.header
    if header.arch is not Arch.X86:
        return (
            "Microsoft x64"
            if (header.arch, header.os) == (Arch.X86_64, "windows")
            else _CONVENTIONS[header.arch]
        )
    if registers := [place for place in places if not place.startswith("stack")]:
        return {"ecx": "thiscall", "ecx edx": "fastcall"}.get(" ".join(registers), "registers")
    program = facts.body.machine.program
    ends = (program.memory.read(block.last, 1) for block in program.blocks(facts.body.function.addr))
    return "stdcall" if b"\xc2" in ends else "cdecl"


class _Graph:
    def __init__(self, facts: Facts, symbols: Symbols, lines: dict[Statement, int]) -> None:
        self.steps = [Step(0, None, []), Step(None, None, [])]
        self._machine, self._symbols, self._lines = facts.body.machine, symbols, lines
        self._labels: dict[object, int] = {}
        self._stops = {
            p.last for p in facts.trace.pieces.values() if p.calls and not (p.successors or p.tail)
        }

    def _term(self, node: Expression) -> Term:
        operands, value = list(map(self._term, node.operands)), node.value
        value = int(value) if isinstance(value, bool) else value
        if node.op == "Address":
            operands = [Term("Const", node.bits, value=value or 0)]
        if node.local:
            value = node.local.key
        elif node.op == "Call":
            value = None if node.addr is None else self._machine.code_address(node.addr)
        elif node.integer is not None and self._machine.external_at(node.integer):
            value = (self._symbols.function(node.integer) or self._symbols.data(node.integer)[0]).ref
        elif not isinstance(value, str) and not (isinstance(value, int) and 0 <= value < 1 << 64):
            return Term("Unknown" if node.op == "Const" else node.op, node.bits, operands, None, node.signed)
        return Term("Float" if node.floating else node.op, node.bits, operands, value, node.signed)

    def _add(self, statement: Statement, *successors: int) -> int:
        term = self._term(statement.expression) if statement.expression else None
        self.steps.append(
            Step(self._lines.get(statement), term, list(successors), statement.kind == "return")
        )
        return len(self.steps) - 1

    def _label(self, statement: Statement) -> int:
        if statement.label not in self._labels:
            self._labels[statement.label] = self._add(Statement("label"))
        return self._labels[statement.label]

    def body(self, body: list[Statement], after: int, leave: int, again: int) -> int:
        """The first step. `leave` and `again` are where `break` and `continue` go."""
        for statement in reversed(body):
            after = self._statement(statement, after, leave, again)
        return after

    def _statement(self, statement: Statement, after: int, leave: int, again: int) -> int:
        node = statement.expression
        match statement.kind:
            case "do":
                stops = node and any(n.op == "Call" and n.addr in self._stops for n in node.walk())
                return self._add(statement, *[after] * (not stops))
            case "if":
                return self._add(
                    statement, *(self.body(arm, after, leave, again) for arm in statement.bodies)
                )
            case "while" | "do-while":
                test = self._add(statement)
                step = self.body(statement.bodies[1], test, after, test)
                first = self.body(statement.bodies[0], step, after, step)
                self.steps[test].successors += [first] + [after] * (not (node and node.integer))
                return test if statement.kind == "while" else first
            case "switch":
                starts = [after]
                for arm in reversed(statement.bodies):
                    starts.append(self.body(arm, starts[-1], after, again))
                return self._add(statement, *starts[None in statement.cases :])
            case "label":
                self.steps[self._label(statement)].successors.append(after)
                return self._label(statement)
            case "goto":
                return self._add(statement, EXIT if node else self._label(statement))
        return self._add(statement, {"break": leave, "continue": again}.get(statement.kind, EXIT))
