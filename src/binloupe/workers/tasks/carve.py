"""Finds the items that are embedded in a file, or takes one out."""

from binloupe.model.survey import Detail
from binloupe.workers.task import Original, Reporter, Task


class FindEmbeddedTask(Task[list[Detail]]):
    """For a file that is not a program. A program's survey has the same list."""

    activity = "Scanning"

    original: Original

    def run(self, report: Reporter) -> list[Detail]:
        from binloupe.analysis.transforms.carving import embedded

        return embedded(self.original.read())


class CarveTask(Task[bytes]):
    activity = "Unpacking"

    original: Original
    item: Detail
    password: str = ""

    def run(self, report: Reporter) -> bytes:
        from binloupe.analysis.transforms.carving import content_of

        return content_of(self.original.read(), self.item, self.password)
