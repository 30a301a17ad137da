"""Opening, listing and closing binaries."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import UNSET, UnsetType

from binloupe.arch import ALL
from binloupe.formats.sniff import executable_format
from binloupe.model import notation
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, LoadOptions
from binloupe.model.text import one_line
from binloupe.operations.base import BinaryRequest, ListRequest, PagedResult, Request, Result, Row, about
from binloupe.operations.call import Call
from binloupe.operations.views import Table, View, facts
from binloupe.store.program import Program
from binloupe.workspace.binary import Binary
from binloupe.workspace.paths import resolve
from binloupe.workspace.source import open_regular
from binloupe.workspace.workspace import Workspace

_MOST_LOOKED_AT = 5000
_ARCH_SPELLINGS = {text: name for each in ALL for text, name in each.spellings.items()} | {
    str(n): n for n in Arch
}
_VARIANTS = {text: each.name for each in ALL for text in each.files.macho_variants.values()}
"""Slices of a fat Mach-O that can share their processor with another."""
ArchName = Annotated[str, about(f"For raw code, or to pick a fat Mach-O's slice: {', '.join(Arch)}")]
Base = Annotated[str, about("Address of raw code's first byte, such as 0x8000000")]


def _base_address(text: str) -> int:
    """Bare digits are decimal only if that gives a page's start and hex does not, as with 65536."""
    in_hex, *in_decimal = notation.readings(text) or [0]
    if in_decimal and in_hex % 0x100 and not in_decimal[0] % 0x1000 and not text.strip().startswith("0"):
        return in_decimal[0]
    return notation.place(text, "base address")


def load_options(arch: str, base: str) -> LoadOptions:
    spelling = arch.strip().lower().replace("_", "-")
    kind = re.sub(r"\.\d+$", "", spelling)
    found = _VARIANTS.get(kind) or _ARCH_SPELLINGS.get(kind)
    if spelling and found is None:
        raise BinloupeError(
            Code.UNSUPPORTED, f"Unsupported processor: {arch}.", f"binloupe reads {', '.join(Arch)}."
        )
    address = _base_address(base) if base else None
    if not 0 <= (address or 0) < 1 << 64:
        raise BinloupeError(Code.BAD_ARGUMENT, f"The base address {base} is out of range.")
    return LoadOptions(
        found, address, spelling if address is None and (kind != spelling or kind in _VARIANTS) else ""
    )


def main_function(program: Program) -> int | None:
    """Where the program's own code begins."""
    for name in ("main.main", "main", "wmain", "WinMain", "wWinMain", "DllMain"):
        for found in program.named(name):
            if (function := program.function(found.addr)) and function.kind != "thunk":
                return found.addr
    return None


class Origin(Row, kw_only=True):
    """Where a child binary came from."""

    parent: str
    parent_sha256: str
    how: str


def origin_of(workspace: Workspace, binary: Binary) -> Origin | UnsetType:
    found = workspace.children.lineage(binary.source.sha256)
    return Origin(parent=found.parent, parent_sha256=found.parent_sha256, how=found.how) if found else UNSET


class OpenBinary(Request, kw_only=True, frozen=True):
    path: str
    arch: ArchName = ""
    base: Base = ""


class Opened(Result, kw_only=True):
    path: str
    format: str
    arch: str
    type: str
    base: str
    entry: str | None
    main: str | None
    function_count: int
    string_count: int
    slices: list[str]

    def present(self) -> list[View]:
        shown = [
            name for name in self.__struct_fields__ if name not in ("status", "warnings", "notice", "suspect")
        ]
        return [facts((name, getattr(self, name)) for name in shown)]


def open_binary(call: Call, request: OpenBinary) -> Opened:
    """Open and index a PE, ELF, Mach-O or raw file, which is never run. Returns its `binary` id."""
    binary = call.workspace.open(request.path, load_options(request.arch, request.base), call.control)
    program = binary.program
    main = main_function(program)
    entry = next(
        (point.addr for point in program.summary.entry_points if point.kind in ("entry", "main")), None
    )
    call.workspace.expect(binary, [addr for addr in (main, entry) if addr is not None])
    return Opened(
        binary=binary.id,
        path=one_line(str(binary.source.path)),
        format=program.header.format,
        arch=program.header.arch,
        type=program.header.type,
        base=hex(program.header.base),
        entry=None if entry is None else hex(entry),
        main=None if main is None else hex(main),
        function_count=program.summary.functions,
        string_count=program.summary.strings,
        slices=program.header.slices,
        warnings=list(program.summary.warnings),
    )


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
        if path.stem not in opened and workspace.may_read_child(path):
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


class Closed(Result, kw_only=True):
    still_open: bool = False

    def present(self) -> list[View]:
        kept = " It stays open for any other client that uses it, until it is idle."
        return [f"Closed {self.binary}.{kept * self.still_open}"]


def close_binary(call: Call, request: BinaryRequest) -> Closed:
    """Close a binary. Its index stays cached, so opening it again is quick."""
    registry = call.workspace.binaries
    found = registry.find(request.binary)
    if not request.binary:
        closing = sorted(registry.all(), key=lambda binary: -binary.opened)
    else:
        closing = [found] if found else [binary for binary, _ in registry.places(request.binary)]
    if not closing:
        raise BinloupeError(
            Code.UNKNOWN_BINARY, f"{request.binary!r} is not open.", "list_binaries shows what is."
        )
    result, client = Closed(binary=closing[0].id), call.control.client
    for binary in closing:
        binary.users.discard(client)
        if binary.users:
            result.still_open = True
        else:
            call.workspace.close_binary(binary)
    return result
