"""The worker that parses a user's file. Indexing and examining share it, so that LIEF loads only once."""

import enum
from collections.abc import Callable

from binloupe.workspace.workers import indexing
from binloupe.workspace.workers.protocol import IndexTask
from binloupe.workspace.workers.tasks import ArchiveTask, SketchTask, SurveyTask

TASK = IndexTask | SurveyTask | SketchTask | ArchiveTask


def preload() -> None:
    # LIEF defines 70,000 enumeration members as it loads, and spends a sixth of its time in this guard.
    guard = enum.EnumType.__setattr__
    del enum.EnumType.__setattr__
    try:
        from binloupe.formats import elf, macho, pe  # noqa: F401
    finally:
        enum.EnumType.__setattr__ = guard  # type: ignore[method-assign]


def run(task: TASK, report: Callable[[str, float | None], None]) -> object:
    if isinstance(task, IndexTask):
        indexing.run(task, report)
        return None
    if isinstance(task, SurveyTask):
        from binloupe.workspace.workers import examining

        return examining.run(task, report)
    from binloupe.workspace.workers import sketching

    return sketching.run(task, report)
