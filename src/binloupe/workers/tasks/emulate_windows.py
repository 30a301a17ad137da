"""Runs a whole Windows program or shellcode on Speakeasy."""

from binloupe.model.emulation import Run, Setup
from binloupe.workers.task import Original, ProgramTask, Reporter


class EmulateWindowsTask(ProgramTask[Run]):
    activity = "Emulating Windows"
    preloads = ("binloupe.adapters.speakeasy",)

    original: Original
    patches: tuple[tuple[int, bytes], ...]
    setup: Setup

    def run(self, report: Reporter) -> Run:
        from binloupe.adapters.speakeasy import sandbox
        from binloupe.analysis.transforms.offers import look_through

        found = sandbox(self.program(), self.original.read(), self.patches, self.setup)
        look_through(found.memories, self.setup)
        return found
