"""Starts the parser for a file that is not cached, while the command line itself is still loading."""

import hashlib
from contextlib import suppress
from pathlib import Path

from binloupe.model.errors import BinloupeError
from binloupe.store.folders import folders
from binloupe.workers.launch import PARSERS, Launcher

_LARGEST = 32 << 20
"""Past this, hashing the file a second time would cost a cached command more than a new one gains."""


def give_head_start(arguments: list[str]) -> None:
    """Only a guess: commands take the file first. Anything wrong with it is for the command to report."""
    with suppress(BinloupeError, IndexError, OSError, ValueError):
        path = Path(arguments[1])
        if path.is_file() and path.stat().st_size < _LARGEST:
            sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
            if not any((folders().cache / "programs").glob(f"{sha256}*")):
                Launcher.start_early(PARSERS)
