"""An open binary."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from binloupe.api.functions import Functions
from binloupe.api.session import Session, Target
from binloupe.api.values import Match, String
from binloupe.model.image import EntryPoint, Export, Import, Region
from binloupe.operations.annotate import exporting
from binloupe.operations.annotate.tool import Outcomes
from binloupe.operations.dataflow.tool import Flows
from binloupe.operations.diff.tool import Differences
from binloupe.operations.emulate.result import Emulation
from binloupe.operations.inspect.user_data import HistoryRow
from binloupe.operations.solve import Solved
from binloupe.operations.triage.report import Triage

Argument = int | float | bytes | str
"""Bytes are passed as a buffer. Text is read as the tool reads it: a name, `str:TEXT`, `buf:SIZE` and so on."""


def open(
    path: str | os.PathLike[str],
    *,
    arch: str = "",
    base: int | None = None,
    debug_file: str | os.PathLike[str] = "",
) -> "Binary":
    """Open and index a file. `arch` picks a fat Mach-O's slice or, with `base`, opens raw code."""
    return Binary(path, arch=arch, base=base, debug_file=debug_file)


class Binary(Session):
    """Safe to share between threads. Close it, or use `with`, to stop its worker processes."""

    # Reading

    @property
    def functions(self) -> Functions:
        return Functions(self)

    @property
    def strings(self) -> list[String]:
        return list(self._reader().program.strings())

    @property
    def imports(self) -> list[Import]:
        return list(self._reader().program.imports)

    @property
    def exports(self) -> list[Export]:
        return list(self._reader().program.exports)

    @property
    def sections(self) -> list[Region]:
        return list(self._reader().program.summary.sections)

    @property
    def segments(self) -> list[Region]:
        return list(self._reader().program.summary.segments)

    @property
    def entry_points(self) -> list[EntryPoint]:
        return list(self._reader().program.summary.entry_points)

    @property
    def warnings(self) -> list[str]:
        """What could not be read."""
        return list(self._reader().program.summary.warnings)

    def read(self, target: Target, size: int) -> bytes:
        """With relocations and patches applied. Fewer bytes come back if the mapped memory ends."""
        return self._reader().program.memory.read(self.address(target), size)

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

    def declare(self, c_source: str) -> None:
        """Declare structs, unions, enums and typedefs."""
        self._edit("declare", value=c_source)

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
        return exporting.export(self._reader().program, format)

    def import_annotations(self, exported: str, *, force: bool = False) -> Outcomes:
        return self.annotate(exporting.read_edits(exported, self._reader().program, force=force))


def _argument(value: Argument) -> str:
    if isinstance(value, bytes):
        return f"hex:{value.hex()}"
    return f"double:{value}" if isinstance(value, float) else str(value)
