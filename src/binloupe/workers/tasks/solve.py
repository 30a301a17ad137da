"""Searches for input by symbolic execution."""

import sys

from binloupe.model.emulation import Goal, Setup, Solution
from binloupe.workers.task import ProgramTask, Reporter


class SolveTask(ProgramTask[Solution]):
    activity = "Solving"
    preloads = ("binloupe.emulation.symbolic.solver",)

    setup: Setup
    goal: Goal

    def run(self, report: Reporter) -> Solution:
        from binloupe.emulation.symbolic.solver import solve

        sys.setrecursionlimit(10_000)
        return solve(self.program(), self.setup, self.goal, report)
