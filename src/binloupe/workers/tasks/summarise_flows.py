"""Summarises how data moves through each of several functions."""

from binloupe.analysis.dataflow.def_use import Function, Source
from binloupe.analysis.dataflow.objects import Globals
from binloupe.analysis.taint.summary import Summary
from binloupe.workers.task import ProgramTask, Reporter


class SummariseTask(ProgramTask[list[Summary]]):
    activity = "Following data"
    preloads = ("binloupe.analysis.taint.summarising",)
    in_background = True

    functions: list[Source]
    asked: str
    """A callee whose arguments are all sinks."""

    def run(self, report: Reporter) -> list[Summary]:
        from binloupe.analysis.taint.summarising import summarise

        objects = Globals(program := self.program())
        return [summarise(Function(program, objects, source, bool), self.asked) for source in self.functions]
