"""An operation: what front ends know of it, and how it is run."""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, get_type_hints

import msgspec

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.notation import number
from binloupe.operations.framework import marking
from binloupe.operations.framework.call import WRAPPING, Call
from binloupe.operations.framework.messages import DEFAULT_PAGE, Q, R
from binloupe.workers.control import Control
from binloupe.workspace.workspace import Workspace

_SYNONYMS = {
    **dict.fromkeys(("path", "file", "old"), "binary"),
    **dict.fromkeys(("function", "address", "addr"), "target"),
    "binary": "path",
}
_ADDRESSES = ("target", "to", "base", "function", "query", "until", "first", "find", "avoid")
_COUNTS = ("size", "count", "limit", "min_length")


def _tidied(arguments: Any) -> Any:
    if not isinstance(arguments, Mapping):
        return arguments
    given: dict[str, Any] = {}
    for name, value in arguments.items():
        if isinstance(value, list | tuple) and name in ("args", "argv", "find", "avoid"):
            given[name] = [_tidied({name: item}).get(name) for item in value]
        elif type(value) is int and name in ("value", "args", "argv", "length", "find_result"):
            given[name] = str(value)
        elif isinstance(value, str) and name in _COUNTS:
            given[name] = number(value, name)
        elif type(value) is int and name in _ADDRESSES:
            given[name] = hex(value)
        elif value is not None:
            given[name] = list(map(_tidied, value)) if isinstance(value, list) else value
    return given


@dataclass(frozen=True)
class Operation(Generic[Q, R]):
    """Its name, description, request and result are those of `run`."""

    run: Callable[[Call, Q], R]
    command: str | None = None
    arguments: tuple[str, ...] = ()
    """The fields that the command takes by position, after the file."""
    read_only: bool = True
    repeatable: bool = True
    """Whether a complete result depends on nothing but the binary and the request."""
    decompiles: bool = False
    any_file: bool = False
    """It also takes a file that is not a program."""
    edits: bool = False
    """Its result says what it did, so what is missing from the program's analysis is no part of it."""
    online: bool = False
    """It asks a service on the internet, and is offered only when that service's key is set."""

    @cached_property
    def request(self) -> type[Q]:
        found: type[Q] = [*get_type_hints(self.run).values()][1]
        return found

    @cached_property
    def result(self) -> type[R]:
        found: type[R] = get_type_hints(self.run)["return"]
        return found

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def description(self) -> str:
        return " ".join((self.run.__doc__ or "").split())

    @cached_property
    def _lists(self) -> set[str]:
        described = msgspec.inspect.type_info(self.request)
        assert isinstance(described, msgspec.inspect.StructType)
        kinds = {field.name: getattr(field.type, "type", field.type) for field in described.fields}
        return {name for name, kind in kinds.items() if isinstance(kind, msgspec.inspect.VarTupleType)}

    def parse(self, arguments: Mapping[str, Any]) -> Q:
        """Models send null for "not given", numbers for addresses, strings for numbers, and one item for a list."""
        fields, given = self.request.__struct_fields__, dict[str, Any]()
        for name, value in arguments.items():
            if name not in fields and _SYNONYMS.get(name) in set(fields) - arguments.keys():
                name = _SYNONYMS[name]
            given[name] = [value] if name in self._lists and isinstance(value, str | int | dict) else value
        try:
            return msgspec.convert(_tidied(given), self.request, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            hint = f"The arguments of {self.name} are: {', '.join(self.request.__struct_fields__)}."
            raise BinloupeError(Code.BAD_ARGUMENT, f"{str(error).replace('$.', '')}.", hint) from None


def execute(
    operation: Operation[Q, R], request: Q, workspace: Workspace, control: Control, *, paged: bool = False
) -> R:
    call = Call(request, workspace, control, paged=paged, decompiles=operation.decompiles)
    try:
        result = operation.run(call, request)
    except UnicodeEncodeError as error:
        # Only a path may hold bytes that are not text.
        raise BinloupeError(Code.BAD_ARGUMENT, f"An argument is not valid Unicode: {error.reason}.") from None
    except sqlite3.DatabaseError:
        if not call.uses_binary:
            raise
        workspace.entries.discard(call.binary, control)
        call = Call(request, workspace, control, paged=paged, decompiles=operation.decompiles)
        result = operation.run(call, request)
    if not operation.edits:
        result.warnings = [*result.warnings, *call.gaps.beyond(result.warnings)]
    if call.uses_binary:
        result.binary = call.binary.id
    if result.warnings and result.status == "complete":
        result.status = "partial"
    marking.mark(result, getattr(request, "max_chars", DEFAULT_PAGE) - WRAPPING if paged else None)
    return result
