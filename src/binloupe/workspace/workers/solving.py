"""The worker that searches for input."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from binloupe.engines.symbolic.solver import solve
from binloupe.model.emulation import Solution
from binloupe.store.program import Program
from binloupe.workspace.workers.tasks import SolveTask

TASK = SolveTask


def preload() -> None:
    sys.setrecursionlimit(10_000)


def run(task: SolveTask, report: Callable[[str, float | None], None]) -> Solution:
    return solve(Program(Path(os.fsdecode(task.folder))), task.setup, task.goal, report)
