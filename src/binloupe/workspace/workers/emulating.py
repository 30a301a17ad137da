"""The worker that emulates a program's code."""

import os
from collections.abc import Callable
from pathlib import Path

from binloupe.engines.unicorn.calling import emulate
from binloupe.engines.unicorn.sites import at_each_site
from binloupe.engines.unicorn.strings.recovery import recover
from binloupe.engines.unicorn.unpacking import unpack
from binloupe.store.program import Program
from binloupe.workspace.workers.tasks import EmulateTask, RecoverTask

TASK = RecoverTask | EmulateTask


def preload() -> None:
    pass


def run(task: RecoverTask | EmulateTask, report: Callable[[str, float | None], None]) -> object:
    program = Program(Path(os.fsdecode(task.folder)))
    if isinstance(task, RecoverTask):
        return recover(program, report, task.effort)
    report("Emulating", None)
    if task.mode == "sites":
        return at_each_site(program, task.setup, report)
    return (unpack if task.mode == "unpack" else emulate)(program, task.setup)
