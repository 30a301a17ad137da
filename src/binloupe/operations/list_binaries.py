"""What is open, and what can be opened."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from binloupe.formats.sniff import executable_format
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import (
    ListRequest,
    PagedResult,
    Row,
    about,
)
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View
from binloupe.workspace.binary import Binary
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import open_regular
from binloupe.workspace.workspace import Workspace

_MOST_LOOKED_AT = 5000


class ListBinaries(ListRequest, kw_only=True, frozen=True):
    binary: Annotated[str, about("Only those whose path holds this")] = ""
    folder: Annotated[str, about("Where to look; by default the server's folders")] = ""


class FileRow(Row, kw_only=True):
    binary: str | None = None
    path: str
    format: str
    arch: str | None = None
    size: int


class Binaries(PagedResult, kw_only=True):
    binaries: list[FileRow] = []
    available: list[FileRow] = []

    def present(self) -> list[View]:
        opened = [(row.binary, row.format, row.arch, row.path) for row in self.binaries]
        others = [(row.format, row.size, row.path) for row in self.available]
        return [
            Table(("binary", "format", "arch", "path"), opened, "Open"),
            Table(("format", "size", "path"), others, "Can be opened"),
        ]


def list_binaries(call: Call, request: ListBinaries) -> Binaries:
    """List the open binaries, then the programs on disk that can be opened."""
    policy = call.workspace.policy
    folders = [resolve(".")] if policy.folders is None else list(policy.folders)
    if request.folder:
        folders = [resolve(request.folder)]
        policy.check(folders[0])
        if not folders[0].is_dir():
            raise BinloupeError(Code.FILE_NOT_FOUND, f"{request.folder}: No such folder.")
    result = Binaries()
    opened = call.workspace.binaries.all()
    known = {path for binary in opened for path in binary.paths}
    rows = [*map(_open_row, opened), *_programs_on_disk(call, folders, known, result.warnings)]
    if not request.folder:
        rows += _kept_children(call.workspace, {binary.source.sha256 for binary in opened})
    page = call.fill(result, [row for row in rows if request.binary in row.path], lambda row: row)
    result.binaries = [row for row in page if row.binary]
    result.available = [row for row in page if not row.binary]
    return result


def _open_row(binary: Binary) -> FileRow:
    header, source = binary.program.header, binary.source
    path = one_line(str(source.path))
    return FileRow(binary=binary.id, path=path, format=header.format, arch=header.arch, size=source.size)


def _kept_children(workspace: Workspace, opened: set[str]) -> Iterator[FileRow]:
    for path in workspace.children.kept():
        if path.stem not in opened and workspace.files.may_read_child(path):
            with suppress(BinloupeError), open_regular(path) as file:
                found = executable_format(file) or "raw"
                yield FileRow(path=one_line(str(path)), format=found, size=path.stat().st_size)


def _programs_on_disk(
    call: Call, folders: list[Path], known: set[Path], warnings: list[str]
) -> Iterator[FileRow]:
    """Breadth first, so that a deep tree cannot crowd out the files beside it. Links are not followed."""
    waiting = deque(folders)
    looked_at = 0
    while waiting:
        entries = []
        with suppress(OSError), os.scandir(waiting.popleft()) as listing:
            entries = sorted(
                (entry for entry in listing if not entry.name.startswith(".")), key=lambda e: e.name
            )
        for entry in entries:
            call.control.check()
            if (looked_at := looked_at + 1) > _MOST_LOOKED_AT:
                warnings.append(
                    f"Only the first {_MOST_LOOKED_AT} files were looked at. Name a narrower folder."
                )
                return
            path = Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                waiting.append(path)
            elif path not in known and not entry.is_symlink():
                with suppress(BinloupeError), open_regular(path) as file:
                    if found := executable_format(file):
                        yield FileRow(path=one_line(entry.path), format=found, size=entry.stat().st_size)


OPERATION = Operation(list_binaries, repeatable=False)
