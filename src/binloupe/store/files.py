"""Writing a file so that a reader sees all of it or none."""

import os
import tempfile
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, mode: int = 0o600, replace: bool = True) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        Path(temporary).chmod(mode)
        if not replace:
            # Claims the name, or fails. A hard link would do both at once, but not every file system has them.
            path.touch(exist_ok=False)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
