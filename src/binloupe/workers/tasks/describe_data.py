"""What can be said of a file that is not a program."""

import hashlib

from msgspec import Struct

from binloupe.analysis.triage.findings import Indicator
from binloupe.workers.task import Original, Reporter, Task


class Description(Struct):
    kind: str
    sha1: str
    md5: str
    entropy: float
    indicators: list[Indicator]


class DescribeDataTask(Task[Description]):
    activity = "Scanning"

    original: Original
    with_text: bool

    def run(self, report: Reporter) -> Description:
        from binloupe.analysis.triage.indicators import in_data
        from binloupe.formats.entropy import entropy
        from binloupe.formats.sniff import kind_of

        data = self.original.read()
        sha1, md5 = (hashlib.new(name, data, usedforsecurity=False).hexdigest() for name in ("sha1", "md5"))
        return Description(
            kind_of(data[:4096]), sha1, md5, entropy(data), in_data(data) if self.with_text else []
        )
