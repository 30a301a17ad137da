"""Reads the parts of a file that indexing leaves alone, and scans it."""

from binloupe.model.survey import Survey
from binloupe.workers.launch import PARSERS
from binloupe.workers.task import Original, ProgramTask, Reporter


class SurveyTask(ProgramTask[Survey]):
    activity = "Examining the file"
    preloads = PARSERS

    original: Original
    parts: tuple[str, ...]

    def run(self, report: Reporter) -> Survey:
        from binloupe.analysis.triage.survey import survey

        return survey(self.program(), self.original.read(), self.parts, report)
