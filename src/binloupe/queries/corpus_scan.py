"""Tests a YARA rule against the files of the user's corpus."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from binloupe.queries.reader import Reader
from binloupe.store.corpus.queries import Queries
from binloupe.store.corpus.schema import default_corpus, opened
from binloupe.workers.task import Original
from binloupe.workers.tasks.scan_yara import YaraFilesTask

_AT_ONCE = 100


class Scanned(NamedTuple):
    files: int
    matching: list[str]
    missing: int
    """Files that are gone or have changed since they were indexed."""


def scan_corpus(reader: Reader, rule: str) -> Scanned | None:
    """Of the other files that the path policy allows. None if there is no corpus."""
    if not default_corpus().is_file():
        return None
    policy = reader.workspace.policy
    with opened(default_corpus()) as db:
        queries = Queries(db, lambda path: policy.allows(Path(path), program=True))
        files = [file for file, _ in queries.files_under("") if file.sha256 != reader.binary.source.sha256]
    originals = []
    for file in files:
        for path in map(Path, file.paths):
            with suppress(OSError):
                if path.is_file() and policy.allows(path.resolve(), program=True):
                    originals.append(Original(os.fsencode(path), file.sha256, path.stat().st_size))
                    break
    verdicts: list[bool | None] = []
    for first in range(0, len(originals), _AT_ONCE):
        verdicts += reader.run(YaraFilesTask(originals[first : first + _AT_ONCE], rule))
    matching = [os.fsdecode(file.path) for file, verdict in zip(originals, verdicts, strict=True) if verdict]
    count = len(verdicts) - verdicts.count(None)
    return Scanned(count, matching, len(files) - count)
