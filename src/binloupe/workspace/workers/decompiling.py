"""The worker that decompiles one function."""

import gc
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
    # angr makes objects by the million and few cycles. The default rate of collection takes a third of the time.
    gc.set_threshold(5000, 20, 50)
    return decompile(Program(Path(os.fsdecode(task.folder))), task.addr, task.hints)
