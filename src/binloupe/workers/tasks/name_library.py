"""Names the C library's routines in a static program. It is apart from indexing, so its failure costs only names."""

from binloupe.workers.task import ProgramTask, Reporter


class NameLibraryTask(ProgramTask[dict[int, str]]):
    activity = "Naming library functions"
    preloads = ("binloupe.emulation.libc.recognition",)

    def run(self, report: Reporter) -> dict[int, str]:
        from binloupe.emulation.libc.microsoft import recognise_microsoft
        from binloupe.emulation.libc.recognition import recognise

        program = self.program()
        return (recognise_microsoft if program.header.format == "pe" else recognise)(program)
