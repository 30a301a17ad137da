"""An open binary."""

import os
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from binloupe.api.functions import Functions
from binloupe.api.values import Match, Reference, String
from binloupe.model import index
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, EntryPoint, Export, Format, Import, Region
from binloupe.operations import xrefs
from binloupe.operations.base import BinaryRequest
from binloupe.operations.binaries import load_options
from binloupe.operations.call import Call, execute
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.diffing.diff import Differences
from binloupe.operations.editing import exporting
from binloupe.operations.editing.annotate import Outcomes
from binloupe.operations.emulated import Emulation
from binloupe.operations.flow.dataflow import Flows
from binloupe.operations.learnt import HistoryRow
from binloupe.operations.solve import Solved
from binloupe.operations.targets import find_address
from binloupe.operations.triage import Triage
from binloupe.workspace.control import Control
from binloupe.workspace.workspace import Workspace

Target = str | int
"""A name, `sub_…`, `file:0x…`, or an address as an integer or as text."""
Argument = int | float | bytes | str
"""Bytes are passed as a buffer. Text is read as the tool reads it: a name, `str:TEXT`, `buf:SIZE` and so on."""


def open(path: str | os.PathLike[str], *, arch: str = "", base: int | None = None) -> "Binary":
    """Open and index a file. `arch` picks a fat Mach-O's slice or, with `base`, opens raw code."""
    return Binary(path, arch=arch, base=base)


