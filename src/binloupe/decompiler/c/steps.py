"""Nested statements as a graph, with the meaning that C gives to each jump."""

from typing import NamedTuple

from binloupe.decompiler.c.tree import Statement
from binloupe.model.flow import ENTRY, EXIT


class Step(NamedTuple):
    statement: Statement | None
    successors: list[int]
    """A test has its true side first. A switch has one for each body, and last the way past them all."""


def steps_of(body: list[Statement]) -> list[Step]:
    graph = _Graph()
    graph.steps[ENTRY].successors.append(graph.body(body, EXIT, EXIT, EXIT))
    return graph.steps


class _Graph:
    def __init__(self) -> None:
        self.steps = [Step(None, []), Step(None, [])]
        self._labels: dict[object, int] = {}

    def _add(self, statement: Statement | None, *successors: int) -> int:
        self.steps.append(Step(statement, list(successors)))
        return len(self.steps) - 1

    def _label(self, statement: Statement) -> int:
        if statement.label not in self._labels:
            self._labels[statement.label] = self._add(None)
        return self._labels[statement.label]

    def body(self, body: list[Statement], after: int, leave: int, again: int) -> int:
        """The first step. `leave` and `again` are where `break` and `continue` go."""
        for statement in reversed(body):
            after = self._statement(statement, after, leave, again)
        return after

    def _statement(self, statement: Statement, after: int, leave: int, again: int) -> int:
        match statement.kind:
            case "do":
                return self._add(statement, after)
            case "if":
                return self._add(
                    statement, *(self.body(arm, after, leave, again) for arm in statement.bodies)
                )
            case "while" | "do-while":
                test = self._add(statement)
                step = self.body(statement.bodies[1], test, after, test)
                first = self.body(statement.bodies[0], step, after, step)
                self.steps[test].successors.extend((first, after))
                return test if statement.kind == "while" else first
            case "switch":
                starts = [after]
                for arm in reversed(statement.bodies):
                    starts.append(self.body(arm, starts[-1], after, again))
                return self._add(statement, *starts[::-1])
            case "label":
                self.steps[self._label(statement)].successors.append(after)
                return self._label(statement)
            case "goto":
                return self._add(statement, self._label(statement))
        return self._add(statement, {"break": leave, "continue": again}.get(statement.kind, EXIT))
