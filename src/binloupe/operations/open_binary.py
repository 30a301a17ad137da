"""Opening a binary."""

from typing import Annotated

from msgspec import UNSET, UnsetType

from binloupe.model.image import Arch
from binloupe.model.text import one_line
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import (
    Request,
    Result,
    Row,
    about,
)
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import View, facts
from binloupe.queries.names import main_function
from binloupe.workspace.load_options import load_options
from binloupe.workspace.source_file import Source
from binloupe.workspace.workspace import Workspace

ArchName = Annotated[str, about(f"For raw code, or to pick a fat Mach-O's slice: {', '.join(Arch)}")]
Base = Annotated[str, about("Address of raw code's first byte, such as 0x8000000")]


class Origin(Row, kw_only=True):
    """Where a child binary came from."""

    parent: str
    parent_sha256: str
    how: str


def origin_of(workspace: Workspace, source: Source) -> Origin | UnsetType:
    found = workspace.children.lineage(source.sha256)
    return Origin(parent=found.parent, parent_sha256=found.parent_sha256, how=found.how) if found else UNSET


class OpenBinary(Request, kw_only=True, frozen=True):
    path: str
    arch: ArchName = ""
    base: Base = ""
    debug_file: Annotated[str, about("PDB, DWARF file or dSYM, if not beside it")] = ""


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
    debug_file: str | UnsetType = UNSET

    def present(self) -> list[View]:
        shown = [
            name for name in self.__struct_fields__ if name not in ("status", "warnings", "notice", "suspect")
        ]
        return [facts((name, getattr(self, name)) for name in shown if getattr(self, name) is not UNSET)]


def open_binary(call: Call, request: OpenBinary) -> Opened:
    """Open and index a PE, ELF, Mach-O or raw file, which is never run. Returns its `binary` id."""
    options = load_options(request.arch, request.base, request.debug_file)
    binary = call.workspace.open(request.path, options, call.control)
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
        debug_file=program.header.details.get("debug_file", UNSET),
        warnings=list(program.summary.warnings),
    )


OPERATION = Operation(open_binary, repeatable=False)
