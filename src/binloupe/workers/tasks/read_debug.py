"""Reads debug information: all of it once, for a directory, and then what bears on each function."""

from msgspec import Struct

from binloupe.model.debug import Directory
from binloupe.store.cache import derived_path, load_derived
from binloupe.types.c_types import TypeHints
from binloupe.workers.task import DebugFile, Original, ProgramTask, Reporter
from binloupe.workers.tasks.decompile import DecompileTask

DIRECTORY = "debug-directory"
"""The name under which the directory is kept."""


class Holder(Struct):
    """The file that has the debug information. It is one of the two."""

    program: Original | None = None
    separate: DebugFile | None = None

    def read(self) -> bytes:
        file = self.separate or self.program
        assert file is not None
        return file.read()


class DirectoryTask(ProgramTask[Directory]):
    activity = "Reading debug information"
    preloads = DecompileTask.preloads

    holder: Holder

    def run(self, report: Reporter) -> Directory:
        from binloupe.analysis.debug_hints import directory_of

        return directory_of(self.program(), self.holder.read())


class HintsTask(ProgramTask[tuple[TypeHints, str]]):
    """With why they may be incomplete."""

    activity = "Reading debug information"
    preloads = DecompileTask.preloads

    holder: Holder
    addr: int

    def run(self, report: Reporter) -> tuple[TypeHints, str]:
        from binloupe.analysis.debug_hints import directory_of, hints_for

        program, data = self.program(), self.holder.read()
        # It can be large, so it does not travel with each task.
        directory = load_derived(derived_path(program, DIRECTORY), Directory) or directory_of(program, data)
        return hints_for(program, data, directory, self.addr)
