"""Recovers the strings that a program builds or decodes while it runs."""

from binloupe.model.emulation import Recovered
from binloupe.workers.task import ProgramTask, Reporter
from binloupe.workers.tasks.emulate import EmulationTask


class HiddenStringsTask(ProgramTask[Recovered]):
    activity = "Looking for hidden strings"
    preloads = EmulationTask.preloads

    effort: int

    def run(self, report: Reporter) -> Recovered:
        from binloupe.emulation.hidden_strings.recovery import recover

        return recover(self.program(), report, self.effort)
