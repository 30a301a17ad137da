"""The worker that emulates a program's code."""

import os
from collections.abc import Callable
from pathlib import Path

from binloupe.engines.unicorn.strings.recovery import recover
from binloupe.store.program import Program
from binloupe.workspace.workers.tasks import RecoverTask

TASK = RecoverTask


def preload() -> None:
    pass


def run(task: RecoverTask, report: Callable[[str, float | None], None]) -> object:
    return recover(Program(Path(os.fsdecode(task.folder))), report, task.effort)
