"""The worker that searches for input."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from binloupe.engines.angr.solve.solver import solve
from binloupe.model.emulation import Solution
from binloupe.store.program import Program
from binloupe.workspace.workers.tasks import SolveTask

TASK = SolveTask


def preload() -> None:
    for name in ("angr", "cle", "pyvex", "claripy"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    sys.setrecursionlimit(10_000)


def run(task: SolveTask, report: Callable[[str, float | None], None]) -> Solution:
    return solve(Program(Path(os.fsdecode(task.folder))), task.setup, task.goal, report)
