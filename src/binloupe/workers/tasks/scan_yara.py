"""Runs YARA rules."""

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
