"""Runs a .NET method at each of its calls."""

from binloupe.model.emulation import Setup, Sites
from binloupe.workers.task import ProgramTask, Reporter


class ManagedSitesTask(ProgramTask[Sites]):
    activity = "Emulating"

    setup: Setup

    def run(self, report: Reporter) -> Sites:
        from binloupe.emulation.managed.call_sites import at_each_site

        return at_each_site(self.program(), self.setup, report)
