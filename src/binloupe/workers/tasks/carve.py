"""Takes an embedded item out of a file."""

from binloupe.model.survey import Detail
from binloupe.workers.task import Original, Reporter, Task


class CarveTask(Task[bytes]):
    activity = "Unpacking"

    original: Original
    item: Detail

    def run(self, report: Reporter) -> bytes:
        from binloupe.analysis.transforms.carving import content_of

        return content_of(self.original.read(), self.item)
