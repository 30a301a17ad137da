"""Decompiles one function."""

import gc

from binloupe.model.pseudocode import Pseudocode
from binloupe.types.c_types import TypeHints
from binloupe.workers.task import ProgramTask, Reporter


class DecompileTask(ProgramTask[Pseudocode]):
    activity = "Decompiling"
    preloads = ("binloupe.decompiler.decompile",)

    addr: int
    hints: TypeHints
    standalone: bool = False

    def run(self, report: Reporter) -> Pseudocode:
        from binloupe.decompiler.decompile import Decompiler

        # Nearly all that is made here is needed to the end, so looking for garbage often only costs time.
        gc.set_threshold(200_000, 20, 50)
        return Decompiler(self.program()).decompile(self.addr, self.hints, alone=self.standalone)
