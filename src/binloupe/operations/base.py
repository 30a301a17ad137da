"""What requests, results and operations have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.notation import number
from binloupe.model.text import one_line, shorten
from binloupe.operations.views import View

if TYPE_CHECKING:
    from binloupe.operations.call import Call

DEFAULT_PAGE, LARGEST_PAGE = 8000, 40_000


def about(description: str) -> Meta:
    return Meta(description=description)


Target = Annotated[str, about("Name, sub_…, 0x address inside it, or file:0x offset")]
Filter = Annotated[str, about("Substring or glob, any case")]


class Request(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    @property
    def needs_code(self) -> bool:
        """If not, it can be answered in part while a large file is still being indexed."""
        return True


class BinaryRequest(Request, kw_only=True, frozen=True):
    binary: Annotated[str, about("Id, path or file name; optional if one is open")] = ""


class PagedRequest(BinaryRequest, kw_only=True, frozen=True):
    cursor: Annotated[str, about("next_cursor of the last page")] = ""
    max_chars: Annotated[int, Meta(ge=2000, le=LARGEST_PAGE)] = DEFAULT_PAGE


class ListRequest(PagedRequest, kw_only=True, frozen=True):
    limit: Annotated[int, Meta(description="At most this many rows", ge=0)] = 0


class Suspect(Struct, kw_only=True, omit_defaults=True):
    """Text that tries to steer its reader. The mark points at it, and does not repeat it."""

    where: str
    """The field of the result, such as `strings[3].text`."""
    line: int | None = None
    addr: str | None = None
    reason: str


class Result(Struct, kw_only=True):
    status: Literal["complete", "partial", "pending", "failed"] = "complete"
    binary: str | UnsetType = UNSET
    notice: str | UnsetType = UNSET
    suspect: list[Suspect] | UnsetType = UNSET
    warnings: list[str] = []
    """What is missing from a partial result."""

    def present(self) -> list[View]:
        raise NotImplementedError

    def remarks(self) -> list[str]:
        """What a reader is told besides, and a program that takes the output is not."""
        return []

    def caution(self) -> str:
        """The notice and the first marks in one line, or nothing if no text is suspect."""
        if not self.notice:
            return ""
        places = (
            " ".join(filter(None, (s.where, f"line {s.line}" if s.line else "", s.addr and f"at {s.addr}")))
            for s in (self.suspect or [])[:5]
        )
        return f"{self.notice} See {', '.join(places)}."


class PagedResult(Result, kw_only=True):
    total: int = 0
    next_cursor: str | None = None


class Row(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One item of a list in a result."""


class Problem(Row, kw_only=True):
    code: Code
    message: str
    hint: str = ""

    @classmethod
    def of(cls, error: BinloupeError) -> "Problem":
        return cls(code=error.code, message=shorten(one_line(error.message), 2000), hint=one_line(error.hint))

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class Failure(Result, kw_only=True):
    status: Literal["failed"] = "failed"
    error: Problem

    def present(self) -> list[View]:
        return [f"Error ({self.error.code}): {self.error}"]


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


Q = TypeVar("Q", bound=Request)
R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Operation(Generic[Q, R]):
    """Its name and description are those of `run`."""

    run: Callable[["Call", Q], R]
    request: type[Q]
    result: type[R]
    command: str | None = None
    arguments: tuple[str, ...] = ()
    """The fields that the command takes by position, after the file."""
    read_only: bool = True
    repeatable: bool = True
    """Whether a complete result depends on nothing but the binary and the request."""
    decompiles: bool = False
    edits: bool = False
    """Its result says what it did, so what is missing from the program's analysis is no part of it."""
    online: bool = False
    """It asks a service on the internet, and is offered only when that service's key is set."""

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
