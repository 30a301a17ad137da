"""One run of an operation: its binary, its progress and its page."""

import zlib
from collections.abc import Callable, Sequence, Sized
from functools import cached_property
from typing import TypeVar

from msgspec import structs

from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.framework import marking
from binloupe.operations.framework.messages import PagedRequest, PagedResult, Request
from binloupe.operations.framework.views import to_json
from binloupe.queries.gaps import Gaps
from binloupe.queries.reader import Reader
from binloupe.workers.control import Control
from binloupe.workers.task import Original
from binloupe.workspace.binary import Binary
from binloupe.workspace.source_file import Source
from binloupe.workspace.workspace import Workspace

T = TypeVar("T")
Item = TypeVar("Item")
_PAGING_FIELDS = ("binary", "cursor", "max_chars", "limit", "time_limit")
_ENVELOPE = 300
"""Room for the cursor, the counts and the wrapping that a job adds."""
WRAPPING = 220
_LONGEST_PIECE = 1000


class Call(Reader):
    def __init__(
        self,
        request: Request,
        workspace: Workspace,
        control: Control,
        *,
        paged: bool = False,
        decompiles: bool = False,
    ) -> None:
        super().__init__(workspace, control)
        self.request = request
        self.paged = paged
        self._decompiles = decompiles
        self._reference: str = getattr(request, "binary", "")
        self.not_a_program: BinloupeError | None = None
        """Why `data_file` is not a binary."""

    @cached_property
    def binary(self) -> Binary:
        reference = self._reference
        is_early = self.paged and not self.request.needs_code
        if is_early and (outline := self.workspace.outline(reference, self.control)):
            return outline
        return self.workspace.binary(reference, self.control, to_decompile=self._decompiles)

    @cached_property
    def data_file(self) -> Source | None:
        """The file that the request names, if it is no program. Only an operation with `any_file` asks."""
        try:
            _ = self.binary
        except BinloupeError as error:
            if error.code != Code.UNKNOWN_FORMAT or not self._reference:
                raise
            self.not_a_program = error
            return self.workspace.data_file(self._reference, self.control)
        return None

    def turn_to(self, path: str, name: str) -> None:
        """Go on with a child of `data_file`."""
        self._reference, self.not_a_program = path, None
        del self.data_file
        if not self.data_file:
            self.binary.name = name
            self.binary.names = {*self.binary.names, name}

    @property
    def source(self) -> Source | None:
        """The file that the call has used so far."""
        return self.binary.source if self.uses_binary else vars(self).get("data_file")

    def original(self) -> Original:
        return self.data_file.original if self.data_file else super().original()

    def on(self, reference: str) -> "Call":
        """The same call, about another binary. A file that is not open is read as this call's binary was."""
        other = Call(self.request, self.workspace, self.control)
        options = structs.replace(self.binary.options, debug_file=b"")
        if options.arch and not self.workspace.binaries.find(reference):
            other.binary = self.workspace.open(reference, options, self.control)
        else:
            other.binary = self.workspace.binary(reference, self.control)
        other.gaps, other._subject = self.gaps, other.binary.name
        return other

    @cached_property
    def _question(self) -> str:
        """The request, less what only chooses the page."""
        fields = {k: v for k, v in structs.asdict(self.request).items() if k not in _PAGING_FIELDS}
        return repr(
            (
                type(self.request).__name__,
                self.uses_binary and (self.binary.id, self.binary.is_outline, self.binary.source.debug_files),
                self.source and self.source.sha256,
                fields,
            )
        )

    def remember(
        self,
        compute: Callable[[], T],
        *,
        reuse: bool = True,
        weight: Callable[[T], int] | None = None,
        of_binary: bool = True,
    ) -> T:
        """The whole answer, worked out once for all of its pages. Its `weight` is in rows."""
        key = (of_binary and not self.not_a_program and self.program.annotations.revision, self._question)
        kept: tuple[T, Gaps] | None = self.workspace.results.get(key) if reuse else None
        if kept:
            # Shared, since a search goes on from page to page and finds more.
            kept[1].take_in(self.gaps)
            whole, self.gaps = kept
            return whole
        whole = compute()
        if self.paged:
            rows = weight(whole) if weight else len(whole) if isinstance(whole, Sized) else 0
            self.workspace.results.put(key, (whole, self.gaps), 10_000 + rows)
        return whole

    def cursor(self, offset: int) -> str:
        return f"{offset}.{zlib.crc32(self._question.encode()):08x}"

    @cached_property
    def offset(self) -> int:
        cursor: str = getattr(self.request, "cursor", "")
        offset = cursor.partition(".")[0]
        if cursor and not (offset.isdecimal() and len(offset) < 20 and cursor == self.cursor(int(offset))):
            hint = "Repeat the arguments of the call that gave it, or leave it out."
            raise BinloupeError(Code.BAD_ARGUMENT, "The cursor does not belong to this request.", hint)
        return int(offset or 0)

    def room(self, result: PagedResult) -> int:
        """Bytes left on the page after what the result already holds."""
        assert isinstance(self.request, PagedRequest)
        warnings = sum(json_size(text) + 1 for text in self.gaps.beyond(result.warnings))
        return self.request.max_chars - _ENVELOPE - marking.ROOM - json_size(result) - warnings

    def fill(self, result: PagedResult, items: Sequence[Item], row: Callable[[Item], T]) -> list[T]:
        """The rows of this page. Sets the result's `total` and `next_cursor`."""
        limit: int = getattr(self.request, "limit", 0)
        room = self.room(result) if self.paged else 0
        rows: list[T] = []
        for position in range(self.offset, min(len(items), self.offset + (limit or len(items)))):
            self.control.check()
            made = row(items[position])
            if self.paged and (room := room - json_size(made) - 1) < 0 and rows:
                break
            rows.append(made)
        end = self.offset + len(rows)
        result.total = len(items)
        result.next_cursor = self.cursor(end) if end < len(items) else None
        return rows


def json_size(value: object) -> int:
    return len(to_json(value).encode())


def pieces(line: str) -> list[str]:
    """A line and its line break, cut so that no piece can overflow a page."""
    text = line + "\n"
    return [text[start : start + _LONGEST_PIECE] for start in range(0, len(text), _LONGEST_PIECE)]
