"""Runs a program's code in the emulator: once, at each call site of a function, or until it has unpacked itself."""

from typing import TypeVar

from binloupe.model.emulation import Memories, Run, Setup, Sites, Unpacked
from binloupe.workers.task import ProgramTask, Reporter

T = TypeVar("T")


class EmulationTask(ProgramTask[T]):
    activity = "Emulating"
    preloads = (
        "binloupe.emulation.call_sites",
        "binloupe.emulation.hidden_strings.recovery",
        "binloupe.emulation.running",
        "binloupe.emulation.unpacking",
    )

    setup: Setup

    def look_through(self, memories: Memories) -> None:
        from binloupe.analysis.transforms.offers import look_through

        look_through(memories, self.setup)


class RunTask(EmulationTask[Run]):
    def run(self, report: Reporter) -> Run:
        from binloupe.emulation.running import emulate

        found = emulate(self.program(), self.setup)
        self.look_through(found.memories)
        return found


class CallSitesTask(EmulationTask[Sites]):
    def run(self, report: Reporter) -> Sites:
        from binloupe.emulation.call_sites import at_each_site

        found = at_each_site(self.program(), self.setup, report)
        self.look_through(found.memories)
        return found


class UnpackTask(EmulationTask[Unpacked]):
    def run(self, report: Reporter) -> Unpacked:
        from binloupe.emulation.unpacking import unpack

        found = unpack(self.program(), self.setup)
        self.look_through(found.run.memories)
        return found
