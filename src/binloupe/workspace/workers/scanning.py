"""The worker that runs YARA rules."""

from collections.abc import Callable

from binloupe.engines.yara.scanner import scan
from binloupe.model.survey import YaraMatch
from binloupe.workspace.workers.tasks import YaraTask

TASK = YaraTask


def preload() -> None:
    pass


def run(task: YaraTask, report: Callable[[str, float | None], None]) -> list[YaraMatch]:
    report("Scanning", None)
    return scan(task.sources, task.original.read())
