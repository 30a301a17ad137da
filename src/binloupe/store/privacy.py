"""Keeps what binloupe stores away from the machine's other users."""

import os
from contextlib import suppress
from pathlib import Path

from binloupe.store.folders import folders

GROUP_AND_OTHERS, OTHERS = 0o077, 0o007


def make_private(path: Path, exposed: int = GROUP_AND_OTHERS) -> bool:
    """Whether it had any of the `exposed` permissions, and now has the owner's alone."""
    with suppress(OSError):
        status = path.stat()
        # Windows guards a profile by access lists, and its modes mean nothing.
        if os.name == "posix" and status.st_mode & exposed and status.st_uid == os.geteuid():
            path.chmod(status.st_mode & 0o700)
            return True
    return False


def private_folder(path: Path) -> Path:
    """Make a folder, and any that are missing above it, for their owner alone."""
    try:
        path.mkdir(0o700, exist_ok=True)
    except FileNotFoundError:
        # Another process may have just made the parent. A link that leads nowhere is an error.
        if path.parent == path or (os.path.lexists(path.parent) and not path.parent.is_dir()):
            raise
        private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
    return path


def private_file(path: Path) -> None:
    """Make a database's file before SQLite does, which would let everyone read it."""
    private_folder(path.parent)
    # Never opens one that is there: closing it would drop the locks that this process holds on it.
    with suppress(FileExistsError):
        path.resolve().touch(0o600, exist_ok=False)


def make_folders_private() -> None:
    """Those that a restored backup, or an earlier binloupe, left open."""
    cache, data, _ = folders()
    make_private(cache)
    for folder in filter(make_private, (data, data / "annotations")):
        with suppress(OSError):
            for path in folder.glob("*.sqlite*"):
                make_private(path)
