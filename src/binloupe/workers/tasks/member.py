"""Takes one member out of a static library."""

from binloupe.workers.launch import PARSERS
from binloupe.workers.task import Original, Reporter, Task


class MemberTask(Task[bytes]):
    activity = "Unpacking"
    preloads = PARSERS

    original: Original
    name: str

    def run(self, report: Reporter) -> bytes:
        from binloupe.formats.archives import member

        return member(self.original.read(), self.name)
