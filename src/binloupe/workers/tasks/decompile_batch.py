"""Decompiles several functions in one worker, which then reads each of their callees only once."""

import gc

from binloupe.model.pseudocode import Pseudocode
from binloupe.types.c_types import TypeHints
from binloupe.workers.task import ProgramTask, Reporter
from binloupe.workers.tasks.decompile import DecompileTask


class DecompileBatchTask(ProgramTask[list[Pseudocode | None]]):
    """Gives None for a function that failed. Asked for alone, it fails with its error."""

    activity = DecompileTask.activity
    preloads = DecompileTask.preloads
    in_background = True

    functions: list[tuple[int, TypeHints]]

    def run(self, report: Reporter) -> list[Pseudocode | None]:
        from binloupe.decompiler.decompile import Decompiler

        gc.set_threshold(200_000, 20, 50)
        decompiler, found = Decompiler(self.program()), list[Pseudocode | None]()
        for addr, hints in self.functions:
            try:
                found.append(decompiler.decompile(addr, hints))
            except Exception:
                if len(self.functions) == 1:
                    raise
                found.append(None)
                # The failure may have left a callee's summary half made.
                decompiler = Decompiler(self.program())
        return found
