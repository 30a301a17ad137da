"""The open binary behind the objects of the API."""

import os
import warnings
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from binloupe.api.values import Reference
from binloupe.model import index
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, Format
from binloupe.operations.annotate.tool import Outcomes
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.queries import xrefs
from binloupe.queries.reader import Reader
from binloupe.queries.targets import find_address
from binloupe.workers.control import Control
from binloupe.workspace.load_options import load_options
from binloupe.workspace.workspace import Workspace

Target = str | int
"""A name, `sub_…`, `file:0x…`, or an address as an integer or as text."""


class Session:
    """What a binary and its functions share: the workspace, addresses, references and edits."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        arch: str = "",
        base: int | None = None,
        debug_file: str | os.PathLike[str] = "",
    ) -> None:
        self._workspace = Workspace()
        self._close = weakref.finalize(self, self._workspace.close)
        try:
            options = load_options(arch, "" if base is None else hex(base), os.fspath(debug_file))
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

    def _reader(self) -> Reader:
        self._check_open()
        return Reader(self._workspace, Control(), self._workspace.binary(self.id, Control()))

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

    def address(self, target: Target) -> int:
        return find_address(self._reader(), _text(target))

    def xrefs_to(self, target: Target) -> list[Reference]:
        return _references(xrefs.uses_of(self._reader(), self.address(target)))

    def xrefs_from(self, target: Target) -> list[Reference]:
        return _references(xrefs.references_from(self._reader().program, self.address(target)))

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

    def set_type(self, target: Target, c_type: str, *, variable: str = "") -> None:
        self._edit("type", target=target, value=c_type, variable=variable)


def _text(target: Target) -> str:
    return hex(target) if isinstance(target, int) else target


def _references(found: list[index.Reference]) -> list[Reference]:
    return [
        Reference(source, to, index.RefKind(kind).name.lower(), owner) for source, to, kind, owner in found
    ]
