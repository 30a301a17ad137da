"""The worker that runs a whole Windows program or shellcode."""

import os
from collections.abc import Callable
from pathlib import Path

from binloupe.engines.speakeasy.sandbox import sandbox
from binloupe.model.emulation import Run
from binloupe.store.program import Program
from binloupe.workspace.workers.tasks import SandboxTask

TASK = SandboxTask


def preload() -> None:
    pass


def run(task: SandboxTask, report: Callable[[str, float | None], None]) -> Run:
    report("Emulating Windows", None)
    return sandbox(Program(Path(os.fsdecode(task.folder))), task.original.read(), task.patches, task.setup)
