"""Runs a .NET method at each of its calls."""

from binloupe.model.emulation import Setup, Sites
from binloupe.workers.task import ProgramTask, Reporter


class ManagedSitesTask(ProgramTask[Sites]):
    activity = "Emulating"

    setup: Setup

    def run(self, report: Reporter) -> Sites:
        from binloupe.analysis.transforms.offers import look_through
        from binloupe.emulation.managed.call_sites import at_each_site

        found = at_each_site(self.program(), self.setup, report)
        look_through(found.memories, self.setup)
        return found