class Binary:
    """Safe to share between threads. Close it, or use `with`, to stop its worker processes."""

    def __init__(self, path: str | os.PathLike[str], *, arch: str = "", base: int | None = None) -> None:
        self._workspace = Workspace()
        self._close = weakref.finalize(self, self._workspace.close)
        try:
            options = load_options(arch, "" if base is None else hex(base))
            self._binary = self._workspace.open(path, options, Control())
        except BaseException:
            self._close()
            raise
        header = self._binary.program.header
        self.id: str = self._binary.id
        self.path: Path = self._binary.source.path
        self.sha256: str = self._binary.source.sha256
        self.format: Format = header.format
        self.arch: Arch = header.arch
        self.base: int = header.base

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Binary {self.path.name}: {self.format} {self.arch}>"

    def _check_open(self) -> None:
        if not self._close.alive:
            raise BinloupeError(Code.UNKNOWN_BINARY, f"{self.path} is closed.")

    def _call(self) -> Call:
        self._check_open()
        return Call(
            CATALOGUE["inspect"], BinaryRequest(binary=self.id), self._workspace, Control(), paged=False
        )

    def run(self, tool: str, /, **arguments: Any) -> Any:
        """Any MCP tool, by its name and with its arguments. The result has the tool's fields, and is not paged."""
        self._check_open()
        if tool not in CATALOGUE:
            raise BinloupeError(
                Code.BAD_ARGUMENT, f"There is no tool {tool}.", f"Use {', '.join(CATALOGUE)}."
            )
        operation = CATALOGUE[tool]
        return execute(
            operation, operation.parse({**arguments, "binary": self.id}), self._workspace, Control()
        )

    # Reading

    @property
    def functions(self) -> Functions:
        return Functions(self)

    @property
    def strings(self) -> list[String]:
        return list(self._call().program.strings())

    @property
    def imports(self) -> list[Import]:
        return list(self._call().program.imports)

    @property
    def exports(self) -> list[Export]:
        return list(self._call().program.exports)

    @property
    def sections(self) -> list[Region]:
        return list(self._call().program.summary.sections)

    @property
    def segments(self) -> list[Region]:
        return list(self._call().program.summary.segments)

    @property
    def entry_points(self) -> list[EntryPoint]:
        return list(self._call().program.summary.entry_points)

    @property
    def warnings(self) -> list[str]:
        """What could not be read."""
        return list(self._call().program.summary.warnings)

    def address(self, target: Target) -> int:
        return find_address(self._call(), _text(target))

    def read(self, target: Target, size: int) -> bytes:
        """With relocations and patches applied. Fewer bytes come back if the mapped memory ends."""
        return self._call().program.memory.read(self.address(target), size)

    def xrefs_to(self, target: Target) -> list[Reference]:
        return _references(xrefs.references_to(self._call().program, self.address(target)))

    def xrefs_from(self, target: Target) -> list[Reference]:
        return _references(xrefs.references_from(self._call().program, self.address(target)))

    def search(
        self,
        query: str,
        kind: Literal["text", "bytes", "constant", "instruction", "pseudocode"] = "text",
        *,
        regex: bool = False,
    ) -> Iterator[Match]:
        found = self.run("search", query=query, kind=kind, regex=regex).matches
        return (Match(int(match.addr, 16), match.where, match.text) for match in found)

    def triage(self) -> Triage:
        result: Triage = self.run("triage")
        return result

    def dataflow(self, kind: str, target: Target = "", **options: Any) -> Flows:
        result: Flows = self.run("dataflow", kind=kind, target=target, **options)
        return result

    def diff(self, new: "Binary | str | os.PathLike[str]", **options: Any) -> Differences:
        """What changed from this build to a newer one."""
        path = new.path if isinstance(new, Binary) else Path(new).absolute()
        result: Differences = self.run("diff", new=str(path), **options)
        return result

    # Running

    def emulate(self, target: Target = "", *args: Argument, **options: Any) -> Emulation:
        """A function with its arguments, or the whole program. The options are those of the tool."""
        result: Emulation = self.run("emulate", target=target, args=list(map(_argument, args)), **options)
        return result

    def solve(self, target: Target = "", *args: Argument, **options: Any) -> Solved:
        """An argument that is `"?"` or `"str:?"` is unknown. The options are those of the tool."""
        result: Solved = self.run("solve", target=target, args=list(map(_argument, args)), **options)
        return result

    # Annotating

    def annotate(self, edits: Iterable[Mapping[str, Any]], *, atomic: bool = False) -> Outcomes:
        """A batch, with a result for each edit. A refused edit raises nothing."""
        listed = list(edits)
        return (
            self.run("annotate", edits=listed, atomic=atomic)
            if listed
            else Outcomes(applied=0, failed=0, results=[])
        )

    def _edit(self, action: str, **fields: Any) -> None:
        outcomes = self.annotate([{"action": action, **fields}])
        if error := outcomes.results[0].error:
            raise BinloupeError(error.code, error.message, error.hint)
        for warning in outcomes.warnings:
            warnings.warn(warning, stacklevel=3)

    def rename(self, target: Target, name: str, *, variable: str = "") -> None:
        self._edit("rename", target=target, value=name, variable=variable)

    def comment(self, target: Target, text: str) -> None:
        self._edit("comment", target=target, value=text)

    def declare(self, c_source: str) -> None:
        """Declare structs, unions, enums and typedefs."""
        self._edit("declare", value=c_source)

    def set_type(self, target: Target, c_type: str, *, variable: str = "") -> None:
        self._edit("type", target=target, value=c_type, variable=variable)

    def patch(self, target: Target, data: bytes) -> None:
        """Change what binloupe sees. The file is untouched."""
        self._edit("patch", target=target, value=data.hex())

    def save_patched(self, path: str | os.PathLike[str]) -> list[str]:
        """Write the program with its patches as a new file. Returns any warnings."""
        return list(self.run("patch", out=os.fspath(path)).warnings)

    def undo(self, entry: int | None = None) -> None:
        """Take back the last edits, or one entry of the history."""
        self._edit("undo", value=entry)

    @property
    def history(self) -> list[HistoryRow]:
        """The newest first."""
        rows: list[HistoryRow] = self.run("inspect", part="history").history
        return rows

    def export_annotations(self, format: exporting.ExportFormat = "json") -> str:
        return exporting.export(self._call().program, format)

    def import_annotations(self, exported: str, *, force: bool = False) -> Outcomes:
        return self.annotate(exporting.read_edits(exported, self._call().program, force=force))


def _text(target: Target) -> str:
    return hex(target) if isinstance(target, int) else target


def _argument(value: Argument) -> str:
    if isinstance(value, bytes):
        return f"hex:{value.hex()}"
    return f"double:{value}" if isinstance(value, float) else str(value)


def _references(found: list[index.Reference]) -> list[Reference]:
    return [
        Reference(source, to, index.RefKind(kind).name.lower(), owner) for source, to, kind, owner in found
    ]
