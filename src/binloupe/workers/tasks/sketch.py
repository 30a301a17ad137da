"""Sketches the functions of a program, for the corpus."""

from msgspec import Struct

from binloupe.model.corpus import Sketched
from binloupe.workers.launch import PARSERS
from binloupe.workers.task import ProgramTask, Reporter


class Sketches(Struct):
    functions: list[Sketched]
    whole: bytes
    arch: str


class SketchTask(ProgramTask[Sketches]):
    activity = "Sketching functions"
    preloads = PARSERS

    def run(self, report: Reporter) -> Sketches:
        from binloupe.analysis.compare.sketches import file_sketch, sketches_of

        program = self.program()
        functions = sketches_of(program, lambda fraction: report(self.activity, fraction))
        return Sketches(functions, file_sketch(functions), program.header.arch)
