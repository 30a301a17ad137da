"""Runs a program's code in the emulator: once, at each call site of a function, or until it has unpacked itself."""

from typing import TypeVar

from binloupe.model.emulation import Run, Setup, Sites, Unpacked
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


class RunTask(EmulationTask[Run]):
    def run(self, report: Reporter) -> Run:
        from binloupe.emulation.running import emulate

        return emulate(self.program(), self.setup)


class CallSitesTask(EmulationTask[Sites]):
    def run(self, report: Reporter) -> Sites:
        from binloupe.emulation.call_sites import at_each_site

        return at_each_site(self.program(), self.setup, report)


class UnpackTask(EmulationTask[Unpacked]):
    def run(self, report: Reporter) -> Unpacked:
        from binloupe.emulation.unpacking import unpack

        return unpack(self.program(), self.setup)
