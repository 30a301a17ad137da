"""The tasks of the workers that look at a user's file itself, rather than at its index."""

from msgspec import Struct

from binloupe.model.corpus import Sketched
from binloupe.model.emulation import Goal, Setup
from binloupe.model.survey import Detail
from binloupe.workspace.workers.protocol import Original, Readable, Writable

SURVEYING = "binloupe.workspace.workers.surveying"
SCANNING = "binloupe.workspace.workers.scanning"
EMULATING = "binloupe.workspace.workers.emulating"
SANDBOXING = "binloupe.workspace.workers.sandboxing"
SOLVING = "binloupe.workspace.workers.solving"


class SurveyTask(Struct, tag=True):
    original: Original
    folder: Readable
    parts: tuple[str, ...]


class DecodeTask(Struct, tag=True):
    """Of `data`, or of the part of a file that has this offset and size."""

    steps: list[str]
    data: bytes = b""
    original: Original | None = None
    extent: tuple[int, int] = (0, 0)


class CarveTask(Struct, tag=True):
    original: Original
    item: Detail


class DwarfTask(Struct, tag=True):
    """With no unit, it asks which unit describes which code."""

    original: Original
    unit: int | None


class Decoded(Struct):
    data: bytes
    notes: list[str]


class YaraTask(Struct):
    original: Original
    sources: list[list[tuple[str, str]]]
    """For each namespace, the name and text of its files, the included ones first."""


class EmulateTask(Struct, tag=True):
    folder: Readable
    mode: str
    setup: Setup


class SandboxTask(Struct):
    folder: Readable
    original: Original
    patches: tuple[tuple[int, bytes], ...]
    setup: Setup


class SolveTask(Struct):
    folder: Readable
    setup: Setup
    goal: Goal


class RecoverTask(Struct, tag=True):
    folder: Readable
    effort: int


class CompareTask(Struct):
    old_folder: Readable
    folder: Readable


class FrameTask(Struct):
    folder: Readable
    function: int


class SketchTask(Struct, tag=True):
    folder: Readable


class ArchiveTask(Struct, tag=True):
    original: Original
    scratch: Writable


class Sketches(Struct):
    functions: list[Sketched]
    whole: bytes
    arch: str
