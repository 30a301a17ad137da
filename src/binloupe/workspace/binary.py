"""One open binary."""

import hashlib
import time
from dataclasses import dataclass, field
from pathlib import Path

from binloupe.model.image import LoadOptions
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.annotations.database import AnnotationDatabase
from binloupe.store.cache import content_key
from binloupe.store.folders import folders
from binloupe.store.program import Program
from binloupe.workspace.source_file import Source, Stamp, stamp

_MOST_USERS = 256


def annotations_path(identity: str) -> Path:
    return folders().data / "annotations" / f"{identity}.sqlite"


@dataclass(eq=False)
class Binary:
    source: Source
    options: LoadOptions
    program: Program
    name: str
    """The file name that it was opened by, which a link can make different from its path's."""
    idle_seconds: float
    is_outline: bool = False
    """It stands in for a binary that is being indexed, and has no functions."""
    paths: dict[Path, Stamp] = field(default_factory=dict)
    """Every place that this content was opened from."""
    names: set[str] = field(default_factory=set)
    last_used: float = field(default_factory=time.monotonic)
    opened: int = 0
    """Higher for one that was opened later."""
    users: set[str] = field(default_factory=set)
    """The HTTP clients that have used it and not closed it."""
    latest: AnnotatedProgram | None = None
    """`program` with the annotations, as they were at the last call."""

    def __post_init__(self) -> None:
        header = self.program.header
        # An `arch` that only repeats what the file says does not make it another binary.
        base = header.base if self.source.raw else None
        name = header.slice and f"slice-{header.slice}"
        distinct = LoadOptions(header.arch, base, name) if self.source.raw or header.slices else LoadOptions()
        self.identity = content_key(self.source.sha256, distinct)
        plain = self.identity == self.source.sha256
        self.id = (self.identity if plain else hashlib.sha256(self.identity.encode()).hexdigest())[:12]
        self.database = AnnotationDatabase(annotations_path(self.identity))

    def used_by(self, client: str) -> "Binary":
        if client:
            # Past this many, only the idle time closes it.
            self.users.add(client if len(self.users) < _MOST_USERS else "others")
        return self

    def is_stale_at(self, path: Path) -> bool:
        """Whether the file at a path has been replaced. One that is gone has not."""
        try:
            return stamp(path.stat()) != self.paths[path]
        except OSError:
            return False
