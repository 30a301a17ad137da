"""The worker that decompiles one function."""

import os
from collections.abc import Callable
from pathlib import Path

from binloupe.engines.angr.decompiler import decompile, warm_up
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.program import Program
from binloupe.workspace.workers.protocol import DecompileTask

TASK = DecompileTask
preload = warm_up


def run(task: DecompileTask, report: Callable[[str, float | None], None]) -> Pseudocode:
    report("Decompiling", None)
    return decompile(Program(Path(os.fsdecode(task.folder))), task.addr, task.hints)
