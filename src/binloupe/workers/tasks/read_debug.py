"""Reads debug information: all of it once, for a directory, and then what bears on each function."""

from msgspec import Struct

from binloupe.model.debug import Directory
from binloupe.store.cache import derived_path, digest, load_derived
from binloupe.types.c_types import CType, TypeHints
from binloupe.workers.task import DebugFile, Original, ProgramTask, Reporter
from binloupe.workers.tasks.decompile import DecompileTask


class Holder(Struct):
    """The file that has the debug information. It is one of the first two."""

    program: Original | None = None
    separate: DebugFile | None = None
    shared: DebugFile | None = None
    """The file to which dwz has moved a part."""

    def name_for(self, result: str = "directory") -> str:
        """Under which a result is kept. Only the shared file can change without the index."""
        return f"debug-{result}" + (f"-{digest(self.shared)}" if self.shared else "")

    def read_shared(self) -> bytes:
        return self.shared.read() if self.shared else b""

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

        return directory_of(self.program(), self.holder.read(), self.holder.read_shared())


class TypesTask(ProgramTask[dict[str, CType]]):
    activity = "Reading debug information"
    preloads = DecompileTask.preloads

    holder: Holder
    names: list[str]

    def run(self, report: Reporter) -> dict[str, CType]:
        from binloupe.analysis.debug_hints import directory_of, types_named

        program, data, shared = self.program(), self.holder.read(), self.holder.read_shared()
        directory = load_derived(derived_path(program, self.holder.name_for()), Directory)
        return types_named(
            program, data, directory or directory_of(program, data, shared), self.names, shared
        )


class HintsTask(ProgramTask[tuple[TypeHints, str]]):
    """With why they may be incomplete."""

    activity = "Reading debug information"
    preloads = DecompileTask.preloads

    holder: Holder
    addr: int

    def run(self, report: Reporter) -> tuple[TypeHints, str]:
        from binloupe.analysis.debug_hints import directory_of, hints_for

        program, data, shared = self.program(), self.holder.read(), self.holder.read_shared()
        # It can be large, so it does not travel with each task.
        directory = load_derived(derived_path(program, self.holder.name_for()), Directory)
        return hints_for(program, data, directory or directory_of(program, data, shared), self.addr, shared)
