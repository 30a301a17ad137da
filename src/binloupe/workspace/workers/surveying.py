"""The worker for the tasks that need no LIEF, and so should not wait for it: decoding, carving and DWARF."""

from collections.abc import Callable

from binloupe.formats import dwarf
from binloupe.transforms import carving, pipeline
from binloupe.workspace.workers.tasks import CarveTask, Decoded, DecodeTask, DwarfTask

TASK = DecodeTask | CarveTask | DwarfTask


def preload() -> None:
    pass


def run(task: DecodeTask | CarveTask | DwarfTask, report: Callable[[str, float | None], None]) -> object:
    report("Examining", None)
    match task:
        case DecodeTask():
            start, size = task.extent
            return Decoded(
                *pipeline.run_steps(
                    task.original.read()[start : start + size] if task.original else task.data, task.steps
                )
            )
        case CarveTask():
            return Decoded(carving.content_of(task.original.read(), task.item), [])
        case DwarfTask():
            data = task.original.read()
            return dwarf.unit_ranges(data) if task.unit is None else dwarf.read_unit(data, task.unit)
