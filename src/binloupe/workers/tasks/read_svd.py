"""Reads the description of a chip."""

from binloupe.model.chip import Chip
from binloupe.workers.task import Reporter, Task


class ReadSvdTask(Task[Chip]):
    activity = "Reading the SVD file"

    data: bytes

    def run(self, report: Reporter) -> Chip:
        from binloupe.formats.svd import read_svd

        return read_svd(self.data)
