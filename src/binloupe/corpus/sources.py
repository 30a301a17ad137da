"""The files under a folder or a URL, one at a time."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import open_regular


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


def membership(source: str) -> Callable[[str], bool]:
    """Whether a path, as it is shown, could be that of one of a source's items."""
    if "://" in source:
        with _listing():
            system, root, outer = _file_system(source)
            root = system.unstrip_protocol(root)
    else:
        root, outer = str(resolve(source)), ""
    root, outer = one_line(root).rstrip("/" + os.sep), one_line(outer)
    return lambda path: (
        path == root + outer or (path.startswith((root + "/", root + os.sep)) and path.endswith(outer))
    )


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


@contextmanager
def _listing() -> Iterator[None]:
    extras.require("cluster")
    try:
        yield
    except Exception as error:  # Each file system has errors of its own.
        raise BinloupeError(
            Code.UNREADABLE, f"Cannot list the source: {type(error).__name__}: {error}"
        ) from None


def _file_system(url: str) -> tuple[Any, str, str]:
    """With the root in it, and what follows each name."""
    import fsspec

    system, root = fsspec.url_to_fs(url)
    # The URL as it was typed may hold a password. What it wraps, as in `zip://::s3://...`, is part of the name.
    return system, root, "".join(f"::{part.rpartition('@')[2]}" for part in url.split("::")[1:])


def _is_link(entry: dict[str, Any]) -> bool:
    """A disk, SFTP, a tar and a zip each say so in their own way."""
    is_zipped_link = stat.S_ISLNK(entry.get("external_attr", 0) >> 16)
    return bool(entry.get("islink") or entry.get("type") == "link" or entry.get("linkname") or is_zipped_link)


def _remote(url: str) -> Iterator[Item]:
    def read(name: str, size: int) -> bytes:
        try:
            with system.open(name) as file:
                return bytes(file.read(size))
        except Exception as error:
            raise BinloupeError(Code.UNREADABLE, f"Cannot read it: {type(error).__name__}: {error}") from None

    with _listing():
        system, root, outer = _file_system(url)
        if not system.exists(root):
            raise FileNotFoundError("no such file or folder")
        for _, _, files in system.walk(root, detail=True, on_error="raise"):
            for _, entry in sorted(files.items()):
                stamp = next(
                    (str(entry[k]) for k in ("ETag", "mtime", "LastModified", "CRC") if k in entry), ""
                )
                path = system.unstrip_protocol(entry["name"]) + outer
                if _is_link(entry):
                    yield Item(path, problem=BinloupeError(Code.NOT_A_FILE, "It is a link."))
                else:
                    yield Item(path, entry.get("size") or 0, stamp, partial(read, entry["name"]))
