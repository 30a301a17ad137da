"""Checks and identifies a user's file before a worker parses it."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from binloupe.formats.sniff import archive_kind, choose_format
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.workers.task import DebugFile, Original
from binloupe.workspace.paths import PathPolicy

Stamp = tuple[int, int, int, int]


class Source(NamedTuple):
    path: Path
    size: int
    sha256: str
    stamp: Stamp
    raw: bool
    debug_files: tuple[DebugFile, ...] = ()
    """Those that may be the program's, in the order in which they are tried."""

    @property
    def original(self) -> Original:
        return Original(os.fsencode(self.path), self.sha256, self.size)

    def is_archive(self) -> bool:
        with open_regular(self.path) as file:
            return bool(archive_kind(file.read(512)))


def stamp(status: os.stat_result) -> Stamp:
    """Changes whenever the file does."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put a file's name in front of any error about it."""
    try:
        yield
    except BinloupeError as error:
        raise BinloupeError(error.code, f"{path}: {error.message}", error.hint) from None


@contextmanager
def open_regular(path: Path) -> Iterator[BufferedReader]:
    """Opening a pipe would block, and opening a device can have effects."""
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            kind = "a directory" if stat.S_ISDIR(mode) else "a device, pipe or socket"
            raise BinloupeError(Code.NOT_A_FILE, f"It is {kind}, not a file.")
        with path.open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError):
        raise BinloupeError(Code.FILE_NOT_FOUND, "No such file.") from None
    except OSError as error:
        raise BinloupeError(Code.UNREADABLE, f"Cannot read it: {error.strerror}.") from None


def examine(path: Path, options: LoadOptions | None, policy: PathPolicy, max_file_mb: int) -> Source:
    """With no options it is taken as data, whatever it is."""
    # First, so that a refusal does not reveal what is there.
    policy.check(path, program=options is not None and options.base is None)
    with open_regular(path) as file:
        # By its path, as later checks take it: on Windows, `fstat` gives another `st_ctime`.
        status = path.stat()
        if not status.st_size:
            raise BinloupeError(Code.EMPTY_FILE, "The file is empty.")
        if status.st_size > max_file_mb << 20:
            raise BinloupeError(
                Code.TOO_LARGE,
                f"The file is {status.st_size / (1 << 20):.1f} MB, past the size limit of {max_file_mb} MB.",
                "Raise it with `binloupe config set max_file_mb` or BINLOUPE_MAX_FILE_MB.",
            )
        raw = options is None or choose_format(file, options) == "raw"
        policy.check(path, program=not raw)
    return Source(path, status.st_size, sha256_of(path), stamp(status), raw)


def sha256_of(path: Path) -> str:
    with open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
