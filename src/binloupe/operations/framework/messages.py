"""What requests and results have in common."""

from typing import Annotated, Literal, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line, shorten
from binloupe.operations.framework.views import View

DEFAULT_PAGE, LARGEST_PAGE = 8000, 40_000


def about(description: str) -> Meta:
    return Meta(description=description)


def command_only(description: str) -> Meta:
    """For an option that a server does not offer."""
    return Meta(description=description, extra={"command_only": True})


Target = Annotated[str, about("Name, sub_…, 0x address inside it, or file:0x offset")]
Filter = Annotated[str, about("Substring or glob, any case")]


class Request(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    @property
    def needs_code(self) -> bool:
        """If not, it can be answered in part while a large file is still being indexed."""
        return True

    @property
    def writes(self) -> bool:
        """If so, the same request must run again each time."""
        return False


class BinaryRequest(Request, kw_only=True, frozen=True):
    binary: Annotated[str, about("Id, path or file name; optional if one is open")] = ""


class PagedRequest(BinaryRequest, kw_only=True, frozen=True):
    cursor: Annotated[str, about("The last next_cursor")] = ""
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


Q = TypeVar("Q", bound=Request)
R = TypeVar("R", bound=Result)
