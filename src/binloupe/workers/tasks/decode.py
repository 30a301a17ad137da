"""Decodes bytes through a chain of steps."""

from msgspec import Struct

from binloupe.workers.task import Original, Reporter, Task


class Decoded(Struct):
    data: bytes
    notes: list[str]


class DecodeTask(Task[Decoded]):
    """Of `data`, or of the part of a file that has this offset and size."""

    activity = "Decoding"

    steps: list[str]
    data: bytes = b""
    original: Original | None = None
    extent: tuple[int, int] = (0, 0)

    def run(self, report: Reporter) -> Decoded:
        from binloupe.analysis.transforms.pipeline import run_steps

        start, size = self.extent
        data = self.original.read()[start : start + size] if self.original else self.data
        return Decoded(*run_steps(data, self.steps))
