"""Runs YARA rules."""

from binloupe.model.errors import BinloupeError
from binloupe.model.survey import YaraMatch
from binloupe.workers.task import Original, Reporter, Task


class YaraTask(Task[list[YaraMatch]]):
    activity = "Scanning"
    preloads = ("binloupe.adapters.yara_x",)

    original: Original
    sources: list[list[tuple[str, str]]]
    """For each namespace, the name and text of its files, the included ones first."""

    def run(self, report: Reporter) -> list[YaraMatch]:
        from binloupe.adapters.yara_x import scan

        return scan(self.sources, self.original.read())


class YaraFilesTask(Task[list[bool | None]]):
    """Whether a rule matches each file, or None for one that is gone or has changed."""

    activity = "Scanning the corpus"
    preloads = YaraTask.preloads

    files: list[Original]
    rule: str

    def run(self, report: Reporter) -> list[bool | None]:
        from binloupe.adapters.yara_x import compiled

        rules, verdicts = compiled([[("rule", self.rule)]]), list[bool | None]()
        for file in self.files:
            try:
                verdicts.append(bool(rules.scan(file.read()).matching_rules))
            except BinloupeError:
                verdicts.append(None)
        return verdicts
