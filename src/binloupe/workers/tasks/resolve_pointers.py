"""Finds the pointers that a program fills with the addresses of APIs."""

import sys

from binloupe.model.resolved import Resolved
from binloupe.workers.task import ProgramTask, Reporter
from binloupe.workers.tasks.decompile import DecompileTask

_DEEPEST_RECURSION = 50_000


class ResolvePointersTask(ProgramTask[list[Resolved]]):
    activity = "Following calls that are resolved at run time"
    preloads = DecompileTask.preloads

    def run(self, report: Reporter) -> list[Resolved]:
        from binloupe.analysis.resolved_calls.pointers import resolved_pointers

        # The decompiler's passes walk long chains of values by recursion.
        sys.setrecursionlimit(_DEEPEST_RECURSION)
        return resolved_pointers(self.program())
