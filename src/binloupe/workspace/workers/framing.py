"""The worker that finds which stack slots a function uses."""

import os
from collections.abc import Callable
from pathlib import Path

from binloupe.dataflow.stack import stack_uses
from binloupe.model.stack import StackUse
from binloupe.store.program import Program
from binloupe.workspace.workers.tasks import FrameTask

TASK = FrameTask


def preload() -> None:
    import iced_x86  # noqa: F401


def run(task: FrameTask, report: Callable[[str, float | None], None]) -> list[StackUse]:
    report("Following the stack pointer", None)
    program = Program(Path(os.fsdecode(task.folder)))
    function = program.function(task.function)
    return stack_uses(program, function) if function else []
