"""The worker that decompiles one function."""

import gc
import os
from collections.abc import Callable
from pathlib import Path

from binloupe.decompiler.decompile import Decompiler
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.program import Program
from binloupe.workspace.workers.protocol import DecompileTask

TASK = DecompileTask


def preload() -> None:
    """Importing is all. What depends on the processor is loaded when one is known."""


def run(task: DecompileTask, report: Callable[[str, float | None], None]) -> Pseudocode:
    report("Decompiling", None)
    # Nearly all that is made here is needed to the end, so looking for garbage often only costs time.
    gc.set_threshold(200_000, 20, 50)
    decompiler = Decompiler(Program(Path(os.fsdecode(task.folder))))
    return decompiler.decompile(task.addr, task.hints, alone=task.standalone)
