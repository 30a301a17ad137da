"""The files under a folder or a URL, one at a time."""

import stat
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.paths import resolve
from binloupe.workspace.source import open_regular


class Item(NamedTuple):
    path: str
    size: int = 0
    stamp: str = ""
    """Changes when the file does."""
    read: Callable[[int], bytes] | None = None
    """Up to that many bytes from the start."""
    problem: BinloupeError | None = None


def items(source: str) -> Iterator[Item]:
    if "://" in source:
        return _remote(source)
    if not (root := resolve(source)).exists():
        raise BinloupeError(Code.FILE_NOT_FOUND, f"{source}: No such file or folder.")
    return _local(root)


def _read(path: Path, size: int) -> bytes:
    with open_regular(path) as file:
        return file.read(size)


def _local(root: Path) -> Iterator[Item]:
    """Links are not followed: in an unpacked firmware image, they would lead to this machine's own files."""
    waiting = [root]
    while waiting:
        path = waiting.pop()
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                waiting += sorted(path.iterdir(), reverse=True)
            elif stat.S_ISLNK(status.st_mode):
                yield Item(
                    str(path), problem=BinloupeError(Code.NOT_A_FILE, f"It is a link to {path.readlink()}.")
                )
            else:
                yield Item(str(path), status.st_size, str(status.st_mtime_ns), partial(_read, path))
        except OSError as error:
            yield Item(
                str(path), problem=BinloupeError(Code.UNREADABLE, f"Cannot read it: {error.strerror}.")
            )


def _remote(url: str) -> Iterator[Item]:
    extras.require("cluster")
    import fsspec

    def read(name: str, size: int) -> bytes:
        try:
            with system.open(name) as file:
                return bytes(file.read(size))
        except Exception as error:  # Each file system has errors of its own.
            raise BinloupeError(Code.UNREADABLE, f"Cannot read it: {type(error).__name__}: {error}") from None

    try:
        system, root = fsspec.url_to_fs(url)
        # The URL as it was typed may hold a password. What it wraps, as in `zip://::s3://...`, is part of the name.
        outer = "".join(f"::{part.rpartition('@')[2]}" for part in url.split("::")[1:])
        if not system.exists(root):
            raise FileNotFoundError("no such file or folder")
        for _, _, files in system.walk(root, detail=True, on_error="raise"):
            for _, entry in sorted(files.items()):
                stamp = next(
                    (str(entry[k]) for k in ("ETag", "mtime", "LastModified", "CRC") if k in entry), ""
                )
                path = system.unstrip_protocol(entry["name"]) + outer
                if entry.get("islink"):
                    yield Item(path, problem=BinloupeError(Code.NOT_A_FILE, "It is a link."))
                else:
                    yield Item(path, entry.get("size") or 0, stamp, partial(read, entry["name"]))
    except Exception as error:
        raise BinloupeError(
            Code.UNREADABLE, f"Cannot list the source: {type(error).__name__}: {error}"
        ) from None
