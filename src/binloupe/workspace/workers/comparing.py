"""The worker that compares two programs."""

import gc
import os
from collections.abc import Callable
from pathlib import Path

from binloupe.code.beside import CAN_FORK, beside
from binloupe.compare.data import add_data_changes
from binloupe.compare.matching import compare
from binloupe.compare.pieces import Pieces
from binloupe.compare.prints import prints_of
from binloupe.model.comparison import Comparison, Print
from binloupe.store.program import Program
from binloupe.workspace.workers.tasks import CompareTask

TASK = CompareTask


def preload() -> None:
    import iced_x86  # noqa: F401


def _prints(folder: bytes, progress: Callable[[float], object]) -> list[Print]:
    return prints_of(_program(folder), progress)


def _program(folder: bytes) -> Program:
    return Program(Path(os.fsdecode(folder)))


def run(task: CompareTask, report: Callable[[str, float | None], None]) -> Comparison:
    gc.disable()

    def progress(fraction: float) -> None:
        report("Reading the functions", fraction)

    old = None
    if CAN_FORK:
        with beside(lambda check: _prints(task.old_folder, lambda _: check()), list[Print]) as result:
            new, old = _prints(task.folder, progress), result()
    else:
        new = _prints(task.folder, progress)
    old = _prints(task.old_folder, progress) if old is None else old
    report("Matching functions", None)
    comparison = compare(old, new)
    report("Comparing data", None)
    add_data_changes(comparison, Pieces(_program(task.old_folder)), Pieces(_program(task.folder)))
    return comparison
