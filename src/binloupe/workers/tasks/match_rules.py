"""Matches capability rules against a program."""

from binloupe.model.capabilities import Matched
from binloupe.model.emulation import HiddenString
from binloupe.model.resolved import Resolved
from binloupe.workers.task import Original, ProgramTask, Readable, Reporter, path_of, paths_in
from binloupe.workers.tasks.parse_rules import ParseRulesTask


class MatchRulesTask(ProgramTask[Matched]):
    activity = "Matching capabilities"
    preloads = ParseRulesTask.preloads

    original: Original
    rules: ParseRulesTask
    pointers: list[Resolved] = []
    hidden: list[HiddenString] = []

    def run(self, report: Reporter) -> Matched:
        from binloupe.analysis.capabilities.program import capabilities_of
        from binloupe.workers.confinement import confine

        rules = self.rules.parsed()
        # What reads the file must not be able to change the rules that other files get.
        confine(paths_in(self, Readable), ())
        path, data = path_of(self.original.path), self.original.read()
        found = capabilities_of(
            self.program(),
            path,
            data,
            rules,
            self.pointers,
            self.hidden,
            lambda done: report(self.activity, done),
        )
        return Matched(found, len(rules))
