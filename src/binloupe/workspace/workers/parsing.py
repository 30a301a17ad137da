"""The worker that parses a user's file. Indexing and examining share it, so that LIEF loads only once."""

import enum
from collections.abc import Callable

from binloupe.workspace.workers import indexing
from binloupe.workspace.workers.protocol import IndexTask
from binloupe.workspace.workers.tasks import ArchiveTask, SketchTask, SurveyTask

TASK = IndexTask | SurveyTask | SketchTask | ArchiveTask


def _set_unless_opcode(enumeration: type, name: str, value: object) -> None:
    if type(value) is not enumeration or enumeration.__name__ != "OPCODE":
        type.__setattr__(enumeration, name, value)


def preload() -> None:
    # LIEF spends a quarter of its import on making attributes of 58,000 opcodes, for an assembler that it lacks.
    guard = enum.EnumType.__setattr__
    enum.EnumType.__setattr__ = _set_unless_opcode  # type: ignore[method-assign, assignment]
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
